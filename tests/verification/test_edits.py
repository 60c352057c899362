"""`verify` names every edited cell, and accepts what users may do to a workbook."""

import json
import os
import random
import shutil
import subprocess
from functools import cache
from pathlib import Path

import openpyxl
import pytest
from mutations import generate_mutations
from openpyxl.formula.translate import Translator
from support import (
    EXAMPLE_NAMES,
    ROOT,
    compile_spec_text,
    copy_with_edits,
    read_parts,
    require_libreoffice,
    run_cli,
    write_parts,
)

import cellnet
from cellnet.verification import verifier

# CELLNET_MUTATIONS=all tries every mutation of every example.
IS_EXHAUSTIVE = os.environ.get("CELLNET_MUTATIONS") == "all"
CALC_EDITOR = ROOT / "tests/fixtures/calc_editor.py"
SAMPLE_SIZES = {"penguins": 16, "cars": 4, "xor": 10, "learn-xor": 3, "perceptron": 3, "digits": 2}


def verify_copy(original, copy, *options, status):
    return run_cli("verify", copy, "--source", original.with_suffix(".cellnet"), "--limit", 2, *options, status=status)


def get_range(workbook, name):
    ((sheet, cells),) = workbook.defined_names[name].destinations
    return workbook[sheet][cells.replace("$", "")]


def edit_in_calc(*jobs):
    require_libreoffice()
    subprocess.run(["/usr/bin/python3", CALC_EDITOR, json.dumps(jobs, default=str)], check=True)


@pytest.mark.parametrize("name", EXAMPLE_NAMES if IS_EXHAUSTIVE else SAMPLE_SIZES)
@pytest.mark.slow
def test_verify_names_the_cell_of_each_mutation(example, name, monkeypatch):
    path = example(name)
    parts, mutations = read_parts(path), list(generate_mutations(path))
    if not IS_EXHAUSTIVE:
        mutations = random.Random(0).sample(mutations, SAMPLE_SIZES[name])
    # The source is the same for all mutations, so it is loaded and compiled once.
    model = verifier.load_reference_model(cellnet.load(path), None)
    monkeypatch.setattr(verifier, "load_reference_model", lambda *_: model)
    compile_once = cache(lambda rows, compile=verifier._compile_in_memory: compile(model, rows))
    monkeypatch.setattr(verifier, "_compile_in_memory", lambda _, rows: compile_once(rows))
    for mutation in mutations:
        output = verify_copy(path, write_parts("mutant.xlsx", mutation.apply(parts)), status=1).stdout
        assert mutation.is_named_in(output), (mutation, output)
        assert output.count("was compiled as") == 1, (mutation, output)
    print(f"{name}: {len(mutations)} mutations")


def reverse_label_index(path, copy):
    workbook = openpyxl.load_workbook(path)
    for (cell,) in get_range(workbook, "rows_prediction"):
        start, _, end = cell.value.rpartition('),""')
        formula, _, index = start.rpartition(",")
        cell.value = f'{formula},4-{index}),""{end}'
    workbook.save(copy)
    return get_range(workbook, "rows_prediction")[0][0].coordinate


@pytest.mark.slow
def test_verify_names_cells_of_an_edited_column(example):
    address = reverse_label_index(example("penguins"), "edited.xlsx")
    output = verify_copy(example("penguins"), "edited.xlsx", status=1).stdout
    assert f"Score!{address} is =IF(" in output
    assert "195 more cells of the sheet `Score` were edited" in output
    assert "the wrong prediction" in output


@pytest.mark.slow
def test_verify_reports_a_circular_edit_as_a_failure(example):
    copy = copy_with_edits(example("xor"), "edited.xlsx", dense1_bias="=SUM(output)")
    report = json.loads(verify_copy(example("xor"), copy, "--json", status=1).stdout)
    assert "is =SUM(output), but was compiled as -0.5" in report["differences"][0]


