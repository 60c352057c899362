"""Graph nodes, and the functions that build them."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import numpy as np

from cellnet.ir.ops import (
    ATTRIBUTE_TYPES,
    Attributes,
    Axes,
    Axis,
    AxisIndex,
    ConstantValue,
    CustomGradient,
    Op,
    Refinement,
    SliceSpec,
    Subscripts,
    VariableName,
    WindowSpec,
)

type Shape = tuple[int, ...]

LOWEST = -1e300  # represents minus infinity, which no cell can hold


class Tensor:
    """A node of the graph. Nodes are compared by identity."""

    __slots__ = ("attributes", "inputs", "op", "shape")
    __array_ufunc__ = None  # so that `array * tensor` reaches __rmul__

    def __init__(self, op: Op, inputs: tuple[Tensor, ...], shape: Shape, attributes: Attributes | None = None) -> None:
        assert isinstance(attributes, ATTRIBUTE_TYPES.get(op, _OPTIONAL_REFINEMENT)), f"{op} cannot have {attributes}"
        self.op, self.inputs, self.shape, self.attributes = op, inputs, shape, attributes

    def __repr__(self) -> str:
        return f"{self.op.name.lower()}{list(self.shape)}"

    def get_attributes[T](self, expected_type: type[T]) -> T:
        assert isinstance(self.attributes, expected_type), f"{self} has no {expected_type.__name__}"
        return self.attributes

    @property
    def value(self) -> np.ndarray:
        """The array of a constant."""
        return self.get_attributes(ConstantValue).array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __add__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.ADD, self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.SUBTRACT, self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.SUBTRACT, other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.MULTIPLY, self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.MULTIPLY, other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.DIVIDE, other, self)

    def __pow__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.POWER, self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return _apply_arithmetic(Op.POWER, other, self)

    def __neg__(self) -> Tensor:
        return apply_elementwise(Op.NEGATE, self)

    def __abs__(self) -> Tensor:
        return apply_elementwise(Op.ABS, self)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return apply_elementwise(Op.GREATER, self, other)

    def __lt__(self, other: Tensor | float) -> Tensor:
        return apply_elementwise(Op.LESS, self, other)

    def equals(self, other: Operand) -> Tensor:
        return apply_elementwise(Op.EQUAL, self, other)

    def __getitem__(self, key: AxisIndex | tuple[AxisIndex, ...]) -> Tensor:
        key = key if isinstance(key, tuple) else (key,)
        return Tensor(Op.SLICE, (self,), _create_placeholder(self.shape)[key].shape, SliceSpec(key))

    def reshape(self, *shape: int) -> Tensor:
        shape = _create_placeholder(self.shape).reshape(shape).shape
        return self if shape == self.shape else Tensor(Op.RESHAPE, (self,), shape)

    def transpose(self, *axes: int) -> Tensor:
        axes = tuple(axis % len(self.shape) for axis in axes)
        return Tensor(Op.TRANSPOSE, (self,), tuple(self.shape[axis] for axis in axes), Axes(axes))

    def broadcast_to(self, shape: Shape) -> Tensor:
        return self if shape == self.shape else Tensor(Op.BROADCAST, (self,), shape)

    def sum(self, *axes: int) -> Tensor:
        """Sum over `axes`. Like every reduction, this keeps them with length 1."""
        return _reduce_axes(Op.SUM, self, axes)

    def max(self, *axes: int) -> Tensor:
        return _reduce_axes(Op.MAX, self, axes)

    def mean(self, *axes: int) -> Tensor:
        total = self.sum(*axes)
        return total / (self.size // total.size)

    def argmax(self, axis: int) -> Tensor:
        """Return the 1-based index of the first maximum along `axis`."""
        return _reduce_axes(Op.ARGMAX, self, (axis,))


type Operand = Tensor | float | np.ndarray

_OPTIONAL_REFINEMENT = (Refinement, type(None))
_IDENTITY_ELEMENTS = {Op.ADD: 0, Op.SUBTRACT: 0, Op.MULTIPLY: 1, Op.DIVIDE: 1, Op.POWER: 1}


def variable(name: str, shape: Shape) -> Tensor:
    return Tensor(Op.VARIABLE, (), shape, VariableName(name))


def constant(value: Operand) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, float)
    return Tensor(Op.CONSTANT, (), array.shape, ConstantValue(array))


def zeros(shape: Shape) -> Tensor:
    return constant(0).broadcast_to(shape)


def create_index_vector(length: int) -> Tensor:
    """Return the constant [1, ..., length], which compares with the result of `argmax`."""
    return constant(np.arange(1, length + 1))


def apply_elementwise(op: Op, *operands: Operand) -> Tensor:
    inputs = tuple(map(constant, operands))
    return Tensor(op, inputs, np.broadcast_shapes(*(tensor.shape for tensor in inputs)))


floor = partial(apply_elementwise, Op.FLOOR)
sqrt = partial(apply_elementwise, Op.SQRT)
exp = partial(apply_elementwise, Op.EXP)
log = partial(apply_elementwise, Op.LOG)
sin = partial(apply_elementwise, Op.SIN)
cos = partial(apply_elementwise, Op.COS)
tanh = partial(apply_elementwise, Op.TANH)
normal_cdf = partial(apply_elementwise, Op.NORMAL_CDF)
maximum = partial(apply_elementwise, Op.MAXIMUM)
minimum = partial(apply_elementwise, Op.MINIMUM)
where = partial(apply_elementwise, Op.WHERE)
to_number_or_zero = partial(apply_elementwise, Op.NUMBER_OR_ZERO)
is_number = partial(apply_elementwise, Op.IS_NUMBER)


def einsum(subscripts: str, left: Tensor, right: Tensor) -> Tensor:
    """Contract two tensors, as `numpy.einsum` does. Each letter must occur in at least two of the three terms."""
    operands, result_axes = subscripts.split("->")
    left_axes, right_axes = operands.split(",")
    lengths = dict(zip(left_axes + right_axes, left.shape + right.shape, strict=True))
    assert left.shape == tuple(map(lengths.get, left_axes)), f"{subscripts} does not match {left} and {right}"
    shape = tuple(lengths[axis] for axis in result_axes)
    return Tensor(Op.CONTRACT, (left, right), shape, Subscripts(left_axes, right_axes, result_axes))


def get_axis_lengths(contraction: Tensor) -> dict[str, int]:
    """Return the length of each axis of an `einsum` node, by letter."""
    subscripts, (left, right) = contraction.get_attributes(Subscripts), contraction.inputs
    return dict(zip(subscripts.left + subscripts.right, left.shape + right.shape, strict=True))


def take(table: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Gather as `numpy.take_along_axis` does, with 1-based `indices`, which broadcast along the other axes.

    An index outside the table is an error in a cell: guard it with `where`.
    """
    axis %= len(table.shape)
    shape = np.broadcast_shapes(replace_axis_length(table.shape, axis, 1), indices.shape)
    return Tensor(Op.TAKE, (table, indices), shape, Axis(axis))


