"""Each output that is not a label gets cells, and equals onnxruntime's."""

import numpy as np
import onnx
import pytest
from onnx_support import build_model, compile_and_load, list_layers, run_onnxruntime, verify_workbook
from support import copy_with_edits, run_cli

import cellnet
from cellnet.frontends.onnx.outputs import make_unique_names

RNG = np.random.default_rng(0)
INITIALIZERS = {
    **{name: RNG.normal(size=shape).astype("f") for name, shape in {"w": (2, 3), "u": (3, 2), "v": (3, 4)}.items()},
    "bias": np.array([0.5, -1, 2], "f"),
    "one": np.float32(1),
}
HIDDEN = "p = MatMul(x, w) z = Add(p, bias) h = Relu(z) "
HEAD = HIDDEN + "y = MatMul(h, u) "
SAMPLES = RNG.normal(size=(6, 2))
EXPECTED_HIDDEN = np.maximum(SAMPLES @ INITIALIZERS["w"] + INITIALIZERS["bias"], 0)


def build_outputs_model(outputs, body, batch="1"):
    declarations = ", ".join(name if "[" in name else f"float[?,?] {name}" for name in outputs)
    return build_model(f"g (float[{batch},2] x) => ({declarations}) {{{body}}}", **INITIALIZERS)


def read_output(book, name, samples=SAMPLES):
    return book.sweep({"input": samples}, name).reshape(len(samples), -1).astype(float)


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        pytest.param(["y", "h", "z", "p"], HEAD, id="intermediate values"),
        pytest.param(["y", "a"], HEAD + "b = MatMul(h, v) a = Softmax(b)", id="shared layers"),
        pytest.param(["z", "y"], HEAD, id="first output is intermediate"),
        pytest.param(["y", "x", "a"], HEAD + "a = Identity(x)", id="repeated input"),
        pytest.param(["y", "a", "b"], HEAD + "a = Identity(y) b = Identity(a)", id="repeated output"),
        pytest.param(["a", "y"], HEAD + "a = Identity(x)", id="first output is the input"),
        pytest.param(["y", "w", "float[] one", "a"], HEAD + "a = Neg(u)", id="constants"),
        pytest.param(["a", "b"], HEAD + "a, b = Split<axis=1, num_outputs=2>(y)", id="two outputs of one node"),
        pytest.param(["y", "a"], HEAD + "t = Transpose(h) a = MatMul(t, y)", id="matrix"),
        pytest.param(
            ["y", "int64[?,?] a"], HEAD + "b = MatMul(h, v) a = ArgMax<axis=1>(b)", id="class of another head"
        ),
        pytest.param(["y", "bool[?,?] a"], HEAD + "a = Greater(z, one)", id="boolean"),
    ],
)
@pytest.mark.slow
def test_further_outputs_match_onnxruntime(outputs, body):
    model = build_outputs_model(outputs, body)
    book = compile_and_load(model)
    names = ["output", *(f"output_{output.name}" for output in model.graph.output[1:])]
    for index, name in enumerate(names):
        assert read_output(book, name) == pytest.approx(run_onnxruntime(model, SAMPLES, index).astype(float), abs=1e-5)


def test_further_output_does_not_rename_layers_of_first_output():
    compile_and_load(build_outputs_model(["y", "a"], HEAD + "a = MatMul(h, v)"))
    assert list_layers("net.source.onnx")[:3] == ["dense 3 relu", "dense 2 linear", "dense 4 linear from=dense1"]


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.slow
def test_further_output_without_declared_type_gets_cells(opset):
    model = build_model(f"g (float[1,2] x) => (float[1,2] y) {{{HEAD}}}", opset, **INITIALIZERS)
    model.graph.output.append(onnx.ValueInfoProto(name="h"))
    actual = read_output(compile_and_load(model), "output_h")
    assert actual == pytest.approx(run_onnxruntime(model, SAMPLES, 1), abs=1e-5)


@pytest.mark.slow
def test_label_output_gets_no_cells():
    book = compile_and_load(build_outputs_model(["int64[?,?] a", "y", "h"], HEAD + "a = ArgMax<axis=1>(y)"))
    assert book.get("output_h").size == 3
    with pytest.raises(cellnet.CellnetError, match="output_a"):
        book.get("output_a")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.b", "a_b", "a/b"], ["a.b_2", "a_b", "a/b_3"]),
        (["Mean", "mean", "mean_2"], ["Mean", "mean_2", "mean_2_2"]),
        (["x" * 300, "x" * 301], ["x" * 200, "x" * 200 + "_2"]),
    ],
)
def test_make_unique_names_numbers_colliding_names(names, expected):
    assert make_unique_names(names) == expected


def test_outputs_with_colliding_names_get_separate_cells():
    body = HEAD + '"/head/out:0" = Neg(h) "_head_out_0" = Abs(z) "=1+1" = Neg(y)'
    model = build_outputs_model(["y", '"/head/out:0"', '"_head_out_0"', '"=1+1"'], body)
    book = compile_and_load(model)
    for index, name in enumerate(["output__head_out_0_2", "output__head_out_0", "output__1_1"], 1):
        assert read_output(book, name) == pytest.approx(run_onnxruntime(model, SAMPLES, index), abs=1e-5)


@pytest.mark.parametrize(
    ("declaration", "body", "expected_reason"),
    [
        ("a", "a = Tan(h)", "Tan `a`"),
        ("a", "zero = Sub(one, one) a = Div(w, zero)", "not a tensor of finite numbers"),
        ("a", "", "not a tensor of finite numbers"),
        ("string[?,?] a", "a = Cast<to=8>(h)", "cast to STRING"),
    ],
)
@pytest.mark.slow
def test_unsupported_further_output_is_omitted_with_warning(declaration, body, expected_reason):
    model = build_outputs_model(["y", declaration, "h"], HEAD + body)
    with pytest.warns(UserWarning, match=f"(?s)omits the output `a`.*{expected_reason}") as records:
        book = compile_and_load(model)
    assert len(records) == 1
    assert read_output(book, "output_h") == pytest.approx(EXPECTED_HIDDEN)


def test_fixed_batch_keeps_per_sample_and_constant_outputs():
    model = build_outputs_model(["y", "a", "h", "w"], HEAD + "a = ReduceMean(y)", batch=4)
    with pytest.warns(UserWarning, match="omits the output `a`.*for each sample"):
        book = compile_and_load(model)
    assert read_output(book, "output_h") == pytest.approx(EXPECTED_HIDDEN)
    assert book.get("output_w") == pytest.approx(INITIALIZERS["w"])
    assert verify_workbook("net.xlsx", "--limit", 5)["samples"] == 5


def test_further_output_that_reads_infinity_keeps_first_output_finite():
    body = "n = Neg(x) e = Exp(n) s = Add(e, one) y = Div(one, s) a = Mul(e, e)"
    assert compile_and_load(build_outputs_model(["y", "a"], body)).predict([[-2000, 0]]) == pytest.approx(
        np.array([[0, 0.5]])
    )


@pytest.mark.slow
def test_verify_detects_edit_that_affects_only_further_output():
    compile_and_load(build_outputs_model(["y", "a"], HEAD + "a = MatMul(h, v)"))
    verify_workbook("net.xlsx", "--limit", 5)
    run_cli("verify", copy_with_edits("net.xlsx", "edited.xlsx", dense3_bias=1), "--limit", 5, status=1)
