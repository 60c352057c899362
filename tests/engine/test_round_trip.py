"""After any `set` and `save`, a reloaded workbook equals the one in memory, and other cells are unchanged."""

from contextlib import suppress
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl.styles import Protection
from openpyxl.worksheet.table import Table
from support import read_parts, write_book, write_book_with_row_xml, write_parts

import cellnet
from cellnet import CellError, CellnetError

# A formula, and its text one row down and one column to the right.
SHIFTED_FORMULAS = {
    "SUM(A1:OFFSET(A1,1,0))": "SUM(B2:OFFSET(B2,1,0))",
    "SUM(S!A1:S!A2)": "SUM(S!B2:S!B3)",
    "IFERROR(S!#REF!,A1)": "IFERROR(S!#REF!,B2)",
    "SUM(A1:INDEX(A:A,3))": "SUM(B2:INDEX(B:B,3))",
    "SUM($A1:A$2) + $A$1*1.50": "SUM($A2:B$2) + $A$1*1.50",
    "COUNT(20:$21,$A:A)": "COUNT(21:$21,$A:B)",
    '"A1<&""B2"&\'S\'!A1&LOG10(A2)': '"A1<&""B2"&\'S\'!B2&LOG10(B3)',
    "SUM(A1:A3 A2:B2,{1,2},1E1)": "SUM(B2:B4 B3:C3,{1,2},1E1)",
    "IFERROR(ZZZ1+T[[#Data],[Q1]],A1)": "IFERROR(ZZZ1+T[[#Data],[Q1]],B2)",
    "SUM(A1,XFD1048576)": "SUM(B2,A1)",
}


def build_shared_cell(address, formula):
    content = f' ref="E1:F3" ca="1">{escape(formula)}</f>' if address == "E1" else ' ca="1"/>'
    return f'<c r="{address}"><f t="shared" si="0"{content}</c>'


def build_rows(formula):
    """Return XML with numbers in A1:B3, `formula` shared by E1:F3, an array in G1:G2 and a dynamic array in H1:H2."""
    arrays = {
        1: '<c r="G1"><f t="array" ref="G1:G2">A1:A2*2</f></c>'
        '<c r="H1" cm="1"><f t="array" ref="H1:H2">_xlfn.SEQUENCE(A2)</f></c>',
        2: '<c r="G2"><v>0</v></c><c r="H2"><v>0</v></c>',
        3: '<c r="H3"><v>7</v></c>',
    }
    return "".join(
        f'<row r="{row}"><c r="A{row}"><v>{row}</v></c><c r="B{row}"><v>{10 * row}</v></c>'
        f"{build_shared_cell(f'E{row}', formula)}{build_shared_cell(f'F{row}', formula)}{arrays[row]}</row>"
        for row in (1, 2, 3)
    )


def get_typed_values(book):
    return [(type(value), value) for value in book.get("S!A1:J9").astype(object).flat]


@pytest.mark.parametrize(("formula", "expected"), SHIFTED_FORMULAS.items())
def test_save_unshares_formulas_after_master_cell_edit(working_directory, formula, expected):
    book = cellnet.load(write_book_with_row_xml(working_directory / "a.xlsx", build_rows(formula)))
    book.set("E1", 0)
    book.save("b.xlsx")
    assert openpyxl.load_workbook("b.xlsx").active["F2"].value == "=" + expected
    assert read_parts("b.xlsx")["xl/worksheets/sheet1.xml"].count(b'<f ca="1">') == 5


def test_formulatext_shifts_shared_formula(working_directory):
    rows = build_rows("SUM(S!A1:S!A2)") + '<row r="4"><c r="A4"><f>_xlfn.FORMULATEXT(F2)</f></c></row>'
    assert cellnet.load(write_book_with_row_xml(working_directory / "a.xlsx", rows)).get("A4") == "=SUM(S!B2:S!B3)"


