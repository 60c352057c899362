"""Select the graph outputs to compile, and find a classifier's label outputs and class names."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import onnx
from onnx import helper, numpy_helper

from cellnet.frontends.onnx.nodes import LINEAR_OPERATORS, SHAPE_READERS, find_required_nodes, get_attributes
from cellnet.nn.labels import Label, to_label
from cellnet.schema.names import get_output_name

_LABEL_PRESERVING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "LabelEncoder")
_LABEL_LOOKUPS = ("ArrayFeatureExtractor", "Gather")  # their last input is the class index
_LABEL_NAMES = ("label", "output_label")  # as skl2onnx names a classifier's prediction
_MAX_NAME_LENGTH = 200  # a defined name has at most 255 characters

type Producers = dict[str, onnx.NodeProto]


class GraphOutput(NamedTuple):
    name: str  # as the model declares it
    value: onnx.ValueInfoProto  # the tensor to compile; for a ZipMap, its input
    is_class: bool  # whether it is the result of an ArgMax or of a classifier, rather than a score


def find_class_labels(graph: onnx.GraphProto) -> tuple[Label, ...] | None:
    """Return the class names that the first ai.onnx.ml classifier node or label lookup holds."""
    initializers, producers = {tensor.name: tensor for tensor in graph.initializer}, _index_producers(graph)
    for node in graph.node:
        attributes = get_attributes(node).items()
        labels = next((value for name, value in attributes if name.startswith("classlabels_")), None)
        is_lookup = node.op_type == "ArrayFeatureExtractor" and node.input[0] in initializers
        if is_lookup and _find_scores(node.output[0], producers):
            labels = numpy_helper.to_array(initializers[node.input[0]]).ravel().tolist()
        if labels and len(set(labels)) == len(labels):
            return tuple(map(to_label, labels))
    return None


def list_outputs(graph: onnx.GraphProto, needs_scores: bool) -> list[GraphOutput]:
    """Return the distinct outputs. The first one that is not a class comes first; it gives the prediction.

    If all are classes and `needs_scores` is set, the scores that select the first class come first.
    """
    producers, declared = _index_producers(graph), {output.name: output for output in graph.output}
    scores = {name: _find_scores(name, producers) for name in declared}
    first = next((name for name in declared if scores[name] is None), graph.output[0].name)
    if (first_scores := scores[first]) and needs_scores:
        first = first_scores
    is_double = any(value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for value in graph.input)
    element_type = onnx.TensorProto.DOUBLE if is_double else onnx.TensorProto.FLOAT
    outputs: dict[str, GraphOutput] = {}
    for name in first, *declared:
        node = producers.get(name)
        tensor_name = node.input[0] if node and node.op_type == "ZipMap" and node.input else name
        value = declared.get(tensor_name) or helper.make_tensor_value_info(tensor_name, element_type, [None, None])
        outputs.setdefault(tensor_name, GraphOutput(name, value, scores.get(name) is not None))
    return list(outputs.values())


def has_same_head(graph: onnx.GraphProto, first: GraphOutput, other: GraphOutput) -> bool:
    """Return whether both outputs are functions of the same last linear nodes, as logits and their softmax are."""
    return _find_linear_nodes(graph, first, LINEAR_OPERATORS) == _find_linear_nodes(graph, other, LINEAR_OPERATORS)


def is_label_candidate(graph: onnx.GraphProto, first: GraphOutput, other: GraphOutput) -> bool:
    """Return whether `other` may be the model's own prediction from the scores `first`."""
    head = _find_linear_nodes(graph, first, LINEAR_OPERATORS)
    return other.name in _LABEL_NAMES or head <= _find_linear_nodes(graph, other)


def extract_submodel(model: onnx.ModelProto, outputs: Iterable[GraphOutput]) -> onnx.ModelProto:
    """Return a copy of `model` with only `outputs` and the nodes that they depend on."""
    values, submodel = [output.value for output in outputs], onnx.ModelProto()
    submodel.CopyFrom(model)
    del submodel.graph.node[:], submodel.graph.output[:]
    submodel.graph.node.extend(find_required_nodes(model.graph, [value.name for value in values]))
    submodel.graph.output.extend(values)
    return submodel


def make_unique_names(names: Sequence[str]) -> list[str]:
    """Append `_2`, `_3`, ... where two of `names` would get the same defined name. Valid names have precedence."""
    unique_names: dict[str, str] = {}
    used_keys: set[str] = set()
    for name in sorted(names, key=lambda name: not get_output_name(name).endswith(name)):
        stem = name[:_MAX_NAME_LENGTH]
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        unique_names[name] = next(item for item in candidates if get_output_name(item).casefold() not in used_keys)
        used_keys.add(get_output_name(unique_names[name]).casefold())
    return [unique_names[name] for name in names]


def _index_producers(graph: onnx.GraphProto) -> Producers:
    return {name: node for node in graph.node for name in node.output}


def _find_scores(name: str, producers: Producers) -> str | None:
    """If the value `name` is a predicted class, return the name of the scores that select it."""
    for _ in producers:  # bounded, since a malformed model may have a cycle
        if (node := producers.get(name)) is None or not node.input:
            break
        if node.op_type == "ArgMax":
            return str(node.input[0])
        if node.op_type == "LinearClassifier" and name == node.output[0]:
            return str(node.output[-1])
        if node.op_type not in (*_LABEL_PRESERVING, *_LABEL_LOOKUPS):
            break
        name = node.input[-1 if node.op_type in _LABEL_LOOKUPS else 0]
    return None


def _find_linear_nodes(graph: onnx.GraphProto, output: GraphOutput, leaf_types: Collection[str] = ()) -> set[str]:
    nodes = find_required_nodes(graph, [output.value.name], (*leaf_types, *SHAPE_READERS))
    return {node.output[0] for node in nodes if node.op_type in LINEAR_OPERATORS}
