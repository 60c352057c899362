"""The `input` statement."""

from cellnet.frontends.dsl import readers
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.syntax import Statement, Value
from cellnet.frontends.options import Options, create_input_layer, validate_input_shape, validate_scaling
from cellnet.ir.tensor import Shape
from cellnet.nn.layers import InputLayer
from cellnet.nn.shapes import MAX_COLOR_CHANNELS, find_channel_axis

_EXAMPLE = "input 28x28 range=0..255"
_OPTIONS: dict[str, readers.ValueParser] = {
    "range": readers.parse_interval,
    "sees": readers.parse_interval,
    "mean": readers.create_list_parser(readers.parse_number),
    "std": readers.create_list_parser(readers.parse_positive),
}


def parse_optional_shape(statement: Statement) -> Shape | None:
    """Return the shape on the `input` line of a spec with a `model` line, where it may be omitted."""
    values = Arguments(statement, _EXAMPLE, 0, 1, _OPTIONS).values
    return _parse_input_shape(values[0]) if values else None


def parse_input_layer(statement: Statement, imported_shape: Shape | None = None) -> InputLayer:
    """Return the layer of an `input` line. `imported_shape` replaces the line's own shape."""
    arguments = Arguments(statement, _EXAMPLE, 1 if imported_shape is None else 0, 1, _OPTIONS)
    shape = _parse_input_shape(arguments.values[0]) if imported_shape is None else imported_shape
    if imported_shape is None and len(shape) > 2 and find_channel_axis(shape) is None:
        raise arguments.values[0].span.build_error(
            f"an input is a vector, or an image of up to {MAX_COLOR_CHANNELS} channels",
            "for example `input 4`, `input 28x28` or `input 3x32x32`",
        )
    for key in "mean", "std":
        with arguments.get_span(key).annotate_errors():
            validate_scaling(arguments.get_option(key), shape)
    with arguments.get_span("sees").annotate_errors():
        return create_input_layer(shape, Options(**{key: arguments.get_option(key) for key in _OPTIONS}))


def _parse_input_shape(value: Value) -> Shape:
    lengths = readers.parse_shape(value)
    with value.span.annotate_errors():
        return validate_input_shape(lengths)
