"""Read the records of a CSV file or a worksheet in chunks, and parse them into cell values."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from cellnet.data.tabular import header as headers
from cellnet.data.tabular.csv_rows import Field, Row, open_csv_sources
from cellnet.data.tabular.numerals import DASHES, is_numeral
from cellnet.data.tabular.parsing import Chunk, FieldParser
from cellnet.data.tabular.xlsx_rows import XlsxSource, open_xlsx_sources
from cellnet.errors import CellnetError
from cellnet.nn.labels import Label, format_label, normalize_text

__all__ = ["Chunk", "TableReader"]

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_CHUNK_FIELDS = 200_000
_TOTAL_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt(ergebnis|summe)?|合計|総計|計):?", re.I)
_UNIT = re.compile(r"\(\D.*\)|\[.*\]|%")


class TableReader:
    """Reads the rows below `header` that satisfy `is_record`: by default, those that are not blank."""

    def __init__(self, source: headers.RowSource, header: Row, is_record: Callable[[Row], bool] | None = None) -> None:
        self.source, self.path, self.delimiter, self._header_row = source, source.path, source.delimiter, header
        self._is_record = is_record or _has_content
        self.header = list(map(normalize_text, header.fields))
        # Like a tab-delimited file, a worksheet gives no evidence about the decimal mark in its text cells.
        delimiter = "\t" if isinstance(source, XlsxSource) else source.delimiter
        self._parser = FieldParser(delimiter, self.read_chunks, self.make_error)
        self._cached_chunk: Chunk | None = None

    @staticmethod
    def open_named(path: Path, names: Sequence[str]) -> TableReader:
        """Open a table whose header has the column `names`."""
        return TableReader(*headers.find_named_header(_open_sources(path), names))

    @staticmethod
    def open_positional(path: Path, grid_shape: tuple[int, int] | None = None) -> TableReader:
        """Open a table of numbers, with or without a header. If it has `grid_shape`, its blank rows are records."""
        source = headers.find_numeric_source(_open_sources(path))
        if grid_shape:
            rows = list(islice(filter(headers.is_grid_row, source.read_rows()), grid_shape[0] + 1))
            if (len(rows), max((len(row.fields) for row in rows), default=0)) == grid_shape:
                return TableReader(source, Row(0, [""] * grid_shape[1]), headers.is_grid_row)
        if (header := headers.find_positional_header(source.read_head())) is None:
            raise CellnetError(f"{path} holds no rows of numbers")
        return TableReader(source, header, lambda row: _has_content(row) and not headers.is_comment(row))

    @property
    def decimal_mark(self) -> str:
        return self._parser.decimal_mark

    def find_columns(self, names: Sequence[str]) -> list[int]:
        """Return the index of each of `names` in the header. Raise if one is absent or ambiguous."""
        return headers.find_columns(names, self.header, f"{self.path}:{self._header_row.line}: the header")

    def find_data_columns(self, chunk: Chunk) -> list[int]:
        """Return the column indices without the empty margins. A named column on the left is not a margin."""
        nonempty = [index for index, fields in enumerate(chunk.columns) if not _is_blank(fields)]
        named = [index for index, name in enumerate(self.header) if name]
        is_title = len(named) == 1
        return list(range(min(nonempty if is_title else nonempty + named, default=0), max(nonempty, default=-1) + 1))

    def make_error(self, line: int, column: int, problem: str, hint: str | None = None) -> CellnetError:
        """Return an error that names the file, the line and the column with the 0-based index `column`."""
        name = f" ({self.header[column]})" if self.header[column] else ""
        return CellnetError(f"{self.path}:{line}: column {column + 1}{name} {problem}", hint)

    def read_all(self) -> Chunk:
        """Return all records as one chunk."""
        if not (rows := list(self._read_records())):
            raise CellnetError(f"{self.path} has no rows below its header")
        chunk = self._cached_chunk = self._to_chunk(rows)
        self._parser.infer_styles(chunk, range(len(self.header)))
        return chunk

    def read_chunks(self) -> Iterator[Chunk]:
        """Stream the records in chunks of bounded size, or reuse the result of `read_all`."""
        return iter([self._cached_chunk]) if self._cached_chunk else self._batch_rows(self._read_records())

    def _batch_rows(self, rows: Iterator[Row]) -> Iterator[Chunk]:
        while batch := list(islice(rows, max(1, _CHUNK_FIELDS // len(self.header)))):
            yield self._to_chunk(batch)

    def _to_chunk(self, rows: list[Row]) -> Chunk:
        width = len(self.header)
        records = [row.fields if len(row.fields) == width else self._resize_row(row) for row in rows]
        return Chunk([row.line for row in rows], list(zip(*records, strict=True)))

    def _resize_row(self, row: Row) -> list[Field]:
        width = len(self.header)
        if not _is_blank(row.fields[width:]):
            raise CellnetError(
                f"{self.path}:{row.line}: this row has {len(row.fields)} fields, but the header has {width}",
                "a value that contains the delimiter needs quotation marks around it",
            )
        return row.fields[:width] + [""] * (width - len(row.fields))

    def _read_body(self) -> Iterator[Row]:
        """Yield the rows below the header, except for repeats of it."""
        header_line, names, is_record = self._header_row.line, self._header_row.fields, self._is_record
        repeated_header = names if any(names) else None
        rows = self.source.read_rows()
        return (row for row in rows if row.line > header_line and is_record(row) and row.fields != repeated_header)

    def _read_records(self) -> Iterator[Row]:
        """Yield the records, without a row of units at the top or of totals at the bottom."""
        rows = self._read_body()
        previous = next(rows, None)
        if previous and sum(map(bool, self.header)) > 1 and _is_units_row(previous):
            previous = next(rows, None)
        if previous is None:
            return
        for row in rows:
            yield previous
            previous = row
        if not self._is_totals_row(previous):
            yield previous

    def _is_totals_row(self, last_row: Row) -> bool:
        """Return whether `last_row` has a total's label and a column's sum. A category may be named "Total" too."""
        if not any(_TOTAL_LABEL.fullmatch(format_label(field).strip()) for field in last_row.fields):
            return False

        def read_chunks() -> Iterator[Chunk]:
            return self._batch_rows(self._read_body())

        parser = FieldParser(self.delimiter, read_chunks, self.make_error)
        for column, field in enumerate(last_row.fields[: len(self.header)]):
            if is_numeral(format_label(field)):
                with suppress(CellnetError):  # an ambiguous number in a column that may not be used
                    total, last_value, count = 0.0, 0.0, 0
                    for chunk in read_chunks():
                        numbers = [n for n in parser.parse_numbers(chunk, column).tolist() if isinstance(n, float)]
                        total, count = total + sum(numbers), count + len(numbers)
                        last_value = numbers[-1] if numbers else 0.0
                    if count > 2 and last_value and math.isclose(total, 2 * last_value, rel_tol=1e-4):
                        return True
        return False

    def read_columns(
        self, indices: Sequence[int], categories: Sequence[Sequence[Label]]
    ) -> Iterator[tuple[Chunk, list[np.ndarray]]]:
        """Yield each chunk with its parsed columns `indices`. `categories` has one entry for each index."""
        columns = list(zip(indices, categories, strict=True))
        for chunk in self.read_chunks():
            self._parser.infer_styles(chunk, [index for index, labels in columns if not labels])
            yield chunk, [self.parse_column(chunk, index, labels) for index, labels in columns]

    def parse_column(self, chunk: Chunk, column: int, categories: Sequence[Label]) -> np.ndarray:
        """Parse `column` as categories, or as numbers if `categories` is empty. Returns shape (row_count,)."""
        return self.parse_categories(chunk, column, categories) if categories else self.parse_numbers(chunk, column)

    def parse_numbers(self, chunk: Chunk, column: int) -> np.ndarray:
        """Return floats if all fields are numbers; otherwise objects, with None if missing and text if invalid."""
        self.check_formulas(column)
        return self._parser.parse_numbers(chunk, column)

    def parse_categories(self, chunk: Chunk, column: int, categories: Sequence[Label]) -> np.ndarray:
        """Return an object array: each field's entry in `categories`, None if missing, or the field if unknown."""
        self.check_formulas(column)
        return self._parser.parse_categories(chunk, column, categories)

    def list_categories(self, chunk: Chunk, column: int) -> list[Label]:
        """Return the sorted distinct values: booleans or numbers if all are, and text otherwise."""
        self.check_formulas(column)
        return self._parser.list_categories(chunk, column)

    def read_matrix(self, chunk: Chunk, columns: Sequence[int], blank: float | None = None) -> np.ndarray:
        """Return floats of shape (row_count, len(columns)). An empty field is `blank`, or an error if that is None."""
        matrix = np.empty((len(chunk.lines), len(columns)))
        for index, column in enumerate(columns):
            numbers = self.parse_numbers(chunk, column)
            for row, value in enumerate(numbers.tolist() if numbers.dtype == object else ()):
                if not isinstance(value, float):
                    if (text := format_label(chunk.columns[column][row]).strip()) or blank is None:
                        problem = f"holds `{text:.40}`, which is not a number" if text else "is empty"
                        raise self.make_error(chunk.lines[row], column, problem)
                    numbers[row] = blank
            matrix[:, index] = numbers
        return matrix

    def check_formulas(self, column: int) -> None:
        """Raise if `column` has a formula that the engine cannot calculate."""
        if isinstance(self.source, XlsxSource):
            line, cause = self.source.formula_errors.get(column, (0, ""))
            if line > self._header_row.line:
                hint = "copy the column and paste it as values"
                raise self.make_error(line, column, f"has a formula that cannot be calculated: {cause}", hint)


def _open_sources(path: Path) -> Sequence[headers.RowSource]:
    is_workbook = path.suffix.lower().partition("#")[0] in _WORKBOOK_SUFFIXES
    return open_xlsx_sources(path) if is_workbook else open_csv_sources(path)


def _is_blank(fields: Sequence[Field]) -> bool:
    return not any(field.strip() if isinstance(field, str) else True for field in fields)


def _has_content(row: Row) -> bool:
    return not _is_blank(row.fields)


def _is_units_row(row: Row) -> bool:
    texts = [format_label(field).strip() for field in row.fields]
    return all(not text or text in DASHES or (_UNIT.fullmatch(text) and not is_numeral(text)) for text in texts)
