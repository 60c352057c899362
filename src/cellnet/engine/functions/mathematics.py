"""Elementary functions, combinatorics and number theory."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cellnet.engine.coercion import to_strict_numbers
from cellnet.engine.functions.declaration import mask_with_error, register_function, to_values
from cellnet.engine.functions.parameters import (
    Aggregate,
    AggregateArgument,
    Float,
    Int,
    Number,
    Str,
    StrictNumber,
    flatten_elements,
)
from cellnet.engine.signals import require_condition
from cellnet.engine.storage.values import BLANK, OMITTED, ErrorKinds, Values, find_first_error
from cellnet.formula.values import CellError

_TEN = np.array(10.0)
_PI_ERROR = 5.0165576e-20  # pi rounded to a 64-bit mantissa, minus pi


def _compute_reduction_error(angle: np.ndarray) -> np.ndarray:
    """Excel reduces angles by a 64-bit pi, which is why its SIN(PI()) is 1.22515E-16 and not 1.22465E-16."""
    return np.where(abs(angle) < 2**27, np.round(2 * angle / np.pi) / 2 * _PI_ERROR, np.nan)


def _compute_sine(angle: np.ndarray) -> np.ndarray:
    return np.sin(angle) - _compute_reduction_error(angle) * np.cos(angle)


def _compute_cosine(angle: np.ndarray) -> np.ndarray:
    return np.cos(angle) + _compute_reduction_error(angle) * np.sin(angle)


def _register_elementary(name: str, operation: Callable[[np.ndarray], np.ndarray]) -> None:
    @register_function(name)
    def apply_operation(number: Number) -> np.ndarray:
        return operation(number)

    def compute_reciprocal(number: Number) -> Values:
        divisor = operation(number)
        return mask_with_error(1 / divisor, divisor == 0, CellError.DIV0)

    if name in _RECIPROCAL_NAMES:
        register_function(_RECIPROCAL_NAMES[name])(compute_reciprocal)


_RECIPROCAL_NAMES = {"SIN": "CSC", "COS": "SEC", "TAN": "COT", "SINH": "CSCH", "COSH": "SECH", "TANH": "COTH"}
_ELEMENTARY_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **{"ABS": np.abs, "SIGN": np.sign, "SQRT": np.sqrt, "SQRTPI": lambda x: np.sqrt(x * np.pi)},
    **{"EXP": np.exp, "LN": np.log, "LOG10": np.log10, "DEGREES": np.degrees, "RADIANS": np.radians},
    **{"SIN": _compute_sine, "COS": _compute_cosine, "TAN": lambda x: _compute_sine(x) / _compute_cosine(x)},
    **{"SINH": np.sinh, "COSH": np.cosh, "TANH": np.tanh},
    **{"ASIN": np.arcsin, "ACOS": np.arccos, "ATAN": np.arctan, "ACOT": lambda x: np.arctan2(1, x)},
    **{"ASINH": np.arcsinh, "ACOSH": np.arccosh, "ATANH": np.arctanh, "ACOTH": lambda x: np.arctanh(1 / x)},
}
for _name, _operation in _ELEMENTARY_FUNCTIONS.items():
    _register_elementary(_name, _operation)

register_function("PI")(lambda: np.pi)


@register_function("LOG")
def compute_logarithm(number: Number, base: Number = _TEN) -> Values:
    result = np.where(base > 0, np.log10(number) / np.log10(base), np.nan)
    return mask_with_error(result, (base == 1) & (number > 0), CellError.DIV0)


@register_function("ATAN2")
def compute_atan2(x: Number, y: Number) -> Values:
    return mask_with_error(np.arctan2(y, x), (x == 0) & (y == 0), CellError.DIV0)


@register_function("MOD")
def compute_remainder(number: Number, divisor: Number) -> Values:
    return mask_with_error(np.mod(number, divisor), divisor == 0, CellError.DIV0)


@register_function("QUOTIENT")
def compute_quotient(number: StrictNumber, divisor: StrictNumber) -> Values:
    return mask_with_error(np.trunc(number / divisor), divisor == 0, CellError.DIV0)


@register_function("FACT")
def compute_factorial(number: Float) -> float:
    require_condition(0 <= number < 171, CellError.NUM)
    return math.factorial(int(number))


@register_function("FACTDOUBLE")
def compute_double_factorial(number: StrictNumber) -> np.ndarray:
    table = np.array([float(math.prod(range(n, 0, -2))) for n in range(301)])
    return np.where((number >= -1) & (number < 301), table[number.clip(0, 300).astype(int)], np.nan)


@register_function("COMBIN")
def count_combinations(n: Float, k: Float) -> float:
    require_condition(k >= 0 and int(k) <= n and min(k, n - k) < 1100, CellError.NUM)
    return math.comb(int(n), int(k))


@register_function("COMBINA")
def count_multisets(n: Float, k: Float) -> float:
    require_condition(n >= 0, CellError.NUM)
    return 1 if 0 <= k < 1 else count_combinations(int(n) + int(k) - 1, k)


@register_function("PERMUT")
def count_permutations(n: Float, k: Float) -> float:
    return count_combinations(n, k) * compute_factorial(k)


def _flatten_strict_numbers(arguments: Sequence[Aggregate]) -> tuple[np.ndarray, ErrorKinds]:
    """Return shape (elements, cells, 1, 1, samples). Text must be numeric even in a cell, and booleans are errors."""
    values = AggregateArgument.from_parts(arguments).values
    numbers, errors = to_strict_numbers(values)
    return flatten_elements(numbers), find_first_error(values.with_errors(errors))


def _register_integer_aggregate(name: str, operation: Callable[[list[int]], float]) -> None:
    """`operation` takes non-negative integers, and returns infinity for #NUM!."""

    def reduce_lane(numbers: np.ndarray) -> float:
        numbers = numbers[~np.isnan(numbers)]
        if not len(numbers) or numbers.min() < 0 or numbers.max() > 2**53:
            return np.nan
        return float(result) if (result := operation(list(map(int, numbers)))) < 2**1023 else np.nan

    @register_function(name)
    def reduce_integers(*arguments: Aggregate) -> Values:
        arrays = [argument.values for argument in arguments]
        require_condition(all(array is not OMITTED for array in arrays), CellError.NA)
        numbers, errors = _flatten_strict_numbers(arguments)
        # A blank counts as 0 within a range, but a single blank cell is skipped.
        skipped = [AggregateArgument(Values((array.kinds == BLANK) & array.is_scalar)) for array in arrays]
        numbers = np.where(flatten_elements(AggregateArgument.from_parts(skipped).values.number), np.nan, numbers)
        results = np.apply_along_axis(reduce_lane, 0, numbers)
        return mask_with_error(results, np.isnan(numbers).all(axis=0), CellError.VALUE).with_errors(errors)


