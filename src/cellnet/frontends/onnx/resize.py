"""Nearest-neighbor Resize, evaluated by onnxruntime.

It computes output sizes and source coordinates in float32. ONNX's reference implementation uses float64, and so selects
another element where a coordinate lies on a rounding boundary.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.nodes import get_attributes
from cellnet.frontends.onnx.operators import UnsupportedNodeError
from cellnet.frontends.onnx.session import open_session

_OPSET, _LEGACY_OPSET = 19, 10
_LEGACY_MODE = "opset 10"  # rounds down when upsampling and up when downsampling, which no later `nearest_mode` does
_INTERPOLATION_ATTRIBUTES = ("antialias", "cubic_coeff_a", "exclude_outside")


def mark_legacy_resize_nodes(graph: onnx.GraphProto, original_opset: int) -> None:
    """The version converter gives these nodes the defaults of opset 11, which select other elements."""
    for node in graph.node:
        if node.op_type == "Resize" and original_opset <= _LEGACY_OPSET:
            mode_attributes = [attribute for attribute in node.attribute if attribute.name == "mode"]
            node.ClearField("attribute")
            node.attribute.extend([*mode_attributes, helper.make_attribute("nearest_mode", _LEGACY_MODE)])


def resize_indices(node: onnx.NodeProto, indices: np.ndarray, parameters: Sequence[np.ndarray | None]) -> np.ndarray:
    """Apply `node` to `indices`; extrapolated elements are 0. `parameters` are its roi, scales and sizes."""
    attributes = get_attributes(node)
    if (mode := attributes.get("mode", "nearest")) != "nearest":
        raise UnsupportedNodeError(f"only nearest-neighbor resizing is supported, not mode={mode}")
    for name in (*_INTERPOLATION_ATTRIBUTES, "extrapolation_value"):
        attributes.pop(name, None)
    opset = _OPSET
    if attributes.get("nearest_mode") == _LEGACY_MODE:
        opset, attributes, parameters = _LEGACY_OPSET, {}, parameters[1:2]
    names = ["" if array is None or not array.size else f"input{index}" for index, array in enumerate(parameters)]
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", *names], ["y"], **attributes)],
        "resize",
        [helper.make_tensor_value_info("x", onnx.TensorProto.INT32, indices.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT32, None)],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in zip(names, parameters, strict=True) if name],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
    try:
        with open_session(model, "this node") as session:
            return np.asarray(session.run(None, {"x": indices.astype(np.int32)})[0])
    except CellnetError as error:
        raise UnsupportedNodeError(error.message) from None
