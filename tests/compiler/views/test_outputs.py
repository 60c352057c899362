"""What the front, Score and Check sheets display for each output kind."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from onnx_support import build_model
from sklearn.linear_model import LogisticRegression
from support import require_libreoffice

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.schema.status import InputStatus
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow

LOGITS = np.array([-1.0, -0.3, 0.3, 1.0])
PROBABILITIES = 1 / (1 + np.exp(-LOGITS))  # 0.27, 0.43, 0.57, 0.73


def compile_linear_model(weights, **options):
    """Compile `y = x @ weights` with four scoring rows."""
    input_size, output_size = np.shape(weights)
    text = f"g (double[N,{input_size}] x) => (double[N,{output_size}] y) {{ y = MatMul(x, w) }}"
    return cellnet.load(cellnet.compile(build_model(text, w=np.array(weights, float)), "net.xlsx", rows=4, **options))


def list_texts(book, sheet="Network"):
    return [value for value in book.get(f"{sheet}!A1:DZ40").flat if isinstance(value, str)]


def assert_check_passes_with_every_column_recalculated(book):
    assert book.get("check") == "PASS"
    assert set(book.get("'Row audit'!B11:ZZ11").flat) == {None, 0}


@pytest.mark.parametrize(
    ("threshold", "expected"), [(None, "no no yes yes"), (0.4, "no yes yes yes"), (0.7, "no no no yes")]
)
def test_threshold_decides_every_sheet_for_single_logit(threshold, expected):
    book = compile_linear_model([[1], [0]], labels=["no", "yes"], threshold=threshold)
    inputs = np.column_stack([LOGITS, LOGITS])
    predictions, scores = book.sweep_many({"input": inputs}, ["prediction", "scores"])
    assert predictions.tolist() == expected.split()
    assert scores.reshape(4, 2) == pytest.approx(np.column_stack([1 - PROBABILITIES, PROBABILITIES]))

    book.set("rows_input", inputs)
    book.set("rows_actual", ["yes"] * 4)
    assert book.get("rows_prediction").ravel().tolist() == expected.split()
    assert book.get("rows_output").ravel() == pytest.approx(LOGITS)
    assert book.get("Score!F8:F11").ravel() == pytest.approx(PROBABILITIES)
    assert book.get("results_accuracy") == expected.count("yes") / 4
    assert_check_passes_with_every_column_recalculated(book)
    for sheet in "Network", "Answer", "Score":
        assert any(f"Threshold {threshold}" in text for text in list_texts(book, sheet)) == (threshold is not None)


def test_effects_refer_to_label_selected_by_threshold():
    frame = pd.DataFrame({"size": [0.0, 1, 2, 3, 4, 5]})
    estimator = LogisticRegression().fit(frame, ["no", "no", "yes", "no", "yes", "yes"])
    book = cellnet.load(cellnet.compile(estimator, "net.xlsx", data=frame, threshold=0.1, rows=0))
    book.set("input", 1.5)
    current, baseline = estimator.predict_proba(pd.DataFrame({"size": [1.5, book.get("Columns!E6")]}))[:, 1]
    assert 0.1 < current < 0.5 and book.get("prediction") == "yes"
    assert book.get("effects") == pytest.approx(current - baseline)


def test_regression_lists_every_output_with_its_name():
    book = compile_linear_model([[1, 0, 2], [0, 1, 3]], columns=["rooms", "age"], outputs=["price", "rent", "tax"])
    book.set("input", [1, 10])
    assert book.get("prediction") == 1
    cells = book.get("Network!A8:DZ40")
    values = {name: cells[row, column + 1] for (row, column), name in np.ndenumerate(cells) if name in ("rent", "tax")}
    assert (values["rent"], values["tax"]) == (10, 32)
    assert not any("runner-up" in text for text in list_texts(book))
    for sheet in "Network", "Score", "Check":
        assert {"rooms", "age", "price", "rent", "tax"} <= set(list_texts(book, sheet))


def test_multilabel_prediction_joins_selected_labels():
    book = compile_linear_model(np.eye(3), labels=["red", 7, "?"], task="multilabel")
    inputs, expected = [[1, 1, 1], [-1, 1, -1], [-1, -1, -1], [1, -1, 0.1]], ["red, 7, ?", "7", "", "red, ?"]
    assert book.sweep({"input": inputs}, "prediction").tolist() == expected
    book.set("input", inputs[2])
    assert "No label reaches the threshold of 0.5." in list_texts(book)
    book.set("rows_input", inputs)
    assert book.get("rows_prediction").ravel().tolist() == expected
    assert book.get("results_label_counts").ravel().tolist() == [2, 2, 2]
    assert_check_passes_with_every_column_recalculated(book)

    require_libreoffice()
    book.save("filled.xlsx")
    with closing(LibreOffice(book.path.resolve().with_name("filled.xlsx"), Reporter())) as office:
        assert office.get(book.get_area("rows_prediction")).ravel().tolist() == expected
        assert office.get(book.get_area("check")) == "PASS"


def test_question_mark_label_is_valid_prediction():
    book = compile_linear_model(np.eye(2), labels=["?", "yes"])
    book.set("input", [1, 0])
    assert (book.get("prediction"), book.get("input_status")) == ("?", InputStatus.OK)
    assert "runner-up: yes" in list_texts(book)
    book.set("Score!A8:C9", [[1, 0, "?"], [0, 1, "?"]])
    assert [book.get(f"results_{name}") for name in ("predicted", "refused", "accuracy")] == [2, 0, 0.5]


def test_front_sheet_displays_further_outputs():
    text = "g (double[N,2] x) => (double[N,2] y, double[N,2] squares) { y = Neg(x) squares = Mul(x, x) }"
    book = cellnet.load(cellnet.compile(build_model(text), "net.xlsx", rows=1))
    assert book.get("check") == "PASS"
    book.set("input", [11, 13])
    assert "squares" in list_texts(book) and {121, 169} <= set(book.get("Network!A1:DZ40").flat)
