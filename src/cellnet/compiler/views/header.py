"""The header of every sheet: its title, links to other sheets, the color legend and a note."""

import unicodedata

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Sheet

_MAX_LINKS = 11
_CURRENT_SHEET_STYLE = styles.HEADER.replace(wrap=False, shrink=True)


def estimate_text_width(text: str) -> int:
    """Return the approximate width of a label in pixels, including its margins."""
    return 14 + sum(14 if unicodedata.east_asian_width(character) in "WF" else 6 for character in text)


def write_sheet_headers(layout: Layout) -> None:
    """Write the header of each sheet. It links to the first sheet, the nearest sheets and the last sheet."""
    sheets = list(layout.sheets.values())
    for index, sheet in enumerate(sheets):
        start = min(max(index - _MAX_LINKS // 2, 1), max(len(sheets) - _MAX_LINKS + 1, 1))
        neighbors = sheets[start : min(start + _MAX_LINKS - 2, len(sheets) - 1)]
        _write_header(layout, sheet, [sheets[0], *neighbors, sheets[-1]])


def _write_header(layout: Layout, sheet: Sheet, link_targets: list[Sheet]) -> None:
    sheet.heights |= {1: 30, 2: 20, 3: 22, 4: 6}
    sheet.write_values(sheet.get_cell(1, 1), sheet.title, styles.TITLE)
    sheet.write_values(sheet.get_cell(3, 1), sheet.note, styles.NOTE)
    column = 1

    def allocate_box(text: str) -> Cells:
        nonlocal column
        width = sheet.count_columns(column, estimate_text_width(text) - 4)
        column += width
        return sheet.merge_box(2, column - width, width=width)

    for target in link_targets:
        if target is sheet:
            sheet.write_values(allocate_box(target.name), target.name, _CURRENT_SHEET_STYLE)
        else:
            sheet.write_link(allocate_box(target.name), target.name, target.get_cell(1, 1), styles.LINK)
    column += sheet.count_columns(column, 12)
    for key, style in ("input", styles.INPUT), ("weight", styles.WEIGHT), ("formula", styles.FORMULA):
        text = layout.translate(f"legend.{key}")
        legend_style = style.replace(size=9, color=styles.MUTED_COLOR, number_format="General", is_editable=False)
        sheet.write_values(allocate_box(text), text, legend_style)
