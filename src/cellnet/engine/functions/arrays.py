"""Functions that build, reshape, slice and stack arrays."""

import numpy as np

from cellnet.engine.coercion import to_numbers
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Array, EnteredArray, LaneArray, Number, UniformInt, ValueOrError
from cellnet.engine.signals import LaneDivergence, check_array_size, require_condition
from cellnet.engine.storage.values import (
    BLANK,
    FIRST_ERROR,
    Values,
    concatenate,
    find_first_error,
    resize_values,
    select_values,
)
from cellnet.formula.values import CellError


@register_function("TRANSPOSE")
def transpose_array(array: EnteredArray) -> Values:
    return array.map_arrays(lambda part: part.swapaxes(1, 2))


def validate_new_shape(rows: int | None, columns: int | None, *arguments: np.ndarray | None) -> tuple[int, int]:
    """Return the height and width, by default 1, of an array to be generated in each lane of `arguments`."""
    height, width = 1 if rows is None else rows, 1 if columns is None else columns
    require_condition(height >= 0 and width >= 0)
    require_condition(height and width, CellError.CALC)
    check_array_size(height, width, *arguments)
    return height, width


@register_function("SEQUENCE")
def build_sequence(
    rows: UniformInt | None, columns: UniformInt | None = None, start: Number | None = None, step: Number | None = None
) -> np.ndarray:
    height, width = validate_new_shape(rows, columns, start, step)
    indices = np.arange(height * width, dtype=float).reshape(1, height, width, 1)
    return (1 if start is None else start[:, :1, :1]) + indices * (1 if step is None else step[:, :1, :1])


@register_function("VSTACK")
def stack_rows(*arrays: Array) -> Values:
    width = max(array.shape[2] for array in arrays)
    check_array_size(sum(array.shape[1] for array in arrays), width, *(array.number for array in arrays))
    return concatenate([resize_values(array, array.shape[1], width, CellError.NA) for array in arrays], axis=1)


@register_function("HSTACK")
def stack_columns(*arrays: Array) -> Values:
    return transpose_array(stack_rows(*map(transpose_array, arrays)))


def _slice_array(array: Values, rows: slice, columns: slice) -> Values:
    result = array[:, rows, columns]
    require_condition(result.number.size, CellError.CALC)
    return result


@register_function("TAKE")
def take_slice(array: Array, rows: UniformInt | None, columns: UniformInt | None = None) -> Values:
    return _slice_array(array, *(slice(n) if n is None or n >= 0 else slice(n, None) for n in (rows, columns)))


@register_function("DROP")
def drop_slice(array: Array, rows: UniformInt | None, columns: UniformInt | None = None) -> Values:
    return _slice_array(array, *(slice(n, None) if n is None or n >= 0 else slice(n) for n in (rows, columns)))


@register_function("EXPAND")
def pad_array(
    array: Array, rows: UniformInt | None, columns: UniformInt | None = None, fill_value: ValueOrError | None = None
) -> Values:
    """Pad `array` below and to the right with `fill_value`, by default #N/A."""
    height, width = array.shape[1] if rows is None else rows, array.shape[2] if columns is None else columns
    require_condition(height >= array.shape[1] and width >= array.shape[2])
    check_array_size(height, width, array.number, None if fill_value is None else fill_value.number)
    padded = resize_values(array, height, width, CellError.NA)
    if fill_value is None:
        return padded
    is_inside = (np.arange(height) < array.shape[1])[:, None, None] & (np.arange(width) < array.shape[2])[:, None]
    return select_values(is_inside[None], padded, fill_value[:, :1, :1])


@register_function("CHOOSEROWS")
def select_rows(array: Array, first: LaneArray, *others: LaneArray) -> Values:
    """The indices are 1-based, and negative ones count from the end."""
    offsets = []
    for indices in first, *others:
        numbers, errors = to_numbers(indices)
        if errors is not None:
            return Values.from_scalar(None).with_errors(find_first_error(indices.with_errors(errors)))
        is_in_bounds = (abs(numbers) >= 1) & (abs(numbers) < array.shape[1] + 1)
        require_condition(1 in indices.shape[1:3] and is_in_bounds.all())
        offsets += [int(number) - 1 if number > 0 else int(number) for number in numbers.ravel().tolist()]
    check_array_size(len(offsets), array.shape[2], array.number)
    return array[:, offsets]


@register_function("CHOOSECOLS")
def select_columns(array: Array, first: LaneArray, *others: LaneArray) -> Values:
    return transpose_array(select_rows(transpose_array(array), first, *others))


@register_function("TOCOL")
def flatten_to_column(array: Array, ignore: UniformInt | None = None, by_column: UniformInt | None = None) -> Values:
    """`ignore` is 1 to drop blanks, 2 to drop errors, or 3 to drop both."""
    require_condition(ignore in (None, 0, 1, 2, 3))
    column = (transpose_array(array) if by_column else array).reshape(array.shape[0], -1, 1, array.shape[3])
    is_dropped = ((column.kinds == BLANK) & (ignore in (1, 3))) | ((column.kinds >= FIRST_ERROR) & (ignore in (2, 3)))
    if (is_dropped != is_dropped[:1, :, :, :1]).any():
        raise LaneDivergence
    require_condition(not is_dropped.all(), CellError.CALC)
    return column[:, ~is_dropped[0, :, 0, 0]]


@register_function("TOROW")
def flatten_to_row(array: Array, ignore: UniformInt | None = None, by_column: UniformInt | None = None) -> Values:
    return transpose_array(flatten_to_column(array, ignore, by_column))


@register_function("WRAPROWS")
def wrap_rows(vector: Array, width: UniformInt, fill_value: ValueOrError | None = None) -> Values:
    require_condition(1 in vector.shape[1:3])
    require_condition(width >= 1, CellError.NUM)
    column = flatten_to_column(vector)
    padded = pad_array(column, column.shape[1] + -column.shape[1] % width, 1, fill_value)
    return padded.reshape(padded.shape[0], -1, width, padded.shape[3])


@register_function("WRAPCOLS")
def wrap_columns(vector: Array, height: UniformInt, fill_value: ValueOrError | None = None) -> Values:
    return transpose_array(wrap_rows(vector, height, fill_value))
