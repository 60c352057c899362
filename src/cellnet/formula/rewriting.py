"""Rewrite the references in a formula's text. Other tokens and whitespace are preserved."""

from collections.abc import Callable

from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS
from cellnet.formula.parser import parse_corners, tokenize_formula
from cellnet.formula.printer import format_corner
from cellnet.formula.tree import Corner, TableReference


def shift_references(formula: str, row_offset: int, column_offset: int) -> str:
    """Return the text of a shared formula in the cell at these offsets. References wrap around the sheet's edges."""

    def shift_corner(corner: Corner) -> Corner:
        row, column = corner.row, corner.column
        if row is not None and not corner.row_fixed:
            row = (row - 1 + row_offset) % MAX_ROWS + 1
        if column is not None and not corner.column_fixed:
            column = (column - 1 + column_offset) % MAX_COLUMNS + 1
        return corner._replace(row=row, column=column)

    if row_offset == column_offset == 0:
        return formula
    for terminal, text, start in reversed(tokenize_formula(formula)):
        if terminal in ("CELLS", "ROWS", "COLUMNS") and (corners := parse_corners(text)):
            shifted = ":".join(format_corner(shift_corner(corner)) for corner in corners)
            formula = formula[:start] + shifted + formula[start + len(text) :]
    return formula


def rewrite_selectors(formula: str, get_selector: Callable[[TableReference], str]) -> str:
    """Replace the selector of each structured reference, except in references to another workbook."""
    tokens = tokenize_formula(formula)
    external_starts = {start + len(text) for terminal, text, start in tokens if terminal == "SHEET" and "[" in text}
    for terminal, text, start in reversed(tokens):
        if terminal == "TABLE" and start not in external_starts:
            table, _, selector = text[:-1].partition("[")
            rewritten = f"{table}[{get_selector(TableReference(table or None, selector))}]"
            formula = formula[:start] + rewritten + formula[start + len(text) :]
    return formula
