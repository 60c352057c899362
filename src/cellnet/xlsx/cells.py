"""Read a worksheet's cells into arrays. The cached values of formulas are never read."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from cellnet.formula.address import Addresses, format_cell, is_on_sheet, parse_addresses, parse_ranges
from cellnet.formula.values import CellError, CellValue
from cellnet.xlsx.package import PartTooLargeError
from cellnet.xlsx.scanner import Elements, SheetXmlScanner
from cellnet.xlsx.strings import get_text_runs, unescape_xstring

MAX_ARRAY_RESULTS = 2**24


class ArrayFormula(NamedTuple):
    """A formula whose result fills a range: a fixed one, or the spill range of a dynamic array."""

    height: int
    width: int
    is_dynamic: bool


class SheetCells(NamedTuple):
    """The contents of a worksheet. Cells and formulas are each indexed in document order."""

    rows: np.ndarray
    columns: np.ndarray
    numbers: np.ndarray  # NaN where a cell is not a numeric constant
    other_values: dict[int, CellValue]  # by cell index
    formula_cells: np.ndarray  # the cell index of each formula
    formulas: list[str]
    master_cells: np.ndarray  # the index of the cell that each formula's text is relative to: its own unless shared
    arrays: dict[int, ArrayFormula]  # by formula index
    hidden_rows: list[int]
    merged_ranges: tuple[Addresses, Addresses]  # first and last cells
    is_filtered: bool


class CellContext(NamedTuple):
    """The workbook-level data that is needed to decode cell values."""

    shared_strings: Sequence[str]
    rich_errors: Mapping[str, CellError]  # by a cell's `vm` attribute
    uses_1904_dates: bool


def parse_cells(content: bytes, context: CellContext) -> SheetCells:
    """Parse a worksheet part. Raises ValueError or SyntaxError if it is invalid."""
    sheet = SheetXmlScanner(content)
    rows, cells = sheet.find_elements("sheetData/row"), sheet.find_elements("sheetData/row/c")
    row_numbers = _infer_positions(_parse_integers(rows.get_attribute("r").to_tokens()), np.arange(rows.size) == 0)
    cell_rows, cell_columns = _parse_coordinates(cells, rows, row_numbers)

    formula_cells = cells.find_parents("f")
    formulas = cells[formula_cells].get_child("f")
    # Excel gives the cells in an array formula's range an empty `f` element, to mark them as volatile.
    is_formula = formulas.get_text().is_present | formulas.get_attribute("t").is_present
    formula_cells, formulas = formula_cells[is_formula], formulas[is_formula]
    texts, masters, arrays = _parse_formulas(formulas, cells[formula_cells])

    constant_cells = np.delete(np.arange(cells.size), formula_cells)
    numbers, other_values = _parse_constants(cells, constant_cells, context, (cell_rows, cell_columns))
    return SheetCells(
        rows=cell_rows,
        columns=cell_columns,
        numbers=numbers,
        other_values=other_values,
        formula_cells=formula_cells,
        formulas=texts,
        master_cells=formula_cells[masters],
        arrays=arrays,
        hidden_rows=row_numbers[np.isin(rows.get_attribute("hidden").to_tokens(), [b"1", b"true"])].tolist(),
        merged_ranges=parse_ranges(sheet.find_elements("mergeCells/mergeCell").get_attribute("ref").to_strings()),
        is_filtered=sheet.root.find("autoFilter/filterColumn") is not None,
    )


def _parse_integers(tokens: np.ndarray) -> np.ndarray:
    """An empty token gives 0."""
    numbers, is_present = np.zeros(len(tokens), np.int64), tokens != b""
    numbers[is_present] = tokens[is_present].astype(np.int64)
    return numbers


def _infer_positions(positions: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Replace each 0, which is an omitted row or column number, with the previous number plus 1, or 1 if `is_first`."""
    indices = np.arange(len(positions))
    last_known = np.maximum.accumulate(indices * ((positions != 0) | is_first))
    return np.where(positions == 0, 1, positions)[last_known] + indices - last_known


