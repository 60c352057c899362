"""The effect of `set` on the header row and the totals row of a table."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cellnet.engine.coercion import to_texts
from cellnet.engine.storage.values import Values, select_values
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.xlsx.document import Document, TableEntry
from cellnet.xlsx.package import pack_parts

MAX_COLUMN_NAME_LENGTH = 255

_INVALID_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def apply_table_edits(document: Document, area: Area, values: Values) -> tuple[Document, Values]:
    """Return the document with its tables updated, and `values` with each header converted to text, as in Excel.

    The returned document is `document` itself if no table changes.
    """
    for table in document.tables:
        if table.area.sheet.lower() != area.sheet.lower():
            continue
        header_indices = _find_value_indices(area, table, table.area.top) if table.header_row_count else {}
        totals_indices = _find_value_indices(area, table, table.area.bottom) if table.totals_row_count else {}
        if not (header_indices or totals_indices):
            continue
        from cellnet.xlsx.tables import rename_columns, replace_totals

        parts, column_names = document.package.read_parts(), list(table.columns)
        is_header, header_texts = np.zeros(area.size, bool), np.full(area.size, "", object)
        for column_index, index in header_indices.items():
            name = _convert_to_column_name(values[index : index + 1], area.get_cell(index), table)
            is_header[index], header_texts[index], column_names[column_index] = True, name, name
        values = select_values(is_header, Values.from_data(header_texts), values)
        if column_names != table.columns:
            _check_unique_names(column_names, area, table)
            rename_columns(document, parts, table, column_names)
        if totals_indices:
            replace_totals(parts, table, {key: values[i : i + 1].item() for key, i in totals_indices.items()})
        if column_names != table.columns or totals_indices:
            document = Document(pack_parts(parts), document.name)
    return document, values


def _find_value_indices(area: Area, table: TableEntry, row: int) -> dict[int, int]:
    """Map each column index of `table` whose cell in `row` is in `area` to that cell's index in `area`."""
    if not area.top <= row <= area.bottom:
        return {}
    left = table.area.left
    columns = range(max(area.left, left), min(area.right + 1, left + len(table.columns)))
    return {column - left: (row - area.top) * area.shape[1] + column - area.left for column in columns}


def _convert_to_column_name(value: Values, cell: Area, table: TableEntry) -> str:
    (name,), errors = to_texts(value)
    if errors is not None or not 0 < len(name) <= MAX_COLUMN_NAME_LENGTH or _INVALID_CHARACTER.search(name):
        raise CellnetError(
            f"cannot set {cell} to {value.item()!r:.40}: it is a header cell of the table {table.name}",
            f"a column name has 1 to {MAX_COLUMN_NAME_LENGTH} characters and no control characters",
        )
    return str(name)


def _check_unique_names(column_names: Sequence[str], area: Area, table: TableEntry) -> None:
    counts = Counter(name.lower() for name in column_names)
    for old_name, new_name in zip(table.columns, column_names, strict=True):
        if new_name != old_name and counts[new_name.lower()] > 1:
            raise CellnetError(
                f"cannot set {area}: the table {table.name} would have two columns named `{new_name}`",
                "column names must differ in more than case; to swap names, set the header cells as one range",
            )