REFERENCES = st.sampled_from("A1 A2 B2 E1 E1:F1 F2 E1:E3 G1 G1:G2 H1 H2 H3 H4 J5 A7 B7 A7:B7 A8 B9".split())
VALUES = st.sampled_from([None, 0, 1, 3, 4, 0.1, True, "", " a\r\n", "=A1", "[x]#'", "_x0041_", "<é>", CellError.NA])
EDITS = st.lists(st.tuples(REFERENCES, VALUES, st.booleans()), min_size=1, max_size=5)


@pytest.mark.slow
@settings(max_examples=80)
@given(st.sampled_from(list(SHIFTED_FORMULAS)), EDITS)
@example("SUM(S!A1:S!A2)", [("H3", None, False), ("A2", 3, True), ("J5", 1, True), ("A2", 1, False)])
def test_reloaded_book_equals_book_in_memory(working_directory, formula, edits):
    template = openpyxl.load_workbook(write_book(working_directory / "a.xlsx", {"A7": "x", "B7": "y"}))
    template.active.add_table(Table(displayName="U", ref="A7:B9", totalsRowCount=1))
    template.save("a.xlsx")
    table_rows = (
        '<row r="7"><c r="A7" t="inlineStr"><is><t>x</t></is></c><c r="B7" t="inlineStr"><is><t>y</t></is></c>'
        '<c r="D7"><f>SUM(U[x],U[[#All],[x]:[y]])&amp;U[[#Headers],y]</f></c></row>'
        '<row r="8"><c r="A8"><v>4</v></c><c r="B8"><f>U[[#This Row],[x]]*2</f></c></row>'
        '<row r="9"><c r="B9"><f>SUBTOTAL(109,U[y])</f></c></row>'
    )
    parts = read_parts("a.xlsx")
    head, _, rest = parts["xl/worksheets/sheet1.xml"].decode().partition("<sheetData>")
    rows = build_rows(formula) + table_rows
    parts["xl/worksheets/sheet1.xml"] = f"{head}<sheetData>{rows}{rest[rest.index('</sheetData>') :]}"
    book = cellnet.load(write_parts(working_directory / "a.xlsx", parts))
    for reference, value, should_calculate in edits:
        with suppress(CellnetError):  # part of an array formula, or an invalid column name
            book.set(reference, value)
        if should_calculate:
            get_typed_values(book)
    expected = get_typed_values(book)
    book.save("b.xlsx")
    assert get_typed_values(cellnet.load("b.xlsx")) == expected


def test_cleared_cell_does_not_block_spill_after_rebuild(working_directory):
    book = cellnet.load(write_book_with_row_xml(working_directory / "a.xlsx", build_rows("1")))
    book.set("H3", None)
    book.set("A2", 3)
    assert book.get("H1:H3").ravel().tolist() == [1, 2, 3]
    book.set("J5", 1)
    assert book.get("H1:H3").ravel().tolist() == [1, 2, 3]


def test_save_applies_row_or_column_format_to_new_cell():
    workbook = openpyxl.Workbook()
    column = workbook.active.column_dimensions["B"]
    column.number_format, column.protection = "0.0%", Protection(locked=False)
    workbook.active.row_dimensions[3].number_format = "yyyy-mm-dd"
    workbook.save("a.xlsx")
    book = cellnet.load("a.xlsx")
    book.set("A2:B3", 1)
    book.save("a.xlsx")
    sheet = openpyxl.load_workbook("a.xlsx").active
    formats = [[cell.number_format for cell in row] for row in sheet["A2:B3"]]
    assert formats == [["General", "0.0%"], ["yyyy-mm-dd", "yyyy-mm-dd"]]
    assert not sheet["B2"].protection.locked


def test_set_rejects_cell_of_chart_sheet():
    workbook = openpyxl.Workbook()
    workbook.create_chartsheet("Plot").add_chart(openpyxl.chart.BarChart())
    workbook.save("a.xlsx")
    with pytest.raises(CellnetError, match="`Plot` is not a worksheet"):
        cellnet.load("a.xlsx").set("Plot!A1", 1)
