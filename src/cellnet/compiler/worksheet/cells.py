"""Arrays of cells, and references to them from a block of formulas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from cellnet.formula.address import Area, format_column_letters
from cellnet.formula.printer import format_literal, format_sheet_prefix, to_template
from cellnet.formula.tree import Binary, Call, Corner, Expr, Literal, Placeholder, Reference, walk_tree

_MAX_LENGTH_RANGE = "$XFD$1048576:$XFD$1048576"


@dataclass(frozen=True, eq=False)
class Cells:
    """An array of cells, in any arrangement on one sheet. `rows` and `columns` are 1-based and have the same shape."""

    sheet: str
    rows: np.ndarray
    columns: np.ndarray

    @staticmethod
    def from_indices(sheet: str, rows: Any, columns: Any) -> Cells:
        """Broadcast `rows` and `columns` against each other."""
        return Cells(sheet, *np.broadcast_arrays(rows, columns))

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __getitem__(self, index: Any) -> Cells:
        return Cells.from_indices(self.sheet, self.rows[index], self.columns[index])

    def __iter__(self) -> Iterator[Cells]:
        return (self[index] for index in range(self.shape[0]))

    def reshape(self, *shape: int) -> Cells:
        return Cells(self.sheet, self.rows.reshape(shape), self.columns.reshape(shape))

    def shift_by(self, row_offset: Any = 0, column_offset: Any = 0) -> Cells:
        """Return the cells moved by the offsets, which may be arrays that broadcast against the cells."""
        return Cells.from_indices(self.sheet, self.rows + row_offset, self.columns + column_offset)

    @property
    def area(self) -> Area:
        """The bounding rectangle."""
        rows, columns = self.rows, self.columns
        return Area(self.sheet, int(rows.min()), int(columns.min()), int(rows.max()), int(columns.max()))

    @property
    def bounding_range(self) -> Ranges:
        """The bounding rectangle, as a formula argument."""
        sheet, top, left, bottom, right = self.area
        return Ranges(Cells.from_indices(sheet, top, left), Cells.from_indices(sheet, bottom, right))

    @property
    def reference(self) -> Reference:
        """An absolute reference to the bounding rectangle."""
        sheet, top, left, bottom, right = self.area
        first, last = Corner(top, left, True, True), Corner(bottom, right, True, True)
        return Reference(sheet, first, None if first == last else last)


class Ranges(NamedTuple):
    """One range for each formula of a block, or one shared range."""

    first: Cells
    last: Cells


class Anchors(Enum):
    """Which row numbers in a sheet's references are absolute ($)."""

    CONSTANT_ROWS = auto()  # those that are the same in all formulas of a block
    ALL_ROWS = auto()
    OTHER_ROWS = auto()  # all except the formula's own row, so that any row can be filled down


class Placeholders:
    """The parts that differ between the formulas of a block. The formulas share one tree, which is printed once."""

    def __init__(self, formula_cells: Cells, anchors: Anchors = Anchors.CONSTANT_ROWS) -> None:
        self._anchors, self._formula_cells = anchors, formula_cells.reshape(-1)
        self._substitutions: list[list[str]] = []  # by placeholder, then by formula

    def add_numbers(self, values: np.ndarray) -> Expr:
        return self._add_placeholder(list(map(format_literal, self._broadcast_to_block(values).tolist())))

    def add_cells(self, cells: Cells) -> Expr:
        return self._add_placeholder(self._format_addresses(cells, self._format_prefix(cells)))

    def add_ranges(self, ranges: Ranges) -> Expr:
        placeholder = self.reserve_ranges()
        self.fill_ranges(placeholder, ranges)
        return placeholder

    def reserve_ranges(self) -> Placeholder:
        """Return a placeholder for ranges that `fill_ranges` supplies later."""
        return self._add_placeholder([_MAX_LENGTH_RANGE] * self._formula_cells.size)

    def fill_ranges(self, placeholder: Placeholder, ranges: Ranges) -> None:
        starts = self._format_addresses(ranges.first, self._format_prefix(ranges.first))
        ends = self._format_addresses(ranges.last, ":")
        self._substitutions[placeholder.position] = list(map(str.__add__, starts, ends, strict=True))

    def estimate_length(self, expr: Expr) -> int:
        """Return an upper bound on the length of `expr` as text, over all formulas of the block."""
        used = (self._substitutions[node.position] for node in walk_tree(expr) if isinstance(node, Placeholder))
        return len(to_template(expr)) + sum(max(map(len, texts)) for texts in used)

    def format_formulas(self, expr: Expr) -> list[str]:
        """Return the formula text for each cell of the block."""
        template = "=" + to_template(expr)
        if not self._substitutions:
            return [template.format()] * self._formula_cells.size
        return list(map(template.format, *self._substitutions, strict=True))

    def _add_placeholder(self, texts: list[str]) -> Placeholder:
        self._substitutions.append(texts)
        return Placeholder(len(self._substitutions) - 1)

    def _broadcast_to_block(self, array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array.ravel(), self._formula_cells.shape)

    def _format_prefix(self, cells: Cells) -> str:
        return format_sheet_prefix(None if cells.sheet == self._formula_cells.sheet else cells.sheet)

    def _format_addresses(self, cells: Cells, prefix: str) -> list[str]:
        block = self._formula_cells
        rows, columns = self._broadcast_to_block(cells.rows), self._broadcast_to_block(cells.columns)
        match self._anchors:
            case Anchors.CONSTANT_ROWS:
                is_row_absolute = _is_absolute(rows, block.rows)
            case Anchors.ALL_ROWS:
                is_row_absolute = True
            case Anchors.OTHER_ROWS:
                is_row_absolute = cells.sheet != block.sheet or not np.array_equal(rows, block.rows)
        column_prefix = prefix + "$" if _is_absolute(columns, block.columns) else prefix
        row_prefix = "$" if is_row_absolute else ""
        letters = _format_indices(columns, lambda column: column_prefix + format_column_letters(column) + row_prefix)
        return (letters + _format_indices(rows, str)).tolist()


def wrap_in_condition(expr: Expr, condition: Expr | None) -> Expr:
    """Return a formula that gives `expr` if `condition` is 1, and otherwise empty text. `condition` may be text."""
    return expr if condition is None else Call("IF", (Binary("=", condition, Literal(1.0)), expr, Literal("")))


def _format_indices(indices: np.ndarray, format_index: Callable[[int], str]) -> np.ndarray:
    """Apply `format_index` through a lookup table: a block refers to few distinct rows and columns."""
    minimum, maximum = int(indices.min()), int(indices.max())
    if maximum - minimum >= len(indices):
        return np.array(list(map(format_index, indices.tolist())), object)
    return np.array(list(map(format_index, range(minimum, maximum + 1))), object)[indices - minimum]


def _is_absolute(target_indices: np.ndarray, formula_indices: np.ndarray) -> bool:
    """Whether the target is constant while the formula moves, which is when a user filling cells would type $."""
    return bool((target_indices == target_indices[0]).all() and (formula_indices != formula_indices[0]).any())
