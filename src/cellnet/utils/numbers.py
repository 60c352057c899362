"""Numbers at the precision of a spreadsheet cell: 15 significant digits."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

_MIN_MAGNITUDE = 1e-307  # spreadsheets have no subnormal numbers
_POWERS_OF_TEN = [float(10**exponent) for exponent in range(23)]  # those that a double holds exactly


def format_number(value: float) -> str:
    """Return `value` with at most 15 significant digits and no trailing zeros."""
    return f"{value:.15g}"


def round_to_cell_precision(array: np.ndarray) -> np.ndarray:
    """Return float64 values of the same shape, rounded as every spreadsheet stores them, with underflow to 0.

    Weights and samples are rounded in this way so that the cells and the reference calculate with identical numbers.
    """
    import numpy as np

    numbers = array.astype(float).ravel()
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(abs(numbers)))
        decimals = np.nan_to_num(14 - exponents).clip(0, len(_POWERS_OF_TEN) - 1)
        scales = np.take(_POWERS_OF_TEN, decimals.astype(int))
        scaled = numbers * scales
        digits = np.rint(scaled)
        # The quotient of two exact doubles is correctly rounded. But the product may be off by 1/16, across a tie.
        has_15_digits = (abs(scaled) > 1e14) & (abs(scaled) < 1e15)
        is_exact = (has_15_digits & (abs(scaled - digits) < 0.43)) | (numbers == 0)
        rounded = digits / scales
    rounded[~is_exact] = [float(format_number(number)) for number in numbers[~is_exact].tolist()]
    return np.where(abs(rounded) < _MIN_MAGNITUDE, 0.0, rounded).reshape(array.shape)
