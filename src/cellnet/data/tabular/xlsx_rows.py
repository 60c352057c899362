"""Stream the rows of a worksheet. openpyxl reads the constants, and the engine calculates the formulas."""

import datetime
import io
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cellnet.data.tabular.csv_rows import HEAD_ROW_COUNT, Field, Row
from cellnet.data.tabular.dates import convert_datetime
from cellnet.errors import CellnetError, suggest_choice
from cellnet.formula.address import MAX_ROWS, Area
from cellnet.utils import files
from cellnet.xlsx.document import Document

if TYPE_CHECKING:
    from cellnet.engine.book import Book

_BLOCK_ROW_COUNT = 1024


class _WorkbookFile:
    """The content and the engine that the sources of one workbook share."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, files.read_bytes(path)
        self._document = Document(self._content, str(path))  # validates the file format and the size limits

    @cached_property
    def engine(self) -> Book:
        from cellnet.engine.book import Book

        return Book(self._document, seed=0)

    @contextmanager
    def open_workbook(self, data_only: bool) -> Iterator[Any]:
        """Yield a read-only openpyxl workbook. With `data_only`, formula cells contain their stored values."""
        import openpyxl

        try:
            with warnings.catch_warnings(action="ignore"):  # about features that openpyxl does not support
                book = openpyxl.load_workbook(io.BytesIO(self._content), read_only=True, data_only=data_only)
            with closing(book):
                yield book
        except CellnetError:
            raise
        except Exception as error:  # openpyxl raises arbitrary exception types
            raise CellnetError(f"{self.path} is damaged: {error!s:.200}") from None


class XlsxSource:
    """One worksheet. `encoding` and `delimiter` are the defaults for a CSV file that is derived from it."""

    encoding, delimiter = "utf-8-sig", ","

    def __init__(self, file: _WorkbookFile, sheet_name: str) -> None:
        self._file, self.path, self.sheet_name, self.fraction_read = file, file.path, sheet_name, 0.0
        # By column index: the last row whose formula cannot be calculated, and the cause.
        self.formula_errors: dict[int, tuple[int, str]] = {}

    def read_head(self) -> list[Row]:
        return list(islice(self.read_rows(), HEAD_ROW_COUNT))

    def read_rows(self) -> Iterator[Row]:
        """Yield every row. An unsupported formula yields its stored value, and is recorded in `formula_errors`."""
        from openpyxl.utils import range_boundaries

        sheet, open_workbook = self.sheet_name, self._file.open_workbook
        blocks: dict[Area, list[Any] | None] = {}
        array_ends: dict[int, int] = {}  # by column: the last row of the latest array formula
        with open_workbook(data_only=True) as values, open_workbook(data_only=False) as formulas:
            row_count = values[sheet].max_row or 1
            for book in values, formulas:
                book[sheet].reset_dimensions()  # some programs record a wrong size
            rows = zip_longest(values[sheet].rows, formulas[sheet].rows)
            for line, (value_cells, formula_cells) in enumerate(rows, 1):
                fields = [_to_field(cell.value) for cell in value_cells]
                formula_columns = [column for column, cell in enumerate(formula_cells, 1) if cell.data_type == "f"]
                for column in formula_columns:
                    if reference := getattr(formula_cells[column - 1].value, "ref", None):
                        _, _, right, bottom = range_boundaries(reference)
                        array_ends |= dict.fromkeys(range(column, (right or column) + 1), bottom or line)
                for column in {*formula_columns, *(column for column, end in array_ends.items() if line <= end)}:
                    fields += [""] * (column - len(fields))
                    try:
                        value = self._calculate_cell(Area(sheet, line, column, line, column), blocks)
                    except CellnetError as error:
                        failure = line, error.message
                        self.formula_errors[column - 1] = max(failure, self.formula_errors.get(column - 1, failure))
                        continue
                    number_format = formula_cells[column - 1].number_format if column <= len(formula_cells) else None
                    fields[column - 1] = _to_field(_apply_date_format(value, number_format, values.epoch))
                self.fraction_read = min(line / row_count, 1)
                yield Row(line, fields)

    def _calculate_cell(self, cell: Area, blocks: dict[Area, list[Any] | None]) -> Any:
        """Return the value of `cell`. `blocks` caches ranges of rows, since each engine request has a fixed cost."""
        offset = (cell.top - 1) % _BLOCK_ROW_COUNT
        block = cell._replace(top=cell.top - offset, bottom=min(cell.top - offset + _BLOCK_ROW_COUNT - 1, MAX_ROWS))
        if block not in blocks:
            blocks[block] = None
            with suppress(CellnetError):
                blocks[block] = np.ravel(self._file.engine.get(block)).tolist()
        values = blocks[block]
        return self._file.engine.get(cell) if values is None else values[offset]


def open_xlsx_sources(path: Path) -> list[XlsxSource]:
    """Return a source for each visible sheet, or only for the sheet that a path such as `book.xlsx#Sheet` names."""
    suffix, _, requested = path.suffix.partition("#")
    file = _WorkbookFile(path.with_suffix(suffix))
    with file.open_workbook(data_only=True) as book:
        visible_names = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        names = [name for name in book.sheetnames if name.lower() == requested.lower()] if requested else visible_names
    if not names:
        raise CellnetError(f"{file.path} has no sheet `{requested}`", suggest_choice(requested, visible_names))
    return [XlsxSource(file, name) for name in names]


def _apply_date_format(value: object, number_format: str | None, epoch: datetime.datetime) -> object:
    """Convert a calculated number as openpyxl converts a constant that has the same `number_format`."""
    from openpyxl.styles.numbers import is_date_format, is_timedelta_format
    from openpyxl.utils.datetime import from_excel

    if isinstance(value, float) and number_format and is_date_format(number_format):
        with suppress(OverflowError, ValueError):
            return from_excel(value, epoch, is_timedelta_format(number_format))
    return value


def _to_field(value: object) -> Field:
    """Convert a cell value. Dates become ISO text, so that they stay readable in a scored file."""
    if isinstance(value, int | float):
        return value if isinstance(value, bool) else float(value)
    if isinstance(value, datetime.timedelta):
        return convert_datetime(value)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
