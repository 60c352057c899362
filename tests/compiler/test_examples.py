"""Invariants of every workbook, checked on all examples."""

import re
import shutil
import subprocess
from contextlib import closing
from functools import cache

import numpy as np
import openpyxl
import pytest
from openpyxl.formula import Tokenizer
from support import EXAMPLE_NAMES, read_parts, require_dependency, require_libreoffice, run_cli

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.formula.address import Area
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow
parametrize_examples = pytest.mark.parametrize("name", EXAMPLE_NAMES)

# All in Excel 2003, and in Calc and Google Sheets.
RANGE_FUNCTIONS = {"SUM", "SUMPRODUCT", "MAX", "MIN", "AVERAGE", "COUNT", "COUNTA", "INDEX", "MATCH"}
RANGE_FUNCTIONS |= {"COUNTBLANK", "COUNTIF", "SUMSQ"}
ARRAY_FUNCTIONS = {"SQRT", "ROW", "COLUMN", "EXACT"}  # inside SUMPRODUCT, without array entry
TEXT_FUNCTIONS = {"LOWER", "TRIM", "SUBSTITUTE"}
SCALAR_FUNCTIONS = {
    "NA",
    "IF",
    "IFERROR",
    "AND",
    "OR",
    "N",
    "ISNUMBER",
    "ABS",
    "INT",
    "MOD",
    "ROUND",
    "EXP",
    "LN",
    "COS",
    "TANH",
}
AUDIT_FUNCTIONS = {
    "_xlfn.FORMULATEXT",
    "MID",
    "RIGHT",
    "ISERROR",
}  # FORMULATEXT is of Excel 2013, and always inside IFERROR
ARRAY_ROWS = [9, 10]  # of the Row audit sheet, from 0


@cache
def read_cell_arrays(path, data_only):
    workbook = openpyxl.load_workbook(path, read_only=True, data_only=data_only)
    return {sheet.title: np.array(read_padded_rows(sheet), object) for sheet in workbook}


def read_padded_rows(sheet):
    rows = list(sheet.iter_rows(min_row=1, min_col=1, values_only=True))
    width = max(map(len, rows))
    return [[*row, *[None] * (width - len(row))] for row in rows]


def is_formula(value):
    return isinstance(value, str) and value.startswith("=")


@parametrize_examples
def test_formulas_use_only_portable_functions(example, name):
    """The mismatch counts on Row audit are the only formulas with array arithmetic, and have a test of their own."""
    sheets = read_cell_arrays(example(name), data_only=False)
    if "Row audit" in sheets:
        sheets = sheets | {"Row audit": np.delete(sheets["Row audit"], ARRAY_ROWS, axis=0)}
    formulas = {v for sheet in sheets.values() for v in sheet.flat if is_formula(v)}
    assert max(map(len, formulas)) < 600
    for formula in {re.sub(r"\$?\b[A-Z]{1,3}\$?\d+\b", "A1", formula) for formula in formulas}:
        calls, tokens = [], Tokenizer(formula).items
        for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
            assert token.type != "ARRAY"
            if token.type == "FUNC":
                calls = [*calls, token.value[:-1]] if token.subtype == "OPEN" else calls[:-1]
                assert set(
                    calls
                ) <= RANGE_FUNCTIONS | ARRAY_FUNCTIONS | SCALAR_FUNCTIONS | TEXT_FUNCTIONS | AUDIT_FUNCTIONS | {
                    "NORMSDIST"
                }, formula
            elif token.subtype == "RANGE" and ":" in token.value:
                assert {before.type, after.type} <= {"FUNC", "SEP"}, formula  # no operator works on a range
                inner = [call for call in calls if call not in ARRAY_FUNCTIONS][-1]
                assert inner in RANGE_FUNCTIONS and (calls[-1] == inner or inner == "SUMPRODUCT"), formula


@pytest.mark.parametrize("name", ["penguins", "cars"])
def test_row_audit_uses_only_functions_that_need_no_array_entry(example, name):
    """Excel intersects the arguments of IF, IFERROR and N inside SUMPRODUCT, and MAX, AND and OR reduce an array."""
    elementwise = {"ABS", "EXP", "TANH", "EXACT", "TRIM", "LEFT", "LEN", "COLUMN", "LOOKUP", "MATCH"}
    predicates = {"ISNUMBER", "ISTEXT", "ISERROR", "ISBLANK", "ISLOGICAL", "_xlfn.ISFORMULA"}
    formulas = list(filter(is_formula, read_cell_arrays(example(name), data_only=False)["Row audit"][ARRAY_ROWS].flat))
    assert len(formulas) > 80
    for formula in formulas:
        outside, _, inside = formula.partition("SUMPRODUCT(")
        assert ":" not in outside and inside
        assert set(re.findall(r"([\w.]+)\(", inside)) <= elementwise | predicates | {"INDEX", "MMULT"}, formula


