"""Excel's semantics, with expected values from its documentation. ../test_excel.py uses values that Excel saved."""

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900
from support import write_book_with_row_xml

import cellnet
from cellnet import CellError, CellnetError

DATA = {"A1": 1, "A2": "2", "A3": True, "A5": "text", "B1": 10, "B2": 20, "B3": 30, "C1": "=1/0", "Other!B1": 5}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=-2^2", 4.0),
        ("=0-2^2", -4.0),
        ("=2^2^3", 64.0),
        ("=2^200%", 4.0),
        ("=0^0", CellError.NUM),
        ("=(-8)^(1/3)", CellError.NUM),
        ("=1/(1+EXP(800))", CellError.NUM),
        ("=1.333+1.225-1.333-1.225", 0.0),
        ("=(1.333+1.225-1.333-1.225)", -(2.0**-52)),
        ("=0.1+0.2=0.3", True),
        ("=A2+A3+A4", 3.0),
        ("=A5+1", CellError.VALUE),
        ('=""+1', CellError.VALUE),
        ("=+A3", True),
        ("=A4", 0.0),
        ('=AND(A4=0,A4="",A4=FALSE,"a"="A",9<"1","z"<FALSE,"é"<"f")', True),
        ("=A1/4&A3&A4&1E+21", "0.25TRUE1E+21"),
        ("=C1+NA()", CellError.DIV0),
        ("=IF(A3,1,C1)", 1.0),
        ('=IF("x",1,2)', CellError.VALUE),
        ("=SUM(A1:A5)", 1.0),
        ("=SUMPRODUCT(--ISNUMBER(_xlfn.SWITCH({1,2;3,4},{1,2,3},7)))", 2.0),
        ('=SUMPRODUCT(--ISNUMBER(CHOOSE({1,"x";2,2},5,{6,7,8})))', 3.0),
        ("=OFFSET(A1,0,0,1E+308)", CellError.REF),
        ("=ROWS(_xlfn.RANDARRAY(2,2,0,{1,2,3}))", 2.0),
        pytest.param("=SUM((" + "A1," * 2000 + "A1))", 2001.0, id="long union"),
        ('=SUM("2",TRUE)', 3.0),
        ("=SUMPRODUCT(A1:A3,B1:B3)", 10.0),
        ("=SUMPRODUCT(A1:A3*B1:B3)", 80.0),
        ("=SUMPRODUCT(A1:A2,B1:B3)", CellError.VALUE),
        ("=SUMPRODUCT(B1:B3>10)", 0.0),
        ("=B1:B3*2", 40.0),
        ("=SUM(B1:B3*2)", 40.0),
        ("{=SUM(B1:B3*2)}", 120.0),
        ("=A1:B1", CellError.VALUE),
        ("=MMULT(A1:B1,A3:A4)", CellError.VALUE),
        ("=SUM(S:Other!B1)", 15.0),
        ("=SUM((B1,B3),B1:B3 A2:B2,B1:INDEX(B:B,2))", 90.0),
        ('=SUM(INDIRECT("R1C2:R[0]C[-3]",FALSE))', 30.0),
        ('=COUNTIF(B:B,"<>20")', 1_048_575.0),
        ('=TEXT(1234.565,"#,##0.00")&TEXT(0.256,"0%")', "1,234.5726%"),
        ("=WEEKDAY(DATE(2024,2,29))", 5.0),
        ("=_xlfn.LET(_xlpm.x,B1:B3,SUM(_xlpm.x)/ROWS(_xlpm.x))", 20.0),
        ("=_xlfn.ISOWEEKNUM(DATE(2012,3,9))&_xlfn.ISOWEEKNUM(DATE(2021,1,3))", "1053"),
        ('=HYPERLINK("#S!A1","go")', "go"),
        ("=#REF!A1+S!#REF!", CellError.REF),
        ("=AND(NOW()-TODAY()<1,YEAR(TODAY())>2000)", True),
        ("=ADDRESS(2,3)&ADDRESS(2,3,2)&ADDRESS(2,3,2,FALSE)", "$C$2C$2R2C[3]"),
        ("=ADDRESS(0,3,2,FALSE)", CellError.VALUE),
        ("=NOSUCHFUNCTION(1)", CellError.NAME),
        ("=" + "+".join(["B1"] * 2000), 20_000.0),
    ],
    ids=lambda value: str(value)[:40],
)
def test_formula_matches_documented_value(book, formula, expected):
    actual = book(DATA | {"E2": formula}).get("S!E2")
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=SUMPRODUCT(N(A1:A3))", 5),
        ("{=SUM(N(A1:A3))}", 5),
        ("=N(A1:A3)", 5),
        ("=N(E1:E3)", 0),
        ("=SUMPRODUCT(N(INDEX(A1:B3,0,1)))", 5),
        ("=SUMPRODUCT(N(+A1:A3))", 18),
        ("=SUMPRODUCT(N(A1:A3>5))", 2),
        ("=T(B1:B3)", "a"),
        ("=SUMPRODUCT(LEN(T(B1:B3)))", 1),
        ('=SUMPRODUCT(LEN(T({"a","bb",3})))', 3),
        ("=T(1/0)", CellError.DIV0),
        ("=MATCH(Z1,C1:C4,0)", 2),
        ("=MATCH(Z1,C1:C4)", 2),
        ("=MATCH(Z1,{2,1,-1},-1)", 2),
        ("=MATCH(Z1,Z1:Z3,0)", CellError.NA),
        ('=MATCH(Z1,{"",FALSE},0)', CellError.NA),
        ("=LOOKUP(Z1,C1:C3,B1:B3)", "bb"),
        ('=VLOOKUP(Z1,{-1,"a";0,"b"},2,FALSE)', "b"),
        ('=VLOOKUP(Z1,{-1,"a";1,"b"},2)', "a"),
        ('=HLOOKUP(Z1,{-1,0;"a","b"},2,FALSE)', "b"),
        ('=HLOOKUP(Z1,{-1,1;"a","b"},2)', "a"),
        ("=_xlfn.XMATCH(Z1,C1:C4)", 4),
        ('=_xlfn.SWITCH(Z1,FALSE,1,"",2,0,3)', 3),
        ("=_xlfn.SWITCH(FALSE,Z1,1,2)", 2),
        ('=_xlfn.SWITCH("",Z1,1,2)', 2),
        ("=_xlfn.SWITCH(Z1,Z2,1,2)", 1),
    ],
    ids=str,
)
def test_scalar_parameter_coerces_range_or_blank(book, formula, expected):
    cells = {"A1": 5, "A2": 6, "A3": 7, "B1": "a", "B2": "bb", "B3": "ccc", "C1": -1, "C2": 0, "C3": 1}
    assert book(cells | {"E2": formula}).get("E2") == expected


