"""`cellnet verify`."""

import json
from pathlib import Path

import click

from cellnet.cli.terminal import TerminalReporter, echo
from cellnet.verification.verifier import verify_workbook


def run_verify(
    book: Path, source: Path | None, data: str | None, limit: int | None, engine: str, as_json: bool
) -> bool:
    """Print the report, and return whether the workbook passed."""
    report = verify_workbook(book, TerminalReporter(), source=source, data=data, limit=limit, engine_name=engine)
    if as_json:
        echo(json.dumps(report.to_dict()))
        return report.passed
    echo(f"{report.agree:,} of {report.samples:,} equal {report.reference} ({report.data}, calculated by {engine})")
    if report.steps:
        echo(f"compared the weights after each of {report.steps:,} training steps")
    echo(f"largest error: {report.max_error:.1e} (allowed: {report.tolerance:.0e})")
    if report.accuracy is not None:
        echo(f"accuracy: {report.accuracy:.2%}")
    if report.cells is None:
        echo("this workbook has no cell checksums, so only its results and weights were checked; compile it again")
    else:
        echo(f"checked {report.cells:,} compiled cells for edits")
    for difference in report.differences:
        echo(difference)
    echo(click.style("passed", "green", bold=True) if report.passed else click.style("FAILED", "red", bold=True))
    return report.passed
