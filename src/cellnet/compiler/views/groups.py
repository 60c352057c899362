"""Tables with one row for each sample, in which each tensor is a titled group of columns."""

from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.registry import select_row_tensors
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.ir.tensor import Shape
from cellnet.nn.network import LayerTrace

_HEADER_FILLS = (styles.NAVY, "3C6390")  # alternating
_VECTOR_SYMBOLS = {"z": "z", "exp": "e", "activation": "a"}
_SCALAR_SYMBOLS = {"largest": "max", "total": "Σ"}


class ColumnGroups:
    """Allocates groups of columns from left to right, under two header rows: group titles and column labels."""

    def __init__(self, sheet: Sheet, row: int, column: int) -> None:
        self.sheet, self.next_column = sheet, column
        self._row, self._group_count = row, 0
        sheet.heights[row] = 36

    def add_group(
        self,
        title: str,
        labels: Sequence[str],
        rows: np.ndarray,
        is_collapsible: bool = True,
        is_editable: bool = False,
    ) -> Cells:
        """Write the headers of the next group. Returns its cells, with shape (*rows.shape, len(labels))."""
        sheet, left, width = self.sheet, self.next_column, len(labels)
        style = styles.HEADER.replace(size=9, fill=_HEADER_FILLS[self._group_count % 2])
        alignment = "left" if width > 8 else "center"
        title_style = style.replace(shrink=not is_collapsible, wrap=is_collapsible, align=alignment)
        label_style = style.replace(bold=False, wrap=False, shrink=True, is_editable=is_editable)
        sheet.write_values(sheet.merge_box(self._row, left, width=width), title, title_style)
        sheet.write_values(sheet.get_row_range(self._row + 1, left, width), list(labels), label_style)
        if is_collapsible and width > 2:  # the last column is excluded, or adjacent outline groups would merge
            sheet.column_groups.append((left, left + width - 2))
        self.next_column += width
        self._group_count += 1
        return Cells.from_indices(sheet.name, rows[..., None], left + np.arange(width))


def format_element_names(symbol: str, shape: Shape) -> list[str]:
    """Return a name such as `w1,2` for each element, in row-major order."""
    return [symbol + ",".join(str(index + 1) for index in indices) for indices in np.ndindex(shape)]


def list_forward_columns(translate: Messages, trace: Sequence[LayerTrace]) -> list[tuple[int, str, str, list[str]]]:
    """Return (layer index, tensor name, title, column labels) for each column group in a dense chain's forward pass."""
    input_size = trace[0].output.size // trace[0].output.shape[0]
    groups = [(0, "seen", translate("role.input"), format_element_names("x", (input_size,)))]
    for index, entry in enumerate(trace[1:], 1):
        for name, tensor in select_row_tensors(entry, inlines_z=False).items():
            if name in _SCALAR_SYMBOLS:
                labels = [_SCALAR_SYMBOLS[name]]
            else:
                labels = format_element_names(_VECTOR_SYMBOLS.get(name, name), tensor.shape[1:])
            description = translate("role.weighted" if name == "z" else f"role.{name}")
            groups.append((index, name, translate("in_layer", number=index, what=description), labels))
    return groups


def materialize_forward_pass(
    layout: Layout, groups: ColumnGroups, trace: Sequence[LayerTrace], rows: np.ndarray
) -> None:
    for index, name, title, labels in list_forward_columns(layout.translate, trace):
        cells = groups.add_group(title, labels, rows)
        layout.materialize_tensor(trace[index].intermediates[name], cells, styles.FORMULA)
