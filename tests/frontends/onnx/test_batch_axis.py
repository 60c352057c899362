"""The shape of one sample."""

import numpy as np
import pytest
from onnx_support import run_onnx_file, save_model, verify_workbook
from support import (
    run_cli,
)

import cellnet

RNG = np.random.default_rng(0)


def test_dynamic_axes_require_shape_option():
    path = save_model("g (float[n,2,h,w] x) => (float[n,2,1,1] y) {y = GlobalMaxPool(x)}")
    assert "is 2x?x?" in run_cli("compile", path, status=2).stderr
    run_cli("compile", path, "--shape", "2x3x5")
    x = RNG.normal(size=(4, 2, 3, 5))
    assert np.array_equal(cellnet.load("net.xlsx").predict(x), x.max((2, 3)))
    assert verify_workbook("net.xlsx", "--limit", 5)


def test_fixed_first_axis_is_not_batch_if_model_mixes_along_it():
    path = save_model("g (float[3,2] x) => (float[3,2] y) {y = Softmax<axis=0>(x)}")
    x = RNG.normal(size=(3, 2))
    assert cellnet.load(cellnet.compile(path)).predict([x]).ravel() == pytest.approx(
        run_onnx_file(path, x).ravel(), abs=1e-6
    )
