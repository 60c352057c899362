"""The arguments and lifetime of a Book, and loading corrupt files."""

import weakref

import numpy as np
import pytest
from support import run_cli, write_book, write_book_with_row_xml, write_parts

from cellnet import CellnetError
from cellnet.utils.garbage_collection import pause_garbage_collection


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        (lambda workbook: workbook.set("A1", np.nan), "cannot hold"),
        (lambda workbook: workbook.set("A1:B2", [1, 2, 3]), "2x2 cells, but the values are 3"),
        (lambda workbook: workbook.set("C2", 1), "is one array formula"),
        (lambda workbook: workbook.sweep({"A1": [1, 2], "A2": [1]}, "B1"), "given 2 samples"),
        (lambda workbook: workbook.sweep({"A1:B2": np.ones((2, 2))}, "B1"), "first axis counts the samples"),
        (lambda workbook: workbook.get("A:XFD"), "the limit is"),
        (lambda workbook: workbook.predict([[1]]), "does not define the name `input`"),
    ],
)
def test_book_rejects_invalid_arguments(book, action, expected_message):
    with pytest.raises(CellnetError, match=expected_message):
        action(book({"A1": 1, "C1:C2": "{=A1:A2}"}))


def test_book_is_freed_without_garbage_collection(book):
    workbook = book({"A1": 1, "B1": "=IF(A1,A1*2,TRIM(A1))"})
    workbook.set("A1", 2)
    assert (workbook.get("B1"), workbook.sweep({"A1": [0, 3]}, "B1").tolist()) == (4, ["0", 6])
    calculator = workbook.load_all_sheets()
    references = [weakref.ref(target) for target in (calculator.grid, calculator.source)]
    with pause_garbage_collection():
        del workbook, calculator
        assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("value", [np.nan, 10**400, "x" * 40_000, b"bytes"], ids=["nan", "huge", "long", "bytes"])
def test_set_rejects_one_invalid_value_among_many(book, value):
    with pytest.raises(CellnetError, match="a cell cannot hold"):
        book({"A1": 1}).set("A1:A41", [1.5, "a", None, True] * 10 + [value])


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "cut short"),
        (lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600)), "is an .xls file or is encrypted"),
        (lambda path: write_parts(path, {"mimetype": "ods"}), "is not an .xlsx workbook: it is an OpenDocument file"),
        (lambda path: write_book_with_row_xml(path, "<row><c></row>"), "sheet1.xml"),
        (lambda path: write_book_with_row_xml(path, '<row><c r="A0"><v>1</v></c></row>'), "A0 is not on the sheet"),
    ],
)
def test_load_rejects_corrupt_file(working_directory, corrupt_file, expected_message):
    corrupt_file(write_book(working_directory / "a.xlsx", {"A1": 1}))
    assert expected_message in run_cli("recalc", "a.xlsx", "--get", "A1", status=2).stderr
