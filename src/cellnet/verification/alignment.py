"""Find where compiled cells are now, after a user has renamed sheets or inserted rows and columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from cellnet.engine.storage.keys import unpack_key
from cellnet.formula.address import Area
from cellnet.runtime.workbook import Workbook
from cellnet.schema.cell_hashes import HashedCells, Insertions
from cellnet.schema.checksums import SheetChecksum

_MAX_ADJACENT_INSERTIONS = 1000


def match_sheets(book: Workbook, checksums: Sequence[SheetChecksum]) -> dict[str, str]:
    """Return the original name of each compiled sheet, by its current name.

    A sheet whose name is gone is matched with the unclaimed sheet that has cells at most of its keys, if any has.
    """
    current_names = book.sheet_names
    original_names = {checksum.name: checksum.name for checksum in checksums if checksum.name in current_names}
    for checksum in checksums:
        if checksum.name in current_names:
            continue
        overlaps = {
            name: float(np.isin(checksum.keys, book.read_sheet(name).keys).mean())
            for name in current_names
            if name not in original_names
        }
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        if best is not None and overlaps[best] > 0.5:
            original_names[best] = checksum.name
    return original_names


def find_insertions(expected: HashedCells, actual: HashedCells, moves: Sequence[tuple[Area, Area]]) -> Insertions:
    """Guess which rows and columns were inserted into a sheet. The caller confirms the guess by comparing cells.

    `moves` pairs the original and the current area of each defined name on the sheet. They locate the input cells,
    whose content says nothing about their position.
    """
    _, expected_rows, expected_columns = unpack_key(expected.keys)
    _, actual_rows, actual_columns = unpack_key(actual.keys)
    rows = _align_lines(
        _group_by_line(expected_rows, expected.pattern_hashes),
        _group_by_line(actual_rows, actual.pattern_hashes),
        {original.top: current.top for original, current in moves},
    )
    columns = _align_lines(
        _group_by_line(expected_columns, expected.pattern_hashes),
        _group_by_line(actual_columns, actual.pattern_hashes),
        {original.left: current.left for original, current in moves},
    )
    return Insertions(rows, columns)


def _group_by_line(lines: np.ndarray, hashes: np.ndarray) -> dict[int, set[int]]:
    groups = defaultdict(set)
    for line, pattern_hash in zip(lines.tolist(), hashes.tolist(), strict=True):
        groups[line].add(pattern_hash)
    return groups


def _align_lines(
    expected: Mapping[int, set[int]], actual: Mapping[int, set[int]], anchors: Mapping[int, int]
) -> tuple[int, ...]:
    """Return the original line (row or column) that each inserted line precedes.

    Each original line matches the next line that contains most of its patterns, unless `anchors` gives its position.
    """
    insertions: list[int] = []
    for line in sorted({*expected, *anchors}):
        first = line + len(insertions)
        if line in anchors:
            current = anchors[line]
        else:
            candidates = range(first, first + _MAX_ADJACENT_INSERTIONS)
            patterns = expected[line]
            current = next((c for c in candidates if 2 * len(patterns & actual.get(c, set())) > len(patterns)), first)
        insertions += [line] * (current - first)
    return tuple(insertions)
