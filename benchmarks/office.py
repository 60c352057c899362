"""Time LibreOffice opening each example, and recalculating after an edit."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import layouts
import numpy as np
from context import EXAMPLES, Context
from engines import Cellnet, Engine, LibreOffice
from loading import measure_load
from measure import Measurement, measure_best, run_isolated
from report import format_duration

import cellnet
from cellnet.formula.address import Area

# By example: the range and the index of the edited cell, the ranges to read, and the target in seconds.
_EDITS = {
    "digits": ("input", 400, ["prediction", "contributions", "input_gradient"], 0.2),
    "lenet": ("input", 400, ["prediction"], 1),
    "marks": ("Data!H8", 0, ["Training!B13:G32"], 1),
}


def run_section(context: Context) -> None:
    report = context.report
    headers = "Example", "Formulas", "Start, open and recalculate", "Recalculate after an edit", "The same in cellnet"
    report.start_table("LibreOffice", *headers)
    empty_path = layouts.write_workbook(context.directory / "empty.xlsx", {"Empty": [[0]]})
    examples = {f"`{spec.stem}`": context.compile_example(spec.stem) for spec in sorted(EXAMPLES.glob("*.cellnet"))}
    for name, path in ({"An empty workbook": empty_path} | examples).items():
        book = cellnet.load(path)
        load_result = run_isolated(measure_load, LibreOffice, path, [Area(book.document.sheets[0].name, 1, 1, 1, 1)])
        edit_times = ["", ""]
        if path.stem in _EDITS:
            input_name, index, output_names, target = _EDITS[path.stem]
            areas = book.get_area(input_name).get_cell(index), list(map(book.get_area, output_names))
            for column, engine in enumerate((LibreOffice, Cellnet)):
                result = run_isolated(measure_edit, engine, path, *areas)
                is_met = isinstance(result, Measurement) and result.seconds < target
                edit_times[column] = report.check_target(format_duration(result), is_met)
        formula_count = book.load_all_sheets().program.formula_count
        report.print_row(name, f"{formula_count:,}", format_duration(load_result), *edit_times)


def measure_edit(engine: Callable[[Path], Engine], path: Path, cell: Area, outputs: Sequence[Area]) -> Measurement:
    """Return the slowest of four runs that change `cell` and read `outputs`."""
    values = count(0.3, 0.1)
    with closing(engine(path)) as book:

        def edit_cell() -> None:
            book.set_values(cell, np.full((1, 1), next(values)))
            book.get_values(outputs)

        book.get_values(outputs)
        return max(measure_best(edit_cell, repeats=1) for _ in range(4))
