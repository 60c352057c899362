"""Structured references, such as Sales[[#This Row],[Price]]."""

from collections.abc import Sequence

import numpy as np

from cellnet.engine.storage.keys import Areas, unpack_key
from cellnet.formula.selectors import parse_selector
from cellnet.xlsx.document import TableEntry


def find_enclosing_tables(tables: Sequence[TableEntry], keys: np.ndarray) -> np.ndarray:
    """Return, for each cell key, the index of the table that contains the cell, or -1."""
    sheets, rows, columns = unpack_key(keys)
    indices = np.full(len(keys), -1)
    for index, table in enumerate(tables):
        _, top, left, bottom, right = table.area
        is_inside = (top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right)
        indices[is_inside & (sheets == table.sheet)] = index
    return indices


def resolve_table_selector(table: TableEntry, selector: str, keys: np.ndarray) -> tuple[Areas, np.ndarray] | None:
    """Resolve `selector` for the formulas in the cells `keys`. Returns None for #REF!.

    Otherwise returns one area per cell, and a mask of the cells that select #This Row from outside the data rows.
    """
    specifiers, selected_columns = parse_selector(selector)
    indices = [index for column in selected_columns if (index := column.find_index(table.columns)) is not None]

    _, top, left, bottom, right = table.area
    start, stop = top + table.header_row_count, bottom + 1 - table.totals_row_count
    sections = dict.fromkeys(["#data", "#this row"], range(start, stop))
    sections |= {"#headers": range(top, start), "#totals": range(stop, bottom + 1), "#all": range(top, bottom + 1)}
    selected_rows = [sections[name] for name in specifiers or {"#data"} if sections.get(name)]
    if not selected_rows or len(indices) < len(selected_columns):
        return None

    columns = [left + index for index in indices] or [left, right]
    first_row, last_row = min(rows[0] for rows in selected_rows), max(rows[-1] for rows in selected_rows)
    rows = [np.full(len(keys), first_row), np.full(len(keys), last_row)]
    is_outside = np.zeros(len(keys), bool)
    if "#this row" in specifiers:
        own_rows = unpack_key(keys)[1]
        rows, is_outside = [own_rows, own_rows], (own_rows < start) | (own_rows >= stop)
    return Areas.from_corners(table.sheet, rows, [np.array(columns[0]), np.array(columns[-1])]), is_outside
