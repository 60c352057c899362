"""What `recalc` reports for each kind of output."""

import csv
import json
from pathlib import Path

import pytest
from support import run_cli, write_book

import cellnet


def compile_spec(text, **options):
    Path("net.cellnet").write_text(text)
    return cellnet.compile("net.cellnet", **options)


def score_rows(path, text):
    Path("in.csv").write_text(text)
    run_cli("recalc", path, "--input", "in.csv", "-o", "out.csv")
    return list(csv.DictReader(Path("out.csv").read_text().splitlines()))


@pytest.mark.slow
def test_recalc_reports_a_question_mark_label_as_a_prediction():
    path = compile_spec('input 1\ndense 2 softmax weights=[[1], [-1]]\nlabels "?" yes', rows=2)
    assert run_cli("recalc", path, "--set", "input=3").stdout.startswith("prediction: ?")
    (result,) = json.loads(run_cli("recalc", path, "--set", "input=3", "--json").stdout)["results"]
    assert result["prediction"] == "?" and "problem" not in result
    assert "no prediction: the input is blank" in run_cli("recalc", path, "--set", "input=").stdout
    rows = score_rows(path, "x1\n3\n-3\n")
    assert [(row["prediction"], row["status"]) for row in rows] == [("?", "OK"), ("yes", "OK")]
    summary = json.loads(run_cli("recalc", path, "--input", "in.csv", "-o", "out.xlsx", "--json").stdout)
    assert (summary["rows"], summary["refused"]) == (2, 0)
    assert cellnet.verify(path)


def test_recalc_reports_each_named_regression_output():
    path = compile_spec("input 1\ndense 2 weights=[[2], [3]]", outputs=["price", "weight"])
    lines = run_cli("recalc", path, "--set", "input=10").stdout.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines[1:]] == [("price", "20.0000"), ("weight", "30.0000")]
    (row,) = score_rows(path, "x1\n10\n")
    assert (row["predicted price"], row["predicted weight"]) == ("20", "30")


@pytest.mark.slow
def test_recalc_applies_the_threshold():
    path = compile_spec("input 1\ndense 1 sigmoid weights=[[1]]\nlabels no yes", threshold=0.7, rows=3)
    rows = score_rows(path, "x1\n0.8\n0.9\n")  # probabilities of 0.690 and 0.711
    assert [row["prediction"] for row in rows] == ["no", "yes"]
    assert cellnet.verify(path)


@pytest.mark.slow
def test_recalc_reports_all_predicted_labels():
    text = "input 2\ndense 2 sigmoid weights=[[1, 0], [0, 1]]\nlabels red round"
    path = compile_spec(text, task="multilabel", rows=3)
    rows = score_rows(path, "x1,x2\n1,1\n-1,1\n-1,-1\n")
    assert [(row["prediction"], row["status"]) for row in rows] == [("red, round", "OK"), ("round", "OK"), ("", "OK")]
    assert run_cli("recalc", path, "--set", "input=-1").stdout.startswith("prediction: (no label)")
    assert cellnet.verify(path)


def test_recalc_lists_the_outputs_of_a_workbook_without_a_prediction_cell():
    path = write_book("own.xlsx", {"B1": "=2*A1", "C1": "=3*A1"}, {"input": "S!$A$1", "output": "S!$B$1:$C$1"})
    Path("in.csv").write_text("1\n2\n")
    lines = run_cli("recalc", path, "--input", "in.csv").stdout.splitlines()
    assert lines == ["input      output", "in.csv[1]  2.0000, 3.0000", "in.csv[2]  4.0000, 6.0000"]
