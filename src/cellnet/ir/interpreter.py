"""Evaluate a graph in numpy."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter, methodcaller, mul

import numpy as np

from cellnet.ir.ops import Axes, Axis, Op, Rounding, ScanSpec, SliceSpec, Subscripts, VariableName, WindowSpec
from cellnet.ir.precision import round_significand
from cellnet.ir.scan import get_result_columns, split_inputs
from cellnet.ir.tensor import Shape, Tensor, get_axis_lengths, topological_sort

type Kernel = Callable[..., np.ndarray]  # from the values of a node's inputs to its value
type InterpreterRule = Callable[[Tensor], Kernel]

_IN_PLACE_OPS = {Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.NEGATE, Op.SQRT, Op.EXP, Op.LOG, Op.TANH}
_ALLOCATING_OPS = {*_IN_PLACE_OPS, Op.CONTRACT}  # their results share no memory with their inputs
_FREED = np.empty(0)


class Function:
    """Computes `outputs` from values for `inputs`, which may be any nodes.

    Floating-point errors are ignored: as in a spreadsheet, the branch of `where` that is not selected may overflow.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        constants: dict[Tensor, np.ndarray] = {}  # nodes that depend on no input are evaluated once, here
        computed = []
        boundary = set(inputs)
        for node in topological_sort(outputs, boundary):
            if node in boundary:
                continue
            if all(source in constants for source in node.inputs):
                with np.errstate(all="ignore"):
                    constants[node] = build_kernel(node)(*(constants[source] for source in node.inputs))
            else:
                computed.append(node)
        registers = {node: index for index, node in enumerate([*constants, *inputs, *computed])}
        last_readers = {source: node for node in computed for source in node.inputs if source not in outputs}
        output_buffers = _find_reusable_buffers(computed, last_readers)
        self._constants = list(constants.values())
        self._output_registers = [registers[node] for node in outputs]
        self._instructions = []
        for node in computed:
            # A ufunc takes its output buffer as one more positional argument.
            operands = [registers[source] for source in (*node.inputs, *output_buffers.get(node, ()))]
            dead = [registers[x] for x in node.inputs if last_readers.get(x) is node and x not in constants]
            self._instructions.append((build_kernel(node), _build_operand_getter(operands), dead))

    def __call__(self, *arguments: np.ndarray | float) -> list[np.ndarray]:
        registers = [*self._constants, *(np.asarray(argument, float) for argument in arguments)]
        append = registers.append
        with np.errstate(all="ignore"):
            for kernel, get_operands, dead_registers in self._instructions:
                append(kernel(*get_operands(registers)))
                for register in dead_registers:
                    registers[register] = _FREED
        return [registers[register] for register in self._output_registers]


def build_kernel(node: Tensor) -> Kernel:
    return INTERPRETER_RULES[node.op](node)


def _build_operand_getter(registers: list[int]) -> Callable[[list[np.ndarray]], Sequence[np.ndarray]]:
    first, *others = registers
    return itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))


def _find_reusable_buffers(computed: list[Tensor], last_readers: dict[Tensor, Tensor]) -> dict[Tensor, list[Tensor]]:
    """For each in-place op, find at most one dead input to overwrite, which keeps the work in the CPU cache."""
    aliased = {source for node in computed if node.op not in _ALLOCATING_OPS for source in node.inputs}
    owned: set[Tensor] = set()  # float arrays that share their memory with no other node
    buffers = {}
    for node in computed:
        if node.op in _IN_PLACE_OPS and node.shape:
            dead = (source for source in node.inputs if source in owned and last_readers.get(source) is node)
            buffers[node] = [source for source in dead if source.shape == node.shape][:1]
        is_float = any(source in owned or source.op is Op.VARIABLE for source in node.inputs)
        if node.op in _ALLOCATING_OPS and is_float and node not in aliased:
            owned.add(node)
    return buffers


def _reject_variable(node: Tensor) -> Kernel:
    raise ValueError(f"the variable `{node.get_attributes(VariableName).name}` has no value")


