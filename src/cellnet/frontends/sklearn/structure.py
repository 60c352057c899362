"""The tree of estimators inside a fitted model."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cellnet.errors import CellnetError

# The public methods that determine a prediction, and the private ones to which scikit-learn delegates them.
_INFERENCE_METHODS = (
    *("predict", "predict_proba", "decision_function", "transform", "inverse_transform"),
    *("_predict", "_predict_proba", "_predict_proba_lr", "_decision_function", "_linear_predictor"),
    *("_forward_pass_fast", "_transform", "_hstack", "_iter"),
)


def walk_estimators(estimator: Any, depth: int = 0) -> Iterator[tuple[int, Any]]:
    """Yield (depth, estimator) in pre-order, for every estimator that takes part in a prediction."""
    yield depth, estimator
    for child in _get_children(estimator):
        if child is not None and not isinstance(child, str):
            yield from walk_estimators(child, depth + 1)


def _get_children(estimator: Any) -> list[Any]:
    match estimator:
        case FrozenEstimator():
            return [estimator.estimator]
        case Pipeline():
            return [step for _, step in estimator.steps]
        case ColumnTransformer():
            outputs = estimator.output_indices_
            return [step for name, step, _ in estimator.transformers_ if outputs[name].stop > outputs[name].start]
        case TransformedTargetRegressor():
            return [estimator.regressor_, estimator.transformer_]
    return [getattr(estimator, "best_estimator_", None)]


def format_outline(model: Any) -> str:
    """The class names of the steps, indented. Parameters are omitted: they can hold paths and other private values."""
    return "\n".join("  " * depth + type(estimator).__name__ for depth, estimator in walk_estimators(model))


def check_no_overrides(model: Any) -> None:
    """Refuse inference code from outside scikit-learn: no finite set of inputs is certain to reach all its branches."""
    for _, estimator in walk_estimators(model):
        for method in _INFERENCE_METHODS:
            if _is_overridden(estimator, method):
                raise CellnetError(
                    f"cannot compile {type(estimator).__name__}: it overrides `{method}` with code that cellnet "
                    "cannot translate, so its workbook would be wrong",
                    "compile a model whose steps use scikit-learn's own methods",
                )


def _is_overridden(estimator: Any, method: str) -> bool:
    if method in getattr(estimator, "__dict__", ()):
        return True
    owner = next((base for base in type(estimator).__mro__ if method in vars(base)), None)
    return owner is not None and owner.__module__.partition(".")[0] != "sklearn"
