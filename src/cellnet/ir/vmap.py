"""Transform a graph for one sample into a graph for a batch, so that importers need not handle the batch axis."""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_letters
from typing import NamedTuple

from cellnet.ir.ops import Axes, Axis, Op, Refinement, ScanSpec, SliceSpec, Subscripts, WindowSpec
from cellnet.ir.scan import replace_inputs, scan, split_inputs
from cellnet.ir.tensor import (
    Shape,
    Tensor,
    concatenate,
    einsum,
    enumerate_elements,
    fold,
    scatter_add,
    take,
    topological_sort,
    unfold,
)


class _Operand(NamedTuple):
    tensor: Tensor
    is_batched: bool  # whether it has a leading batch axis

    def broadcast_batch(self, batch_size: int) -> Tensor:
        return self.tensor if self.is_batched else self.tensor.broadcast_to((batch_size, *self.tensor.shape))

    def align_batch(self, rank: int) -> Tensor:
        """Insert axes after the batch axis up to `rank`, since broadcasting matches the trailing axes."""
        if not self.is_batched:
            return self.tensor
        batch_size, *shape = self.tensor.shape
        return self.tensor.reshape(batch_size, *(1,) * (rank - 1 - len(shape)), *shape)


# (node, its batched shape, *its transformed inputs, of which at least one is batched) -> the batched node
type BatchingRule = Callable[..., Tensor]


