"""Arithmetic, comparison and text operators."""

import operator
from collections.abc import Callable

import numpy as np

from cellnet.engine.coercion import get_collation_key, get_text_lengths, map_texts
from cellnet.engine.functions.declaration import mask_with_error, register_function, to_values
from cellnet.engine.functions.parameters import Number, Text, Value, ValueOrError
from cellnet.engine.signals import check_text_size
from cellnet.engine.storage.values import BLANK, MAX_TEXT_LENGTH, Values, mark_errors
from cellnet.formula.values import CellError
from cellnet.utils.numbers import round_to_cell_precision

COMPARISONS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    **{"=": operator.eq, "<>": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_KIND_RANKS = np.array([0, 0, 2, 1, 3])  # indexed by kind: number, blank, boolean, text, error


@register_function("+")
def add_numbers(left: Number, right: Number) -> np.ndarray:
    return left + right


@register_function("-")
def subtract_numbers(left: Number, right: Number) -> np.ndarray:
    return left - right


def _snap_to_zero(result: np.ndarray, operand: np.ndarray) -> np.ndarray:
    """Set `result` to 0 where all but the last three bits cancel, as Excel does in a formula's last operation."""
    if np.count_nonzero(is_cancelled := abs(result) < abs(operand) * 2.0**-50):
        result[is_cancelled] = 0
    return result


@register_function("final +")
def add_final_term(left: Number, right: Number) -> np.ndarray:
    return _snap_to_zero(left + right, left if left.size < right.size else right)


@register_function("final -")
def subtract_final_term(left: Number, right: Number) -> np.ndarray:
    return _snap_to_zero(left - right, left if left.size < right.size else right)


@register_function("*")
def multiply_numbers(left: Number, right: Number) -> np.ndarray:
    return left * right


@register_function("/")
def divide_numbers(left: Number, right: Number) -> Values:
    quotient = to_values(left / right)
    return quotient if quotient.kind is None else quotient.with_errors(mark_errors(right == 0, CellError.DIV0))


@register_function("^", "POWER")
def compute_power(base: Number, exponent: Number) -> Values:
    if np.count_nonzero(base) == base.size:
        return to_values(base**exponent)
    errors = mark_errors((base == 0) & (exponent == 0), CellError.NUM)
    return mask_with_error(base**exponent, (base == 0) & (exponent < 0), CellError.DIV0).with_errors(errors)


@register_function("unary -")
def negate_number(number: Number) -> Values:
    return Values(-number)


@register_function("unary +")
def apply_unary_plus(value: ValueOrError) -> Values:
    return value


@register_function("unary %")
def apply_percent(number: Number) -> Values:
    return Values(number / 100)


@register_function("&")
def concatenate_operands(left: Text, right: Text) -> Values:
    lengths = get_text_lengths(left) + get_text_lengths(right)
    is_too_long = lengths > MAX_TEXT_LENGTH
    check_text_size(int(lengths.sum()), lengths.shape)
    return mask_with_error(np.where(is_too_long, "", left + right), is_too_long, CellError.VALUE)


def compare_numbers(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return an array with the sign of `left - right`. Excel compares numbers to 15 significant digits."""
    difference = left - right
    smaller_array = left if left.size < right.size else right
    if np.count_nonzero(smaller_array):
        is_close = (abs(difference) < 1e-14 * abs(smaller_array)) & (difference != 0)
        if is_close.any():
            left, right = np.broadcast_arrays(left, right)
            difference[is_close] = round_to_cell_precision(left[is_close]) - round_to_cell_precision(right[is_close])
    return difference


def compare_values(left: Values, right: Values) -> np.ndarray:
    """Like `compare_numbers`, in the order numbers < text < booleans. A blank equals 0, "" and FALSE."""
    result = compare_numbers(left.number, right.number)
    if left.kind is None and right.kind is None:
        return result
    if left.text is not None or right.text is not None:
        left_keys, right_keys = map_texts(left, get_collation_key), map_texts(right, get_collation_key)
        result = result + (left_keys > right_keys) - (left_keys < right_keys)
    left_rank, right_rank = _KIND_RANKS.take(left.kinds, mode="clip"), _KIND_RANKS.take(right.kinds, mode="clip")
    is_same_kind = (left_rank == right_rank) | (left.kinds == BLANK) | (right.kinds == BLANK)
    return np.where(is_same_kind, result, left_rank - right_rank)


def _register_comparison(symbol: str) -> None:
    @register_function(symbol)
    def compare_operands(left: Value, right: Value) -> np.ndarray:
        return COMPARISONS[symbol](compare_values(left, right), 0)


for _symbol in COMPARISONS:
    _register_comparison(_symbol)
