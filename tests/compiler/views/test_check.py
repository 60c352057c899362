"""The Check sheet fails after an edit and passes after any legitimate use.

`CELLNET_CHECK_MUTATIONS=1000 pytest -s` applies up to that many mutations of each kind, and prints the counts.
"""

import os
import random
import re
import subprocess
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from ironcalc_support import load_in_ironcalc
from openpyxl.formula.translate import Translator
from support import EXAMPLES, read_parts, require_libreoffice, run_cli

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.nn.activations import ACTIVATIONS
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow

ROW_COUNT = 12
MUTATION_SAMPLE_SIZE = int(os.environ.get("CELLNET_CHECK_MUTATIONS", 1))
PARTS = ("records", "weights", "labels", "preprocessing", "form", "results", "scoring")
RECORDS = {
    "penguins": [
        ["Torgersen", 39.1, 18.7, 181, 3750, "male", "Adelie"],
        ["Biscoe", 46.1, 13.2, 211, 4500, None, "Gentoo"],
        [None, None, 17.9, 192, 35000, "female", "Emperor"],
        ["dream", 50.0, 19.5, 196, 3900, "male", "Chinstrap"],
        ["Biscoe", 50.0, "16,3 mm", 230, 5700, "male", "#N/A"],
        [None] * 7,
        ["#N/A", "#DIV/0!", 15, " ", True, 7, None],
        ["Dream", -1e15, 1e-300, 0, 1e300, " ", "Gentoo"],
        ["Dream", "46", 18, 190, 3500, "*", 3],
        ["Dream", True, False, 190, 3500, "male", None],
        ["Dream", 49, 18, 190, 3500, "female", "#REF!"],
    ],
    "cars": [[None] * 8, [4, 97, 88, 2130, 14.5, 70, "Japan", 27], [8, 307, None, 3504, 12, 70, "USA", 18]],
}


@pytest.fixture(scope="module")
def compile_example(tmp_path_factory):
    directory = tmp_path_factory.mktemp("check")

    def compile_once(name):
        path = directory / f"{name}.xlsx"
        return path if path.exists() else cellnet.compile(EXAMPLES / f"{name}.cellnet", path, rows=ROW_COUNT)

    return compile_once


def open_with_records(path, records):
    workbook = openpyxl.load_workbook(path)
    for row, record in enumerate(records, 8):
        for column, value in enumerate(record, 1):
            workbook["Score"].cell(row, column).value = value
    return workbook


def save_workbook(workbook):
    workbook.save("edited.xlsx")
    return Path("edited.xlsx").resolve()


def list_failing_parts(path, engine=None):
    book = cellnet.load(path)
    failing_parts = [part for part in PARTS if (engine or book).get(book.get_area(f"check_{part}")) != 1]
    assert (engine or book).get(book.get_area("check")) == ("FAIL" if failing_parts else "PASS")
    return failing_parts


def list_failing_parts_in_libreoffice(path):
    require_libreoffice()
    with closing(LibreOffice(path, Reporter())) as office:
        return list_failing_parts(path, office)


def get_ironcalc_check_result(path):
    return load_in_ironcalc(read_parts(path)).get_cell_value(3, 5, 1)


def fill_down(sheet, source_row, rows):
    for cell in (cell for cell in sheet[source_row] if cell.data_type == "f"):
        for row in rows:
            target = sheet.cell(row, cell.column)
            target.value = Translator(cell.value, cell.coordinate).translate_formula(target.coordinate)


def replace_text(cell, old, new):
    assert old in cell.value
    cell.value = cell.value.replace(old, new)


def reverse_label_index(cell):
    cell.value, count = re.subn(r"(INDEX\(Answer![^,]+,)", r"\g<1>4-", cell.value)
    assert count == 1


def swap_labels(workbook):
    workbook["Answer"]["B6"], workbook["Answer"]["B7"] = "Chinstrap", "Adelie"


