"""Loading ONNX files: external weights, node order, and invalid or unsupported models."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import DENSE, KERAS, KERAS_WEIGHTS, build_model, compile_and_load, run_onnxruntime, save_model
from support import (
    run_cli,
)

import cellnet
from cellnet.frontends import open_model


@pytest.mark.slow
def test_external_weights_are_read_only_from_model_directory(working_directory):
    model = onnx.load(save_model(DENSE, w=np.arange(6, dtype="f").reshape(3, 2)))
    Path("in").mkdir()
    onnx.save(model, "in/net.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    assert cellnet.load(cellnet.compile("in/net.onnx")).predict([[1, 1, 1]]).tolist() == [[6, 9]]
    Path("in/w.bin").rename("w.bin")
    assert "external weights" in run_cli("compile", "in/net.onnx", status=2).stderr
    model.graph.initializer[0].external_data[0].value = "../w.bin"
    Path("in/net.onnx").write_bytes(model.SerializeToString())
    assert "external weights" in run_cli("compile", "in/net.onnx", status=2).stderr


def test_error_lists_every_unsupported_node():
    text = """g (float[1,1,4] x) => (float[1,1,4] y) {
        [odd] a = my.Magic(x)
        [smooth] b = Resize<mode="linear">(x, , scales)
        [fine] c = Add(a, b)
        [last] y = Tan(c)
    }"""
    message = run_cli("compile", save_model(text, scales=np.ones(3, "f")), status=2).stderr
    assert "3 nodes" in message and "fine" not in message
    assert all(
        expected_message in message
        for expected_message in ("my.Magic `odd`", "Resize `smooth`: only nearest", "Tan `last`")
    )


@pytest.mark.parametrize(
    ("text", "weights", "expected_message"),
    [
        (DENSE, {"w": np.full((3, 2), np.nan, "f")}, "NaN or infinite"),
        (DENSE, {"w": (4, 2)}, "inputs are invalid"),
        (DENSE, {}, "not a valid ONNX model"),
        ("g (string[1,1] x) => (string[1,1] y) {y = Identity(x)}", {}, "not a tensor of floats"),
        ("g (int64[1,2] x) => (int64[1,2] y) {y = Div(x, x)}", {}, "cannot reproduce int64 arithmetic"),
        ("g (float[1,2] x) => (float[2] y) {y = Neg(w)}", {"w": (2,)}, "does not depend on its input"),
        ("g (float[1] x) => (float[n] y) {y = Expand(x, s)}", {"s": np.array([10**11])}, "limit"),
        ("g (float[1] x) => (float[n] y) {c = ConstantOfShape(s) y = Add(x, c)}", {"s": np.array([10**11])}, "limit"),
        ("g (float[1,3,224,224] x) => (float[1,3,224,224] y) {y = Relu(x)}", {}, "1 to 100,000 cells"),
    ],
)
def test_compile_refuses_invalid_model(text, weights, expected_message):
    assert expected_message in run_cli("compile", save_model(text, **weights), status=2).stderr


@pytest.mark.slow
def test_corrupted_file_raises_only_cellnet_error():
    content, refused_count = save_model(KERAS, shape=np.array([-1, 16]), **KERAS_WEIGHTS).read_bytes(), 0
    rng = np.random.default_rng(0)
    for case in range(150):
        corrupted = bytearray(content if case % 10 else content[: case * 7])
        for position in rng.integers(0, min(len(corrupted), 600) or 1, 2 * bool(corrupted)):
            corrupted[position] = rng.integers(128)
        Path("net.onnx").write_bytes(corrupted)
        try:
            assert open_model(Path("net.onnx")).network.output_size
        except cellnet.CellnetError:
            refused_count += 1
    assert 50 < refused_count < 150


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.slow
def test_unsorted_nodes_compile(opset):
    text = "g (float[1,2] x) => (float[1,2] y) {y = Add(r, p) r = Relu(p) p = MatMul(x, w) w = Neg(v)}"
    model, samples = build_model(text, opset, v=np.array([[1, -2], [3, 4]], "f")), np.array([[1.0, -2], [3, 0.5]])
    assert compile_and_load(model).predict(samples) == pytest.approx(run_onnxruntime(model, samples))


def test_cycle_error_names_its_nodes():
    model = build_model("g (float[1,2] x) => (float[1,2] y) {[join] a = Add(x, b) [loop] b = Relu(a) y = Neg(b)}")
    with pytest.raises(cellnet.CellnetError, match="has a cycle, Add `join` -> Relu `loop` -> Add `join`"):
        compile_and_load(model)
