"""`fill_down` on rows as spreadsheet programs save them."""

import pytest
from support import read_parts, write_book, write_parts

import cellnet
from cellnet.xlsx.fill_down import fill_down

PART = "xl/worksheets/sheet1.xml"
FIRST_ROW = '<row r="1"><c r="A1"><v>3</v></c><c r="B1"><f t="shared" si="0" ref="B1:B2">A1+ROW()</f></c></row>'
SECOND_ROW = '<row r="2"><c r="B2"><f t="shared" si="0"/></c></row>'


def fill_rows(rows):
    parts = read_parts(write_book("book.xlsx", {"A1": 1}, {"results": "S!$B$1:$B$2"}))
    head, _, rest = parts[PART].partition(b"<sheetData>")
    parts[PART] = head + f"<sheetData>{rows}</sheetData>".encode() + rest.partition(b"</sheetData>")[2]
    return fill_down(cellnet.load(write_parts("book.xlsx", parts)).document, "S", 2, 4, ["results"])


def test_fill_down_extends_shared_formulas_over_empty_rows():
    parts = fill_rows(FIRST_ROW + SECOND_ROW + '<row r="3"><c r="A3" s="0"/></row><row r="9" ht="30"/>')
    assert b'ref="B1:B4"' in parts[PART] and parts[PART].count(b'<row r="3"') == 1 and b'<row r="9"' in parts[PART]
    assert cellnet.load(write_parts("filled.xlsx", parts)).get("results").ravel().tolist() == [4, 2, 3, 4]


@pytest.mark.parametrize(
    "rows",
    [
        SECOND_ROW + '<row r="3"><c r="A3"><v>1</v></c></row>',
        '<row r="2"><c r="B2"><f t="shared" si="1" ref="B2:C2">A2</f></c><c r="C2"><f t="shared" si="1"/></c></row>',
    ],
)
def test_fill_down_refuses_later_content_and_a_shared_formula_that_starts_in_the_row(rows):
    assert fill_rows(FIRST_ROW + rows) is None
