"""Cell addresses. Rows and columns are 1-based, as in a spreadsheet."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384

_MAX_ADDRESS_LENGTH = len("$XFD$1048576")
_UNQUOTED_SHEET_NAME = re.compile(r"(?![A-Z]{1,3}\d+$|R\d*C?\d*$|C\d*$|TRUE$|FALSE$)[A-Z_]\w*", re.I | re.A)


@cache
def format_column_letters(column: int) -> str:
    """Return the letters of a 1-based column: 28 is AB."""
    prefix, remainder = divmod(column - 1, 26)
    return (format_column_letters(prefix) if prefix else "") + chr(ord("A") + remainder)


def parse_column_letters(letters: str) -> int:
    """Return the 1-based column for letters of either case: AB is 28."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def format_cell(row: int, column: int) -> str:
    return f"{format_column_letters(column)}{row}"


def quote_sheet_name(name: str) -> str:
    """Return `name` as a formula writes it, quoted unless it is an identifier that is not also a value or cell."""
    return name if _UNQUOTED_SHEET_NAME.fullmatch(name) else "'" + name.replace("'", "''") + "'"


class Area(NamedTuple):
    """A rectangle of cells on a named sheet."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top + 1, self.right - self.left + 1

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def cells(self) -> str:
        """The address in A1 notation, without the sheet."""
        first, last = format_cell(self.top, self.left), format_cell(self.bottom, self.right)
        return first if first == last else f"{first}:{last}"

    def get_cell(self, index: int) -> Area:
        """Return the cell at `index` in row-major order."""
        row_offset, column_offset = divmod(index, self.shape[1])
        row, column = self.top + row_offset, self.left + column_offset
        return Area(self.sheet, row, column, row, column)

    def contains(self, other: Area) -> bool:
        contains_rows = self.top <= other.top and other.bottom <= self.bottom
        return self.sheet == other.sheet and contains_rows and self.left <= other.left <= other.right <= self.right

    def __str__(self) -> str:
        return f"{quote_sheet_name(self.sheet)}!{self.cells}"


class Addresses(NamedTuple):
    """Cell addresses as parallel arrays. `row_fixed` and `column_fixed` mark absolute (`$`) coordinates."""

    rows: np.ndarray
    columns: np.ndarray
    row_fixed: np.ndarray
    column_fixed: np.ndarray

    def take(self, index: np.ndarray | int) -> Addresses:
        return Addresses(*(field[index] for field in self))


def parse_addresses(texts: Sequence[str] | np.ndarray) -> Addresses:
    """Parse addresses such as `$B7` with one numpy pass per character position. Invalid text gets row 0."""
    byte_strings = np.asarray(texts, f"S{_MAX_ADDRESS_LENGTH + 1}")
    characters = byte_strings.view(np.uint8).reshape(-1, _MAX_ADDRESS_LENGTH + 1)
    rows, columns = np.zeros((2, len(byte_strings)), np.int64)
    row_fixed, has_digits, is_invalid = np.zeros((3, len(byte_strings)), bool)
    for position in range(_MAX_ADDRESS_LENGTH):
        if not (character := characters[:, position].copy()).any():
            break
        digit, letter = character - ord("0"), (character | 0x20) - ord("a")  # uint8 wraps on underflow
        is_digit, is_letter, is_dollar = digit < 10, letter < 26, character == ord("$")
        is_invalid |= ~(is_digit | (character == 0) | ((is_letter | is_dollar) & ~has_digits))
        has_digits |= is_digit
        row_fixed |= is_dollar & (position > 0)
        for total, base, mask, value in (rows, 10, is_digit, digit), (columns, 26, is_letter, letter + 1):
            if mask.any():
                total *= mask * np.uint8(base - 1) + 1  # `base` where `mask` is set, else 1
                total += mask * value
    rows[is_invalid | (characters[:, -1] != 0)] = 0
    return Addresses(rows, columns, row_fixed, characters[:, 0] == ord("$"))


def is_on_sheet(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (rows >= 1) & (rows <= MAX_ROWS) & (columns >= 1) & (columns <= MAX_COLUMNS)


def parse_ranges(texts: Sequence[str]) -> tuple[Addresses, Addresses]:
    """Return the first and the last cells of ranges such as `A1:B2`. Raises ValueError for an invalid range."""
    first = parse_addresses([text.partition(":")[0] for text in texts])
    last = parse_addresses([text.rpartition(":")[2] for text in texts])
    if not (is_valid := is_on_sheet(first.rows, first.columns) & is_on_sheet(last.rows, last.columns)).all():
        raise ValueError(f"{texts[int(is_valid.argmin())]!r:.40} is not a range")
    return first, last
