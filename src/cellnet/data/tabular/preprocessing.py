"""Split a table into training, validation and test rows, and fit its preprocessing on the training rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellnet.data.dataset import Dataset, encode_class_targets
from cellnet.data.tabular.dates import parse_date
from cellnet.data.tabular.numerals import is_numeral
from cellnet.data.tabular.reader import Chunk, TableReader
from cellnet.errors import CellnetError, suggest_choice
from cellnet.nn.labels import Label, format_label
from cellnet.nn.network import Network
from cellnet.nn.tabular import MAX_COLUMNS, MAX_FEATURES, MISSING, Column, Feature, TabularInputLayer
from cellnet.utils.numbers import format_number

MAX_CATEGORIES = 1000
_MAX_CATEGORY_LENGTH = 250
_MIN_NUMERIC_FRACTION = 0.8


class DatasetSplits(NamedTuple):
    """`train` fits the weights and `validation` decides early stopping, so only `test` gives unbiased metrics."""

    train: Dataset
    validation: Dataset
    test: Dataset
    skipped_row_count: int  # rows without a target


class TargetColumns(NamedTuple):
    names: tuple[str, ...]
    labels: tuple[Label, ...] | None
    values: np.ndarray  # (row_count, len(names)): numbers, or 1-based label indices; NaN if missing


def _encode_column(reader: TableReader, chunk: Chunk, index: int, categories: Sequence[Label]) -> np.ndarray:
    """Return numbers or 1-based category codes, in shape (row_count,). Raise on a value that the workbook rejects."""
    if not categories:
        values = reader.parse_numbers(chunk, index)
        invalid_rows = [row for row, value in enumerate(values.tolist()) if isinstance(value, str)]
    else:
        codes: dict[Label | None, int] = {None: MISSING} | {label: code for code, label in enumerate(categories, 1)}
        values = np.array([codes.get(value, -1) for value in reader.parse_categories(chunk, index, categories)])
        invalid_rows = np.flatnonzero(values < 0).tolist()
    if invalid_rows:
        text = format_label(chunk.columns[index][invalid_rows[0]])
        problem = f"holds `{text:.40}`, which is not {'a known category' if categories else 'a number'}"
        hint = suggest_choice(text, map(format_label, categories)) if categories else None
        raise reader.make_error(chunk.lines[invalid_rows[0]], index, problem, hint)
    return values.astype(float)


def is_numeric_column(reader: TableReader, chunk: Chunk, index: int) -> bool:
    """Return whether most values of column `index` are numbers. Its other values are later reported as errors."""
    values = [value for value in reader.parse_numbers(chunk, index).tolist() if value is not None]
    is_boolean = all(isinstance(category, bool) for category in reader.list_categories(chunk, index))
    return sum(isinstance(value, float) for value in values) >= _MIN_NUMERIC_FRACTION * len(values) and not is_boolean


def find_date_columns(reader: TableReader, chunk: Chunk, columns: Sequence[Column]) -> tuple[int, ...]:
    """Return the indices of the numeric `columns` that the file writes as dates or times."""
    file_indices = reader.find_columns([column.name for column in columns])
    texts = (set(map(format_label, chunk.columns[file_index])) for file_index in file_indices)
    return tuple(
        index
        for index, (column, fields) in enumerate(zip(columns, texts, strict=True))
        if not column.categories and any(not is_numeral(field) and parse_date(field) for field in fields)
    )


def infer_categories(reader: TableReader, chunk: Chunk, index: int) -> tuple[Label, ...]:
    """Return the sorted distinct values of column `index`. Raise if there are none, or if they exceed the limits."""
    categories, location = reader.list_categories(chunk, index), f"the column `{reader.header[index]}` of {reader.path}"
    hint = "leave it out, by listing the others on `number` and `category` lines"
    if not categories:
        raise CellnetError(f"{location} is empty", hint)
    if len(categories) > MAX_CATEGORIES or max(len(format_label(label)) for label in categories) > _MAX_CATEGORY_LENGTH:
        raise CellnetError(
            f"{location} has {len(categories):,} different values, which seem to be names or free text; "
            f"the limit is {MAX_CATEGORIES:,} categories of up to {_MAX_CATEGORY_LENGTH} characters",
            hint,
        )
    return tuple(categories)


def read_inputs(
    reader: TableReader, chunk: Chunk, columns: Sequence[Column], allow_missing: bool = False
) -> np.ndarray:
    """Return numbers and 1-based category codes, in shape (row_count, len(columns)).

    A missing value is an error, unless its column imputes it or `allow_missing` is set.
    """
    encoded_columns = []
    for column, index in zip(columns, reader.find_columns([column.name for column in columns]), strict=True):
        encoded_columns.append(values := _encode_column(reader, chunk, index, column.categories))
        is_missing = values == MISSING if column.categories else np.isnan(values)
        if is_missing.any() and not (column.may_be_missing or allow_missing):
            raise reader.make_error(chunk.lines[is_missing.argmax()], index, "is missing, and nothing fills it in")
    return np.column_stack(encoded_columns)


def read_targets(
    reader: TableReader, chunk: Chunk, names: Sequence[str], labels: tuple[Label, ...] | None
) -> TargetColumns:
    """Read the columns `names` as indices into `labels`, or as numbers if `labels` is None."""
    values = np.column_stack([_encode_column(reader, chunk, i, labels or ()) for i in reader.find_columns(names)])
    return TargetColumns(tuple(names), labels, np.where(values == MISSING, np.nan, values) if labels else values)


def encode_targets(values: np.ndarray, network: Network) -> np.ndarray:
    """Convert rows of `TargetColumns.values` to training targets of shape (row_count, network.output_size)."""
    return encode_class_targets(values[:, 0] - 1, network.output_size) if network.labels else values


def split_rows(codes: np.ndarray, targets: TargetColumns, fraction: float, seed: int) -> list[np.ndarray]:
    """Return the row indices of the training, validation and test splits; the last two get `fraction` each.

    The split is stratified by class. Every category in `codes`, of shape (row_count, categorical columns), occurs in
    the training split. Rows without a target are omitted.
    """
    order = np.random.default_rng([seed, *b"parts"]).permutation(np.flatnonzero(~np.isnan(targets.values).any(axis=1)))
    if targets.labels:
        order = order[np.argsort(targets.values[order, 0], kind="stable")]
        codes = np.column_stack([codes, targets.values])
    held_out_counts = np.floor(np.arange(len(order) + 1) * 2 * fraction + 0.5)  # cumulative
    split_ids = np.where(np.diff(held_out_counts) > 0, 1 + held_out_counts[1:] % 2, 0)
    for column in codes[order].T:
        values, first_indices = np.unique(column, return_index=True)
        split_ids[first_indices[~np.isin(values, column[split_ids == 0])]] = 0
    return [np.sort(order[split_ids == split_id]) for split_id in range(3)]


def fit_standardization(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation, rounded so that they are readable and identical on every platform."""
    if not 1e-12 * abs(values).max() < (std := float(values.std())) < 1e150:
        return float(values[0]), 1.0
    decimals = 3 - math.floor(math.log10(std))
    return round(float(values.mean()), decimals), round(std, decimals)


