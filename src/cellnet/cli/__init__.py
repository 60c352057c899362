"""The `cellnet` command. Each command imports its implementation only when it runs, for a quick start."""

import atexit
import gc
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from cellnet.cli.terminal import TerminalReporter, print_error
from cellnet.errors import CellnetError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

_PATH = click.Path(path_type=Path, readable=False)
_ENGINE = click.option(
    "--engine",
    type=click.Choice(["cellnet", "formulas", "libreoffice"], case_sensitive=False),
    default="cellnet",
    show_default=True,
    help="What calculates the formulas.",
)
_SHAPE = click.option("--shape", metavar="3x32x32", help="ONNX: the input's shape, if the model leaves it open.")
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *args, **kwargs: TerminalReporter().report_warning(str(message))
                return super().invoke(ctx)
        except KeyboardInterrupt:  # click's status for it, 1, would mean a failed verification
            raise SystemExit(INTERRUPTED) from None
        except CellnetError as error:
            print_error(error)
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            print_error(CellnetError(f"{error.filename or 'a file'}: {error.strerror}"))
        raise SystemExit(BAD_INPUT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cellnet", message="cellnet %(version)s")
def commands() -> None:
    """Turn a neural network into an ordinary spreadsheet."""


@commands.command()
@click.argument("example", required=False)
def new_command(example: str | None) -> None:
    """Copy an example here; list them without a name."""
    from cellnet.cli import new

    if example:
        new.copy_example(example)
    else:
        new.print_examples()


@commands.command()
@click.argument("source", type=_PATH)
@click.option("-o", "--output", type=_PATH, metavar="BOOK", help="The workbook.  [default: SOURCE's name + .xlsx]")
@click.option("--force", is_flag=True, help="Replace a workbook that was edited, or that cellnet did not write.")
@click.option(
    "--rows", type=click.IntRange(0), metavar="N", help="Add a scoring sheet for N records.  [default: 200 for a table]"
)
@click.option("--lock", is_flag=True, help="Protect everything but the inputs.")
@click.option(
    "--samples",
    type=click.IntRange(0),
    metavar="N",
    help="Copy the first N rows of the data file into the sample picker.",
)
@click.option(
    "--allow-identifiers",
    multiple=True,
    metavar="COLUMN",
    help="Store this column's categories although they identify records.",
)
@_SHAPE
@click.option("--range", metavar="LOW..HIGH", help="ONNX: the range of the input cells, such as 0..255.")
@click.option("--sees", metavar="LOW..HIGH", help="ONNX: the range that it is mapped to.  [default: 0..1]")
@click.option("--mean", metavar="M[,M...]", help="ONNX: the mean to subtract; one, or one for each channel.")
@click.option("--std", metavar="S[,S...]", help="ONNX: the standard deviation to divide by; likewise.")
@click.option("--labels", metavar="A,B...", help="The names of the classes.")
@click.option("--task", metavar="TASK", help="classification, multilabel or regression, if the model does not show it.")
@click.option(
    "--threshold", metavar="P", help="The probability from which a binary classifier predicts its second label."
)
@click.option("--columns", metavar="A,B...", help="The names of the inputs.")
@click.option("--outputs", metavar="A,B...", help="The names of the output values, or of several outputs.")
@click.option("--language", metavar="en|de|ja", help="The language of the workbook.")
def compile_command(source: Path, **options: Any) -> None:
    """Compile a spec or an ONNX model to a workbook."""
    from cellnet.cli import compile

    compile.run_compile(source, **options)


@commands.command()
@click.argument("spec", type=_PATH)
@click.option("--again", is_flag=True, help="Train even if the saved weights are up to date.")
def train_command(spec: Path, again: bool) -> None:
    """Train a spec's network, and save the weights beside it."""
    from cellnet.cli import train

    train.run_train(spec, again)


@commands.command()
@click.argument("book", type=_PATH)
@click.argument("more_inputs", nargs=-1, type=_PATH, metavar="")
@click.option(
    "--input", "inputs", multiple=True, type=_PATH, metavar="FILE...", help="Images, arrays, tables, or directories."
)
@click.option(
    "--set", "assignments", multiple=True, metavar="REF=VALUE", help="Put a value, or a list of them, into cells."
)
@click.option("--get", "references", multiple=True, metavar="REF", help="Print a cell, a range or a defined name.")
@click.option("--seed", type=int, help="Make RAND and RANDBETWEEN repeatable.")
@click.option("--into", metavar="REF", help="The range that --input fills.  [default: input]")
@click.option(
    "-o",
    "--output",
    type=_PATH,
    metavar="FILE",
    help="Save the workbook with its changes, or a .csv file of scored rows.",
)
@click.option("--force", is_flag=True, help="Let -o replace an input, an unrelated file or an edited output.")
@_ENGINE
@_JSON
def recalc_command(more_inputs: tuple[Path, ...], inputs: tuple[Path, ...], **options: Any) -> None:
    """Calculate a workbook's formulas, for new inputs or cell values."""
    if more_inputs and not inputs:  # a shell expands `--input *.png` to several arguments
        raise click.UsageError(f"Got an extra argument. Did you mean --input {more_inputs[0]}?")
    from cellnet.cli import recalc

    recalc.run_recalc(recalc.RecalcArguments(inputs=inputs + more_inputs, **options))


@commands.command()
@click.argument("book", type=_PATH)
@click.option(
    "--source", type=_PATH, help="The spec or model to compare with.  [default: the one it was compiled from]"
)
@click.option("--data", help="mnist, random, or a .csv, .npz or .npy file.  [default: the spec's test data]")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="Use the first N samples.  [default: all; 3 with formulas]"
)
@_ENGINE
@_JSON
def verify_command(**options: Any) -> None:
    """Check that a workbook's formulas give what its source gives."""
    from cellnet.cli import verify

    if not verify.run_verify(**options):
        sys.exit(FAILED)


@commands.command()
@click.argument("path", type=_PATH, metavar="SOURCE|BOOK")
@_SHAPE
def inspect_command(path: Path, shape: str | None) -> None:
    """Show a spec's layers and cells, or a workbook's blocks."""
    from cellnet.cli import inspect

    inspect.run_inspect(path, shape)


def main() -> None:
    gc.set_threshold(200_000)  # reading a workbook creates millions of objects and almost no cycles
    atexit.register(gc.freeze)  # skips the final collection, which takes a seventh of a short command
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cleans up as Ctrl-C does
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    commands()
