"""Sparse sets of cells. A key packs a cell's sheet, row and column into one integer, which sorts in row-major order."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cellnet.errors import CellnetError
from cellnet.formula.spans import concatenate_ranges

ROW_STRIDE = 1 << 15
SHEET_STRIDE = ROW_STRIDE << 21
MAX_LINKS = 100_000_000


def pack_key(sheet: Any, row: Any, column: Any) -> Any:
    """Return the key for a 0-based sheet index and a 1-based row and column, as integers or arrays."""
    return sheet * SHEET_STRIDE + row * ROW_STRIDE + column


def unpack_key(key: Any) -> tuple[Any, Any, Any]:
    """Return the (sheet, row, column) of a key or an array of keys."""
    return key // SHEET_STRIDE, key % SHEET_STRIDE // ROW_STRIDE, key % ROW_STRIDE


def get_rectangle_keys(corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the keys of all cells of the rectangles at `corners`, with shape (len(corners), height, width)."""
    return corners[:, None, None] + (np.arange(height)[:, None] * ROW_STRIDE + np.arange(width))


def _expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`concatenate_ranges` with a size limit. Call it before allocating any other array of the result's size."""
    if lengths.sum() > MAX_LINKS:
        raise CellnetError(f"the workbook exceeds the limit of {MAX_LINKS:,} links between formulas")
    return concatenate_ranges(starts, lengths)


class Areas(NamedTuple):
    """Rectangles as parallel arrays: the keys of their top left cells, and their sizes."""

    corners: np.ndarray
    heights: np.ndarray
    widths: np.ndarray

    @staticmethod
    def from_size(corners: np.ndarray, height: int, width: int) -> Areas:
        return Areas(corners, np.full(len(corners), height), np.full(len(corners), width))

    @staticmethod
    def from_corners(sheets: Any, rows: Sequence[np.ndarray], columns: Sequence[np.ndarray]) -> Areas:
        """Create areas from the `rows` and `columns` of two opposite corners, in either order."""
        corners = pack_key(sheets, np.minimum(*rows), np.minimum(*columns))
        return Areas(*np.broadcast_arrays(corners, abs(rows[0] - rows[1]) + 1, abs(columns[0] - columns[1]) + 1))

    @staticmethod
    def concatenate(parts: Sequence[Areas]) -> Areas:
        return Areas(*(np.concatenate(field) for field in zip(NO_AREAS, *parts, strict=True)))

    def list_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the area index and the key of every cell, as parallel arrays."""
        sizes = self.heights * self.widths
        cell_indices = _expand_ranges(np.zeros_like(sizes), sizes)
        area_indices = np.repeat(np.arange(len(sizes)), sizes)
        row_offsets, column_offsets = np.divmod(cell_indices, self.widths[area_indices])
        return area_indices, self.corners[area_indices] + row_offsets * ROW_STRIDE + column_offsets

    def take(self, index: Any) -> Areas:
        return Areas(self.corners[index], self.heights[index], self.widths[index])

    def find_overlaps(self, corner: int, height: int, width: int) -> np.ndarray:
        """Return a mask of the areas that overlap a rectangle. `tops` include the sheet, so sheets never overlap."""
        (tops, lefts), (top, left) = np.divmod(self.corners, ROW_STRIDE), divmod(corner, ROW_STRIDE)
        rows_overlap = (tops < top + height) & (top < tops + self.heights)
        return rows_overlap & (lefts < left + width) & (left < lefts + self.widths)

    def intersect_implicitly(self, formula_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the key of each area's cell in its formula's row or column, and a mask of the areas that have none."""
        _, tops, lefts = unpack_key(self.corners)
        _, rows, columns = unpack_key(formula_keys)
        row_offsets = np.where(self.heights > 1, rows - tops, 0)
        column_offsets = np.where(self.widths > 1, columns - lefts, 0)
        is_outside = (row_offsets < 0) | (row_offsets >= self.heights)
        is_outside |= (column_offsets < 0) | (column_offsets >= self.widths)
        return self.corners + np.where(is_outside, 0, row_offsets * ROW_STRIDE + column_offsets), is_outside


NO_KEYS = np.zeros(0, np.int64)
NO_AREAS = Areas.from_size(NO_KEYS, 1, 1)


class CellIndex:
    """An index over sorted, unique keys. A key's position in `keys` is its *slot*."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self.missing_slot = len(keys)  # the slot of every key that is not in `keys`
        self._keys_with_sentinel = np.append(keys, -1)

    def find_slots(self, keys: np.ndarray) -> np.ndarray:
        """Return the slot of each key or `missing_slot`, in the shape of `keys`."""
        slots = self.keys.searchsorted(keys)
        return np.where(self._keys_with_sentinel[slots] == keys, slots, self.missing_slot)

    def find_slots_within(self, areas: Areas) -> tuple[np.ndarray, np.ndarray]:
        """Return the area index and the slot of every indexed cell in `areas`, without visiting empty cells."""
        is_tall = areas.heights > areas.widths
        wide, tall = np.flatnonzero(~is_tall), np.flatnonzero(is_tall)
        area_indices, slots = _scan_lines(self.keys, areas.take(wide), ROW_STRIDE)
        if not len(tall):
            return wide[area_indices], slots
        keys, order = self._column_major_index
        transposed = Areas(_transpose_keys(areas.corners[tall]), areas.widths[tall], areas.heights[tall])
        tall_indices, positions = _scan_lines(keys, transposed, SHEET_STRIDE // ROW_STRIDE)
        return np.concatenate([wide[area_indices], tall[tall_indices]]), np.concatenate([slots, order[positions]])

    @cached_property
    def _column_major_index(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted transposed keys, and the slot of each."""
        keys = _transpose_keys(self.keys)
        order = np.argsort(keys)
        return keys[order], order


def _transpose_keys(keys: np.ndarray) -> np.ndarray:
    sheets, rows, columns = unpack_key(keys)
    return sheets * SHEET_STRIDE + columns * (SHEET_STRIDE // ROW_STRIDE) + rows


def _scan_lines(keys: np.ndarray, areas: Areas, line_stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Return area indices and positions in `keys`. A line's keys are consecutive, so it takes two binary searches."""
    line_offsets = _expand_ranges(np.zeros_like(areas.heights), areas.heights)
    area_of_line = np.repeat(np.arange(len(areas.corners)), areas.heights)
    line_starts = areas.corners[area_of_line] + line_offsets * line_stride
    first = keys.searchsorted(line_starts)
    counts = keys.searchsorted(line_starts + areas.widths[area_of_line]) - first
    positions = _expand_ranges(first, counts)
    return np.repeat(area_of_line, counts), positions
