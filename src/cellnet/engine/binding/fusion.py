"""Fuse SUMPRODUCT(a,b)+SUMPRODUCT(c,d)+... into one SUMPRODUCT of a,c,... and b,d,..., which is one matrix product.

As within one SUMPRODUCT, the order of summation is then unspecified.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from cellnet.engine.frame import EvaluationFrame, Evaluator, FormulaResult
from cellnet.engine.functions import FUNCTIONS
from cellnet.engine.functions.matrices import compute_sumproduct
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import Values

type ChainStep = tuple[str, Evaluator]  # an operator and its right operand

_ADD = FUNCTIONS["+"].build_caller(2, is_array_context=False)


@dataclass
class RangeOperand:
    """Evaluates a static reference, which is `block.ranges[index]`."""

    index: int

    def __call__(self, frame: EvaluationFrame) -> Range:
        return frame.block.ranges[self.index]


@dataclass
class ProductSum:
    """Evaluates the sum of the SUMPRODUCTs of pairs of `block.ranges`."""

    left_indices: tuple[int, ...]
    right_indices: tuple[int, ...]

    def __call__(self, frame: EvaluationFrame) -> FormulaResult:
        block = frame.block
        if len(self.left_indices) > 1:
            left, right = block.concatenate_ranges(self.left_indices), block.concatenate_ranges(self.right_indices)
            if left.is_pairable(right) and (total := _sum_products(frame, left, right)).kind is None:
                return total
        # Evaluate term by term, because their order determines which error is returned.
        pairs = zip(self.left_indices, self.right_indices, strict=True)
        terms = (_sum_products(frame, block.ranges[a], block.ranges[b]) for a, b in pairs)
        return reduce(lambda total, term: frame.read_array(_ADD(frame, total, term)), terms)


def fuse_product_sums(steps: Sequence[ChainStep]) -> list[ChainStep]:
    """Return the steps of an operator chain, with consecutively added ProductSums merged into one."""
    fused: list[ChainStep] = []
    for operator, term in steps:
        match operator, term, fused[-1:]:
            case "+", ProductSum(left, right), [("+", ProductSum(previous_left, previous_right))]:
                fused[-1] = "+", ProductSum(previous_left + left, previous_right + right)
            case _:
                fused.append((operator, term))
    return fused


def _sum_products(frame: EvaluationFrame, left: Range, right: Range) -> Values:
    return compute_sumproduct(frame.read_range(left), frame.read_range(right))