EDITS = {  # name: (whether it needs records to show, the edit, the part that must fail)
    "swapped labels": (False, swap_labels, "labels"),
    "imputation value": (False, lambda workbook: workbook["Input"].cell(12, 6, 44), "preprocessing"),
    "training range": (False, lambda workbook: workbook["Columns"].cell(7, 4, 99), "preprocessing"),
    "category": (False, lambda workbook: workbook["Columns"].cell(6, 6, "biscoe"), "preprocessing"),
    "weight": (False, lambda workbook: workbook["Layer 1"].cell(7, 7, 0.5), "weights"),
    "z formula": (False, lambda workbook: replace_text(workbook["Layer 1"]["D7"], "C7", "C7+2"), "form"),
    "status constant": (False, lambda workbook: workbook["Form"].cell(6, 1, "OK"), "form"),
    "branch not taken": (False, lambda workbook: replace_text(workbook["Input"]["B6"], "<3", "<5"), "form"),
    "accuracy": (False, lambda workbook: workbook["Results"].cell(13, 2, 0.99), "results"),
    "label index of a column": (
        False,
        lambda workbook: [reverse_label_index(cell) for cell in workbook["Score"]["H"][7:]],
        "scoring",
    ),
    "overwritten working cell": (False, lambda workbook: workbook["Score"].cell(19, 33, 0), "scoring"),
    "label index of a row": (True, lambda workbook: reverse_label_index(workbook["Score"]["H9"]), "scoring"),
    "neuron of a row": (True, lambda workbook: replace_text(workbook["Score"]["AG9"], "TANH(", "TANH(2+"), "scoring"),
}


@pytest.mark.parametrize("name", EDITS)
def test_check_names_the_edited_part(compile_example, name):
    needs_records, apply_edit, expected_part = EDITS[name]
    workbook = open_with_records(compile_example("penguins"), RECORDS["penguins"] if needs_records else [])
    apply_edit(workbook)
    assert expected_part in list_failing_parts(save_workbook(workbook))


def test_check_shows_the_first_edited_cell_and_column(compile_example):
    workbook = open_with_records(compile_example("penguins"), RECORDS["penguins"])
    for name in "z formula", "label index of a row":
        EDITS[name][1](workbook)
    displayed_values = cellnet.load(save_workbook(workbook)).get("Check!A7:H13").ravel().tolist()
    assert "Layer 1!D7" in displayed_values and "Score!H:H" in displayed_values


def test_check_reports_same_edits_in_libreoffice(compile_example):
    workbook = open_with_records(compile_example("penguins"), RECORDS["penguins"])
    for name in "branch not taken", "accuracy", "label index of a row", "neuron of a row", "overwritten working cell":
        EDITS[name][1](workbook)
    replace_text(workbook["Score"]["I8"], '""', '" "')
    path = save_workbook(workbook)
    require_libreoffice()
    book = cellnet.load(path)
    counts = book.get_area("'Row audit'!H9:BB11")
    with closing(LibreOffice(path, Reporter())) as office:
        assert list_failing_parts(path, office) == ["form", "results", "scoring"]
        assert office.get(counts).tolist() == book.get(counts).tolist()
    assert book.get(counts).any(axis=1).all()


@pytest.mark.parametrize("form_record", [5, 6])
def test_check_passes_for_any_input_and_filled_down_rows(compile_example, form_record):
    records = RECORDS["penguins"]
    workbook = open_with_records(compile_example("penguins"), records * 2)
    fill_down(workbook["Score"], 7 + ROW_COUNT, range(8 + ROW_COUNT, 34))
    for row, value in enumerate(records[form_record][:6], 8):
        workbook["Form"].cell(row, 2).value = value
    workbook["Score"]["BF9"], workbook["Form"]["A30"] = "=B9*2", "a note"
    path = save_workbook(workbook)
    assert list_failing_parts(path) == []
    assert get_ironcalc_check_result(path) == "PASS"
    assert list_failing_parts_in_libreoffice(path) == []


def test_check_passes_after_scoring_a_file_and_saving_in_libreoffice(compile_example, working_directory):
    run_cli("recalc", compile_example("penguins"), "--input", EXAMPLES / "penguins.csv", "-o", "scored.xlsx")
    assert list_failing_parts("scored.xlsx") == []
    require_libreoffice()
    profile = f"-env:UserInstallation={(working_directory / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved", "scored.xlsx"]
    subprocess.run(command, check=True, capture_output=True)
    assert list_failing_parts("saved/scored.xlsx") == []
    assert list_failing_parts_in_libreoffice(working_directory / "saved/scored.xlsx") == []


