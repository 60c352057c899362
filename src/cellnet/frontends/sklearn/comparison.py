"""Compare an imported network with the fitted model: its features, its outputs and its predicted labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from cellnet.errors import CellnetError
from cellnet.frontends.boundaries import bisect_boundaries
from cellnet.frontends.sklearn import estimators
from cellnet.frontends.sklearn.frontend import declare_sklearn_network
from cellnet.frontends.sklearn.preprocessing import PreprocessingTracer
from cellnet.model.serialization import TOLERANCE, SerializedTabularModel
from cellnet.nn.labels import format_label, to_label
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.signature import DEFAULT_THRESHOLD, ClassificationOutput, LabeledOutput, MultilabelOutput
from cellnet.nn.tabular import MISSING, TabularInputLayer

_CHUNK_ROWS = 2048
_EXTREME_ROWS = 96
_RANGE_MULTIPLES = (1, 3, 30)


def generate_probes(table: TabularInputLayer) -> np.ndarray:
    """Return rows with every category, each missing value alone and all together, and extreme numbers."""
    rng = np.random.default_rng(0)
    optional = [index for index, column in enumerate(table.columns) if column.may_be_missing]
    complete_count = max(_EXTREME_ROWS, *(len(column.categories) for column in table.columns))
    rows = np.empty((complete_count + len(optional) + 1, len(table.columns)))
    for column, values in zip(table.columns, rows.T, strict=True):
        if column.categories:
            values[:] = np.resize(rng.permutation(len(column.categories)) + 1, len(values))
            continue
        low, high = column.value_range or (column.baseline - 2, column.baseline + 2)
        margins = (high - low or 1) * np.array(_RANGE_MULTIPLES)
        extremes = [low, high, 0, *(low - margins), *(high + margins)]
        values[:] = rng.uniform(low, high, len(values))
        values[:_EXTREME_ROWS] = rng.permutation(np.resize(extremes, _EXTREME_ROWS))
    for row, index in enumerate(optional, complete_count):
        rows[[row, -1], index] = MISSING if table.columns[index].categories else np.nan
    return rows


class ImportValidator:
    """`model` is `transformers` followed by `estimator`. Each check raises CellnetError at the first difference."""

    def __init__(
        self,
        model: Any,
        transformers: Sequence[Any],
        estimator: Any,
        tracer: PreprocessingTracer,
        serialized: SerializedTabularModel,
    ) -> None:
        self._model, self._transformers, self._estimator = model, transformers, estimator
        self._tracer, self._serialized, self._table = tracer, serialized, serialized.input_layer
        self._output = declare_sklearn_network(serialized).signature.output
        self._head = Network("", (InputLayer("input", self._table.output_shape), *serialized.layers[1:]))

    def check_all(self) -> None:
        rows = np.vstack([self._serialized.samples, generate_probes(self._table)])
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS]
            inputs = self._tracer.to_model_input(chunk)
            # Features are compared first: saturated probabilities would hide a difference in them.
            features = Network("", (self._table,)).predict({}, chunk)
            self._check_features(inputs, features)
            self._check_predictions(self._model, inputs, features)
            if isinstance(self._output, ClassificationOutput) and start == 0:
                boundary_features = self._bisect_boundaries(features)
                self._check_predictions(self._estimator, boundary_features, boundary_features)

    def _check_features(self, inputs: Any, actual: np.ndarray) -> None:
        for transformer in self._transformers:
            inputs = transformer.transform(inputs)
        expected = np.asarray(estimators.to_dense(inputs), float)
        if expected.shape != actual.shape:
            raise self._build_error(f"its preprocessing gives {expected.shape[1]} features, not {actual.shape[1]}")
        # A transformer fitted on float32 rounds relative to the raw value, which standardisation does not reduce.
        offsets = np.array([abs(feature.mean / feature.std) for feature in self._table.features])
        is_close = abs(actual - expected) <= TOLERANCE * np.maximum(abs(expected) + offsets, 1)
        if not is_close.all():
            column = self._table.columns[self._table.features[is_close.all(axis=0).argmin()].column]
            raise self._build_error(f"its preprocessing of `{column.name}` differs from cellnet's")

    def _check_predictions(self, model: Any, inputs: Any, features: np.ndarray) -> None:
        actual, expected = (
            self._head.predict(self._serialized.weights, features),
            estimators.compute_outputs(model, inputs),
        )
        # Scaled by row, so that the large outputs of extreme rows do not loosen the tolerance of the others.
        tolerance = TOLERANCE * abs(expected).max(axis=1, keepdims=True, initial=abs(self._serialized.outputs).max())
        tolerance = np.maximum(tolerance, TOLERANCE)
        if actual.shape != expected.shape or not (abs(actual - expected) <= tolerance).all():
            raise self._build_error(f"its `{estimators.get_output_method(model)}` is not that of a dense network")
        if is_classifier(model):
            self._check_decisions(np.asarray(model.predict(inputs)), actual, tolerance)

    def _check_decisions(self, predictions: np.ndarray, outputs: np.ndarray, tolerance: np.ndarray) -> None:
        """Where scores tie within `tolerance`, any of the tied labels is accepted."""
        assert isinstance(self._output, LabeledOutput)
        labels = self._output.labels
        if isinstance(self._output, MultilabelOutput):
            is_decisive = abs(outputs - DEFAULT_THRESHOLD) > tolerance
            if ((predictions != self._output.predict_labels(outputs)) & is_decisive).any():
                raise self._build_error("its `predict` does not select the labels with a probability above 0.5")
            return
        label_indices = {label: index for index, label in enumerate(labels)}
        is_highest = outputs >= outputs.max(axis=1, keepdims=True) - tolerance
        for row, label in enumerate(map(to_label, predictions)):
            if label not in label_indices or not is_highest[row, label_indices[label]]:
                raise self._build_error(
                    f"its `predict` gives `{format_label(label)}` where "
                    f"`{format_label(labels[outputs[row].argmax()])}` has the highest score"
                )

    def _bisect_boundaries(self, features: np.ndarray) -> np.ndarray:
        """Return feature vectors that converge on decision boundaries, where a shifted threshold changes the label."""

        def predict_classes(points: np.ndarray) -> np.ndarray:
            return self._head.predict(self._serialized.weights, points).argmax(axis=1)

        # Distant points reach the classes that no row does.
        distant = np.random.default_rng(0).normal(size=(_EXTREME_ROWS, features.shape[1])) * 1e3
        points = np.vstack([features, distant, -distant])
        _, first_rows = np.unique(predict_classes(points), return_index=True)
        return bisect_boundaries(predict_classes, points[first_rows], points[np.roll(first_rows, 1)])

    def _build_error(self, cause: str) -> CellnetError:
        return CellnetError(
            f"cannot compile this {type(self._estimator).__name__} model: {cause}, so its workbook would be wrong",
            "docs/tables.md lists what can be compiled",
        )
