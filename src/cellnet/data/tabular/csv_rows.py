"""Stream the rows of a delimited text file with the csv module."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from cellnet.data.tabular.encoding import detect_encoding
from cellnet.errors import CellnetError
from cellnet.utils.files import translate_read_errors

_DELIMITERS = "\t;|, "  # in order of preference: a semicolon-delimited file may contain decimal commas
HEAD_ROW_COUNT = 200
_SAVE_AS_UTF8_HINT = 'in Excel, save it as "CSV UTF-8"'

type Field = str | float | bool  # numbers and booleans occur only in workbooks


class Row(NamedTuple):
    line: int
    fields: list[Any]


class CsvSource:
    """A text file, split at one delimiter."""

    def __init__(self, path: Path, encoding: str, delimiter: str) -> None:
        self.path, self.encoding, self.delimiter, self.fraction_read = path, encoding, delimiter, 0.0

    @contextmanager
    def _open_file(self) -> Iterator[TextIO]:
        try:
            with translate_read_errors(self.path), self.path.open(encoding=self.encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise CellnetError(f"{self.path} is not valid {self.encoding} text", _SAVE_AS_UTF8_HINT) from None

    def read_head(self) -> list[Row]:
        """Return the rows of the first HEAD_ROW_COUNT lines, or [] if `delimiter` cannot split them."""
        with self._open_file() as file:
            lines = [file.readline(2**20) for _ in range(HEAD_ROW_COUNT)]
        try:
            return list(_iterate_rows(csv.reader(filter(None, lines), delimiter=self.delimiter, skipinitialspace=True)))
        except csv.Error:  # a field exceeds the size limit, so the file has another delimiter
            return []

    def read_rows(self) -> Iterator[Row]:
        """Yield every row, and update `fraction_read`."""
        with self._open_file() as file:
            # Without `strict`, an unclosed quotation mark would merge all later rows into one field.
            reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            size, line = max(self.path.stat().st_size, 1), 0
            try:
                for row in _iterate_rows(reader):
                    if (line := row.line) % 1024 == 0:
                        self.fraction_read = file.buffer.tell() / size
                    yield row
            except csv.Error as error:
                raise CellnetError(f"{self.path}:{line + 1}: the quotation marks are unbalanced ({error})") from None


def open_csv_sources(path: Path) -> list[CsvSource]:
    """Detect the encoding of `path`, and return a source for each candidate delimiter."""
    with translate_read_errors(path), path.open("rb") as file:
        encoding = detect_encoding(file)
    if encoding is None:
        raise CellnetError(f"{path} is not a text file", _SAVE_AS_UTF8_HINT)
    return [CsvSource(path, encoding, delimiter) for delimiter in _DELIMITERS]


def _iterate_rows(reader: Any) -> Iterator[Row]:
    """Yield the rows of a csv reader, without Excel's `sep=` directive and Markdown code fences."""
    for fields in reader:
        is_directive = reader.line_num == 1 and re.fullmatch("sep=.?", "".join(fields))
        is_code_fence = len(fields) == 1 and fields[0].startswith("```")
        if not (is_directive or is_code_fence):
            yield Row(reader.line_num, fields)
