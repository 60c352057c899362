"""Read node attributes and dependencies, and report the nodes that cellnet cannot compile."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.operators import DATA_MOVEMENT, OPERATORS

DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
SHAPE_READERS = ("Shape", "Size")
LINEAR_OPERATORS = ("MatMul", "Gemm", "Conv", "ConvTranspose", "LinearClassifier", "LinearRegressor")
# Operators without a converter that the onnx library evaluates if all their inputs are constant.
_CONSTANT_FOLDABLE = {
    *("Constant", "ConstantOfShape", "Range", "Mod", "Xor", "EyeLike", "Trilu", "CumSum", "NonZero", "GatherElements"),
    *("GatherND", "ScatterND", "ScatterElements", "OneHot", "DequantizeLinear", "IsNaN", "IsInf", *SHAPE_READERS),
}
_UNSUPPORTED_REASONS = {
    **dict.fromkeys(("LSTM", "GRU", "RNN", "Loop", "Scan"), "recurrent models are not supported"),
    **dict.fromkeys(("OneHotEncoder", "Imputer"), "pass the fitted scikit-learn pipeline to cellnet.compile instead"),
}
# Values are compared with these attributes, so they keep their exact float32 value.
_THRESHOLD_ATTRIBUTES = {("ThresholdedRelu", "alpha"), ("Binarizer", "threshold"), ("Shrink", "lambd")}

type NodeProblem = tuple[onnx.NodeProto, str]


def get_attribute_value(attribute: onnx.AttributeProto, is_exact: bool = False) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [text.decode(errors="replace") for text in value]
    if attribute.type == attribute.FLOAT and not is_exact:
        return float(f"{value:.7g}")  # 0.01 rather than its float32 value, 0.009999999776
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {a.name: get_attribute_value(a, (node.op_type, a.name) in _THRESHOLD_ATTRIBUTES) for a in node.attribute}


def find_required_nodes(
    graph: onnx.GraphProto, value_names: Iterable[str], leaf_types: Collection[str] = ()
) -> list[onnx.NodeProto]:
    """Return the nodes that `value_names` depend on, in order. The search stops at the operators in `leaf_types`."""
    required_names, nodes = set(value_names), []
    for node in reversed(graph.node):
        if not required_names.isdisjoint(filter(None, node.output)):
            nodes.append(node)
            required_names.update(() if node.op_type in leaf_types else node.input)
    return nodes[::-1]


def is_supported(node: onnx.NodeProto, has_constant_inputs: bool) -> bool:
    is_foldable = has_constant_inputs and node.op_type in _CONSTANT_FOLDABLE
    return node.domain in DOMAINS and (node.op_type in OPERATORS or node.op_type in DATA_MOVEMENT or is_foldable)


def find_unknown_operators(graph: onnx.GraphProto) -> list[NodeProblem]:
    return [describe_unknown_operator(node) for node in graph.node if not is_supported(node, has_constant_inputs=True)]


def describe_unknown_operator(node: onnx.NodeProto) -> NodeProblem:
    return node, _UNSUPPORTED_REASONS.get(node.op_type, "this operator is not supported")


def describe_node(node: onnx.NodeProto) -> str:
    op_type = node.op_type if node.domain in DOMAINS else f"{node.domain}.{node.op_type}"
    return f"{op_type} `{node.name or next(filter(None, node.output), '')}`"


def create_unsupported_error(path: Path, problems: Sequence[NodeProblem]) -> CellnetError:
    lines = [f"  {describe_node(node)}: {reason}" for node, reason in problems]
    noun = "node" if len(lines) == 1 else "nodes"
    message = "\n".join([f"{path} has {len(lines)} {noun} that cellnet cannot compile", *lines])
    return CellnetError(message, "docs/import.md lists the supported operators")
