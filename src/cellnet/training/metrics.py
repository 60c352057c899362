"""Evaluation metrics on labeled data, each with the baseline of a constant prediction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellnet.data.dataset import Dataset
from cellnet.ir.tensor import Tensor, where
from cellnet.nn.network import Network, Weights
from cellnet.nn.signature import ClassificationOutput, LabeledOutput, OutputSpec, ScoreType

_BINARY_TOLERANCE = 0.5


class ClassificationMetrics(NamedTuple):
    true_classes: np.ndarray
    predicted_classes: np.ndarray
    majority_class: int  # of the training data

    @property
    def accuracy(self) -> float:
        return float((self.true_classes == self.predicted_classes).mean())

    @property
    def baseline_accuracy(self) -> float:
        return float((self.true_classes == self.majority_class).mean())


class RegressionMetrics(NamedTuple):
    """The errors for one target, in its units."""

    name: str
    mean_absolute_error: float
    root_mean_squared_error: float
    r_squared: float
    baseline_error: float  # the mean absolute error of always predicting the mean of the training data


def has_accuracy(output: OutputSpec, targets: np.ndarray) -> bool:
    """Whether a prediction is either correct or not: the output has labels, or all `targets` are 0 or 1."""
    return isinstance(output, LabeledOutput) or bool(np.isin(targets, (0, 1)).all())


def build_correctness(output: OutputSpec, values: Tensor, targets: Tensor) -> Tensor:
    """Return 1 for each sample whose output `values` predict its `targets`, and else 0, with shape (samples, 1).

    Without labels, each value must be within 0.5 of its target.
    """
    if isinstance(output, ClassificationOutput):
        target_spec = replace(output, score_type=ScoreType.SCORE, threshold=None)
        true_class = target_spec.select_labels(target_spec.compute_scores(targets))
        return where(output.select_labels(output.compute_scores(values)).equals(true_class), 1, 0)
    if isinstance(output, LabeledOutput):
        values = output.select_labels(output.compute_scores(values))
    return where(abs(values - targets).max(1) < _BINARY_TOLERANCE, 1, 0)


def compute_classification_metrics(
    network: Network, weights: Weights, data: Dataset, training_data: Dataset
) -> ClassificationMetrics:
    output = network.signature.output
    assert isinstance(output, ClassificationOutput) and data.targets is not None and training_data.targets is not None
    majority_class = int(np.bincount(output.decode_targets(training_data.targets)).argmax())
    predicted_classes = output.predict_classes(network.predict(weights, data.inputs))
    return ClassificationMetrics(output.decode_targets(data.targets), predicted_classes, majority_class)


def compute_regression_metrics(
    network: Network, weights: Weights, data: Dataset, training_data: Dataset
) -> list[RegressionMetrics]:
    """Return the metrics of each target on `data`. R² is 0 for a constant target."""
    assert data.targets is not None and training_data.targets is not None
    residuals = network.predict(weights, data.inputs) - data.targets
    squared_errors, variances = (residuals**2).mean(axis=0), data.targets.var(axis=0)
    r_squared = 1 - np.divide(squared_errors, variances, out=np.ones_like(squared_errors), where=variances > 0)
    baseline_errors = abs(data.targets - training_data.targets.mean(axis=0)).mean(axis=0)
    rows = np.column_stack([abs(residuals).mean(axis=0), np.sqrt(squared_errors), r_squared, baseline_errors]).tolist()
    names = network.signature.output.element_names
    return [RegressionMetrics(name, *row) for name, row in zip(names, rows, strict=True)]
