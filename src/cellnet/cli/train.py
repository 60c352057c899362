"""`cellnet train`."""

from pathlib import Path

from cellnet.cli.metrics import format_metrics
from cellnet.cli.terminal import TerminalReporter, echo
from cellnet.compiler.pipeline import count_training_cells
from cellnet.errors import CellnetError
from cellnet.frontends import open_model
from cellnet.frontends.dsl.weights import get_checkpoint_path
from cellnet.model.model import Origin


def run_train(path: Path, retrain: bool) -> None:
    model = open_model(path)
    if model.origin not in (Origin.TRAINED, Origin.WORKBOOK):
        raise CellnetError(f"{path} has no `train` line", "add one, such as `train data=mnist-small`")
    if count_training_cells(model):
        metrics = format_metrics(model.load_weights())
        echo(f"this spec trains in its workbook, so `cellnet compile` is all it needs{metrics}")
        return
    checkpoint_path = get_checkpoint_path(path)
    previous_version = _get_file_version(checkpoint_path)
    with TerminalReporter().track_progress("training") as progress:
        model = model.load_weights(progress, retrain=retrain)
    is_unchanged = _get_file_version(checkpoint_path) == previous_version
    status = f"{checkpoint_path} is up to date" if is_unchanged else f"wrote {checkpoint_path}"
    echo(status + format_metrics(model))


def _get_file_version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
