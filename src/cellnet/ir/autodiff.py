"""Reverse-mode differentiation as a graph transformation, so that numpy and cells share one definition."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from cellnet.ir.composites import sum_into_elements
from cellnet.ir.ops import Axes, Axis, CustomGradient, Op, ScanSpec, SliceSpec, Subscripts, WindowSpec
from cellnet.ir.scan import apply_scan_body, create_scan_body, split_results, stack_step_inputs
from cellnet.ir.tensor import (
    Shape,
    Tensor,
    constant,
    cos,
    einsum,
    enumerate_elements,
    exp,
    find_dependents,
    fold,
    log,
    scatter_add,
    sin,
    take,
    topological_sort,
    unfold,
    variable,
    where,
    zeros,
)

# (gradient of the node, node, indices of the requested inputs) -> the gradient of each one that is differentiable.
# A gradient may have the broadcast shape of its input.
type GradientRule = Callable[[Tensor, Tensor, Sequence[int]], dict[int, Tensor]]


def build_gradients(output: Tensor, sources: Sequence[Tensor]) -> list[Tensor]:
    """Return the gradient of the sum of `output` with respect to each source, which may be any node.

    A source that is read several times, such as a shared parameter, gets the sum of the gradients of all its uses.
    """
    return _backpropagate_gradients([(output, constant(1).broadcast_to(output.shape))], sources)


def _backpropagate_gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], sources: Sequence[Tensor], boundary: Collection[Tensor] = ()
) -> list[Tensor]:
    """Propagate `seeds`, which are pairs (output, its gradient), to `sources`. Nodes in `boundary` count as leaves."""
    gradients: dict[Tensor, Tensor] = {}

    def add_gradient(node: Tensor, gradient: Tensor) -> None:
        gradients[node] = gradients[node] + gradient if node in gradients else gradient

    for output, gradient in seeds:
        add_gradient(output, gradient)
    nodes = [node for node in topological_sort(gradients, boundary) if node not in boundary]
    dependents = find_dependents(nodes, sources)
    for node in reversed(nodes):
        indices = [index for index, source in enumerate(node.inputs) if source in dependents]
        if indices and node in gradients:
            for index, gradient in GRADIENT_RULES[node.op](gradients[node], node, indices).items():
                add_gradient(node.inputs[index], _unbroadcast_gradient(gradient, node.inputs[index].shape))
    return [gradients.get(source) or zeros(source.shape) for source in sources]


def _unbroadcast_gradient(gradient: Tensor, shape: Shape) -> Tensor:
    """Sum `gradient` over the axes along which a tensor of `shape` was broadcast."""
    padded_shape = (1,) * (len(gradient.shape) - len(shape)) + shape
    return gradient.sum(*(axis for axis, length in enumerate(padded_shape) if length == 1)).reshape(*shape)


def _define_vjps(*vjps: Callable[..., Tensor] | None) -> GradientRule:
    """Build a rule from one function `(gradient, node, *inputs)` for each input, None for one without a gradient."""

    def apply_vjps(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
        return {index: vjp(gradient, node, *node.inputs) for index in indices if (vjp := vjps[index])}

    return apply_vjps


def _stop_gradient(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
    """The rule for a leaf or a piecewise constant op."""
    return {}


def _pass_gradient(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
    return dict.fromkeys(indices, gradient)


def _differentiate_contraction(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
    *operand_axes, result_axes = node.get_attributes(Subscripts)
    return {
        index: einsum(
            f"{result_axes},{operand_axes[1 - index]}->{operand_axes[index]}", gradient, node.inputs[1 - index]
        )
        for index in indices
    }


def _differentiate_max(gradient: Tensor, node: Tensor, source: Tensor) -> Tensor:
    is_maximum = where(source.equals(node), 1, 0)
    return gradient * is_maximum / is_maximum.sum(*node.get_attributes(Axes).axes)


def _differentiate_take(gradient: Tensor, node: Tensor, table: Tensor, indices: Tensor) -> Tensor:
    axis = node.get_attributes(Axis).axis
    return scatter_add(gradient, indices, axis, table.shape[axis])


def _differentiate_scatter_add(gradient: Tensor, node: Tensor, updates: Tensor, indices: Tensor) -> Tensor:
    axis = node.get_attributes(Axis).axis
    return where(indices < 1, 0, where(indices > node.shape[axis], 0, take(gradient, indices, axis)))


def _differentiate_slice(gradient: Tensor, node: Tensor, source: Tensor) -> Tensor:
    selected_elements = enumerate_elements(source.shape)[node.get_attributes(SliceSpec).key]
    return sum_into_elements(gradient, selected_elements, source.shape)


def _differentiate_concatenation(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
    axis = node.get_attributes(Axis).axis
    offsets = np.cumsum([0, *(part.shape[axis] for part in node.inputs)]).tolist()
    leading = (slice(None),) * axis
    return {index: gradient[*leading, offsets[index] : offsets[index + 1]] for index in indices}


def _differentiate_scan(gradient: Tensor, node: Tensor, indices: Sequence[int]) -> dict[int, Tensor]:
    """Backpropagation through time: a scan in the opposite direction, which carries the gradient of the carry.

    Its body reuses the variables and nodes of the forward body, so its formulas read the cells of the forward steps.
    """
    body, reverse = node.get_attributes(ScanSpec)
    carry_count = len(body.carry)
    carry_gradients = [variable("carry gradient", tensor.shape) for tensor in body.carry]
    result_gradients = [variable("result gradient", tensor.shape) for tensor in body.results]
    seeds = list(zip(body.results, result_gradients, strict=True))
    seeds += zip(body.next_carry, carry_gradients, strict=True)
    other_indices = [index for index in indices if index >= carry_count]
    sources = [*body.carry, *((body.variables + body.shared)[index] for index in other_indices)]
    step_gradients = _backpropagate_gradients(seeds, sources, set(body.shared))

    backward_body = create_scan_body(
        carry=carry_gradients,
        slices=[*body.variables, *result_gradients],
        outputs=step_gradients[carry_count:],
        next_carry=step_gradients[:carry_count],
    )
    initial_carry = [zeros(tensor.shape) for tensor in body.carry]
    sequences = stack_step_inputs(node) + split_results(body, gradient)
    backward = apply_scan_body(backward_body, initial_carry, sequences, length=node.shape[0], reverse=not reverse)
    gradients = {index: backward.final_carry[index] for index in indices if index < carry_count}
    # A shared node has no step axis, so unbroadcasting sums its gradient over the steps.
    return gradients | dict(zip(other_indices, backward.outputs, strict=True))


# In the lambdas, g is the gradient of the node y, and the other parameters are its inputs.
GRADIENT_RULES: dict[Op, GradientRule] = {
    Op.VARIABLE: _stop_gradient,
    Op.CONSTANT: _stop_gradient,
    Op.ADD: _pass_gradient,
    Op.SUBTRACT: _define_vjps(lambda g, y, a, b: g, lambda g, y, a, b: -g),
    Op.MULTIPLY: _define_vjps(lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    Op.DIVIDE: _define_vjps(lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    Op.POWER: _define_vjps(lambda g, y, a, b: g * b * a ** (b - 1), lambda g, y, a, b: g * y * log(a)),
    Op.NEGATE: _define_vjps(lambda g, y, x: -g),
    Op.ABS: _define_vjps(lambda g, y, x: where(x < 0, -g, g)),
    Op.FLOOR: _stop_gradient,
    Op.ROUND_SIGNIFICAND: _stop_gradient,
    Op.SQRT: _define_vjps(lambda g, y, x: g / (2 * y)),
    Op.EXP: _define_vjps(lambda g, y, x: g * y),
    Op.LOG: _define_vjps(lambda g, y, x: g / x),
    Op.SIN: _define_vjps(lambda g, y, x: g * cos(x)),
    Op.COS: _define_vjps(lambda g, y, x: -g * sin(x)),
    Op.TANH: _define_vjps(lambda g, y, x: g * (1 - y**2)),
    Op.NORMAL_CDF: _define_vjps(lambda g, y, x: g * exp(-(x * x) / 2) / math.sqrt(2 * math.pi)),
    Op.MAXIMUM: _define_vjps(lambda g, y, a, b: where(a > b, g, 0), lambda g, y, a, b: where(a > b, 0, g)),
    Op.MINIMUM: _define_vjps(lambda g, y, a, b: where(a < b, g, 0), lambda g, y, a, b: where(a < b, 0, g)),
    Op.GREATER: _stop_gradient,
    Op.LESS: _stop_gradient,
    Op.EQUAL: _stop_gradient,
    Op.WHERE: _define_vjps(
        None, lambda g, y, mask, a, b: where(mask, g, 0), lambda g, y, mask, a, b: where(mask, 0, g)
    ),
    Op.NUMBER_OR_ZERO: _pass_gradient,
    Op.IS_NUMBER: _stop_gradient,
    Op.CONTRACT: _differentiate_contraction,
    Op.SUM: _define_vjps(lambda g, y, x: g.broadcast_to(x.shape)),
    Op.MAX: _define_vjps(_differentiate_max),
    Op.ARGMAX: _stop_gradient,
    Op.TAKE: _define_vjps(_differentiate_take, None),
    Op.SCATTER_ADD: _define_vjps(_differentiate_scatter_add, None),
    Op.FOLD: _define_vjps(lambda g, y, x: unfold(g, y.get_attributes(WindowSpec))),
    Op.SCAN: _differentiate_scan,
    Op.RESHAPE: _define_vjps(lambda g, y, x: g.reshape(*x.shape)),
    Op.TRANSPOSE: _define_vjps(lambda g, y, x: g.transpose(*np.argsort(y.get_attributes(Axes).axes).tolist())),
    Op.BROADCAST: _pass_gradient,
    Op.SLICE: _define_vjps(_differentiate_slice),
    Op.UNFOLD: _define_vjps(lambda g, y, x: fold(g, y.get_attributes(WindowSpec), x.shape)),
    Op.CONCATENATE: _differentiate_concatenation,
    Op.WITH_GRADIENT: _define_vjps(None, lambda g, y, value, source: y.get_attributes(CustomGradient).rule(g, y)),
    Op.WITH_PRECISION: _pass_gradient,
}