@parametrize_examples
def test_every_formula_has_a_stored_value_and_none_is_an_error(example, name):
    for title, formulas in read_cell_arrays(example(name), data_only=False).items():
        has_formula = np.vectorize(is_formula)(formulas)
        for formula, value in zip(
            formulas[has_formula], read_cell_arrays(example(name), data_only=True)[title][has_formula], strict=True
        ):
            # openpyxl reads empty text as None.
            assert '""' in formula if value is None else not str(value).startswith("#"), (title, formula)


@parametrize_examples
def test_inspect_reports_no_inconsistent_formula(example, name):
    assert "break the pattern" not in run_cli("inspect", example(name)).stdout


@parametrize_examples
def test_merged_cells_never_overlap_or_hide_values(example, name):
    """Excel offers to repair a file in which they overlap."""
    parts = read_parts(example(name))
    for number, cells in enumerate(read_cell_arrays(example(name), data_only=False).values(), 1):
        covered = np.zeros(np.add(cells.shape, 300), int)
        for box in re.findall(r'<mergeCell ref="(.*?)"', parts[f"xl/worksheets/sheet{number}.xml"].decode()):
            left, top, right, bottom = openpyxl.utils.range_boundaries(box)
            covered[top - 1 : bottom, left - 1 : right] += 1
            assert set(cells[top - 1 : bottom, left - 1 : right].ravel()[1:]) <= {None}, (number, box)
        assert covered.max() <= 1


@parametrize_examples
def test_libreoffice_calculates_the_stored_value_of_every_cell(example, name):
    require_libreoffice()
    with closing(LibreOffice(example(name), Reporter())) as office:
        for title, stored in read_cell_arrays(example(name), data_only=True).items():
            calculated = office.get(Area(title, 1, 1, *stored.shape))
            differing = [(a, b) for a, b in zip(stored.flat, calculated.flat, strict=True) if a != b and (a or b)]
            assert all(abs(a - b) <= 1e-9 * max(1, abs(a)) for a, b in differing), title


@parametrize_examples
@pytest.mark.parametrize("engine", ["cellnet", "libreoffice"])
def test_verify_passes(example, name, engine):
    if engine == "libreoffice":
        require_libreoffice()
    limit = 64 if engine == "cellnet" else 8
    assert "passed" in run_cli("verify", example(name), "--engine", engine, "--limit", limit).stdout


def export_page_texts(
    path, directory, export='pdf:calc_pdf_Export:{"SinglePageSheets":{"type":"boolean","value":"true"}}'
):
    """Return the text of each page that LibreOffice exports, by default one page for each sheet."""
    require_libreoffice()
    require_dependency(shutil.which("pdftotext"), "pdftotext")
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", export, path], check=True)
    return subprocess.check_output(["pdftotext", "-raw", path.stem + ".pdf", "-"], text=True).split("\f")[:-1]


@pytest.mark.parametrize("name", ["digits", "xor", "learn-xor"])
def test_numbers_fit_their_cells(example, working_directory, name):
    pages = export_page_texts(example(name), working_directory)
    assert len(pages) == len(read_cell_arrays(example(name), data_only=True))
    assert not [page for page in pages if "###" in page]


def test_front_sheet_prints_on_one_page(example, working_directory):
    first, second, *_ = export_page_texts(example("digits"), working_directory, export="pdf")
    assert "Type or paste here" in first and "runner-up" in first
    assert second.startswith("Input")


def test_german_workbook_calculates_in_german_locale(example, working_directory, monkeypatch):
    openpyxl.load_workbook(example("ziffern")).save("ziffern.xlsx")  # drops the stored values
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    pages = export_page_texts(working_directory / "ziffern.xlsx", working_directory)
    assert re.search(r"Vorhersage.*23,2 ?%", pages[0], re.S)
    assert "Die Gewichte sind unverändert." in pages[-1]
    assert not re.search("###|#WERT|#NAME|Fehler:5", "".join(pages))


@pytest.mark.parametrize("language", ["de", "ja"])
def test_training_workbook_verifies_in_other_languages(example, working_directory, language):
    text = example("learn-xor").with_suffix(".cellnet").read_text().replace("epochs=100", "epochs=2")
    (working_directory / "net.cellnet").write_text(text.replace('xor"', f'xor" language={language}'))
    run_cli("verify", path := cellnet.compile("net.cellnet"))
    assert openpyxl.load_workbook(path).sheetnames[0] == {"de": "Netz", "ja": "ネットワーク"}[language]


@pytest.mark.parametrize(("weight", "expected_text"), [(-0.0001, "-0.0001"), (3e20, "3E+20")])
def test_predictions_of_any_magnitude_are_readable(working_directory, weight, expected_text):
    (working_directory / "net.cellnet").write_text(f"input 1\ndense 1 weights=[[{weight}]]")
    book = cellnet.load(cellnet.compile("net.cellnet", rows=1))
    for name, value in ("input", 1), ("rows_input", 1), ("rows_actual", 2 * weight):
        book.set(name, value)
    book.save("filled.xlsx")
    front, score, results, *_ = (
        page.replace("E+0", "E+") for page in export_page_texts(working_directory / "filled.xlsx", working_directory)
    )
    assert expected_text in front.split() and expected_text in score.split()
    assert expected_text.removeprefix("-") in results.split() and "###" not in front + score + results
