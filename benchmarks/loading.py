"""Time loading a workbook and calculating all its formulas."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import layouts
import numpy as np
from context import Context
from engines import FAST_PEERS, PEERS, Cellnet, Engine, count_mismatches
from measure import Measurement, measure_best, run_isolated
from report import format_duration

import cellnet
from cellnet.formula.address import Area

_MAX_SAMPLED_CELLS = 200


def run_section(context: Context) -> None:
    directory, report = context.directory, context.report
    workbooks = [
        ("5,000 rows", layouts.write_scoring_table(directory / "rows.xlsx"), 0.75),
        ("535,000 weights", layouts.write_dense_network(directory / "weights.xlsx", [784, 512, 256, 10]).path, 2.5),
        ("1,320 training steps", layouts.write_training_steps(directory / "steps.xlsx"), 2.5),
        *((f"`{name}`, compiled", context.compile_example(name), np.inf) for name in ("digits", "lenet", "marks")),
        ("A scoring sheet of 5,000 rows, compiled", _fill_scoring_sheet(context), np.inf),
    ]
    headers = "Workbook", "Formulas", "cellnet", *PEERS, "Relative to the fastest peer", "Target"
    report.start_table("Load and calculate", *headers)
    for name, path, target in workbooks:
        # pycel would return the values that a compiled workbook stores, without calculating.
        peers = {peer: None if peer == "pycel" and "compiled" in name else engine for peer, engine in PEERS.items()}
        cells = _compare_engines(context, path, peers, target)
        report.print_row(name, *cells, f"{target:g}x" if target < np.inf else "")


def run_by_hand_section(context: Context) -> None:
    headers = "Workbook", "Formulas", "cellnet", *FAST_PEERS, "Relative to the fastest peer"
    context.report.start_table("Load and calculate hand-built workbooks", *headers)
    for path in context.workbooks:
        context.report.print_row(path.name, *_compare_engines(context, path, FAST_PEERS, np.inf))


def _fill_scoring_sheet(context: Context) -> Path:
    book, table, path = context.compile_table_model(5000), context.write_table(5000), context.directory / "filled.xlsx"
    command = [sys.executable, "-m", "cellnet", "recalc", book, "--input", table, "-o", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


def _compare_engines(
    context: Context, path: Path, peers: Mapping[str, type[Engine] | None], target: float
) -> list[str]:
    """Return the cells of a report row. Only a peer whose values match cellnet's can count as the fastest."""
    report, (formula_count, cells) = context.report, _sample_cells(path)
    own_result = run_isolated(measure_load, Cellnet, path, cells)
    peer_texts, peer_times = [], []
    for engine in peers.values():
        result = run_isolated(measure_load, engine, path, cells, timeout=context.peer_timeout) if engine else ""
        if isinstance(result, str):
            peer_texts.append(result)
        elif mismatch_count := count_mismatches(result.output, own_result.output):
            text = f"{format_duration(result)}; {mismatch_count} of {len(cells)} differ"
            peer_texts.append(report.check_target(text, target == np.inf))
        else:
            peer_texts.append(format_duration(result))
            peer_times.append(result.seconds)
    ratio = report.check_ratio(own_result.seconds / min(peer_times), maximum=target) if peer_times else ""
    return [f"{formula_count:,}", format_duration(own_result), *peer_texts, ratio]


def _sample_cells(path: Path) -> tuple[int, list[Area]]:
    """Return the formula count, and a random sample of formula cells whose values are deterministic numbers."""
    books = [cellnet.load(path, seed=seed) for seed in range(4)]
    calculator = books[0].calculate_all()
    formula_count = calculator.program.formula_count
    formulas = np.random.default_rng(0).permutation(np.flatnonzero(calculator.error_origin[:formula_count] < 0))
    cells = map(calculator.get_formula_cell, formulas[:_MAX_SAMPLED_CELLS].tolist())
    distinct_values = {cell: {book.get(cell) for book in books} for cell in cells}
    return formula_count, [cell for cell, values in distinct_values.items() if list(map(type, values)) == [float]]


def measure_load(engine: Callable[[Path], Engine], path: Path, cells: Sequence[Area]) -> Measurement:
    """Time loading `path`, calculating it and reading `cells`."""
    open_books: list[Engine] = []  # closed afterwards, so that closing is not timed

    def load_and_calculate() -> list[object]:
        open_books.append(book := engine(path))
        book.calculate_all()
        return book.get_values(cells)

    try:
        return measure_best(load_and_calculate, time_budget=3)
    finally:
        for book in open_books:
            book.close()
