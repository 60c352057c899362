"""`compile` compares a model with onnxruntime: its outputs, and its own label output."""

from pathlib import Path

import numpy as np
import pytest
from onnx_support import build_model, compile_and_load, run_onnxruntime
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import cellnet
from cellnet.frontends.onnx.operators import OPERATORS

INITIALIZERS = {
    "w": np.array([[1, -1, 0.2], [0.3, 0.5, -1]], "f"),
    "w1": np.array([[1], [-1]], "f"),
    "costs": np.array([1, 1, 1.05], "f"),
    "far": np.array([0, 0, -3000], "f"),
    "ids": np.array([10, 20, 30]),
    **{name: np.float32(value) for name, value in {"half": 0.5, "cutoff": 0.52}.items()},
}
THREE_CLASSES = "z = MatMul(x, w) y = Softmax(z) "
ONE_SCORE = "z = MatMul(x, w1) y = Sigmoid(z) "
SAMPLES = np.random.default_rng(1).normal(size=(50, 2))


def build_classifier(body, label_type="int64"):
    return build_model(f"g (float[1,2] x) => (float[1,n] y, {label_type}[1,1] label) {{{body}}}", **INITIALIZERS)


@pytest.mark.parametrize(
    ("body", "label_type", "labels"),
    [
        (THREE_CLASSES + "label = ArgMin<axis=1>(y)", "int64", None),
        (THREE_CLASSES + "i = ArgMin<axis=1>(y) label = Cast<to=1>(i)", "float", None),
        (THREE_CLASSES + "c = Mul(y, costs) label = ArgMax<axis=1>(c)", "int64", None),
        (THREE_CLASSES + "i = ArgMax<axis=1>(y) label = Gather(ids, i)", "int64", None),
        ("z = MatMul(x, w) y = Add(z, far) c = Mul(y, costs) label = ArgMax<axis=1>(c)", "int64", None),
        (ONE_SCORE + "label = Greater(y, cutoff)", "bool", ["no", "yes"]),
        (ONE_SCORE + "label = Less(y, half)", "bool", ["no", "yes"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*differs from onnxruntime")  # float32 softmax underflows, so ArgMin has ties
def test_label_with_another_decision_rule_is_refused(body, label_type, labels):
    with pytest.raises(cellnet.CellnetError, match=r"the label output `label` is .* where the scores of"):
        compile_and_load(build_classifier(body, label_type), labels=labels)
    assert not Path("net.xlsx").exists()


@pytest.mark.parametrize(
    ("body", "label_type", "labels"),
    [
        (THREE_CLASSES + "label = ArgMax<axis=1>(z)", "int64", None),
        (THREE_CLASSES + "n = Neg(y) label = ArgMin<axis=1>(n)", "int64", None),
        (THREE_CLASSES + "i = ArgMax<axis=1>(y) label = Gather(ids, i)", "int64", [10, 20, 30]),
        (ONE_SCORE + "label = Greater(y, half)", "bool", [0, 1]),
        ("y = MatMul(x, w1) label = Greater(y, half)", "bool", [0, 1]),
    ],
)
def test_prediction_matches_label_output(body, label_type, labels):
    model = build_classifier(body, label_type)
    predictions = compile_and_load(model, labels=labels).sweep({"input": SAMPLES}, "prediction")
    assert predictions.tolist() == run_onnxruntime(model, SAMPLES, 1).ravel().tolist()


def test_scalar_output_without_classes_is_not_compared_as_label():
    model = build_classifier(THREE_CLASSES + "label = ReduceMax(y)", "float")
    assert compile_and_load(model).predict(SAMPLES) == pytest.approx(run_onnxruntime(model, SAMPLES), abs=1e-6)


def test_threshold_option_reproduces_label_output():
    model = build_classifier(ONE_SCORE + "label = Greater(y, cutoff)", "bool")
    samples = np.array([[0.05, 0], [0.1, 0], [-1, 0]])  # probabilities 0.512, 0.525 and 0.269
    book = compile_and_load(model, labels=["no", "yes"], threshold=0.52)
    assert book.sweep({"input": samples}, "prediction").tolist() == ["no", "yes", "no"]


def test_threshold_option_replaces_the_default_rule_of_label_output():
    options, samples = {"labels": ["no", "yes"], "threshold": 0.3}, np.array([[-0.8, 0], [-0.9, 0]])  # 0.310, 0.289
    book = compile_and_load(build_classifier(ONE_SCORE + "label = Greater(y, half)", "bool"), **options)
    assert book.sweep({"input": samples}, "prediction").tolist() == ["yes", "no"]
    with pytest.raises(cellnet.CellnetError, match="the label output `label` is"):
        compile_and_load(build_classifier(ONE_SCORE + "label = Less(y, half)", "bool"), **options)


@pytest.mark.parametrize("options", [{"task": "classification"}, {"labels": [0, 1, 2]}])
def test_classifier_with_only_a_class_index_predicts_that_class(options):
    model = build_model("g (float[1,2] x) => (int64[1,1] y) {z = MatMul(x, w) y = ArgMax<axis=1>(z)}", **INITIALIZERS)
    predictions = compile_and_load(model, **options).sweep({"input": SAMPLES}, "prediction")
    assert predictions.tolist() == run_onnxruntime(model, SAMPLES).ravel().tolist()
    assert set(predictions) == {0, 1, 2}


def test_further_output_that_differs_from_onnxruntime_is_reported(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Abs", lambda x, /: x + 1)
    with pytest.warns(UserWarning, match="the output of Abs `z` differs from onnxruntime"):
        compile_and_load(build_model("g (float[1,2] x) => (float[1,2] y, float[1,2] z) {y = Neg(x) z = Abs(x)}"))


def test_operator_that_differs_from_onnxruntime_is_refused(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Abs", lambda x, /: x + 1)
    with pytest.raises(cellnet.CellnetError, match="the output of Abs `y` differs from onnxruntime"):
        compile_and_load(build_model("g (float[1,2] x) => (float[1,2] y) {y = Abs(x)}"))


def export_wine_classifier(to_onnx, estimator):
    x, y = load_wine(return_X_y=True)
    x, y = StandardScaler().fit_transform(x[y < 2]), y[y < 2] * 5 + 1
    return to_onnx(estimator.fit(x, y), x[:1].astype("f")), x


@pytest.mark.slow
def test_binary_linear_svc_predicts_second_class_above_zero(to_onnx):
    estimator = LinearSVC(C=0.001)
    model, x = export_wine_classifier(to_onnx, estimator)
    assert ((estimator.decision_function(x) > 0) & (estimator.decision_function(x) < 0.5)).any()
    assert compile_and_load(model).sweep({"input": x}, "prediction").tolist() == estimator.predict(x).tolist()


@pytest.mark.slow
def test_label_output_with_other_class_names_requires_labels_option(to_onnx):
    estimator = OneVsRestClassifier(LogisticRegression())
    model, x = export_wine_classifier(to_onnx, estimator)
    with pytest.raises(cellnet.CellnetError) as error:
        compile_and_load(model)
    assert error.value.hint.endswith("--labels 1,6")
    predictions = compile_and_load(model, labels=[1, 6]).sweep({"input": x}, "prediction")
    assert predictions.tolist() == estimator.predict(x).tolist()


@pytest.mark.slow
def test_check_sheet_passes_for_integer_inputs():
    model = build_model("g (int64[1,2] x) => (float[1,3] y) {c = Cast<to=1>(x) y = MatMul(c, w)}", **INITIALIZERS)
    assert compile_and_load(model, rows=1).get("check") == "PASS"
