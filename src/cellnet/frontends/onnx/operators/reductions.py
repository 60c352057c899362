"""Reductions, and the normalizations that are built on them."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul
from typing import Any

import numpy as np

from cellnet.frontends.onnx.operators.discontinuous import round_to_precision
from cellnet.frontends.onnx.operators.registry import (
    FLOAT32_BITS,
    OPERATORS,
    UnsupportedNodeError,
    register_operator,
    require_constant,
    reshape_per_channel,
    to_indicator,
)
from cellnet.ir import tensor as t
from cellnet.ir.ops import WindowSpec
from cellnet.ir.precision import with_precision
from cellnet.ir.tensor import Operand, Tensor, constant, where
from cellnet.nn.layers import batch_normalize

_MAX_PRODUCT_FACTORS = 1000


def _reduce_product(x: Tensor, *axes: int) -> Tensor:
    if math.prod(x.shape[axis] for axis in axes) > _MAX_PRODUCT_FACTORS:
        raise UnsupportedNodeError(f"it multiplies more than {_MAX_PRODUCT_FACTORS:,} values")
    for axis in axes:
        x = reduce(mul, (x[(slice(None),) * axis + (slice(i, i + 1),)] for i in range(x.shape[axis])))
    return x


def _reduce_log_sum_exp(x: Tensor, *axes: int) -> Tensor:
    maximum = x.max(*axes)
    return t.log(t.exp(x - maximum).sum(*axes)) + maximum


def _convert_reduction(
    function: Callable[..., Tensor], x: Tensor, /, keepdims: int, axes: Any = None, noop_with_empty_axes: int = 0
) -> Tensor:
    axes = np.ravel(() if axes is None else require_constant(axes, "axes"))
    default_axes = [] if noop_with_empty_axes else list(range(len(x.shape)))
    reduced_axes = [int(axis) % len(x.shape) for axis in axes] or default_axes
    return _drop_axes(function(x, *reduced_axes), () if keepdims else reduced_axes)


def _drop_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.reshape(*(length for axis, length in enumerate(x.shape) if axis not in axes))


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "Sum": Tensor.sum,
    "Mean": Tensor.mean,
    "Max": Tensor.max,
    "Min": lambda x, *axes: -(-x).max(*axes),
    "Prod": _reduce_product,
    "L1": lambda x, *axes: abs(x).sum(*axes),
    "L2": lambda x, *axes: t.sqrt((x * x).sum(*axes)),
    "SumSquare": lambda x, *axes: (x * x).sum(*axes),
    "LogSum": lambda x, *axes: t.log(x.sum(*axes)),
    "LogSumExp": _reduce_log_sum_exp,
}
OPERATORS.update({f"Reduce{name}": partial(_convert_reduction, function) for name, function in _REDUCTIONS.items()})


@register_operator("ArgMax")
def _convert_argmax(x: Tensor, /, axis: int, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    """Move `axis` to the end, since MATCH needs its values in one row."""
    x, axis = round_to_precision(x), axis % len(x.shape)
    rows = x.transpose(*(other for other in range(len(x.shape)) if other != axis), axis).reshape(-1, x.shape[axis])
    indices = x.shape[axis] - rows[:, ::-1].argmax(1) if select_last_index else rows.argmax(1) - 1
    return _drop_axes(indices.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :]), () if keepdims else [axis])


@register_operator("Softmax")
def _convert_softmax(x: Tensor, /, axis: int) -> Tensor:
    exponentials = t.exp(x - x.max(axis))
    return exponentials / exponentials.sum(axis)


@register_operator("Hardmax")
def _convert_hardmax(x: Tensor, /, axis: int) -> Tensor:
    indices = np.arange(x.shape[axis]).reshape(-1, *(1,) * (len(x.shape) - 1 - axis % len(x.shape)))
    return to_indicator(_convert_argmax(x, axis).equals(indices))


def _standardize_values(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    centered = x - x.mean(*axes)
    return centered / t.sqrt((centered * centered).mean(*axes) + epsilon)


def _get_trailing_axes(x: Tensor, axis: int) -> range:
    return range(axis % len(x.shape), len(x.shape))


@register_operator("GroupNormalization")
def _convert_group_norm(x: Tensor, scale: Operand, bias: Operand, /, num_groups: int, epsilon: float) -> Tensor:
    standardized = _standardize_values(x.reshape(x.shape[0], num_groups, -1), [2], epsilon).reshape(*x.shape)
    return standardized * reshape_per_channel(scale, x) + reshape_per_channel(bias, x)


@register_operator("BatchNormalization")
def _convert_batch_norm(
    x: Tensor, scale: Any, shift: Any, mean: Any, variance: Any, /, epsilon: float, momentum: float
) -> Tensor:
    return batch_normalize(x, epsilon, *map(constant, (mean, variance, scale, shift)))


@register_operator("Scaler")
def _convert_scaler(x: Tensor, /, offset: Operand = 0, scale: Operand = 1) -> Tensor:
    """Scaler computes in float32 for every input type."""
    offset, scale = (
        with_precision(value, FLOAT32_BITS) if value.size > 1 else value for value in map(constant, (offset, scale))
    )
    return with_precision(x - offset, FLOAT32_BITS) * scale


def _divide_by_norm(x: Tensor, norm: Tensor) -> Tensor:
    return where(norm.equals(0), x, x / norm)


@register_operator("LRN")
def _convert_lrn(x: Tensor, /, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    neighbors = t.unfold(t.pad(x * x, [((size - 1) // 2, size // 2)], 1), WindowSpec(1, (size,), (1,), (1,)))
    return x / (bias + alpha / size * neighbors.sum(1).reshape(*x.shape)) ** beta


OPERATORS.update(
    {
        "ArgMin": lambda x, /, axis, keepdims, select_last_index: _convert_argmax(
            -x, axis, keepdims, select_last_index
        ),
        "LogSoftmax": lambda x, /, axis: x - _reduce_log_sum_exp(x, axis),
        "GlobalAveragePool": lambda x, /: x.mean(*range(2, len(x.shape))),
        "GlobalMaxPool": lambda x, /: x.max(*range(2, len(x.shape))),
        "Concat": lambda inputs, /, axis: t.concatenate(list(map(constant, inputs)), axis),
        "LayerNormalization": lambda x, scale, axis, epsilon, b=0: (
            _standardize_values(x, _get_trailing_axes(x, axis), epsilon) * scale + b
        ),
        "RMSNormalization": lambda x, scale, axis, epsilon: (
            x / t.sqrt((x * x).mean(*_get_trailing_axes(x, axis)) + epsilon) * scale
        ),
        "InstanceNormalization": lambda x, scale, b, /, epsilon: _convert_group_norm(x, scale, b, x.shape[1], epsilon),
        "LpNormalization": lambda x, /, axis, p: _divide_by_norm(x, _REDUCTIONS[f"L{p}"](x, axis)),
        "Normalizer": lambda x, /, norm: _divide_by_norm(x, _REDUCTIONS["Max" if norm == "MAX" else norm](x, -1)),
    }
)
