"""Time a table model: compiling and recalculating its scoring sheet, and scoring a long CSV file."""

from contextlib import closing
from pathlib import Path

from context import Context
from engines import LibreOffice
from growth import measure_command
from measure import Measurement, measure_best, run_isolated
from report import format_duration

import cellnet

_ROW_COUNT = 5000


def run_section(context: Context) -> None:
    report, directory = context.report, context.directory
    report.start_table("A table model", "Job", "Time", "Peak memory", "Target")

    def print_result(
        name: str, result: Measurement | str, target: str = "", is_met: bool = True, show_memory: bool = True
    ) -> None:
        memory = f"{result.megabytes:,.0f} MB" if show_memory and isinstance(result, Measurement) else ""
        report.print_row(name, format_duration(result), memory, report.check_target(target, is_met))

    book, filled_path = context.compile_table_model(_ROW_COUNT), directory / "filled.xlsx"
    result = run_isolated(measure_command, "compile", directory / "table.cellnet", "-o", book, "--rows", _ROW_COUNT)
    print_result(f"`compile` 20-32-16-1 with {_ROW_COUNT:,} rows", result, "15 s", _get_seconds(result) < 15)
    table = context.write_table(_ROW_COUNT)
    result = run_isolated(measure_command, "recalc", book, "--input", table, "-o", filled_path)
    print_result("Fill them from a CSV file", result)
    result = run_isolated(measure_weight_edit, filled_path)
    print_result("Edit a weight in LibreOffice", result, "3 s", _get_seconds(result) < 3, show_memory=False)
    previous_peak = None
    for row_count in 100_000, 1_000_000:
        table = context.write_table(row_count)
        result = run_isolated(measure_command, "recalc", book, "--input", table, "-o", directory / "scored.csv")
        peak = result.megabytes if isinstance(result, Measurement) else float("inf")
        target, is_met = "constant memory" if previous_peak else "", peak < 1.25 * (previous_peak or peak)
        print_result(f"Score {row_count:,} rows from CSV to CSV", result, target, is_met)
        previous_peak = peak


def _get_seconds(result: Measurement | str) -> float:
    return result.seconds if isinstance(result, Measurement) else float("inf")


def measure_weight_edit(path: Path) -> Measurement:
    """Time LibreOffice's recalculation after an edit of the first layer's bias, on which every row depends."""
    book = cellnet.load(path)
    bias, error = book.get_area("dense1_bias"), book.get_area("results_mean_error")
    with closing(LibreOffice(path)) as office:
        office.get_values([error])

        def edit_bias() -> object:
            book.set(bias, book.get(bias) + 0.1)
            office.set_values(bias, book.get(bias))
            return office.get_values([error])

        return measure_best(edit_bias, repeats=3)
