"""Convert the fields of a table's columns to numbers or categories, for files and in-memory tables alike."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cellnet.data.tabular import numerals
from cellnet.data.tabular.csv_rows import Field
from cellnet.data.tabular.dates import DateCandidates, parse_date
from cellnet.data.tabular.numerals import NumberStyle, Numeral, is_missing, parse_boolean, parse_numeral
from cellnet.errors import CellnetError
from cellnet.nn.labels import Label, format_label, normalize_text

_THREE_DECIMALS = re.compile(r"[.,]\d{3}(?!\d)")
_PADDED_DASH = "-   "  # zero in Excel's accounting format without a currency symbol


class Chunk(NamedTuple):
    """Consecutive rows, stored by column, with the line number of each row."""

    lines: list[int]
    columns: list[tuple[Field, ...]]


type ErrorFactory = Callable[[int, int, str, str | None], CellnetError]  # line, column, problem, hint


class FieldParser:
    """Parses fields in the context of their table: the meaning of `1,234`, `1/2/2024` or `-` depends on other rows.

    Formats are inferred from the first chunk. If that leaves a field ambiguous, `read_chunks` scans the table once.
    """

    def __init__(self, delimiter: str, read_chunks: Callable[[], Iterator[Chunk]], make_error: ErrorFactory) -> None:
        self._delimiter, self._read_chunks, self._make_error = delimiter, read_chunks, make_error
        self._styles: dict[int, NumberStyle] = {}
        self._table_style = NumberStyle()
        self._scanned_columns: set[int] = set()
        self._date_orders: dict[int, set[str]] = {}

    @property
    def decimal_mark(self) -> str:
        marks = self._table_style.decimal_marks
        return "." if len(marks) > 1 else next(iter(marks), numerals.get_default_decimal_mark(self._delimiter))

    def infer_styles(self, chunk: Chunk, columns: Iterable[int]) -> None:
        """Infer the number style of those `columns` that have none yet."""
        for column in columns:
            if column not in self._styles:
                self._update_style(chunk, column)

    def _update_style(self, chunk: Chunk, column: int) -> None:
        # A number cell has no decimal mark, but `16.100` as text beside the number 129 is still ambiguous.
        fields = set(chunk.columns[column])
        style = numerals.infer_style(
            format_label(field) for field in fields if isinstance(field, str) or field.is_integer()
        )
        self._styles[column] = style.merge(self._styles.get(column, style))
        self._table_style = self._table_style.merge(style)

    def _scan_style(self, column: int) -> NumberStyle:
        """Return the style of `column` over all rows."""
        if column not in self._scanned_columns:
            columns = [other for other, style in self._styles.items() if other == column or not style.decimal_marks]
            for chunk in self._read_chunks():
                for other in columns:
                    self._update_style(chunk, other)
            self._scanned_columns.update(columns)
        return self._styles[column]

    def parse_numbers(self, chunk: Chunk, column: int) -> np.ndarray:
        """Return floats if all fields are numbers; otherwise objects, with None if missing and text if invalid."""
        self.infer_styles(chunk, [column])
        fields = chunk.columns[column]
        if (numbers := self._parse_plain_numbers(fields, column)) is not None:
            return numbers
        parsed = {field: self._parse_number(field, chunk, column) for field in dict.fromkeys(fields)}
        is_all_numbers = all(isinstance(value, float) for value in parsed.values())
        return np.array([parsed[field] for field in fields], float if is_all_numbers else object)

    def _parse_plain_numbers(self, fields: Any, column: int) -> np.ndarray | None:
        """Return the values of a column of unformatted numbers, or None if this fast path does not apply."""
        with suppress(ValueError, TypeError):
            text = "\n".join(fields)
            mark = "," if "," in text else "."
            if "_" in text or (mark == "," and "." in text):
                return None
            numbers = np.array(fields if mark == "." else text.replace(",", ".").split("\n"), float)
            is_decimal = not _THREE_DECIMALS.search(text) or self._is_thousands(Numeral(f"1{mark}000"), column) is False
            if is_decimal and len(numbers) == len(fields) and np.isfinite(numbers).all():
                return numbers
        return None

    def _parse_number(self, field: Field, chunk: Chunk, column: int) -> float | str | None:
        if not isinstance(field, str):
            return float(field)
        if numeral := parse_numeral(field):
            is_thousands = self._is_thousands(numeral, column) if numeral.ambiguous_mark else False
            if is_thousands is None:
                hint = "save the column without thousands separators, or with the same number of decimals in every row"
                raise self._make_field_error(field, chunk, column, "which may be a decimal or thousands", hint)
            number = numeral.to_float(is_thousands)
            return field if number is None else number
        if field.strip() in numerals.DASHES and (
            field == _PADDED_DASH or self._styles[column].is_accounting or self._scan_style(column).is_accounting
        ):
            return 0.0
        if is_missing(field, is_numeric=True):
            return None
        if (boolean := parse_boolean(field)) is not None:
            return float(boolean)
        candidates = parse_date(field)
        return field if candidates is None else self._resolve_date(candidates, field, chunk, column)

    def _is_thousands(self, numeral: Numeral, column: int) -> bool | None:
        if not self._styles[column].decimal_marks:
            self._scan_style(column)
        return numerals.is_thousands(numeral, self._styles[column], self._table_style, self._delimiter)

    def _resolve_date(self, candidates: DateCandidates, field: str, chunk: Chunk, column: int) -> float:
        if candidates.day_first is not None and candidates.day_first == candidates.month_first:
            return candidates.day_first
        if column not in self._date_orders:
            self._date_orders[column] = self._scan_date_orders(column)
        orders = self._date_orders[column]
        if len(orders) != 1:
            problem = "which may be day-first or month-first" if orders else "but mixes day-first and month-first dates"
            hint = "save the dates as year-month-day, such as 2024-03-01"
            raise self._make_field_error(field, chunk, column, problem, hint)
        return getattr(candidates, *orders)

    def _scan_date_orders(self, column: int) -> set[str]:
        """Return the fields of DateCandidates under which every date in `column` is valid."""
        orders = set(DateCandidates._fields)
        for chunk in self._read_chunks():
            for field in set(chunk.columns[column]):
                if isinstance(field, str) and (candidates := parse_date(field)):
                    orders = {order for order in orders if getattr(candidates, order) is not None}
        return orders

    def _make_field_error(self, field: str, chunk: Chunk, column: int, problem: str, hint: str) -> CellnetError:
        line = chunk.lines[chunk.columns[column].index(field)]
        return self._make_error(line, column, f"holds `{field.strip()}`, {problem}", hint)

    def parse_categories(self, chunk: Chunk, column: int, categories: Sequence[Label]) -> np.ndarray:
        """Return an object array: each field's entry in `categories`, None if missing, or the field if unknown."""
        by_text: dict[str, Label] = {normalize_text(category): category for category in categories}
        by_text.pop("", None)  # an empty field is missing, even if a category is only whitespace
        by_text |= {"'" + text: category for text, category in by_text.items() if text.startswith(("=", "+", "-", "@"))}
        by_text |= {format_label(category): category for category in categories}
        by_number = {category: category for category in categories if not isinstance(category, str)}
        by_boolean = index_booleans(categories)
        if by_number:
            self.infer_styles(chunk, [column])

        def parse_category(field: Field) -> Label | None:
            text = format_label(field)
            if (category := by_text.get(text, by_text.get(normalize_text(text)))) is not None:
                return category
            if (boolean := parse_boolean(text)) in by_boolean:
                return categories[by_boolean[bool(boolean)]]
            if is_missing(text, is_numeric=len(by_number) == len(categories)):
                return None
            number = self._parse_number(field, chunk, column) if by_number else None
            return by_number.get(number, field) if isinstance(number, float) else field

        parsed = {field: parse_category(field) for field in dict.fromkeys(chunk.columns[column])}
        return np.array([parsed[field] for field in chunk.columns[column]], object)

    def list_categories(self, chunk: Chunk, column: int) -> list[Label]:
        """Return the distinct values: booleans or numbers if all are, and text otherwise."""
        fields = dict.fromkeys(chunk.columns[column])
        texts = {text for field in fields if not is_missing(text := normalize_text(field), is_numeric=False)}
        if {text.lower() for text in texts} <= numerals.BOOLEANS.keys():
            return sorted({numerals.BOOLEANS[text.lower()] for text in texts})
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]\d+)?", text) for text in texts):  # 007 stays text
            return sorted({value for value in self.parse_numbers(chunk, column).tolist() if isinstance(value, float)})
        return [*sorted(texts)]


def index_booleans(categories: Sequence[Label]) -> dict[bool, int]:
    """Return the index of the category that matches each of TRUE and FALSE: a boolean, its text, or else 1 and 0."""
    if set(categories) <= {0, 1}:
        return {bool(category): index for index, category in enumerate(categories)}
    booleans = [parse_boolean(format_label(category)) for category in categories]
    return {boolean: booleans.index(boolean) for boolean in (True, False) if booleans.count(boolean) == 1}
