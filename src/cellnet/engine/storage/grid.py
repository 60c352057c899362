"""The current values of all cells of the loaded sheets, in one flat array."""

from typing import NamedTuple

import numpy as np

from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.keys import NO_KEYS, Areas, CellIndex, unpack_key
from cellnet.engine.storage.values import BLANK, NUMBER, Values, select_values
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS


class CellEdits(NamedTuple):
    """Constants that override the file's cells. The last edit of a cell takes precedence."""

    keys: np.ndarray
    values: Values


class FormulaExtents(NamedTuple):
    """Parallel arrays over the formulas of the loaded sheets, in file order."""

    stored: Areas  # the cells that each fills in the file; its own cell is the corner
    spill_extent: Areas  # the cells that its current result requires
    results: Areas  # `spill_extent`, or only its own cell if the spill is blocked
    is_array: np.ndarray
    spills: np.ndarray  # True for dynamic arrays
    is_live: np.ndarray  # False if an edit has replaced it with a constant


class Grid:
    """`values` has shape (slots + 1, 1). The last row, `index.missing_slot`, is the blank of all empty cells."""

    def __init__(self, source: WorkbookSource, edits: list[CellEdits], extra_keys: np.ndarray) -> None:
        """`extra_keys` get slots even if their cells are empty."""
        sheets = list(source.loaded_sheets.values())
        edited_keys = np.concatenate([NO_KEYS, *(edit.keys for edit in edits)])
        self.formulas = formulas = _list_formulas(source, edited_keys)
        _, stored_keys = formulas.stored.take(formulas.is_array).list_cells()
        _, spill_keys = formulas.spill_extent.take(formulas.spills).list_cells()

        keys = np.concatenate([*(sheet.keys for sheet in sheets), stored_keys, spill_keys, edited_keys, extra_keys])
        keys.sort(kind="stable")
        self.index = CellIndex(keys[np.diff(keys, prepend=-1) != 0])
        self.values = Values.create_blanks((self.index.missing_slot + 1, 1))
        self._numbers, self._kinds = self.values.number[:, 0], self.values.kinds[:, 0]
        for sheet in sheets:
            self.values[self.index.find_slots(sheet.keys), 0] = sheet.constants
        self.values[self.index.find_slots(stored_keys)] = Values.create_blanks(
            (1, 1)
        )  # array results are not constants

        self.revision = 0  # incremented when a cell is edited for the first time
        self.is_edited = np.zeros(self.index.missing_slot + 1, bool)
        for edit in edits:
            self.edit_cells(self.index.find_slots(edit.keys), edit.values)

        self.owners = np.full(self.index.missing_slot + 1, -1)  # the formula that fills each slot, or -1
        self.dynamic_arrays = np.flatnonzero(formulas.spills & formulas.is_live)
        self.has_blocked_spills = False
        self._assign_owners(Areas.concatenate([sheet.merged_areas for sheet in sheets]))
        self._is_computed = self.owners >= 0
        computed_slots = np.flatnonzero(self._is_computed)
        self.result_index, self.result_owners = CellIndex(self.index.keys[computed_slots]), self.owners[computed_slots]

    def _assign_owners(self, merged_areas: Areas) -> None:
        """Fill `owners`, and shrink the results of each blocked dynamic array to its own cell."""
        formulas = self.formulas
        fixed_size = np.flatnonzero(formulas.is_live & ~formulas.spills)
        area_indices, keys = formulas.results.take(fixed_size).list_cells()
        self.owners[self.index.find_slots(keys)] = fixed_size[area_indices]
        self.owners[self.index.find_slots(formulas.results.corners[self.dynamic_arrays])] = self.dynamic_arrays

        cell_counts = formulas.spill_extent.heights * formulas.spill_extent.widths
        for formula in self.dynamic_arrays[cell_counts[self.dynamic_arrays] > 1].tolist():
            corner, height, width = (int(field[formula]) for field in formulas.spill_extent)
            slots = self.index.find_slots(formulas.spill_extent.take([formula]).list_cells()[1][1:])
            _, row, column = unpack_key(corner)
            is_occupied = (self.owners[slots] >= 0) | (self.values[slots, 0].kinds != BLANK)
            is_out_of_bounds = row + height - 1 > MAX_ROWS or column + width - 1 > MAX_COLUMNS
            if is_out_of_bounds or is_occupied.any() or merged_areas.find_overlaps(corner, height, width).any():
                formulas.results.heights[formula] = formulas.results.widths[formula] = 1
                self.has_blocked_spills = True
            else:
                self.owners[slots] = formula

    def write_values(self, slots: np.ndarray, values: Values) -> None:
        if values.kind is None and values.number.size == slots.size:  # fast path: numbers, no broadcasting
            self._numbers[slots.ravel()], self._kinds[slots] = values.number.ravel(), NUMBER
        else:
            self.values[slots] = values

    def edit_cells(self, slots: np.ndarray, values: Values) -> None:
        """Write constants with shape (len(slots),), and record them as edits."""
        self.write_values(slots, values.reshape(-1, 1))
        if np.count_nonzero(self.is_edited[slots]) < len(slots):
            self.is_edited[slots] = True
            self.revision += 1

    def is_unmodified(self, slots: np.ndarray) -> bool:
        """Return whether all `slots` hold unedited constants."""
        return not self._is_computed[slots].any() and not self.is_edited[slots].any()

    @property
    def edits(self) -> CellEdits:
        """All edits. A cleared cell stays blank here, even if a dynamic array has since spilled into it."""
        slots = np.flatnonzero(self.is_edited)
        values = select_values(self._is_computed[slots], Values.create_blanks((1,)), self.values[slots, 0])
        return CellEdits(self.index.keys[slots], values)

    def find_formulas(self, areas: Areas) -> np.ndarray:
        """Return the formula of each computed cell in `areas`."""
        return self.result_owners[self.result_index.find_slots_within(areas)[1]]


def _list_formulas(source: WorkbookSource, edited_keys: np.ndarray) -> FormulaExtents:
    keys = np.concatenate([NO_KEYS, *(sheet.formula_keys for sheet in source.loaded_sheets.values())])
    stored, extents = Areas.from_size(keys, 1, 1), Areas.from_size(keys, 1, 1)
    is_array, spills = np.zeros((2, len(keys)), bool)
    for _, sheet, first_formula in source.iterate_sheets():
        for index, (height, width, is_dynamic) in sheet.arrays.items():
            formula = first_formula + index
            stored.heights[formula], stored.widths[formula] = height, width
            current_size = source.spill_sizes.get(int(keys[formula]), (height, width))
            extents.heights[formula], extents.widths[formula] = current_size
            is_array[formula], spills[formula] = True, is_dynamic
    results = Areas(keys, extents.heights.copy(), extents.widths.copy())
    return FormulaExtents(stored, extents, results, is_array, spills, ~np.isin(keys, edited_keys))
