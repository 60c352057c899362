"""Rounding. Excel rounds the displayed decimal, so a number a few ulps below a multiple counts as that multiple."""

from collections.abc import Callable

import numpy as np

from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.parameters import Number, StrictNumber
from cellnet.engine.storage.values import Values
from cellnet.formula.values import CellError

type RoundingRule = Callable[[np.ndarray], np.ndarray]

_RELATIVE_TOLERANCE = 5e-16
_ZERO, _ONE = np.array(0.0), np.array(1.0)


def _floor_with_tolerance(number: np.ndarray) -> np.ndarray:
    tolerance = abs(number) * _RELATIVE_TOLERANCE
    margin = np.minimum(tolerance, 0.25)
    return np.floor(number + margin)


def _ceil_with_tolerance(number: np.ndarray) -> np.ndarray:
    return -_floor_with_tolerance(-number)


def _round_to_digits(number: np.ndarray, digits: np.ndarray, rounding: RoundingRule) -> np.ndarray:
    """Apply `rounding` to the magnitude of `number` at `digits` decimal places, which may be negative."""
    digits = np.clip(np.trunc(digits), -308, 308)
    scale = 10.0 ** abs(digits)
    magnitude = np.where(digits < 0, abs(number) / scale, abs(number) * scale)
    rounded = np.sign(number) * np.where(digits < 0, rounding(magnitude) * scale, rounding(magnitude) / scale)
    return np.where(magnitude < 1e15, rounded, number)


@register_function("INT")
def floor_number(number: Number) -> np.ndarray:
    return np.floor(number)


@register_function("ROUND")
def round_number(number: Number, digits: Number) -> np.ndarray:
    return _round_to_digits(number, digits, lambda magnitude: _floor_with_tolerance(magnitude + 0.5))


@register_function("ROUNDUP")
def round_away_from_zero(number: Number, digits: Number) -> np.ndarray:
    return _round_to_digits(number, digits, _ceil_with_tolerance)


@register_function("ROUNDDOWN", "TRUNC")
def round_toward_zero(number: Number, digits: Number = _ZERO) -> np.ndarray:
    return _round_to_digits(number, digits, _floor_with_tolerance)


def _round_to_multiple(number: np.ndarray, step: np.ndarray, rounding: RoundingRule) -> np.ndarray:
    return np.where(step == 0, 0, rounding(number / step) * step)


@register_function("MROUND")
def round_to_nearest_multiple(number: StrictNumber, step: StrictNumber) -> Values:
    result = _round_to_multiple(number, step, lambda quotient: np.floor(quotient + 0.5))
    return mask_with_error(result, number * step < 0, CellError.NUM)


@register_function("CEILING")
def ceil_to_multiple(number: Number, step: Number) -> Values:
    result = _round_to_multiple(number, step, _ceil_with_tolerance)
    return mask_with_error(result, (number > 0) & (step < 0), CellError.NUM)


@register_function("FLOOR")
def floor_to_multiple(number: Number, step: Number) -> Values:
    result = np.where((number > 0) & (step < 0), np.nan, _round_to_multiple(number, step, _floor_with_tolerance))
    return mask_with_error(result, (step == 0) & (number != 0), CellError.DIV0)


def _register_directed_rounding(prefix: str, rounding: RoundingRule, *aliases: str) -> None:
    @register_function(f"{prefix}.MATH")
    def round_with_mode(number: Number, step: Number | None = None, mode: Number = _ZERO) -> np.ndarray:
        """The sign of `step` is ignored. A nonzero `mode` reverses the direction for negative numbers."""
        size = _ONE if step is None else abs(step)
        return _round_to_multiple(number, np.where((mode != 0) & (number < 0), -size, size), rounding)

    @register_function(f"{prefix}.PRECISE", *aliases)
    def round_without_mode(number: Number, step: Number | None = None) -> np.ndarray:
        return round_with_mode(number, step)


_register_directed_rounding("CEILING", _ceil_with_tolerance, "ISO.CEILING")
_register_directed_rounding("FLOOR", _floor_with_tolerance)


@register_function("EVEN")
def round_up_to_even(number: Number) -> np.ndarray:
    return np.sign(number) * np.ceil(abs(number) / 2) * 2


@register_function("ODD")
def round_up_to_odd(number: Number) -> np.ndarray:
    return np.where(number < 0, -1, 1) * (np.ceil((abs(number) + 1) / 2) * 2 - 1)
