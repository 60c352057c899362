"""Parse the statements that add layers.

A layer class with an `EXAMPLE` gets a statement derived from its fields. The other statements have a parser here.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cellnet.frontends.dsl import readers
from cellnet.frontends.dsl.diagnostics import Span
from cellnet.frontends.dsl.readers import Arguments, ValueParser
from cellnet.frontends.dsl.syntax import Statement, Value, ValueKind
from cellnet.ir.tensor import Shape, variable
from cellnet.nn.activations import ACTIVATIONS, Activation
from cellnet.nn.base import LAYER_TYPES, Count, Layer, Rate
from cellnet.nn.custom import Rearrange
from cellnet.nn.deskew import Deskew
from cellnet.nn.layers import ActivationLayer, Add, BatchNorm, Concatenate, InputLayer, Reshape
from cellnet.nn.limits import MAX_IMAGE_SIDE, MAX_WIDTH, check_network_size
from cellnet.nn.network import Weights
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.shapes import find_channel_axis, format_shape, squeeze_shape
from cellnet.nn.spatial import Conv, Pool, Window
from cellnet.utils.formatting import format_count

# A layer's name is a prefix of defined names. A training workbook reserves the prefixes start_ and run1_.
_NAME_PATTERN = re.compile(r"(?!start_|run\d+_)[a-z][a-z0-9_]{0,39}")
_MAX_JOINED_LAYERS = 100
_CHANNELS_FIRST_NAME = "_channels"


def _parse_size(value: Value, minimum: int = 1) -> Shape:
    """Return (rows, columns) from `3x5`, or from one number for both."""
    lengths = readers.parse_shape(value)
    if len(lengths) > 2 or not minimum <= min(lengths) <= max(lengths) <= MAX_IMAGE_SIDE:
        message = f"expected one or two lengths from {minimum} to {MAX_IMAGE_SIDE:,}"
        raise value.span.build_error(message, "such as 3 or 3x5")
    return int(lengths[0]), int(lengths[-1])


def _parse_shape(value: Value) -> Shape:
    lengths = readers.parse_shape(value)
    if not 1 <= min(lengths) <= max(lengths) <= MAX_WIDTH:
        raise value.span.build_error(f"expected lengths from 1 to {MAX_WIDTH:,}", "such as 3 or 3x5")
    return tuple(map(int, lengths))


def _parse_padding(value: Value) -> Shape | str:
    if value.kind is ValueKind.WORD:
        return readers.create_choice_parser("padding", ["same", "valid"])(value)
    return _parse_size(value, minimum=0)


def _parse_layer_name(value: Value) -> str:
    if not _NAME_PATTERN.fullmatch(name := value.text.lower()) or name in ACTIVATIONS:
        raise value.span.build_error("this cannot be a layer's name", "use letters, digits and _, as in `name=block1`")
    return name


def _parse_activation(value: Value) -> Activation:
    return ACTIVATIONS[readers.create_choice_parser("activation", ACTIVATIONS)(value)]


def _parse_optional_activation(values: list[Value], shape: Shape) -> Activation:
    """Return the activation in `values`, or linear. Feature maps accept only elementwise activations."""
    activation = _parse_activation(values[0]) if values else ACTIVATIONS["linear"]
    if activation.derivative is None and len(shape) > 1:
        message = f"{activation.name} needs a vector"
        raise values[0].span.build_error(message, "write it on a line of its own, after this one")
    return activation


_FIELD_PARSERS: dict[object, ValueParser] = {  # by the annotation of a layer's field
    Activation: _parse_activation,
    Count: readers.create_integer_parser(1, MAX_WIDTH),
    Rate: readers.parse_fraction,
    Shape: _parse_shape,
    bool: readers.parse_boolean,
    float: readers.parse_number,
    int: readers.create_integer_parser(-MAX_WIDTH, MAX_WIDTH),
}
_INLINE_OPTIONS: dict[str, ValueParser] = {"weights": readers.parse_array, "bias": readers.parse_array}
_WINDOW_OPTIONS: dict[str, ValueParser] = {"kernel": _parse_size, "stride": _parse_size, "padding": _parse_padding}


class LayerStack:
    """The layers parsed so far, with the span of each statement and the weights given inline."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.spans: list[Span] = []
        self.inline_weights: Weights = {}
        self.handlers: dict[str, Callable[[Statement], None]] = {
            **{kind: partial(self._parse_declared, cls) for kind, cls in LAYER_TYPES.items() if cls.EXAMPLE},
            "conv": self._parse_conv,
            "maxpool": self._parse_pool,
            "avgpool": self._parse_pool,
            "flatten": self._parse_flatten,
            "reshape": self._parse_reshape,
            "upsample": self._parse_upsample,
            "deskew": self._parse_deskew,
            "batchnorm": self._parse_batchnorm,
            "add": self._parse_add,
            "concat": self._parse_concat,
            **dict.fromkeys(ACTIVATIONS, self._parse_activation_layer),
        }

    def append_layer(self, layer: Layer, span: Span, error_span: Span | None = None) -> None:
        """Append `layer`. An exceeded size limit is reported at `error_span`, or else at `span`."""
        self.layers.append(layer)
        self.spans.append(span)
        with (error_span or span).annotate_errors():
            check_network_size(self.layers)

    def _parse_declared(self, layer_type: type[Layer], statement: Statement) -> None:
        """Parse a statement whose values and options are the fields of `layer_type`. An activation may be omitted."""
        required, optional = layer_type.get_statement_fields()
        defaults: dict[str, Any] = {field.name: ACTIVATIONS["linear"] for field in required if field.type is Activation}
        options = {field.name: _FIELD_PARSERS[field.type] for field in optional}
        if layer_type.IS_FULLY_CONNECTED:
            options |= _INLINE_OPTIONS
        example = str(layer_type.EXAMPLE).splitlines()[-1]
        args, source = self._parse_arguments(statement, example, len(required) - len(defaults), len(required), options)
        values = defaults | {field.name: args.get_option(field.name, field.default) for field in optional}
        for field, value in zip(required, args.values, strict=False):
            values[field.name] = _FIELD_PARSERS[field.type](value)
        with statement.span.annotate_errors():  # __post_init__ may reject the input shape or a field
            layer = layer_type(layer_type.KIND, source.output_shape, **values)
        self._add_layer(args, source, layer, error_span=args.values[0].span if args.values else None)

    def _parse_conv(self, statement: Statement) -> None:
        options = _WINDOW_OPTIONS | _INLINE_OPTIONS | {"dilation": _parse_size, "groups": _FIELD_PARSERS[Count]}
        args, source = self._parse_arguments(statement, "conv 8 3x3 relu", 1, 3, options)
        first, *rest = args.values
        filter_count, group_count = _FIELD_PARSERS[Count](first), args.get_option("groups", 1)
        sizes = [_parse_size(rest.pop(0))] if rest and rest[0].kind is not ValueKind.WORD else []
        if len(rest) > 1 or bool(sizes) == bool(args.get_option("kernel")):
            message = "`conv` takes filters, one kernel size and an activation"
            raise statement.span.build_error(message, "as in `conv 8 3x3 relu`")
        source, shape = self._require_feature_maps(statement, source)
        if shape[0] % group_count or filter_count % group_count:
            counts = f"{format_count(shape[0], 'channel')} and {filter_count} filters"
            raise args.get_span("groups").build_error(f"{counts} must both be divisible by groups={group_count}")
        window = _create_window(args, shape, args.get_option("kernel") or sizes[0], default_stride=(1, 1))
        activation = _parse_optional_activation(rest, shape)
        self._add_layer(args, source, Conv("conv", shape, activation, filter_count, window, group_count))

    def _parse_pool(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, f"{statement.name} 2x2", 0, 1, _WINDOW_OPTIONS)
        source, shape = self._require_feature_maps(statement, source)
        size = args.get_option("kernel", (2, 2))
        for value in args.values:
            size = shape[1:] if value.text.lower() == "global" else _parse_size(value)
        window = _create_window(args, shape, size, default_stride=size)
        if any(max(padding) >= length for padding, length in zip(window.padding, size, strict=True)):
            message = f"the padding must be smaller than the window, which is {format_shape(size)}"
            raise args.get_span("padding").build_error(message)
        self._add_layer(args, source, Pool("pool", shape, window, is_max=statement.name == "maxpool"))

    def _parse_flatten(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "flatten", 0, 0)
        self._add_layer(args, source, Reshape("flatten", (math.prod(source.output_shape),)))

    def _parse_reshape(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "reshape 28x28", 1, 1)
        lengths, size = readers.parse_shape(args.values[0]), math.prod(source.output_shape)
        if math.prod(lengths) != size or len(lengths) > 3 or min(lengths) < 1:
            hint = f"give up to three lengths whose product is {size:,}"
            raise args.values[0].span.build_error(f"`{source.name}` has {format_count(size, 'value')}", hint)
        self._add_layer(args, source, Reshape("reshape", tuple(map(int, lengths))))

    def _parse_upsample(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "upsample 2", 1, 1)
        row_factor, column_factor = _parse_size(args.values[0])
        source, (channels, rows, columns) = self._require_feature_maps(statement, source)
        x = variable("x", (channels, rows, 1, columns, 1))
        result = x.broadcast_to((channels, rows, row_factor, columns, column_factor))
        shape = channels, rows * row_factor, columns * column_factor
        description = f"upsample {row_factor}x{column_factor}"
        layer = Rearrange("upsample", x.shape, description, variables=(x,), constants=(), result=result, shape=shape)
        self._add_layer(args, source, layer)

    def _parse_deskew(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "deskew", 0, 0)
        if len(self.layers) > 1 or len(source.output_shape) != 2 or min(source.output_shape) < 2:
            hint = "put it directly after an input such as `input 28x28`"
            raise statement.keyword.build_error("`deskew` needs an image", hint)
        if isinstance(source, InputLayer) and source.is_rescaled:
            message = f"`deskew` requires background pixels to be 0, but the input is `{source}`"
            raise statement.keyword.build_error(message, "remove sees, mean and std from the input")
        self._add_layer(args, source, Deskew("deskew", source.output_shape))

    def _parse_activation_layer(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, f"dense 10 {statement.name}", 0, 0)
        keeps_maps = len(source.output_shape) == 3 and statement.name != "softmax"
        shape = source.output_shape if keeps_maps else (math.prod(source.output_shape),)
        self._add_layer(args, source, ActivationLayer(statement.name, shape, ACTIVATIONS[statement.name]))

    def _parse_batchnorm(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "batchnorm relu", 0, 1)
        source, shape = self._require_feature_maps(statement, source, allows_vector=True)
        self._add_layer(args, source, BatchNorm("batchnorm", shape, _parse_optional_activation(args.values, shape)))

    def _parse_add(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "add block1 relu", 1, _MAX_JOINED_LAYERS)
        has_activation = len(args.values) > 1 and args.values[-1].text.lower().replace("-", "_") in ACTIVATIONS
        names = args.values[:-1] if has_activation else args.values
        source, shape = self._require_feature_maps(statement, source, allows_vector=True)
        sources = self._resolve_sources(
            source, names, lambda other: squeeze_shape(other) == squeeze_shape(shape), "the same shape"
        )
        activation = _parse_optional_activation(args.values[len(names) :], shape)
        self._add_layer(args, source, Add("add", shape, activation, sources=tuple(layer.name for layer in sources)))

    def _parse_concat(self, statement: Statement) -> None:
        args, source = self._parse_arguments(statement, "concat block1", 1, _MAX_JOINED_LAYERS)
        source, shape = self._require_feature_maps(statement, source, allows_vector=True)
        sources = self._resolve_sources(
            source, args.values, lambda other: len(shape) == 1 or other[-2:] == shape[1:], "maps of one size"
        )
        length = sum(math.prod(layer.output_shape) for layer in sources) // math.prod(shape[1:])
        source_names = tuple(layer.name for layer in sources)
        self._add_layer(args, source, Concatenate("concat", shape, length, sources=source_names))

    def _parse_arguments(
        self,
        statement: Statement,
        example: str,
        min_values: int,
        max_values: int,
        options: Mapping[str, ValueParser] | None = None,
    ) -> tuple[Arguments, Layer]:
        """Parse the arguments, including `name=` and `from=`. Returns them and the layer that the statement reads."""
        options = {**(options or {}), "name": _parse_layer_name, "from": self._find_layer}
        args = Arguments(statement, example, min_values, max_values, options)
        if not self.layers:
            hint = "add a line such as `input 4` above it"
            raise statement.keyword.build_error(f"`{statement.name}` has no input", hint)
        return args, args.get_option("from", self.layers[-1])

    def _add_layer(self, args: Arguments, source: Layer, layer: Layer, error_span: Span | None = None) -> None:
        """Give `layer` its final name and its source, append it, and store its inline weights."""
        used_names, name = {other.name for other in self.layers}, args.get_option("name")
        if name in used_names:
            raise args.get_span("name").build_error(f"there is a layer `{name}` already")
        candidates = [layer.name + str(number) for number in range(1, len(used_names) + 2)]
        if layer.IS_PREPROCESSING:  # like its sheet, the name has no number
            candidates.insert(0, layer.name)
        default_name = next(candidate for candidate in candidates if candidate not in used_names)
        sources = layer.sources or (() if source is self.layers[-1] else (source.name,))
        layer = replace(layer, name=name or default_name, is_named=bool(name), sources=sources)
        self.append_layer(layer, args.statement.span, error_span)
        if args.get_option("weights") is not None:
            self.inline_weights[format_parameter_key(layer.name, "bias")] = np.zeros(layer.parameter_shapes["bias"])
        for key in _INLINE_OPTIONS:
            if isinstance(values := args.get_option(key), np.ndarray):
                array = _reshape_inline_values(values, layer.parameter_shapes[key], key, args.get_span(key))
                self.inline_weights[format_parameter_key(layer.name, key)] = array

    def _find_layer(self, value: Value) -> Layer:
        by_name = {layer.name: layer for layer in self.layers}
        if value.text.lower() not in by_name:
            raise readers.build_unknown_error(value.span, value.text[:40], "layer", by_name)
        return by_name[value.text.lower()]

    def _resolve_sources(
        self, first: Layer, names: list[Value], is_compatible: Callable[[Shape], bool], requirement: str
    ) -> list[Layer]:
        """Return `first` and the layers in `names`, whose output shapes must satisfy `is_compatible`."""
        sources = [first]
        for name in names:
            source = self._move_channels_first(self._find_layer(name), name.span)
            if not is_compatible(source.output_shape):
                shapes = (f"`{layer.name}` is {format_shape(layer.output_shape)}" for layer in (first, source))
                raise name.span.build_error(", but ".join(shapes), f"joined layers need {requirement}")
            sources.append(source)
        return sources

    def _require_feature_maps(
        self, statement: Statement, source: Layer, allows_vector: bool = False
    ) -> tuple[Layer, Shape]:
        """Return the layer to read in place of `source`, and its output shape as (channels, rows, columns)."""
        shape = source.output_shape
        if len(shape) == 1 and allows_vector:
            return source, shape
        if len(shape) not in (2, 3):
            actual = f"a vector of {shape[0]:,}" if len(shape) == 1 else format_shape(shape)
            message = f"`{statement.name}` needs an image, but `{source.name}` is {actual}"
            raise statement.keyword.build_error(message, "start with an input such as `input 28x28`, or add `reshape`")
        source = self._move_channels_first(source, statement.span)
        return source, (1, *source.output_shape)[-3:]

    def _move_channels_first(self, layer: Layer, span: Span) -> Layer:
        """Return a layer that transposes a channels-last input, appending it on first use; or else `layer` itself."""
        if layer is not self.layers[0] or find_channel_axis(layer.output_shape) != 2:
            return layer
        if existing := next((other for other in self.layers if other.name == _CHANNELS_FIRST_NAME), None):
            return existing
        x = variable("x", layer.output_shape)
        result = x.transpose(2, 0, 1)
        graph: dict[str, Any] = {"variables": (x,), "constants": (), "result": result, "shape": result.shape}
        transpose = Rearrange(_CHANNELS_FIRST_NAME, x.shape, "channels first", sources=(layer.name,), **graph)
        self.append_layer(transpose, span)
        return transpose


