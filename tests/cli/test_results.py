"""What `recalc` prints for small outputs and for a sample that does not exist."""

import json

import pytest
from support import run_cli, write_book


@pytest.mark.parametrize(
    ("value", "expected"), [(0.00012346, "0.0001235"), (-3e-7, "-3e-07"), (0, "0.0000"), (12.5, "12.5000")]
)
def test_recalc_prints_the_significant_digits_of_an_output(working_directory, value, expected):
    write_book(
        working_directory / "a.xlsx",
        {"A1": value, "B1": "=A1"},
        {"input": "S!$A$1", "output": "S!$B$1", "prediction": "S!$B$1"},
    )
    assert run_cli("recalc", "a.xlsx").stdout.split()[-1] == expected
    (working_directory / "rows.csv").write_text(f"x\n{value}\n{value}\n")
    assert run_cli("recalc", "a.xlsx", "--input", "rows.csv").stdout.split()[-1] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("sample", "expected_text"), [("99", "99"), ("-1", "-1"), ("seven", '"seven"')])
def test_recalc_reports_an_unknown_sample(example, sample, expected_text):
    arguments, problem = (
        ["recalc", example("xor"), "--set", f"sample={sample}"],
        f"sample {expected_text} does not exist",
    )
    assert run_cli(*arguments).stdout == f"no prediction: {problem}\n"
    (result,) = json.loads(run_cli(*arguments, "--json").stdout)["results"]
    assert (result["prediction"], result["problem"], set(result["output"])) == (None, problem, {None})
    assert problem in run_cli(*arguments, "--get", "output").stderr
    assert "does not exist" not in run_cli(*arguments, "--set", "sample=2").output


@pytest.mark.slow
def test_recalc_input_overrides_the_sample_but_not_the_epoch(working_directory, example):
    (working_directory / "row.csv").write_text("0,1\n")
    arguments = ["recalc", example("learn-xor"), "--input", "row.csv", "--set", "sample=99"]
    assert run_cli(*arguments).stdout.startswith("prediction: 1\n")
    assert run_cli(*arguments, "--set", "epoch=-5").stdout == "no prediction: epoch -5 does not exist\n"
