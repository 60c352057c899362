"""Write a Calculator's edits and results to the package that it was loaded from."""

import numpy as np

from cellnet.engine.scheduler.calculator import Calculator
from cellnet.engine.source import LoadedSheet
from cellnet.engine.storage.keys import pack_key, unpack_key
from cellnet.utils.garbage_collection import pause_garbage_collection
from cellnet.xlsx.patch import CellUpdates, Position, SheetChanges, patch_workbook


@pause_garbage_collection()
def build_saved_parts(calculator: Calculator) -> dict[str, bytes]:
    """Return the parts of the patched package, by name. All formulas must be calculated."""
    grid, formulas = calculator.grid, calculator.grid.formulas
    is_result = grid.owners >= 0
    was_result = np.zeros(is_result.shape, bool)
    was_result[grid.index.find_slots(formulas.stored.take(formulas.is_array).list_cells()[1])] = True
    has_no_value = np.append(calculator.error_origin, -1)[grid.owners] >= 0

    def collect_updates(sheet_index: int, mask: np.ndarray) -> CellUpdates:
        start, stop = grid.index.keys.searchsorted([pack_key(sheet_index, 0, 0), pack_key(sheet_index + 1, 0, 0)])
        slots = start + np.flatnonzero(mask[start:stop])
        _, rows, columns = unpack_key(grid.index.keys[slots])
        values = grid.values[slots, 0].to_array().astype(object)
        values[has_no_value[slots]] = None
        return CellUpdates(rows, columns, values.tolist())

    spills: dict[int, dict[Position, str]] = {index: {} for index in calculator.source.loaded_sheets}
    for formula in grid.dynamic_arrays.tolist():
        corner, height, width = (int(field[formula]) for field in formulas.results)
        if (height, width) != (formulas.stored.heights[formula], formulas.stored.widths[formula]):
            index, top, left = unpack_key(corner)
            spills[index][top, left] = calculator.source.get_area(corner, height, width).cells

    def unshare_formulas(sheet: LoadedSheet) -> dict[Position, str]:
        is_orphaned = grid.is_edited[grid.index.find_slots(sheet.anchor_keys)]
        is_orphaned &= ~grid.is_edited[grid.index.find_slots(sheet.formula_keys)]
        orphans = np.flatnonzero(is_orphaned).tolist()
        return {unpack_key(int(sheet.formula_keys[i]))[1:]: sheet.get_formula_text(i) for i in orphans}

    is_constant, is_stored = grid.is_edited & ~is_result, is_result | was_result
    changes = {}
    for index, sheet in calculator.source.loaded_sheets.items():
        constants, results = collect_updates(index, is_constant), collect_updates(index, is_stored)
        changes[index] = SheetChanges(constants, results, spills[index], unshare_formulas(sheet))
    return patch_workbook(calculator.source.document, changes, has_missing_values=bool(calculator.error_causes))
