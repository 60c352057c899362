"""The signature of an imported model follows from its graph."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import build_model, compile_and_load
from support import run_cli

from cellnet.frontends import open_model
from cellnet.nn.signature import ScoreType

INITIALIZERS = {
    "w": np.array([[1, -1, 0.2], [0.3, 0.5, -1]], "f"),
    "w1": np.array([[1], [0]], "f"),
    "small": np.array([[0.1], [0.1]], "f"),
    "kernel": np.ones((1, 1, 2, 2), "f"),
    "row_kernel": np.ones((1, 1, 1, 2), "f"),
    "second": np.array([1]),
    **{name: np.float32(value) for name, value in {"zero": 0, "half": 0.5, "one": 1}.items()},
}
SCORES, LOGIT = "z = MatMul(x, w) ", "z = MatMul(x, w1) "


def build_vector_model(body, further_outputs=""):
    return build_model(f"g (float[1,2] x) => (float[1,n] y {further_outputs}) {{{body}}}", **INITIALIZERS)


def load_signature(model, **options):
    onnx.save(model, "net.onnx")
    return open_model(Path("net.onnx"), options).network.signature


@pytest.mark.parametrize(
    ("body", "expected_type"),
    [
        (SCORES + "y = Softmax(z)", ScoreType.PROBABILITY),
        (SCORES + "e = Exp(z) s = ReduceSum(e) y = Div(e, s)", ScoreType.PROBABILITY),
        (LOGIT + "p = Sigmoid(z) q = Sub(one, p) y = Concat<axis=1>(q, p)", ScoreType.PROBABILITY),
        (SCORES + "y = LogSoftmax(z)", ScoreType.LOGIT),
        (SCORES + "p = Softmax(z) y = Log(p)", ScoreType.LOGIT),
    ],
)
def test_softmax_output_is_classification(body, expected_type):
    output = load_signature(build_vector_model(body)).output
    assert (output.KIND, output.score_type) == ("classification", expected_type)


@pytest.mark.parametrize(
    ("body", "further_outputs", "expected_kind"),
    [
        ("y = MatMul(x, w)", "", "regression"),
        (SCORES + "y = Sigmoid(z)", "", "regression"),
        ("p = Softmax(x) y = MatMul(p, w)", "", "regression"),
        ("y = MatMul(x, w) a = ArgMax<axis=1>(y)", ", int64[1,1] a", "classification"),
        ("y = MatMul(x, w) a = Softmax(y)", ", float[1,3] a", "classification"),
        ("y = MatMul(x, w) a = Softmax(x)", ", float[1,2] a", "regression"),
    ],
)
def test_output_without_softmax_has_classes_only_if_graph_derives_them(body, further_outputs, expected_kind):
    assert expected_kind == load_signature(build_vector_model(body, further_outputs)).output.KIND


@pytest.mark.parametrize(
    ("body", "expected_type"),
    [
        (LOGIT + "y = Sigmoid(z)", ScoreType.PROBABILITY),
        (LOGIT + "y = Clip(z, zero, one)", ScoreType.PROBABILITY),
        (LOGIT + "c = Greater(z, zero) y = Cast<to=1>(c)", ScoreType.PROBABILITY),
        (SCORES + "p = Sigmoid(z) y = ReduceMean(p)", ScoreType.PROBABILITY),
        (SCORES + "p = Softmax(z) y = Gather<axis=1>(p, second)", ScoreType.PROBABILITY),
        ("y = MatMul(x, w1)", ScoreType.LOGIT),
        (LOGIT + "y = Tanh(z)", ScoreType.LOGIT),
        ("h = Sigmoid(x) z = MatMul(h, small) y = Add(z, half)", ScoreType.LOGIT),  # in 0..1 only by its weights
    ],
)
def test_single_score_is_probability_only_if_last_operations_bound_it(body, expected_type):
    assert load_signature(build_vector_model(body), labels="no yes").output.score_type == expected_type


@pytest.mark.parametrize(
    ("shape", "body", "options", "expected_kind"),
    [
        ("1,6,8", "h = Relu(x)", {}, "sequence"),
        ("1,6,8", "h = Relu(x)", {"range": "0..255"}, "image"),
        ("1,28,28", "h = Relu(x)", {}, "image"),
        ("1,1,6,8", "h = Relu(x)", {}, "image"),
        ("1,6,8,3", "h = Relu(x)", {}, "image"),
        ("1,6,8", "u = Unsqueeze(x, second) h = Conv(u, kernel)", {}, "image"),
        ("1,6,8", "u = Unsqueeze(x, second) h = Conv(u, row_kernel)", {}, "sequence"),
        ("1,48", "h = Relu(x)", {}, "vector"),
        ("1,48", "h = Relu(x)", {"shape": "6x8"}, "image"),
    ],
)
def test_input_is_image_only_on_evidence(shape, body, options, expected_kind):
    model = build_model(f"g (float[{shape}] x) => (float[1,n] y) {{{body} y = Flatten(h)}}", **INITIALIZERS)
    assert expected_kind == load_signature(model, **options).input.KIND


@pytest.mark.parametrize(("body", "expected"), [("y = MatMul(x, w1)", "yes"), (LOGIT + "y = Clip(z, zero, one)", "no")])
def test_recalc_cuts_logit_at_zero_and_probability_at_one_half(body, expected):
    compile_and_load(build_vector_model(body), labels=["no", "yes"])
    Path("sample.csv").write_text("0.3,0\n")
    assert f"prediction: {expected}\n" in run_cli("recalc", "net.xlsx", "--input", "sample.csv").stdout


def test_recalc_lists_values_of_multi_output_regression():
    compile_and_load(build_vector_model("y = MatMul(x, w)"))
    Path("sample.csv").write_text("1,0\n")
    text = run_cli("recalc", "net.xlsx", "--input", "sample.csv").stdout
    assert re.findall(r"^(y\d) .* (\S+)$", text, re.MULTILINE) == [
        ("y1", "1.0000"),
        ("y2", "-1.0000"),
        ("y3", "0.2000"),
    ]
