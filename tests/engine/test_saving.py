"""`save` writes edits and results, and preserves everything else."""

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from support import read_parts, run_cli, write_book_with_row_xml, write_parts

import cellnet
from cellnet import CellnetError


def test_save_updates_cells_and_preserves_other_parts(working_directory):
    original = openpyxl.Workbook()
    sheet = original.active
    sheet.append([1, "=A1*2", '=A1&" <&> "', "=A1>0", "=A1/0"])
    sheet["A1"].comment, sheet["A1"].number_format = Comment("note", "author"), "0.00%"
    sheet.add_chart(chart := BarChart())
    chart.add_data(Reference(sheet, 1, 1, 2, 1))
    original.save("a.xlsx")
    before = read_parts(working_directory / "a.xlsx") | {"xl/vbaProject.bin": b"\0\1", "unknown/part": b"?"}

    workbook = cellnet.load(write_parts(working_directory / "a.xlsx", before))
    workbook.set("A1", 0.1 + 0.2)
    workbook.set("G3:H3", ["=1+1", " _x0041_\x07"])
    workbook.save("a.xlsx")

    after = read_parts(working_directory / "a.xlsx")
    assert [name for name in before if before[name] != after[name]] == ["xl/worksheets/sheet1.xml"]
    saved = openpyxl.load_workbook("a.xlsx", data_only=True).active
    assert [cell.value for cell in saved[1][:5]] == [0.1 + 0.2, 2 * (0.1 + 0.2), "0.3 <&> ", True, "#DIV/0!"]
    assert (saved["A1"].number_format, saved["G3"].data_type) == ("0.00%", "s")
    assert cellnet.load("a.xlsx").get("G3:H3").tolist() == [["=1+1", " _x0041_\x07"]]


def test_save_preserves_shared_formula_after_master_cell_edit(working_directory):
    rows = (
        '<row r="1"><c r="A1"><f t="shared" si="0" ref="A1:B1">A2+1</f></c><c r="B1"><f t="shared" si="0"/></c></row>'
    )
    run_cli(
        "recalc",
        write_book_with_row_xml(working_directory / "a.xlsx", rows),
        "--set",
        "A1=9",
        "--set",
        "B2=4",
        "-o",
        "b.xlsx",
    )
    assert [cell.value for cell in openpyxl.load_workbook("b.xlsx").active[1]] == [9, "=B2+1"]
    assert cellnet.load("b.xlsx").get("B1") == 5


def test_save_omits_and_reports_unsupported_formula_values(working_directory):
    rows = (
        '<row r="1"><c r="A1"><f>PMT(1,2,3)</f><v>1</v></c><c r="B1"><f>A1</f><v>1</v></c><c r="C1"><f>2</f></c></row>'
    )
    message = run_cli("recalc", write_book_with_row_xml(working_directory / "a.xlsx", rows), "-o", "b.xlsx").stderr
    assert "2 of the formulas are saved without a value: S!A1 uses the function PMT" in message
    assert [cell.value for cell in openpyxl.load_workbook("b.xlsx", data_only=True).active[1]] == [None, None, 2]


def test_save_failure_preserves_original_file(book, working_directory, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    workbook = book({"A1": "=1"})
    before = workbook.path.read_bytes()
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(CellnetError, match="No space left"):
        workbook.save(workbook.path)
    assert [path.read_bytes() for path in working_directory.iterdir()] == [before]