@pytest.mark.slow
def test_verify_reports_a_deleted_sheet(example):
    workbook = openpyxl.load_workbook(example("xor"))
    del workbook["About"]
    workbook.save("edited.xlsx")
    assert "the sheet `About` is missing" in verify_copy(example("xor"), "edited.xlsx", status=1).stdout


@pytest.mark.slow
def test_verify_accepts_added_cells_sheets_inputs_and_rows(example):
    workbook = openpyxl.load_workbook(example("penguins"))
    workbook.create_sheet("Mine", 0)["A1"] = "=Form!B8*NOSUCHFUNCTION(2"
    workbook["Layer 1"]["AZ40"], workbook["Form"]["A40"] = "=SUM(B7:B9)", "a note"
    get_range(workbook, "input")[1][0].value = 45.5
    sheet, last_row = workbook["Score"], get_range(workbook, "rows_input")[-1][0].row
    for cell in sheet[last_row]:
        for row in range(last_row + 1, last_row + 6) if cell.data_type == "f" else ():
            target = sheet.cell(row, cell.column)
            target.value = Translator(cell.value, cell.coordinate).translate_formula(target.coordinate)
    sheet.cell(last_row + 3, 2).value = 40
    workbook.save("extended.xlsx")
    verify_copy(example("penguins"), "extended.xlsx", status=0)

    target = sheet.cell(last_row + 3, get_range(workbook, "rows_prediction")[0][0].column)
    target.value = "Gentoo"
    workbook.save("extended.xlsx")
    output = verify_copy(example("penguins"), "extended.xlsx", status=1).stdout
    assert f'Score!{target.coordinate} is "Gentoo", but was compiled as =IF(' in output


@pytest.mark.slow
def test_verify_accepts_what_users_do_in_calc(example):
    penguins, xor = example("penguins"), example("xor")
    last_row = cellnet.load(penguins).get_area("rows_input").bottom
    moves = [["insert_row", "Form", 1], ["insert_row", "Layer 1", 5], ["insert_column", "Score", 1]]
    moves += [["type", "Score", ["A7", "customer"]], ["rename", "Columns", "Spalten (alt)"]]
    rows = [["fill_down", "Score", f"A{last_row}:DZ{last_row + 20}"], ["delete_row", "Score", 20]]
    saved = {name: example(name) for name in ("cars", "learn-xor", "ziffern")}
    edit_in_calc(
        *([path, f"{name}.xlsx", []] for name, path in saved.items()),
        [penguins, "moved.xlsx", moves],
        [penguins, "rows.xlsx", rows],
        [xor, "xor.xlsx", [["insert_column", "Network", 1], ["insert_row", "Network", 6]]],
        [penguins, "edited.xlsx", [*moves, ["type", "Layer 1", ["A1", "Another title"]]]],
    )
    for name, path in saved.items():
        verify_copy(path, f"{name}.xlsx", status=0)
    verify_copy(penguins, "moved.xlsx", status=0)
    verify_copy(penguins, "rows.xlsx", status=0)
    verify_copy(xor, "xor.xlsx", status=0)
    output = verify_copy(penguins, "edited.xlsx", status=1).stdout
    assert output.count("was compiled as") == 1 and "'Layer 1'!A1 is \"Another title\"" in output


@pytest.mark.slow
def test_checksums_survive_calc_without_recompiling(example, monkeypatch):
    """A later release may lay the workbook out differently, so the checksums must suffice."""
    paths = [
        example("penguins"),
        compile_spec_text(Path(), "input 1\ndense 2 weights=[[1e-7], [3]]\nlabels TRUE FALSE"),
    ]
    Path("named.cellnet").write_text("input 2\ndense 1 weights=[[1, 2]]")
    paths.append(cellnet.compile("named.cellnet", columns=["a_x000D_", "b"]))
    edit_in_calc(*([path, f"saved{index}.xlsx", []] for index, path in enumerate(paths)))
    monkeypatch.setattr(verifier, "_compile_in_memory", lambda *_: pytest.fail("a checksum differs"))
    for index, path in enumerate(paths):
        verify_copy(path, f"saved{index}.xlsx", status=0)


