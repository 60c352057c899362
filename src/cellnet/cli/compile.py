"""`cellnet compile`."""

from pathlib import Path
from typing import Any

from cellnet.cli.metrics import format_metrics
from cellnet.cli.terminal import TerminalReporter, echo
from cellnet.compiler.assembly import WorkbookOptions
from cellnet.compiler.disclosure import describe_disclosure
from cellnet.compiler.pipeline import compile_source
from cellnet.frontends.sources import open_source


def run_compile(path: Path, output: Path | None, force: bool, rows: int | None, lock: bool, **options: Any) -> None:
    reporter, allow_identifiers = TerminalReporter(), options.pop("allow_identifiers")
    source = open_source(path, output, options, allow_identifiers=allow_identifiers)
    workbook_path, model, layout = compile_source(source, force, WorkbookOptions(rows, lock), reporter)
    reporter.report_info(describe_disclosure(model))
    formula_count = sum(sheet.count_cells(formulas=True) for sheet in layout.sheets.values())
    counts = f"{model.network.parameter_count:,} parameters, {formula_count:,} formulas"
    echo(f"wrote {workbook_path}: {counts}{format_metrics(model)}")
