"""`recalc -o` replaces only the workbook itself and its own unedited output, unless `--force` is given."""

import os
import shutil
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from support import EXAMPLES, run_cli, write_book

import cellnet


@pytest.fixture(autouse=True)
def input_files(working_directory, example, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(working_directory / "state"))
    shutil.copy(example("penguins"), "model.xlsx")
    table = pd.read_csv(EXAMPLES / "penguins.csv")
    table[:3].to_csv("in.csv", index=False)
    table[:3].to_excel("in.xlsx", index=False, sheet_name="May")
    table[:5].to_csv("longer.csv", index=False)
    write_book(working_directory / "a.xlsx", {"A1": 1, "B1": "=A1*2"})
    write_book(working_directory / "budget.xlsx", {"A1": "rent"})


def assert_refused(*arguments, cause):
    def read_files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    before = read_files()
    message = run_cli("recalc", *arguments, status=2).stderr
    assert cause in message and "--force" in message and "wrote " not in message.replace("wrote it", "")
    assert read_files() == before


def test_recalc_replaces_an_unrelated_workbook_only_with_force():
    run_cli("recalc", "budget.xlsx", "--set", "B1=900", "-o", "budget.xlsx")
    assert_refused("a.xlsx", "-o", "budget.xlsx", cause="budget.xlsx exists and is not an earlier output")
    run_cli("recalc", "a.xlsx", "-o", "budget.xlsx", "--force")
    assert cellnet.load("budget.xlsx").get("B1") == 2


@pytest.mark.slow
@pytest.mark.parametrize("output", ["longer.csv", "budget.xlsx"])
def test_scoring_keeps_an_unrelated_file(output):
    assert_refused("model.xlsx", "--input", "in.csv", "-o", output, cause="is not an earlier output")


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize("create_link", [None, os.symlink, os.link])
def test_recalc_keeps_an_input_under_any_path(working_directory, name, create_link):
    output = f"../{working_directory.name}/{name}"
    if create_link:
        create_link(name, output := f"link-{name}")
    assert_refused("model.xlsx", "--input", name, "-o", output, cause="would replace the input")


def test_recalc_keeps_an_input_that_names_a_sheet_or_is_an_earlier_output():
    assert_refused("model.xlsx", "--input", "in.xlsx#May", "-o", "in.xlsx", cause="would replace the input")
    run_cli("recalc", "model.xlsx", "--input", "in.csv", "-o", "out.csv")
    assert_refused("model.xlsx", "--input", "out.csv", "-o", "out.csv", cause="would replace the input")


def test_force_scores_a_table_in_place():
    run_cli("recalc", "model.xlsx", "--input", "in.csv", "-o", "in.csv", "--force")
    assert pd.read_csv("in.csv")["prediction"].tolist() == ["Adelie"] * 3


def test_recalc_keeps_a_csv_output_that_links_to_the_workbook():
    Path("out.csv").symlink_to("model.xlsx")
    assert_refused("model.xlsx", "--input", "in.csv", "-o", "out.csv", cause="is not an earlier output")


def test_recalc_replaces_the_workbook_and_its_earlier_output(working_directory):
    for output in "a.xlsx", working_directory / "a.xlsx", "out.xlsx":
        for value in 3, 4:
            run_cli("recalc", "a.xlsx", "--set", f"A1={value}", "-o", output)
            assert openpyxl.load_workbook(output, data_only=True).active["B1"].value == 2 * value
    assert_refused("budget.xlsx", "-o", "out.xlsx", cause="is not an earlier output")
    run_cli("recalc", "out.xlsx", "--set", "C1=note", "-o", "out.xlsx")
    assert_refused("a.xlsx", "-o", "out.xlsx", cause="has been edited")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_recalc_replaces_a_scored_file_until_it_is_edited(suffix):
    output = Path("out" + suffix)
    output.touch()  # an empty file has nothing to lose
    run_cli("recalc", "model.xlsx", "--input", "in.csv", "-o", output)
    first_content = output.read_bytes()
    run_cli("recalc", "model.xlsx", "--input", "longer.csv", "-o", output)
    assert output.read_bytes() != first_content
    if suffix == ".xlsx":
        workbook = openpyxl.load_workbook(output)
        workbook.create_sheet("Notes")
        workbook.save(output)
    else:
        output.write_bytes(output.read_bytes().replace(b"Torgersen", b"Dream", 1))
    assert_refused("model.xlsx", "--input", "longer.csv", "-o", output, cause="has been edited")


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_STATE_HOME")
def test_recalc_accepts_only_an_identical_output_without_a_state_directory(working_directory):
    (working_directory / "state").touch()
    for _ in range(2):
        assert "will need --force" in run_cli("recalc", "model.xlsx", "--input", "in.csv", "-o", "out.csv").stderr
    assert_refused("model.xlsx", "--input", "longer.csv", "-o", "out.csv", cause="is not an earlier output")
