"""The current state of a workbook. Editing values reuses the Calculator; a structural change rebuilds it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cellnet.engine.scheduler.calculator import Calculator
from cellnet.engine.sheet_loading import load_sheets
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.grid import CellEdits, Grid
from cellnet.engine.storage.keys import NO_KEYS, pack_key
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import Values
from cellnet.engine.sweep import Sweep
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.utils.garbage_collection import bind_weakly

_MAX_RESIZE_PASSES = 100
_FULL_RECALC_THRESHOLD = 16  # after this many partial calculations without an edit, calculate all formulas


class _AreaLookup(NamedTuple):
    """An area's location in the current Grid."""

    corner: int
    slots: np.ndarray
    formulas: np.ndarray
    targets: np.ndarray  # `formulas` and all dynamic arrays, any of which may spill into the area
    is_writable: bool  # all cells have slots and are constants, so editing them is not a structural change


class WorkbookState:
    """A WorkbookSource with its edits, and the lazily built Calculator for both."""

    def __init__(self, source: WorkbookSource, edits: Sequence[CellEdits] = ()) -> None:
        self._source = source
        self._calculator: Calculator | None = None
        self._pending_edits = list(edits)  # moved into the Grid when the Calculator is built
        self._reserved_keys = NO_KEYS
        self._calculation_count = 0
        self._get_lookup = lru_cache(64)(bind_weakly(self._look_up_area))
        self.get_sweep = lru_cache(4)(bind_weakly(self._plan_sweep))

    def _to_range(self, area: Area) -> Range:
        corner = pack_key(self._source.get_sheet_index(area.sheet), area.top, area.left)
        return Range(np.array([corner]), *area.shape, is_scheduled=True)

    def get_calculator(self, sheet_indices: Sequence[int]) -> Calculator:
        """Return the Calculator, with at least these sheets loaded.

        On the second lazy load, load all remaining sheets: each load rebuilds the Grid.
        """
        source = self._source
        if not all(sheet_index in source.loaded_sheets for sheet_index in sheet_indices):
            load_sheets(source, range(len(source.sheet_names)) if self._calculator else sheet_indices)
            self._discard_calculator()
        if self._calculator is None:
            self._calculator = Calculator(source, Grid(source, self._pending_edits, self._reserved_keys))
            self._pending_edits = []
        return self._calculator

    def calculate_until_stable(
        self, sheet_indices: Sequence[int], calculate: Callable[[Calculator], None]
    ) -> Calculator:
        """Call `calculate`, repeating it on a new Grid until no dynamic array changes size."""
        for _ in range(_MAX_RESIZE_PASSES):
            calculator, previous_sizes = self.get_calculator(sheet_indices), self._source.spill_sizes
            calculate(calculator)
            if self._source.spill_sizes is previous_sizes:
                return calculator
            self._discard_calculator()
        key, _ = min(self._source.spill_sizes.items() - previous_sizes.items())
        cell = self._source.get_area(key)
        raise CellnetError(f"the size of the array in {cell} depends on itself, and does not converge")

    def _discard_calculator(self) -> None:
        """Discard the Calculator and its caches for a structural change. The edits are retained."""
        self._pending_edits, self._calculator = self.get_edits(), None
        self._get_lookup.cache_clear()
        self.get_sweep.cache_clear()

    def _look_up_area(self, area: Area) -> _AreaLookup:
        grid = self.get_calculator([self._source.get_sheet_index(area.sheet)]).grid
        keys = self._to_range(area).keys.ravel()
        slots = grid.index.find_slots(keys)
        owners = grid.owners[slots]
        formulas, has_all_slots = owners[owners >= 0], slots.max() < grid.index.missing_slot
        is_writable = has_all_slots and not len(formulas) and not grid.has_blocked_spills
        return _AreaLookup(int(keys[0]), slots, formulas, np.concatenate([formulas, grid.dynamic_arrays]), is_writable)

    def get_values(self, area: Area) -> Values:
        """Calculate the stale formulas that `area` depends on, and return its values with shape `area.shape`."""
        lookup, calculator = self._get_lookup(area), self._calculator
        assert calculator is not None
        if np.count_nonzero(calculator.is_stale[lookup.targets]):
            self._calculation_count += 1
            if self._calculation_count > _FULL_RECALC_THRESHOLD:
                self.calculate_until_stable([], Calculator.calculate_all)
            calculator = self.calculate_until_stable(
                [], lambda current: current.calculate_formulas(self._get_lookup(area).targets)
            )
            lookup = self._get_lookup(area)
        calculator.require_results(lookup.formulas)
        return calculator.grid.values.take_rows(lookup.slots).reshape(*area.shape)

    def set_values(self, area: Area, values: Values) -> None:
        """Replace the cells of `area` with the constants `values`, which have shape (area.size,)."""
        self._calculation_count = 0
        self.get_sweep.cache_clear()
        if self._calculator is not None and (lookup := self._get_lookup(area)).is_writable:
            self._calculator.grid.edit_cells(lookup.slots, values)
            self._calculator.invalidate_area(lookup.corner, *area.shape)
            return
        self._check_editable(area)
        self._discard_calculator()
        self._pending_edits.append(CellEdits(self._to_range(area).keys.ravel(), values))

    def _check_editable(self, area: Area) -> None:
        """Raise CellnetError if `area` is not on a worksheet, or covers only part of a fixed-size array formula."""
        sheet_index = self._source.get_sheet_index(area.sheet)
        if self._source.document.sheets[sheet_index].part is None:
            raise CellnetError(f"cannot set {area}: `{area.sheet}` is not a worksheet")
        if sheet_index not in self._source.loaded_sheets:
            self._discard_calculator()
            load_sheets(self._source, [sheet_index])
        sheet = self._source.loaded_sheets[sheet_index]
        for index, (height, width, is_dynamic) in sheet.arrays.items():
            key = int(sheet.formula_keys[index])
            extent = self._source.get_area(key, height, width)._replace(sheet=area.sheet)
            overlaps = not is_dynamic and self._to_range(area).areas.find_overlaps(key, height, width).any()
            if overlaps and not area.contains(extent) and not any(key in edit.keys for edit in self.get_edits()):
                raise CellnetError(f"cannot set {area}: {extent} is one array formula", "set all of it or none")

    def get_edits(self) -> list[CellEdits]:
        return [self._calculator.grid.edits] if self._calculator else self._pending_edits

    def _plan_sweep(self, inputs: tuple[Area, ...], outputs: tuple[Area, ...]) -> Sweep:
        input_ranges, output_ranges = list(map(self._to_range, inputs)), list(map(self._to_range, outputs))
        self._reserve_slots(np.concatenate([cells.keys.ravel() for cells in input_ranges]))
        sheet_indices = [self._source.get_sheet_index(area.sheet) for area in inputs + outputs]
        calculator = self.get_calculator(sheet_indices)
        if len(calculator.grid.dynamic_arrays):
            calculator = self.calculate_until_stable(sheet_indices, Calculator.calculate_all)
        return Sweep(calculator, input_ranges, output_ranges)

    def _reserve_slots(self, keys: np.ndarray) -> None:
        """Ensure that the cells `keys` have slots in the Grid, even if they are empty."""
        index = None if self._calculator is None else self._calculator.grid.index
        if index is None or index.find_slots(keys).max() == index.missing_slot:
            self._reserved_keys = np.concatenate([self._reserved_keys, keys])
            self._discard_calculator()

    @contextmanager
    def roll_back_edits(self) -> Iterator[None]:
        """On exit, undo the edits made inside the context."""
        self._discard_calculator()
        saved_edits = list(self._pending_edits)
        try:
            yield
        finally:
            self._discard_calculator()
            self._pending_edits = saved_edits
