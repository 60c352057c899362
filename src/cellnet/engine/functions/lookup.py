"""Lookup functions: MATCH, LOOKUP, VLOOKUP, HLOOKUP, XMATCH and XLOOKUP."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from cellnet.engine.frame import FormulaResult, get_result_shape
from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.index import index_array
from cellnet.engine.functions.logical import select_branches
from cellnet.engine.functions.matching import LookupVector
from cellnet.engine.functions.parameters import (
    ArrayRange,
    Branch,
    Cells,
    Context,
    Integer,
    Logical,
    LookupRange,
    LookupValue,
    Number,
    UniformInt,
    Value,
    flatten_elements,
)
from cellnet.engine.signals import UnsupportedFormulaError, require_condition, require_uniform
from cellnet.engine.storage.ranges import GatheredRange
from cellnet.engine.storage.values import NUMBER, TEXT, Values, mark_errors, merge_errors, resize_values
from cellnet.formula.values import CellError, CellValue

type Search = Callable[[LookupVector, CellValue], int | None]

_EXACT, _ASCENDING, _DESCENDING = 0, 1, -1  # MATCH's match types
_SEARCHES: dict[int, Search] = {
    _EXACT: LookupVector.find_pattern,
    _ASCENDING: LookupVector.bisect_same_kind,
    _DESCENDING: partial(LookupVector.bisect_same_kind, is_descending=True),
}
_ONE = np.ones((1, 1, 1, 1), np.int64)
_MAX_COMPARISONS = 2**22  # per sample, in a vectorized exact search


def _find_indices(target: Values, cells: GatheredRange, search: Search) -> np.ndarray:
    """Return the 0-based index of each `target` value in `cells`, which is one row or column, or else -1."""
    vectors = cells.values
    is_numeric_exact = search is _SEARCHES[_EXACT] and target.kind is None
    if is_numeric_exact and target.number.size * vectors[:1].number.size <= _MAX_COMPARISONS * vectors.shape[3]:
        candidates = cells.expanded.map_arrays(flatten_elements)
        is_match = (candidates.number == target.number) & (candidates.kinds == NUMBER)
        return np.where(is_match.any(axis=0), is_match.argmax(axis=0), -1)

    @cache
    def get_vector(vector_index: int, sample_index: int) -> LookupVector:
        return LookupVector(vectors[vector_index, :, :, sample_index].to_array().ravel().tolist())

    @lru_cache(2**12, typed=True)
    def find_index(value: CellValue, vector_index: int, sample_index: int) -> int:
        index = search(get_vector(vector_index, sample_index), value)
        return -1 if index is None else index

    indices = cells.expand_to_cells(np.arange(vectors.shape[0])).reshape(-1, 1, 1, 1)
    return np.frompyfunc(find_index, 3, 1)(target.to_array(), indices, np.arange(vectors.shape[3])).astype(np.int64)


def _to_positions(indices: np.ndarray) -> Values:
    """Convert 0-based `indices` to 1-based positions, and -1 to #N/A."""
    return mask_with_error(indices + 1.0, indices < 0, CellError.NA)


def _get_first_vector(cells: GatheredRange, is_vertical: bool) -> GatheredRange:
    if is_vertical:
        return GatheredRange(cells.values[:, :, :1], cells.inverse_indices, cells.height, 1)
    return GatheredRange(cells.values[:, :1], cells.inverse_indices, 1, cells.width)


@register_function("MATCH")
def find_position(target: LookupValue, array: LookupRange, match_type: Number = _ONE) -> Values:
    require_condition(1 in (array.height, array.width), CellError.NA)
    return _to_positions(_find_indices(target, array, _SEARCHES[int(require_uniform(np.sign(match_type)))]))


def _register_table_lookup(name: str, is_vertical: bool) -> None:
    @register_function(name)
    def look_up_in_table(
        target: LookupValue, array: Cells, position: Integer, is_sorted: Logical = _ONE, *, context: Context
    ) -> Values:
        if isinstance(array, Values) and array.is_scalar and require_uniform(array.kinds >= TEXT):
            return Values.from_scalar(CellError.VALUE).with_errors(array.errors)
        table = context.frame.read_range(array)
        search = _SEARCHES[_ASCENDING if require_uniform(is_sorted) else _EXACT]
        indices = _find_indices(target, _get_first_vector(table, is_vertical), search)
        rows, columns = (indices, position - 1) if is_vertical else (position - 1, indices)
        errors = merge_errors(mark_errors(indices < 0, CellError.NA), mark_errors(position < 1, CellError.VALUE))
        bounds_errors = mark_errors(position > (table.width if is_vertical else table.height), CellError.REF)
        return table.take_elements(rows, columns).with_errors(merge_errors(errors, bounds_errors))


