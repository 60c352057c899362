"""The values of a sweep, with shape (varying cells, samples of one chunk)."""

from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.values import NUMBER, Values

type StoreRows = np.ndarray | slice


class SweepStore(NamedTuple):
    values: Values
    is_mixed: np.ndarray  # the rows that may contain non-numbers; `values.kind` is not accessed for the others

    @staticmethod
    def from_shape(row_count: int, sample_count: int) -> SweepStore:
        shape = row_count, sample_count
        return SweepStore(Values(np.empty(shape), np.zeros(shape, np.uint8)), np.zeros(row_count, bool))

    @property
    def sample_count(self) -> int:
        return self.values.shape[1]

    def read_rows(self, rows: StoreRows) -> Values:
        if np.count_nonzero(self.is_mixed[rows]):
            return self.values[rows]
        numbers = self.values.number
        return Values(numbers[rows] if isinstance(rows, slice) else numbers.take(rows, axis=0))

    def write_rows(self, rows: slice, values: Values) -> None:
        if values.kind is None and not np.count_nonzero(self.is_mixed[rows]):
            self.values.number[rows] = values.number
        else:
            self.values[rows] = values
            self.is_mixed[rows] |= (values.kinds != NUMBER).any(axis=1)

    def split_in_half(self) -> list[SweepStore]:
        """Return two writable views, each of half of the samples."""
        self.values.text, middle = self.values.texts, self.sample_count // 2
        return [self._slice_samples(slice(middle)), self._slice_samples(slice(middle, None))]

    def _slice_samples(self, columns: slice) -> SweepStore:
        return SweepStore(self.values.map_arrays(lambda array: array[:, columns]), self.is_mixed)
