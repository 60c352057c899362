"""Conditional aggregates: COUNTIF, SUMIF, AVERAGEIF and their multi-criteria forms."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import numpy as np

from cellnet.engine.coercion import map_texts, text_to_number
from cellnet.engine.frame import EvaluationFrame, FormulaResult, get_result_shape
from cellnet.engine.functions.declaration import mask_with_error, register_function, to_values
from cellnet.engine.functions.matching import compile_wildcards, has_wildcards
from cellnet.engine.functions.operators import COMPARISONS, compare_numbers, compare_values
from cellnet.engine.functions.parameters import Cells, Context, CriteriaPairs, ValueOrError
from cellnet.engine.signals import LaneDivergence, UnsupportedFormulaError, require_condition
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import BLANK, NUMBER, TEXT, Values, find_first_error, resize_values
from cellnet.formula.values import CellError, CellValue

# Takes the target's values, the mask of cells that match all criteria, and the count of trimmed blanks that match.
type Reducer = Callable[[Values, np.ndarray, int], Values]
# Takes numbers and a mask, and returns shape (cells, 1, 1, samples).
type MaskedReducer = Callable[[np.ndarray, np.ndarray], Values]

_KEYWORDS: dict[str, CellValue] = {"TRUE": True, "FALSE": False, **{error.value: error for error in CellError}}


def _parse_number(text: str) -> float:
    """Return the number that `text` represents, or NaN."""
    try:
        return text_to_number(text)
    except UnsupportedFormulaError:  # such as "1-2", which is far more likely a label than a date
        return math.nan


def _parse_criterion(criterion: CellValue) -> tuple[str, CellValue]:
    """Split a criterion such as ">=5" into its comparison operator, which may be "", and its operand."""
    if not isinstance(criterion, str):
        return "", 0.0 if criterion is None else criterion
    match = re.fullmatch("(<=|>=|<>|<|>|=|)(.*)", criterion, re.S)
    assert match
    number = _parse_number(match[2])
    return match[1], _KEYWORDS.get(match[2].upper(), match[2]) if math.isnan(number) else number


class _CriteriaRange:
    """A range that is matched against many criteria. Each distinct string in it is processed once."""

    def __init__(self, values: Values) -> None:
        self._values, self._kinds = values, values.kinds
        self._ids: dict[str, int] = {}
        texts = [""] if values.text is None else map_texts(values, str.lower).ravel().tolist()
        text_ids = np.array([self._ids.setdefault(text, len(self._ids)) for text in texts])
        self._text_ids = text_ids if values.text is None else text_ids.reshape(values.shape)

    @cached_property
    def _parsed_numbers(self) -> np.ndarray:
        return np.array(list(map(_parse_number, self._ids)))[self._text_ids]

    def _match_text(self, pattern: str) -> np.ndarray:
        if not has_wildcards(pattern):
            return (self._kinds == TEXT) & (self._text_ids == self._ids.get(pattern.lower(), -1))
        fullmatch = compile_wildcards(pattern).fullmatch
        return (self._kinds == TEXT) & np.array([fullmatch(text) is not None for text in self._ids])[self._text_ids]

    def match_criterion(self, criterion: CellValue) -> np.ndarray:
        """Return the mask of the cells that match `criterion`, with the shape of the range's values."""
        operator, operand = _parse_criterion(criterion)
        operand_values, kinds = Values.from_scalar(operand), self._kinds
        if operator not in ("", "=", "<>"):
            if isinstance(operand, str):
                difference = compare_values(self._values, operand_values)
            else:
                difference = compare_numbers(self._values.number, operand_values.number)
            return (kinds == operand_values.kinds) & (operand != "") & COMPARISONS[operator](difference, 0)
        if operand == "":
            is_equal = (kinds == BLANK) | (self._match_text("") & (operator == ""))
        elif isinstance(operand, str):
            is_equal = self._match_text(operand)
        else:
            difference = compare_numbers(self._values.number, operand_values.number)
            is_equal = (kinds == operand_values.kinds) & (difference == 0)
            if isinstance(operand, float) and operator != "<>":
                is_equal |= self._parsed_numbers == operand
        return ~is_equal if operator == "<>" else is_equal


_BLANK_CELL = _CriteriaRange(Values.from_scalar(None))


