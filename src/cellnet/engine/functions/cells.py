"""Functions that return metadata of cells and sheets."""

import re
from functools import cache
from itertools import accumulate

import numpy as np

from cellnet.engine.frame import EvaluationFrame, FormulaResult
from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.parameters import Address, Cells, Context, Text
from cellnet.engine.functions.references import resolve_optional_range, to_lanes, to_range
from cellnet.engine.signals import UnsupportedFormulaError, check_array_size, require_condition, require_uniform
from cellnet.engine.storage.keys import get_rectangle_keys, unpack_key
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import BLANK, TEXT, Values
from cellnet.formula.address import format_column_letters
from cellnet.formula.values import CellError

_UNSUPPORTED_INFO_TYPES = ("color", "filename", "format", "parentheses", "prefix", "protect", "width")


@register_function("ISREF")
def is_reference(value: Address) -> bool:
    return isinstance(value, Range)


def _find_formula_indices(cells: FormulaResult, frame: EvaluationFrame) -> np.ndarray:
    """Return the index of the formula in each cell, or -1, with shape (cells, rows, columns, 1)."""
    area, grid = to_range(cells), frame.grid
    check_array_size(area.height, area.width)
    keys = get_rectangle_keys(area.corners, area.height, area.width)[..., None]
    owners = grid.owners[grid.index.find_slots(keys)]
    is_spilled = grid.formulas.spills[owners] & (grid.formulas.results.corners[owners] != keys)
    return np.where(is_spilled, -1, owners)


@register_function("ISFORMULA")
def is_formula(cells: Address, *, context: Context) -> np.ndarray:
    return _find_formula_indices(cells, context.frame) >= 0


@register_function("FORMULATEXT")
def get_formula_text(cells: Address, *, context: Context) -> np.ndarray:
    formulas, sheets = context.frame.grid.formulas, context.frame.source.loaded_sheets

    # Formula indices are consecutive across the loaded sheets.
    formula_counts = (len(sheet.formulas) for sheet in sheets.values())
    first_indices = dict(zip(sheets, accumulate(formula_counts, initial=0), strict=False))

    @cache
    def format_formula(index: int) -> str | CellError:
        if index < 0:
            return CellError.NA
        sheet_index = unpack_key(int(formulas.results.corners[index]))[0]
        text = "=" + sheets[sheet_index].get_formula_text(index - first_indices[sheet_index])
        if re.search(r"ANCHORARRAY|SINGLE|\[", text):
            raise UnsupportedFormulaError("calls FORMULATEXT on a formula that Excel displays and stores differently")
        text = re.sub(r'("[^"]*")|_xl\w+\.', lambda match: match[1] or "", text)
        return f"{{{text}}}" if formulas.is_array[index] and not formulas.spills[index] else text

    first_cell = Range(to_range(cells).corners, 1, 1, is_scheduled=True)
    return np.frompyfunc(format_formula, 1, 1)(_find_formula_indices(first_cell, context.frame))


@register_function("CELL", computes_references=True)
def get_cell_info(info_types: Text, cells: Address | None = None, *, context: Context) -> FormulaResult | np.ndarray:
    info_type, frame = require_uniform(info_types).lower(), context.frame
    require_condition(info_type in ("address", "row", "col", "contents", "type", *_UNSUPPORTED_INFO_TYPES))
    if info_type in _UNSUPPORTED_INFO_TYPES or cells is None:
        arguments = f'"{info_type}" and no reference' if cells is None else f'"{info_type}"'
        raise UnsupportedFormulaError(f"calls CELL with {arguments}, which cellnet does not support")
    first_cell = Range(to_range(cells).corners, 1, 1, is_scheduled=False)
    sheets, rows, columns = map(to_lanes, unpack_key(first_cell.corners))
    match info_type:
        case "row" | "col":
            return rows if info_type == "row" else columns
        case "contents":
            return frame.read_array(first_cell)
        case "type":
            kinds = frame.read_array(first_cell).kinds
            return np.where(kinds == BLANK, "b", np.where(kinds == TEXT, "l", "v")).astype(object)
    if (sheets != to_lanes(unpack_key(frame.block.keys)[0])).any():
        raise UnsupportedFormulaError("calls CELL for an address on another sheet, which would include the file name")
    return np.frompyfunc(lambda row, column: f"${format_column_letters(column)}${row}", 2, 1)(rows, columns)


@register_function("SHEET", reads_any_sheet=True)
def get_sheet_number(value: Cells | None = None, *, context: Context) -> Values | np.ndarray:
    if not isinstance(value, Values):
        return to_lanes(unpack_key(resolve_optional_range(value, context.frame).corners)[0] + 1)
    find_index = context.frame.source.find_sheet_index
    indices = np.vectorize(lambda name: find_index(name) if isinstance(name, str) else None, [float])(value.to_array())
    return mask_with_error(indices + 1, np.isnan(indices), CellError.NA).with_errors(value.errors)


@register_function("SHEETS")
def count_sheets(cells: Address | None = None, *, context: Context) -> int:
    if cells is None:
        return len(context.frame.source.sheet_names)
    to_range(cells)  # raises unless it is a reference
    return 1
