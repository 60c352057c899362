"""Write a table out again with its results, a chunk at a time, in the table's own dialect."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.data.tabular.header import normalize_column_name
from cellnet.data.tabular.numerals import DASHES, is_numeral
from cellnet.data.tabular.reader import TableReader
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.nn.labels import format_label
from cellnet.nn.signature import ImageInput, LabeledOutput
from cellnet.runtime.columns import to_sweep_inputs
from cellnet.runtime.predictions import get_input_statuses, get_result_areas
from cellnet.runtime.scoring.column_mapping import MappedTable
from cellnet.runtime.scoring.summary import ScoringSummary
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.status import InputStatus
from cellnet.utils import files
from cellnet.utils.numbers import format_number
from cellnet.utils.reporting import ProgressCallback

# A spreadsheet would calculate a field with such a prefix, unless an apostrophe comes first.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_IN_JOINED_FIELDS = re.compile(r"\0 *(?:[=+@\t\r]|-(?!\d+(?:[.,]\d+)?(?:\0|\Z)))")
_OK = "OK"


class _ResultColumns(NamedTuple):
    area: Area
    titles: list[str]  # of the last cells of the area


def write_scored_csv(
    book: Workbook,
    engine: Engine,
    table: MappedTable,
    path: Path,
    *,
    input_area: Area,
    requested: Mapping[str, Area],
    progress: ProgressCallback,
) -> ScoringSummary:
    """Write each row of `table` with its prediction, its outputs, the `requested` cells and its status."""
    reader, summary = table.reader, ScoringSummary()
    result_areas = get_result_areas(book)
    groups = _list_result_columns(book, result_areas, requested)
    areas = list(dict.fromkeys([*result_areas.values(), *requested.values()]))
    header = _extend_header(reader.header, [*(title for group in groups for title in group.titles), "status"])
    next(table.read_chunks(), None)  # the first chunk determines the decimal mark
    decimal_mark = reader.decimal_mark
    with files.open_atomic(path) as binary:
        file = io.TextIOWrapper(binary, _choose_encoding(book, reader, header), newline="")
        writer = csv.writer(file, delimiter=_choose_delimiter(reader, path))
        writer.writerow(_format_column(header, "."))
        for chunk, input_columns in table.read_chunks():
            row_count, inputs = len(chunk.lines), to_sweep_inputs(input_area, input_columns)
            if not summary.row_count:
                book.warn_of_raw_pixels(inputs.get(input_area))
            inputs |= book.clear_sample_picker(row_count)
            values = dict(zip(areas, engine.sweep_many(inputs, areas), strict=True))
            results = {name: values[area] for name, area in result_areas.items()}
            statuses, is_refused = _get_statuses(book, table, input_columns, results)
            columns: list[Sequence[Any]] = [*chunk.columns]
            for area, titles in groups:
                cells = values[area].reshape(row_count, -1).T[-len(titles) :]
                columns += (np.where(is_refused, np.array(None), cells) if is_refused.any() else cells).tolist()
            fields = (_format_column(column, decimal_mark) for column in [*columns, statuses])
            writer.writerows(zip(*fields, strict=True))
            summary = summary.add_rows(chunk.lines, is_refused, statuses)
            progress(round(100 * reader.source.fraction_read), 100, f"{summary.row_count:,} rows")
        file.detach()
    return summary


def _choose_delimiter(reader: TableReader, path: Path) -> str:
    """Keep the delimiter of the input, unless it has none or it is one that Excel does not expect in a .csv file."""
    if path.suffix.lower() == ".tsv":
        return "\t"
    is_other_format = reader.delimiter == "\t" and reader.path.suffix.lower() != ".csv"
    if len(reader.header) == 1 or reader.delimiter == " " or is_other_format:
        return ";" if reader.decimal_mark == "," else ","
    return reader.delimiter


def _choose_encoding(book: Workbook, reader: TableReader, header: list[str]) -> str:
    """Excel reads UTF-8 correctly only after a byte order mark, which is omitted if all known text is ASCII."""
    output = book.signature.output if book.signature else None
    labels = map(format_label, output.labels if isinstance(output, LabeledOutput) else ())
    texts = [*header, *labels, *book.sheet_names]  # the sheet names are in the language of the statuses
    is_ascii = reader.source.encoding == "ascii" and "".join(texts).isascii()
    return "utf-8" if is_ascii else "utf-8-sig"


def _list_result_columns(
    book: Workbook, result_areas: Mapping[str, Area], requested: Mapping[str, Area]
) -> list[_ResultColumns]:
    def number_columns(title: str, area: Area) -> _ResultColumns:
        return _ResultColumns(area, [title] if area.size == 1 else [f"{title} {n + 1}" for n in range(area.size)])

    groups = [
        number_columns(name, area) for name, area in result_areas.items() if name in (names.PREDICTION, names.OUTPUT)
    ]
    if book.signature and len(groups) == 2:
        output, *further_outputs = book.signature.outputs
        if isinstance(output, LabeledOutput):
            area = result_areas.get(names.SCORES, result_areas[names.OUTPUT])
            groups[1] = _ResultColumns(area, [f"score {label}" for label in output.element_names])
        elif output.size == 1:  # it is the prediction
            del groups[1]
        elif output.targets:
            groups[1] = _ResultColumns(groups[1].area, [f"predicted {target}" for target in output.targets])
        groups += [
            number_columns(spec.name, book.get_area(names.get_output_name(spec.name))) for spec in further_outputs
        ]
    if not groups and not requested:
        raise CellnetError(f"{book.path} does not define the name `output`", "say which cells to write with --get")
    return groups + [number_columns(reference, area) for reference, area in requested.items()]


def _extend_header(header: list[str], titles: list[str]) -> list[str]:
    existing = set(map(normalize_column_name, header))
    return [*header, *(f"cellnet {title}" if normalize_column_name(title) in existing else title for title in titles)]


def _get_statuses(
    book: Workbook, table: MappedTable, input_columns: list[np.ndarray], results: Mapping[str, np.ndarray]
) -> tuple[list[str], np.ndarray]:
    """Return the status text of each row, and whether the row is refused."""
    row_count = len(input_columns[0])
    input_statuses = get_input_statuses(book, results, row_count)
    is_refused = np.isin(input_statuses.astype(object), [code for code in InputStatus if code != InputStatus.OK])
    statuses = results[names.STATUS].tolist() if names.STATUS in results else [_OK] * row_count
    if names.STATUS not in results:  # only a table model's form names the column at fault
        allows_blanks = isinstance(book.get_input_spec(), ImageInput)
        for index, column in reversed(list(zip(table.input_indices, input_columns, strict=True))):
            name = table.reader.header[index] or f"column {index + 1}"
            for row, value in enumerate(column.tolist() if column.dtype == object else ()):
                if isinstance(value, str) or (value is None and not allows_blanks):
                    statuses[row] = f"No prediction, {'missing' if value is None else 'not a number'}: {name}"
                    is_refused[row] = True
    for row in np.flatnonzero(is_refused).tolist():
        if statuses[row].startswith(_OK):
            statuses[row] = "No prediction, the row is empty"
    return statuses, is_refused


def _format_column(column: Sequence[Any], decimal_mark: str) -> Sequence[str]:
    try:
        is_plain_text = not _FORMULA_IN_JOINED_FIELDS.search("\0" + "\0".join(column))
    except TypeError:  # not all values are text
        is_plain_text = False
    return column if is_plain_text else [_format_field(value, decimal_mark) for value in column]


def _format_field(value: Any, decimal_mark: str) -> str:
    if isinstance(value, float):
        return format_number(value).replace(".", decimal_mark)
    if not isinstance(value, str):
        return "" if value is None else format_label(value) if isinstance(value, bool) else str(value)
    is_formula = value.lstrip(" ").startswith(_FORMULA_PREFIXES) and not (is_numeral(value) or value.strip() in DASHES)
    return "'" + value if is_formula else value