@pytest.mark.slow
def test_checksums_name_an_edit_when_the_layout_has_changed(example, monkeypatch):
    monkeypatch.setattr(verifier, "_compile_in_memory", lambda *_: cellnet.load(example("xor")))
    path = example("penguins")
    parts = read_parts(path)
    for mutation in random.Random(1).sample(list(generate_mutations(path)), 8):
        output = verify_copy(path, write_parts("mutant.xlsx", mutation.apply(parts)), status=1).stdout
        assert mutation.is_named_in(output), (mutation, output)


@pytest.mark.slow
def test_verify_checks_the_answers_of_a_workbook_without_checksums():
    for path in (ROOT / "tests/stored").glob("table-1.*"):
        shutil.copy(path, path.name)
    assert "no cell checksums" in run_cli("verify", "table-1.xlsx").stdout
    edits = {"prediction": "the answer does not", "rows_status": "but should be", "status": "the form differs"}
    for name, expected_message in edits.items():
        copy = copy_with_edits("table-1.xlsx", "edited.xlsx", **{name: "OK"})
        assert expected_message in run_cli("verify", copy, status=1).stdout


def test_verify_reports_damaged_checksums(example):
    workbook = openpyxl.load_workbook(example("xor"))
    workbook.custom_doc_props["cellnet.cells.0"].value = "AAAA"
    workbook.save("damaged.xlsx")
    assert "damaged cell checksums" in verify_copy(example("xor"), "damaged.xlsx", status=2).stderr
    workbook.custom_doc_props.props = [entry for entry in workbook.custom_doc_props if ".cells." not in entry.name]
    workbook.save("damaged.xlsx")
    assert "has lost its cell checksums" in verify_copy(example("xor"), "damaged.xlsx", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("layer_name", ["c1", "r2", "r1c1", "rc3"])
def test_layer_names_like_r1c1_references_give_valid_defined_names(layer_name):
    path = compile_spec_text(Path(), f"input 2\ndense 1 name={layer_name} weights=[[1, 2]] bias=[3]")
    assert f"_{layer_name}_bias" in openpyxl.load_workbook(path).defined_names
    assert not [name for name in openpyxl.load_workbook(path).defined_names if name.startswith(layer_name)]
    assert cellnet.load(path).get(f"{layer_name}_bias") == 3
    run_cli("verify", path)


@pytest.mark.slow
def test_verify_accepts_error_values_where_the_model_gives_nan():
    from onnx import parser

    graph = "agraph (float[N, 2] x) => (float[N, 2] y) { y = Log(x) }"
    path = cellnet.compile(parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), "log.xlsx")
    assert cellnet.load(path).predict([[-1, 1]]).tolist() == [[cellnet.CellError.NUM, 0]]
    assert "1,000 of 1,000" in run_cli("verify", path).stdout


@pytest.mark.slow
def test_stored_checksums_still_match_and_name_an_edit():
    path = ROOT / "tests/stored/checksums-1.xlsx"
    assert "compiled cells for edits" in run_cli("verify", path).stdout
    mutation = next(mutation for mutation in generate_mutations(path) if mutation.sheet == "Layer 1")
    output = verify_copy(path, write_parts("mutant.xlsx", mutation.apply(read_parts(path))), status=1).stdout
    assert mutation.is_named_in(output)


@pytest.mark.slow
def test_verify_names_the_input_cells_that_change_the_training():
    text = "input 1\ndense 1\ntrain in=workbook epochs=2 rate=0.1\nsample 1 -> 2\nsample 3 -> 5"
    path = compile_spec_text(Path(), text)
    run_cli("recalc", path, "--set", "learning_rate=0.2", "--set", "Data!D7=4", "--set", "input=7", "-o", "typed.xlsx")
    differences = [text for text in cellnet.verify("typed.xlsx").differences if "was compiled as" in text]
    assert differences == ["Training!B6 is 0.2, but was compiled as 0.1", "Data!D7 is 4, but was compiled as 2"]
