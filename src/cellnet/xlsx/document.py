"""The workbook-level parts: sheets, defined names, tables, shared strings and custom properties."""

from functools import cached_property
from typing import NamedTuple

from cellnet.errors import CellnetError
from cellnet.formula.address import Area, parse_ranges
from cellnet.formula.values import CellError
from cellnet.xlsx.cells import CellContext, SheetCells, parse_cells
from cellnet.xlsx.package import Package
from cellnet.xlsx.strings import read_rich_text, unescape_xstring

_EMPTY_SHEET = b"<worksheet></worksheet>"


class SheetEntry(NamedTuple):
    name: str
    part: str | None  # None for a chart sheet, which has no cells


class DefinedName(NamedTuple):
    name: str
    sheet: int | None  # the index of the sheet that is its scope, or None for the workbook
    formula: str


class TableEntry(NamedTuple):
    name: str
    sheet: int
    header_row_count: int
    totals_row_count: int
    columns: list[str]
    is_filtered: bool
    area: Area  # including the header and totals rows
    part: str


class Document:
    """An .xlsx file in memory, whose parts are parsed on demand. `name` identifies it in error messages."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.package = Package(content, name)
        self.part = next(iter(self.package.find_related_parts("", "officeDocument")), "")
        if not self.part.endswith(".xml"):
            raise CellnetError(f"{name} is not an .xlsx workbook", "save it in the Excel Workbook format")
        links = self.package.read_relationships(self.part)
        parts = {link.id: link.part if link.kind == "worksheet" else None for link in links} | {"": None}
        self.has_macros = any(link.kind == "vbaProject" for link in links)
        with self.package.open_xml(self.part) as root:
            self.sheets = [_parse_sheet_entry(sheet.attrib, parts) for sheet in root.iterfind("{*}sheets/{*}sheet")]
            self.names: list[DefinedName] = []
            for entry in root.iterfind("{*}definedNames/{*}definedName"):
                scope = int(entry.attrib["localSheetId"]) if "localSheetId" in entry.attrib else None
                self.names.append(DefinedName(entry.attrib["name"], scope, entry.text or ""))
            calculation, options = root.findall("{*}calcPr"), root.findall("{*}workbookPr")
            self.uses_displayed_precision = any(entry.get("fullPrecision") in ("0", "false") for entry in calculation)
            self.uses_1904_dates = any(entry.get("date1904") in ("1", "true") for entry in options)
        if not self.sheets:
            raise CellnetError(f"{name} is not an .xlsx workbook: it has no sheets")

    def read_cells(self, sheet: int) -> SheetCells:
        """Parse the worksheet at the index `sheet`."""
        if (part := self.sheets[sheet].part) is None:
            return parse_cells(_EMPTY_SHEET, CellContext([], {}, self.uses_1904_dates))
        with self.package.open_part(part) as read:
            return parse_cells(read(), CellContext(self._shared_strings, self._rich_errors, self.uses_1904_dates))

    @cached_property
    def properties(self) -> dict[str, str]:
        """The custom document properties, which Excel and LibreOffice preserve when they save."""
        properties: dict[str, str] = {}
        for part in self.package.find_related_parts("", "custom-properties"):
            with self.package.open_xml(part) as root:
                properties |= {entry.attrib["name"]: entry[0].text or "" for entry in root if len(entry)}
        return properties

    @cached_property
    def tables(self) -> list[TableEntry]:
        tables = []
        for index, sheet in enumerate(self.sheets):
            for part in self.package.find_related_parts(sheet.part, "table") if sheet.part else ():
                tables.append(self._read_table(index, part))
        return tables

    def _read_table(self, sheet: int, part: str) -> TableEntry:
        with self.package.open_xml(part) as root:
            first, last = parse_ranges([root.attrib["ref"]])
            top, bottom = sorted([first.rows.item(), last.rows.item()])
            left, right = sorted([first.columns.item(), last.columns.item()])
            return TableEntry(
                name=root.attrib["displayName"],
                sheet=sheet,
                header_row_count=int(root.get("headerRowCount", 1)),
                totals_row_count=int(root.get("totalsRowCount", 0)),
                columns=[unescape_xstring(column.attrib["name"]) for column in root.iterfind("*/{*}tableColumn")],
                is_filtered=root.find("*/{*}filterColumn") is not None,
                area=Area(self.sheets[sheet].name, top, left, bottom, right),
                part=part,
            )

    @cached_property
    def _rich_errors(self) -> dict[str, CellError]:
        """Errors by `vm` index. Those such as #SPILL! are stored as #VALUE!, with the actual code in a rich value."""
        kinds = "sheetMetadata", "rdRichValue", "rdRichValueStructure"
        parts = [part for kind in kinds for part in self.package.find_related_parts(self.part, kind)]
        if len(parts) != len(kinds):
            return {}
        open_xml = self.package.open_xml
        with open_xml(parts[0]) as metadata, open_xml(parts[1]) as values, open_xml(parts[2]) as structures:
            value_indices = [int(entry.attrib["i"]) for entry in metadata.iterfind(".//{*}rvb")]
            errors: dict[str, CellError] = {}
            for index, record in enumerate(metadata.iterfind("{*}valueMetadata/{*}bk/{*}rc"), 1):
                value = values[value_indices[int(record.attrib["v"])]]
                keys = [key.get("n") for key in structures[int(value.attrib["s"])]]
                if "errorType" in keys and (code := int(value[keys.index("errorType")].text or 0)) < len(CellError):
                    errors[str(index)] = list(CellError)[code]
            return errors

    @cached_property
    def _shared_strings(self) -> list[str]:
        strings: list[str] = []
        for part in self.package.find_related_parts(self.part, "sharedStrings"):
            with self.package.open_xml(part) as root:
                strings += map(read_rich_text, root.iterfind("{*}si"))
        return strings


def _parse_sheet_entry(attributes: dict[str, str], parts_by_id: dict[str, str | None]) -> SheetEntry:
    name, ids = unescape_xstring(attributes["name"]), [attributes[key] for key in attributes if key.endswith("}id")]
    if not ids or ids[0] not in parts_by_id:
        raise ValueError(f"the sheet `{name}` is not in this file")
    return SheetEntry(name, parts_by_id[ids[0]])
