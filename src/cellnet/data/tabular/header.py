"""Locate a table's header, and match its columns by name or by position."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from cellnet.data.tabular.csv_rows import CsvSource, Field, Row
from cellnet.data.tabular.dates import parse_date
from cellnet.data.tabular.numerals import is_missing, is_numeral, parse_boolean
from cellnet.data.tabular.xlsx_rows import XlsxSource
from cellnet.errors import CellnetError, format_names, suggest_choice
from cellnet.nn.labels import format_label, normalize_text

_TARGET_COLUMN_NAMES = {"label", "class", "target", "answer"}
_MAX_PREAMBLE_ROWS = 20
_POSITION = re.compile(r"\d{1,9}(·\d{1,9})+")

type RowSource = CsvSource | XlsxSource


def normalize_column_name(name: Field) -> str:
    """Return the key by which headers match: without case, spacing, and the leading ' that marks text."""
    return re.sub(r"[\s_]+", " ", normalize_text(name).casefold().removeprefix("'")).strip()


def find_columns(names: Sequence[str], header: Sequence[Field], location: object) -> list[int]:
    """Return the index in `header` of each of `names`, preferring exact matches. Errors start with `location`."""
    exact_names = list(map(format_label, header))
    normalized_names = list(map(normalize_column_name, header))
    indices = []
    for name in names:
        keys, key = (exact_names, name) if name in exact_names else (normalized_names, normalize_column_name(name))
        if keys.count(key) > 1:
            raise CellnetError(f"{location} has several columns `{name}`", "rename all but one")
        indices.append(keys.index(key) if key in keys else None)
    if missing_names := [name for name, index in zip(names, indices, strict=True) if index is None]:
        unused_names = [name for index, name in enumerate(exact_names) if name and index not in indices]
        hint = suggest_choice(missing_names[0], unused_names) if unused_names else None
        raise CellnetError(f"{location} has no column {format_names(missing_names, max_count=10)}", hint)
    if len(set(indices)) < len(indices):
        raise CellnetError(f"{location} has one column for two names that differ only in case or spacing")
    return [index for index in indices if index is not None]


def find_numbered_inputs(header: list[str], size: int) -> list[int]:
    """Return the indices of the columns x1 to x`size`, or [] unless the header numbers exactly those.

    The elements of an image or a sequence may also be numbered along each axis, as on the scoring sheet: 1·1, 1·2.
    """
    positions = {
        tuple(map(int, name.split("·"))): index for index, name in enumerate(header) if _POSITION.fullmatch(name)
    }
    if len(positions) == size:
        return [positions[position] for position in sorted(positions)]
    indices = {name.lower(): index for index, name in enumerate(header)}
    names = [f"x{number}" for number in range(1, size + 1)]
    is_numbered = all(name in indices for name in names) and not {"x0", f"x{size + 1}"} & indices.keys()
    return [indices[name] for name in names] if is_numbered else []


def split_input_target_columns(
    path: Path, header: list[str], columns: list[int], input_size: int, output_size: int
) -> tuple[list[int], list[int]]:
    """Split `columns` into inputs and targets: by the names x1, x2, ... and `label`, or else in that order."""
    by_name = {header[column].lower(): column for column in columns}
    named_targets = [column for name, column in by_name.items() if name in _TARGET_COLUMN_NAMES]
    named_targets = named_targets if len(named_targets) == 1 else []
    other_columns = [column for column in columns if column not in named_targets]
    numbered_inputs = find_numbered_inputs(header, input_size)
    inputs = numbered_inputs or other_columns[:input_size]
    remaining = sorted(set(other_columns) - set(inputs))
    has_surplus = (remaining and not numbered_inputs) if named_targets else len(remaining) not in (0, 1, output_size)
    if len(inputs) < input_size or has_surplus:
        raise CellnetError(
            f"{path} has {len(columns)} columns, but the network needs {input_size} for its input and then the target",
            "remove the other columns, or name these x1, x2, ... and label",
        )
    return inputs, named_targets or remaining


