"""Value comparison for lookups and criteria: by kind, case-insensitive, and with wildcards."""

import re
from bisect import bisect_left
from functools import cached_property, lru_cache
from typing import Any

from cellnet.engine.coercion import get_collation_key
from cellnet.engine.storage.values import ERROR_KIND
from cellnet.formula.values import CellError, CellValue

_NUMBER_RANK, _TEXT_RANK, _BOOLEAN_RANK, _ERROR_RANK, _BLANK_RANK = range(5)


def get_sort_key(value: CellValue) -> tuple[int, Any]:
    """Return a key that orders numbers first, then text, booleans, errors and blanks."""
    match value:
        case None:
            return _BLANK_RANK, 0
        case CellError():
            return _ERROR_RANK, ERROR_KIND[value]
        case str():
            return _TEXT_RANK, get_collation_key(value)
    return _BOOLEAN_RANK if isinstance(value, bool) else _NUMBER_RANK, value


def has_wildcards(value: CellValue) -> bool:
    return isinstance(value, str) and any(character in value for character in "*?~")


@lru_cache(1024)
def compile_wildcards(pattern: str) -> re.Pattern[str]:
    """Convert a wildcard pattern to a regex. Each `*` is lazy and does not backtrack, which keeps matching linear."""
    segments = [""]
    for token in re.findall(r"~.|[^~]", pattern, re.S):
        if token == "*":
            segments.append("")
        else:
            segments[-1] += "." if token == "?" else re.escape(token[-1])
    middle = "".join(f"(?>.*?{segment})" for segment in segments[1:-1])
    return re.compile(segments[0] + middle + (f".*?{segments[-1]}" if len(segments) > 1 else ""), re.I | re.S)


class LookupVector:
    """A row or column to search. Each search returns a 0-based index, or None if nothing matches."""

    def __init__(self, values: list[CellValue]) -> None:
        self._values = values
        self._keys = list(map(get_sort_key, values))

    @cached_property
    def _first_indices(self) -> dict[tuple[int, Any], int]:
        return {key: index for index, key in reversed(list(enumerate(self._keys)))}

    @cached_property
    def reversed_vector(self) -> LookupVector:
        return LookupVector(self._values[::-1])

    def __len__(self) -> int:
        return len(self._keys)

    def find_value(self, target: CellValue) -> int | None:
        return self._first_indices.get(get_sort_key(target))

    def find_pattern(self, target: CellValue) -> int | None:
        """Like `find_value`, but a string `target` may contain wildcards."""
        if not has_wildcards(target):
            return self.find_value(target)
        fullmatch = compile_wildcards(str(target)).fullmatch
        return next((i for i, value in enumerate(self._values) if isinstance(value, str) and fullmatch(value)), None)

    def find_nearest(self, target: CellValue, is_larger: bool) -> int | None:
        """Find `target`, or else the next larger or smaller value. The vector need not be sorted."""
        bound, keys = get_sort_key(target), self._first_indices
        candidates = [key for key in keys if (key >= bound if is_larger else key <= bound) and key[0] != _ERROR_RANK]
        return keys[(min if is_larger else max)(candidates)] if candidates else None

    def bisect_nearest(self, target: CellValue, direction: int) -> int | None:
        """In a sorted vector, find the first `target`, or else its neighbor in `direction`: -1, 1, or 0 for none."""
        key = get_sort_key(target)
        index = bisect_left(self._keys, key)
        if self._keys[index : index + 1] != [key]:
            index = {-1: index - 1, 0: -1, 1: index}[direction]
        return index if 0 <= index < len(self._keys) else None

    def bisect_same_kind(self, target: CellValue, is_descending: bool = False) -> int | None:
        """Run Excel's binary search, which skips values of other kinds and assumes that the vector is sorted."""
        keys, (rank, value) = self._keys, get_sort_key(target)
        low, high, best_index = 0, len(keys) - 1, None
        while low <= high:
            middle = (low + high) // 2
            index = next((i for i in range(middle, high + 1) if keys[i][0] == rank), None)
            if index is None or (keys[index][1] < value if is_descending else keys[index][1] > value):
                high = middle - 1
            elif keys[index][1] == value:
                step = -1 if is_descending else 1
                while 0 <= index + step < len(keys) and keys[index + step] == keys[index]:
                    index += step
                return index
            else:
                best_index, low = index, index + 1
        return best_index