def vmap(outputs: Sequence[Tensor], batched: Mapping[Tensor, Tensor], shared: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Return `outputs` with a leading batch axis on each that depends on a key of `batched`.

    `batched` replaces nodes with tensors that have that axis, and `shared` with tensors that do not.
    """
    batch_size = next(iter(batched.values())).shape[0]
    replacements = {node: _Operand(tensor, False) for node, tensor in shared.items()}
    for node, tensor in batched.items():
        replacements[node] = _Operand(tensor.reshape(batch_size, *node.shape), True)
    return [result.tensor for result in _transform_graph(outputs, replacements, batch_size)]


def _transform_graph(outputs: Sequence[Tensor], leaves: Mapping[Tensor, _Operand], batch_size: int) -> list[_Operand]:
    results = dict(leaves)
    for node in topological_sort(outputs, leaves):
        if node in results:
            continue
        operands = [results[source] for source in node.inputs]
        if any(operand.is_batched for operand in operands):
            rule = _apply_refinement if isinstance(node.attributes, Refinement) else BATCHING_RULES[node.op]
            results[node] = _Operand(rule(node, (batch_size, *node.shape), *operands), True)
        else:
            results[node] = _Operand(replace_inputs(node, [operand.tensor for operand in operands]), False)
    return [results[output] for output in outputs]


def _apply_refinement(node: Tensor, shape: Shape, *operands: _Operand) -> Tensor:
    return node.get_attributes(Refinement).build(*(operand.align_batch(len(shape)) for operand in operands))


def _batch_elementwise(node: Tensor, shape: Shape, *operands: _Operand) -> Tensor:
    return Tensor(node.op, tuple(operand.align_batch(len(shape)) for operand in operands), shape, node.attributes)


def _batch_contraction(node: Tensor, shape: Shape, left: _Operand, right: _Operand) -> Tensor:
    left_axes, right_axes, result_axes = node.get_attributes(Subscripts)
    batch_axis = next(letter for letter in ascii_letters if letter not in left_axes + right_axes)
    left_axes = batch_axis + left_axes if left.is_batched else left_axes
    right_axes = batch_axis + right_axes if right.is_batched else right_axes
    return einsum(f"{left_axes},{right_axes}->{batch_axis}{result_axes}", left.tensor, right.tensor)


def _shift_axes(node: Tensor) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in node.get_attributes(Axes).axes)


def _shift_axis(node: Tensor) -> int:
    return node.get_attributes(Axis).axis + 1


def _shift_window(node: Tensor) -> WindowSpec:
    window = node.get_attributes(WindowSpec)
    return window._replace(axis=window.axis + 1)


def _batch_reduction(node: Tensor, shape: Shape, source: _Operand) -> Tensor:
    return Tensor(node.op, (source.tensor,), shape, Axes(_shift_axes(node)))


def _batch_take(node: Tensor, shape: Shape, table: _Operand, indices: _Operand) -> Tensor:
    aligned_table = table.tensor if table.is_batched else table.tensor[None]
    return take(aligned_table, indices.align_batch(len(shape)), _shift_axis(node))


def _batch_scatter_add(node: Tensor, shape: Shape, updates: _Operand, indices: _Operand) -> Tensor:
    axis = _shift_axis(node)
    return scatter_add(updates.broadcast_batch(shape[0]), indices.tensor, axis, shape[axis])


def _batch_slice(node: Tensor, shape: Shape, source: _Operand) -> Tensor:
    key = node.get_attributes(SliceSpec).key
    if len(key) == 1 or all(isinstance(index, int | slice) for index in key):
        return source.tensor[:, *key]
    # numpy would move the axes of separated advanced indices in front of the batch axis.
    return source.tensor.reshape(shape[0], -1)[:, enumerate_elements(node.inputs[0].shape)[key]]


def _batch_concatenation(node: Tensor, shape: Shape, *parts: _Operand) -> Tensor:
    return concatenate([part.broadcast_batch(shape[0]) for part in parts], _shift_axis(node))


def _batch_scan(node: Tensor, shape: Shape, *operands: _Operand) -> Tensor:
    """Build one scan whose body is batched. The whole carry becomes batched, and shared nodes stay as they are."""
    body, reverse = node.get_attributes(ScanSpec)
    batch_size, step_count, _ = shape
    initial_carry, sequences, shared = split_inputs(body, operands)

    def apply_step(carry: Sequence[Tensor], slices: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        inputs = [_Operand(tensor, True) for tensor in carry]
        inputs += [_Operand(tensor, sequence.is_batched) for tensor, sequence in zip(slices, sequences, strict=True)]
        leaves = dict(zip(body.variables + body.shared, [*inputs, *shared], strict=True))
        results = [result.broadcast_batch(batch_size) for result in _transform_graph(body.results, leaves, batch_size)]
        return results[len(body.outputs) :], results[: len(body.outputs)]

    result = scan(
        apply_step,
        [operand.broadcast_batch(batch_size) for operand in initial_carry],
        [_swap_leading_axes(tensor) if is_batched else tensor for tensor, is_batched in sequences],
        length=step_count,
        reverse=reverse,
    )
    columns = [history.reshape(step_count, batch_size, -1) for history in result.outputs + result.carries]
    return _swap_leading_axes(concatenate(columns, 2))


def _swap_leading_axes(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 0, *range(2, len(tensor.shape)))


_ELEMENTWISE_OPS = [
    *(Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.POWER, Op.NEGATE, Op.ABS, Op.FLOOR, Op.ROUND_SIGNIFICAND),
    *(Op.SQRT, Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.TANH, Op.NORMAL_CDF, Op.MAXIMUM, Op.MINIMUM),
    *(Op.GREATER, Op.LESS, Op.EQUAL, Op.WHERE, Op.NUMBER_OR_ZERO, Op.IS_NUMBER, Op.WITH_PRECISION),
]
BATCHING_RULES: dict[Op, BatchingRule] = {
    **dict.fromkeys([Op.VARIABLE, Op.CONSTANT], lambda node, shape: node.broadcast_to(shape)),
    **dict.fromkeys(_ELEMENTWISE_OPS, _batch_elementwise),
    Op.CONTRACT: _batch_contraction,
    **dict.fromkeys([Op.SUM, Op.MAX, Op.ARGMAX], _batch_reduction),
    Op.TAKE: _batch_take,
    Op.SCATTER_ADD: _batch_scatter_add,
    Op.FOLD: lambda node, shape, x: fold(x.tensor, _shift_window(node), shape),
    Op.SCAN: _batch_scan,
    Op.RESHAPE: lambda node, shape, x: x.tensor.reshape(*shape),
    Op.TRANSPOSE: lambda node, shape, x: x.tensor.transpose(0, *_shift_axes(node)),
    Op.BROADCAST: lambda node, shape, x: x.align_batch(len(shape)).broadcast_to(shape),
    Op.SLICE: _batch_slice,
    Op.UNFOLD: lambda node, shape, x: unfold(x.tensor, _shift_window(node)),
    Op.CONCATENATE: _batch_concatenation,
    # The custom rule refers to the unbatched nodes, so it is discarded.
    Op.WITH_GRADIENT: lambda node, shape, value, source: value.broadcast_batch(shape[0]),
}
