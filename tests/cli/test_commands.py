import json
import shutil

import openpyxl
import pytest
from support import (
    EXAMPLE_NAMES,
    EXAMPLES,
    ROOT,
    compile_spec_text,
    copy_with_edits,
    read_parts,
    require_libreoffice,
    run_cli,
    write_book,
    write_parts,
)

import cellnet

SUM_SPEC = "input 2\ndense 1 weights=[[1, 10]]"


def test_new_lists_the_examples_and_never_overwrites(working_directory):
    assert [line.split()[0] for line in run_cli("new").stdout.splitlines()[1:]] == EXAMPLE_NAMES
    run_cli("new", "circle")
    assert sorted(path.name for path in working_directory.iterdir()) == ["circle.cellnet", "circle.csv"]
    (working_directory / "circle.csv").write_text("mine")
    assert "circle.csv already exists" in run_cli("new", "circle", status=2).stderr
    assert (working_directory / "circle.csv").read_text() == "mine"
    assert "did you mean `digits`?" in run_cli("new", "digit", status=2).stderr


@pytest.mark.slow
def test_compile_is_reproducible(working_directory):
    run_cli("new", "xor")
    run_cli("compile", "xor.cellnet")
    run_cli("compile", "xor.cellnet", "-o", "again.xlsx")
    assert (working_directory / "xor.xlsx").read_bytes() == (working_directory / "again.xlsx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modify", "expected_message"),
    [
        (lambda path: copy_with_edits(path, path, input=5), "has been edited"),
        (lambda path: run_cli("recalc", path, "--set", "input=1,2", "-o", path), "has been edited"),
        (lambda path: write_book(path, {"A1": "mine"}), "was not written by cellnet"),
        (lambda path: path.write_text("notes"), "was not written by cellnet"),
    ],
)
def test_compile_replaces_only_its_own_unmodified_workbooks(working_directory, modify, expected_message):
    path = compile_spec_text(working_directory, SUM_SPEC)
    run_cli("compile", "net.cellnet")
    modify(path)
    before = path.read_bytes()
    assert expected_message in run_cli("compile", "net.cellnet", status=2).stderr
    assert path.read_bytes() == before
    run_cli("compile", "net.cellnet", "--force")
    run_cli("verify", path)


def test_compile_and_recalc_warn_of_an_untrained_network(working_directory):
    (working_directory / "net.cellnet").write_text("input 3\ndense 2 softmax")
    assert "untrained" in run_cli("compile", "net.cellnet").stderr
    assert "untrained" in run_cli("recalc", "net.xlsx").stderr
    assert "untrained" in openpyxl.load_workbook("net.xlsx").active["A1"].value


@pytest.mark.parametrize(
    "engine", ["cellnet", *(pytest.param(name, marks=pytest.mark.slow) for name in ("formulas", "libreoffice"))]
)
def test_recalc_sets_and_gets_in_every_engine(working_directory, engine):
    if engine == "libreoffice":
        require_libreoffice()
    path = compile_spec_text(working_directory, SUM_SPEC)
    before = path.read_bytes()
    options = ["--set", "input=2,3", "--set", "Layer 1!C7=0.5", "--get", "dense1_sum", "--get", "input"]
    assert json.loads(run_cli("recalc", path, *options, "--engine", engine, "--json").stdout) == {
        "results": [{"input": None, "prediction": 32.5, "output": [32.5]}],
        "cells": {"dense1_sum": 32, "input": [[2], [3]]},
    }
    assert path.read_bytes() == before


@pytest.mark.slow
def test_recalc_prints_the_image_and_a_bar_for_each_class(example):
    lines = run_cli("recalc", example("digits"), "--input", EXAMPLES / "digit.png").stdout.splitlines()
    assert lines[0].endswith("prediction: 7")
    assert [line.count("#" * 30) for line in lines[1:11]] == [0] * 7 + [1, 0, 0]
    assert "@" in "".join(line[:30] for line in lines)


@pytest.mark.slow
def test_recalc_input_overrides_the_sample_picker_and_is_saved(example, working_directory):
    copy = copy_with_edits(example("digits"), working_directory / "copy.xlsx", sample="No. 2 (2)")
    assert "prediction: 2" in run_cli("recalc", copy).stdout
    assert "prediction: 7" in run_cli("recalc", copy, "--input", EXAMPLES / "digit.png", "-o", "saved.xlsx").stdout
    assert cellnet.load("saved.xlsx").get("prediction") == 7


def test_verify_finds_its_source_and_detects_a_change(working_directory):
    (working_directory / "a b").mkdir()
    compile_spec_text(working_directory / "a b", SUM_SPEC)
    shutil.move(working_directory / "a b", working_directory / "moved")
    assert "1,000 of 1,000" in run_cli("verify", "moved/net.xlsx").stdout
    (working_directory / "moved/net.cellnet").write_text(SUM_SPEC + " bias=1")
    assert "have changed" in run_cli("verify", "moved/net.xlsx", status=2).stderr
    assert "0 of 1,000" in run_cli("verify", "moved/net.xlsx", "--source", "moved/net.cellnet", status=1).stdout


@pytest.mark.slow
def test_inspect_describes_a_spec_without_training_it_and_a_workbook(example, working_directory):
    (working_directory / "net.cellnet").write_text("input 28x28\ndense 30 relu\ndense 10 softmax\ntrain data=mnist")
    assert "23,860 parameters" in run_cli("inspect", "net.cellnet").stdout
    assert "=SUMPRODUCT(Deskew!range,'Weights 1'!range)" in run_cli("inspect", example("digits")).stdout


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("compile nothing.cellnet", "cannot read nothing.cellnet"),
        ("compile net.cellnet -o net.cellnet", "ends in .xlsx"),
        ("compile net.cellnet -o no/net.xlsx", "there is no directory"),
        ("train net.cellnet", "no `train` line"),
        ("recalc net.cellnet", "is not an .xlsx workbook"),
        ("recalc net.xlsx --get outptu", "did you mean `output`?"),
        ("recalc net.xlsx --get Netwrk!A1", "did you mean `Network`?"),
        ("recalc net.xlsx --get A1", "which sheet"),
        ("recalc net.xlsx --set input", "gives no value"),
        ("recalc net.xlsx --set input=1,2,3", "the values are 1x3"),
        ("recalc net.xlsx --set output=1,5", "is not one number"),
        ("verify net.xlsx --data mnist", "28x28"),
    ],
)
def test_commands_report_invalid_arguments(working_directory, arguments, expected_message):
    compile_spec_text(working_directory, SUM_SPEC)
    assert expected_message in run_cli(*arguments.split(), status=2).stderr


def test_verify_opens_only_a_source_file_at_a_relative_path(working_directory):
    parts = read_parts(ROOT / "tests/stored/table-1.xlsx")
    (working_directory / "notes.txt").write_text("confidential")
    for source in "notes.txt", (working_directory / "net.cellnet").as_posix():
        properties = parts["docProps/custom.xml"].replace(b"table-1.cellnet", source.encode())
        path = write_parts(working_directory / "book.xlsx", parts | {"docProps/custom.xml": properties})
        assert "confirm that with --source" in run_cli("verify", path, status=2).stderr
