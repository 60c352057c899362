"""Convert the final estimator of a model to dense layers."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, NuSVC

from cellnet.errors import CellnetError
from cellnet.frontends.sklearn.preprocessing import get_scaling
from cellnet.ir.tensor import Shape
from cellnet.nn.activations import ACTIVATIONS
from cellnet.nn.base import Layer
from cellnet.nn.labels import Label, to_label
from cellnet.nn.layers import Dense
from cellnet.nn.network import Weights
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.tabular import InverseScaler

_ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid", "tanh": "tanh", "relu": "relu", "softmax": "softmax"}

type DenseParameters = tuple[np.ndarray, np.ndarray, str]  # weights, bias and activation


class ConvertedEstimator(NamedTuple):
    layers: list[Layer]
    weights: Weights
    labels: tuple[Label, ...] | None
    targets: tuple[str, ...]  # default names


def unwrap_target_transformer(model: Any) -> Any:
    return model.regressor_ if isinstance(model, TransformedTargetRegressor) else model


def convert_estimator(estimator: Any, shape: Shape, model: Any) -> ConvertedEstimator:
    """Return the layers for features of `shape`. `model` is the whole model, which may also scale the target."""
    inner = unwrap_target_transformer(estimator)
    parameters, labels = _extract_parameters(inner), None
    if is_classifier(inner) and not _is_multilabel(inner):
        _check_single_label_argmax(inner)
        labels = tuple(map(to_label, inner.classes_))
        weights, bias, activation = parameters[-1]
        if len(weights) == 1:  # One score for each class, as in predict_proba: sigmoid(z) = softmax(-z/2, z/2)[1].
            activation = "softmax" if activation == "sigmoid" else activation
            parameters[-1] = np.vstack([-weights, weights]) / 2, np.append(-bias, bias) / 2, activation
    layers: list[Layer] = []
    arrays: Weights = {}
    for number, (weights, bias, activation) in enumerate(parameters, 1):
        layers.append(Dense(f"dense{number}", shape, ACTIVATIONS[activation], len(weights)))
        shape = layers[-1].output_shape
        arrays[format_parameter_key(layers[-1].name, "weights")] = weights
        arrays[format_parameter_key(layers[-1].name, "bias")] = bias
    wrappers = dict.fromkeys(outer for outer in (estimator, model) if isinstance(outer, TransformedTargetRegressor))
    for index, wrapper in enumerate(wrappers):
        mean, std = (tuple(np.broadcast_to(values, shape).tolist()) for values in get_scaling(wrapper.transformer_))
        layers.append(InverseScaler(f"target_units{index or ''}", shape, mean, std))
    targets = ("target",) if labels or shape == (1,) else tuple(f"target {index + 1}" for index in range(shape[0]))
    return ConvertedEstimator(layers, arrays, labels, targets)


def _check_single_label_argmax(classifier: Any) -> None:
    """A workbook predicts the one class with the highest score. Refuse classifiers that decide in another way."""
    name, class_count = type(classifier).__name__, len(classifier.classes_)
    if class_count < 2:
        raise CellnetError(f"cannot compile this {name}: it was fitted on a single class")
    if isinstance(classifier, SVC | NuSVC) and class_count > 2:
        raise CellnetError(
            f"cannot compile {name} with {class_count} classes: it predicts by one-vs-one (ovo) voting",
            "use LinearSVC or LogisticRegression",
        )
    if getattr(getattr(classifier, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        raise CellnetError(f"cannot compile a multi-label {name}", "fit one classifier for each label")


def _is_multilabel(estimator: Any) -> bool:
    return getattr(estimator, "out_activation_", None) == "logistic" and estimator.n_outputs_ > 1


def _extract_parameters(estimator: Any) -> list[DenseParameters]:
    if isinstance(estimator, MLPClassifier | MLPRegressor) and estimator.out_activation_ in _ACTIVATIONS:
        names = [*(estimator.activation for _ in estimator.coefs_[:-1]), estimator.out_activation_]
        layers = zip(estimator.coefs_, estimator.intercepts_, names, strict=True)
        return [(weights.T.astype(float), bias.astype(float), _ACTIVATIONS[name]) for weights, bias, name in layers]
    if not (hasattr(estimator, "coef_") and hasattr(estimator, "intercept_")):
        raise CellnetError(f"cannot compile a {type(estimator).__name__}", "cellnet takes MLPs and linear models")
    weights = np.atleast_2d(to_dense(estimator.coef_)).astype(float)
    bias = np.broadcast_to(estimator.intercept_, len(weights)).astype(float)
    return [(weights, bias, "softmax" if hasattr(estimator, "predict_proba") else "linear")]


def to_dense(array: Any) -> np.ndarray:
    return array.toarray() if hasattr(array, "toarray") else array


def get_output_method(model: Any) -> str:
    if not is_classifier(model):
        return "predict"
    return "predict_proba" if hasattr(model, "predict_proba") else "decision_function"


def compute_outputs(model: Any, samples: Any) -> np.ndarray:
    """Return the expected `output` cells, shape (samples, outputs): probabilities, else scores, else predictions."""
    method = get_output_method(model)
    values = np.asarray(getattr(model, method)(samples), float).reshape(len(samples), -1)
    is_binary_score = method == "decision_function" and values.shape[1] == 1
    return np.hstack([-values, values]) / 2 if is_binary_score else values
