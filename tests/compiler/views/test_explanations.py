"""The panels and sheets that explain a prediction."""

import numpy as np
import openpyxl
import plain
import pytest
from support import EXAMPLES, compile_spec_text

import cellnet

pytestmark = pytest.mark.slow

IMAGES, LABELS = plain.load_mnist_test_set()


def list_texts(book, reference):
    return [value for value in book.get(reference).flat if isinstance(value, str)]


@pytest.fixture
def digits(example):
    return cellnet.load(example("digits"))


@pytest.fixture(scope="module")
def layers():
    weights = np.load(EXAMPLES / "digits.weights.npz")
    return [
        (weights[f"dense{n}.weights"], weights[f"dense{n}.bias"], activation)
        for n, activation in ((1, "sigmoid"), (2, "linear"))
    ]


def test_front_sheet_shows_runner_up(digits, layers):
    second = plain.run_forward_pass([plain.deskew_image(IMAGES[0] / 255)], layers)[0].argsort()[-2]
    assert f"runner-up: {second}" in list_texts(digits, "Network!A1:DZ40")


@pytest.mark.parametrize(
    ("value", "status"),
    [(None, "The input is empty."), (0, "The input is empty."), ("x", "The input holds text. Use numbers only.")],
)
def test_empty_or_text_input_has_no_prediction(digits, value, status):
    digits.set(digits.get_area("input").get_cell(5) if value == "x" else "input", value)
    assert digits.get("prediction") == "?"
    assert status in list_texts(digits, "Network!A1:DZ40")
    for sheet in digits.document.sheets:
        assert not [v for v in digits.get(f"'{sheet.name}'!A1:DZ200").flat if isinstance(v, cellnet.CellError)]


def test_sample_picker_offers_correct_and_misclassified_samples(digits):
    names = list_texts(digits, "Samples!B7:B99")
    predictions = digits.sweep({"sample": names}, "prediction")
    is_misclassified = [f"({prediction:.0f}" not in name for name, prediction in zip(names, predictions, strict=True)]
    assert is_misclassified == ["misread" in name for name in names] == [False] * 20 + [True] * 10
    assert digits.sweep({"sample": [2, None]}, "prediction").tolist() == [LABELS[1], LABELS[0]]


@pytest.mark.parametrize("neuron", [1, 12, 30])
def test_why_contributions_equal_input_times_weights(digits, layers, neuron):
    digits.set("neuron", neuron)
    expected = plain.deskew_image(IMAGES[0] / 255) * layers[0][0][neuron - 1].reshape(28, 28)
    assert digits.get("contributions") == pytest.approx(expected, abs=1e-12)


def test_why_gradient_matches_finite_differences(digits, layers):
    features, perturbations = plain.deskew_image(IMAGES[0] / 255).ravel(), np.eye(784) * 1e-6
    upper, lower = (plain.run_forward_pass(features + sign * perturbations, layers)[:, 7] for sign in (1, -1))
    expected = (upper - lower) / 2e-6
    assert digits.get("input_gradient").ravel() == pytest.approx(expected, abs=1e-7)


def test_weight_checksum_detects_small_edits_and_swaps(digits):
    first, second = (digits.get_area("dense1_weights").get_cell(index) for index in (500, 501))
    first_weight, second_weight = digits.get(first), digits.get(second)
    messages = digits.sweep(
        {
            first: [first_weight, first_weight + 1e-6, second_weight],
            second: [second_weight, second_weight, first_weight],
        },
        "weights_unchanged",
    )
    assert ["edited" in message for message in messages] == [False, True, True]


def test_confusion_matrix_counts_test_set(digits):
    expected = np.zeros((10, 10))
    np.add.at(expected, (LABELS, digits.predict(IMAGES).argmax(axis=1)), 1)
    assert np.array_equal(digits.get("About!H7:Q16"), expected)


def test_decision_map_holds_output_at_each_point(example):
    book = cellnet.load(example("learn-xor"))
    axis = np.linspace(-0.125, 1.12, 21)
    points = [(x1, x2) for x2 in axis[::-1] for x1 in axis]
    assert book.get("plane").ravel() == pytest.approx(book.predict(points).ravel())


def test_labels_and_names_stay_text(working_directory):
    text = 'network "=1+1"\ninput 2\ndense 2 weights=[[1,0],[0,1]]\nlabels "=A1" \'@x"{0}*\'\nsample 2 1 -> "=A1"'
    path = compile_spec_text(working_directory, text)
    assert cellnet.load(path).sweep({"input": [[1, 0], [0, 1]]}, "prediction").tolist() == ["=A1", '@x"{0}*']
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if cell.value in ("=A1", "=1+1")} == {"s"}


def test_decision_map_marks_input_and_samples_by_label(example):
    book = cellnet.load(example("learn-xor"))
    book.set("input", [0.5, 0.5])
    book.set("Data!C10", 1)
    marks = book.get("plane_marks").reshape(21, 21)
    actual = {tuple(index): marks[tuple(index)] for index in np.argwhere(marks).tolist()}
    assert actual == {(10, 10): -1, (2, 2): 2, (18, 18): 2, (18, 2): 1, (2, 18): 2}
