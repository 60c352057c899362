"""Ranges in a block: one rectangle per formula cell, all of the same size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cellnet.engine.signals import check_array_size, check_block_size
from cellnet.engine.storage.keys import Areas, CellIndex, get_rectangle_keys, unpack_key
from cellnet.engine.storage.values import Values, select_values
from cellnet.formula.spans import find_unique

_MAX_DENSE_SIZE = 2**16  # cells; ranges up to this size are always read densely
_DEDUPLICATION_THRESHOLD = 32  # up to this many cells, deduplicating rectangles costs more than it saves
_MAX_CACHED_SLOTS = 2048  # for one rectangle; running totals would otherwise cache quadratic memory


class RangeSlots(NamedTuple):
    """The slots of a Range's unique rectangles, with inverse indices as in GatheredRange."""

    slots: np.ndarray
    inverse_indices: np.ndarray | None
    strategy: ReadStrategy


class CachedValues(NamedTuple):
    """The values at `slots` for one `Grid.revision`, or None unless all are unedited constants."""

    slots: np.ndarray
    revision: int
    values: Values | None


class GatheredRange(NamedTuple):
    """The values of a Range, with duplicate rectangles stored once and trailing blanks possibly omitted.

    `values` has shape (unique rectangles, at most `height`, at most `width`, samples). `inverse_indices` maps each
    cell of the block to its rectangle; it is None if there is one rectangle per cell or one for all cells.
    """

    values: Values
    inverse_indices: np.ndarray | None
    height: int
    width: int

    @staticmethod
    def from_values(values: Values) -> GatheredRange:
        return GatheredRange(values, None, *values.shape[1:3])

    @property
    def expanded(self) -> Values:
        """`values` with axis 0 over the cells of the block."""
        if self.inverse_indices is None:
            return self.values
        check_block_size(len(self.inverse_indices), self.values.number[0].size)
        return self.values[self.inverse_indices]

    def expand_to_cells(self, array: np.ndarray) -> np.ndarray:
        """Map axis 0 of `array` from the unique rectangles to the cells of the block."""
        return array if self.inverse_indices is None else array[self.inverse_indices]

    def take_elements(self, rows: np.ndarray, columns: np.ndarray) -> Values:
        """Return the element at the 0-based 4-D offsets `rows` and `columns`. Out-of-range offsets give any value."""
        count, height, width, samples = self.values.shape
        starts = self.expand_to_cells(np.arange(count)).reshape(-1, 1, 1, 1) * (height * width * samples)
        large, small = (columns, rows * width) if columns.size >= rows.size else (rows * width, columns)
        flat_indices = large * samples + np.arange(samples) + (small * samples + starts)
        elements = self.values.map_arrays(lambda array: array.take(flat_indices, mode="clip"))
        if (height, width) == (self.height, self.width):
            return elements
        return select_values((rows < height) & (columns < width), elements, Values.from_scalar(None))


