"""The exceptions that interrupt the evaluation of a block, and the checks that raise them."""

from typing import Any

import numpy as np

from cellnet.formula.values import CellError

MAX_ARRAY_CELLS = 2**24
MAX_ARRAY_TEXT = 2**27  # characters

_MAX_BLOCK_VALUES = 2**23


class LaneDivergence(Exception):
    """The lanes of a block need results of different shapes, or too much memory, so the block must be split."""


class StaleReferenceError(Exception):
    """A computed reference reads `formulas` that are not calculated yet."""

    def __init__(self, formulas: np.ndarray) -> None:
        self.formulas = formulas


class UnsupportedFormulaError(Exception):
    """cellnet cannot reproduce Excel's result. The message is appended to the cell's address to form a sentence."""


class FunctionError(Exception):
    """Raised by a spreadsheet function to return the value `error` in all lanes of the call."""

    def __init__(self, error: CellError) -> None:
        self.error = error


def require_condition(condition: object, error: CellError = CellError.VALUE) -> None:
    """Raise FunctionError with `error` unless `condition` is true."""
    if not condition:
        raise FunctionError(error)


def require_uniform(array: np.ndarray) -> Any:
    """Return the value that all elements of `array` share. Raises LaneDivergence if they differ."""
    first = array.item(0)
    if array.size > 1 and (array != first).any():
        raise LaneDivergence
    return first


def check_block_size(lane_count: int, values_per_lane: int) -> None:
    """Raise LaneDivergence if a block should be split to bound its memory, which is lanes times range size."""
    if lane_count > 1 and lane_count * values_per_lane > _MAX_BLOCK_VALUES:
        raise LaneDivergence


def check_array_size(height: int, width: int, *arguments: np.ndarray | None) -> None:
    """Check the limits before allocating a (height, width) array in each lane along which `arguments` vary."""
    if height * width > MAX_ARRAY_CELLS:
        raise UnsupportedFormulaError(
            f"needs an array of {height:,} x {width:,} cells; the limit is {MAX_ARRAY_CELLS:,}"
        )
    if shapes := [argument.shape for argument in arguments if argument is not None]:
        check_block_size(max(shape[0] for shape in shapes) * max(shape[3] for shape in shapes), height * width)


def check_text_size(character_count: int, shape: tuple[int, ...]) -> None:
    """Check the total text length of a result with the 4-D `shape`. Several lanes are split before one fails."""
    if character_count > MAX_ARRAY_TEXT:
        if shape[0] * shape[3] > 1:
            raise LaneDivergence
        raise UnsupportedFormulaError(f"needs an array with more than the limit of {MAX_ARRAY_TEXT:,} characters")
