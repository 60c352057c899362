"""Import a fitted scikit-learn model: its preprocessing becomes a tabular input layer, its estimator dense layers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cellnet.errors import CellnetError
from cellnet.frontends.sklearn import estimators
from cellnet.frontends.sklearn.comparison import ImportValidator
from cellnet.frontends.sklearn.preprocessing import PreprocessingTracer
from cellnet.frontends.sklearn.structure import check_no_overrides, format_outline
from cellnet.model.serialization import SerializedTabularModel
from cellnet.nn.identifiers import CategoryCounts, count_categories
from cellnet.nn.labels import Label, to_label
from cellnet.nn.limits import check_network_size

_SAMPLE_COUNT = 200


def import_estimator(fitted: Any, data: Any, target: str | Sequence[str] | None) -> SerializedTabularModel:
    """Convert `fitted`, and raise CellnetError unless the result predicts the same.

    `data` is what it was fitted on. Only each column's range, baseline value and category counts are read from it.
    """
    model, name = getattr(fitted, "best_estimator_", fitted), type(fitted).__name__
    try:
        check_is_fitted(model)
    except NotFittedError, TypeError:
        raise CellnetError(f"this {name} is not fitted", "call its `fit` first") from None
    check_no_overrides(fitted)
    estimator = estimators.unwrap_target_transformer(model)
    tracer, transformers = PreprocessingTracer(estimator), []
    while isinstance(estimator, Pipeline):
        transformers += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
        estimator = estimator[-1]
    input_layer = tracer.create_input_layer(transformers, data)
    head = estimators.convert_estimator(estimator, input_layer.output_shape, model)
    targets = head.targets
    if target is not None:
        targets = (target,) if isinstance(target, str) else tuple(map(str, target))
    if len(targets) != len(head.targets):
        raise CellnetError(f"this {name} predicts {len(head.targets)} targets, but {len(targets)} are named")
    check_network_size([input_layer, *head.layers])
    if not all(np.isfinite(array).all() for array in head.weights.values()):
        raise CellnetError(f"this {name} has NaN or infinite weights", "its training has diverged; scale the columns")

    samples = input_layer.generate_synthetic_rows(_SAMPLE_COUNT)
    category_counts = (*tracer.count_categories(data), *_count_labels(head.labels or (), targets[0], data))
    try:
        with warnings.catch_warnings(action="ignore"):
            serialized = SerializedTabularModel(
                name=type(estimator).__name__,
                layers=(input_layer, *head.layers),
                labels=head.labels,
                targets=targets,
                weights=head.weights,
                samples=samples,
                outputs=estimators.compute_outputs(model, tracer.to_model_input(samples)),
                outline=format_outline(fitted),
                category_counts=category_counts,
            )
            ImportValidator(model, transformers, estimator, tracer, serialized).check_all()
    except (ValueError, TypeError) as error:
        raise CellnetError(f"this {name} cannot be compared with its workbook: {error!s:.300}") from error
    return serialized


def _count_labels(labels: Sequence[Label], target: str, data: Any) -> list[CategoryCounts]:
    """Labels are the categories of the target. Numeric labels are checked only if `data` has the column `target`.

    If `target` names no column, text labels are counted in the column that contains all of them.
    """
    columns = list(getattr(data, "columns", ()))
    if labels and target in columns:
        return [count_categories(target, labels, map(to_label, data[target]))]
    if not any(isinstance(label, str) for label in labels):
        return []
    for column in columns:
        if set(labels) <= set(values := list(map(str, data[column]))):
            return [count_categories(str(column), labels, values)]
    return [count_categories(target, labels, None)]
