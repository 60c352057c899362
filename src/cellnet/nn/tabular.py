"""The first and last layers of a tabular model: column preprocessing, and inverse scaling of the targets.

In the graph a record is a row of numbers. A missing number is NaN. A category is its 1-based index; missing is 0.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from cellnet.ir.tensor import Shape, Tensor, concatenate, constant, is_number, to_number_or_zero, where
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.labels import Label, format_label
from cellnet.nn.layers import BaseInputLayer, Interval

MISSING = 0
MAX_COLUMNS, MAX_FEATURES = 1000, 5000


class Column(NamedTuple):
    name: str
    categories: tuple[Label, ...] = ()  # empty for a numeric column
    may_be_missing: bool = False
    value_range: Interval | None = None  # in the training data
    baseline: float = 0


class Feature(NamedTuple):
    """One input value of the network: (value - mean) / std."""

    column: int
    matches: tuple[int, ...] | None = None  # if given, the value is 1 for these categories, and 0 for others
    fill: float | None = None  # the value if the column is missing
    mean: float = 0
    std: float = 1


# These three produce the text that stored fingerprints were computed from, so it must not change.
def _format_column(column: Column) -> str:
    return (
        f"Column(name={column.name!r}, categories={column.categories!r}, may_be_missing={column.may_be_missing!r}, "
        f"span={column.value_range!r}, typical={column.baseline!r})"
    )


def _format_feature(feature: Feature) -> str:
    return (
        f"Feature(column={feature.column!r}, matches={feature.matches!r}, fill={feature.fill!r}, "
        f"mean={feature.mean!r}, std={feature.std!r})"
    )


def _format_tuple(items: Iterable[str]) -> str:
    texts = list(items)
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


@dataclass(frozen=True)
class TabularInputLayer(BaseInputLayer):
    """Computes `features` from the values in `columns`."""

    KIND = "table"
    is_mlp_layer = False

    columns: tuple[Column, ...] = ()
    features: tuple[Feature, ...] = ()
    has_estimated_ranges: bool = False
    date_columns: tuple[int, ...] = ()  # indices of the number columns that hold dates; affects display only

    @property
    def output_shape(self) -> Shape:
        return (len(self.features),)

    @property
    def fingerprint_key(self) -> str:
        columns, features = map(_format_column, self.columns), map(_format_feature, self.features)
        return f"({_format_tuple(columns)}, {_format_tuple(features)})"

    @cached_property
    def statistics(self) -> TensorDict:
        """The fill value, mean and std of each feature. All traces share these nodes, so they get cells once."""
        fill, mean, std = np.array([(feature.fill or 0, feature.mean, feature.std) for feature in self.features]).T
        return {"fill": constant(fill), "mean": constant(mean), "std": constant(std)}

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return {
            "seen": concatenate([self._compute_feature(inputs[0], index) for index in range(len(self.features))], 1)
        }

    def _compute_feature(self, records: Tensor, index: int) -> Tensor:
        """Return feature `index` with shape (samples, 1), from `records` of shape (samples, columns)."""
        feature = self.features[index]
        fill, mean, std = (tensor[index : index + 1] for tensor in self.statistics.values())
        x = records[:, feature.column : feature.column + 1]
        is_category = bool(self.columns[feature.column].categories)
        if feature.matches is None and is_category:
            value = x if feature.fill is None else where(x > MISSING, x, fill)
        elif feature.matches is None:
            value = to_number_or_zero(x) if feature.fill is None else where(is_number(x), x, fill)
        elif is_category:
            value = where(x.equals(np.array(feature.matches or [-1])), 1, 0).sum(1)
        else:
            value = where(is_number(x), 0, 1)
        return value if (feature.mean, feature.std) == (0, 1) else (value - mean) / std

    @property
    def feature_names(self) -> list[str]:
        return list(map(self._format_feature_name, self.features))

    def _format_feature_name(self, feature: Feature) -> str:
        column = self.columns[feature.column]
        if feature.matches is None:
            return column.name
        names = [format_label(column.categories[code - 1]) for code in feature.matches if code != MISSING]
        return f"{column.name} = {', '.join(names) or '∅'}"[:100]

    def to_cell_values(self, samples: np.ndarray) -> np.ndarray:
        cells = samples.astype(object)
        cells[np.isnan(samples)] = None
        for index, column in enumerate(self.columns):
            if column.categories:
                cells[:, index] = np.array([None, *column.categories], object)[samples[:, index].astype(int)]
        return cells

    def generate_synthetic_rows(self, count: int) -> np.ndarray:
        """Return random records of shape (count, columns), which disclose no real one. The first has no outliers."""
        rng, records = np.random.default_rng(0), np.empty((count, len(self.columns)))
        for column, values in zip(self.columns, records.T, strict=True):
            if column.categories:
                values[:] = np.resize(rng.permutation(len(column.categories)) + 1, count)
            else:
                low, high = column.value_range or (column.baseline - 2, column.baseline + 2)
                values[:] = rng.uniform(low, high, count)
                values[0] = (values[0] + column.baseline) / 2
                is_integral = all(float(number).is_integer() for number in (low, high)) and column.value_range
                decimals = 0 if is_integral else 2 - math.floor(math.log10(high - low or 1))
                values[:] = np.clip([round(value, decimals) for value in values.tolist()], low, high)
        optional_indices = [index for index, column in enumerate(self.columns) if column.may_be_missing]
        # Every fourth record has one missing value, unless that would make the whole row empty.
        for record, index in zip(records[3::4], cycle(optional_indices) if len(self.columns) > 1 else (), strict=False):
            record[index] = MISSING if self.columns[index].categories else np.nan
        return records

    def format_statement(self) -> str:
        categories = sum(bool(column.categories) for column in self.columns)
        return f"table numbers={len(self.columns) - categories} categories={categories}"


@dataclass(frozen=True)
class InverseScaler(Layer):
    """Converts the standardized targets that the network learns back to their original units."""

    KIND = "unscale"

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return {"result": inputs[0] * np.array(self.std) + np.array(self.mean)}

    @property
    def fingerprint_key(self) -> str:
        return repr((self.mean, self.std))

    def format_statement(self) -> str:
        return "× std + mean"
