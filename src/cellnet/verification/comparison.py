"""Compare cell values with expected numbers and decisions."""

from typing import Any

import numpy as np

from cellnet.formula.address import Area
from cellnet.formula.printer import format_literal
from cellnet.formula.values import CellError
from cellnet.model.reference import TOLERANCE
from cellnet.nn.labels import format_label
from cellnet.nn.signature import LABEL_SEPARATOR, ClassificationOutput, ImageOutput, MultilabelOutput, OutputSpec
from cellnet.schema.status import NO_PREDICTION

_TIE_TOLERANCE = 1e-12


def to_numbers(values: Any) -> np.ndarray:
    """Return the values as floats, with NaN for any that is not a number."""
    array = np.asarray(values, object if np.ndim(values) == 0 else None)
    if array.dtype.kind == "f":
        return array
    return np.array([value if type(value) is float else np.nan for value in array.flat]).reshape(array.shape)


def compute_errors(actual: Any, expected: np.ndarray, scale: float = 1) -> np.ndarray:
    """Return the differences relative to `scale` or, if larger, to the expected value, in the shape of `expected`.

    An error value matches NaN or infinity, as for LN(-1). Any other value that is not a number is infinitely wrong.
    """
    with np.errstate(all="ignore"):
        differences = abs(to_numbers(actual).reshape(expected.shape) - expected)
        errors = differences / np.maximum(scale, abs(expected))
    errors[np.isnan(errors)] = np.inf
    if not (is_finite := np.isfinite(expected)).all():
        errors[~is_finite & _is_error_value(actual).reshape(expected.shape)] = 0
    return errors


def format_value(value: Any) -> str:
    return "blank" if value is None else f"{value:.12g}" if isinstance(value, float) else format_literal(value)


def describe_mismatch(area: Area, actual: Any, expected: np.ndarray, index: int) -> str:
    """`index` is a flat index into both arrays, which hold the values of `area` for one sample or several."""
    actual_text = format_value(np.asarray(actual, object).flat[index])
    return f"{area.get_cell(index % area.size)} is {actual_text}, but numpy has {expected.flat[index]:.12g}"


def is_correct_prediction(spec: OutputSpec, predictions: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return whether each of `predictions` (samples,) follows from the `expected` outputs (samples, size).

    Within rounding of a tie or of the threshold, either decision is correct.
    """
    if isinstance(spec, ImageOutput):
        return predictions.astype(object) != NO_PREDICTION
    margins = _TIE_TOLERANCE * np.maximum(1, abs(np.nan_to_num(expected)))
    if isinstance(spec, ClassificationOutput):
        indices_by_label = {label: index for index, label in enumerate(spec.labels)}
        indices = np.array([indices_by_label.get(prediction, -1) for prediction in predictions.tolist()])
        is_predicted = indices[:, None] == np.arange(len(spec.labels))[-spec.size :]
        is_correct = spec.predict_classes(expected + np.where(is_predicted, margins, -margins)) == indices
    elif isinstance(spec, MultilabelOutput):
        is_correct = predictions == _join_labels(spec, expected - margins)
        is_correct |= predictions == _join_labels(spec, expected + margins)
    else:
        return compute_errors(predictions, expected[:, 0]) <= TOLERANCE
    has_errors = ~np.isfinite(expected).all(axis=1)
    return np.where(has_errors, _is_error_value(predictions), is_correct) if has_errors.any() else is_correct


def _join_labels(spec: MultilabelOutput, outputs: np.ndarray) -> np.ndarray:
    labels = np.array(list(map(format_label, spec.labels)), object)
    return np.array([LABEL_SEPARATOR.join(labels[flags > 0]) for flags in spec.predict_labels(outputs)], object)


def _is_error_value(values: Any) -> np.ndarray:
    return np.vectorize(lambda value: isinstance(value, CellError), otypes=[bool])(np.asarray(values, object))
