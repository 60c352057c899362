"""Load a model with the onnx library's loader, checker and version converter."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.nodes import create_unsupported_error, find_unknown_operators, get_attributes
from cellnet.frontends.onnx.ordering import sort_nodes
from cellnet.frontends.onnx.resize import mark_legacy_resize_nodes
from cellnet.nn.limits import MAX_PARAMETERS
from cellnet.utils import files

MAX_BYTES = 2**28
MAX_NODES = 20_000
_MIN_OPSET = 13  # older opsets are converted to this one; Softmax changed its meaning there
_POST_TRANSFORMS = {"NONE": "Identity", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


@contextmanager
def translate_errors(message_prefix: str) -> Iterator[None]:
    """Convert the exceptions of the onnx library to a CellnetError."""
    try:
        yield
    except (
        *(onnx.checker.ValidationError, onnx.shape_inference.InferenceError, onnx.version_converter.ConvertError),
        *(RuntimeError, ValueError, LookupError, TypeError, OSError),
    ) as error:
        raise CellnetError(f"{message_prefix}: {' '.join(str(error).split())[-300:]}") from None


def read_model_bytes(path: Path) -> bytes:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise CellnetError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return files.read_bytes(path)


def parse_model(path: Path, content: bytes) -> onnx.ModelProto:
    """Return the model with its external weights loaded, its nodes sorted and its functions inlined."""
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise CellnetError(f"{path} is not a complete ONNX model", "export it again, as with torch.onnx.export")
    # Exporters may store weights twice, such as for training, so the exact limit is checked on the layers.
    if (count := sum(math.prod(tensor.dims) for tensor in model.graph.initializer)) > 2 * MAX_PARAMETERS:
        raise CellnetError(f"{path} has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
    with translate_errors(f"cannot read the external weights of {path}"):
        onnx.load_external_data_for_model(model, str(path.parent))  # rejects paths outside that directory
    if _count_inlined_nodes(model.graph.node, model, {}) > MAX_NODES:
        raise CellnetError(f"{path} has more than the limit of {MAX_NODES:,} nodes")
    if model.graph.sparse_initializer:
        raise CellnetError(f"{path} has sparse weights, which are not supported", "export it with dense weights")
    with translate_errors(f"{path} is not a valid ONNX model"):
        for tensor in model.graph.initializer:  # the checker accepts a tensor with more bytes than its shape needs
            numpy_helper.to_array(tensor)
        for graph in model.graph, *model.functions:
            sort_nodes(graph, path)
        return onnx.inliner.inline_local_functions(model) if model.functions else model


def _count_inlined_nodes(nodes: Sequence[onnx.NodeProto], model: onnx.ModelProto, counts: dict[str, float]) -> float:
    bodies = {function.name: function.node for function in model.functions}
    for name in {node.op_type for node in nodes} & bodies.keys():
        if name not in counts:
            counts[name] = math.inf  # while it is being counted, so that a recursive function exceeds the limit
            counts[name] = _count_inlined_nodes(bodies[name], model, counts) if len(counts) < 200 else math.inf
    return sum(counts.get(node.op_type, 1) for node in nodes)


def normalize_model(original: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Return a validated copy in an opset that the converters support, with linear models expanded."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if not versions:
        model.opset_import.append(helper.make_opsetid("", _MIN_OPSET))
    del model.graph.output[1:]  # the checker requires a declared type, which onnxruntime and the tracer do not
    try:
        with translate_errors(f"{path} is not a valid ONNX model"):
            onnx.checker.check_model(model)
        model.graph.output.extend(original.graph.output[1:])
        if versions and versions[0] < _MIN_OPSET:
            with translate_errors(f"cannot convert {path} from opset {versions[0]}"):
                model = onnx.version_converter.convert_version(model, _MIN_OPSET)
            mark_legacy_resize_nodes(model.graph, versions[0])
    except CellnetError:
        if problems := find_unknown_operators(original.graph):  # the likelier cause, and the more useful message
            raise create_unsupported_error(path, problems) from None
        raise
    nodes = [part for node in model.graph.node for part in _expand_linear_model(node, model.graph)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def _expand_linear_model(node: onnx.NodeProto, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the standard nodes for a linear model of ai.onnx.ml, and `[node]` for any other node."""
    if node.op_type not in ("LinearClassifier", "LinearRegressor"):
        return [node]
    attributes, scores = get_attributes(node), node.output[-1]
    labels = attributes.get("classlabels_ints") or attributes.get("classlabels_strings")
    output_count = len(labels) if labels else max(attributes.get("targets", 1), 0)
    weights = np.array(attributes.get("coefficients", []))
    bias = np.array(attributes.get("intercepts") or [0.0] * output_count)
    transform = _POST_TRANSFORMS.get(attributes.get("post_transform", "NONE"))
    if transform is None or not output_count or len(bias) != output_count or weights.size % output_count:
        return [node]
    arrays = {f"{scores}/weights": weights.reshape(output_count, -1), f"{scores}/bias": bias}
    graph.initializer.extend(numpy_helper.from_array(array.astype("f"), name) for name, array in arrays.items())
    return [
        helper.make_node("Cast", node.input, [f"{scores}/x"], node.name, to=onnx.TensorProto.FLOAT),
        helper.make_node("Gemm", [f"{scores}/x", *arrays], [f"{scores}/z"], node.name, transB=1),
        helper.make_node(transform, [f"{scores}/z"], [scores], node.name),
    ]
