"""Loops: a step function, a carried state and shared parameters.

A SCAN node has shape (steps, width). Row t holds the flattened results of step t side by side, as its cells do. Its
inputs are the initial carry, the sequences and `ScanBody.shared`, in that order. The body reads the shared nodes
directly, so a parameter remains one node with one set of cells.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from cellnet.ir.ops import Op, ScanBody, ScanSpec
from cellnet.ir.tensor import Tensor, concatenate, find_dependents, topological_sort, variable

# (carry, one element of each sequence) -> (next carry, outputs)
type StepFunction = Callable[[Sequence[Tensor], Sequence[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


class ScanResult(NamedTuple):
    """Views of a SCAN node. Steps are in the order of the sequences, also in a reverse scan."""

    node: Tensor  # materialize this to give each step a row
    outputs: list[Tensor]  # each (steps, *output shape)
    carries: list[Tensor]  # each (steps, *carry shape): the state after each step
    final_carry: list[Tensor]


def scan(
    step: StepFunction,
    initial_carry: Sequence[Tensor],
    sequences: Sequence[Tensor] = (),
    *,
    length: int | None = None,
    reverse: bool = False,
) -> ScanResult:
    """Apply `step` along the first axis of `sequences`, or `length` times, as `jax.lax.scan` does.

    `step` is traced once. Any other tensor that it reads is shared by all steps, and its gradients add up. Outputs get
    cells, so return an intermediate tensor as an output to keep it out of the formulas that use it.
    """
    carry = [variable("carry", tensor.shape) for tensor in initial_carry]
    slices = [variable("slice", sequence.shape[1:]) for sequence in sequences]
    next_carry, outputs = step(carry, slices)
    body = create_scan_body(carry, slices, outputs, next_carry)
    return apply_scan_body(body, initial_carry, sequences, length=length, reverse=reverse)


def create_scan_body(
    carry: Sequence[Tensor], slices: Sequence[Tensor], outputs: Sequence[Tensor], next_carry: Sequence[Tensor]
) -> ScanBody:
    """Return the body that computes `outputs` and `next_carry` from the variables, and find its shared nodes."""
    if [tensor.shape for tensor in next_carry] != [tensor.shape for tensor in carry]:
        raise ValueError(f"the next carry {list(next_carry)} must have the shapes of the carry {list(carry)}")
    results = [*outputs, *next_carry]
    nodes = topological_sort(results)
    step_nodes = find_dependents(nodes, [*carry, *slices])
    operands = [source for node in nodes if node in step_nodes for source in node.inputs]
    shared = dict.fromkeys(node for node in operands + results if node not in step_nodes)
    return ScanBody(tuple(carry), tuple(slices), tuple(shared), tuple(outputs), tuple(next_carry))


def apply_scan_body(
    body: ScanBody, initial_carry: Sequence[Tensor], sequences: Sequence[Tensor], *, length: int | None, reverse: bool
) -> ScanResult:
    lengths = {sequence.shape[0] for sequence in sequences} | (set() if length is None else {length})
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"`sequences` and `length` must give one positive number of steps, but give {sorted(lengths)}")
    shape = lengths.pop(), sum(result.size for result in body.results)
    node = Tensor(Op.SCAN, (*initial_carry, *sequences, *body.shared), shape, ScanSpec(body, reverse))
    results = split_results(body, node)
    outputs, carries = results[: len(body.outputs)], results[len(body.outputs) :]
    return ScanResult(node, outputs, carries, [history[0 if reverse else -1] for history in carries])


def get_result_columns(body: ScanBody) -> list[slice]:
    """Return the columns of a SCAN node that hold each of `body.results`."""
    offsets = accumulate((result.size for result in body.results), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def split_results(body: ScanBody, rows: Tensor) -> list[Tensor]:
    """Split `rows`, which has the shape of a SCAN node, into a tensor (steps, *result shape) for each result."""
    results = zip(body.results, get_result_columns(body), strict=True)
    return [rows[:, columns].reshape(rows.shape[0], *result.shape) for result, columns in results]


def split_inputs[T](body: ScanBody, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
    """Split the inputs of a SCAN node into the initial carry, the sequences and the shared nodes."""
    return inputs[: len(body.carry)], inputs[len(body.carry) : len(body.variables)], inputs[len(body.variables) :]


def stack_step_inputs(node: Tensor) -> list[Tensor]:
    """Return the values of each of a SCAN node's `body.variables` at all steps, with shape (steps, *variable shape)."""
    body, reverse = node.get_attributes(ScanSpec)
    initial_carry, sequences, _ = split_inputs(body, node.inputs)
    carries = zip(initial_carry, split_results(body, node)[len(body.outputs) :], strict=True)
    previous_carries = [
        concatenate([history[1:], initial[None]] if reverse else [initial[None], history[:-1]], 0)
        for initial, history in carries
    ]
    return [*previous_carries, *sequences]


def replace_inputs(node: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """Return a copy of `node` that reads `inputs`, which have the shapes of its own. A variable is not copied."""
    if node.op is Op.VARIABLE:
        return node
    if node.op is Op.WITH_GRADIENT:  # its rule refers to the old nodes
        return inputs[0]
    if node.op is not Op.SCAN:
        return Tensor(node.op, tuple(inputs), node.shape, node.attributes)
    body, reverse = node.get_attributes(ScanSpec)
    initial_carry, sequences, shared = split_inputs(body, inputs)

    def apply_step(carry: Sequence[Tensor], slices: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        replacements = dict(zip(body.variables + body.shared, [*carry, *slices, *shared], strict=True))
        results = _substitute_nodes(body.results, replacements)
        return results[len(body.outputs) :], results[: len(body.outputs)]

    return scan(apply_step, initial_carry, sequences, length=node.shape[0], reverse=reverse).node


def _substitute_nodes(outputs: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    copies = dict(replacements)
    for node in topological_sort(outputs, replacements):
        if node not in copies:
            copies[node] = replace_inputs(node, [copies[source] for source in node.inputs])
    return [copies[output] for output in outputs]
