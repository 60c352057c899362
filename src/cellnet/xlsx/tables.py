"""Update a table's definition, and the formulas that refer to it, for constants in its header and totals rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from cellnet.formula.address import Area, parse_addresses
from cellnet.formula.rewriting import rewrite_selectors
from cellnet.formula.selectors import rename_selector_columns
from cellnet.formula.tree import TableReference
from cellnet.formula.values import CellValue
from cellnet.xlsx.document import Document, TableEntry
from cellnet.xlsx.normalization import parse_tree, serialize_tree
from cellnet.xlsx.strings import escape_xstring

# The formula elements of cells, conditional formats, data validations, defined names and table columns.
_FORMULA_TAGS = "f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula", "totalsRowFormula"


def rename_columns(document: Document, parts: dict[str, bytes], table: TableEntry, new_names: Sequence[str]) -> None:
    """Rename the columns in `parts`. Excel repairs a file in which a header cell differs from its `tableColumn`."""
    root = parse_tree(parts[table.part])
    for column, old_name, new_name in zip(root.iterfind("*/{*}tableColumn"), table.columns, new_names, strict=True):
        if new_name != old_name:
            column.set("name", _escape_attribute(new_name))
    parts[table.part] = serialize_tree(root)

    sheet_parts = [sheet.part for sheet in document.sheets if sheet.part]
    for part in document.part, *sheet_parts, *(entry.part for entry in document.tables):
        if b"[" in parts[part]:
            with document.package.open_part(part):
                root = parse_tree(parts[part])
            table_area = table.area if part == document.sheets[table.sheet].part else None
            is_changed = [
                _rename_in_formula(element, table, new_names, part == table.part or _is_in_area(element, table_area))
                for element in root.iter(*("{*}" + tag for tag in _FORMULA_TAGS))
                if "[" in (element.text or "")
            ]
            if any(is_changed):
                parts[part] = serialize_tree(root)


def replace_totals(parts: dict[str, bytes], table: TableEntry, values: Mapping[int, CellValue]) -> None:
    """`values` are by column index. Such a column no longer has a totals function; text becomes its label."""
    root = parse_tree(parts[table.part])
    for index, column in enumerate(root.findall("*/{*}tableColumn")):
        if index not in values:
            continue
        for name in "totalsRowFunction", "totalsRowLabel":
            column.attrib.pop(name, None)
        for formula in column.findall("{*}totalsRowFormula"):
            column.remove(formula)
        if isinstance(label := values[index], str):
            column.set("totalsRowLabel", _escape_attribute(label))
    parts[table.part] = serialize_tree(root)


def _rename_in_formula(element: Any, table: TableEntry, new_names: Sequence[str], is_in_table: bool) -> bool:
    """Returns whether the text changed. With `is_in_table`, a reference without a table name refers to `table`."""

    def get_selector(reference: TableReference) -> str:
        is_match = reference.table.lower() == table.name.lower() if reference.table else is_in_table
        return rename_selector_columns(reference.selector, table.columns, new_names) if is_match else reference.selector

    old_text = element.text
    element.text = rewrite_selectors(old_text, get_selector)
    return element.text != old_text


def _is_in_area(formula: Any, area: Area | None) -> bool:
    """A formula whose parent has no cell address is treated as inside `area`."""
    if area is None or (address := formula.getparent().get("r")) is None:
        return area is not None
    row, column = (int(axis[0]) for axis in parse_addresses([address])[:2])
    return area.contains(Area(area.sheet, row, column, row, column))


def _escape_attribute(text: str) -> str:
    return escape_xstring(text).replace("\n", "_x000a_").replace("\t", "_x0009_")
