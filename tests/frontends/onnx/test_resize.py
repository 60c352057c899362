"""Nearest-neighbor Resize selects the same elements as onnxruntime."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import build_model, run_onnxruntime

from cellnet.frontends import load_model

COORDINATE_MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
NEAREST_MODES = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def build_resize_model(node, shape, opset=19, **initializers):
    return build_model(
        f"g (float[1,1,{shape[0]},{shape[1]}] x) => (float[1,1,h,w] y) {{y = {node}}}", opset, **initializers
    )


def assert_import_equals_onnxruntime(model, shape):
    samples = np.arange(1.0, np.prod(shape) + 1).reshape(1, 1, *shape)
    onnx.save(model, "net.onnx")
    imported = load_model(Path("net.onnx"))
    assert imported.network.predict(imported.weights, samples).tolist() == run_onnxruntime(model, samples).tolist()


@pytest.mark.parametrize(("coordinate_mode", "nearest_mode"), list(itertools.product(COORDINATE_MODES, NEAREST_MODES)))
def test_nearest_resize_matches_onnxruntime(coordinate_mode, nearest_mode):
    rng = np.random.default_rng(0)
    resize = f'Resize<coordinate_transformation_mode="{coordinate_mode}", nearest_mode="{nearest_mode}">'
    for shape, sizes in [((14, 6), (18, 22)), *rng.integers(1, 30, (5, 2, 2)).tolist()]:
        model = build_resize_model(f"{resize}(x, , , sizes)", shape, sizes=np.array([1, 1, *sizes]))
        assert_import_equals_onnxruntime(model, shape)
    for scales in (0.7, 1.3), (1.1, 0.6), (2, 3), (1.05, 1 / 3):
        model = build_resize_model(f"{resize}(x, , scales)", (10, 15), scales=np.array([1, 1, *scales], "f"))
        assert_import_equals_onnxruntime(model, (10, 15))


@pytest.mark.parametrize(
    ("node", "opset", "scales"),
    [
        ("Upsample<scales=[1.0, 1.0, 1.5, 2.7]>(x)", 7, (1, 1)),
        ("Upsample(x, scales)", 9, (1.3, 2.5)),
        ("Resize(x, scales)", 10, (1.3, 2.5)),
        ("Resize(x, scales)", 10, (0.6, 1.7)),
        ('Resize<coordinate_transformation_mode="align_corners">(x, roi, scales)', 11, (0.6, 1.7)),
        (
            'Resize<coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=-3.0>(x, roi, scales)',
            13,
            (2, 2),
        ),
    ],
)
def test_nearest_resize_of_earlier_opset_matches_onnxruntime(node, opset, scales):
    roi = np.array([0, 0, 0.2, -0.2, 1, 1, 1.3, 0.8], "f")
    model = build_resize_model(node, (7, 6), opset, scales=np.array([1, 1, *scales], "f"), roi=roi)
    assert_import_equals_onnxruntime(model, (7, 6))
