"""The geometry of the front sheet. Panels share its rows, and each has its own columns."""

import math
from collections.abc import Sequence

from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet

CONTROL_ROW = FIRST_CONTENT_ROW + 1  # the first of two rows under the captions, for pickers and notes
FIRST_PANEL_ROW = FIRST_CONTENT_ROW + 3
PANEL_NOTE = styles.NOTE.replace(shrink=True)

# In pixels
_GAP_WIDTH = 18
_HEADER_WIDTH, _HEADER_HEIGHT = 900, 140
_SCREEN_WIDTH, _SCREEN_HEIGHT = 1210, 610  # the visible part of a sheet on a laptop


class Panels:
    """Allocates the panels of `sheet` from left to right."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.column_count = 0  # of the last panel
        self._first_column = 0  # of the last panel
        self._row_count = 0
        sheet.heights |= {FIRST_CONTENT_ROW: 24, CONTROL_ROW: 22, CONTROL_ROW + 1: 4}
        sheet.frozen_panes, sheet.is_one_page = (0, 0), True

    def add_panel(self, title: str, widths: Sequence[int], row_count: int, min_width: int = 0) -> int:
        """Add a panel with columns of `widths` pixels, and return its first column. The zoom fits `row_count` rows."""
        if sum(widths) < min_width:
            widths = [*widths, min_width - sum(widths)]
        self._first_column += self.column_count + 1
        self.column_count, self._row_count = len(widths), max(self._row_count, row_count)
        self.sheet.set_widths(self._first_column, [*widths, _GAP_WIDTH])
        self.sheet.write_values(self.merge_rows(FIRST_CONTENT_ROW), title, styles.CAPTION)
        return self._first_column

    def merge_rows(self, row: int, row_count: int = 1) -> Cells:
        """Merge rows across the last panel, and return the merged cell."""
        return self.sheet.merge_box(row, self._first_column, row_count, self.column_count)

    def count_rows(self, pixels: int) -> int:
        return math.ceil(pixels / self.sheet.row_height)

    def fit_zoom(self) -> None:
        """Set the zoom so that the panels fill the screen, within the range that stays legible."""
        width = max(sum(self.sheet.widths.values()), _HEADER_WIDTH)
        height = _HEADER_HEIGHT + self._row_count * self.sheet.row_height
        self.sheet.zoom = max(40, min(140, 100 * _SCREEN_WIDTH // width, 100 * _SCREEN_HEIGHT // height))