def fit_input_layer(columns: Sequence[Column], train_inputs: np.ndarray, impute: bool) -> TabularInputLayer:
    """Return an input layer that standardizes numbers and one-hot encodes categories.

    `train_inputs` has shape (row_count, len(columns)). With `impute`, a missing value becomes the median or the mode.
    """
    fitted_columns, features = [], []
    for index, (column, values) in enumerate(zip(columns, train_inputs.T, strict=True)):
        present = values[values != MISSING] if column.categories else values[~np.isnan(values)]
        if not present.size:
            raise CellnetError(f"the column `{column.name}` has no values in the training rows")
        if column.categories:
            baseline, value_range = float(np.bincount(present.astype(int)).argmax()), None
            codes = range(1, len(column.categories) + 1)
            features += [Feature(index, (code, MISSING) if impute and code == baseline else (code,)) for code in codes]
        else:
            baseline = float(format_number(float(np.median(present))))
            value_range = float(present.min()), float(present.max())
            mean, std = fit_standardization(np.where(np.isnan(values), baseline, values))
            features.append(Feature(index, None, baseline if impute else None, mean, std))
        fitted_columns.append(column._replace(may_be_missing=impute, value_range=value_range, baseline=baseline))
    if len(columns) > MAX_COLUMNS or len(features) > MAX_FEATURES:
        raise CellnetError(
            f"the table gives {len(columns):,} columns and {len(features):,} features; "
            f"the limits are {MAX_COLUMNS:,} and {MAX_FEATURES:,}"
        )
    return TabularInputLayer("input", (len(columns),), columns=tuple(fitted_columns), features=tuple(features))
