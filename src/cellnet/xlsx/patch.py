"""Write values into a workbook's parts, preserving all other content."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple
from xml.sax.saxutils import escape as escape_markup

import numpy as np

from cellnet.formula.values import CellValue
from cellnet.xlsx.cell_xml import serialize_values
from cellnet.xlsx.document import Document
from cellnet.xlsx.markup import Leaf, SheetMarkup, add_prefix, remove_attributes
from cellnet.xlsx.normalization import parse_tree, serialize_tree
from cellnet.xlsx.package import get_relationships_part

type Position = tuple[int, int]


class CellUpdates(NamedTuple):
    """Values and their cells, in row-major order."""

    rows: np.ndarray
    columns: np.ndarray
    values: Sequence[CellValue]

    def iterate_rows(self) -> Iterator[tuple[int, list[int], Sequence[CellValue]]]:
        """Yield each row number with its columns and values."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=0)).tolist()
        for row, (start, end) in zip(self.rows[starts].tolist(), pairwise([*starts, None]), strict=True):
            yield row, self.columns[start:end].tolist(), self.values[start:end]


class SheetChanges(NamedTuple):
    constants: CellUpdates  # they replace the cells' values and formulas
    results: CellUpdates  # the cached values of formulas; None removes one
    spills: Mapping[Position, str]  # the new spill range of each dynamic array
    unshared_formulas: Mapping[Position, str]  # the text for each cell whose shared formula loses its master cell


def patch_workbook(
    document: Document, changes: Mapping[int, SheetChanges], has_missing_values: bool
) -> dict[str, bytes]:
    """Return the workbook's parts with `changes`, which are keyed by sheet index, applied."""
    parts = document.package.read_parts()
    has_removed_formulas = False
    for index, (constants, results, spills, unshared_formulas) in changes.items():
        part = document.sheets[index].part
        if part is None or not (constants.values or results.values):
            continue
        with document.package.open_part(part):
            sheet = SheetMarkup(parts[part])
            _write_values(sheet, results, are_results=True)
            _edit_formulas(sheet, spills, _set_spill_range)
            _edit_formulas(sheet, unshared_formulas, _unshare_formula)
            has_removed_formulas |= _remove_formulas(sheet, constants)
            _write_values(sheet, constants, are_results=False)
        if constants.values or spills:
            sheet.remove_dimension()
        parts[part] = bytes(sheet)
    if has_missing_values:
        _request_full_calculation(document, parts)
    if has_removed_formulas:
        _drop_calculation_chain(document, parts)
    return parts


def _write_values(sheet: SheetMarkup, updates: CellUpdates, are_results: bool) -> None:
    for row, columns, values in updates.iterate_rows():
        with sheet.edit_row(row) as (cells, create_cell):
            for column, cell_type, value in zip(columns, *serialize_values(values, are_results), strict=True):
                prefix, attributes, formula, _, extensions = cells.get(column) or create_cell(column)
                value = add_prefix(value, prefix) if prefix else value
                cells[column] = prefix, remove_attributes(attributes, "t", "vm") + cell_type, formula, value, extensions


def _edit_formulas(sheet: SheetMarkup, texts: Mapping[Position, str], edit: Callable[[Leaf, str], Leaf]) -> None:
    """Replace the `f` element of each cell in `texts` with `edit(element, text)`."""
    for row, positions in groupby(sorted(texts), itemgetter(0)):
        with sheet.edit_row(row) as (cells, _):
            for column in map(itemgetter(1), positions):
                prefix, attributes, formula, value, extensions = cells[column]
                formula = str(edit(Leaf.from_markup(formula), texts[row, column]))
                cells[column] = prefix, attributes, formula, value, extensions


def _set_spill_range(formula: Leaf, spill_range: str) -> Leaf:
    return formula._replace(attributes=remove_attributes(formula.attributes, "ref") + f' ref="{spill_range}"')


def _unshare_formula(formula: Leaf, text: str) -> Leaf:
    attributes = remove_attributes(formula.attributes, "t", "si", "ref")
    return Leaf(formula.name, attributes, escape_markup(text, {"\r": "&#13;"}))


def _remove_formulas(sheet: SheetMarkup, constants: CellUpdates) -> bool:
    """Remove the formulas from the cells of `constants`. Returns whether there were any."""
    has_removed = False
    for row, columns, _values in constants.iterate_rows():
        with sheet.edit_row(row) as (cells, _):
            for column in cells.keys() & columns:
                prefix, attributes, formula, value, extensions = cells[column]
                if formula:
                    cells[column] = prefix, remove_attributes(attributes, "cm"), "", value, extensions
                    has_removed = True
    return has_removed


def _request_full_calculation(document: Document, parts: dict[str, bytes]) -> None:
    """Excel does not recalculate a file that it calculated itself, so a formula without a value would stay empty."""
    root = parse_tree(parts[document.part])
    for settings in root.iterfind("{*}calcPr"):
        settings.set("fullCalcOnLoad", "1")
    parts[document.part] = serialize_tree(root)


def _drop_calculation_chain(document: Document, parts: dict[str, bytes]) -> None:
    """Excel repairs a file whose chain lists a cell without a formula, and rebuilds a missing chain."""
    for chain in document.package.find_related_parts(document.part, "calcChain"):
        parts.pop(chain, None)
        for part in "[Content_Types].xml", get_relationships_part(document.part):
            with document.package.open_part(part):
                root = parse_tree(parts[part])
            for entry in list(root):
                if entry.get("PartName") == "/" + chain or entry.get("Type", "").endswith("/calcChain"):
                    root.remove(entry)
            parts[part] = serialize_tree(root)
