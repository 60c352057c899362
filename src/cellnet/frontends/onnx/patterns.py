"""Match traced operations with cellnet's built-in layers and activations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cellnet.frontends.onnx.operators.spatial import create_kernel_window, create_pool_window
from cellnet.frontends.onnx.tracing import Operation, strip_reshapes
from cellnet.ir.interpreter import Function
from cellnet.ir.ops import Op
from cellnet.ir.precision import with_precision
from cellnet.ir.tensor import Shape, Tensor, topological_sort, variable
from cellnet.ir.vmap import vmap
from cellnet.nn import layers
from cellnet.nn.activations import ACTIVATIONS, Activation
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.layers import BatchNorm, Dense
from cellnet.nn.network import Weights
from cellnet.nn.shapes import squeeze_shape
from cellnet.nn.spatial import Conv, Pool, Window

_LINEAR = ACTIVATIONS["linear"]
_ACTIVATION_NAMES = {"Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Softplus": "softplus"}
_UNFUSED_OPERATORS = ("Conv", "ConvTranspose", "MatMul", "Gemm", "MaxPool", "AveragePool", "Softmax")
_MAX_FORMULA_NODES, _MAX_ADD_INPUTS = 60, 16
_PROBES = np.array([-1e4, -20, -3, -1, -0.3, 0.2, 1, 2.5, 7, 1e4])


@dataclass(frozen=True)
class Add(layers.Add):
    """Records the precision of its inputs."""

    precisions: tuple[int | None, ...]  # of its inputs, in significant bits

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return super().apply(list(map(with_precision, inputs, self.precisions, strict=True)), parameters)


def is_standalone(operation: Operation) -> bool:
    return operation.op_type in _UNFUSED_OPERATORS or match_layer(operation) is not None


def get_layer_shape(shape: Shape) -> Shape | None:
    """Return the ONNX `shape` of one sample as (neurons,) or (channels, height, width), or None if it is neither."""
    if len(squeeze_shape(shape)) <= 1:
        return (math.prod(shape),)
    return _get_feature_map_shape(shape)


def _get_feature_map_shape(shape: Shape) -> Shape | None:
    """Return (channels, height, width), or None. A 1-D signal has height 1."""
    return (shape[1], *(1, *shape[2:])[-2:]) if len(shape) in (3, 4) and shape[0] == 1 else None


def _to_2d_window(window: Window) -> Window:
    if len(window.size) == 2:
        return window
    return Window((1, *window.size), (1, *window.stride), (1, *window.dilation), ((0, 0), *window.padding))


def match_layer(operation: Operation) -> tuple[Layer, Weights] | None:
    """Return the equivalent built-in layer, with a linear activation, and its parameters."""
    (x, *constants), arguments, op_type = operation.inputs, operation.arguments, operation.op_type
    if op_type in ("Add", "Sum") and 1 < len(operation.sources) == len(operation.inputs) <= _MAX_ADD_INPUTS:
        shape = get_layer_shape(operation.result.shape)
        is_same_size = all(source.size == operation.result.size for source in operation.sources)
        return (Add("add", shape, _LINEAR, tuple(operation.precisions)), {}) if shape and is_same_size else None
    if not isinstance(x, Tensor) or len(operation.sources) > 1:
        return None
    if op_type in ("MatMul", "Gemm") and constants[0].ndim == 2:
        weights = arguments.get("alpha", 1) * (constants[0] if arguments.get("transb") else constants[0].T)
        if x.size != weights.shape[1]:
            return None
        bias = np.broadcast_to(arguments.get("beta", 1) * arguments.get("c", 0.0), (1, len(weights)))
        return Dense("dense", (x.size,), _LINEAR, len(weights)), {"weights": weights, "bias": bias.ravel()}
    if op_type == "BatchNormalization" and x.shape[0] == 1:
        shape = x.shape[1:2] if x.shape[1:2] == (x.size,) else _get_feature_map_shape(x.shape)
        arrays = dict(zip(("scale", "shift", "mean", "variance"), constants, strict=True))
        return (BatchNorm("batchnorm", shape, _LINEAR, arguments["epsilon"]), arrays) if shape else None
    return _match_spatial_layer(operation, x, map_shape) if (map_shape := _get_feature_map_shape(x.shape)) else None


def _match_spatial_layer(operation: Operation, x: Tensor, map_shape: Shape) -> tuple[Layer, Weights] | None:
    op_type, is_max, arguments = operation.op_type, "Max" in operation.op_type, operation.arguments
    if op_type == "Conv":
        kernels = arguments["w"]
        window = _to_2d_window(create_kernel_window(x, kernels, arguments))
        arrays = {"weights": kernels, "bias": arguments.get("b", np.zeros(len(kernels)))}
        return Conv("conv", map_shape, _LINEAR, len(kernels), window, arguments["group"]), arrays
    if op_type in ("MaxPool", "AveragePool"):
        attributes = {key: value for key, value in arguments.items() if key != "x"}
        window, counted_padding = create_pool_window(x, **attributes)
        padding_2d = None if counted_padding is None else ((0, 0), *counted_padding)[-2:]
        return Pool("pool", map_shape, _to_2d_window(window), is_max, padding_2d), {}
    axes = {int(axis) % len(x.shape) for axis in np.ravel(arguments.get("axes", ()))}
    is_global_reduction = op_type in ("ReduceMean", "ReduceMax") and axes == set(range(2, len(x.shape)))
    if op_type in ("GlobalAveragePool", "GlobalMaxPool") or is_global_reduction:
        return Pool("pool", map_shape, Window(map_shape[1:], (1, 1), (1, 1), ((0, 0), (0, 0))), is_max), {}
    return None


def match_bias(operation: Operation, shape: Shape) -> np.ndarray | None:
    """Return the bias, with shape (shape[0],), if `operation` only adds a constant to each neuron or channel."""
    if operation.op_type != "Add" or operation.result.size != math.prod(shape):
        return None
    (addend,) = (x for x in operation.inputs if not isinstance(x, Tensor))
    values = np.broadcast_to(addend, operation.result.shape).reshape(shape[0], -1)
    return values[:, 0] if (values == values[:, :1]).all() else None


def is_full_softmax(operation: Operation) -> bool:
    result = operation.result
    return operation.op_type == "Softmax" and result.shape[operation.arguments["axis"]] == result.size


def match_activation(z: Tensor, operations: Sequence[Operation]) -> Activation | None:
    """Return elementwise `operations` on `z` as an activation, or None if its formula would be too long.

    Probing only finds the name, such as for a decomposed GELU. The formula always comes from `operations`.
    """
    if len(operations) == 1 and operations[0].op_type in _ACTIVATION_NAMES:
        return ACTIVATIONS[_ACTIVATION_NAMES[operations[0].op_type]]
    result, sizes = strip_reshapes(operations[-1].result), {z: 1}
    for node in topological_sort([result], sizes):
        own_size = int(node.op is not Op.WITH_PRECISION)
        sizes.setdefault(node, own_size + sum(sizes[source] for source in node.inputs if node is not z))
    if sizes[result] > _MAX_FORMULA_NODES:
        return None

    def apply_activation(x: Tensor) -> dict[str, Tensor]:
        return {"activation": vmap([result], {z: x}, {})[0].reshape(*x.shape)}

    function = Function([z], [result])
    actual = [function(np.full(z.shape, probe))[0].flat[0] for probe in _PROBES]
    for name, expected in _probe_activations().items():
        if np.allclose(actual, expected, rtol=1e-6, atol=1e-7):
            return ACTIVATIONS[name]._replace(apply=apply_activation)
    name = operations[0].op_type.lower() if len(operations) == 1 else "function"
    return Activation(name, f"{', '.join(operation.op_type for operation in operations)} (z)", apply_activation, None)


@cache
def _probe_activations() -> dict[str, np.ndarray]:
    z = variable("z", _PROBES.shape)
    outputs = {name: item.apply(z)["activation"] for name, item in ACTIVATIONS.items() if item.derivative}
    return {name: Function([z], [output])(_PROBES)[0] for name, output in outputs.items()}
