"""End to end: spec to workbook to prediction, on the whole MNIST test set."""

import json
import subprocess

import numpy as np
import openpyxl
import plain
import pytest
from support import EXAMPLES, copy_with_edits, require_libreoffice, run_cli

import cellnet

pytestmark = pytest.mark.slow

IMAGES, LABELS = plain.load_mnist_test_set()


def load_layers(name, *activations):
    weights = np.load(EXAMPLES / f"{name}.weights.npz")
    return [(weights[f"dense{n}.weights"], weights[f"dense{n}.bias"], f) for n, f in enumerate(activations, 1)]


@pytest.fixture(scope="module")
def expected():
    return plain.run_forward_pass(
        [plain.deskew_image(image / 255) for image in IMAGES], load_layers("digits", "sigmoid", "softmax")
    )


def test_all_test_images_equal_numpy(example, expected):
    book = cellnet.load(example("digits"))
    predictions = book.sweep({"input": IMAGES}, "prediction")
    assert abs(book.predict(IMAGES) - expected).max() < 1e-9
    assert np.array_equal(predictions, expected.argmax(axis=1))
    assert len(predictions) == 10_000
    assert (predictions == LABELS).mean() > 0.981


def test_ziffern_example_equals_numpy(example):
    expected = plain.ACTIVATIONS["softmax"](
        plain.run_forward_pass(IMAGES / 255, load_layers("ziffern", "sigmoid", "sigmoid"))
    )
    assert abs(cellnet.load(example("ziffern")).predict(IMAGES) - expected).max() < 1e-9


def test_verify_passes_on_the_test_set(example, expected):
    report = json.loads(run_cli("verify", example("digits"), "--json").stdout)
    assert (report["samples"], report["agree"], report["passed"]) == (10_000, 10_000, True)
    assert report["accuracy"] == (expected.argmax(axis=1) == LABELS).mean()
    assert report["max_error"] < 1e-9


def test_verify_passes_in_libreoffice(example):
    require_libreoffice()
    report = json.loads(
        run_cli("verify", example("digits"), "--engine", "libreoffice", "--limit", 1000, "--json").stdout
    )
    assert (report["agree"], report["passed"]) == (1000, True)


def test_verify_passes_in_formulas(example):
    report = json.loads(run_cli("verify", example("digits"), "--engine", "formulas", "--json").stdout)
    assert (report["agree"], report["passed"]) == (3, True)


def test_deskew_classifies_off_center_digits(example):
    shifted = np.roll(IMAGES[:300], (-3, 3), axis=(1, 2))
    assert (cellnet.load(example("digits")).predict(shifted).argmax(axis=1) == LABELS[:300]).mean() > 0.95


def test_edited_weight_changes_the_prediction_and_fails_verify(example, working_directory):
    copy = copy_with_edits(example("digits"), working_directory / "copy.xlsx", dense2_bias=100)
    assert cellnet.load(copy).get("prediction") == 0
    output = run_cli("verify", copy, "--source", EXAMPLES / "digits.cellnet", status=1).stdout
    assert "the first difference is in dense2" in output
    assert "'Layer 2'!D7 is" in output
    assert "'Layer 2'!C7 does not hold the source's value of dense2.bias" in output


def test_edited_formula_changes_the_prediction_and_fails_verify(example, working_directory):
    copy = copy_with_edits(example("digits"), working_directory / "copy.xlsx", dense1_activation="=1000*D7")
    assert (cellnet.load(copy).predict(IMAGES[:200]).argmax(axis=1) == LABELS[:200]).mean() < 0.6
    output = run_cli("verify", copy, "--source", EXAMPLES / "digits.cellnet", "--limit", 50, status=1).stdout
    assert "the first difference is in dense1" in output
    assert "'Layer 1'!E7 is" in output


def test_verify_detects_an_edit_that_no_sample_exercises(example, working_directory):
    copy = copy_with_edits(
        example("ziffern"), working_directory / "copy.xlsx", dense1_weights=7
    )  # the corner pixel is always 0
    output = run_cli("verify", copy, "--source", EXAMPLES / "ziffern.cellnet", status=1).stdout
    assert "10,000 of 10,000" in output
    assert "'Gewichte 1'!A6 does not hold" in output


def test_verify_and_recalc_accept_a_workbook_saved_by_libreoffice(example, working_directory):
    require_libreoffice()
    original = cellnet.compile(
        EXAMPLES / "digits.cellnet", (working_directory / "a").mkdir() or working_directory / "a/net.xlsx"
    )
    profile = f"-env:UserInstallation={(working_directory / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "b", original], check=True)
    assert json.loads(run_cli("verify", "b/net.xlsx", "--json").stdout)["agree"] == 10_000
    assert "prediction: 7" in run_cli("recalc", "b/net.xlsx", "--input", EXAMPLES / "digit.png").stdout


def test_workbook_is_small_and_stores_its_outputs(example, expected):
    stored = openpyxl.load_workbook(example("digits"), data_only=True)
    assert example("digits").stat().st_size < 1_500_000
    assert [cell.value for (cell,) in stored["Layer 2"]["F7:F16"]] == pytest.approx(expected[0], abs=1e-12)
