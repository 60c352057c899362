"""Missing or wrong input scaling is reported."""

import plain
import pytest
from support import (
    EXAMPLES,
    require_shared_path,
    run_cli,
)

import cellnet

pytestmark = pytest.mark.slow


def test_missing_scaling_options_are_reported():
    (source,) = require_shared_path("onnx").glob("*/custom.onnx")
    run_cli("compile", source)
    assert (
        "without the range, mean and std"
        in run_cli("recalc", "custom.xlsx", "--input", EXAMPLES / "digit.png", status=2).stderr
    )
    assert "without the range, mean and std" in run_cli("verify", "custom.xlsx", "--limit", 10).stderr
    with pytest.warns(UserWarning, match="takes these pixels of 0 to 255 as they are"):
        cellnet.load("custom.xlsx").predict(plain.load_mnist_test_set()[0][:3])
    run_cli("compile", source, "--range", "0..255")
    assert "without the mean and std" in run_cli("recalc", "custom.xlsx", "--input", EXAMPLES / "digit.png").stderr
    assert (
        "seems to need other scaling"
        in run_cli("compile", source, "--range", "0..255", "--mean", 0.5, "--std", 0.5).stderr
    )
    assert not run_cli("recalc", "custom.xlsx", "--input", EXAMPLES / "digit.png").stderr
