"""The frontend for the .source.json file of a scikit-learn model."""

from dataclasses import replace

import numpy as np

from cellnet.data.dataset import Dataset
from cellnet.frontends.declaration import (
    Evidence,
    OutputEvidence,
    declare_network,
    validate_column_names,
    validate_name_order,
)
from cellnet.frontends.options import LoadRequest, Options, Task
from cellnet.model import serialization
from cellnet.model.model import Model, Origin
from cellnet.model.reference import ModelReference
from cellnet.model.serialization import SerializedTabularModel
from cellnet.nn.network import Network
from cellnet.nn.signature import ScoreType
from cellnet.utils import files


class SklearnReference(ModelReference):
    """The outputs that scikit-learn gave for synthetic rows when the model was imported."""

    library = "scikit-learn"
    tolerance = serialization.TOLERANCE

    def __init__(self, serialized: SerializedTabularModel) -> None:
        self._samples, self._outputs = serialized.samples, serialized.outputs

    def compute_outputs(self, model: Model, samples: np.ndarray) -> list[np.ndarray] | None:
        is_recorded = np.array_equal(self._samples[: len(samples)], samples, equal_nan=True)
        return [self._outputs[: len(samples)]] if is_recorded else None

    def generate_check_inputs(self, model: Model, count: int) -> np.ndarray:
        return self._samples[:count]


def open_model(request: LoadRequest) -> Model:
    content = files.read_bytes(request.path) if request.content is None else request.content
    serialized = rename_columns(SerializedTabularModel.from_json(content, str(request.path)), request.options)
    return Model(
        network=declare_sklearn_network(serialized, request),
        weights=serialized.weights,
        origin=Origin.IMPORTED,
        source_path=request.path,
        source_text=serialized.outline,
        reference=SklearnReference(serialized),
        test_data=Dataset("made-up records", serialized.samples, None),
        category_counts=serialized.category_counts,
        allowed_identifiers=serialized.allowed_identifiers,
    )


def declare_sklearn_network(model: SerializedTabularModel, request: LoadRequest | None = None) -> Network:
    activation = Network(model.name, model.layers).output_activation.name
    # A binary classifier is imported with two scores, so only a multi-label MLP ends in a sigmoid.
    task = Task.CLASSIFICATION if model.labels else Task.MULTILABEL if activation == "sigmoid" else Task.REGRESSION
    score_type = ScoreType.SCORE if activation == "linear" else ScoreType.PROBABILITY
    shape = model.layers[-1].output_shape
    output = OutputEvidence(shape, score_type, labels=model.labels, task=task, targets=model.targets)
    return declare_network(model.name, model.layers, Evidence((output,)), request)


def rename_columns(model: SerializedTabularModel, options: Options) -> SerializedTabularModel:
    """Apply the option `columns`, as for a model that was fitted on an array."""
    if options.columns is None:
        return model
    layer = model.input_layer
    validate_column_names(options.columns, len(layer.columns))
    old_names = [column.name for column in layer.columns]
    validate_name_order("columns", options.columns, old_names)
    new_names = dict(zip(old_names, options.columns, strict=True))
    columns = tuple(column._replace(name=new_names[column.name]) for column in layer.columns)
    return model._replace(
        layers=(replace(layer, columns=columns), *model.layers[1:]),
        category_counts=tuple(
            counts._replace(column=new_names.get(counts.column, counts.column)) for counts in model.category_counts
        ),
        allowed_identifiers=tuple(new_names.get(name, name) for name in model.allowed_identifiers),
    )
