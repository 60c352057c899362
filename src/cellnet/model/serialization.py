"""The .source.json format: a tabular model from another library, with that library's outputs for some rows."""

import json
from typing import Any, NamedTuple

import numpy as np

from cellnet.errors import CellnetError
from cellnet.nn.activations import ACTIVATIONS
from cellnet.nn.base import Layer
from cellnet.nn.identifiers import CategoryCounts
from cellnet.nn.labels import Label
from cellnet.nn.layers import Dense
from cellnet.nn.limits import check_network_size
from cellnet.nn.network import Network, Weights
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.tabular import Column, Feature, InverseScaler, TabularInputLayer

FORMAT_VERSION = 1
TOLERANCE = 1e-6  # scikit-learn calculates in float64 too, except where it was fitted on float32


class SerializedTabularModel(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    labels: tuple[Label, ...] | None
    targets: tuple[str, ...]
    weights: Weights
    samples: np.ndarray  # (rows, columns)
    outputs: np.ndarray  # (rows, outputs), from the source library
    outline: str  # the class names of the model's steps
    category_counts: tuple[CategoryCounts, ...]
    allowed_identifiers: tuple[str, ...] = ()

    @property
    def input_layer(self) -> TabularInputLayer:
        assert isinstance(self.layers[0], TabularInputLayer)
        return self.layers[0]

    def is_consistent(self) -> bool:
        """Whether the layers fit the targets and reproduce the source library's outputs."""
        actual = Network(self.name, self.layers).predict(self.weights, self.samples)
        tolerance = TOLERANCE * abs(self.outputs).max(initial=1)
        if len(self.targets) != (1 if self.labels else actual.shape[1]):
            return False
        return actual.shape == self.outputs.shape and bool((abs(actual - self.outputs) <= tolerance).all())

    def to_json(self) -> bytes:
        fields = {
            "cellnet": FORMAT_VERSION,
            "name": self.name,
            "outline": self.outline,
            "category_counts": list(map(_serialize_category_counts, self.category_counts)),
            "allow_identifiers": self.allowed_identifiers,
            "labels": self.labels,
            "targets": self.targets,
            "spans_are_guessed": self.input_layer.has_estimated_ranges,
            "date_columns": self.input_layer.date_columns,
            "columns": list(map(_serialize_column, self.input_layer.columns)),
            "features": list(map(_serialize_feature, self.input_layer.features)),
            "layers": list(map(self._serialize_layer, self.layers[1:])),
            "samples": np.where(np.isnan(self.samples), None, self.samples).tolist(),  # type: ignore[call-overload]
            "outputs": self.outputs.tolist(),
        }
        return json.dumps(fields, ensure_ascii=False).encode()

    def _serialize_layer(self, layer: Layer) -> dict[str, Any]:
        if isinstance(layer, InverseScaler):
            return {"name": layer.name, "mean": layer.mean, "std": layer.std}
        assert isinstance(layer, Dense)
        arrays = {
            name: self.weights[format_parameter_key(layer.name, name)].tolist() for name in layer.parameter_shapes
        }
        return {"name": layer.name, "activation": layer.activation.name, **arrays}

    @staticmethod
    def from_json(content: bytes, file_name: str) -> SerializedTabularModel:
        """Parse `content`, and raise CellnetError if it is malformed or was edited."""
        try:
            fields = json.loads(content)
            if fields["cellnet"] > FORMAT_VERSION:
                raise CellnetError(f"{file_name} was written by a newer cellnet", "upgrade cellnet to use it")
            model = _parse_model(fields)
            is_valid = model.is_consistent()
        except ValueError, LookupError, TypeError, AttributeError, AssertionError, ArithmeticError, RecursionError:
            is_valid = False
        if not is_valid:
            raise CellnetError(f"{file_name} is not a model as cellnet wrote it", "compile the fitted model again")
        return model


def _serialize_category_counts(counts: CategoryCounts) -> dict[str, Any]:
    return {"column": counts.column, "category_count": counts.category_count, "rare_count": counts.rare_count}


def _parse_category_counts(fields: dict[str, Any]) -> CategoryCounts:
    rare_count = None if fields["rare_count"] is None else int(fields["rare_count"])
    return CategoryCounts(str(fields["column"]), int(fields["category_count"]), rare_count)


def _serialize_column(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        "categories": column.categories,
        "may_be_missing": column.may_be_missing,
        "span": column.value_range,
        "typical": column.baseline,
    }


def _parse_column(fields: dict[str, Any]) -> Column:
    value_range = None if fields["span"] is None else tuple(fields["span"])
    return Column(fields["name"], tuple(fields["categories"]), fields["may_be_missing"], value_range, fields["typical"])


def _serialize_feature(feature: Feature) -> dict[str, Any]:
    return {
        "column": feature.column,
        "matches": feature.matches,
        "fill": feature.fill,
        "mean": feature.mean,
        "std": feature.std,
    }


def _parse_feature(fields: dict[str, Any]) -> Feature:
    matches = None if fields["matches"] is None else tuple(fields["matches"])
    return Feature(fields["column"], matches, fields["fill"], fields["mean"], fields["std"])


def _parse_model(fields: dict[str, Any]) -> SerializedTabularModel:
    columns = tuple(map(_parse_column, fields["columns"]))
    input_layer = TabularInputLayer(
        "input",
        (len(columns),),
        columns=columns,
        features=tuple(map(_parse_feature, fields["features"])),
        has_estimated_ranges=fields["spans_are_guessed"],
        date_columns=tuple(range(len(columns))[index] for index in fields.get("date_columns", ())),
    )
    layers: list[Layer] = [input_layer]
    weights: Weights = {}
    for entry in fields["layers"]:
        name, shape = entry["name"], layers[-1].output_shape
        if not (name.isidentifier() and name.isascii()):
            raise ValueError(name)
        if "weights" in entry:
            layers.append(Dense(name, shape, ACTIVATIONS[entry["activation"]], len(entry["bias"])))
            weights |= {format_parameter_key(name, key): np.array(entry[key], float) for key in ("weights", "bias")}
        else:
            layers.append(InverseScaler(name, shape, tuple(entry["mean"]), tuple(entry["std"])))
    check_network_size(layers)
    # A file without `category_counts` is equivalent to a model that was compiled without `data`.
    category_counts = tuple(CategoryCounts(column.name, len(column.categories), None) for column in columns)
    if "category_counts" in fields:
        category_counts = tuple(map(_parse_category_counts, fields["category_counts"]))
    return SerializedTabularModel(
        name=str(fields["name"]),
        layers=tuple(layers),
        labels=fields["labels"] and tuple(fields["labels"]),
        targets=tuple(fields["targets"]),
        weights=weights,
        samples=np.array(fields["samples"], float),
        outputs=np.array(fields["outputs"], float),
        outline=str(fields.get("outline", fields["name"])),
        category_counts=category_counts,
        allowed_identifiers=tuple(map(str, fields.get("allow_identifiers", ()))),
    )
