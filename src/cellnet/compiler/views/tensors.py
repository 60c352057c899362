"""The default view of a layer: its inputs, parameters and intermediate tensors, one below another."""

import math

import numpy as np

from cellnet.compiler.views.shapes import LayerContext, write_caption
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.localization import load_messages
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Shape
from cellnet.nn.shapes import format_shape, squeeze_shape

_MAX_ROW_LENGTH = 16_000
_INDEX_STYLES = styles.LABEL.replace(fill=styles.WHITE), styles.LABEL.replace(fill=styles.BORDER_COLOR)


def build_tensor_sheet(context: LayerContext) -> list[Sheet]:
    """Lay out each tensor as one rectangle. Its last axis runs along the rows, since most reductions use that axis."""
    layout, entry, translate = context.layout, context.trace, context.layout.translate
    sheet, row = context.add_sheet(62), FIRST_CONTENT_ROW
    tensors = [*entry.inputs, *entry.parameters.values(), *context.tensors.values()]
    has_index_column = any(len(squeeze_shape(tensor.shape)) > 2 for tensor in tensors)

    def allocate_block(title: str, shape: Shape) -> Cells:
        nonlocal row
        shape = squeeze_shape(shape) or (1,)
        write_caption(sheet, row, 1, f"{title} ({format_shape(shape)})")
        width = shape[-1] if shape[-1] <= _MAX_ROW_LENGTH else 1
        cells = sheet.get_grid(row + 1, 2 if has_index_column else 1, math.prod(shape) // width, width)
        if has_index_column and len(shape) > 1:
            _write_row_indices(sheet, cells[:: shape[-1] // width, 0].shift_by(column_offset=-1), shape[:-1])
        row = cells.area.bottom + 1
        return cells

    for x in entry.inputs:
        layout.materialize_tensor(x, allocate_block(translate("role.input"), x.shape), styles.FORMULA)
    for name, tensor in entry.parameters.items():
        layout.bind_tensor(tensor, allocate_block(name, tensor.shape))
    for name, tensor in context.tensors.items():
        if name.removeprefix("step").isdecimal():
            title = f"{translate('step')} {name.removeprefix('step')}"
        else:
            title = translate(f"role.{name}") if f"role.{name}" in load_messages() else name
        cells = layout.materialize_tensor(tensor, allocate_block(title, tensor.shape), styles.FORMULA)
    sheet.add_color_scale(cells, styles.make_diverging_scale())
    return [sheet]


def _write_row_indices(sheet: Sheet, cells: Cells, leading_shape: Shape) -> None:
    """Label each row with its 1-based indices along `leading_shape`. Consecutive matrices alternate in color."""
    labels = np.array(["·".join(str(index + 1) for index in indices) for indices in np.ndindex(leading_shape)])
    matrix_indices = np.arange(cells.size) // leading_shape[-1]
    for parity, style in enumerate(_INDEX_STYLES):
        is_selected = matrix_indices % 2 == parity
        sheet.write_values(cells[is_selected], labels[is_selected], style)
