"""Detect categorical columns that identify records.

A workbook stores every category of a column, and the weight of a rare category reveals the outcome of its few rows.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from cellnet.errors import CellnetError
from cellnet.nn.labels import Label

MAX_UNCHECKED_CATEGORIES = 20
MIN_ROWS_PER_CATEGORY = 5
MAX_CATEGORIES_WITHOUT_DATA = 100


class CategoryCounts(NamedTuple):
    column: str
    category_count: int
    rare_count: int | None  # categories in fewer than MIN_ROWS_PER_CATEGORY rows; None if the data is unavailable

    @property
    def is_identifier(self) -> bool:
        if self.rare_count is None:
            return self.category_count > MAX_CATEGORIES_WITHOUT_DATA
        return self.category_count > MAX_UNCHECKED_CATEGORIES and 2 * self.rare_count > self.category_count


def count_categories(column: str, categories: Sequence[Label], values: Iterable[object] | None) -> CategoryCounts:
    """`values` has the column's value in each row, or is None if the data is unavailable."""
    if values is None:
        return CategoryCounts(column, len(categories), None)
    row_counts = Counter(values)
    rare_count = sum(row_counts[category] < MIN_ROWS_PER_CATEGORY for category in categories)
    return CategoryCounts(column, len(categories), rare_count)


def check_identifiers(counts: Iterable[CategoryCounts], allowed_columns: Collection[str], is_spec: bool) -> None:
    """Raise CellnetError for the first identifier column that is not in `allowed_columns`."""
    for entry in counts:
        if not entry.is_identifier or entry.column in allowed_columns:
            continue
        override = (
            f'add allow_identifiers="{entry.column}" to the `table` line'
            if is_spec
            else f"pass allow_identifiers=[{entry.column!r}]"
        )
        problem = f"the column `{entry.column}` of the model has {entry.category_count:,} categories"
        if entry.rare_count is None:
            raise CellnetError(
                f"{problem}, and without its `data` cellnet cannot tell whether they identify records",
                f"compile the fitted model with data= that has this column, or {override} to store them regardless",
            )
        raise CellnetError(
            f"{problem}, of which {entry.rare_count:,} occur in fewer than {MIN_ROWS_PER_CATEGORY} rows: it holds "
            "identifiers, such as names or free text, and the workbook would disclose each with its outcome",
            f"train without this column, or {override} to store them regardless",
        )
