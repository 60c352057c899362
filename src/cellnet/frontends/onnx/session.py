"""Create onnxruntime sessions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx

from cellnet.errors import CellnetError


@contextmanager
def open_session(model: onnx.ModelProto, subject: str) -> Iterator[Any]:
    """Errors from creating or running the session become a CellnetError that names `subject`.

    Graph optimizations are disabled, so that each node is evaluated as the model defines it.
    """
    try:
        import onnxruntime
    except ImportError:
        raise CellnetError(f"running {subject} needs onnxruntime", "install cellnet's `onnx` extra") from None

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        yield onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no narrower base class
        raise CellnetError(f"onnxruntime cannot run {subject}: {str(error).strip()[-300:]}") from None
