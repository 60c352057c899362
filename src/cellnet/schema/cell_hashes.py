"""Hash each cell's content so that the hash is the same after Excel or LibreOffice has saved the workbook.

Those programs rewrite formula text (`TRUE()`, `1E+099`, quotes, shared formulas) and round numbers to 15 digits.
A formula is therefore hashed as its syntax tree with R1C1 references, and a number at 40 significant bits.

Released workbooks store sums of these hashes, so the hash of a given cell must never change.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cellnet.engine.functions import normalize_function_name
from cellnet.engine.source import LoadedSheet
from cellnet.engine.storage.keys import pack_key, unpack_key
from cellnet.engine.storage.values import BLANK, BOOLEAN, TEXT
from cellnet.errors import CellnetError
from cellnet.formula import tree
from cellnet.formula.address import MAX_ROWS, Addresses
from cellnet.formula.patterns import FormulaGroup, parse_pattern
from cellnet.utils.numbers import round_to_cell_precision

_DROPPED_MANTISSA_BITS = 12
_BOOLEAN_FORMULAS = {"TRUE()": 1.0, "FALSE()": 0.0}  # LibreOffice saves boolean constants as these formulas


class HashedCells(NamedTuple):
    """The non-blank cells of one sheet, sorted by key. Each array has shape (cells,)."""

    keys: np.ndarray
    hashes: np.ndarray
    pattern_hashes: np.ndarray  # ignore cell addresses, so they stay the same when rows or columns are inserted

    def get_hashes(self, keys: np.ndarray) -> np.ndarray:
        """Return the hash at each of `keys`, or 0 for a blank cell."""
        indices = self.keys.searchsorted(keys)
        is_present = np.append(self.keys, -1)[indices] == keys
        return np.where(is_present, np.append(self.hashes, np.uint64(0))[indices], np.uint64(0))


class Insertions(NamedTuple):
    """Rows and columns inserted into a sheet: for each one, the original row or column that it precedes, sorted."""

    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()

    def get_offsets(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how many rows down and columns right each of the original cells has moved."""
        return np.searchsorted(self.rows, rows, "right"), np.searchsorted(self.columns, columns, "right")

    def move_keys(self, keys: np.ndarray) -> np.ndarray:
        _, rows, columns = unpack_key(keys)
        return keys + pack_key(0, *self.get_offsets(rows, columns))


class _Pattern(NamedTuple):
    hash: np.uint64
    references: list[tuple[str, int, int]]  # the sheet, and the indices of both corners among the pattern's addresses


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finalizer, a bijection on uint64 in which each input bit affects all output bits."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


