"""Complete models, as their exporters write them, match onnxruntime and their own libraries."""

from pathlib import Path

import numpy as np
import onnx
import plain
import pytest
from format_rules import RULES, WorkbookPackage
from onnx_support import DENSE, KERAS, KERAS_WEIGHTS, list_layers, run_onnx_file, save_model, verify_workbook
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import (
    copy_with_edits,
    read_parts,
    require_libreoffice,
    require_shared_path,
    run_cli,
)

import cellnet

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "scaling"), [("mnist", (0, 1)), ("custom", (0.1307, 0.3081)), ("lenet_regulized", (0, 1))]
)
@pytest.mark.slow
def test_public_model_matches_onnxruntime_on_mnist(name, scaling):
    (source,) = require_shared_path("onnx").glob(f"*/{name}.onnx")
    run_cli("compile", source, "--range", "0..255", "--mean", scaling[0], "--std", scaling[1])
    report = verify_workbook(f"{name}.xlsx")
    assert report["agree"] == 10_000 and report["accuracy"] > 0.95
    images = plain.load_mnist_test_set()[0][:10]
    expected = run_onnx_file(source, (images[:, None] / 255 - scaling[0]) / scaling[1])
    assert cellnet.load(f"{name}.xlsx").predict(images) == pytest.approx(expected, abs=1e-4)
    require_libreoffice()
    assert verify_workbook(f"{name}.xlsx", "--engine", "libreoffice", "--limit", 5)["agree"] == 5


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [["no", "yes"], [3, 7, 20]])
@pytest.mark.parametrize("estimator", [MLPClassifier((5,), max_iter=30, random_state=0), LogisticRegression()])
@pytest.mark.slow
def test_skl2onnx_classifier_matches_estimator(to_onnx, estimator, classes, zipmap):
    x = RNG.normal(5, 3, (60, 4))
    model = make_pipeline(StandardScaler(), estimator).fit(x, np.resize(classes, 60))
    book = cellnet.load(cellnet.compile(to_onnx(model, x[:1].astype("f"), options={"zipmap": zipmap}), "net.xlsx"))
    assert book.predict(x) == pytest.approx(model.predict_proba(x), abs=1e-5)
    assert book.sweep({"input": x}, "prediction").tolist() == model.predict(x).tolist()
    assert verify_workbook("net.xlsx")["samples"] == 1000


@pytest.mark.parametrize(
    "estimator", [MLPRegressor(hidden_layer_sizes=(5, 3), activation="tanh", max_iter=30), Ridge()]
)
@pytest.mark.slow
def test_skl2onnx_regressor_matches_estimator(to_onnx, estimator):
    x = RNG.normal(5, 3, (60, 4))
    model = make_pipeline(MinMaxScaler(), estimator).fit(x, x.sum(1))
    book = cellnet.load(cellnet.compile(to_onnx(model, x[:1].astype("f")), "net.xlsx"))
    assert book.predict(x).ravel() == pytest.approx(model.predict(x), abs=1e-4)


@pytest.mark.parametrize("opset", [7, 10, 15, 21])
def test_channels_last_keras_model_fuses_into_layers(opset):
    path, x = save_model(KERAS, opset, shape=np.array([-1, 16]), **KERAS_WEIGHTS), RNG.normal(size=(5, 6, 7, 3))
    assert cellnet.load(cellnet.compile(path)).predict(x) == pytest.approx(run_onnx_file(path, x), abs=1e-5)
    assert [layer.partition(" padding")[0] for layer in list_layers(path)] == [
        *("Transpose", "conv 4 3x3 relu stride=2x2", "maxpool 2x2", "Transpose", "dense 2 softmax")
    ]


@pytest.mark.slow
def test_spec_adds_scaling_and_activation_to_model(working_directory):
    x, path = RNG.uniform(0, 10, (5, 3)), save_model(DENSE, w=(3, 2))
    Path("net.cellnet").write_text('input range=0..10 sees=-1..1\nmodel "net.onnx"\nsoftmax\nlabels cat dog')
    expected = plain.ACTIVATIONS["softmax"](run_onnx_file(path, x / 5 - 1))
    assert cellnet.load(cellnet.compile("net.cellnet")).predict(x) == pytest.approx(expected, abs=1e-6)
    assert verify_workbook("net.xlsx")["max_error"] < 1e-6
    assert (
        "off what onnxruntime gives"
        in run_cli("verify", copy_with_edits("net.xlsx", "e.xlsx", dense1_bias=1), status=1).stdout
    )
    save_model(DENSE, w=np.ones((3, 2), "f"))
    assert "have changed since" in run_cli("verify", "net.xlsx", status=2).stderr


@pytest.mark.parametrize("op_type", ["Max", "Sum"])
@pytest.mark.slow
def test_variadic_node_stays_within_excel_nesting_limit(op_type):
    nodes = (
        " ".join(f"v{n} = Mul(x, w{n})" for n in range(70)) + f" y = {op_type}({', '.join(f'v{n}' for n in range(70))})"
    )
    path = save_model("g (float[1,3] x) => (float[1,3] y) {" + nodes + "}", **{f"w{n}": (3,) for n in range(70)})
    x = RNG.normal(size=(1, 3))
    assert cellnet.load(cellnet.compile(path)).predict(x) == pytest.approx(run_onnx_file(path, x), abs=1e-4)
    RULES["formulas"](WorkbookPackage(read_parts("net.xlsx")))


def test_compile_keeps_source_file_that_cellnet_did_not_write():
    model = onnx.load(save_model(DENSE, path="net.source.onnx", w=(3, 2)))
    with pytest.raises(cellnet.CellnetError, match="was not written by cellnet"):
        cellnet.compile(model, "net.xlsx")
    assert cellnet.compile(model, "other.xlsx") == cellnet.compile(model, "other.xlsx")
