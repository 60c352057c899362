"""A vector model takes named columns by name, from Python and from files."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from support import compile_spec_text, run_cli, write_book

import cellnet

SPEC = "input 2\ndense 1 weights=[[1, 10]]"


@pytest.fixture
def named_path():
    Path("net.cellnet").write_text(SPEC)
    return cellnet.compile("net.cellnet", columns=["width", "height"], rows=2)


def test_predict_matches_numbered_columns_by_name():
    book, table = cellnet.load(compile_spec_text(Path(), SPEC)), pd.DataFrame({"x1": [1, 3], "x2": [2, 4]})
    for samples in table, table[["x2", "x1"]], table.rename(columns=str.upper)[["X2", "X1"]].assign(label="a"):
        assert book.predict(samples).tolist() == [[21], [43]]
    assert book.predict({"x2": [2], "x1": [1]}).tolist() == book.predict([{"x2": 2, "x1": 1}]).tolist() == [[21]]


@pytest.mark.parametrize("columns", [["b", "a"], ["x0", "x1"], [0, 1]])
def test_predict_takes_other_columns_by_position(columns):
    book = cellnet.load(compile_spec_text(Path(), SPEC))
    assert book.predict(pd.DataFrame([[1, 2]], columns=columns)).tolist() == [[21]]


@pytest.mark.slow
def test_predict_matches_declared_columns_by_name(named_path):
    book = cellnet.load(named_path)
    assert book.predict(pd.DataFrame({"id": ["a"], "Height": [2], "width": [1]})).tolist() == [[21]]
    assert book.predict([[1, 2]]).tolist() == [[21]]
    with pytest.raises(cellnet.CellnetError, match="no column `height`"):
        book.predict(pd.DataFrame({"width": [1], "depth": [2]}))
    with pytest.raises(cellnet.CellnetError, match="differ in length"):
        book.predict({"width": [1], "height": [2, 3]})


@pytest.mark.slow
@pytest.mark.parametrize("text", ["height,id,width\n2,a,1\n", "1,2\n"])
def test_recalc_matches_declared_columns_by_name(named_path, text):
    Path("in.csv").write_text(text)
    (result,) = json.loads(run_cli("recalc", named_path, "--input", "in.csv", "--json").stdout)["results"]
    assert result["prediction"] == 21
    run_cli("recalc", named_path, "--input", "in.csv", "-o", "out.csv")
    assert next(csv.DictReader(Path("out.csv").read_text().splitlines()))["prediction"] == "21"
    run_cli("recalc", named_path, "--input", "in.csv", "-o", "out.xlsx")
    assert cellnet.load("out.xlsx").get("rows_prediction")[0, 0] == 21


@pytest.mark.slow
def test_recalc_refuses_a_header_without_the_declared_columns(named_path):
    Path("in.csv").write_text("depth,width\n2,1\n")
    assert "no column `height`" in run_cli("recalc", named_path, "--input", "in.csv", status=2).stderr


def test_grid_columns_are_matched_by_the_names_of_the_scoring_sheet():
    path = compile_spec_text(Path(), "input 2x2\nflatten\ndense 1 weights=[[1, 10, 100, 1000]]")
    table = pd.DataFrame({"2·2": [4], "1·1": [1], "2·1": [3], "1·2": [2]})
    assert cellnet.load(path).predict(table).tolist() == [[4321]]
    table.to_csv("in.csv", index=False)
    assert run_cli("recalc", path, "--input", "in.csv", "--get", "output").stdout.endswith("output = 4321\n")


def test_predict_matches_numbered_columns_in_a_workbook_without_a_signature():
    path = write_book("own.xlsx", {"C1": "=A1+10*B1"}, {"input": "S!$A$1:$B$1", "output": "S!$C$1"})
    assert cellnet.load(path).predict(pd.DataFrame({"x2": [2], "x1": [1]})).tolist() == [[21]]


@pytest.mark.slow
def test_a_replaced_scoring_header_fails_neither_verify_nor_scoring(named_path):
    run_cli("recalc", named_path, "--set", "Score!A7:B7=height,width", "-o", "pasted.xlsx")
    assert cellnet.verify("pasted.xlsx", limit=2)
    Path("in.csv").write_text("height,width\n2,1\n")
    run_cli("recalc", "pasted.xlsx", "--input", "in.csv", "-o", "out.xlsx")
    assert cellnet.load("out.xlsx").get("rows_prediction")[0, 0] == 21


def test_predict_reads_the_columns_of_a_vector_model_as_in_a_file(named_path):
    book = cellnet.load(named_path)
    table = pd.DataFrame({"height": ["$1,200", "(3)"], "width": pd.to_datetime(["2024-03-01", "2024-03-02"])})
    assert book.predict(table).tolist() == [[45352 + 12000], [45353 - 30]]
    for value, expected_message in ("abc", "`height` at position 1 holds `abc`"), (None, "position 1 is missing"):
        with pytest.raises(cellnet.CellnetError, match=expected_message):
            book.predict({"width": [1, 2], "height": [3, value]})