@pytest.mark.filterwarnings("ignore:the network is untrained")
def test_row_audit_recalculates_every_activation(working_directory):
    layers = "".join(f"dense 2 {name}\n" for name in ACTIVATIONS)
    Path("net.cellnet").write_text(f"input 2x2\nconv 2 2 padding=1 relu\nmaxpool 2\n{layers}")
    book = cellnet.load(cellnet.compile("net.cellnet", rows=3))
    book.set("rows_input", [[0.1, 0.9, 0.4, 0], [-30, 8, None, 2], [True, 1, 1, 1]])
    assert book.get("check") == "PASS"
    assert "–" not in book.get("'Row audit'!A11:ZZ11")
    book.save("filled.xlsx")
    assert list_failing_parts_in_libreoffice(working_directory / "filled.xlsx") == []


@pytest.mark.parametrize("name", RECORDS)
def test_row_audit_recalculates_every_column_of_examples(compile_example, name):
    counts = cellnet.load(compile_example(name)).get("'Row audit'!B11:ZZ11").ravel().tolist()
    assert set(counts) == {None, 0}


def list_mutations(workbook, book):
    """Return (cell, new content) pairs by kind. On the scoring sheet, only the first two rows are mutated."""
    mutations = {"constant": [], "formula to its value": [], "formula edited": [], "formula cleared": []}
    for sheet in workbook:
        if sheet.title in ("Effects", "About", "Check", "Audit", "Row audit"):
            continue
        rows = sheet.iter_rows(min_row=8, max_row=9) if sheet.title == "Score" else sheet.iter_rows(min_row=5)
        for cell in (cell for row in rows for cell in row if cell.value is not None and cell.protection.locked):
            if cell.data_type != "f":
                mutations["constant"].append((cell, cell.value + (1e-3 if cell.data_type == "n" else "x")))
                continue
            value = book.get(f"'{sheet.title}'!{cell.coordinate}")
            mutations["formula to its value"].append((cell, value if value != "" else "x"))
            mutations["formula edited"].append((cell, cell.value + ('&"x"' if isinstance(value, str) else "+2")))
            mutations["formula cleared"].append((cell, None))
    return mutations


@pytest.mark.parametrize("name", RECORDS)
def test_check_fails_for_every_mutation(compile_example, name):
    workbook = open_with_records(compile_example(name), RECORDS[name])
    book, undetected = cellnet.load(save_workbook(workbook)), []
    assert book.get("check") == "PASS" and book.get("rows_prediction")[1, 0] != ""
    for kind, mutations in list_mutations(workbook, book).items():
        sample = random.Random(kind).sample(mutations, min(MUTATION_SAMPLE_SIZE, len(mutations)))
        for cell, content in sample:
            original, cell.value = cell.value, content
            if cellnet.load(save_workbook(workbook)).get("check") != "FAIL":
                undetected.append((kind, cell.parent.title, cell.coordinate))
            cell.value = original
        print(f"{name}, {kind}: applied {len(sample)} of {len(mutations)}, undetected so far {undetected}")
    assert not undetected


def test_check_fails_while_workbook_is_trained_differently():
    Path("net.cellnet").write_text("input 1\ndense 1\ntrain in=workbook epochs=2\nsample 1 -> 2\nsample 2 -> 3")
    book = cellnet.load(cellnet.compile("net.cellnet", rows=1))
    results = book.sweep({"learning_rate": [0.1, 0.2, 0.1], "epoch": [2, 2, 1]}, "check")
    assert results.tolist() == ["PASS", "FAIL", "FAIL"]


@pytest.mark.filterwarnings("ignore:the network is untrained")
def test_check_covers_layer_with_thousands_of_formulas():
    Path("net.cellnet").write_text("input 2\ndense 1700 relu\ndense 1")
    book = cellnet.load(cellnet.compile("net.cellnet", rows=1))
    assert book.get("check") == "PASS"
    book.set(book.get_area("dense1_z").get_cell(1699), 2)
    assert (book.get("check"), book.get("check_form")) == ("FAIL", 0)
