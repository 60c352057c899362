"""Serialize the cells of a `Sheet` as the XML of its rows."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from cellnet.compiler.worksheet.sheet import Content, Sheet
from cellnet.compiler.worksheet.styles import Style
from cellnet.formula.address import format_column_letters
from cellnet.xlsx.cell_xml import serialize_formulas, serialize_values

POINTS_PER_PIXEL = 0.75

_MAX_ROW_HEIGHT = 409  # in points


class RowSerializer:
    def __init__(self, sheet: Sheet, register_style: Callable[[Style], int]) -> None:
        self._sheet = sheet
        self._contents = [*sheet.contents, *_iterate_merged_fillers(sheet)]
        self._style_ids = [str(register_style(content.style)) for content in self._contents]
        self._rows = np.concatenate([content.cells.rows.ravel() for content in self._contents])
        self._columns = np.concatenate([content.cells.columns.ravel() for content in self._contents])

    @property
    def extent(self) -> tuple[int, int]:
        """The last row and the last column that contain a cell."""
        return int(self._rows.max()), int(self._columns.max())

    def serialize_rows(self) -> Iterator[bytes]:
        """Yield the `<row>` elements in ascending order."""
        order = np.lexsort((self._columns, self._rows))
        rows, columns = self._rows[order], self._columns[order]
        assert (np.diff(rows) | np.diff(columns)).all(), f"{self._sheet.name} writes a cell twice"

        # A cell is three fragments (`<c r="B`, the row number, and a suffix), so that a row is a single join.
        prefixes = [f'<c r="{format_column_letters(column)}' for column in range(1, self.extent[1] + 1)]
        suffixes = chain(*map(_serialize_suffixes, self._contents, self._style_ids, strict=True))
        fragments = np.empty((len(order), 3), object)
        fragments[:, 0] = np.array(prefixes, object)[columns - 1]
        fragments[:, 2] = np.fromiter(suffixes, object)[order]

        heights = {row: min(pixels * POINTS_PER_PIXEL, _MAX_ROW_HEIGHT) for row, pixels in self._sheet.heights.items()}
        row_numbers = np.union1d(rows, np.array(list(heights), int))
        ends = rows.searchsorted(row_numbers, "right").tolist()
        for row, start, end in zip(row_numbers.tolist(), [0, *ends], ends, strict=False):
            height = f' ht="{heights[row]:g}" customHeight="1"' if row in heights else ""
            fragments[start:end, 1] = str(row)
            yield f'<row r="{row}"{height}>{"".join(fragments[start:end].ravel().tolist())}</row>'.encode()


def _serialize_suffixes(content: Content, style_id: str) -> list[str]:
    """Return, for each cell, the XML that follows its address."""
    if content.is_formula:
        serialized = serialize_formulas(content.values)
    else:  # empty text would truncate a neighbor's overflowing text, and would count as a filled cell
        serialized = serialize_values([None if value == "" else value for value in content.values], are_results=False)
    blank = f'" s="{style_id}"/>'
    return [f'" s="{style_id}"{kind}>{body}</c>' if body else blank for kind, body in zip(*serialized, strict=True)]


def _iterate_merged_fillers(sheet: Sheet) -> Iterator[Content]:
    """Yield blank cells that fill each bordered merged area: Excel draws its border from the styles of all cells."""
    areas = {(area.top, area.left): area for area in sheet.merged_areas}
    for cells, _, style, _ in sheet.contents:
        if (style.outline or style.has_separator) and (cells.rows.flat[0], cells.columns.flat[0]) in areas:
            for corner in zip(cells.rows.flat, cells.columns.flat, strict=True):
                covered = sheet.get_grid(*corner, *areas[corner].shape).reshape(-1)[1:]
                yield Content(covered, [None] * covered.size, style, is_formula=False)