_register_table_lookup("VLOOKUP", is_vertical=True)
_register_table_lookup("HLOOKUP", is_vertical=False)


@register_function("LOOKUP")
def look_up_sorted(target: LookupValue, array: ArrayRange, results: ArrayRange | None = None) -> Values:
    """Without `results`, search the first row or column along the longer side of `array`, and read from the last."""
    is_vertical = array.height >= array.width
    indices = _find_indices(target, _get_first_vector(array, is_vertical), _SEARCHES[_ASCENDING])
    if results is None:
        results = array
    else:
        require_condition(1 in (results.height, results.width), CellError.NA)
        is_vertical = results.height >= results.width
        if indices.max() >= max(results.height, results.width):
            raise UnsupportedFormulaError("calls LOOKUP with a result vector shorter than its lookup vector")
    rows, columns = (indices, _ONE * (results.width - 1)) if is_vertical else (_ONE * (results.height - 1), indices)
    return results.take_elements(rows, columns).with_errors(mark_errors(indices < 0, CellError.NA))


def _find_by_mode(target: Values, array: GatheredRange, match_mode: int | None, search_mode: int | None) -> np.ndarray:
    """Return the indices for XMATCH and XLOOKUP, as `_find_indices` does.

    `match_mode` is 0 for an exact match, -1 or 1 to accept the next smaller or larger value, or 2 for wildcards.
    `search_mode` is 1 or -1 for a forward or backward scan, or 2 or -2 for an ascending or descending binary search.
    """
    require_condition(1 in (array.height, array.width))
    require_condition(match_mode in (None, -1, 0, 1, 2, 3) and search_mode in (None, -2, -1, 1, 2))
    require_condition(match_mode != 2 or search_mode not in (-2, 2))
    if match_mode == 3:
        raise UnsupportedFormulaError("matches a regular expression, which cellnet does not support")

    def search_vector(vector: LookupVector, value: CellValue) -> int | None:
        scanned = vector.reversed_vector if search_mode in (-1, -2) else vector
        if search_mode in (-2, 2):
            index = scanned.bisect_nearest(value, match_mode or 0)
        elif match_mode in (-1, 1):
            index = scanned.find_nearest(value, is_larger=match_mode == 1)
        else:
            index = scanned.find_pattern(value) if match_mode == 2 else scanned.find_value(value)
        return index if index is None or scanned is vector else len(vector) - 1 - index

    height, width = array.values.shape[1:3]  # a blank can match, so restore one at the end of a trimmed range
    padded = resize_values(array.values, min(height + 1, array.height), min(width + 1, array.width), None)
    return _find_indices(target, array._replace(values=padded), search_vector)


@register_function("XMATCH")
def find_position_by_mode(
    target: Value, array: ArrayRange, match_mode: UniformInt | None = None, search_mode: UniformInt | None = None
) -> Values:
    return _to_positions(_find_by_mode(target, array, match_mode, search_mode))


@register_function("XLOOKUP")
def look_up_by_mode(
    target: Value,
    array: ArrayRange,
    results: Cells,
    if_missing: Branch | None = None,
    match_mode: UniformInt | None = None,
    search_mode: UniformInt | None = None,
    *,
    context: Context,
) -> FormulaResult:
    is_vertical = array.width == 1 and get_result_shape(results)[0] == array.height
    require_condition(is_vertical or (array.height == 1 and get_result_shape(results)[1] == array.width))
    indices = _find_by_mode(target, array, match_mode, search_mode)
    positions, entire_axis = np.maximum(indices, 0) + 1, np.zeros_like(_ONE)
    row, column = (positions, entire_axis) if is_vertical else (entire_axis, positions)
    if_found = partial(index_array, results, row, column, context=context)
    fallback = if_missing or partial(Values.from_scalar, CellError.NA)
    return select_branches([(indices >= 0, if_found), (indices < 0, fallback)], None, context)
