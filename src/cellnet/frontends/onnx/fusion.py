"""Group traced operations into built-in layers where possible, and into custom layers otherwise."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellnet.errors import CellnetError
from cellnet.frontends.onnx import patterns
from cellnet.frontends.onnx.nodes import describe_node
from cellnet.frontends.onnx.operators import ELEMENTWISE
from cellnet.frontends.onnx.tracing import Operation, Trace, strip_reshapes
from cellnet.ir.ops import Op
from cellnet.ir.tensor import Shape, Tensor, concatenate, topological_sort
from cellnet.nn.activations import ACTIVATIONS, Activation
from cellnet.nn.base import Layer, LayerWithActivation
from cellnet.nn.custom import Custom, Rearrange, is_rearrangement
from cellnet.nn.layers import ActivationLayer, Dense, InputLayer, Reshape
from cellnet.nn.limits import check_network_size
from cellnet.nn.network import Weights
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.shapes import squeeze_shape

_MAX_FUSED_OPERATIONS = 12  # operations in one layer


class FusedNetwork(NamedTuple):
    layers: list[Layer]  # after the input layer; the last one gives the first output
    weights: Weights
    output_layers: tuple[str, ...]  # the name of the layer that gives each further output


def fuse_operations(trace: Trace, input_shape: Shape, path: Path) -> FusedNetwork:
    """Group the operations of `trace` into layers. Each output is the result of a layer."""
    fuser = _Fuser(trace, input_shape)
    while fuser.pending:
        node = fuser.pending[0].node
        fuser.take_layer()
        try:
            check_network_size(fuser.layers)
        except CellnetError as error:
            raise CellnetError(f"{path}, {describe_node(node)}: {error.message}", error.hint) from None
    first, *further = trace.outputs
    output_layers = tuple(map(fuser.add_further_output, further))
    fuser.add_first_output(first)
    if further:
        check_network_size(fuser.layers)
    return FusedNetwork(fuser.layers[1:], fuser.weights, output_layers)


def _sort_operations(trace: Trace) -> list[Operation]:
    """Return the operations that the outputs depend on, depth first, so that each chain is contiguous."""
    ordered: dict[Tensor, Operation] = {}
    stack = [node for node in map(strip_reshapes, reversed(trace.outputs)) if node in trace.operations]
    while stack:
        operation = trace.operations[stack[-1]]
        if missing := [source for source in operation.sources if source not in ordered and source is not trace.input]:
            stack.append(missing[0])
        else:
            ordered[stack.pop()] = operation
    return list(ordered.values())


class _Fuser:
    def __init__(self, trace: Trace, input_shape: Shape) -> None:
        self.pending = _sort_operations(trace)
        self.layers: list[Layer] = [InputLayer("input", input_shape)]
        self.weights: Weights = {}
        self._input = self._last_result = trace.input
        self._producers, self._layer_counts = {trace.input: self.layers[0]}, Counter[str]()
        self._consumers: dict[Tensor, set[Tensor | None]] = defaultdict(set)  # None stands for an output
        for output in trace.outputs:
            self._consumers[strip_reshapes(output)].add(None)
        for operation in self.pending:
            for source in operation.sources:
                self._consumers[source].add(operation.result)

    def add_further_output(self, output: Tensor) -> str:
        """Return the name of the layer that gives `output`. A constant gets a layer that holds its values."""
        source = strip_reshapes(output)
        if source not in self._producers:
            # A layer needs a source for its batch axis, so the constant is sliced from a concatenation with the input.
            result = concatenate([output.reshape(-1), self._input], 0)[: output.size]
            shape = squeeze_shape(output.shape) or (1,)
            layer = Custom(
                "constant", self._input.shape, "Constant", (self._input,), (("value", source),), result, shape
            )
            self._last_result = source
            self._append_layer(layer, {"value": source.value}, [self._input])
        return self._producers[source].name

    def add_first_output(self, output: Tensor) -> None:
        """Append a reshape unless the last layer gives `output` in its shape."""
        layer, shape = self._producers[strip_reshapes(output)], squeeze_shape(output.shape) or (1,)
        if layer is not self.layers[-1]:
            self.layers.append(Reshape("reshape", shape, sources=(layer.name,)))
        elif len(self.layers) == 1 or squeeze_shape(layer.output_shape) != squeeze_shape(shape):
            self.layers.append(Reshape("reshape", shape))

    def take_layer(self) -> None:
        """Move the operations of one layer from `pending` to a new entry of `layers`."""
        first = self.pending[0]
        if match := patterns.match_layer(first):
            (layer, arrays), sources = match, first.sources
            self._last_result = strip_reshapes(self.pending.pop(0).result)
            if isinstance(layer, Dense) and self._producers[sources[0]] is self.layers[0]:
                shape = self.layers[0].output_shape
                layer = replace(layer, input_shape=shape if len(shape) == 2 else layer.input_shape)
            if "bias" in arrays:
                arrays["bias"] = arrays["bias"] + self._take_bias(layer)
            if isinstance(layer, LayerWithActivation):
                layer = replace(layer, activation=self._take_activation(layer.output_shape) or layer.activation)
        else:
            self._last_result, sources, arrays = first.sources[0], first.sources[:1], {}
            layer_shape = patterns.get_layer_shape(first.result.shape)
            if layer_shape and (activation := self._take_activation(layer_shape, is_standalone=True)):
                layer = ActivationLayer(activation.name, layer_shape, activation)
            else:
                layer, sources = self._take_custom()
                arrays = {name: node.value for name, node in layer.constants}
        self._append_layer(layer, arrays, sources)

    def _append_layer(self, layer: Layer, arrays: Weights, sources: list[Tensor]) -> None:
        self._layer_counts[layer.name] += 1
        names = tuple(self._producers[source].name for source in sources)
        separator = "_" if layer.name[-1].isdigit() else ""
        name = f"{layer.name}{separator}{self._layer_counts[layer.name]}"
        layer = replace(layer, name=name, sources=() if names == (self.layers[-1].name,) else names)
        self.layers.append(layer)
        self._producers[self._last_result] = layer
        for parameter, shape in layer.parameter_shapes.items():
            self.weights[format_parameter_key(name, parameter)] = np.reshape(arrays[parameter], shape)

    def _is_self_contained(self, group: list[Operation], inputs: list[Tensor]) -> bool:
        """Return whether only the operations in `group` read `inputs` and the group's intermediate results."""
        results = {operation.result for operation in group}
        intermediates = [strip_reshapes(operation.result) for operation in group[:-1]]
        return all(self._consumers[value] <= results for value in [*inputs, *intermediates])

    def _consume_operations(self, count: int) -> None:
        self._last_result = strip_reshapes(self.pending[count - 1].result)
        del self.pending[:count]

    def _take_bias(self, layer: Layer) -> np.ndarray | float:
        following = self.pending[:1]
        if (
            not following
            or following[0].sources != [self._last_result]
            or not self._is_self_contained(following, [self._last_result])
        ):
            return 0.0
        if (bias := patterns.match_bias(following[0], layer.output_shape)) is None:
            return 0.0
        self._consume_operations(1)
        return bias

    def _take_activation(self, shape: Shape, is_standalone: bool = False) -> Activation | None:
        """Consume the longest elementwise function of the last result, preferring a built-in activation."""
        z, available, candidates = self._last_result, {self._last_result}, []
        for count, operation in enumerate(self.pending[:_MAX_FUSED_OPERATIONS], 1):
            if not available.issuperset(operation.sources) or operation.result.size != z.size:
                break
            is_self_contained = self._is_self_contained(self.pending[:count], [] if is_standalone else [z])
            if count == 1 and is_self_contained and len(shape) == 1 and patterns.is_full_softmax(operation):
                candidates.append((count, ACTIVATIONS["softmax"]))
            has_weights = any(np.size(x) > 1 for x in operation.inputs if not isinstance(x, Tensor))
            if operation.op_type not in ELEMENTWISE or has_weights:
                break
            available.add(strip_reshapes(operation.result))
            if is_self_contained and (activation := patterns.match_activation(z, self.pending[:count])):
                candidates.append((count, activation))
        if not candidates:
            return None
        count, activation = max(candidates, key=lambda candidate: (candidate[1].name in ACTIVATIONS, candidate[0]))
        self._consume_operations(count)
        return activation

    def _take_custom(self) -> tuple[Custom, list[Tensor]]:
        """Consume the longest self-contained group of operations. Returns its layer and the tensors that it reads."""
        count = 1
        for length, operation in enumerate(self.pending[1:_MAX_FUSED_OPERATIONS], 2):
            if patterns.is_standalone(operation) or patterns.is_standalone(self.pending[0]):
                break
            count = length if self._is_self_contained(self.pending[:length], []) else count
        group = self.pending[:count]
        self._consume_operations(count)
        results = {strip_reshapes(operation.result) for operation in group}
        source_shapes = {
            strip_reshapes(x): x.shape
            for op in group[::-1]
            for x in op.inputs
            if isinstance(x, Tensor) and strip_reshapes(x) not in results
        }
        sources, result = list(source_shapes), group[-1].result
        op_types = list(dict.fromkeys(operation.op_type for operation in group))
        names = {id(value): name for op in group for name, value in op.arguments.items() if len(name) > 1}
        arrays = [
            node for node in topological_sort([result], source_shapes) if node.op is Op.CONSTANT and node.size > 1
        ]
        constants = []
        for number, node in enumerate(arrays, 1):
            name = names.get(id(node.value), "constant")
            constants.append((name if number == 1 else f"{name}_{number}", node))
        layer_type = Rearrange if is_rearrangement(result, sources) and not arrays else Custom
        layer = layer_type(
            name=op_types[0].lower() if len(op_types) == 1 else "custom",
            input_shape=source_shapes[sources[0]] or (1,),
            description=", ".join(op_types),
            variables=tuple(sources),
            constants=tuple(constants),
            result=result,
            shape=squeeze_shape(result.shape) or (1,),
        )
        return layer, sources