class Range:
    """Rectangles of one size, given by the keys of their top left cells.

    `is_scheduled` means that the evaluation order covers this read. It is False for a computed range, as from OFFSET.
    """

    __slots__ = ("_cached_slots", "cached_values", "corners", "height", "is_scheduled", "width")

    def __init__(
        self, corners: np.ndarray, height: int, width: int, is_scheduled: bool, slots: np.ndarray | None = None
    ) -> None:
        """`slots`, if already known, are the result of `read_dense`."""
        self.corners, self.height, self.width, self.is_scheduled = corners, height, width, is_scheduled
        self._cached_slots = None if slots is None else RangeSlots(slots, None, read_dense)
        self.cached_values: CachedValues | None = None

    @property
    def areas(self) -> Areas:
        return Areas.from_size(self.corners, self.height, self.width)

    @property
    def keys(self) -> np.ndarray:
        """Shape (len(corners), height, width)."""
        return get_rectangle_keys(self.corners, self.height, self.width)

    def find_slots(self, strategy: ReadStrategy, index: CellIndex) -> RangeSlots:
        """Return the slots that `strategy` selects, from the cache if possible."""
        if strategy is not read_dense and self.height * self.width <= _MAX_DENSE_SIZE:
            strategy = read_dense
        if (cached := self._cached_slots) and cached.strategy is strategy:
            return cached
        corners, inverse_indices = self._deduplicate_corners()
        result = RangeSlots(strategy(index, corners, self.height, self.width), inverse_indices, strategy)
        if len(self.corners) > 1 or result.slots.size <= _MAX_CACHED_SLOTS:
            self._cached_slots = result
        return result

    def has_cached_slots(self, slots: np.ndarray) -> bool:
        return self._cached_slots is not None and self._cached_slots.slots is slots

    def _deduplicate_corners(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the corners to read, and the inverse indices if they are neither all equal nor all kept."""
        corners, size = self.corners, self.height * self.width
        if len(corners) == 1 or len(corners) * size <= _DEDUPLICATION_THRESHOLD:
            return corners, None
        if (corners == corners[0]).all():
            return corners[:1], None
        if size == 1:
            return corners, None
        unique, inverse_indices = np.unique(corners, return_inverse=True)
        return (corners, None) if len(unique) == len(corners) else (unique, inverse_indices)


class ConcatenatedRange(Range):
    """Several ranges of a block, flattened and concatenated into one column."""

    __slots__ = ("part_shapes", "parts")

    def __init__(self, parts: list[Range]) -> None:
        size = sum(part.height * part.width for part in parts)
        super().__init__(parts[0].corners, size, 1, parts[0].is_scheduled)
        self.parts, self.part_shapes = parts, [(part.height, part.width) for part in parts]

    def is_pairable(self, other: ConcatenatedRange) -> bool:
        """Return whether the parts match those of `other` in shape, and are scheduled and read densely."""
        return self.is_scheduled and self.height <= _MAX_DENSE_SIZE and self.part_shapes == other.part_shapes

    def find_slots(self, strategy: ReadStrategy, index: CellIndex) -> RangeSlots:
        if self._cached_slots is None:
            corners = np.column_stack([part.corners for part in self.parts])
            _, first_indices, inverse_indices = find_unique(corners.view(f"V{corners[0].nbytes}").ravel().tolist())
            check_block_size(len(first_indices), self.height)
            slots = [read_dense(index, part.corners[first_indices], part.height, part.width) for part in self.parts]
            column = np.hstack([part_slots.reshape(len(first_indices), -1) for part_slots in slots])[..., None]
            has_duplicates = 1 < len(first_indices) < len(inverse_indices)
            self._cached_slots = RangeSlots(column, inverse_indices if has_duplicates else None, read_dense)
        return self._cached_slots


# Maps rectangles to slots of shape (rectangles, height, width). The strategies differ in the empty cells they omit.
type ReadStrategy = Callable[[CellIndex, np.ndarray, int, int], np.ndarray]


def read_dense(index: CellIndex, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the slots of all cells."""
    check_array_size(height, width)
    check_block_size(len(corners), height * width)
    return index.find_slots(get_rectangle_keys(corners, height, width))


def read_trimmed(index: CellIndex, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the slots without the trailing empty rows and columns."""
    area_indices, slots = index.find_slots_within(Areas.from_size(corners, height, width))
    _, rows, columns = unpack_key(index.keys[slots] - corners[area_indices])
    return read_dense(index, corners, int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1)


def read_packed(index: CellIndex, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return only the slots of existing cells, as one padded column per rectangle in row-major order."""
    area_indices, slots = index.find_slots_within(Areas.from_size(corners, height, width))
    order = np.lexsort((slots, area_indices))
    counts = np.bincount(area_indices, minlength=len(corners))
    columns = np.full((len(corners), int(counts.max(initial=1))), index.missing_slot)
    columns[np.arange(columns.shape[1]) < counts[:, None]] = slots[order]
    return columns[:, :, None]
