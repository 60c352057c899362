"""Match records from Python with a model's input columns."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from cellnet.data.tabular.csv_rows import Field
from cellnet.data.tabular.dates import convert_datetime
from cellnet.data.tabular.header import find_columns, find_numbered_inputs
from cellnet.data.tabular.parsing import Chunk, FieldParser
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.nn.labels import Label, is_null, to_label
from cellnet.nn.signature import InputSpec, VectorInput
from cellnet.nn.tabular import Column
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names


def read_columns(book: Workbook) -> list[Column]:
    """Return the name and the categories of each input column of a table model."""
    assert book.signature
    column_names = book.signature.input.element_names
    rows = np.asarray(book.get(names.COLUMN_CATEGORIES), object).reshape(len(column_names), -1).tolist()
    categories = [tuple(category for category in row if category is not None) for row in rows]
    return list(map(Column, column_names, categories, strict=True))


def to_sweep_inputs(area: Area, columns: list[np.ndarray]) -> dict[Area, Any]:
    """Map the input cells to their columns. Separate areas keep numeric columns from becoming object arrays."""
    if all(column.dtype == float for column in columns):
        return {area: np.column_stack(columns)}
    return {area.get_cell(index): column for index, column in enumerate(columns)}


def order_named_columns(samples: Any, spec: InputSpec | None, size: int) -> Any:
    """Return named columns as an array of shape (samples, size) in the model's order, and other samples unchanged.

    A model without column names takes x1, x2, ... by name, and the columns of any other DataFrame by position.
    Values are read as in a file. Without a `spec` they stay as they are, since the cells may take text.
    """
    table, keys = _get_named_columns(samples)
    header = list(map(str, keys))
    if not any(isinstance(key, str) for key in keys):
        return samples
    if isinstance(spec, VectorInput) and spec.columns:
        indices = find_columns(spec.columns, header, "the table")
    elif not (indices := find_numbered_inputs(header, size)):
        if isinstance(table, Mapping):
            indices = find_columns(VectorInput(shape=(size,)).element_names, header, "the table")
        elif len(set(header)) == len(header) == size:
            indices = list(range(size))
        else:
            return samples
    column_names = [header[index] for index in indices]
    arrays = [np.atleast_1d(_to_array(table[keys[index]])) for index in indices]
    if len(set(map(np.shape, arrays))) > 1:
        raise CellnetError(f"the columns {', '.join(column_names):.200} differ in length")
    return _parse_matrix(arrays, column_names) if spec else np.array(arrays, object).T


def _parse_matrix(arrays: list[np.ndarray], column_names: list[str]) -> np.ndarray:
    """Return floats with shape (samples, len(arrays)). Raise an error for a value that is not a number."""
    arrays = _parse_columns(arrays, list(map(Column, column_names)))
    for name, array in zip(column_names, arrays, strict=True):
        for row, value in enumerate(array.tolist() if array.dtype == object else ()):
            if not isinstance(value, float):
                problem = "is missing" if value is None else f"holds `{value:.40}`, which is not a number"
                raise CellnetError(f"the column `{name}` at position {row} {problem}")
    return np.column_stack(arrays)


def parse_records(samples: Any, columns: list[Column]) -> list[np.ndarray]:
    """Return the cell values of each column. Named columns are matched by name, and rows of values by position."""
    column_names = [column.name for column in columns]
    table, keys = _get_named_columns(samples)
    is_numbered = all(name[0] == "x" and name[1:].isdecimal() for name in column_names)  # fitted without names
    has_names = any(isinstance(key, str) for key in keys)
    if has_names and not (is_numbered and set(column_names).isdisjoint(str(key).lower() for key in keys)):
        indices = find_columns(column_names, list(map(str, keys)), "the table")
        return _parse_columns([table[keys[index]] for index in indices], columns)
    rows = table if isinstance(table, np.ndarray) else np.array(table, object)
    if rows.ndim == 2 and rows.shape[1] == len(columns):
        return _parse_columns(list(rows.T), columns)
    indices = [int(name[1:]) - 1 for name in column_names] if is_numbered else []  # the model drops some columns
    if rows.ndim == 2 and indices and rows.shape[1] > max(indices):
        return _parse_columns(list(rows.T[indices]), columns)
    raise CellnetError(
        f"each record needs {len(columns)} values ({', '.join(column_names):.200}), but the shape is {rows.shape}"
    )


def _get_named_columns(samples: Any) -> tuple[Any, list[Any]]:
    """Return a DataFrame or a dict of columns with its keys. A list of dicts becomes a dict; all else has no keys."""
    if isinstance(samples, list) and samples and all(isinstance(record, Mapping) for record in samples):
        keys = dict.fromkeys(key for record in samples for key in record)
        samples = {key: [record.get(key) for record in samples] for key in keys}
    return samples, list(samples if isinstance(samples, Mapping) else getattr(samples, "columns", ()))


def _to_array(values: Any) -> np.ndarray:
    return np.asarray(values) if hasattr(values, "dtype") else np.array(values, object)


def _parse_columns(arrays: list[Any], columns: list[Column]) -> list[np.ndarray]:
    """Convert each array to cell values, by the rules that apply to a table in a file."""
    arrays = [np.atleast_1d(_to_array(array)) for array in arrays]
    is_numeric = [
        array.dtype.kind in "fiu" and not column.categories for array, column in zip(arrays, columns, strict=True)
    ]
    fields = [
        () if is_plain and np.isfinite(array).all() else _to_fields(array, column)
        for array, column, is_plain in zip(arrays, columns, is_numeric, strict=True)
    ]
    chunk = Chunk(list(range(max(map(len, arrays)))), fields)

    def make_error(row: int, column: int, problem: str, hint: str | None) -> CellnetError:
        return CellnetError(f"the column `{columns[column].name}` at position {row} {problem}", hint)

    parser = FieldParser(",", lambda: iter([chunk]), make_error)
    parser.infer_styles(chunk, range(len(columns)))

    def parse_column(index: int, categories: tuple[Label, ...]) -> np.ndarray:
        if not fields[index]:
            return np.array(arrays[index], float)
        return parser.parse_categories(chunk, index, categories) if categories else parser.parse_numbers(chunk, index)

    return [parse_column(index, column.categories) for index, column in enumerate(columns)]


def _to_fields(array: np.ndarray, column: Column) -> tuple[Field, ...]:
    if array.dtype.kind in "mM":  # at nanosecond resolution, `tolist` gives integers
        array = array.astype(f"{array.dtype.kind}8[us]")
    categories = set(column.categories)

    def to_field(value: object) -> Field:
        if is_null(value):
            return ""
        if isinstance(value, np.datetime64):
            value = value.astype("M8[us]").item()
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            spellings = str(value), str(value).removesuffix(" 00:00:00")
            return next((text for text in spellings if text in categories), convert_datetime(value))
        if not categories and isinstance(value, int | float) and np.isfinite(float(value)):
            return float(value)
        return to_label(value)

    return tuple(map(to_field, array.tolist()))
