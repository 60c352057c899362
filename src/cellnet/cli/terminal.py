"""Terminal output: results go to standard output and messages to standard error, in color only on a terminal."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from cellnet.errors import CellnetError
from cellnet.utils.reporting import ProgressCallback, Reporter


def echo(text: str = "", err: bool = False) -> None:
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def has_color_output() -> bool:
    """Whether standard output supports colors and block characters."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and sys.stdout.encoding.lower().startswith("utf")


def print_error(error: CellnetError) -> None:
    echo(click.style("error", "red", bold=True) + f": {error.message}", err=True)
    if error.hint:
        echo(click.style("help", "cyan", bold=True) + f": {error.hint}", err=True)


def print_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print aligned columns: integers to the right, all else to the left."""
    texts = [list(titles), *([f"{v:,}" if isinstance(v, int) else str(v) for v in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    aligns = [">" if any(isinstance(row[i], int) for row in rows) else "<" for i in range(len(titles))]
    for number, row in enumerate(texts):
        line = "  ".join(f"{text:{align}{width}}" for text, align, width in zip(row, aligns, widths, strict=True))
        echo(click.style(line.rstrip(), bold=number == 0))


class TerminalReporter(Reporter):
    def report_info(self, message: str) -> None:
        echo(message, err=True)

    def report_warning(self, message: str) -> None:
        echo(click.style("warning", "yellow", bold=True) + f": {message}", err=True)

    @contextmanager
    def track_progress(self, task: str) -> Iterator[ProgressCallback]:
        """Show a bar on a terminal, or else print a line for each tenth. Nothing appears until there is progress."""
        bar: Any = None
        tenths = 0

        def update_bar(done: int, total: int, message: str) -> None:
            nonlocal bar
            if bar is None:
                from rich import console, progress

                bar = progress.Progress(console=console.Console(stderr=True), transient=True)
                bar.add_task(task, total=total)
                bar.start()
            bar.update(0, completed=done, description=f"{task} {done:,}/{total:,} {message}")

        def log_progress(done: int, total: int, message: str) -> None:
            nonlocal tenths
            if total > 1 and 10 * done // total > tenths:
                tenths = 10 * done // total
                self.report_info(f"{task} {done:,}/{total:,} {message}".rstrip())

        try:
            yield update_bar if sys.stderr.isatty() else log_progress
        finally:
            if bar is not None:
                bar.stop()
