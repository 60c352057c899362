"""The ops of the tensor graph, and the types of their static attributes.

An op is only a name. The interpreter, autodiff, vmap and lowering each own a table with a rule for every op.

Indices that are values in the graph (ARGMAX, TAKE, SCATTER_ADD) count from 1, as MATCH and INDEX do, so that a cell
holds the same number as numpy. Static axes and slices count from 0.
"""

from collections.abc import Callable
from enum import Enum, auto
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from cellnet.ir.tensor import Shape, Tensor

type AxisIndex = int | slice | np.ndarray | list[int] | EllipsisType | None


class Op(Enum):
    VARIABLE = auto()
    CONSTANT = auto()

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    NEGATE = auto()
    ABS = auto()
    FLOOR = auto()
    ROUND_SIGNIFICAND = auto()  # to nearest, ties to even
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    NORMAL_CDF = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    GREATER = auto()
    LESS = auto()
    EQUAL = auto()
    WHERE = auto()
    NUMBER_OR_ZERO = auto()  # an input cell's number, or 0 if the cell is blank or holds text
    IS_NUMBER = auto()  # in numpy, NaN represents a blank cell

    CONTRACT = auto()
    SUM = auto()
    MAX = auto()
    ARGMAX = auto()
    TAKE = auto()  # gather; the transpose of SCATTER_ADD
    SCATTER_ADD = auto()
    FOLD = auto()  # sums overlapping windows; the transpose of UNFOLD
    SCAN = auto()

    RESHAPE = auto()
    TRANSPOSE = auto()
    BROADCAST = auto()
    SLICE = auto()
    UNFOLD = auto()
    CONCATENATE = auto()
    WITH_GRADIENT = auto()  # the identity, with a custom gradient rule
    WITH_PRECISION = auto()  # the identity; records the precision in which an imported model holds the value


# A view only rearranges its first input, so it needs no cells of its own.
VIEW_OPS = frozenset({Op.RESHAPE, Op.TRANSPOSE, Op.BROADCAST, Op.SLICE, Op.UNFOLD, Op.WITH_GRADIENT, Op.WITH_PRECISION})
REDUCTION_OPS = frozenset({Op.CONTRACT, Op.SUM, Op.MAX, Op.ARGMAX})


class VariableName(NamedTuple):
    name: str


class ConstantValue(NamedTuple):
    array: np.ndarray


class Axis(NamedTuple):
    axis: int


class Axes(NamedTuple):
    """The reduced axes, or the permutation of a transposition."""

    axes: tuple[int, ...]


class SliceSpec(NamedTuple):
    key: tuple[AxisIndex, ...]  # a numpy index, basic or advanced


class Subscripts(NamedTuple):
    """One letter for each axis, as in `numpy.einsum`."""

    left: str
    right: str
    result: str


class WindowSpec(NamedTuple):
    """A sliding window over consecutive axes, starting at `axis`."""

    axis: int
    size: Shape
    stride: Shape
    dilation: Shape

    def count_windows(self, shape: Shape) -> Shape:
        """Return the number of window positions along each of the window's axes, in a tensor of `shape`."""
        axes = zip(shape[self.axis :], self.size, self.stride, self.dilation, strict=False)
        return tuple((length - (size - 1) * dilation - 1) // stride + 1 for length, size, stride, dilation in axes)


class Precision(NamedTuple):
    bits: int  # of the significand


class Rounding(NamedTuple):
    bits: int
    may_overflow: bool  # whether the operand may hold the huge constant that represents infinity


class CustomGradient(NamedTuple):
    rule: Callable[[Tensor, Tensor], Tensor]  # (gradient of the value, value) -> gradient of the source


class Refinement(NamedTuple):
    """Makes `vmap` replace a node with `build(*inputs)`. Allowed on any op that has no other attributes.

    An importer groups nodes into layers by their number and order, which fingerprints depend on. A refinement handles
    rounding or special values without changing either, and it sees the nodes of earlier layers.
    """

    build: Callable[..., Tensor]


class ScanBody(NamedTuple):
    """The graph of one step of a loop."""

    carry: tuple[Tensor, ...]  # variables for the state before the step
    slices: tuple[Tensor, ...]  # variables for the step's element of each sequence
    shared: tuple[Tensor, ...]  # the loop-invariant nodes that the step reads, such as parameters
    outputs: tuple[Tensor, ...]
    next_carry: tuple[Tensor, ...]

    @property
    def variables(self) -> tuple[Tensor, ...]:
        return self.carry + self.slices

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.outputs + self.next_carry


class ScanSpec(NamedTuple):
    body: ScanBody
    reverse: bool


type Attributes = (
    VariableName
    | ConstantValue
    | Axis
    | Axes
    | SliceSpec
    | Subscripts
    | WindowSpec
    | Precision
    | Rounding
    | CustomGradient
    | Refinement
    | ScanSpec
)

ATTRIBUTE_TYPES: dict[Op, type[Attributes]] = {
    Op.VARIABLE: VariableName,
    Op.CONSTANT: ConstantValue,
    Op.ROUND_SIGNIFICAND: Rounding,
    Op.CONTRACT: Subscripts,
    **dict.fromkeys([Op.SUM, Op.MAX, Op.ARGMAX, Op.TRANSPOSE], Axes),
    **dict.fromkeys([Op.TAKE, Op.SCATTER_ADD, Op.CONCATENATE], Axis),
    **dict.fromkeys([Op.FOLD, Op.UNFOLD], WindowSpec),
    Op.SCAN: ScanSpec,
    Op.SLICE: SliceSpec,
    Op.WITH_GRADIENT: CustomGradient,
    Op.WITH_PRECISION: Precision,
}
