"""Reproduce float32 and float16 rounding where it decides a comparison or a rounding to an integer.

Cells calculate in float64, where 0.1 is less than the float32 constant 0.1. A continuous function keeps such an error
small, but a discontinuous one turns it into another result. So its operands are calculated a second time, with each
intermediate value rounded as the model's own runtime rounds it.
"""

import math

import numpy as np

from cellnet.ir.ops import VIEW_OPS, Op, Precision, Rounding
from cellnet.ir.tensor import Tensor, topological_sort

_FLOAT64_BITS = 53
MAX_SPLIT_OPERAND = 1e295  # a larger one overflows when it is multiplied by the split factor
_MAX_FORMULA_NODES, _NODES_PER_ROUNDING = 100, 6  # bounds the length and the nesting of one formula
_MAX_TENSOR_NODES = 20_000  # for one sample; each element may take `_MAX_FORMULA_NODES` in any case
# Their results are representable in any precision in which their operands are.
_EXACT_OPS = VIEW_OPS | {Op.CONCATENATE, Op.NEGATE, Op.ABS, Op.FLOOR, Op.MAXIMUM, Op.MINIMUM, Op.MAX, Op.WHERE}
# Sums and exponentials are missing: each runtime rounds them in its own way, so only their results are rounded.
_RECOMPUTED_OPS = _EXACT_OPS | {
    *(Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.POWER, Op.SQRT, Op.LOG, Op.SIN, Op.COS),
    *(Op.GREATER, Op.LESS, Op.EQUAL, Op.IS_NUMBER),
}


def get_split_factor(bits: int) -> float:
    """Veltkamp's splitting: with `c = x * factor`, `c - (c - x)` is `x` rounded to `bits` significant bits."""
    return 2.0 ** (_FLOAT64_BITS - bits) + 1


def round_significand(values: np.ndarray, bits: int) -> np.ndarray:
    significands, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(significands, bits)), exponents - bits)


def with_precision(value: Tensor, bits: int | None) -> Tensor:
    """Record that the model holds `value` with `bits` significant bits. None stands for float64 and integers."""
    return value if bits is None else Tensor(Op.WITH_PRECISION, (value,), value.shape, Precision(bits))


def strip_precision(value: Tensor) -> Tensor:
    while value.op is Op.WITH_PRECISION:
        value = value.inputs[0]
    return value


def emulate_precision(result: Tensor) -> Tensor:
    """Return `result`, recomputed with a rounding at each `with_precision` that it reaches through `_RECOMPUTED_OPS`.

    If that takes too many nodes, only the nearest ones are rounded.
    """
    recomputed: dict[Tensor, Tensor] = {}
    node_counts: dict[Tensor, int] = {}
    required_bits: dict[Tensor, int] = {}
    formula_sizes: dict[Tensor, int] = {}
    nodes = topological_sort([result])
    may_overflow = any(node.op is Op.CONSTANT and (abs(node.value) > MAX_SPLIT_OPERAND).any() for node in nodes)
    for node in nodes:
        sources = _get_value_inputs(node) if node.op in _RECOMPUTED_OPS else ()
        inputs = tuple(recomputed[source] for source in sources)
        if node.op is Op.WITH_PRECISION:
            bits = node.get_attributes(Precision).bits
            new = inputs[0] if required_bits[inputs[0]] <= bits else _round_value(inputs[0], bits, may_overflow)
        elif inputs == sources:
            new = node
        else:
            new = inputs[0] if node.op is Op.WITH_GRADIENT else Tensor(node.op, inputs, node.shape, node.attributes)
        repeats = node.inputs[0].size // node.size if node.op is Op.MAX else 1
        node_counts[node] = 0 if new is node else 1 + repeats * sum(node_counts[source] for source in sources)
        recomputed[node], required_bits[new] = new, _count_required_bits(new, required_bits)
        size = 0 if new is node else 1 + repeats * sum(formula_sizes[source] for source in sources)
        # A long operand of a rounding gets a cell of its own.
        is_separable = new.op is Op.ROUND_SIGNIFICAND and size <= _MAX_FORMULA_NODES
        formula_sizes[node] = min(size, _NODES_PER_ROUNDING) if is_separable else size
    node_limit = max(_MAX_FORMULA_NODES, _MAX_TENSOR_NODES // max(math.prod(result.shape[1:]), 20))
    if node_counts[result] <= node_limit and formula_sizes[result] <= _MAX_FORMULA_NODES:
        return recomputed[result]
    return _round_nearest_operands(result, may_overflow)


def _get_value_inputs(node: Tensor) -> tuple[Tensor, ...]:
    return node.inputs[:1] if node.op is Op.WITH_GRADIENT else node.inputs


def _round_value(value: Tensor, bits: int, may_overflow: bool) -> Tensor:
    return Tensor(Op.ROUND_SIGNIFICAND, (value,), value.shape, Rounding(bits, may_overflow))


def _count_required_bits(node: Tensor, required_bits: dict[Tensor, int]) -> int:
    """Return an upper bound on the significant bits of `node`, given those of its inputs."""
    if node.op is Op.ROUND_SIGNIFICAND:
        return node.get_attributes(Rounding).bits
    if node.op is Op.CONSTANT and node.size == 1:  # a literal of the model's own type
        return 0
    if node.op not in _EXACT_OPS:
        return _FLOAT64_BITS
    sources = node.inputs[1:] if node.op is Op.WHERE else _get_value_inputs(node)
    return max(required_bits.get(source, _FLOAT64_BITS) for source in sources)


def _round_nearest_operands(node: Tensor, may_overflow: bool, depth: int = 6) -> Tensor:
    """Round only the nearest `with_precision` operands of `node`. `depth` covers the nodes of one imported operator."""
    if node.op is Op.WITH_PRECISION:
        return _round_value(node.inputs[0], node.get_attributes(Precision).bits, may_overflow)
    if not depth or node.op not in _RECOMPUTED_OPS:
        return node
    inputs = tuple(_round_nearest_operands(source, may_overflow, depth - 1) for source in node.inputs)
    return node if inputs == node.inputs else Tensor(node.op, inputs, node.shape, node.attributes)
