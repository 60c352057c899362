"""The ONNX frontend: parse a model, trace its operators into the tensor graph, and fuse them into layers."""