def test_formulatext_finds_formulas_on_any_sheet(book):
    workbook = book({"A1": "=1+1", "A2": "=_xlfn.FORMULATEXT(Other!A2)", "Other!A1": "=2+2", "Other!A2": "=3+3"})
    assert workbook.get("S!A2") == "=3+3"


def test_criteria_functions_evaluate_filled_down_column(book):
    cells = {"A1": 1, "B1": 2, "A2": -1, "B2": 5, "A3": "x", "B3": "=1/0", "A9": "a", "B9": "b"}
    for row in 1, 2, 3:
        cells[f"D{row}"] = f'=COUNTIF(A{row}:B{row},">0")'
        cells[f"E{row}"] = f'=SUMIFS(A{row}:B{row},$A$9:$B$9,"b")'
    assert book(cells).get("D1:E3").tolist() == [[2, 2], [1, 5], [0, CellError.DIV0]]


def test_n_reads_first_cell_of_range_selected_in_each_lane(book):
    formulas = {f"D{row}": f"=SUMPRODUCT(N(IF(C{row},$A$1:$A$2,$B$1:$B$2)))" for row in (1, 2)}
    workbook = book({"A1": 1, "A2": 2, "B1": 10, "B2": 20, "C1": True, "C2": False} | formulas)
    assert workbook.get("D1:D2").ravel().tolist() == [1, 10]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("18:00:00", 0.75),
        ("T18:00:00Z", 0.75),
        ("06:00", 0.25),
        ("05:59:59.99999999999900", 0.25),
        ("PT36H", 1.5),
        ("1899-12-31T12:00:00", 0.5),
        ("1900-01-01", 1),
        ("1900-03-01", 61),
        ("2024-01-10T12:00:00+02:00", 45301.5),
    ],
)
def test_load_converts_iso_8601_cell_to_serial(working_directory, text, expected):
    path = write_book_with_row_xml(working_directory / "a.xlsx", f'<row r="1"><c r="A1" t="d"><v>{text}</v></c></row>')
    assert cellnet.load(path).get("A1") == pytest.approx(expected, abs=1e-10, rel=0)


def test_array_formula_is_broadcast_and_cropped_to_its_range(book):
    values = book(DATA | {"E1:F4": "{=B1:B3*2}", "G1:G2": "{=B1:B3}"}).get("S!E1:G4").tolist()
    assert values == [[20, 20, 10], [40, 40, 20], [60, 60, None], [CellError.NA, CellError.NA, None]]


