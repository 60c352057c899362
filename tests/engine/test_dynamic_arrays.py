"""Dynamic arrays that change size."""

import openpyxl
import pytest
from support import run_cli, write_book_with_row_xml

import cellnet
from cellnet import CellError

DYNAMIC_ARRAY_ROWS = (
    '<row r="1"><c r="A1"><v>2</v></c><c r="B1" cm="1"><f t="array" ref="B1:B2">_xlfn.SEQUENCE(A1)</f><v>1</v></c>'
    '<c r="C1"><f>SUM(_xlfn.ANCHORARRAY(B1))</f></c><c r="D1"><f>B3*10</f></c></row>'
    '<row r="2"><c r="B2"><v>2</v></c></row><row r="5"><c r="B5"><v>7</v></c></row>'
)


def test_dynamic_array_grows_shrinks_and_reports_blocked_spill(working_directory):
    workbook = cellnet.load(write_book_with_row_xml(working_directory / "spill.xlsx", DYNAMIC_ARRAY_ROWS))
    assert workbook.sweep({"A1": [2, 4, 1, 5]}, "B1:D1")[:, 0].tolist() == [
        [1, 3, 0],
        [1, 10, 30],
        [1, 1, 0],
        [CellError.SPILL, CellError.REF, 0],
    ]
    workbook.set("A1", 5)
    workbook.set("B5", None)
    assert workbook.get("C1") == 15


@pytest.mark.parametrize(("length", "extent"), [(1, "B1"), (4, "B1:B4")])
def test_save_updates_dynamic_array_extent(working_directory, length, extent):
    run_cli(
        "recalc",
        write_book_with_row_xml(working_directory / "spill.xlsx", DYNAMIC_ARRAY_ROWS),
        "--set",
        f"A1={length}",
        "-o",
        "saved.xlsx",
    )
    assert openpyxl.load_workbook("saved.xlsx").active["B1"].value.ref == extent
    stored_values = [cell.value for cell in openpyxl.load_workbook("saved.xlsx", data_only=True).active["B"]]
    assert stored_values == [*range(1, length + 1), *[None] * (4 - length), 7]
