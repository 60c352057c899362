"""Arrays of cell values.

During evaluation, every value has the shape (cells of the block, array height, array width, samples of a sweep).
An axis along which it is constant has length 1. One cell for one sample is a *lane*.
"""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from cellnet.errors import CellnetError
from cellnet.formula.values import CellError, CellValue

NUMBER, BLANK, BOOLEAN, TEXT, FIRST_ERROR = range(5)
MAX_TEXT_LENGTH = 32_767

_ERRORS = list(CellError)
ERROR_KIND = {error: FIRST_ERROR + index for index, error in enumerate(_ERRORS)}

_KIND_OF_TYPE = {float: NUMBER, int: NUMBER, np.float64: NUMBER, type(None): BLANK, bool: BOOLEAN, str: TEXT}
_UNKNOWN = 255
_MIN_VECTORIZED_SIZE = 16

# The error kind of each element, 0 where it has no error; None if no element has one.
type ErrorKinds = np.ndarray | None


class Values:
    """Cell values as three parallel arrays.

    `number` is 0 for blanks, text and errors. `kind` is None if all are numbers. `text` is None if none is text.
    """

    __slots__ = ("kind", "number", "text")

    def __init__(self, number: np.ndarray, kind: np.ndarray | None = None, text: np.ndarray | None = None) -> None:
        self.number = number
        self.kind = kind
        self.text = text

    @staticmethod
    def create_blanks(shape: tuple[int, ...]) -> Values:
        return Values(np.zeros(shape), np.full(shape, BLANK, np.uint8))

    @staticmethod
    def from_booleans(booleans: np.ndarray) -> Values:
        return Values(booleans.astype(float), np.full(booleans.shape, BOOLEAN, np.uint8))

    @staticmethod
    def from_scalar(value: CellValue) -> Values:
        """Return `value` with shape (1, 1, 1, 1)."""
        return Values.from_data([[[[value]]]])

    @staticmethod
    def from_data(data: Any) -> Values:
        """Convert a numpy array or nested lists. Raises CellnetError for a value that a cell cannot hold."""
        if isinstance(data, np.ndarray) and data.dtype.kind in "iuf":
            if data.dtype.kind == "f" and not np.isfinite(data).all():
                raise CellnetError("a cell cannot hold NaN or infinity", "use None for a blank cell")
            return Values(data.astype(float, copy=False))
        objects = np.asarray(data, object)
        number, kind = _encode_objects(objects.ravel())
        kinds = kind.reshape(objects.shape)
        text = objects.copy() if TEXT in kind else None
        return Values(number.reshape(objects.shape), kinds if kind.any() else None, text)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.number.shape

    @property
    def is_scalar(self) -> bool:
        """Whether each lane has one value rather than an array."""
        _, height, width, _ = self.number.shape
        return height == width == 1

    @property
    def kinds(self) -> np.ndarray:
        return np.zeros(self.shape, np.uint8) if self.kind is None else self.kind

    @property
    def texts(self) -> np.ndarray:
        return np.empty(self.shape, object) if self.text is None else self.text

    @property
    def errors(self) -> ErrorKinds:
        if self.kind is None or self.kind.max(initial=0) < FIRST_ERROR:
            return None
        return self.kind * (self.kind >= FIRST_ERROR)

    def map_arrays(self, transform: Callable[[np.ndarray], np.ndarray]) -> Values:
        """Apply `transform`, which may only rearrange elements, to each of the parallel arrays."""
        kind, text = self.kind, self.text
        return Values(
            transform(self.number), None if kind is None else transform(kind), None if text is None else transform(text)
        )

    def reshape(self, *shape: int) -> Values:
        return self.map_arrays(lambda array: array.reshape(shape))

    def broadcast_to(self, shape: tuple[int, ...]) -> Values:
        return self if shape == self.shape else self.map_arrays(lambda array: np.broadcast_to(array, shape))

    def with_errors(self, errors: ErrorKinds) -> Values:
        """Return these values with `errors` overriding them, in the broadcast shape of both."""
        if errors is None:
            return self
        is_valid = errors == 0
        number = np.where(is_valid, self.number, 0.0)
        kind = errors if self.kind is None else self.kind * is_valid + errors
        text = None if self.text is None else np.broadcast_to(self.text, number.shape)
        return Values(number, np.broadcast_to(kind, number.shape), text)

    def __getitem__(self, index: Any) -> Values:
        if self.kind is None or not np.count_nonzero(kind := self.kind[index]):
            return Values(self.number[index])
        return Values(self.number[index], kind, None if self.text is None or TEXT not in kind else self.text[index])

    def take_rows(self, index: np.ndarray) -> Values:
        """Return `self[index]` for an integer array; several times faster if it is small."""
        numbers = self.number.take(index, 0)
        if self.kind is None or not np.count_nonzero(kind := self.kind.take(index, 0)):
            return Values(numbers)
        return Values(numbers, kind, None if self.text is None or TEXT not in kind else self.text.take(index, 0))

    def __setitem__(self, index: Any, values: Values) -> None:
        assert self.kind is not None
        self.number[index] = values.number
        self.kind[index] = NUMBER if values.kind is None else values.kind
        if values.text is not None:
            self.text = self.texts
            self.text[index] = values.text

    def to_array(self) -> np.ndarray:
        """Return a new array: of floats if all values are numbers, else of Python objects."""
        numbers = self.number + 0.0  # spreadsheets have no negative zero
        if self.kind is None or not self.kind.any():
            return numbers
        objects = np.array([None] * FIRST_ERROR + _ERRORS, object)[self.kind]
        for kind, source in (NUMBER, numbers), (BOOLEAN, numbers != 0), (TEXT, self.texts):
            objects[self.kind == kind] = source[self.kind == kind]
        return objects

    def item(self) -> CellValue:
        return self.to_array().item(0)


