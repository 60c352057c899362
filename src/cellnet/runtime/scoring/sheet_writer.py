"""Put a table onto a workbook's scoring sheet, in place of any records that are there."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from cellnet.data.tabular.reader import Chunk
from cellnet.errors import CellnetError
from cellnet.formula.address import MAX_COLUMNS, Area
from cellnet.nn.signature import LabeledOutput
from cellnet.runtime.scoring.column_mapping import MappedTable
from cellnet.runtime.scoring.summary import ScoringSummary
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.limits import MAX_SCORING_CELLS
from cellnet.xlsx.fill_down import fill_down
from cellnet.xlsx.package import pack_parts

_CSV_HINT = "write a .csv file, which takes any number of rows"
_ROW_NAMES = (names.ROWS_INPUT, names.ROWS_ACTUAL, names.ROWS_PREDICTION, names.ROWS_OUTPUT, names.ROWS_STATUS)


def fill_scoring_sheet(book: Workbook, table: MappedTable) -> Workbook:
    """Return `book` with the rows of `table` on its scoring sheet, or a copy of it with a longer sheet."""
    if not book.has_name(names.ROWS_INPUT):
        raise CellnetError(f"{book.path} has no scoring sheet", f"compile it with --rows, or {_CSV_HINT}")
    reader = table.reader
    width = book.get_area(names.ROWS_OTHER).left + len(reader.header)
    max_rows = max(book.get_area(names.ROWS_INPUT).shape[0], MAX_SCORING_CELLS // width)
    chunks, inputs, row_count = [], [], 0
    for chunk, columns in table.read_chunks():
        chunks.append(chunk)
        inputs.append(columns)
        if (row_count := row_count + len(chunk.lines)) > max_rows:
            raise CellnetError(f"{reader.path} has more rows than the {max_rows:,} that a sheet can score", _CSV_HINT)
    book = _extend_scoring_sheet(book, row_count)
    book.set(*book.build_scoring_header())  # a table that was pasted earlier may have replaced it
    _write_columns(book, book.get_area(names.ROWS_INPUT), [chain(*parts) for parts in zip(*inputs, strict=True)])
    target_indices = []
    if book.has_name(names.ROWS_ACTUAL):
        output = book.signature.output if book.signature else None
        labels = output.labels if isinstance(output, LabeledOutput) else ()
        target_indices = table.target_indices if len(table.target_indices) == 1 else []
        targets = [chain(*(reader.parse_column(chunk, index, labels) for chunk in chunks)) for index in target_indices]
        _write_columns(book, book.get_area(names.ROWS_ACTUAL), targets)
    other_indices = sorted(set(range(len(reader.header))).difference(table.input_indices, target_indices))
    _write_other_columns(book, table, chunks, other_indices)
    return book


def summarize_scoring_sheet(book: Workbook) -> ScoringSummary:
    area, statuses = book.get_area(names.ROWS_OUTPUT), book.get_flat(names.ROWS_STATUS)
    used_rows = [row for row, status in enumerate(statuses) if status != ""]
    is_refused = np.array(book.get_flat(area._replace(right=area.left)), object)[used_rows] == ""
    line_numbers = [area.top + row for row in used_rows]
    return ScoringSummary().add_rows(line_numbers, is_refused, [statuses[row] for row in used_rows])


def _extend_scoring_sheet(book: Workbook, row_count: int) -> Workbook:
    area = book.get_area(names.ROWS_INPUT)
    if row_count <= area.shape[0]:
        return book
    if (parts := fill_down(book.document, area.sheet, area.bottom, area.top + row_count - 1, _ROW_NAMES)) is None:
        raise CellnetError(
            f"there are {row_count:,} rows, but the scoring sheet of {book.path} has {area.shape[0]:,}, "
            "and has been saved in a form that cellnet cannot lengthen",
            f"compile it again with --rows {row_count}, or {_CSV_HINT}",
        )
    return Workbook(book.path, content=pack_parts(parts))


def _write_columns(book: Workbook, area: Area, columns: Sequence[Iterable[Any]]) -> None:
    """Write `columns` from the top left corner of `area`, and clear the rest of it."""
    cells = np.full(area.shape, None, object)
    for index, values in enumerate(map(list, columns)):
        cells[: len(values), index] = values
    book.set(area, cells)


def _write_other_columns(book: Workbook, table: MappedTable, chunks: list[Chunk], indices: list[int]) -> None:
    """Write the columns that the model does not use to the right of the working columns, over any earlier ones."""
    corner = book.get_area(names.ROWS_OTHER)
    if corner.left + len(indices) > MAX_COLUMNS:
        raise CellnetError(f"{table.reader.path} has more columns than fit beside the scoring sheet's", _CSV_HINT)
    previous_count = sum(title is not None for title in book.get_flat(corner._replace(right=MAX_COLUMNS)))
    if width := max(len(indices), previous_count):
        columns = []
        for index in indices:
            fields = chain(*(chunk.columns[index] for chunk in chunks))
            columns.append([table.reader.header[index] or f"column {index + 1}", *map(_to_cell_value, fields)])
        area = corner._replace(right=corner.left + width - 1, bottom=book.get_area(names.ROWS_INPUT).bottom)
        _write_columns(book, area, columns)


def _to_cell_value(field: Any) -> Any:
    """A field becomes a number only if that loses nothing, so that 007 and long account numbers stay text."""
    if isinstance(field, str) and re.fullmatch(r"-?(0|[1-9]\d{0,14})", field):
        return float(field)
    return None if field == "" else field