class CellHasher:
    def __init__(
        self, original_names: Mapping[str, str] | None = None, insertions: Mapping[str, Insertions] | None = None
    ) -> None:
        """`original_names` maps the current name of each renamed sheet to its original name.

        With `insertions`, by sheet name, cells are hashed as they would be after those insertions.
        """
        self._original_names = {name.lower(): original for name, original in (original_names or {}).items()}
        self._insertions = insertions or {}

    def hash_sheet(self, sheet: LoadedSheet, name: str) -> HashedCells:
        """Hash the cells of a sheet whose original name is `name`."""
        hashes = _hash_constants(sheet.constants.kinds, sheet.constants.number, sheet.constants.texts)
        pattern_hashes = hashes.copy()
        order = np.argsort(sheet.keys, kind="stable")
        formula_indices = order[sheet.keys.searchsorted(sheet.formula_keys, sorter=order)]
        for group in sheet.groups:
            indices = formula_indices[group.members]
            pattern_hashes[indices], hashes[indices] = self._hash_group(sheet, name, group)
        hashes[formula_indices[list(sheet.arrays)]] += 1  # array entry changes a formula's meaning

        order = order[hashes[order] != 0]
        keys = self._get_insertions(name).move_keys(sheet.keys[order])
        return HashedCells(keys, hashes[order], pattern_hashes[order])

    def _get_insertions(self, name: str) -> Insertions:
        return self._insertions.get(name, Insertions())

    def _hash_group(self, sheet: LoadedSheet, name: str, group: FormulaGroup) -> tuple[np.ndarray, np.ndarray]:
        """Return the pattern hashes and the full hashes of the formulas that share a pattern."""
        if (boolean := _BOOLEAN_FORMULAS.get(group.pattern.upper())) is not None:
            hashes = _hash_constants(np.array([BOOLEAN]), np.array([boolean]), np.array([None]))
            return hashes, hashes
        pattern = self._parse_pattern(group.pattern, name)
        pattern_hashes = _hash_rows(_quantize_numbers(group.numbers)) + pattern.hash
        addresses = self._get_r1c1_addresses(pattern, group.cells, sheet.anchor_keys[group.members], name)
        return pattern_hashes, mix_bits(pattern_hashes) + _hash_rows(addresses)

    def _parse_pattern(self, text: str, own_sheet: str) -> _Pattern:
        try:
            nodes = list(tree.walk_tree(parse_pattern(text)))
        except CellnetError:  # a user's own formula need not be valid
            return _Pattern(_hash_text(text), [])
        tokens, references = [], []
        for node in nodes:
            match node:
                case tree.Reference(sheet, first, last) if first.row and first.column:
                    sheet = own_sheet if sheet is None else self._original_names.get(sheet.lower(), sheet)
                    references.append((sheet, first.row - 1, ((last or first).row or 1) - 1))
                    tokens.append(f"{sheet.lower()}!")
                case tree.Call(function, ()) if function.upper() in ("TRUE", "FALSE"):
                    tokens.append(function.title())
                case tree.Call(function, arguments):
                    tokens.append(f"{normalize_function_name(function)}/{len(arguments)}")
                case tree.Unary(operator) | tree.Binary(operator):
                    tokens.append(f"{operator}/{len(tree.get_children(node))}")
                case tree.Literal(value):
                    tokens.append(f'"{value}' if isinstance(value, str) else str(value))
                case _:  # the compiler emits no other kind of node
                    tokens.append("?")
        return _Pattern(_hash_text("\0".join(tokens)), references)

    def _get_r1c1_addresses(
        self, pattern: _Pattern, addresses: Addresses, formula_keys: np.ndarray, own_sheet: str
    ) -> np.ndarray:
        """Return both corners of each reference, packed into uint64, with shape (formulas, 2 * references)."""
        corners = [index for _, first, last in pattern.references for index in (first, last)]
        rows, columns, row_fixed, column_fixed = (field[:, corners] for field in addresses)
        _, own_rows, own_columns = unpack_key(formula_keys[:, None])
        if self._insertions:
            for index, (sheet, _, _) in enumerate(pattern.references):
                # A range moves as a whole: one that grew by an insertion calculates something else.
                both = np.s_[:, 2 * index : 2 * index + 2]
                row_offsets, column_offsets = self._get_insertions(sheet).get_offsets(rows[both], columns[both])
                rows[both] += row_offsets[:, :1]
                columns[both] += column_offsets[:, :1]
            rows = rows.clip(max=MAX_ROWS)  # a range that ends at the last row still does
            row_offsets, column_offsets = self._get_insertions(own_sheet).get_offsets(own_rows, own_columns)
            own_rows, own_columns = own_rows + row_offsets, own_columns + column_offsets
        packed_rows = 2 * np.where(row_fixed, rows, rows - own_rows) + row_fixed
        packed_columns = 2 * np.where(column_fixed, columns, columns - own_columns) + column_fixed
        return ((packed_rows << 32) + packed_columns).astype(np.uint64)


def _hash_constants(kinds: np.ndarray, numbers: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return a hash for each value, and 0 for blanks and empty text."""
    hashes = _hash_rows(np.column_stack([kinds.astype(np.uint64), _quantize_numbers(numbers)]))
    hashes[kinds == BLANK] = 0
    hashes[kinds == TEXT] = [_hash_text(text) if text else 0 for text in texts[kinds == TEXT].tolist()]
    return hashes


def _quantize_numbers(numbers: np.ndarray) -> np.ndarray:
    """Round to 15 digits, then to fewer bits: programs disagree on the 15th digit where the 16th is a tie."""
    distinct, inverse_indices = np.unique(numbers, return_inverse=True)
    bits = round_to_cell_precision(distinct).view(np.uint64)
    return ((bits + (1 << _DROPPED_MANTISSA_BITS - 1)) >> _DROPPED_MANTISSA_BITS)[inverse_indices]


def _hash_rows(values: np.ndarray) -> np.ndarray:
    """Reduce uint64 values of shape (rows, columns) to a hash of each row that depends on the column order."""
    salts = mix_bits(np.arange(1, values.shape[1] + 1, dtype=np.uint64))
    return mix_bits(values + salts).sum(axis=1, dtype=np.uint64)


def _hash_text(text: str) -> np.uint64:
    content = text.replace("\r\n", "\n").encode(errors="surrogatepass")
    return np.uint64(int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()))
