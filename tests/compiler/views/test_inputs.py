"""The front panel and the validation of each input kind."""

import numpy as np
import openpyxl
import pytest
from onnx_support import build_model
from support import compile_spec_text

import cellnet
from cellnet.schema.status import InputStatus

pytestmark = pytest.mark.slow


def compile_grid_model(shape, **options):
    text = f"g (float[N,{shape}] x) => (float[N,1] y) {{ flat = Flatten(x) y = MatMul(flat, w) }}"
    return cellnet.load(cellnet.compile(build_model(text, w=np.ones((12, 1), np.float32)), "net.xlsx", **options))


def get_input_colors(book):
    """Return the colors of the minimum and of the maximum on the input cells."""
    formats = openpyxl.load_workbook(book.path).worksheets[0].conditional_formatting
    rules = [rule for entry in formats if str(entry.sqref) == book.get_area("input").cells for rule in entry.rules]
    return [color.rgb[2:] for rule in rules if rule.colorScale for color in rule.colorScale.color]


def list_statuses(book):
    """Return the input status for zeros, blank cells and text."""
    values = [[value] * book.get_area("input").size for value in (0, None, "x")]
    return book.sweep({"input": values}, "input_status").tolist()


def test_sequence_is_labeled_grid_that_accepts_zeros():
    book = compile_grid_model("3,4")
    assert list_statuses(book) == [InputStatus.OK, InputStatus.EMPTY, InputStatus.INVALID]
    assert book.get("Network!B8:E8").ravel().tolist() == [1, 2, 3, 4]
    assert book.get("Network!A9:A11").ravel().tolist() == [1, 2, 3]
    assert book.get("prediction") == 0 and get_input_colors(book) == []


def test_long_vector_is_labeled_with_its_column_names():
    columns = [f"sensor {number}" for number in range(30)]
    model = build_model("g (float[N,30] x) => (float[N,30] y) { y = Neg(x) }")
    book = cellnet.load(cellnet.compile(model, "net.xlsx", columns=columns))
    assert book.get("Network!A8:A37").ravel().tolist() == columns
    assert str(book.get_area("input")) == "Network!B8:B37"


def test_photo_is_shaded_from_black_and_accepts_zeros():
    book = compile_grid_model("1,3,4", range=(0, 255))
    assert get_input_colors(book) == ["000000", "FFFFFF"]
    assert list_statuses(book) == [InputStatus.OK, InputStatus.EMPTY, InputStatus.INVALID]


def test_drawing_is_shaded_from_white_and_is_empty_without_ink(example):
    book = cellnet.load(example("digits"))
    assert get_input_colors(book) == ["FFFFFF", "202020"]
    assert list_statuses(book) == [InputStatus.EMPTY, InputStatus.EMPTY, InputStatus.INVALID]


def test_form_reports_input_status(example):
    book = cellnet.load(example("penguins"))
    assert book.get("input_status") == InputStatus.OK
    assert list_statuses(book) == [InputStatus.INVALID, InputStatus.EMPTY, InputStatus.INVALID]


def test_empty_form_has_no_ok_status(example):
    book = cellnet.load(example("penguins"))
    book.set("input", [None] * 6)
    assert (book.get("prediction"), book.get("status")) == ("?", "No prediction, the row is empty")
    assert book.get("check") == "PASS"


def test_form_formats_dates_and_booleans_and_their_baselines(working_directory):
    rows = "".join(f"2024-03-{1 + index:02},{index % 3 == 0},{index}\n" for index in range(20))
    (working_directory / "days.csv").write_text("day,member,y\n" + rows.upper())
    path = compile_spec_text(working_directory, 'table "days.csv"\ntarget y\ndense 1\ntrain epochs=1')
    form = openpyxl.load_workbook(path)["Form"]
    for column in "BE":
        assert [form[f"{column}{row}"].number_format for row in (8, 9)] == ["yyyy-mm-dd", '"TRUE";"TRUE";"FALSE"']
