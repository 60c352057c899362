"""IEEE special values that a later node turns into a finite result, as in 1 / (1 + Exp(1000)) or Sqrt(-1) > 0.

A cell holds an error in place of infinity or NaN, and an error reaches every formula that reads it. So an infinity that
only such nodes read saturates at 1e290, and a comparison that may read NaN tests for it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

import onnx

from cellnet.frontends.onnx.nodes import SHAPE_READERS, find_required_nodes
from cellnet.ir import tensor as t
from cellnet.ir.ops import Op, Refinement
from cellnet.ir.tensor import Tensor, where

_SATURATION_VALUE = 1e290  # does not overflow when multiplied by a constant factor
_LOG_SATURATION_VALUE = math.log(_SATURATION_VALUE)
_MIN_LOG_POWER = -700  # LibreOffice gives an error for a power that underflows, a little below this
_MAX_SAFE_EXPONENT = 4  # no float32 underflows in float64 when it is raised to this power

_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"}
_INFINITY_SOURCES = {"Exp", "Log", "Div", "Reciprocal", "Pow"}
_NAN_SOURCES = {"Sqrt", "Log", "Div", "Pow"}
# A cell has no negative zero, so the sign of a division by it is unknown.
_NEGATIVE_ZERO_SOURCES = {"Neg", "Mul", "Div", "Ceil", "Round", "LeakyRelu", "PRelu"}
_NEGATIVE_ZERO_REMOVERS = {"Add", "Sub", "Sum", "Abs", "Exp", "ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2"}
# Each gives a finite result for an infinity of at least one sign, and otherwise an infinity again.
_ABSORBING = _COMPARISONS | {
    *("Reciprocal", "Exp", "Min", "Max", "Clip", "Relu", "Elu", "Selu", "Celu", "ThresholdedRelu", "Softplus", "Where"),
    *("Tanh", "Sigmoid", "HardSigmoid", "Erf", "Sign", "Binarizer", "Softmax", "Hardmax", "ArgMax", "ArgMin"),
    *("ReduceMin", "ReduceMax", "MaxPool", "GlobalMaxPool"),
}
_PROPAGATING = {
    *("Add", "Sum", "ReduceSum", "Neg", "Abs", "Sqrt", "Log", "Concat"),
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Expand"),
}
_PROPAGATING_WITH_CONSTANT = {"Sub", "Mul", "Div"}  # of two infinities they would give NaN


class SpecialValues(NamedTuple):
    """The nodes that need special handling, identified by the name of their first output."""

    saturating: set[str]
    nan_comparisons: set[str]

    def refine_result(self, node: onnx.NodeProto, result: Tensor) -> Tensor:
        """Attach the handling of special values to `result`, the tensor that the converter returned for `node`."""
        is_saturating = node.output[0] in self.saturating
        if node.op_type == "Pow" and result.op is Op.POWER:
            return t.attach_refinement(result, partial(_build_power, is_saturating))
        if is_saturating and result.op in _SATURATING_BUILDERS:
            return t.attach_refinement(result, _SATURATING_BUILDERS[result.op])
        if node.output[0] in self.nan_comparisons:
            condition, *branches = result.inputs
            is_negated = node.op_type.endswith("OrEqual")
            checked_condition = t.attach_refinement(
                condition, partial(_build_nan_comparison, condition.get_attributes(Refinement).build, is_negated)
            )
            return where(checked_condition, *branches)
        return result


def find_special_values(graph: onnx.GraphProto, input_names: Collection[str]) -> SpecialValues:
    """Find the nodes whose infinities saturate, and the comparisons that may read NaN.

    A further output that reads an infinity does not prevent its saturation for the first output.
    """
    first = _analyze_nodes(find_required_nodes(graph, [graph.output[0].name]), input_names)
    complete = _analyze_nodes(graph.node, input_names)
    return SpecialValues(first.saturating | complete.saturating, first.nan_comparisons | complete.nan_comparisons)


def _analyze_nodes(all_nodes: Iterable[onnx.NodeProto], input_names: Collection[str]) -> SpecialValues:
    variables, consumers = set(input_names), defaultdict(list)
    nodes = []
    for node in all_nodes:
        if node.op_type not in SHAPE_READERS and not variables.isdisjoint(node.input):
            variables.update(filter(None, node.output))
            nodes.append(node)
            for name in node.input:
                consumers[name].append(node)

    absorbed: set[str] = set()

    def is_absorbed_by(consumer: onnx.NodeProto, name: str) -> bool:
        if consumer.op_type in _ABSORBING or (consumer.op_type == "Div" and consumer.input[0] != name):
            return True
        has_constant = not variables.issuperset(consumer.input)
        is_propagating = consumer.op_type in _PROPAGATING or (
            consumer.op_type in _PROPAGATING_WITH_CONSTANT and has_constant
        )
        return is_propagating and absorbed.issuperset(consumer.output)

    for node in reversed(nodes):
        absorbed.update(
            name for name in node.output if consumers[name] and all(is_absorbed_by(r, name) for r in consumers[name])
        )

    special, may_be_nan, may_be_infinite = SpecialValues(set(), set()), set[str](), set[str]()
    may_be_negative_zero = set[str]()
    for node in nodes:
        if node.op_type in _NEGATIVE_ZERO_SOURCES or (
            node.op_type not in _NEGATIVE_ZERO_REMOVERS and not may_be_negative_zero.isdisjoint(node.input)
        ):
            may_be_negative_zero.update(node.output)
        reads_nan, reads_infinity = (not names.isdisjoint(node.input) for names in (may_be_nan, may_be_infinite))
        if node.op_type in _COMPARISONS:
            if reads_nan and not reads_infinity:  # an error value does not distinguish NaN from infinity
                special.nan_comparisons.update(node.output)
            continue
        is_scaling = node.op_type == "Div" and node.input[-1] not in variables
        is_source = node.op_type in _INFINITY_SOURCES and not is_scaling
        has_unknown_sign = node.op_type in ("Div", "Reciprocal") and node.input[-1] in may_be_negative_zero
        if is_source and not has_unknown_sign and absorbed.issuperset(node.output):
            special.saturating.update(node.output)
        elif is_source or reads_infinity:
            may_be_infinite.update(node.output)
        if reads_nan or (node.op_type in _NAN_SOURCES and not is_scaling):
            may_be_nan.update(node.output)
    return special


def _build_nan_comparison(build: Callable[..., Tensor], nan_result: bool, left: Tensor, right: Tensor) -> Tensor:
    return where(t.is_number(left - right), build(left, right), nan_result)


def _build_power(is_saturating: bool, base: Tensor, exponent: Tensor) -> Tensor:
    """Return `base**exponent` with ONNX's result for 0^0, which is an error in Excel, and for underflow."""
    is_literal = exponent.op is Op.CONSTANT and exponent.size == 1
    literal = exponent.value.item() if is_literal else math.nan
    if 0 < literal <= _MAX_SAFE_EXPONENT:
        return base**exponent
    logarithm, sign = exponent * t.log(abs(base)), where(base < 0, -1, 1) ** exponent
    nonzero_power = where(logarithm < _MIN_LOG_POWER, 0 * sign, base**exponent)
    zero_power = base**exponent
    if is_saturating:
        nonzero_power = where(logarithm > _LOG_SATURATION_VALUE, _SATURATION_VALUE * sign, nonzero_power)
        zero_power = where(exponent < 0, _SATURATION_VALUE, 0)
    return where(exponent.equals(0), 1, where(base.equals(0), zero_power, nonzero_power))


_SATURATING_BUILDERS: dict[Op, Callable[..., Tensor]] = {
    Op.EXP: lambda x: t.exp(t.minimum(x, _LOG_SATURATION_VALUE)),
    Op.LOG: lambda x: where(x.equals(0), -_SATURATION_VALUE, t.log(x)),
    Op.DIVIDE: lambda a, b: where(b.equals(0), a / abs(a) * _SATURATION_VALUE, a / b),  # 0 / 0 remains an error
}
