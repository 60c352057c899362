"""Benchmark cellnet and its peers in one run, and check that their outputs match.

The tables are printed as Markdown. The exit status is 1 if a target is missed.
"""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import digits
import growth
import loading
import office
import startup
import tables
from context import Context

SECTIONS = {
    "digits": digits.run_section,
    "loading": loading.run_section,
    "by-hand": loading.run_by_hand_section,
    "startup": startup.run_section,
    "growth": growth.run_section,
    "tables": tables.run_section,
    "office": office.run_section,
}
HAND_BUILT_DIRECTORY = Path(__file__).parents[2] / "shared/excel/networks"


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--workbook",
    "workbooks",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A workbook for the section by-hand.  [default: those in ../shared/excel/networks]",
)
@click.option("--timeout", default=20.0, show_default=True, help="The timeout for one peer measurement, in seconds.")
def main(sections: tuple[str, ...], workbooks: tuple[Path, ...], timeout: float) -> None:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "ironcalc", "formualizer", "pycel", "formulas")
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}")
    with tempfile.TemporaryDirectory() as directory:
        context = Context(Path(directory), timeout, list(workbooks) or sorted(HAND_BUILT_DIRECTORY.rglob("*.xlsx")))
        for name in sections or SECTIONS:
            SECTIONS[name](context)
    print(f"\nTargets missed: {context.report.missed_count}")
    sys.exit(context.report.missed_count > 0)


if __name__ == "__main__":
    main()
