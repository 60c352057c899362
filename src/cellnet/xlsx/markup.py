"""Edit some rows and cells of a worksheet as text, without parsing the others.

Building a tree of the sheet would take several times as long, and far more memory. Regexes are sufficient, because
the sheet has already been parsed once, and after `normalize_xml` every "<" opens a tag.
"""

import html
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from cellnet.formula.address import MAX_COLUMNS, format_column_letters, parse_column_letters
from cellnet.xlsx.normalization import normalize_xml

_PREFIX = r"(?:[^\s<>/:]++:)?+"
_ATTRIBUTES = r"""(?=[\s/>])(?:[^>"'/]++|"[^"]*+"|'[^']*+')*+"""
_TEXT_AND_END = r"(?:/>|>[^<]*+<[^>]*+>)"

_ATTRIBUTE = re.compile(r"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_SHEET_DATA = re.compile(rf"<({_PREFIX})sheetData({_ATTRIBUTES})(/?)>".encode())
_DIMENSION = re.compile(rf"<{_PREFIX}dimension{_ATTRIBUTES}{_TEXT_AND_END}".encode())
_COLUMN = re.compile(rf"<{_PREFIX}col({_ATTRIBUTES})".encode())
_ROW = re.compile(rf'\s*+<({_PREFIX})row(?: r="(\d+)")?({_ATTRIBUTES})(/?)>'.encode())
_FIRST_ADDRESS = re.compile(rb"""\s*<[^>]*?\sr\s*=\s*["'][A-Za-z]+(\d+)""")
_LEAF = re.compile(rf"<([^\s/>]+)({_ATTRIBUTES})/?>([^<]*)")
_CELL = re.compile(
    rf"""\s*+<({_PREFIX})c(?:\ r="([A-Z]++)\d++")?({_ATTRIBUTES})(?:/>|>
        \s*+(<{_PREFIX}f{_ATTRIBUTES}{_TEXT_AND_END})?+
        \s*+((?:<{_PREFIX}v{_ATTRIBUTES}{_TEXT_AND_END})?+\s*+(?:<({_PREFIX})is{_ATTRIBUTES}(?:/>|>.*?</\6is\s*>))?+)
        (.*?)</\1c\s*>)
    |(.+)""",
    re.VERBOSE | re.DOTALL,
)

_parse_column_cached = cache(parse_column_letters)

# A cell's namespace prefix, its attributes except `r`, and the markup of its formula, its value and its extensions.
type Cell = tuple[str, str, str, str, str]


@lru_cache(4096)
def _get_attribute(attributes: str, name: str) -> str | None:
    return next((html.unescape(quoted[1:-1]) for key, quoted in _ATTRIBUTE.findall(attributes) if key == name), None)


@lru_cache(4096)
def remove_attributes(attributes: str, *names: str) -> str:
    return "".join(f" {key}={quoted}" for key, quoted in _ATTRIBUTE.findall(attributes) if key not in names)


def add_prefix(markup: str, prefix: str) -> str:
    """Add the namespace `prefix`, which ends with its colon, to every tag in `markup`."""
    return markup.replace("<", "<" + prefix).replace(f"<{prefix}/", "</" + prefix)


class Leaf(NamedTuple):
    """An element without children."""

    name: str
    attributes: str
    text: str  # escaped

    @staticmethod
    def from_markup(markup: str) -> Leaf:
        return Leaf(*_LEAF.findall(markup)[0])

    def __str__(self) -> str:
        return f"<{self.name}{self.attributes}>{self.text}</{self.name}>"


class _Row(NamedTuple):
    prefix: str
    attributes: str  # except `r`
    cells: bytes


class SheetMarkup:
    """A worksheet part, split into rows. `bytes()` serializes it with the edits."""

    def __init__(self, content: bytes) -> None:
        content = normalize_xml(content)
        if (start_tag := _SHEET_DATA.search(content)) is None:
            raise ValueError("it has no sheetData")
        self._prefix = start_tag[1].decode()
        self._head = content[: start_tag.end(2)] + b">"
        self.rows: dict[int, _Row] = {}
        if start_tag[3]:
            self._tail = b"</%bsheetData>" % start_tag[1] + content[start_tag.end() :]
        else:
            self._tail = content[self._read_rows(content, start_tag.end()) :]

    def _read_rows(self, content: bytes, offset: int) -> int:
        """Fill `self.rows` from `offset` on. Returns the offset after the last row."""
        number = 0
        while row := _ROW.match(content, offset):
            prefix, attributes, cells, offset = row[1], row[3].decode(), b"", row.end()
            if not row[4]:
                end = content.index(b"</%brow" % prefix, offset)
                cells, offset = content[offset:end], content.index(b">", end) + 1
            number = int(row[2] or _get_attribute(attributes, "r") or _infer_row_number(cells) or number + 1)
            previous_cells = self.rows[number].cells if number in self.rows else b""
            self.rows[number] = _Row(prefix.decode(), remove_attributes(attributes, "r"), previous_cells + cells)
        return offset

    @contextmanager
    def edit_row(self, number: int) -> Iterator[tuple[dict[int, Cell], Callable[[int], Cell]]]:
        """Yield the row's cells by column, to be changed in place, and a factory for a column's empty cell."""
        row = self.rows.get(number) or _Row(self._prefix, "", b"")
        cells, extensions = _parse_cells(row.cells.decode())
        yield cells, partial(self._create_cell, row)
        markup = _serialize_cells(str(number), cells) + extensions
        self.rows[number] = _Row(row.prefix, remove_attributes(row.attributes, "spans"), markup.encode())

    def _create_cell(self, row: _Row, column: int) -> Cell:
        """A missing cell has the style of its row or else of its column, but a cell element inherits neither."""
        has_row_style = _get_attribute(row.attributes, "customFormat") in ("1", "true")
        style = int(_get_attribute(row.attributes, "s") or 0) if has_row_style else self._column_styles[column]
        return row.prefix, f' s="{style}"' if style else "", "", "", ""

    @cached_property
    def _column_styles(self) -> np.ndarray:
        """The style index of each column number."""
        styles = np.zeros(MAX_COLUMNS + 1, np.int64)
        for attributes in map(bytes.decode, _COLUMN.findall(self._head)):
            first, last, style = (int(_get_attribute(attributes, name) or 0) for name in ("min", "max", "style"))
            styles[first : last + 1] = style
        return styles

    def remove_dimension(self) -> None:
        """Streaming readers stop at the declared dimension, and a new cell may be outside it."""
        self._head = _DIMENSION.sub(b"", self._head)

    def __bytes__(self) -> bytes:
        chunks = [self._head]
        for number in sorted(self.rows):
            prefix, attributes, cells = self.rows[number]
            chunks += f'<{prefix}row r="{number}"{attributes}>'.encode(), cells, f"</{prefix}row>".encode()
        return b"".join([*chunks, self._tail])


def _infer_row_number(cells: bytes) -> bytes | None:
    """Return the row in the first cell's address: some programs omit `r` from rows."""
    return address[1] if (address := _FIRST_ADDRESS.match(cells)) else None


def _parse_cells(markup: str) -> tuple[dict[int, Cell], str]:
    """Return a row's cells by column, and the markup that follows them."""
    cells: dict[int, Cell] = {}
    column = 0
    for prefix, letters, attributes, formula, value, _, extensions, rest in _CELL.findall(markup):
        if rest:
            return cells, rest
        if not letters:  # `r` is omitted, or is not the first attribute in double quotes
            letters = (_get_attribute(attributes, "r") or "").strip("0123456789$")
            attributes = remove_attributes(attributes, "r")
        column = _parse_column_cached(letters) if letters else column + 1
        cells[column] = prefix, attributes, formula, value, extensions
    return cells, ""


def _serialize_cells(row: str, cells: dict[int, Cell]) -> str:
    elements = [
        f'<{prefix}c r="{format_column_letters(column)}{row}"{attributes}>{formula}{value}{extensions}</{prefix}c>'
        for column, (prefix, attributes, formula, value, extensions) in sorted(cells.items())
    ]
    return "".join(elements)
