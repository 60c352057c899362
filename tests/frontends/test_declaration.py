"""The signature that a source and its options declare."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx_support import build_model
from support import run_cli

import cellnet
from cellnet import CellnetError
from cellnet.frontends import load_model, open_model
from cellnet.nn.signature import Polarity, ScoreType

BINARY = "input 1\ndense 1 sigmoid weights=[[1]]\n"
THREE_SIGMOIDS = "input 3\ndense 3 sigmoid weights=[[1, 0, 0], [0, 1, 0], [0, 0, 1]]\n"
TABLE = 'table "rows.csv"\ntarget y\ndense 1\ntrain validation=0'
ONNX_LOGIT = "(float[N, 1] x) => (float[N, 1] y) { y = Add(x, x) }"
ONNX_TWO_OUTPUTS = "(float[N, 2] x) => (float[N, 2] y, float[N, 2] z) { y = Add(x, x) z = Relu(x) }"


def write_source(text):
    """Write a spec, or an ONNX graph in text format, and return its path."""
    Path("rows.csv").write_text("a,y\n1,2\n2,5\n3,7\n")
    if text.startswith("("):
        Path("net.onnx").write_bytes(build_model(f"graph {text}").SerializeToString())
        return Path("net.onnx")
    Path("net.cellnet").write_text(text)
    return Path("net.cellnet")


def declare_signature(text, **options):
    return open_model(write_source(text), options).network.signature


def predict_in_workbook(text, inputs, **options):
    book = cellnet.load(cellnet.compile(write_source(text), **options))
    return book.sweep({"input": np.array(inputs)}, "prediction").tolist()


@pytest.mark.parametrize(
    ("text", "options", "expected_kind"),
    [
        ("input 2\ndense 3", {}, "regression"),
        ("input 2\ndense 3 sigmoid", {}, "regression"),
        ("input 2\ndense 3 softmax", {}, "classification"),
        ("input 2\ndense 2\nlabels a b", {}, "classification"),
        ("input 2\ndense 2\nsample 1 2 -> 1", {}, "classification"),
        ("input 2\ndense 2\nsample 1 2 -> 0 1", {}, "classification"),
        ("input 2\ndense 2\nsample 1 2 -> 0 1\nsample 2 1 -> 1 1", {}, "regression"),
        ("input 2\ndense 1\nsample 1 2 -> 1", {}, "regression"),
        ("input 4x4\ndense 3", {}, "classification"),
        ("input 784\ndense 10", {}, "classification"),
        ("input 4x4\ndense 16", {}, "regression"),
        ("input 4\ndense 4\nreshape 2x2", {}, "image"),
        ("input 4x4\ndense 2", {"task": "regression"}, "regression"),
        ("input 2\ndense 3", {"task": "classification"}, "classification"),
        ("input 2\ndense 3", {"labels": "a,b,c"}, "classification"),
        (BINARY, {"threshold": 0.2}, "classification"),
        (THREE_SIGMOIDS, {"task": "multilabel"}, "multilabel"),
    ],
)
def test_spec_declares_its_output_kind(text, options, expected_kind):
    assert expected_kind == declare_signature(text, **options).output.KIND


@pytest.mark.parametrize(
    ("targets", "expected_kind"),
    [([0, 1], "classification"), ([[0, 1], [1, 0]], "classification"), ([[0, 1], [2, 0]], "regression")],
)
def test_training_file_with_classes_declares_a_classifier(targets, expected_kind):
    np.savez("rows.npz", x=np.eye(2), y=targets)
    assert expected_kind == declare_signature('input 2\ndense 2\ntrain data="rows.npz"').output.KIND


@pytest.mark.parametrize(
    ("text", "expected_polarity", "is_mnist"),
    [
        ("input 2x2\ndense 2", Polarity.BRIGHTNESS, False),
        ("input 2x2\ndense 2\nsample 1 0 0 1 -> 1", Polarity.BRIGHTNESS, False),
        ('input 2x2\ndense 2\nsample "#." ".#" -> 1', Polarity.INK, False),
        ("input 28x28\ndense 10", Polarity.INK, True),
        ("input 28x28\ndense 2\nlabels cat dog", Polarity.BRIGHTNESS, False),
    ],
)
def test_image_input_declares_its_polarity(text, expected_polarity, is_mnist):
    input_spec = declare_signature(text).input
    assert (input_spec.polarity, input_spec.is_mnist) == (expected_polarity, is_mnist)


@pytest.mark.slow
def test_single_output_is_cut_at_one_half_in_a_spec_and_at_zero_if_imported():
    inputs, labels = [[-0.1], [0.15], [0.6]], ["no", "yes"]
    assert predict_in_workbook("input 1\ndense 1 weights=[[1]]", inputs, labels=labels) == ["no", "no", "yes"]
    assert predict_in_workbook(ONNX_LOGIT, inputs, labels=labels) == ["no", "yes", "yes"]
    assert declare_signature('model "net.onnx"\nlabels no yes').output.score_type is ScoreType.LOGIT
    assert declare_signature('model "net.onnx"\nsigmoid\nlabels no yes').output.score_type is ScoreType.PROBABILITY


def test_threshold_moves_the_decision_boundary():
    # sigmoid(-0.9) = 0.289 and sigmoid(-0.8) = 0.310
    assert predict_in_workbook(BINARY + "labels no yes", [[-0.9], [-0.8]], threshold=0.3) == ["no", "yes"]
    assert cellnet.verify("net.xlsx", limit=50).passed


def test_multilabel_predicts_each_label_from_the_threshold():
    options = {"task": "multilabel", "labels": ["a", "b", "c"], "threshold": 0.7}
    assert predict_in_workbook(THREE_SIGMOIDS, [[1, 0.5, 2], [0, 3, 0]], **options) == ["a, c", "b"]


@pytest.mark.slow
def test_columns_and_outputs_name_the_values_in_the_command_and_in_data_files():
    write_source("input 2\ndense 2 weights=[[1, 10], [2, 0]]")
    run_cli("compile", "net.cellnet", "--columns", "width,height", "--outputs", "area,cost", "--task", "regression")
    signature = cellnet.load("net.xlsx").manifest.signature
    assert (signature.input.element_names, signature.output.element_names) == (["width", "height"], ["area", "cost"])
    Path("rows.csv").write_text("height,note,width\n1,first,2\n")
    assert json.loads(run_cli("verify", "net.xlsx", "--data", "rows.csv", "--json").stdout)["passed"]


def test_outputs_names_each_of_several_outputs():
    outputs = declare_signature(ONNX_TWO_OUTPUTS, outputs=["sum", "positive part"]).outputs
    assert [output.name for output in outputs] == ["sum", "positive part"]


def test_options_do_not_cause_retraining():
    path = write_source("input 1\ndense 2 softmax\nlabels cat dog\ntrain epochs=1\nsample 0 -> dog\nsample 1 -> cat")
    load_model(path)
    model = load_model(path, {"labels": "Katze,Hund", "threshold": 0.2, "columns": "size"}, may_train=False)
    assert model.network.labels == ("Katze", "Hund")
    assert model.test_data.targets.tolist() == [[0, 1], [1, 0]]


def test_stored_signature_reproduces_invented_classes():
    stored = declare_signature("input 2\ndense 3\nlabels edited in cells")
    path = write_source("input 2\ndense 3")
    restored = load_model(path, signature=stored)
    assert restored.network.labels == (0, 1, 2)
    assert restored.fingerprint == load_model(path, {"labels": "0..2"}).fingerprint != load_model(path).fingerprint


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("input 2\ndense 10 softmax", {"threshold": 0.3}, "two classes, but the model has 10"),
        ("input 2\ndense 1\nlabels a b", {"threshold": 0.3}, "scores are not probabilities"),
        (BINARY, {"task": "regression", "threshold": 0.3}, "`threshold` is for a classifier"),
        (BINARY, {"task": "regression", "labels": "a,b"}, "`labels` is for a classifier"),
        (BINARY, {"labels": "a,b,c"}, "3 labels for 1 output"),
        (THREE_SIGMOIDS, {"task": "multilabel", "labels": "a,b"}, "`labels` has 2 names, but the model has 3"),
        ("input 2\ndense 3 softmax", {"task": "multilabel"}, "ends in a softmax"),
        (THREE_SIGMOIDS, {"columns": "a,b"}, "`columns` has 2 names, but the model has 3 inputs"),
        (THREE_SIGMOIDS, {"columns": "a,b,A"}, "both `a` and `A`"),
        ("input 2x2\ndense 1", {"columns": "a,b,c,d"}, "vector input"),
        (THREE_SIGMOIDS, {"outputs": "a"}, "`outputs` has 1 name, but the model has 3 output values"),
        ("input 2\ndense 2 softmax", {"outputs": "a,b"}, "name the classes with `labels`"),
        (ONNX_TWO_OUTPUTS, {"outputs": "a"}, "`outputs` has 1 name, but the model has 2 outputs"),
        (ONNX_TWO_OUTPUTS, {"outputs": "a b,a-b"}, "both `a b` and `a-b`"),
        (ONNX_LOGIT, {"mean": [1, 2]}, "`mean`: 2 numbers for 1 input"),
        (ONNX_LOGIT, {"sees": "-1..1"}, "`sees` needs a `range`"),
        (BINARY, {"range": "0..1"}, "only for an ONNX or torch model"),
        (TABLE, {"task": "classification"}, "fitted for regression"),
        (TABLE, {"labels": "a,b"}, "`labels` is for a classifier"),
        (TABLE, {"columns": "b"}, "cannot rename"),
    ],
)
def test_options_that_do_not_fit_the_model_are_rejected(text, options, expected_message):
    with pytest.raises(CellnetError, match=expected_message):
        declare_signature(text, **options)


@pytest.mark.parametrize(
    ("text", "option", "names"),
    [
        (BINARY + "labels no yes", "labels", ["yes", "no"]),
        ('table "wide.csv"\ntarget y z\ndense 2\ntrain validation=0', "outputs", ["z", "y"]),
    ],
)
def test_own_names_in_another_order_are_refused(text, option, names):
    Path("wide.csv").write_text("a,y,z\n1,2,3\n2,5,1\n")
    with pytest.raises(CellnetError, match=f"`{option}` has the model's own names in another order"):
        declare_signature(text, **{option: names})
    assert declare_signature(text, **{option: names[::-1]}) == declare_signature(text)
