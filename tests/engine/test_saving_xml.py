"""`save` patches the XML as text, so it is tested on equivalent serializations of one sheet."""

import re

import openpyxl
import pytest
from lxml import etree
from support import read_parts, write_book, write_parts

import cellnet

MAIN_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
SHEET_PART = "xl/worksheets/sheet1.xml"
EXTENSION = '<extLst><ext uri="kept"><o:c xmlns:o="urn:other" r="Z9"><o:v>1</o:v></o:c></ext></extLst>'
SHEET = (
    f'<worksheet xmlns="{MAIN_NAMESPACE}"><dimension ref="A1:E4"/><sheetData>'
    '<row r="1" spans="1:5" ht="30" customHeight="1">'
    '<c r="A1" s="0"><v>2</v></c>'
    '<c r="B1" t="str"><f t="shared" si="0" ref="B1:C1">IF(A1&lt;9,A1*2,"&gt;")</f><v>stale</v></c>'
    '<c r="C1"><f t="shared" si="0"/><v/></c>'
    '<c r="D1" t="inlineStr"><is><r><t>é</t></r><r><t>&amp;</t></r></is></c>'
    '<c r="E1"><f>D1&amp;"&lt;/c&gt;"</f></c>'
    '</row><row r="2"/><row r="4"><c r="A4"/><c r="C4" t="e"><f>C1&gt;1</f><v>#N/A</v></c></row>'
    "</sheetData></worksheet>"
)


def add_namespace_prefix(xml, tags=r"\w+"):
    return re.sub(rf"<(/?)({tags})(?=[ />])", r"<\1x:\2", xml).replace(
        " xmlns=", f' xmlns:x="{MAIN_NAMESPACE}" xmlns=', 1
    )


SERIALIZATIONS = {
    "default": SHEET,
    "prefixed": add_namespace_prefix(SHEET).replace(f' xmlns="{MAIN_NAMESPACE}"', ""),
    "partly prefixed": add_namespace_prefix(SHEET, "c|v"),
    "implicit addresses": re.sub(r' r="([A-E]1|A4|1|2)"', "", SHEET),
    "no row numbers": re.sub(r' r="\d"', "", SHEET),
    "address last": re.sub(r'<(c|row)( r="\w+")([^>/]*)', r"<\1\3\2", SHEET),
    "single quotes": re.sub(r'(\w+)="([^"<]*)"(?=[ />])', r"\1 = '\2'", SHEET),
    "indented": re.sub(r"(</?(?:row|c|sheetData)|<(?:f|v|is))\b([^>/]*)", r"\r\n\t<\1\2\n", SHEET).replace("<<", "<"),
    "comments": SHEET.replace("<c ", '<!-- <c r="A1"/></row> --><?note <row>?><c '),
    "cdata": SHEET.replace('D1&amp;"&lt;/c&gt;"', '<![CDATA[D1&"</c>"]]>'),
    "unescaped angle bracket": SHEET.replace("&gt;", ">").replace("<c ", '<c xmlns:o="urn:other" o:note="/>" '),
    "extensions": SHEET.replace("</c>", EXTENSION + "</c>").replace("</row>", EXTENSION + "</row>"),
    "byte order mark": SHEET.encode("utf-8-sig"),
    "utf-16": ('<?xml version="1.0" encoding="UTF-16"?>' + SHEET).encode("utf-16"),
    "latin-1": ('<?xml version="1.0" encoding="ISO-8859-1"?>' + SHEET).encode("latin-1"),
}


def save_with_edits(directory, sheet, edits):
    parts = read_parts(write_book(directory / "a.xlsx", {})) | {SHEET_PART: sheet}
    book = cellnet.load(write_parts(directory / "a.xlsx", parts))
    for reference, value in edits.items():
        book.set(reference, value)
    book.save(directory / "b.xlsx")
    return directory / "b.xlsx"


def read_cells(path, read_values):
    """Return each cell's type and value, or its formula. Checks the namespace and order of its child elements."""
    cells, root = {}, etree.fromstring(read_parts(path)[SHEET_PART])
    for cell in root.iterfind("sheetData/row/c", {None: MAIN_NAMESPACE}):
        tags = [etree.QName(child).localname for child in cell.iterchildren(f"{{{MAIN_NAMESPACE}}}*")]
        assert re.fullmatch("f?(v|is)?(extLst)?", "".join(tags)) and len(tags) == len(cell)
        for text in cell.iterfind("v" if read_values else "f", {None: MAIN_NAMESPACE}):
            cells[cell.get("r")] = (cell.get("t"), text.text) if read_values else text.text
    return cells


@pytest.mark.parametrize("serialization", SERIALIZATIONS)
def test_save_stores_values_for_each_serialization(working_directory, serialization):
    path = save_with_edits(
        working_directory,
        SERIALIZATIONS[serialization],
        {"A1": 3, "G1": -0.0, "B2": True, "A3": 1e-7, "B4": 0.1 + 0.2, "A9": 10},
    )
    assert list(read_cells(path, read_values=True).items()) == [
        ("A1", (None, "3")),
        ("B1", (None, "6")),
        ("C1", (None, "12")),
        ("E1", ("str", "é&</c>")),
        ("G1", (None, "0")),
        ("B2", ("b", "1")),
        ("A3", (None, "1e-07")),
        ("B4", (None, "0.30000000000000004")),
        ("C4", ("b", "1")),
        ("A9", (None, "10")),
    ]
    assert read_cells(path, read_values=False) == {
        "B1": 'IF(A1<9,A1*2,">")',
        "C1": None,
        "E1": 'D1&"</c>"',
        "C4": "C1>1",
    }
    xml = read_parts(path)[SHEET_PART]
    assert b"dimension" not in xml and b"spans" not in xml and re.search(rb"ht ?= ?.30", xml)
    assert xml.count(EXTENSION.encode()) == (8 if serialization == "extensions" else 0)


@pytest.mark.parametrize("serialization", SERIALIZATIONS)
def test_save_replaces_formulas_and_text_for_each_serialization(working_directory, serialization):
    path = save_with_edits(working_directory, SERIALIZATIONS[serialization], {"B1": 4, "D1": " <b> ", "C4": None})
    assert read_cells(path, read_values=False) == {"C1": 'IF(B1<9,B1*2,">")', "E1": 'D1&"</c>"'}
    assert cellnet.load(path).get("A1:E1").tolist() == [[2, 4, 8, " <b> ", " <b> </c>"]]
    assert "C4" not in read_cells(path, read_values=True)


@pytest.mark.parametrize("rows", ["<sheetData/>", "<sheetData></sheetData>"])
def test_save_adds_cells_to_empty_sheet(working_directory, rows):
    path = save_with_edits(
        working_directory, f'<worksheet xmlns="{MAIN_NAMESPACE}">{rows}</worksheet>', {"B2:C2": [1.5, "text"]}
    )
    assert list(openpyxl.load_workbook(path).active.values) == [(None, None, None), (None, 1.5, "text")]
