"""Structured references, and `set` on the header and totals rows of a table."""

import openpyxl
import pytest
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.table import Table, TableColumn, TableFormula
from support import read_parts, require_libreoffice, run_cli, write_book

import cellnet
from cellnet import CellError, CellnetError

CELLS = {
    **{"A1": "x", "B1": "unit price", "C1": "total", "A2": 1, "B2": 10, "A3": 2, "B3": 20},
    **{"C2": "=T[[#This Row],[x]]*T[[#This Row],[unit price]]", "C3": "=[@x]*[@[unit price]]"},
    **{"A4": "=SUBTOTAL(109,T[x])", "B4": "label", "C4": "=SUM(T[x])*2"},
    **{"A7": "x", "B7": "y", "A8": 5, "B8": "=[@x]+U[[#This Row],[x]]"},
    **{"Other!A1": '=SUM(t[X])&"T[x]"', "Other!A2": "=SUM(first)", "Other!A3": "=SUM(T[[x]:[unit price]])"},
}


def write_tables(path, cells=()):
    workbook = openpyxl.load_workbook(write_book(path, CELLS | dict(cells), {"first": "T[x]"}))
    columns = [
        TableColumn(1, name="x", totalsRowFunction="sum"),
        TableColumn(2, name="unit price", totalsRowLabel="label"),
        TableColumn(
            3,
            name="total",
            totalsRowFunction="custom",
            calculatedColumnFormula=TableFormula(attr_text=CELLS["C2"][1:]),
            totalsRowFormula=TableFormula(attr_text=CELLS["C4"][1:]),
        ),
    ]
    workbook["S"].add_table(Table(1, "T", ref="A1:C4", totalsRowCount=1, tableColumns=columns))
    workbook["S"].add_table(Table(2, "U", ref="A7:B8"))
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("T[[#This Row],x]", 2),
        ("T[[#This Row], unit price]", 20),
        ("T[ [#This Row] , [x] ]", 2),
        ("T[[#This Row],x:[unit price]]", 22),
        ("T[[#Totals],x]", 3),
        ("T[[#Data],[#Totals],x]", 6),
        ("T[[x]:unit price]", 33),
        ("T[@x]", 2),
        ('INDIRECT("T[[#Data],x]")', 3),
        ("T[ x ]", 3),
        ("T[[#This Row],missing]", CellError.REF),
    ],
)
def test_selector_accepts_column_with_or_without_brackets(working_directory, reference, expected):
    assert (
        cellnet.load(write_tables(working_directory / "a.xlsx", {"F3": f"=SUM({reference})"})).get("S!F3") == expected
    )


def test_unqualified_reference_resolves_to_enclosing_table(working_directory):
    book = cellnet.load(write_tables(working_directory / "a.xlsx", dict.fromkeys(["C2", "B8", "F2"], "=[@x]*3")))
    assert [book.get(cell) for cell in ("S!C2", "S!B8", "S!F2")] == [3, 15, CellError.REF]


@pytest.mark.parametrize(
    ("value", "name", "selector"),
    [
        ("unit count", "unit count", "[unit count]"),
        ("X", "X", "[X]"),
        (2024, "2024", "[2024]"),
        (True, "TRUE", "[TRUE]"),
        ("#n [a'b], @", "#n [a'b], @", "[['#n '[a''b'], '@]]"),
        (" two\nlines", " two\nlines", "[[ two\nlines]]"),
    ],
)
def test_set_header_renames_column_and_references(working_directory, value, name, selector):
    book = cellnet.load(write_tables(working_directory / "a.xlsx"))
    book.set("S!A2", 4)
    book.set("S!A1", value)
    book.save("b.xlsx")
    for loaded in book, cellnet.load("b.xlsx"):
        assert loaded.get("S!A1:C4").tolist() == [
            [name, "unit price", "total"],
            [4, 10, 40],
            [2, 20, 40],
            [6, "label", 12],
        ]
        assert loaded.get("Other!A1:A3").ravel().tolist() == ["6T[x]", 6, 36]
    saved = openpyxl.load_workbook("b.xlsx")
    first, _, last = saved["S"].tables["T"].tableColumns
    assert unescape(first.name) == saved["S"]["A1"].value == name
    assert last.totalsRowFormula.attr_text == f"SUM(T{selector})*2"
    assert "=" + last.calculatedColumnFormula.attr_text == saved["S"]["C2"].value != CELLS["C2"]
    assert saved["Other"]["A1"].value == f'=SUM(t{selector})&"T[x]"'
    assert saved.defined_names["first"].attr_text == f"T{selector}"
    assert saved["S"]["B8"].value == CELLS["B8"]
    assert read_parts("b.xlsx")["xl/tables/table2.xml"] == read_parts("a.xlsx")["xl/tables/table2.xml"]


@pytest.mark.slow
def test_libreoffice_calculates_renamed_references(working_directory):
    require_libreoffice()
    run_cli(
        "recalc",
        write_tables(working_directory / "a.xlsx"),
        "--set",
        "S!A1:B1=#n [a],2024",
        "--set",
        "S!A1=n (#)",
        "-o",
        "b.xlsx",
    )
    output = run_cli(
        "recalc", "b.xlsx", "--get", "S!C2", "--get", "S!A4", "--get", "Other!A3", "--engine", "libreoffice"
    )
    assert output.stdout == "S!C2 = 10\nS!A4 = 3\nOther!A3 = 33\n"


def test_set_swaps_two_headers(working_directory):
    book = cellnet.load(write_tables(working_directory / "a.xlsx"))
    book.set("S!A1:B1", ["unit price", "x"])
    book.save("b.xlsx")
    assert openpyxl.load_workbook("b.xlsx")["S"]["A4"].value == "=SUBTOTAL(109,T[unit price])"
    assert cellnet.load("b.xlsx").get("S!A4") == 3


@pytest.mark.parametrize("value", [None, "", "TOTAL", CellError.NA, "a" * 256, "\x07"], ids=lambda v: repr(v)[:9])
def test_set_rejects_invalid_column_name_atomically(working_directory, value):
    book = cellnet.load(write_tables(working_directory / "a.xlsx"))
    with pytest.raises(CellnetError, match=r"cannot set S!A1.*the table T"):
        book.set("S!A1:A2", [value, 9])
    assert book.get("S!A1:A2").ravel().tolist() == ["x", 1]


def test_set_totals_row_updates_labels_and_functions(working_directory):
    book = cellnet.load(write_tables(working_directory / "a.xlsx"))
    book.set("S!A4:C4", ["Sum", None, 7])
    book.set("S!C2", 0)  # overriding one cell keeps the calculated column's formula
    book.save("b.xlsx")
    columns = openpyxl.load_workbook("b.xlsx")["S"].tables["T"].tableColumns
    totals = [(column.totalsRowLabel, column.totalsRowFunction, column.totalsRowFormula) for column in columns]
    assert totals == [("Sum", None, None), (None, None, None), (None, None, None)]
    assert "=" + columns[2].calculatedColumnFormula.attr_text == CELLS["C2"]
