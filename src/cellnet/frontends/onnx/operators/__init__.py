"""Converters from ONNX operators to graph primitives. Tensors keep their ONNX shapes.

A converter's parameters are named after the operator's inputs and attributes, in lower case. Constant inputs are numpy
arrays. An attribute that a converter does not declare must have its default value, or the node is unsupported.
`**window_attributes` receives `WINDOW_ATTRIBUTES`.
"""

from cellnet.frontends.onnx.operators import elementwise, matmul, reductions, spatial
from cellnet.frontends.onnx.operators.registry import ELEMENTWISE, OPERATORS, WINDOW_ATTRIBUTES, UnsupportedNodeError

__all__ = [
    "DATA_MOVEMENT",
    "ELEMENTWISE",
    "OPERATORS",
    "WINDOW_ATTRIBUTES",
    "UnsupportedNodeError",
    "elementwise",
    "matmul",
    "reductions",
    "spatial",
]

# These only move elements, so they have no converter: the tracer evaluates them on an array of indices.
DATA_MOVEMENT = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Expand"),
    *("Tile", "Pad", "Resize", "DepthToSpace", "SpaceToDepth", "ArrayFeatureExtractor"),
}
