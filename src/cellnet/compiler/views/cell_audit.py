"""The Audit sheet: a copy and a comparison of each constant and formula that the prediction depends on.

Formulas are compared as text, so an edit shows even if the present input does not reach it. FORMULATEXT is in the
application's language, so the copy is a formula too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import CONSTANT_STYLE
from cellnet.compiler.views.shapes import write_caption, write_column_headers
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.limits import MAX_FORMULA_LENGTH
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Content, Sheet, format_formula
from cellnet.formula.address import format_cell
from cellnet.formula.parser import parse_formula
from cellnet.formula.tree import Expr, Reference, map_leaves

_PROBE_COLUMN = 5
_SHEET_PREFIX = 'SUBSTITUTE(MID(FORMULATEXT(probe),2,99),"$A$1","")'
_IS_SAME_TEXT = f'IFERROR(IF(EXACT(FORMULATEXT(cell),SUBSTITUTE(FORMULATEXT(copy),{_SHEET_PREFIX},"")),1,0),0)'
_IS_SAME_VALUE = "IFERROR(IF(cell=copy,1,0),IF(ISERROR(cell)=ISERROR(copy),1,0))"
_COMPARISONS = {
    "formula": f"IF(readable=1,{_IS_SAME_TEXT},{_IS_SAME_VALUE})",
    "text": "IFERROR(IF(EXACT(cell,copy),1,0),0)",
    "boolean": "IFERROR(IF(cell=copy,COUNTA(cell),0),0)",
    "number": "IF(ISNUMBER(cell),IF(ABS(cell-copy)<=1E-13*ABS(copy),1,0),0)",  # Calc saves 15 digits
}


class AuditedCell(NamedTuple):
    sheet: str
    kind: str  # a key of _COMPARISONS
    row: int
    column: int
    value: Any  # a constant, or a formula whose references all name their sheet


def list_cells(sheet: Sheet, is_included: Callable[[Content], bool]) -> Iterator[AuditedCell]:
    """Yield the compiled cells below the sheet's title, in the contents for which `is_included` holds."""
    for content in sheet.contents:
        if content.style.is_editable or content.cells.area.top < FIRST_CONTENT_ROW or not is_included(content):
            continue
        rows, columns = content.cells.rows.ravel().tolist(), content.cells.columns.ravel().tolist()
        for row, column, value in zip(rows, columns, content.values, strict=True):
            if content.is_formula:
                yield AuditedCell(sheet.name, "formula", row, column, _qualify_references(value, sheet.name))
            elif value not in (None, ""):
                kind = "text" if isinstance(value, str) else "boolean" if isinstance(value, bool) else "number"
                yield AuditedCell(sheet.name, kind, row, column, value)


def is_copyable(cells: Sequence[AuditedCell]) -> bool:
    """Return False if the sheet prefixes make a formula longer than Excel allows."""
    return all(len(cell.value) <= MAX_FORMULA_LENGTH for cell in cells if cell.kind == "formula")


def _qualify_references(formula: str, sheet_name: str) -> str:
    def qualify_leaf(leaf: Expr) -> Expr:
        return leaf._replace(sheet=leaf.sheet or sheet_name) if isinstance(leaf, Reference) else leaf

    return format_formula(map_leaves(parse_formula(formula[1:]), qualify_leaf))


class CellAudit:
    def __init__(self, layout: Layout) -> None:
        self._translate = layout.translate
        self.sheet = sheet = layout.add_sheet("audit", 76)
        sheet.set_widths(1, [150, 260, 76, 24, 260, 130])
        sheet.frozen_panes = FIRST_CONTENT_ROW, 0
        write_column_headers(
            sheet, FIRST_CONTENT_ROW, 1, [self._translate(f"audit.{key}") for key in ("cell", "copy", "same")]
        )
        write_column_headers(
            sheet, FIRST_CONTENT_ROW, _PROBE_COLUMN, [self._translate(f"audit.{key}") for key in ("probe", "readable")]
        )
        self._next_row = FIRST_CONTENT_ROW + 1
        self._probes: dict[str, Cells] = {}

    def add_section(self, title: str, cells: Sequence[AuditedCell]) -> tuple[Cells, Cells]:
        """Add a row for each of `cells`. Returns the column of their addresses, and the column of their marks."""
        sheet, blocks = self.sheet, defaultdict(list)
        for cell in cells:
            blocks[cell.sheet, cell.kind].append(cell)
        write_caption(sheet, self._next_row, 1, title)
        locations = sheet.get_column_range(self._next_row + 1, 1, len(cells))
        self._next_row += 1
        for block in blocks.values():
            self._add_block(block)
        return locations, locations.shift_by(column_offset=2)

    def _add_block(self, cells: Sequence[AuditedCell]) -> None:
        """All `cells` have the same sheet and kind."""
        sheet, (sheet_name, kind, *_) = self.sheet, cells[0]
        locations = sheet.get_column_range(self._next_row, 1, len(cells))
        self._next_row += len(cells)
        sheet.write_values(
            locations, [f"{sheet_name}!{format_cell(cell.row, cell.column)}" for cell in cells], styles.TEXT
        )
        copies, values = locations.shift_by(column_offset=1), [cell.value for cell in cells]
        originals = Cells.from_indices(
            sheet_name, np.array([cell.row for cell in cells]), np.array([cell.column for cell in cells])
        )
        arguments = {"cell": originals, "copy": copies}
        if kind == "formula":
            sheet.write_formula_texts(copies, values, styles.GENERAL)
            probe = self._get_probe(sheet_name)
            arguments |= {"probe": probe, "readable": probe.shift_by(column_offset=1)}
        else:
            sheet.write_values(copies, values, CONSTANT_STYLE)
        sheet.write_formula(locations.shift_by(column_offset=2), _COMPARISONS[kind], styles.CHECK_MARK, **arguments)

    def _get_probe(self, sheet_name: str) -> Cells:
        """Return a cell that refers to the sheet's A1. Its formula text shows how the application quotes the name.

        The cell beside it is 0 without FORMULATEXT or in R1C1 style. Then values are compared instead of texts.
        """
        if sheet_name not in self._probes:
            probe = self._probes[sheet_name] = self.sheet.get_cell(
                FIRST_CONTENT_ROW + 1 + len(self._probes), _PROBE_COLUMN
            )
            self.sheet.write_formula_texts(
                probe, [format_formula(Cells.from_indices(sheet_name, 1, 1).reference)], styles.GENERAL
            )
            is_readable = 'IFERROR(IF(RIGHT(FORMULATEXT(probe),4)="$A$1",1,0),0)'
            self.sheet.write_formula(probe.shift_by(column_offset=1), is_readable, styles.INTEGER, probe=probe)
        return self._probes[sheet_name]
