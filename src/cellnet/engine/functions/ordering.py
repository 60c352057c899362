"""Functions that sort, deduplicate or filter an array."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, zip_longest
from typing import Any

from cellnet.engine.coercion import to_booleans, to_numbers
from cellnet.engine.frame import FormulaResult
from cellnet.engine.functions.arrays import transpose_array
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.matching import get_sort_key
from cellnet.engine.functions.parameters import Array, Branch, LaneArray, SortKeyPairs, UniformInt
from cellnet.engine.signals import require_condition
from cellnet.engine.storage.values import Values, find_first_error
from cellnet.formula.values import CellError


def _get_row_keys(array: Values) -> list[tuple[tuple[int, Any], ...]]:
    return [tuple(map(get_sort_key, row)) for row in array[0, :, :, 0].to_array().tolist()]


def _to_integer_list(array: Values | None) -> list[int]:
    """An omitted `array` defaults to [1]."""
    if array is None:
        return [1]
    numbers, errors = to_numbers(array)
    require_condition(errors is None)
    return [int(number) for number in numbers.flat]


def _sort_rows(array: Values, criteria: Sequence[tuple[Values, int]]) -> Values:
    """Sort stably by `criteria`: pairs of a key column and a direction. Blanks go last in either direction."""
    indices = list(range(array.shape[1]))
    for column, direction in reversed(criteria):
        require_condition(direction in (1, -1))
        keys = _get_row_keys(column)
        is_blank = [key == (get_sort_key(None),) for key in keys]
        indices.sort(key=keys.__getitem__, reverse=direction < 0)
        indices.sort(key=is_blank.__getitem__)
    return array[:, indices]


@register_function("SORT")
def sort_array(
    array: LaneArray, by: LaneArray | None = None, order: LaneArray | None = None, by_column: UniformInt | None = None
) -> Values:
    if by_column:
        return transpose_array(sort_array(transpose_array(array), by, order))
    columns, directions = _to_integer_list(by), _to_integer_list(order)
    require_condition(all(1 <= column <= array.shape[2] for column in columns) and len(directions) in (1, len(columns)))
    return _sort_rows(array, list(zip((array[:, :, [column - 1]] for column in columns), cycle(directions))))


@register_function("SORTBY")
def sort_by_keys(array: Array, *pairs: SortKeyPairs) -> Values:
    require_condition(pairs)
    criteria = [(key, 1 if direction is None else direction) for key, direction in zip_longest(pairs[::2], pairs[1::2])]
    if all(key.shape[1:3] == (array.shape[1], 1) for key, _ in criteria):
        return _sort_rows(array, criteria)
    require_condition(all(key.shape[1:3] == (1, array.shape[2]) for key, _ in criteria))
    transposed_criteria = [(transpose_array(key), direction) for key, direction in criteria]
    return transpose_array(_sort_rows(transpose_array(array), transposed_criteria))


@register_function("UNIQUE")
def drop_duplicates(
    array: LaneArray, by_column: UniformInt | None = None, exactly_once: UniformInt | None = None
) -> Values:
    if by_column:
        return transpose_array(drop_duplicates(transpose_array(array), exactly_once=exactly_once))
    keys = _get_row_keys(array)
    first_indices = {key: index for index, key in reversed(list(enumerate(keys)))}
    indices = [first_indices[key] for key, count in Counter(keys).items() if count == 1 or not exactly_once]
    require_condition(indices, CellError.CALC)
    return array[:, indices]


@register_function("FILTER")
def filter_array(array: Array, include: LaneArray, if_empty: Branch | None = None) -> FormulaResult:
    is_by_row = include.shape[1:3] == (array.shape[1], 1)
    require_condition(is_by_row or include.shape[1:3] == (1, array.shape[2]))
    mask, errors = to_booleans(include)
    if errors is not None:
        return Values.from_scalar(None).with_errors(find_first_error(include.with_errors(errors)))
    if not mask.any():
        return if_empty() if if_empty else Values.from_scalar(CellError.CALC)
    return array[:, mask.ravel()] if is_by_row else array[:, :, mask.ravel()]
