"""Comparisons and floor, whose operands are computed in the model's precision."""

from functools import partial

from cellnet.ir import tensor as t
from cellnet.ir.ops import Op
from cellnet.ir.precision import emulate_precision, strip_precision
from cellnet.ir.tensor import Operand, Tensor


def _compare_operands(op: Op, left: Operand, right: Operand) -> Tensor:
    return t.attach_refinement(t.apply_elementwise(op, left, right), partial(_build_comparison, op))


is_greater, is_less, is_equal = (partial(_compare_operands, op) for op in (Op.GREATER, Op.LESS, Op.EQUAL))


def _build_comparison(op: Op, left: Tensor, right: Tensor) -> Tensor:
    if right.op is Op.CONSTANT and not right.value.any():  # rounding keeps the sign
        left = strip_precision(left)
    return emulate_precision(t.apply_elementwise(op, left, right))


def floor(x: Tensor) -> Tensor:
    return t.attach_refinement(t.floor(x), lambda operand: emulate_precision(t.floor(operand)))


def round_to_precision(x: Tensor) -> Tensor:
    """Round `x` to the model's precision, so that ArgMax has the same ties as in the model."""
    return t.attach_refinement(Tensor(Op.BROADCAST, (x,), x.shape), emulate_precision)