def find_named_header(sources: Sequence[RowSource], names: Sequence[str]) -> tuple[RowSource, Row]:
    """Return the source and the row that contain the most of `names`. Ties go to the row with the most fields."""
    expected_names = set(map(normalize_column_name, names))

    def score_row(row: Row) -> tuple[int, int]:
        matched_names = expected_names.intersection(map(normalize_column_name, row.fields))
        return len(matched_names), sum(field != "" for field in row.fields)

    candidates = (source for source in sources if source.delimiter != " ")
    best_rows = {source: max(source.read_head(), key=score_row, default=Row(0, [])) for source in candidates}
    source, header = max(best_rows.items(), key=lambda item: score_row(item[1]))
    name_count, field_count = score_row(header)
    if not field_count:
        raise CellnetError(f"{source.path} is empty")
    if not name_count:
        hint = suggest_choice(names[0], map(format_label, header.fields))
        raise CellnetError(f"{source.path} has no header with a column `{names[0]}`", hint)
    _require_single_sheet([other for other, row in best_rows.items() if score_row(row)[0] == len(expected_names)])
    return source, header


def find_numeric_source(sources: Sequence[RowSource]) -> RowSource:
    """Return the source with the most rows that have the same number of fields, some of them numbers."""

    def count_regular_rows(source: RowSource) -> int:
        rows = [_to_text(row) for row in source.read_head() if len(row.fields) > 1]
        rows = [
            row for row in rows if any(map(_is_number, row.fields)) or (source.delimiter != " " and _has_dates(row))
        ]
        return max(Counter(len(row.fields) for row in rows).values(), default=0)

    scores = {source: count_regular_rows(source) for source in sources}
    _require_single_sheet([source for source in sources if scores[source]])
    return max(sources, key=lambda source: scores[source])


def _require_single_sheet(candidates: Sequence[RowSource]) -> None:
    """Raise if several sheets qualify. Between delimiters, the order of preference decides."""
    if len(names := [source.sheet_name for source in candidates if isinstance(source, XlsxSource)]) > 1:
        path = candidates[0].path
        hint = f'name one, as in "{path}#{names[0]}"'
        raise CellnetError(f"the table may be on any of the sheets {', '.join(names)} of {path}", hint)


def find_positional_header(head: Sequence[Row]) -> Row | None:
    """Return the line above the data, with a name or "" for each column. None if no row has values.

    Titles and headers are the leading rows without numbers. A title with a number needs a header below it.
    """
    rows = [row for row in map(_to_text, head) if any(row.fields) and not is_comment(row)]
    has_values = _has_values if any(map(_has_values, rows)) else _has_dates  # above numbers, dates are names
    start = next((index for index, row in enumerate(rows) if has_values(row)), len(rows))
    for index, row in enumerate(rows[:_MAX_PREAMBLE_ROWS]):
        if not has_values(row) and all(_is_title(above, row, has_values) for above in rows[:index]):
            start = max(start, index + 1)
    if start == len(rows):
        return None
    names = max(reversed(rows[:start]), key=_count_role_names).fields if start else []
    width = max(len(row.fields) for row in rows[start:])
    return Row(rows[start].line - 1, names + [""] * (width - len(names)))


def is_grid_row(row: Row) -> bool:
    return len(row.fields) > 1 and not _has_text(_to_text(row))


def is_comment(row: Row) -> bool:
    """Return whether `row` is a `#` comment. A data row that starts with an error such as #DIV/0! is not."""
    first = format_label(row.fields[0]).strip() if row.fields else ""
    return first.startswith("#") and (first.partition(" ")[0] == "#" or not _has_values(_to_text(row)))


def _count_role_names(row: Row) -> int:
    """Count the input and target names, which distinguish the header from a row of units below it."""
    return sum(name.lower() in _TARGET_COLUMN_NAMES or bool(re.fullmatch(r"[xX]\d+", name)) for name in row.fields)


def _to_text(row: Row) -> Row:
    return Row(row.line, [format_label(field).strip() for field in row.fields])


def _is_number(field: str) -> bool:
    return is_numeral(field) or parse_boolean(field) is not None


def _has_text(row: Row) -> bool:
    return not all(_is_number(field) for field in row.fields if field)


def _has_dates(row: Row) -> bool:
    return any(map(parse_date, row.fields))


def _has_values(row: Row) -> bool:
    return any(_is_number(field) or (field and is_missing(field, is_numeric=False)) for field in row.fields)


def _is_title(row: Row, header: Row, has_values: Callable[[Row], bool]) -> bool:
    return not has_values(row) or (_has_text(row) and sum(map(bool, row.fields)) < sum(map(bool, header.fields)))
