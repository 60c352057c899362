"""Trace each column through a pipeline's transformers, to determine the features that it becomes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from cellnet.errors import CellnetError
from cellnet.frontends.sklearn.dates import DateScale, build_date_error, get_date_scale
from cellnet.nn.identifiers import CategoryCounts, count_categories
from cellnet.nn.labels import Label, is_null, to_label
from cellnet.nn.tabular import MAX_COLUMNS, MAX_FEATURES, MISSING, Column, Feature, TabularInputLayer
from cellnet.utils.numbers import format_number

_ESTIMATED_RANGE_STDS = 4  # on either side of the mean


class ColumnTransform(NamedTuple):
    """The transformation of an input column up to some step of the pipeline."""

    column: int
    matches: tuple[int, ...] | None = None
    fill: Any = None  # in the units of the raw column
    mean: float = 0
    std: float = 1
    is_ordinal: bool = False

    @property
    def is_raw(self) -> bool:
        return self.matches is None and not self.is_ordinal and (self.mean, self.std) == (0, 1)


def _build_unsupported_error(step: Any, detail: str = "") -> CellnetError:
    return CellnetError(
        f"cannot compile {type(step).__name__}{detail}",
        "cellnet supports ColumnTransformer, SimpleImputer, OneHotEncoder, OrdinalEncoder and the linear scalers",
    )


def get_scaling(step: Any) -> tuple[Any, Any]:
    """Return the offset that a scaler subtracts and the scale that it divides by, as scalars or arrays."""
    if getattr(step, "clip", False):
        raise _build_unsupported_error(step, " with clip=True")
    match step:
        case preprocessing.StandardScaler():
            return step.mean_ if step.with_mean else 0, step.scale_ if step.with_std else 1
        case preprocessing.RobustScaler():
            return step.center_ if step.with_centering else 0, step.scale_ if step.with_scaling else 1
        case preprocessing.MinMaxScaler():
            scale = step.scale_.astype(float)
            return -step.min_ / scale, 1 / scale
        case preprocessing.MaxAbsScaler():
            return 0, step.scale_
        case preprocessing.FunctionTransformer(func=None, inverse_func=None):
            return 0, 1
    function_name = getattr(getattr(step, "func", None), "__name__", None)
    raise _build_unsupported_error(step, f" ({function_name})" if function_name else "")


class PreprocessingTracer:
    """Converts a model's transformers to an input layer. All dictionaries are by the index of the input column."""

    def __init__(self, model: Any) -> None:
        first = model
        while isinstance(first, Pipeline):
            first = next(step for _, step in first.steps if step not in (None, "passthrough"))
        self._has_names = hasattr(first, "feature_names_in_")
        default_names = [f"x{index + 1}" for index in range(getattr(first, "n_features_in_", 0))]
        self._names: list[str] = list(getattr(first, "feature_names_in_", default_names))
        self._categories: dict[int, tuple[Label, ...]] = {}
        self._encoder_categories: dict[int, list[Any]] = {}  # the same, in the types that the encoder expects
        self._missing_markers: dict[int, Any] = {}  # the representation of a missing value, if it is not NaN
        self._required_columns: set[int] = set()
        self._ranges: dict[int, tuple[float, float]] = {}
        self._estimated_ranges: dict[int, tuple[float, float]] = {}
        self._used_columns: list[int] = []
        self._date_scales: dict[int, DateScale] = {}

    def create_input_layer(self, transformers: Sequence[Any], data: Any) -> TabularInputLayer:
        """Return the layer that is equivalent to `transformers`. `data`, if any, gives the columns' statistics."""
        transforms = self._trace_steps(transformers, list(map(ColumnTransform, range(len(self._names)))))
        self._used_columns = used = sorted({transform.column for transform in transforms})
        if not 0 < len(used) <= MAX_COLUMNS or len(transforms) > MAX_FEATURES:
            message = f"a table model has from 1 to {MAX_COLUMNS:,} columns, and up to {MAX_FEATURES:,} features"
            raise CellnetError(message)
        for transform in transforms:
            if transform.matches is None and transform.column in self._categories and not transform.is_ordinal:
                name = self._names[transform.column]
                raise CellnetError(f"cannot compile a model that takes `{name}` as both number and category")
            if transform.matches is None and transform.fill is None:
                self._required_columns.add(transform.column)
        self._find_date_columns(data)
        return TabularInputLayer(
            "input",
            (len(used),),
            columns=tuple(self._create_column(index, self._read_values(data, index)) for index in used),
            features=tuple(map(self._create_feature, transforms)),
            has_estimated_ranges=data is None and not set(used) <= self._ranges.keys() | self._categories.keys(),
            date_columns=tuple(map(used.index, self._date_scales)),
        )

    def count_categories(self, data: Any) -> list[CategoryCounts]:
        """Return the counts for each categorical column. Call `create_input_layer` first."""
        return [
            count_categories(self._names[index], categories, None if data is None else self._read_values(data, index))
            for index in self._used_columns
            if (categories := self._categories.get(index))
        ]

    def to_model_input(self, rows: np.ndarray) -> Any:
        """Convert encoded `rows` to the DataFrame or array that the model takes, with 0 in the columns it drops."""
        columns: list[Sequence[Any]] = [[0.0] * len(rows)] * len(self._names)
        for index, values in zip(self._used_columns, rows.T, strict=True):
            if scale := self._date_scales.get(index):
                values = scale.to_ticks(values)
            columns[index] = values.tolist()
            if index in self._encoder_categories:
                categories = [self._missing_markers.get(index, np.nan), *self._encoder_categories[index]]
                columns[index] = [categories[int(code)] for code in values]
        if self._has_names:
            import pandas

            # As objects, since pandas would turn None into NaN.
            series = (pandas.Series(values, dtype=object if None in values else None) for values in columns)
            return pandas.DataFrame(dict(zip(self._names, series, strict=True)))
        has_text = any(isinstance(category, str) for categories in self._categories.values() for category in categories)
        return np.array(columns, object if has_text else float).T

    def _trace_steps(self, steps: Iterable[Any], transforms: list[ColumnTransform]) -> list[ColumnTransform]:
        for step in steps:
            match step:
                case None | "passthrough" | preprocessing.FunctionTransformer(func=None):
                    continue
                case Pipeline():
                    transforms = self._trace_steps((inner for _, inner in step.steps), transforms)
                case ColumnTransformer():
                    transforms = self._trace_column_transformer(step, transforms)
                case SimpleImputer():
                    transforms = self._trace_imputer(step, transforms)
                case preprocessing.OneHotEncoder() | preprocessing.OrdinalEncoder():
                    transforms = [new for pair in enumerate(transforms) for new in self._trace_encoder(step, *pair)]
                case _:
                    transforms = self._trace_scaler(step, transforms)
        return transforms

    def _trace_column_transformer(self, step: Any, transforms: list[ColumnTransform]) -> list[ColumnTransform]:
        results = []
        for name, transformer, selector in step.transformers_:
            indices = _resolve_selector(selector, list(getattr(step, "feature_names_in_", ())), len(transforms))
            if transformer != "drop" and indices:
                weight = (step.transformer_weights or {}).get(name, 1)
                outputs = self._trace_steps([transformer], [transforms[index] for index in indices])
                results += [output._replace(std=output.std / weight if weight else np.inf) for output in outputs]
        return results

    def _trace_imputer(self, step: Any, transforms: list[ColumnTransform]) -> list[ColumnTransform]:
        if not is_null(step.missing_values):
            raise _build_unsupported_error(step, f" with missing_values={step.missing_values!r}")
        if step.missing_values is None:
            self._missing_markers |= dict.fromkeys(transform.column for transform in transforms)
        results = []
        for transform, value in zip(transforms, step.statistics_, strict=True):
            if is_null(value):  # the imputer drops a column that had no values
                continue
            if transform.fill is None and transform.matches is None:
                transform = transform._replace(
                    fill=value if transform.is_raw else value * transform.std + transform.mean
                )
            results.append(transform)
        indicator_indices = step.indicator_.features_ if step.add_indicator else ()
        return results + [ColumnTransform(transforms[index].column, (MISSING,)) for index in indicator_indices]

    def _trace_scaler(self, step: Any, transforms: list[ColumnTransform]) -> list[ColumnTransform]:
        means, stds = (np.broadcast_to(values, len(transforms)).astype(float).tolist() for values in get_scaling(step))
        results = []
        for index, transform in enumerate(transforms):
            if transform.is_raw and isinstance(step, preprocessing.MinMaxScaler):
                self._ranges[transform.column] = float(step.data_min_[index]), float(step.data_max_[index])
            elif transform.is_raw and isinstance(step, preprocessing.StandardScaler) and step.with_std:
                center, radius = float(step.mean_[index]), _ESTIMATED_RANGE_STDS * stds[index]
                self._estimated_ranges[transform.column] = center - radius, center + radius
            mean = transform.mean + means[index] * transform.std
            results.append(transform._replace(mean=mean, std=transform.std * stds[index]))
        return results

    def _trace_encoder(self, step: Any, index: int, transform: ColumnTransform) -> list[ColumnTransform]:
        """Return the outputs for the encoder's input number `index`."""
        column, fill = transform.column, transform.fill
        fitted, name = step.categories_[index].tolist(), self._names[column]
        if step.categories_[index].dtype.kind in "Mm":
            raise build_date_error(name, f"is encoded as categories by {type(step).__name__}")
        present = [category for category in fitted if not is_null(category) and category != ""]
        categories = tuple(map(to_label, present))
        if not transform.is_raw or not present or self._categories.setdefault(column, categories) != categories:
            raise _build_unsupported_error(step, f" of `{name}`, which is empty, or is also transformed in another way")
        self._encoder_categories[column] = present

        # The indices of the fitted categories that an empty cell represents.
        fill_indices = [i for i, value in enumerate(fitted) if (is_null(value) if fill is None else value == fill)]
        blank_indices = [i for i, value in enumerate(fitted) if value not in present and i not in fill_indices]
        missing_indices = fill_indices + blank_indices
        if len(missing_indices) > 1 or (blank_indices and fill is not None):
            detail = f" of `{name}`: an empty cell cannot tell empty text from a missing value"
            raise _build_unsupported_error(step, detail)
        if not missing_indices:
            self._required_columns.add(column)
        elif fill is None:
            self._missing_markers[column] = fitted[missing_indices[0]]

        if isinstance(step, preprocessing.OrdinalEncoder):
            if len(present) < len(fitted):
                raise _build_unsupported_error(step, f" of `{name}`, which had missing values")
            if _get_infrequent_categories(step, index) not in ([], fitted[-1:]):
                detail = f" of `{name}` with min_frequency or max_categories: it merges infrequent categories"
                raise _build_unsupported_error(step, detail)
            fill_code = missing_indices[0] + 1 if missing_indices else None
            return [ColumnTransform(column, fill=fill_code, mean=1, is_ordinal=True)]
        # For each category code, starting at MISSING, its index among the fitted categories.
        fitted_indices = [next(iter(missing_indices), None), *map(fitted.index, present)]
        return [
            ColumnTransform(column, tuple(code for code, i in enumerate(fitted_indices) if i in group))
            for group in _group_one_hot_categories(step, index)
        ]

    def _find_date_columns(self, data: Any) -> None:
        for index in () if data is None else self._used_columns:
            if scale := get_date_scale(self._names[index], self._get_data_column(data, index)):
                self._date_scales[index] = scale
                if len(set(self._date_scales.values())) > 1:
                    raise build_date_error(self._names[index], "has a different datetime64 unit from another column")

    def _create_feature(self, transform: ColumnTransform) -> Feature:
        fill, mean, std = None if transform.fill is None else float(transform.fill), transform.mean, transform.std
        if (scale := self._date_scales.get(transform.column)) and transform.matches is None:
            fill = None if fill is None else scale.to_serial(fill)
            mean, std = scale.to_serial(mean), std / scale.ticks_per_day
        return Feature(self._used_columns.index(transform.column), transform.matches, fill, mean, std)

    def _create_column(self, index: int, values: list[Any]) -> Column:
        name, may_be_missing = self._names[index], index not in self._required_columns
        if categories := self._categories.get(index):
            mode = max(categories, key=Counter(values).__getitem__)
            return Column(name, categories, may_be_missing, None, 1 + categories.index(mode))
        if values:
            return Column(name, (), may_be_missing, (min(values), max(values)), float(format_number(np.median(values))))
        value_range = self._ranges.get(index) or self._estimated_ranges.get(index)
        return Column(name, (), may_be_missing, value_range, float(f"{sum(value_range) / 2:.6g}") if value_range else 0)

    def _read_values(self, data: Any, index: int) -> list[Any]:
        """Return the non-missing values of a column of `data`, as cells would hold them."""
        if data is None:
            return []
        values = np.asarray(self._get_data_column(data, index))
        if scale := self._date_scales.get(index):
            return list(map(scale.to_serial, values.astype(float).tolist()))
        convert = to_label if index in self._categories else float
        try:
            return [convert(value) for value in values.tolist() if not is_null(value)]
        except ValueError, TypeError:
            raise self._build_data_error(index) from None

    def _get_data_column(self, data: Any, index: int) -> Any:
        try:
            if self._has_names and hasattr(data, "columns"):
                return data[self._names[index]]
            return np.asarray(data)[:, index]
        except LookupError, ValueError, TypeError:
            raise self._build_data_error(index) from None

    def _build_data_error(self, index: int) -> CellnetError:
        message = f"`data` has no column like the model's `{self._names[index]}`"
        return CellnetError(message, "pass what it was fitted on")


