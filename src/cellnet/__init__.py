"""Turn a neural network into an ordinary spreadsheet, and recalculate it fast.

Heavy modules are imported on first use, so that the command starts quickly.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cellnet
from cellnet.errors import CellnetError
from cellnet.formula.values import CellError

if TYPE_CHECKING:
    from pathlib import Path as Path

    from cellnet.runtime.workbook import Workbook as Workbook
    from cellnet.utils.files import PathLike as PathLike
    from cellnet.verification.report import Report as Report
else:

    def __getattr__(name: str) -> Any:
        """Import a type when an annotation such as `cellnet.Workbook` is evaluated, as by `inspect.signature`."""
        from importlib import import_module

        modules = {
            "Path": "pathlib",
            "PathLike": "cellnet.utils.files",
            "Report": "cellnet.verification.report",
            "Workbook": "cellnet.runtime.workbook",
        }
        if name not in modules:
            raise AttributeError(f"module 'cellnet' has no attribute {name!r}")
        return getattr(import_module(modules[name]), name)


__all__ = ["CellError", "CellnetError", "compile", "load", "verify"]


def compile(
    source: Any,
    output: cellnet.PathLike | None = None,
    *,
    force: bool = False,
    rows: int | None = None,
    lock: bool = False,
    data: Any = None,
    target: str | Sequence[str] | None = None,
    allow_identifiers: str | Sequence[str] | None = None,
    samples: int | None = None,
    example_input: Any = None,
    shape: Sequence[int] | None = None,
    range: tuple[float, float] | None = None,
    sees: tuple[float, float] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    labels: Sequence[str | float] | Mapping[Any, Any] | None = None,
    language: str | None = None,
    task: str | None = None,
    threshold: float | None = None,
    columns: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
) -> cellnet.Path:
    """Compile a network to a workbook, training it first if its spec says so, and return the workbook's path.

    `source` is the path of a spec or an ONNX file, an ONNX model, a torch module with its `example_input`, or a
    fitted scikit-learn model, best with the `data` that it was fitted on and the name of its `target`.
    `shape`, `range`, `sees`, `mean` and `std` describe the input of an ONNX or torch model, as a spec's `input` does.
    `task` is "classification", "multilabel" or "regression", and `labels` names the classes. `threshold` is the
    probability from which a binary classifier predicts its second label, or a multi-label model any label.
    `columns` names the inputs. `outputs` names the values of a single output, or each of several outputs.
    `rows` adds a scoring sheet, and `lock` protects all cells but the inputs.
    `samples` copies that many rows of the training file into the workbook; by default none are copied.
    `allow_identifiers` names the columns whose categories may be stored although they identify records.
    Without `force`, a file that was edited since it was compiled, or that cellnet did not write, is not replaced.
    """
    from cellnet.compiler.assembly import WorkbookOptions
    from cellnet.compiler.pipeline import compile_source
    from cellnet.frontends.sources import open_source
    from cellnet.utils.files import to_path
    from cellnet.utils.reporting import Reporter

    scaling = {"shape": shape, "range": range, "sees": sees, "mean": mean, "std": std}
    signature = {"labels": labels, "task": task, "threshold": threshold, "columns": columns, "outputs": outputs}
    options = {**scaling, **signature, "language": language, "samples": samples}
    output_path = None if output is None else to_path(output)
    opened_source = open_source(
        source,
        output_path,
        options,
        example_input=example_input,
        data=data,
        target=target,
        allow_identifiers=allow_identifiers,
    )
    return compile_source(opened_source, force, WorkbookOptions(rows, lock), Reporter()).path


def load(path: cellnet.PathLike, *, seed: int | None = None) -> cellnet.Workbook:
    """Open any .xlsx workbook. Its formulas are calculated when their values are requested.

    With a `seed`, RAND and the other random functions give the same numbers every time.
    """
    from cellnet.runtime.workbook import Workbook

    return Workbook(path, seed)


def verify(
    path: cellnet.PathLike,
    *,
    source: cellnet.PathLike | None = None,
    data: cellnet.PathLike | None = None,
    limit: int | None = None,
    engine: str = "cellnet",
) -> cellnet.Report:
    """Compare a compiled workbook with its source, as `cellnet verify` does, and return the report.

    The report is true if the workbook passed. `data` is "mnist", "random" or a file, of which `limit` samples are used.
    """
    from cellnet.utils.reporting import Reporter
    from cellnet.verification.verifier import verify_workbook

    return verify_workbook(path, Reporter(), source=source, data=data, limit=limit, engine_name=engine)