def _compute_multinomial(counts: list[int]) -> float:
    return math.factorial(sum(counts)) // math.prod(map(math.factorial, counts)) if sum(counts) < 10_000 else math.inf


_register_integer_aggregate("GCD", lambda numbers: math.gcd(*numbers))
_register_integer_aggregate("LCM", lambda numbers: result if (result := math.lcm(*numbers)) < 2**53 else math.inf)
_register_integer_aggregate("MULTINOMIAL", _compute_multinomial)


@register_function("SERIESSUM")
def sum_power_series(x: StrictNumber, first_power: StrictNumber, step: StrictNumber, coefficients: Aggregate) -> Values:
    numbers, errors = _flatten_strict_numbers([coefficients])
    powers = first_power + step * np.arange(len(numbers)).reshape(-1, 1, 1, 1, 1)
    return to_values(np.where((x == 0) & (powers == 0), np.nan, numbers * x**powers).sum(axis=0)).with_errors(errors)


@register_function("BASE")
def format_integer(number: Float, radix: Int, min_length: Int = 0) -> str:
    require_condition(0 <= number <= 2**53 and 2 <= radix <= 36 and 0 <= min_length <= 255, CellError.NUM)
    return np.base_repr(int(number), radix).zfill(min_length)


@register_function("DECIMAL")
def parse_integer(text: Str, radix: Int) -> float:
    require_condition(2 <= radix <= 36 and len(text) <= 255 and (text.strip().isalnum() or not text), CellError.NUM)
    return int(text or "0", radix)
