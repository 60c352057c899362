"""Substrings of one long text, stored as offset arrays instead of one Python object each."""

from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

_MAX_PADDED_LENGTH = 32
_PREFIX_MASKS = np.tri(_MAX_PADDED_LENGTH + 1, _MAX_PADDED_LENGTH, -1, np.uint8)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + length)` for each pair, with shape (lengths.sum(),)."""
    shifts = np.repeat(starts - compute_offsets(lengths), lengths)
    return np.add(shifts, np.arange(len(shifts)), out=shifts)


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the exclusive prefix sum of `lengths`: the start of each item in their concatenation."""
    return np.cumsum(lengths) - lengths


def find_unique[Item: Hashable](items: Sequence[Item]) -> tuple[list[Item], np.ndarray, np.ndarray]:
    """Return the unique items in order of first occurrence, their first indices, and the inverse indices."""
    first_index_by_item: dict[Item, int] = {}
    first_occurrences = np.fromiter(map(first_index_by_item.setdefault, items, count()), np.int64, len(items))
    first_indices = np.fromiter(first_index_by_item.values(), np.int64, len(first_index_by_item))
    ranks = np.empty(len(items), np.int64)
    ranks[first_indices] = np.arange(len(first_indices))
    return list(first_index_by_item), first_indices, ranks[first_occurrences]


class Spans(NamedTuple):
    """The substrings `text[starts[i]:stops[i]]`."""

    text: bytes
    starts: np.ndarray
    stops: np.ndarray

    def take(self, index: np.ndarray | slice) -> Spans:
        return Spans(self.text, self.starts[index], self.stops[index])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def to_bytes_list(self) -> list[bytes]:
        text = self.text
        return [text[start:stop] for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True)]

    def to_bytes_array(self) -> np.ndarray:
        """Return the substrings as a fixed-width bytes array, or as an object array if padding would waste memory."""
        lengths = self.lengths
        width = int(lengths.max(initial=1))
        if width > _MAX_PADDED_LENGTH:
            return np.array(self.to_bytes_list(), object)
        text = self.text + bytes(width) if self.starts.max(initial=0) + width > len(self.text) else self.text
        strings = np.ndarray(len(text) - width + 1, f"S{width}", text, strides=(1,))[self.starts]
        characters = strings.view(np.uint8).reshape(-1, width)
        characters *= _PREFIX_MASKS[:, :width].take(lengths, axis=0)
        return strings