def _compute_normal_cdf(z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr(z)


def _compute_argmax(node: Tensor, array: np.ndarray) -> np.ndarray:
    (axis,) = node.get_attributes(Axes).axes
    return array.argmax(axis, keepdims=True) + 1.0


def _take_along_axis(node: Tensor, table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    axis = node.get_attributes(Axis).axis
    offsets = np.clip(indices, 1, table.shape[axis]).astype(np.intp) - 1
    return np.take_along_axis(table, offsets.reshape((1,) * (table.ndim - offsets.ndim) + offsets.shape), axis)


def _scatter_updates(node: Tensor, updates: np.ndarray, indices: np.ndarray) -> np.ndarray:
    axis = node.get_attributes(Axis).axis
    is_in_range = (indices >= 1) & (indices <= node.shape[axis])
    coordinates: list[np.ndarray] = list(np.indices(updates.shape, sparse=True))
    coordinates[axis] = np.where(is_in_range, indices, 1).astype(np.intp) - 1
    destinations = np.ravel_multi_index(coordinates, node.shape)
    return np.bincount(destinations.ravel(), np.where(is_in_range, updates, 0).ravel(), node.size).reshape(node.shape)


def _iterate_taps(window: WindowSpec, shape: Shape) -> Iterator[tuple[tuple[slice | int, ...], tuple[slice, ...]]]:
    """For each element of the window, yield its index in the unfolded tensor and its slice of the source of `shape`."""
    leading = (slice(None),) * window.axis
    window_counts = window.count_windows(shape)
    for tap in np.ndindex(window.size):
        axes = zip(map(mul, tap, window.dilation, strict=True), window.stride, window_counts, strict=True)
        source_slices = (slice(start, start + (count - 1) * stride + 1, stride) for start, stride, count in axes)
        yield (*leading, *tap), (*leading, *source_slices)


def _unfold_windows(node: Tensor, source: np.ndarray) -> np.ndarray:
    result = np.empty(node.shape, source.dtype)
    for tap, source_slices in _iterate_taps(node.get_attributes(WindowSpec), source.shape):
        result[tap] = source[source_slices]
    return result


def _fold_windows(node: Tensor, windows: np.ndarray) -> np.ndarray:
    result = np.zeros(node.shape)
    for tap, source_slices in _iterate_taps(node.get_attributes(WindowSpec), node.shape):
        result[source_slices] += windows[tap]
    return result


def _build_contraction_kernel(node: Tensor) -> Kernel:
    """Plan a contraction once, as a batched matrix product. `numpy.einsum` would plan it at every call."""
    left_axes, right_axes, result_axes = node.get_attributes(Subscripts)
    lengths = get_axis_lengths(node)
    # With the result's last axis among the columns, the product is contiguous in the order that later ops read it.
    is_swapped = result_axes[-1:] not in right_axes
    if is_swapped:
        left_axes, right_axes = right_axes, left_axes
    batch_axes = [axis for axis in result_axes if axis in left_axes and axis in right_axes]
    row_axes = [axis for axis in left_axes if axis not in right_axes]
    column_axes = [axis for axis in right_axes if axis not in left_axes]
    summed_axes = [axis for axis in left_axes if axis not in result_axes]

    def build_matrix_view(axes: str, *groups: list[str]) -> Kernel:
        permutation = [axes.index(axis) for group in groups for axis in group]
        shape = [math.prod(lengths[axis] for axis in group) for group in groups]
        return lambda array: array.transpose(permutation).reshape(shape)

    to_left_matrices = build_matrix_view(left_axes, batch_axes, row_axes, summed_axes)
    to_right_matrices = build_matrix_view(right_axes, batch_axes, summed_axes, column_axes)
    product_axes = batch_axes + row_axes + column_axes
    product_shape = [lengths[axis] for axis in product_axes]
    result_permutation = [product_axes.index(axis) for axis in result_axes]

    def multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        product = to_left_matrices(left) @ to_right_matrices(right)
        return product.reshape(product_shape).transpose(result_permutation)

    return (lambda left, right: multiply_matrices(right, left)) if is_swapped else multiply_matrices


def _build_scan_kernel(node: Tensor) -> Kernel:
    body, reverse = node.get_attributes(ScanSpec)
    run_step = Function(body.variables + body.shared, body.results)
    result_columns = get_result_columns(body)
    steps = range(node.shape[0])

    def run_steps(*inputs: np.ndarray) -> np.ndarray:
        carry, sequences, shared = split_inputs(body, inputs)
        rows = np.empty(node.shape)
        for step in reversed(steps) if reverse else steps:
            results = run_step(*carry, *(sequence[step] for sequence in sequences), *shared)
            for columns, result in zip(result_columns, results, strict=True):
                rows[step, columns] = np.ravel(result)
            carry = results[len(body.outputs) :]
        return rows

    return run_steps


def _use_kernel(kernel: Kernel) -> InterpreterRule:
    return lambda node: kernel


def _bind_node(function: Kernel) -> InterpreterRule:
    """Return the rule for a function that takes the node before the values of its inputs."""
    return lambda node: partial(function, node)


INTERPRETER_RULES: dict[Op, InterpreterRule] = {
    Op.VARIABLE: _reject_variable,
    Op.CONSTANT: _bind_node(lambda node: node.value),
    Op.ADD: _use_kernel(np.add),
    Op.SUBTRACT: _use_kernel(np.subtract),
    Op.MULTIPLY: _use_kernel(np.multiply),
    Op.DIVIDE: _use_kernel(np.divide),
    Op.POWER: _use_kernel(np.power),
    Op.NEGATE: _use_kernel(np.negative),
    Op.ABS: _use_kernel(np.abs),
    Op.FLOOR: _use_kernel(np.floor),
    Op.ROUND_SIGNIFICAND: lambda node: partial(round_significand, bits=node.get_attributes(Rounding).bits),
    Op.SQRT: _use_kernel(np.sqrt),
    Op.EXP: _use_kernel(np.exp),
    Op.LOG: _use_kernel(np.log),
    Op.SIN: _use_kernel(np.sin),
    Op.COS: _use_kernel(np.cos),
    Op.TANH: _use_kernel(np.tanh),
    Op.NORMAL_CDF: _use_kernel(_compute_normal_cdf),
    Op.MAXIMUM: _use_kernel(np.maximum),
    Op.MINIMUM: _use_kernel(np.minimum),
    Op.GREATER: _use_kernel(np.greater),
    Op.LESS: _use_kernel(np.less),
    Op.EQUAL: _use_kernel(np.equal),
    Op.WHERE: _use_kernel(np.where),
    Op.NUMBER_OR_ZERO: _use_kernel(lambda x: np.where(np.isnan(x), 0, x)),
    Op.IS_NUMBER: _use_kernel(np.isfinite),
    Op.CONTRACT: _build_contraction_kernel,
    Op.SUM: lambda node: partial(np.add.reduce, axis=node.get_attributes(Axes).axes, keepdims=True),
    Op.MAX: lambda node: partial(np.maximum.reduce, axis=node.get_attributes(Axes).axes, keepdims=True),
    Op.ARGMAX: _bind_node(_compute_argmax),
    Op.TAKE: _bind_node(_take_along_axis),
    Op.SCATTER_ADD: _bind_node(_scatter_updates),
    Op.FOLD: _bind_node(_fold_windows),
    Op.SCAN: _build_scan_kernel,
    Op.RESHAPE: lambda node: methodcaller("reshape", node.shape),
    Op.TRANSPOSE: lambda node: methodcaller("transpose", node.get_attributes(Axes).axes),
    Op.BROADCAST: lambda node: partial(np.broadcast_to, shape=node.shape),
    Op.SLICE: lambda node: itemgetter(node.get_attributes(SliceSpec).key),
    Op.UNFOLD: _bind_node(_unfold_windows),
    Op.CONCATENATE: _bind_node(lambda node, *parts: np.concatenate(parts, node.get_attributes(Axis).axis)),
    Op.WITH_GRADIENT: _use_kernel(lambda value, source: value),
    Op.WITH_PRECISION: _use_kernel(lambda value: value),
}
