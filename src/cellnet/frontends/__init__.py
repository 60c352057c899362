"""From a source file to a `Model`. The file's suffix selects a frontend, which is imported only when it is needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from cellnet.errors import CellnetError
from cellnet.frontends.options import IMPORT_OPTIONS, LoadRequest, parse_options, validate_sample_count
from cellnet.model.model import Model
from cellnet.nn.signature import Signature
from cellnet.utils.reporting import ProgressCallback, ignore_progress

# By file suffix. Each has a module `frontend`, which defines `open_model(request: LoadRequest) -> Model`.
_FRONTEND_PACKAGES = {".onnx": "onnx", ".json": "sklearn"}


def open_model(
    path: Path,
    options: Mapping[str, object] | None = None,
    *,
    content: bytes | None = None,
    signature: Signature | None = None,
) -> Model:
    """Return the model in `path` without training it: `Model.load_weights` completes it.

    `content` replaces the file. `signature` is that of a workbook from before signatures, which is to be reproduced.
    """
    package = _FRONTEND_PACKAGES.get(path.suffix.lower(), "dsl")
    parsed = parse_options(options or {})
    serialized = parsed.to_strings()
    if package != "onnx" and (unsupported := [key for key in serialized if key in IMPORT_OPTIONS]):
        raise CellnetError(f"{', '.join(unsupported)} can be given only for an ONNX or torch model")
    with require_onnx():
        module = import_module(f"cellnet.frontends.{package}.frontend")
    model: Model = module.open_model(LoadRequest(path, parsed, content, signature))
    sample_count = model.sample_count if parsed.samples is None else parsed.samples
    validate_sample_count(sample_count, model.network.signature.input, model.training_plan is not None)
    return replace(model, options=serialized, language=parsed.language or model.language, sample_count=sample_count)


def load_model(
    path: Path,
    options: Mapping[str, object] | None = None,
    *,
    may_train: bool = True,
    progress: ProgressCallback = ignore_progress,
    signature: Signature | None = None,
) -> Model:
    """Return the model in `path` with its weights. Without `may_train`, missing or stale weights are an error."""
    return open_model(path, options, signature=signature).load_weights(progress, may_train)


@contextmanager
def require_onnx() -> Iterator[None]:
    """Report a failed import of an optional ONNX package as a CellnetError."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CellnetError(f"reading ONNX needs {error.name}", "install cellnet's `onnx` extra") from None
