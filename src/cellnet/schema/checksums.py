"""A checksum of each sheet's compiled cells, stored in the workbook, by which any later release detects an edit."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.keys import SHEET_STRIDE, unpack_key
from cellnet.errors import CellnetError
from cellnet.formula.spans import concatenate_ranges
from cellnet.schema.cell_hashes import HashedCells, mix_bits
from cellnet.schema.properties import join_property, split_property
from cellnet.xlsx.document import Document

_PROPERTY = "cellnet.cells"
_MAX_JSON_BYTES = 2**26
_MAX_CELLS = 2**26


class SheetChecksum(NamedTuple):
    name: str
    keys: np.ndarray  # sorted; of the compiled cells, which are all but blanks and inputs
    scoring_rows: range  # of these, which hold the same formulas, `keys` has only the first row
    sums: tuple[int, int]

    @property
    def cell_count(self) -> int:
        _, rows, _ = unpack_key(self.keys)
        return len(self.keys) + int((rows == self.scoring_rows.start).sum()) * (len(self.scoring_rows) - 1)

    def locate_single_edit(self, cells: HashedCells) -> int | None:
        """Return the key of the edited cell, or None unless exactly one was edited.

        An edit at `key` changes the first sum by some delta, and the second by `key * delta`.
        """
        delta, weighted_delta = np.array(compute_sums(self.keys, cells), np.uint64) - np.array(self.sums, np.uint64)
        matches = self.keys[self.keys.astype(np.uint64) * delta == weighted_delta]
        return int(matches[0]) if len(matches) == 1 else None


def create_checksum(name: str, cells: HashedCells, input_keys: np.ndarray, scoring_rows: range) -> SheetChecksum:
    _, rows, _ = unpack_key(cells.keys)
    is_repeated = (rows > scoring_rows.start) & (rows < scoring_rows.stop)
    keys = cells.keys[~is_repeated & ~np.isin(cells.keys, input_keys)]
    return SheetChecksum(name, keys, scoring_rows, compute_sums(keys, cells))


def compute_sums(keys: np.ndarray, cells: HashedCells) -> tuple[int, int]:
    """Return the sum of a term for each of `keys`, and the sum of each term times its key, modulo 2**64."""
    factors = keys.astype(np.uint64)
    terms = mix_bits(cells.get_hashes(keys) + mix_bits(factors))
    return int(terms.sum()), int((terms * factors).sum())


def serialize_checksums(checksums: Sequence[SheetChecksum]) -> dict[str, str]:
    """Return the custom document properties that hold the checksums."""
    entries = [
        {
            "sheet": checksum.name,
            "runs": _encode_runs(checksum.keys),
            "scoring_rows": [checksum.scoring_rows.start, checksum.scoring_rows.stop],
            "sums": checksum.sums,
        }
        for checksum in checksums
    ]
    content = zlib.compress(json.dumps(entries, separators=(",", ":")).encode(), level=9)
    return split_property(_PROPERTY, base64.b64encode(content).decode())


def read_checksums(document: Document) -> list[SheetChecksum]:
    """Return no checksums for a workbook that has none, such as one compiled by cellnet 0.2."""
    if not (text := join_property(_PROPERTY, document.properties)):
        return []
    try:
        entries = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), _MAX_JSON_BYTES))
        if sum(sum(entry["runs"][1::2]) for entry in entries) > _MAX_CELLS:
            raise ValueError("too many cells")
        return list(map(_parse_checksum, entries))
    except zlib.error, ValueError, LookupError, TypeError, OverflowError, RecursionError:
        raise CellnetError(f"{document.name} has damaged cell checksums", "compile it again") from None


def _parse_checksum(entry: Mapping[str, list[int]]) -> SheetChecksum:
    start, stop = entry["scoring_rows"]
    first_sum, second_sum = np.array(entry["sums"], np.uint64).tolist()
    return SheetChecksum(str(entry["sheet"]), _decode_runs(entry["runs"]), range(start, stop), (first_sum, second_sum))


def _encode_runs(keys: np.ndarray) -> list[int]:
    """Return two numbers for each run of consecutive keys: its distance from the previous start, and its length."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1) != 1)
    return np.column_stack([np.diff(keys[starts], prepend=0), np.diff(starts, append=len(keys))]).ravel().tolist()


def _decode_runs(runs: list[int]) -> np.ndarray:
    distances, lengths = np.array(runs, np.int64).reshape(-1, 2).T
    if min(runs, default=1) < 1 or sum(runs[::2]) >= SHEET_STRIDE:
        raise ValueError("a run is not on the sheet")
    return concatenate_ranges(np.cumsum(distances), lengths)
