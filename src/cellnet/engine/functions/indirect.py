"""ADDRESS and INDIRECT, which convert between references and text."""

import re
from functools import lru_cache

import numpy as np

from cellnet.engine.binding.tables import find_enclosing_tables, resolve_table_selector
from cellnet.engine.frame import EvaluationFrame
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Bool, Context, Int, Logical, Str, Text
from cellnet.engine.functions.references import to_cell_vector, to_computed_range
from cellnet.engine.signals import UnsupportedFormulaError, require_condition, require_uniform
from cellnet.engine.storage.keys import Areas, pack_key, unpack_key
from cellnet.engine.storage.ranges import Range
from cellnet.formula import tree
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS, format_column_letters
from cellnet.formula.parser import FormulaSyntaxError, parse_formula
from cellnet.formula.printer import format_corner, format_sheet_prefix
from cellnet.formula.values import CellError

_TRUE = np.ones((1, 1, 1, 1), bool)
_R1C1 = re.compile(r"(?:R(\[-?\d+\]|\d*))?(?:C(\[-?\d+\]|\d*))?", re.I)


@register_function("ADDRESS")
def format_address(
    row: Int, column: Int, anchor_mode: Int | None = None, is_a1: Bool | None = None, sheet: Str | None = None
) -> str:
    """`anchor_mode` 1 to 4 gives $A$1, A$1, $A1 and A1."""
    is_row_absolute, is_column_absolute = anchor_mode in (None, 1, 2), anchor_mode in (None, 1, 3)
    require_condition(anchor_mode in (None, 1, 2, 3, 4) and abs(row) <= MAX_ROWS and abs(column) <= MAX_COLUMNS)
    prefix = "!" if sheet == "" else format_sheet_prefix(sheet)
    if is_a1 is False:
        return f"{prefix}R{_format_r1c1_index(row, is_row_absolute)}C{_format_r1c1_index(column, is_column_absolute)}"
    require_condition(row > 0 and column > 0)
    return prefix + format_corner(tree.Corner(row, column, is_row_absolute, is_column_absolute))


def _format_r1c1_index(index: int, is_absolute: bool) -> str:
    if is_absolute:
        require_condition(index > 0)
        return str(index)
    return f"[{index}]" if index else ""


@register_function("INDIRECT", computes_references=True, reads_any_sheet=True)
def resolve_indirect_reference(text: Text, is_a1: Logical = _TRUE, *, context: Context) -> Range:
    texts, formula_keys = np.broadcast_arrays(to_cell_vector(text), context.frame.block.keys)
    is_a1_style, pairs = require_uniform(is_a1), zip(texts, formula_keys.tolist(), strict=True)
    areas = [_resolve_text(reference, is_a1_style, key, context.frame) for reference, key in pairs]
    require_condition(require_uniform(np.array([area is not None for area in areas])), CellError.REF)
    return to_computed_range(Areas(*np.array(areas).T))


@lru_cache(4096)
def _parse_reference(text: str) -> tree.Expr | None:
    try:
        return parse_formula(text)
    except FormulaSyntaxError:
        return None


def _resolve_text(text: str, is_a1: bool, formula_key: int, frame: EvaluationFrame) -> tuple[int, ...] | None:
    """Return the corner key, height and width of the range that `text` refers to, or None if it is invalid."""
    source, (sheet, _, _) = frame.source, unpack_key(formula_key)
    expr = _parse_reference(text if is_a1 else _from_r1c1(text, formula_key))
    if isinstance(expr, tree.Name):
        scope = sheet if expr.sheet is None else source.find_sheet_index(expr.sheet)
        definition = source.find_definition(expr.name, scope)
        expr = _parse_reference(definition) if definition else tree.TableReference(expr.name, "")
    if isinstance(expr, tree.TableReference):
        (index,) = find_enclosing_tables(source.document.tables, np.array([formula_key]))
        enclosing_table = source.document.tables[index] if index >= 0 else None
        table = source.find_table(expr.table) if expr.table else enclosing_table
        selection = table and resolve_table_selector(table, expr.selector, np.array([formula_key]))
        return tuple(int(field[0]) for field in selection[0]) if selection else None
    if not isinstance(expr, tree.Reference):
        return None
    if "[" in (expr.sheet or ""):
        raise UnsupportedFormulaError("refers to another workbook")
    if (sheet_index := sheet if expr.sheet is None else source.find_sheet_index(expr.sheet)) is None:
        return None
    area = expr.to_area("")
    return pack_key(sheet_index, area.top, area.left), *area.shape


def _from_r1c1(text: str, formula_key: int) -> str:
    """Convert an R1C1 reference to A1 style. Returns a defined name unchanged, and "" for an invalid reference."""
    sheet, separator, cells = text.rpartition("!")
    corners = []
    for corner in cells.split(":"):
        if not corner or not (match := _R1C1.fullmatch(corner)):
            return "" if re.search(r"\d$", cells) else text
        row, column = map(_parse_r1c1_index, match.groups(), unpack_key(formula_key)[1:], strict=True)
        if any(index is not None and index < 1 for index in (row, column)):
            return ""
        corners.append(f"{format_column_letters(column) if column else ''}{row or ''}")
    return f"{sheet}{separator}{corners[0]}:{corners[-1]}"


def _parse_r1c1_index(text: str | None, origin: int) -> int | None:
    """Parse an absolute index such as "3", or one relative to `origin` such as "[-1]" or ""."""
    if text is None:
        return None
    return int(text) if text.isdigit() else origin + int(text[1:-1] or 0)
