"""Fixtures for the tests of the ONNX frontend."""

from importlib import import_module

import pytest


@pytest.fixture
def to_onnx(monkeypatch):
    """skl2onnx 1.20 imports two estimators that scikit-learn 1.10 removed. No model here is either."""
    for name in "PassiveAggressiveClassifier", "PassiveAggressiveRegressor":
        monkeypatch.setattr(f"sklearn.linear_model.{name}", type(name, (), {}), raising=False)
    return import_module("skl2onnx").to_onnx