def _encode_objects(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers and kinds of 1-D `objects`. Common types are vectorized; other and invalid values are not."""
    number, kind = np.zeros(len(objects)), np.full(len(objects), _UNKNOWN, np.uint8)
    if len(objects) >= _MIN_VECTORIZED_SIZE:
        kind[:] = np.frombuffer(bytes(map(_KIND_OF_TYPE.get, map(type, objects.tolist()), repeat(_UNKNOWN))), np.uint8)
        numeric_indices, is_text = np.flatnonzero((kind == NUMBER) | (kind == BOOLEAN)), kind == TEXT
        try:
            number[numeric_indices] = objects[numeric_indices]
        except OverflowError:
            kind[numeric_indices] = _UNKNOWN
        kind[~np.isfinite(number)] = _UNKNOWN
        if max(map(len, objects[is_text].tolist()), default=0) > MAX_TEXT_LENGTH:
            kind[is_text] = _UNKNOWN
    if len(unknown_indices := np.flatnonzero(kind == _UNKNOWN)):
        number[unknown_indices], kind[unknown_indices] = zip(*map(_encode_value, objects[unknown_indices]), strict=True)
    return number, kind


def _encode_value(value: object) -> tuple[float, int]:
    match value:
        case float() if math.isfinite(value):
            return value, NUMBER
        case None:
            return 0.0, BLANK
        case bool() | np.bool_():
            return float(value), BOOLEAN
        case str() if len(value) <= MAX_TEXT_LENGTH:
            return 0.0, TEXT
        case CellError():
            return 0.0, ERROR_KIND[value]
        case int() if abs(value) <= sys.float_info.max:
            return float(value), NUMBER
        case np.integer() | np.floating() if np.isfinite(value):
            return float(value), NUMBER
    raise CellnetError(
        f"a cell cannot hold {value!r:.40}",
        f"it takes a finite number, a boolean, None or text of up to {MAX_TEXT_LENGTH:,} characters",
    )


OMITTED = Values.from_scalar(None)  # the sentinel for an omitted argument, compared by identity


def mark_errors(condition: np.ndarray, error: CellError) -> ErrorKinds:
    """Return `error` where `condition` is true, in its shape."""
    return condition * np.uint8(ERROR_KIND[error]) if np.count_nonzero(condition) else None


def merge_errors(*candidates: ErrorKinds) -> ErrorKinds:
    """Return the error of the first candidate that has one, for each element."""
    merged = None
    for errors in candidates:
        if errors is not None:
            merged = errors if merged is None else np.where(merged == 0, errors, merged)
    return merged


def find_first_error(values: Values) -> ErrorKinds:
    """Return the first error of each lane's array in row-major order, with shape (cells, 1, 1, samples)."""
    if (errors := values.errors) is None:
        return None
    flat = errors.reshape(errors.shape[0], -1, 1, errors.shape[3])
    return np.take_along_axis(flat, (flat != 0).argmax(axis=1, keepdims=True), axis=1)


def combine_values(operation: Callable[[list[np.ndarray]], np.ndarray], parts: Sequence[Values]) -> Values:
    """Apply `operation`, which may only move elements (as stacking or selection does), to the arrays of `parts`."""
    return Values(
        operation([part.number for part in parts]),
        None if all(part.kind is None for part in parts) else operation([part.kinds for part in parts]),
        None if all(part.text is None for part in parts) else operation([part.texts for part in parts]),
    )


def concatenate(parts: Sequence[Values], axis: int) -> Values:
    """Concatenate `parts` along `axis`, broadcasting the other axes."""
    shape = np.broadcast_shapes(*((*part.shape[:axis], 1, *part.shape[axis + 1 :]) for part in parts))
    broadcast_parts = [part.broadcast_to((*shape[:axis], part.shape[axis], *shape[axis + 1 :])) for part in parts]
    return combine_values(lambda arrays: np.concatenate(arrays, axis), broadcast_parts)


def select_values(condition: np.ndarray, if_true: Values, if_false: Values) -> Values:
    """Select elementwise with broadcasting, as np.where does."""

    def select_array(pair: list[np.ndarray]) -> np.ndarray:
        if pair[0].dtype == np.uint8:  # arithmetic on bytes is several times faster than np.where
            return pair[0] * condition + pair[1] * ~condition
        return np.where(condition, *pair)

    return combine_values(select_array, (if_true, if_false))


def resize_values(values: Values, height: int, width: int, fill_value: CellValue) -> Values:
    """Crop each lane's array to (height, width), or pad it at the bottom and right with `fill_value`."""
    cropped = values[:, :height, :width]
    cell_count, cropped_height, cropped_width, sample_count = cropped.shape
    if (cropped_height, cropped_width) == (height, width):
        return cropped
    padded = Values.create_blanks((cell_count, height, width, sample_count))
    padded[:] = Values.from_scalar(fill_value)
    padded[:, :cropped_height, :cropped_width] = cropped
    return padded


def broadcast_values(values: Values, height: int, width: int) -> Values:
    """Broadcast to (height, width) as Excel does: an axis of length 1 repeats, and missing elements are #N/A."""
    _, own_height, own_width, _ = values.shape
    if own_height in (1, height) and own_width in (1, width):
        return values
    return resize_values(values, 1 if own_height == 1 else height, 1 if own_width == 1 else width, CellError.NA)
