"""A formula pattern with the values of its placeholders in each of a set of cells."""

from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.keys import Areas, pack_key, unpack_key
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS, Addresses
from cellnet.formula.patterns import group_by_pattern
from cellnet.formula.tree import Corner, Reference


class FormulaTemplate(NamedTuple):
    """Each array has one row per cell, or one row for all cells."""

    pattern: str
    cells: Addresses
    numbers: np.ndarray
    formula_keys: np.ndarray  # the keys of the cells that contain the formula
    anchor_keys: np.ndarray  # the keys of the cells that its addresses are relative to

    @staticmethod
    def from_definition(formula: str, formula_keys: np.ndarray) -> FormulaTemplate:
        """Return the template of a defined name used in the cells `formula_keys`. Files store it relative to A1."""
        pattern, _, cells, numbers = group_by_pattern([formula])[0]
        return FormulaTemplate(pattern, cells, numbers, formula_keys, np.array([pack_key(0, 1, 1)]))

    def resolve_reference(self, reference: Reference, sheet: int | None) -> Areas:
        """Return the area of a `reference` of the pattern's tree for each cell. A `sheet` of None is the cell's own."""
        first = self._resolve_corner(reference.first, (1, 1))
        last = self._resolve_corner(reference.last, (MAX_ROWS, MAX_COLUMNS)) if reference.last else first
        sheets = unpack_key(self.formula_keys)[0] if sheet is None else np.full(len(self.formula_keys), sheet)
        return Areas.from_corners(sheets, *zip(first, last, strict=True))

    def _resolve_corner(self, corner: Corner, default: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column of `corner` for each cell. `default` supplies a missing coordinate."""
        if corner.row is not None and corner.column is not None:
            row, column, row_fixed, column_fixed = (field[:, corner.row - 1] for field in self.cells)
        else:  # entire rows and columns have no placeholders
            row, row_fixed = np.array([corner.row or default[0]]), np.array([corner.row_fixed or not corner.row])
            column = np.array([corner.column or default[1]])
            column_fixed = np.array([corner.column_fixed or not corner.column])
        _, own_rows, own_columns = unpack_key(self.formula_keys)
        _, anchor_rows, anchor_columns = unpack_key(self.anchor_keys)
        rows = (row - 1 + (own_rows - anchor_rows) * ~row_fixed) % MAX_ROWS + 1
        columns = (column - 1 + (own_columns - anchor_columns) * ~column_fixed) % MAX_COLUMNS + 1
        return rows, columns
