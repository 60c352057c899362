"""Aggregate functions, which reduce lists of values to a scalar."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from cellnet.engine.coercion import to_numbers
from cellnet.engine.frame import EvaluationFrame, FormulaResult
from cellnet.engine.functions.declaration import FUNCTIONS, mask_with_error, register_function
from cellnet.engine.functions.parameters import (
    Aggregate,
    AggregateArgument,
    Cells,
    Context,
    NonBlanks,
    Numbers,
    UniformInt,
    flatten_elements,
)
from cellnet.engine.signals import FunctionError, require_condition, require_uniform
from cellnet.engine.storage.keys import NO_KEYS, get_rectangle_keys, unpack_key
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import BLANK, NUMBER, Values, select_values
from cellnet.formula.values import CellError

_SUBTOTAL_FUNCTIONS = "AVERAGE COUNT COUNTA MAX MIN PRODUCT STDEV STDEVP SUM VAR VARP".split()


def _reduce_arguments(operation: np.ufunc, parts: Sequence[np.ndarray]) -> np.ndarray:
    """Reduce each part along axis 0, then combine them, so that MAX(x,0) is one pass. numpy is slow on a short axis."""
    return reduce(operation, (reduce(operation, part) if len(part) <= 4 else operation.reduce(part) for part in parts))


def _find_extremum(operation: np.ufunc, identity: float, arguments: Sequence[Numbers]) -> Values:
    """Return the maximum or minimum in each lane, or 0 where it has no numbers."""
    result = _reduce_arguments(operation, [argument.fill_missing(identity) for argument in arguments])
    if all(argument.is_present is not None for argument in arguments):
        result = np.where(result == identity, 0.0, result)
    return Values(result)


@register_function("SUM")
def compute_sum(*arguments: Numbers) -> np.ndarray:
    return _reduce_arguments(np.add, [argument.numbers for argument in arguments])


@register_function("SUMSQ")
def compute_sum_of_squares(*arguments: Numbers) -> np.ndarray:
    return _reduce_arguments(np.add, [argument.numbers**2 for argument in arguments])


@register_function("MAX")
def find_maximum(*arguments: Numbers) -> Values:
    return _find_extremum(np.maximum, -np.inf, arguments)


@register_function("MIN")
def find_minimum(*arguments: Numbers) -> Values:
    return _find_extremum(np.minimum, np.inf, arguments)


@register_function("AVERAGE")
def compute_mean(*arguments: Numbers) -> Values:
    count = reduce(np.add, (argument.size for argument in arguments))
    return mask_with_error(compute_sum(*arguments) / count, count == 0, CellError.DIV0)


@register_function("COUNT")
def count_numbers(*arguments: Aggregate) -> np.ndarray:
    def is_number(argument: Aggregate) -> np.ndarray:
        if not argument.is_direct:
            return argument.values.kinds == NUMBER
        _, errors = to_numbers(argument.values)
        return np.ones(argument.values.shape, bool) if errors is None else errors == 0

    return reduce(np.add, (flatten_elements(is_number(argument)).sum(axis=0) for argument in arguments))


@register_function("COUNTA")
def count_non_blanks(*arguments: Aggregate) -> np.ndarray:
    masks = ((argument.values.kinds != BLANK) | argument.is_direct for argument in arguments)
    return reduce(np.add, (flatten_elements(mask).sum(axis=0) for mask in masks))


@register_function("PRODUCT")
def compute_product(*arguments: Numbers) -> np.ndarray:
    has_numbers = reduce(np.add, (argument.size for argument in arguments)) > 0
    return _reduce_arguments(np.multiply, [argument.fill_missing(1) for argument in arguments]) * has_numbers


@register_function("MAXA")
def find_non_blank_maximum(*arguments: NonBlanks) -> Values:
    return find_maximum(*arguments)


@register_function("MINA")
def find_non_blank_minimum(*arguments: NonBlanks) -> Values:
    return find_minimum(*arguments)


@register_function("AVERAGEA")
def compute_non_blank_mean(*arguments: NonBlanks) -> Values:
    return compute_mean(*arguments)


@register_function("SUBTOTAL")
def compute_subtotal(code: UniformInt, first: Cells, *others: Cells, context: Context) -> FormulaResult:
    """`code` is the 1-based index of the aggregate function, plus 100 to skip hidden rows."""
    require_condition(1 <= code % 100 <= len(_SUBTOTAL_FUNCTIONS) and code < 200)
    function = FUNCTIONS[_SUBTOTAL_FUNCTIONS[code % 100 - 1]]
    arguments = [_read_subtotal_range(cells, code > 100, context.frame) for cells in (first, *others)]
    return function.build_caller(len(arguments), is_array_context=False)(context.frame, *arguments)


def _read_subtotal_range(cells: FormulaResult, skips_hidden: bool, frame: EvaluationFrame) -> AggregateArgument:
    """Read `cells`, with blanks for other subtotals, and for hidden rows if `skips_hidden` or the sheet is filtered."""
    if not isinstance(cells, Range):
        raise FunctionError(CellError.VALUE)
    values, corner = frame.read_range(cells).expanded, require_uniform(cells.corners)
    sheet = frame.source.loaded_sheets[unpack_key(corner)[0]]
    keys = get_rectangle_keys(np.array([corner]), *values.shape[1:3])
    subtotals = [sheet.formula_keys[group.members] for group in sheet.groups if "SUBTOTAL(" in group.pattern.upper()]
    is_skipped = np.isin(keys, np.concatenate([NO_KEYS, *subtotals]))
    if skips_hidden or sheet.is_filtered:
        is_skipped |= np.isin(unpack_key(keys)[1], sheet.hidden_rows)
    return AggregateArgument(select_values(is_skipped[..., None], Values.from_scalar(None), values))
