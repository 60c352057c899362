"""The Columns sheet: the categories and the value range of each input column, and the status messages."""

from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.shapes import write_caption, write_column_headers, write_ordinals
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet, ValidationRule
from cellnet.engine.calendar import MAX_SERIAL, from_serial
from cellnet.nn.labels import Label
from cellnet.nn.signature import Signature
from cellnet.nn.tabular import Column, TabularInputLayer
from cellnet.schema import names
from cellnet.schema.status import FieldStatus

DATE_WIDTH = 120  # in pixels, for a date with a time
CONSTANT_STYLE = styles.WEIGHT.replace(number_format="General")

_STATUS_KEYS = {
    FieldStatus.OK: "fine",
    FieldStatus.IMPUTED: "filled",
    FieldStatus.OUT_OF_RANGE: "outside",
    FieldStatus.MISSING: "missing",
    FieldStatus.NOT_A_NUMBER: "text",
    FieldStatus.UNKNOWN_CATEGORY: "unknown",
}
_TIME_FORMAT = "hh:mm"
_BOOLEAN_FORMAT = '"TRUE";"TRUE";"FALSE"'  # Calc displays a stored boolean as 1 or 0 in the General format
_FIRST_CATEGORY_COLUMN = 6


class ColumnsSheet:
    """`table` describes the columns of a tabular input; any other input has a number column for each element."""

    def __init__(
        self, layout: Layout, signature: Signature, table: TabularInputLayer | None, blank_status: FieldStatus
    ) -> None:
        translate, spec = layout.translate, signature.input
        number_columns = (Column(name, value_range=spec.value_range) for name in spec.element_names)
        self.columns = columns = table.columns if table else tuple(number_columns)
        self.blank_statuses = [FieldStatus.IMPUTED if column.may_be_missing else blank_status for column in columns]
        date_columns = table.date_columns if table else ()
        self.date_formats = {index: _choose_date_format(columns[index]) for index in date_columns}

        self.sheet = sheet = layout.add_sheet("columns", 100)
        sheet.set_widths(1, [220])
        if date_columns:
            sheet.set_widths(3, [DATE_WIDTH] * 3)
        titles = [translate(f"columns.{key}") for key in ("name", "gap", "from", "to", "typical")]
        write_column_headers(sheet, FIRST_CONTENT_ROW, 1, titles)
        max_category_count = max(1, *(len(column.categories) for column in columns))
        grid = sheet.get_grid(FIRST_CONTENT_ROW + 1, 1, len(columns), _FIRST_CATEGORY_COLUMN - 1 + max_category_count)
        self.names = sheet.write_values(grid[:, 0], [column.name for column in columns], styles.TEXT)
        blank_texts = [translate(f"columns.{_STATUS_KEYS[status]}") for status in self.blank_statuses]
        sheet.write_values(grid[:, 1], blank_texts, styles.LABEL)
        self.value_ranges, self.baselines, self.categories = grid[:, 2:4], grid[:, 4], grid[:, 5:]
        for index, column in enumerate(columns):
            style = self.apply_number_format(index, CONSTANT_STYLE)
            sheet.write_values(self.value_ranges[index], column.value_range or (None, None), style)
            sheet.write_values(self.categories[index, : len(column.categories)], column.categories, style)
        self.category_indices = sheet.get_row_range(FIRST_CONTENT_ROW, _FIRST_CATEGORY_COLUMN, max_category_count)
        if any(column.categories for column in columns):
            style = styles.HEADER.replace(number_format=f'"{translate("columns.category")} "0')
            write_ordinals(sheet, self.category_indices, style)
        layout.defined_names |= {names.COLUMN_NAMES: self.names, names.COLUMN_CATEGORIES: self.categories}

        row = FIRST_CONTENT_ROW + len(columns) + 2
        write_caption(sheet, row, 1, translate("columns.findings"))
        keys = [*_STATUS_KEYS.values(), "disordered"]
        if table and table.has_estimated_ranges:
            keys[FieldStatus.OUT_OF_RANGE] = "unusual"
        messages = sheet.get_column_range(row + 1, 2, len(keys))
        sheet.write_values(messages, [translate(f"finding.{key}") for key in keys], styles.TEXT)
        self.status_messages, self.header_message = messages[:-1], messages[-1]
        sheet.write_values(self.status_messages.shift_by(column_offset=-1), list(map(int, FieldStatus)), styles.LABEL)
        if table:
            (baselines,) = table.to_cell_values(np.array([[column.baseline for column in columns]]))
            for index, baseline in enumerate(baselines):
                sheet.write_values(self.baselines[index], baseline, self.apply_number_format(index, CONSTANT_STYLE))
        if table and (targets := signature.output.targets):
            write_caption(sheet, row + len(keys) + 1, 1, translate("target"))
            cells = sheet.get_column_range(row + len(keys) + 2, 1, len(targets))
            layout.defined_names[names.TARGET_NAMES] = sheet.write_values(cells, targets, styles.TEXT)

    def apply_number_format(self, index: int, style: styles.Style) -> styles.Style:
        """Return `style` with the format of column `index`, if that holds dates or booleans."""
        categories = self.columns[index].categories
        if categories and all(isinstance(category, bool) for category in categories):
            return style.replace(number_format=_BOOLEAN_FORMAT)
        date_format = self.date_formats.get(index)
        return style.replace(number_format=date_format) if date_format else style

    def format_date_range(self, index: int) -> str | None:
        """Return the training range of column `index` as text, or None unless it holds dates."""
        date_format, value_range = self.date_formats.get(index), self.columns[index].value_range
        if not date_format or not value_range:
            return None
        if date_format == _TIME_FORMAT:
            return " – ".join("{:02}:{:02}".format(*divmod(round(bound * 24 * 60), 60)) for bound in value_range)
        return " – ".join("{}-{:02}-{:02}".format(*from_serial(int(bound))) for bound in value_range)

    def add_input_cells(
        self, sheet: Sheet, cells: Cells, style: styles.Style, record: np.ndarray | None = None
    ) -> None:
        """Format `cells` of shape (records, columns) as inputs, initialized with `record` or blank."""
        for index, column in enumerate(self.columns):
            value = None if record is None else record[index]
            column_style = self.apply_number_format(index, style)
            add_drop_down(sheet, cells[:, index], value, column_style, column.categories, self.categories[index])


def add_drop_down(
    sheet: Sheet, cells: Cells, value: object, style: styles.Style, items: Sequence[Label], item_cells: Cells
) -> None:
    """Write `value` to input cells that offer `items`, if any. Text items get the text format, or 007 would be 7."""
    sheet.write_values(cells, value, style.replace(number_format="@") if has_text(items) else style)
    if items:
        sheet.validations.append(ValidationRule(cells, item_cells[: len(items)]))


def has_text(labels: Sequence[Label]) -> bool:
    return any(isinstance(label, str) for label in labels)


def _choose_date_format(column: Column) -> str | None:
    """Return None if the range has dates before 1900, which Excel cannot display."""
    low, high = column.value_range or (1, 1)
    if low < 0 or high > MAX_SERIAL:
        return None
    if high < 1:
        return _TIME_FORMAT
    return "yyyy-mm-dd" if float(low).is_integer() and float(high).is_integer() else f"yyyy-mm-dd {_TIME_FORMAT}"
