"""Serialize sheets as an .xlsx package. The engine adds the cached value of each formula afterwards.

openpyxl writes the package, the styles and everything except the cells, for which it is too slow.
"""

import datetime
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, Protocol

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.packaging.custom import StringProperty
from openpyxl.styles import Alignment, Border, Font, PatternFill, Protection, Side
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.worksheet.hyperlink import Hyperlink
from openpyxl.worksheet.protection import SheetProtection
from openpyxl.writer.excel import ExcelWriter

from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.decorations import add_decorations
from cellnet.compiler.worksheet.rows import POINTS_PER_PIXEL, RowSerializer
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.compiler.worksheet.styles import WHITE, Style
from cellnet.formula.address import MAX_COLUMNS, format_cell, format_column_letters
from cellnet.formula.printer import to_text
from cellnet.xlsx.strings import escape_xstring

_PIXELS_PER_CHARACTER, _MAX_COLUMN_WIDTH = 7, 255
_FIXED_TIMESTAMP = datetime.datetime(2000, 1, 1)  # the same spec gives the same bytes
_SHEET_DATA = re.compile(rb"(?<=<sheetData>).*(?=</sheetData>)", re.DOTALL)

# openpyxl is slow to construct style objects and to compare equal ones, but it recognizes an identical one at once.
_create_font, _create_fill, _create_alignment = cache(Font), cache(PatternFill), cache(Alignment)
_create_side, _create_border, _create_protection = cache(Side), cache(Border), cache(Protection)


class WorkbookContent(Protocol):
    sheets: dict[str, Sheet]
    defined_names: dict[str, Cells]


def write_workbook(content: WorkbookContent, title: str, properties: Mapping[str, str]) -> bytes:
    """Return an uncompressed .xlsx package, with `properties` as its custom document properties."""
    workbook: Any = Workbook()
    workbook.properties.creator, workbook.properties.title = "cellnet", escape_xstring(title)
    workbook.properties.created = workbook.properties.modified = _FIXED_TIMESTAMP
    for name, value in properties.items():
        workbook.custom_doc_props.append(StringProperty(name=name, value=value))
    for name, cells in content.defined_names.items():
        workbook.defined_names[name] = DefinedName(name, attr_text=to_text(cells.reference))
    register_style = cache(partial(_register_style, workbook.active))
    workbook.remove(workbook.active)
    serializers = {sheet.name: RowSerializer(sheet, register_style) for sheet in content.sheets.values()}
    for sheet in content.sheets.values():
        worksheet = workbook.create_sheet(sheet.name)
        for corner in (1, 1), serializers[sheet.name].extent:  # openpyxl derives <dimension> from its own cells
            worksheet.cell(*corner)
        for position, target in sheet.links.items():
            worksheet.cell(*position).hyperlink = Hyperlink(ref="", location=str(target.area))
        _set_geometry(worksheet, sheet)
        add_decorations(worksheet, sheet)
    buffer = io.BytesIO()  # uncompressed, because the engine reads it next
    _PackageWriter(workbook, zipfile.ZipFile(buffer, "w"), list(serializers.values())).save()
    return buffer.getvalue()


class _PackageWriter(ExcelWriter):
    """Inserts the serialized rows into each sheet. It works in memory, whereas openpyxl uses temporary files."""

    def __init__(self, workbook: Any, archive: zipfile.ZipFile, serializers: Sequence[RowSerializer]) -> None:
        super().__init__(workbook, archive)
        self._zip, self._serializers = archive, iter(serializers)

    def write_worksheet(self, ws: Any) -> None:
        writer = WorksheetWriter(ws, io.BytesIO())
        writer.write()
        ws._drawing, ws._rels = SpreadsheetDrawing(), writer._rels  # type: ignore[attr-defined]
        ws._drawing.charts = ws._charts
        self.manifest.append(ws)
        head, tail = _SHEET_DATA.split(writer.read())
        with self._zip.open(ws.path[1:], "w", force_zip64=True) as part:
            part.writelines(chain([head], next(self._serializers).serialize_rows(), [tail]))


def _set_geometry(worksheet: Any, sheet: Sheet) -> None:
    worksheet.sheet_view.showGridLines = False
    worksheet.sheet_view.zoomScale = sheet.zoom
    worksheet.sheet_format.defaultColWidth = sheet.column_width / _PIXELS_PER_CHARACTER
    worksheet.sheet_format.defaultRowHeight = sheet.row_height * POINTS_PER_PIXEL
    worksheet.sheet_format.customHeight = True
    _set_column_dimensions(worksheet, sheet)
    if any(sheet.frozen_panes):
        worksheet.freeze_panes = format_cell(sheet.frozen_panes[0] + 1, sheet.frozen_panes[1] + 1)
    for selection in worksheet.sheet_view.selection:  # in A1, the cursor would overlap the title
        selection.activeCell = selection.sqref = format_cell(FIRST_CONTENT_ROW - 1, 1)
    if sheet.is_locked:  # no password: the protection is against accidental edits only
        worksheet.protection = SheetProtection(sheet=True, formatColumns=False, formatRows=False)
    worksheet.page_setup.orientation = "landscape"
    if sheet.is_one_page:
        worksheet.sheet_properties.pageSetUpPr.fitToPage = True
        worksheet.page_margins.left = worksheet.page_margins.right = 0.4


def _set_column_dimensions(worksheet: Any, sheet: Sheet) -> None:
    grouped = {column for first, last in sheet.column_groups for column in range(first, last + 1)}
    folded = range(sheet.collapsed_columns[0], sheet.collapsed_columns[1] + 1) if sheet.collapsed_columns else ()
    button_columns = (
        [sheet.collapsed_columns[1] + 1] if sheet.collapsed_columns and sheet.collapsed_columns[1] < MAX_COLUMNS else []
    )
    for column in sorted({*grouped, *folded, *button_columns, *sheet.widths, *sheet.hidden_columns}):
        dimension = worksheet.column_dimensions[format_column_letters(column)]
        dimension.width = min(sheet.widths.get(column, sheet.column_width) / _PIXELS_PER_CHARACTER, _MAX_COLUMN_WIDTH)
        dimension.outlineLevel = (column in grouped) + (column in folded)
        dimension.hidden = column in folded or column in sheet.hidden_columns
        dimension.collapsed = column in button_columns
    # openpyxl computes max_outline only after it has written it.
    levels = [dimension.outlineLevel for dimension in worksheet.column_dimensions.values()]
    worksheet.column_dimensions.max_outline = max(levels, default=0) or None


def _register_style(worksheet: Any, style: Style) -> int:
    cell = Cell(worksheet, 1, 1)
    underline: Any = "single" if style.underline else None
    cell.font = _create_font(style.font, style.size, style.bold, underline=underline, color="FF" + style.color)
    cell.alignment = _create_alignment(style.align, "center", wrap_text=style.wrap, shrink_to_fit=style.shrink)
    cell.number_format, cell.protection = style.number_format, _create_protection(locked=not style.is_editable)
    if style.fill:
        cell.fill = _create_fill("solid", "FF" + style.fill)
    border = _create_side("thin", "FF" + style.outline) if style.outline else _create_side()
    bottom = _create_side("thick", "FF" + WHITE) if style.has_separator else border
    if style.bottom_edge_color:
        bottom = _create_side("thin", "FF" + style.bottom_edge_color)
    right = _create_side("thin", "FF" + style.right_edge_color) if style.right_edge_color else border
    cell.border = _create_border(border, right, border, bottom, _create_side())
    return cell.style_id