def _reduce_matches(frame: EvaluationFrame, target: FormulaResult, pairs: Sequence[Any], reducer: Reducer) -> Values:
    """Apply `reducer` to the cells of `target` that match all `pairs`, which alternate ranges and criteria."""
    shape = get_result_shape(target)
    require_condition(pairs and len(pairs) % 2 == 0 and all(get_result_shape(cells) == shape for cells in pairs[::2]))
    ranges = [frame.read_range(cells) for cells in (target, *pairs[::2])]
    height, width = (max(cells.values.shape[axis] for cells in ranges) for axis in (1, 2))
    arrays = [resize_values(cells.values, height, width, None) for cells in ranges]
    trimmed_count = math.prod(shape) - height * width

    criteria = [criterion.to_array().astype(object) for criterion in pairs[1::2]]
    if any((array != array[..., :1]).any() for array in (*criteria, *(criterion.kinds for criterion in pairs[1::2]))):
        raise LaneDivergence

    def count_trimmed_matches(lane_criteria: Sequence[CellValue]) -> int:
        return trimmed_count if trimmed_count and all(map(_BLANK_CELL.match_criterion, lane_criteria)) else 0

    # If all cells have the same criteria and each its own ranges, as in a filled-down column, vectorize over cells.
    if all(array[..., 0].size == 1 for array in criteria) and all(cells.inverse_indices is None for cells in ranges):
        shared_criteria = [array.item(0) for array in criteria]
        masks = map(_CriteriaRange.match_criterion, map(_CriteriaRange, arrays[1:]), shared_criteria, strict=True)
        totals = reducer(arrays[0], reduce(np.logical_and, masks), count_trimmed_matches(shared_criteria))
        return totals.reshape(totals.shape[0], 1, 1, -1)

    @lru_cache(len(arrays))
    def get_range(pair_index: int, array_index: int) -> _CriteriaRange:
        return _CriteriaRange(arrays[pair_index + 1][array_index : array_index + 1])

    @lru_cache(None, typed=True)  # lanes with the same arrays and criteria share their result
    def reduce_lane(target_index: int, *lane: Any) -> Values:
        array_indices, lane_criteria = lane[: len(criteria)], lane[len(criteria) :]
        masks = [get_range(i, index).match_criterion(lane_criteria[i]) for i, index in enumerate(array_indices)]
        values = arrays[0][target_index : target_index + 1]
        return reducer(values, reduce(np.logical_and, masks), count_trimmed_matches(lane_criteria)).reshape(-1)

    indices = [cells.expand_to_cells(np.arange(cells.values.shape[0])).reshape(-1, 1, 1) for cells in ranges]
    lanes = np.broadcast(*indices, *(criterion[..., 0] for criterion in criteria))
    results = Values.create_blanks((lanes.size, max(array.shape[3] for array in arrays)))
    for lane_index, lane in enumerate(lanes):
        results[lane_index] = reduce_lane(*lane)
    return results[...].reshape(*lanes.shape, -1)


def _count_cells(values: Values, is_match: np.ndarray, trimmed_count: int) -> Values:
    return Values(is_match.sum(axis=(1, 2)) + float(trimmed_count))


def _compute_sum(numbers: np.ndarray, mask: np.ndarray) -> Values:
    return to_values(numbers.sum(axis=(1, 2), where=mask, keepdims=True))


def _compute_mean(numbers: np.ndarray, mask: np.ndarray) -> Values:
    count = mask.sum(axis=(1, 2), keepdims=True)
    return mask_with_error(_compute_sum(numbers, mask).number / count, count == 0, CellError.DIV0)


def _find_extremum(operation: np.ufunc, identity: float, numbers: np.ndarray, mask: np.ndarray) -> Values:
    extremum = operation.reduce(numbers, axis=(1, 2), where=mask, initial=identity, keepdims=True)
    return Values(np.where(extremum == identity, 0, extremum))


def _register_conditional(prefix: str, reducer: MaskedReducer, has_single_form: bool = False) -> None:
    """Register the function `prefix` + "IFS", and `prefix` + "IF" if `has_single_form`."""

    def reduce_numbers(values: Values, is_match: np.ndarray, trimmed_count: int) -> Values:
        mask = is_match & (values.kinds == NUMBER)
        errors = None if values.kind is None else find_first_error(Values(mask * 0.0, values.kind * is_match))
        return reducer(np.broadcast_to(values.number, mask.shape), mask).with_errors(errors)

    @register_function(prefix + "IFS")
    def reduce_by_criteria(target: Cells, *pairs: CriteriaPairs, context: Context) -> Values:
        return _reduce_matches(context.frame, target, pairs, reduce_numbers)

    def reduce_by_criterion(
        cells: Cells, criterion: ValueOrError, target: Cells | None = None, *, context: Context
    ) -> Values:
        if isinstance(target, Range) and get_result_shape(target) != get_result_shape(cells):
            target = Range(target.corners, *get_result_shape(cells), is_scheduled=False)  # Excel uses only its corner
        return _reduce_matches(context.frame, cells if target is None else target, [cells, criterion], reduce_numbers)

    if has_single_form:
        register_function(prefix + "IF", computes_references=True)(reduce_by_criterion)


_register_conditional("SUM", _compute_sum, has_single_form=True)
_register_conditional("AVERAGE", _compute_mean, has_single_form=True)
_register_conditional("MAX", partial(_find_extremum, np.maximum, -np.inf))
_register_conditional("MIN", partial(_find_extremum, np.minimum, np.inf))


@register_function("COUNTIF", "COUNTIFS")
def count_matches(*pairs: CriteriaPairs, context: Context) -> Values:
    return _reduce_matches(context.frame, pairs[0], pairs, _count_cells)


@register_function("COUNTBLANK")
def count_blanks(cells: Cells, *, context: Context) -> np.ndarray:
    """An empty string counts as a blank."""
    gathered = context.frame.read_range(cells)
    is_filled = gathered.values.kinds != BLANK
    if gathered.values.text is not None:
        is_filled &= (gathered.values.kind != TEXT) | (gathered.values.text != "")
    return gathered.height * gathered.width - gathered.expand_to_cells(is_filled.sum(axis=(1, 2), keepdims=True))
