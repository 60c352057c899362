"""Cover the terms of a reduction with rectangular ranges. Cells have the shape (formulas, terms)."""

import numpy as np

from cellnet.compiler.worksheet.cells import Cells


def has_uniform_offsets(cells: Cells) -> bool:
    """Whether the terms have the same relative positions for every formula."""
    return all((np.diff(axis) == np.diff(axis[0])).all() for axis in (cells.rows, cells.columns))


def is_vector_range(cells: Cells) -> bool:
    """Whether the terms of each formula are consecutive cells of one row, or of one column."""
    row_steps, column_steps = np.diff(cells.rows), np.diff(cells.columns)
    is_row = ((row_steps == 0) & (column_steps == 1)).all()
    return bool(is_row or ((row_steps == 1) & (column_steps == 0)).all())


def find_rectangles(operands: list[Cells]) -> list[tuple[int, int]]:
    """Return the first and last index of each run of terms that fills a rectangle, row by row, in every operand."""
    rows = np.array([cells.rows[0] for cells in operands])
    columns = np.array([cells.columns[0] for cells in operands])
    continues_row = ((np.diff(rows) == 0) & (np.diff(columns) == 1)).all(axis=0)
    row_ends = np.flatnonzero(~np.append(continues_row, False)).tolist()

    runs: list[tuple[int, int]] = []
    width = 0
    for first, last in zip([0, *(end + 1 for end in row_ends)], row_ends, strict=False):
        above = first - width
        if (
            last - first + 1 == width
            and (rows[:, first] == rows[:, above] + 1).all()
            and (columns[:, first] == columns[:, above]).all()
        ):
            runs[-1] = runs[-1][0], last
        else:
            runs.append((first, last))
            width = last - first + 1
    return runs