def _resolve_selector(selector: Any, names: list[str], column_count: int) -> list[int]:
    """Return the column indices for a ColumnTransformer's selector: names, indices, a mask or a slice."""
    if isinstance(selector, slice):
        start = names.index(selector.start) if isinstance(selector.start, str) else selector.start
        stop = names.index(selector.stop) + 1 if isinstance(selector.stop, str) else selector.stop
        return list(range(column_count))[start : stop : selector.step]
    items = np.atleast_1d(selector).tolist()
    if items and isinstance(items[0], bool):
        return np.flatnonzero(items).tolist()
    return [names.index(item) if isinstance(item, str) else item % column_count for item in items]


def _get_infrequent_categories(encoder: Any, index: int) -> list[Any]:
    by_column = getattr(encoder, "infrequent_categories_", None)
    return [] if by_column is None or by_column[index] is None else by_column[index].tolist()


def _group_one_hot_categories(encoder: Any, index: int) -> list[list[int]]:
    """Return the category indices that set each output. Infrequent ones share the last, and one may be dropped."""
    categories, infrequent = encoder.categories_[index].tolist(), _get_infrequent_categories(encoder, index)
    is_infrequent = [value in infrequent or (is_null(value) and any(map(is_null, infrequent))) for value in categories]
    groups = [[i] for i, flag in enumerate(is_infrequent) if not flag]
    if any(is_infrequent):
        groups.append(np.flatnonzero(is_infrequent).tolist())
    dropped_index = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
    return [group for group in groups if dropped_index not in group]