def _create_window(args: Arguments, shape: Shape, size: Shape, default_stride: Shape) -> Window:
    """Return the window that `args` describe, for feature maps of `shape` (channels, rows, columns)."""
    option = args.get_option("padding", "valid")
    padding = tuple((length, length) for length in ((0, 0) if isinstance(option, str) else option))
    window = Window(size, args.get_option("stride", default_stride), args.get_option("dilation", (1, 1)), padding)
    if option == "same":
        window = window.pad_to_same_size(shape[1:])
    if min(window.get_output_shape(shape[1:])) < 1:
        message = f"a window of {format_shape(window.dilated_size)} does not fit maps of {format_shape(shape[1:])}"
        raise args.statement.span.build_error(message, "use a smaller window, or padding=same")
    return window


def _reshape_inline_values(values: np.ndarray, shape: Shape, parameter: str, span: Span) -> np.ndarray:
    """Return `values` with `shape`. A spec may omit the brackets around a single row, kernel or number."""
    if values.shape == shape or (values.ndim < len(shape) and squeeze_shape(values.shape) == squeeze_shape(shape)):
        return values.reshape(shape)
    unit = "neuron" if len(shape) < 3 else "filter"
    if parameter == "bias":
        message = f"{format_count(values.size, 'bias value')} for {format_count(shape[0], unit)}"
        raise span.build_error(message, f"give one for each {unit}")
    if unit == "filter":
        raise span.build_error(
            f"the kernels need the shape {format_shape(shape)}, but have {format_shape(values.shape) or 1}",
            "the lists are nested as filters, channels, rows and columns",
        )
    actual = format_count(values.size, "number")
    if values.ndim == 2:
        actual = f"{format_count(len(values), 'row')} of {values.shape[1]}"
    hint = "write one row for each neuron, with one number for each of its inputs"
    raise span.build_error(
        f"the weights need {format_count(shape[0], 'row')} of {shape[1]}, but have {actual}",
        f"these are transposed: {hint}" if values.shape == shape[::-1] else hint,
    )
