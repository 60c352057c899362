"""The worksheet builder: contents, geometry in pixels, conditional formats, validations and charts."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cellnet.compiler.worksheet.cells import Anchors, Cells, Placeholders, Ranges, wrap_in_condition
from cellnet.compiler.worksheet.limits import check_extent, check_formulas
from cellnet.compiler.worksheet.styles import ColorScaleRule, ConditionalStyle, Style
from cellnet.formula import tree
from cellnet.formula.address import Area
from cellnet.formula.parser import parse_formula
from cellnet.formula.printer import to_text

type Argument = Cells | Ranges | np.ndarray | float | str

FIRST_CONTENT_ROW = 5  # below the title, the links and the note

_EXCEL_2013_FUNCTIONS = {"FORMULATEXT", "ISFORMULA"}  # the file format stores them with a prefix

_parse_template = cache(parse_formula)


class Content(NamedTuple):
    cells: Cells
    values: list[Any]
    style: Style
    is_formula: bool


class ValidationRule(NamedTuple):
    """The values that cells accept: the entries of a list, or the integers in a closed interval."""

    cells: Cells
    allowed: Cells | tuple[int, int]


class Chart(NamedTuple):
    title: str
    anchor: Cells
    x_title: str
    x: Cells
    series: list[Cells]  # the name of each series is in the cell above it
    is_fraction: bool  # the y axis runs from 0 to 1


class Sheet:
    """A worksheet under construction. Rows and columns are 1-based, and sizes are in pixels."""

    def __init__(self, name: str, title: str, note: str, column_width: int, row_height: int = 20) -> None:
        self.name, self.title, self.note = name, title, note
        self.column_width, self.row_height = column_width, row_height
        self.widths: dict[int, int] = {}
        self.heights: dict[int, int] = {}
        self.contents: list[Content] = []
        self.merged_areas: list[Area] = []
        self.links: dict[tuple[int, int], Cells] = {}
        self.conditional_formats: list[tuple[Area, ColorScaleRule | tuple[str, ConditionalStyle]]] = []
        self.validations: list[ValidationRule] = []
        self.charts: list[Chart] = []
        self.column_groups: list[tuple[int, int]] = []  # the first and last column of each outline group
        self.collapsed_columns: tuple[int, int] | None = None  # an outline group that is initially collapsed
        self.hidden_columns: list[int] = []
        self.is_locked = False
        self.frozen_panes = (FIRST_CONTENT_ROW - 1, 0)  # row count and column count
        self.zoom = 100
        self.is_one_page = False
        self.anchors = Anchors.CONSTANT_ROWS

    def get_cell(self, row: int, column: int) -> Cells:
        return Cells.from_indices(self.name, row, column)

    def get_column_range(self, row: int, column: int, count: int) -> Cells:
        """Return `count` cells from (`row`, `column`) downward, with shape (count,)."""
        return Cells.from_indices(self.name, row + np.arange(count), column)

    def get_row_range(self, row: int, column: int, count: int) -> Cells:
        """Return `count` cells from (`row`, `column`) to the right, with shape (count,)."""
        return Cells.from_indices(self.name, row, column + np.arange(count))

    def get_grid(self, row: int, column: int, height: int, width: int) -> Cells:
        """Return the cells with the top left corner (`row`, `column`) and shape (height, width)."""
        return Cells.from_indices(self.name, row + np.arange(height)[:, None], column + np.arange(width))

    def merge_cells(self, cells: Cells, height: int = 1, width: int = 1) -> Cells:
        """Make each of `cells` the top left corner of a merged area. Returns `cells`."""
        if height * width > 1:
            for top, left in zip(cells.rows.ravel().tolist(), cells.columns.ravel().tolist(), strict=True):
                self.merged_areas.append(Area(self.name, top, left, top + height - 1, left + width - 1))
        return cells

    def merge_box(self, row: int, column: int, height: int = 1, width: int = 1) -> Cells:
        """Merge one area and return its top left cell."""
        return self.merge_cells(self.get_cell(row, column), height, width)

    def count_columns(self, column: int, pixels: int) -> int:
        """Return the number of columns, starting at `column`, that cover a width of `pixels`."""
        count = 0
        while pixels > 0:
            pixels -= self.widths.get(column + count, self.column_width)
            count += 1
        return count

    def set_widths(self, column: int, widths: Sequence[int]) -> None:
        self.widths |= dict(enumerate(widths, column))

    def write_values(self, cells: Cells, values: Any, style: Style) -> Cells:
        """Write one constant for each cell, or one for all. Text is never interpreted as a formula. Returns `cells`."""
        if isinstance(values, np.ndarray):
            values = values.ravel().tolist()
        values = list(values) if isinstance(values, list | tuple) else [values] * cells.size
        self._add_content(Content(cells, values, style, is_formula=False))
        return cells

    def write_formula(
        self, cells: Cells, formula: str, style: Style, condition: Cells | None = None, /, **arguments: Argument
    ) -> Cells:
        """Write a formula that is not part of the tensor graph, substituting `arguments` for the names in it.

        With `condition`, a cell evaluates to empty text unless its condition cell is 1. Returns `cells`.
        """
        formulas = _substitute_arguments(formula, self.create_placeholders(cells), arguments, condition)
        self.write_formula_texts(cells, formulas, style)
        return cells

    def create_placeholders(self, formula_cells: Cells) -> Placeholders:
        return Placeholders(formula_cells, self.anchors)

    def write_formula_texts(self, cells: Cells, formulas: list[str], style: Style) -> None:
        check_formulas(cells, formulas)
        self._add_content(Content(cells, formulas, style, is_formula=True))

    def write_link(self, cell: Cells, text: str, target: Cells, style: Style) -> None:
        self.links[cell.area.top, cell.area.left] = target
        self.write_values(cell, text, style)

    def add_color_scale(self, cells: Cells, rule: ColorScaleRule) -> None:
        self.conditional_formats.append((cells.area, rule))

    def add_conditional_style(
        self, cells: Cells, condition: str, style: ConditionalStyle, /, **arguments: Argument
    ) -> None:
        """Apply `style` where `condition` is true. It is stored for the first cell, with anchors that fit the rest."""
        formula = _substitute_arguments(condition, Placeholders(cells), arguments)[0]
        self.conditional_formats.append((cells.area, (formula.removeprefix("="), style)))

    def count_cells(self, formulas: bool) -> int:
        """Return the number of formula cells if `formulas` is true, and otherwise of non-blank constants."""
        selected = (content.values for content in self.contents if content.is_formula is formulas)
        return sum(len(values) - values.count(None) for values in selected)

    def _add_content(self, content: Content) -> None:
        assert len(content.values) == content.cells.size
        if content.values:
            check_extent(content.cells.area)
            self.contents.append(content)


def _substitute_arguments(
    formula: str, placeholders: Placeholders, arguments: dict[str, Argument], condition: Cells | None = None
) -> list[str]:
    def substitute_leaf(leaf: tree.Expr) -> tree.Expr:
        match arguments.get(leaf.name) if isinstance(leaf, tree.Name) else None:
            case None:
                return leaf
            case Cells() as cells:
                return placeholders.add_cells(cells)
            case Ranges() as ranges:
                return placeholders.add_ranges(ranges)
            case np.ndarray() as numbers:
                return placeholders.add_numbers(numbers)
            case value:
                return tree.Literal(value)

    expr = tree.map_leaves(_add_function_prefixes(_parse_template(formula)), substitute_leaf)
    condition_expr = placeholders.add_cells(condition) if condition else None
    return placeholders.format_formulas(wrap_in_condition(expr, condition_expr))


def format_formula(expr: tree.Expr) -> str:
    """Return the text that a cell stores for `expr`."""
    return "=" + to_text(_add_function_prefixes(expr))


def _add_function_prefixes(expr: tree.Expr) -> tree.Expr:
    match expr:
        case tree.Unary(operator, operand):
            return tree.Unary(operator, _add_function_prefixes(operand))
        case tree.Binary(operator, left, right):
            return tree.Binary(operator, _add_function_prefixes(left), _add_function_prefixes(right))
        case tree.Call(function, arguments):
            prefix = "_xlfn." if function in _EXCEL_2013_FUNCTIONS else ""
            return tree.Call(prefix + function, tuple(map(_add_function_prefixes, arguments)))
    return expr
