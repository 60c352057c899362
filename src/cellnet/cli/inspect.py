"""`cellnet inspect`."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from cellnet.cli.terminal import echo, print_table
from cellnet.formula.patterns import format_pattern

_MAX_ROWS = 40
_OUTPUT_SUFFIXES = ("_seen", "_straight", "_activation", "_pooled", "_result")  # of the layers' defined names


def run_inspect(path: Path, shape: str | None) -> None:
    if path.suffix.lower().startswith((".xl", ".ods")):
        _inspect_workbook(path)
    else:
        _inspect_source(path, shape)


def _inspect_source(path: Path, shape: str | None) -> None:
    from cellnet.compiler.assembly import WorkbookOptions, assemble_workbook
    from cellnet.compiler.pipeline import count_training_cells
    from cellnet.frontends import open_model
    from cellnet.nn.shapes import format_shape

    model = open_model(path, {"shape": shape})
    count_training_cells(model)  # refuses a training run that is too large to lay out
    network = model.network
    echo(f"network {network.name}: {network.parameter_count:,} parameters, {model.origin.value}\n")
    layers = [
        (layer.name, str(layer), format_shape(layer.output_shape), layer.parameter_count) for layer in network.layers
    ]
    print_table(("layer", "as written", "output", "parameters"), layers)
    sheets = [
        (sheet.name, sheet.count_cells(formulas=False), sheet.count_cells(formulas=True))
        for sheet in assemble_workbook(model, WorkbookOptions()).sheets.values()
    ]
    total = ("total", sum(row[1] for row in sheets), sum(row[2] for row in sheets))
    echo()
    print_table(("sheet", "constant cells", "formula cells"), [*sheets, total])


def _inspect_workbook(path: Path) -> None:
    from cellnet.engine.audit import audit_workbook
    from cellnet.runtime.workbook import Workbook

    book = Workbook(path)
    audit = audit_workbook(book.load_all_sheets())
    if manifest := book.manifest:
        echo(
            f"compiled from {PureWindowsPath(manifest.source).name}{' (untrained)' if manifest.is_untrained else ''}\n"
        )
        names = [entry.name for entry in book.document.names if entry.name.endswith(_OUTPUT_SUFFIXES)]
        layers = [
            (name.rpartition("_")[0].lstrip("_"), book.get_area(name), book.get_area(name).size) for name in names
        ]
        print_table(("layer", "output", "cells"), layers)
        echo()
    print_table(("sheet", "constants", "formulas"), audit.sheets)
    formula_count = sum(group.cell_count for group in audit.patterns)
    echo(f"\n{formula_count:,} formulas in {sum(group.block_count for group in audit.patterns):,} blocks\n")
    rows = [
        (group.area, group.cell_count, group.block_count, format_pattern(group.pattern)[:70])
        for group in audit.patterns[:_MAX_ROWS]
    ]
    _print_truncated_table(("within", "cells", "blocks", "formula"), rows, len(audit.patterns))
    if inconsistencies := audit.inconsistencies:
        echo("\nformulas that break the pattern of their neighbours:")
        header = ("cell", "holds", "its neighbours suggest")
        _print_truncated_table(header, inconsistencies[:_MAX_ROWS], len(inconsistencies))


def _print_truncated_table(header: Sequence[str], rows: Sequence[Sequence[Any]], total_count: int) -> None:
    print_table(header, rows)
    if total_count > len(rows):
        echo(f"... and {total_count - len(rows):,} more")