def scatter_add(updates: Tensor, indices: Tensor, axis: int, length: int) -> Tensor:
    """Sum `updates` into `length` bins along `axis`. This is the transpose of `take`.

    `indices` are 1-based integers that broadcast to `updates.shape`. An update whose index is out of range is dropped.
    """
    axis %= len(updates.shape)
    inputs = updates, indices.broadcast_to(updates.shape)
    return Tensor(Op.SCATTER_ADD, inputs, replace_axis_length(updates.shape, axis, length), Axis(axis))


def unfold(source: Tensor, window: WindowSpec) -> Tensor:
    """Extract sliding windows. Returns shape (*leading axes, *window size, *window counts, *trailing axes)."""
    leading, trailing = source.shape[: window.axis], source.shape[window.axis + len(window.size) :]
    shape = (*leading, *window.size, *window.count_windows(source.shape), *trailing)
    return Tensor(Op.UNFOLD, (source,), shape, window)


def fold(windows: Tensor, window: WindowSpec, shape: Shape) -> Tensor:
    """Sum `windows` into the positions of a tensor of `shape` from which `unfold` would extract them."""
    return Tensor(Op.FOLD, (windows,), shape, window)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    parts = [part for part in parts if part.size] or parts[:1]
    axis %= len(parts[0].shape)
    if len({replace_axis_length(part.shape, axis, 1) for part in parts}) > 1:
        raise ValueError(f"cannot concatenate {parts} along axis {axis}")
    shape = replace_axis_length(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return Tensor(Op.CONCATENATE, tuple(parts), shape, Axis(axis)) if len(parts) > 1 else parts[0]


def pad(source: Tensor, padding: Sequence[tuple[int, int]], first_axis: int, value: float = 0) -> Tensor:
    """Pad consecutive axes from `first_axis` with `value`. `padding` has the lengths (before, after) for each."""
    for axis, lengths in enumerate(padding, first_axis):
        before, after = (constant(value).broadcast_to(replace_axis_length(source.shape, axis, n)) for n in lengths)
        source = concatenate([before, source, after], axis)
    return source


def with_gradient(value: Tensor, source: Tensor, rule: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Return `value`, whose gradient propagates to `source` as `rule(gradient, value)` and along no other path.

    This gives sigmoid the textbook derivative a*(1-a) instead of that of its overflow guard. `rule` must equal the true
    derivative: it refers to the nodes of this graph, so a transformation that rebuilds the graph discards it.
    """
    return Tensor(Op.WITH_GRADIENT, (value, source), value.shape, CustomGradient(rule))


def attach_refinement(node: Tensor, build: Callable[..., Tensor]) -> Tensor:
    return Tensor(node.op, node.inputs, node.shape, Refinement(build))


def topological_sort(outputs: Iterable[Tensor], boundary: Collection[Tensor] = ()) -> list[Tensor]:
    """Return the nodes that `outputs` depend on, each after its inputs. Nodes in `boundary` count as leaves."""
    ordered: dict[Tensor, None] = {}
    stack = list(outputs)
    while stack:
        node = stack[-1]
        unvisited = [] if node in boundary else [source for source in node.inputs if source not in ordered]
        if unvisited:
            stack += unvisited
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def find_dependents(nodes: Iterable[Tensor], sources: Iterable[Tensor]) -> set[Tensor]:
    """Return `sources` and those of the topologically sorted `nodes` that depend on them."""
    dependents = set(sources)
    for node in nodes:
        if not dependents.isdisjoint(node.inputs):
            dependents.add(node)
    return dependents


def replace_axis_length(shape: Shape, axis: int, length: int) -> Shape:
    return *shape[:axis], length, *shape[axis + 1 :]


def enumerate_elements(shape: Shape) -> np.ndarray:
    """Return an array of `shape` that holds the row-major index of each element."""
    return np.arange(math.prod(shape)).reshape(shape)


def _create_placeholder(shape: Shape) -> np.ndarray:
    """Return an array that occupies no memory, for shape inference by numpy."""
    return np.broadcast_to(0, shape)


def _reduce_axes(op: Op, source: Tensor, axes: Shape) -> Tensor:
    axes = tuple(axis % len(source.shape) for axis in axes)
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(source.shape))
    return source if shape == source.shape and op is not Op.ARGMAX else Tensor(op, (source,), shape, Axes(axes))


def _is_broadcast_scalar(tensor: Tensor, value: float) -> bool:
    while tensor.op in (Op.BROADCAST, Op.RESHAPE):
        tensor = tensor.inputs[0]
    return tensor.op is Op.CONSTANT and not tensor.shape and tensor.value.item() == value


def _apply_arithmetic(op: Op, left: Operand, right: Operand) -> Tensor:
    """Build a binary node, omitting `*1` and `+0`, which gradients produce and which would clutter formulas."""
    node = apply_elementwise(op, left, right)
    first, second = node.inputs
    if _is_broadcast_scalar(second, _IDENTITY_ELEMENTS[op]):
        return first.broadcast_to(node.shape)
    if op in (Op.ADD, Op.MULTIPLY) and _is_broadcast_scalar(first, _IDENTITY_ELEMENTS[op]):
        return second.broadcast_to(node.shape)
    return node