def test_defined_names_support_scope_relative_references_and_recursion(book):
    names = {
        **{"rate": "2", "Other!rate": "3", "above": "S!A1048576", "broken": "#REF!", "outside": "[1]x!$A$1"},
        "self": "_xlfn.LAMBDA(_xlpm.n,IF(_xlpm.n<2,1,_xlpm.n*self(_xlpm.n-1)))",
    }
    cells = {
        "A1": "=rate",
        "Other!A1": "=rate",
        "A2": "=above*7",
        "A3": "=self(4)",
        "A4": "=self(170)>1",
        "A5": "=broken",
    }
    workbook = book(cells, names)
    assert workbook.get("S!A1:A5").ravel().tolist() == [2, 14, 24, True, CellError.REF]
    assert workbook.get("Other!A1") == 3


@pytest.mark.parametrize("name", ["Übung1", "पत्रक1", "แผ่น1", "シート・1", "A1न"])
def test_sheet_and_defined_names_support_any_script(book, name):
    workbook = book({f"{name}!B2": 3, "A1": f"={name}!B2*2+{name}"}, {name: f"{name}!$B$2"})
    assert (workbook.get("S!A1"), workbook.get(name), workbook.get(f"{name}!B2")) == (9, 3, 3)


@pytest.mark.parametrize(("epoch", "serial"), [(CALENDAR_WINDOWS_1900, 40_729), (CALENDAR_MAC_1904, 39_267)])
def test_date_functions_use_workbook_epoch(epoch, serial):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    workbook.active.append(["=DATE(2011,7,5)", '=DATEVALUE("2011-07-05")', '="5 Jul 2011"+0', "=YEAR(A1)&WEEKDAY(A1)"])
    workbook.save("dates.xlsx")
    assert cellnet.load("dates.xlsx").get("A1:D1").tolist() == [[serial, serial, serial, "20113"]]


def test_load_reads_all_cell_types_and_ignores_cached_values(working_directory):
    rows = """
        <row>
            <c><v>2</v></c>
            <c t="inlineStr"><is><r><t>a_x000A_</t></r><r><t>b</t></r><rPh><t>x</t></rPh></is></c>
        </row>
        <row r="2">
            <c r="A2"><f t="shared" si="0" ref="A2:A3">A1*$A$1</f><v>99</v></c>
            <c r="B2" t="b"><v>1</v></c>
        </row>
        <row r="3">
            <c r="A3"><f t="shared" si="0"/><v>99</v></c>
            <c r="B3" t="d"><v>2024-01-10T12:00:00</v></c>
        </row>"""
    values = cellnet.load(write_book_with_row_xml(working_directory / "b.xlsx", rows)).get("A1:B3").tolist()
    assert values == [[2, "a\nb"], [4, True], [8, 45301.5]]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("=PMT(1,2,3)", "uses the function PMT, which cellnet does not support"),
        ("=[1]Sheet1!A1", "refers to another workbook"),
        ('=CELL("width",B1)', 'calls CELL with "width", which cellnet does not support'),
        ('=CELL("row")', 'calls CELL with "row" and no reference'),
        ("=A1+1", "is part of a circular reference"),
        ('=INDIRECT("A1")', "is part of a circular reference"),
        ("=1+*2", "holds a formula that cannot be read"),
        ("=1é+1.5:2", "holds a formula that cannot be read"),
        ("=SUBTOTAL(9)", "calls SUBTOTAL with 1 arguments"),
        ("=SUM(_xlfn.SEQUENCE(1000000,16000))", "needs an array of 1,000,000 x 16,000 cells"),
        ('="1/2/2024"+0', "reads .* as a date"),
        ("=endless(1)", "calls LAMBDA more than"),
    ],
)
def test_unsupported_formula_reports_cause_and_affects_only_dependents(book, formula, cause):
    cells = {"A1": formula, "A2": "=IFERROR(A1,0)", "A3": '=INDIRECT("A2")', "B1": 1, "B2": "=IFERROR(B1,0)"}
    workbook = book(cells, {"endless": "_xlfn.LAMBDA(_xlpm.n,endless(_xlpm.n))"})
    for cell in "A2", "A3":
        with pytest.raises(CellnetError, match=f"S!{cell} has no value, because S!A1 {cause}"):
            workbook.get(cell)
    assert workbook.get("B2") == 1
    workbook.set("A1", 4)
    assert workbook.get("A3") == 4


def test_cycle_through_unselected_branch_is_not_circular(book):
    workbook = book({"A1": "=IF(C1,B1+1,1)", "B1": "=IF(C1,10,A1*2)", "C1": False, "D1": "=A1+B1"})
    assert workbook.sweep({"C1": [False, True]}, "D1").tolist() == [3, 21]


def test_randbetween_is_uniform_and_determined_by_seed(book):
    path = book({f"A{row}": "=RANDBETWEEN(1,6)" for row in range(1, 601)}).path
    first, repeated, other = (cellnet.load(path, seed=seed).get("A1:A600").ravel() for seed in (1, 1, 2))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    assert np.bincount(first.astype(int))[1:] == pytest.approx([100] * 6, abs=35)
    assert cellnet.load(path, seed=1).get("A77") == first[76]