def _parse_coordinates(cells: Elements, rows: Elements, row_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column number of each cell, inferring those of cells without an address."""
    addresses = cells.get_attribute("r").to_tokens()
    cell_rows, cell_columns, _, _ = parse_addresses(addresses)
    if (is_implicit := addresses == b"").any():
        parents = rows.get_positions().searchsorted(cells.get_positions()) - 1
        is_first_in_row = np.diff(parents, prepend=-1) != 0
        cell_rows = np.where(is_implicit, row_numbers[parents], cell_rows)
        cell_columns = np.where(is_implicit, _infer_positions(cell_columns, is_first_in_row), cell_columns)
    if (is_outside := ~is_on_sheet(cell_rows, cell_columns)).any():
        address = addresses[is_outside.argmax()].decode(errors="replace") or f"number {is_outside.argmax() + 1:,}"
        raise ValueError(f"cell {address:.20} is not on the sheet")
    return cell_rows, cell_columns


def _parse_formulas(formulas: Elements, cells: Elements) -> tuple[list[str], np.ndarray, dict[int, ArrayFormula]]:
    """Return each formula's text, the index of the formula that stores that text, and the array formulas by index."""
    types, has_text = formulas.get_attribute("t").to_tokens(), formulas.get_text().is_present
    texts, masters = np.full(len(types), "", object), np.arange(len(types))
    texts[has_text] = formulas[has_text].get_text().to_strings()
    texts[types == b"dataTable"] = "_xlfn.TABLE()"  # a what-if table, which Excel displays as a function of this name

    shared = np.flatnonzero(types == b"shared")
    group_ids, is_master = _parse_integers(formulas[shared].get_attribute("si").to_tokens()), has_text[shared]
    master_by_group = dict(zip(group_ids[is_master].tolist(), shared[is_master].tolist(), strict=True))
    if orphans := set(group_ids.tolist()) - master_by_group.keys():
        raise ValueError(f"the text of shared formula {min(orphans)} is missing")
    masters[shared[~is_master]] = [master_by_group[group_id] for group_id in group_ids[~is_master].tolist()]

    array_indices = np.flatnonzero((types == b"array") | (types == b"dataTable"))
    arrays = _parse_array_formulas(formulas[array_indices], cells[array_indices])
    return texts[masters].tolist(), masters, dict(zip(array_indices.tolist(), arrays, strict=True))


def _parse_array_formulas(formulas: Elements, cells: Elements) -> list[ArrayFormula]:
    first, last = parse_ranges(formulas.get_attribute("ref").to_strings())
    heights, widths = abs(last.rows - first.rows) + 1, abs(last.columns - first.columns) + 1
    if (heights * widths).sum() > MAX_ARRAY_RESULTS:
        raise PartTooLargeError(f"has array formulas that fill more than the limit of {MAX_ARRAY_RESULTS:,} cells")
    is_dynamic = cells.get_attribute("cm").is_present
    return list(map(ArrayFormula, heights.tolist(), widths.tolist(), is_dynamic.tolist(), strict=True))


def _parse_constants(
    cells: Elements, indices: np.ndarray, context: CellContext, coordinates: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, dict[int, CellValue]]:
    """Parse the cells at `indices`. Returns `SheetCells.numbers` and `SheetCells.other_values`."""
    numbers, constants = np.full(cells.size, np.nan), cells[indices]
    types, values = constants.get_attribute("t").to_tokens(), constants.get_child("v").get_text()
    is_numeric_type = (types == b"n") | (types == b"")
    numeric = np.flatnonzero(is_numeric_type & values.is_present)
    numbers[indices[numeric]] = parsed = values[numeric].to_tokens().astype(float)
    if not np.isfinite(parsed).all():
        index = indices[numeric[np.isfinite(parsed).argmin()]]
        raise ValueError(f"cell {format_cell(*(int(axis[index]) for axis in coordinates))} holds no finite number")
    other_values: dict[int, CellValue] = {}
    for cell_type in set(types[~is_numeric_type].tolist()):
        selected = indices[types == cell_type]
        parsed_values = _parse_non_numeric(cell_type.decode(), cells[selected], context)
        other_values.update(zip(selected.tolist(), parsed_values, strict=True))
    return numbers, other_values


def _parse_date_serial(text: str, uses_1904_dates: bool) -> float:
    """Return the serial number of an ISO 8601 date, time or duration. Spreadsheets have no time zone: it is dropped."""
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601, to_excel

    value: date | time | timedelta | None
    if text.startswith("P"):
        value = from_ISO8601(text)
    elif text.startswith("T") or text[2:3] == ":":
        value = time.fromisoformat(text)
    else:
        value = datetime.fromisoformat(text).replace(tzinfo=None)
    return float(to_excel(value, MAC_EPOCH if uses_1904_dates else WINDOWS_EPOCH))  # type: ignore[no-untyped-call]


def _parse_non_numeric(cell_type: str, cells: Elements, context: CellContext) -> list[CellValue]:
    """Return the values of `cells`, whose `t` attribute is `cell_type`."""
    if cell_type in ("inlineStr", "str"):
        tag = "is" if cell_type == "inlineStr" else "v"
        indices, values = cells.find_parents(tag), np.full(cells.size, None)
        items = cells[indices].get_child(tag)
        texts = items.join_texts(get_text_runs) if tag == "is" else items.get_text().to_strings()
        values[indices] = list(map(unescape_xstring, texts))
        return values.tolist()

    def parse_value(text: str, metadata_index: str) -> CellValue:
        match cell_type:
            case "s" if 0 <= int(text) < len(context.shared_strings):
                return context.shared_strings[int(text)]
            case "b":
                return text in ("1", "true")
            case "e":
                return context.rich_errors.get(metadata_index) or CellError(text)
            case "d":
                return _parse_date_serial(text, context.uses_1904_dates)
        raise ValueError(f"a cell of type {cell_type!r:.20} cannot hold {text!r:.20}")

    pairs = zip(cells.get_child("v").get_text().to_strings(), cells.get_attribute("vm").to_strings(), strict=True)
    return [parse_value(text.strip(), metadata_index) if text else None for text, metadata_index in pairs]
