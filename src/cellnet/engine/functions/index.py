"""INDEX, which returns values or a reference, depending on the form that its consumer needs."""

import numpy as np

from cellnet.engine.frame import EvaluationFrame, FormulaResult, get_result_shape
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Cells, Context, Form, Integer, UniformInt
from cellnet.engine.functions.references import to_cell_vector, to_lanes
from cellnet.engine.signals import FunctionError, LaneDivergence, require_condition, require_uniform
from cellnet.engine.storage.keys import ROW_STRIDE, unpack_key
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import Values, mark_errors, merge_errors
from cellnet.formula.values import CellError


@register_function("INDEX")
def index_array(
    array: Cells,
    row: Integer | None,
    column: Integer | None = None,
    area: UniformInt | None = None,
    *,
    context: Context,
) -> FormulaResult:
    """Select by the 1-based `row` and `column`. An index of 0 selects the entire axis."""
    require_condition(area in (None, 1), CellError.REF)
    height, width = get_result_shape(array)
    zero = np.zeros((1, 1, 1, 1), np.int64)
    if column is None and row is not None and height == 1:
        row, column = zero, row
    elif column is None and width > 1 and isinstance(array, Range):
        raise FunctionError(CellError.REF)
    row, column = zero if row is None else row, zero if column is None else column
    negative_errors = mark_errors((row < 0) | (column < 0), CellError.VALUE)
    errors = merge_errors(negative_errors, mark_errors((row > height) | (column > width), CellError.REF))
    intersects = isinstance(array, Range) and context.form is Form.SCALAR and not context.is_array
    if row.shape[1:3] == column.shape[1:3] == (1, 1) and not intersects:
        if errors is not None:
            if not errors.all():
                raise LaneDivergence
            return Values(np.zeros(errors.shape)).with_errors(errors)
        all_rows, all_columns = height > 1 and require_uniform(row == 0), width > 1 and require_uniform(column == 0)
        if all_rows or all_columns or (context.form is not Form.SCALAR and isinstance(array, Range)):
            return _slice_array(array, row, column, all_rows, all_columns)
    return _take_elements(array, row, column, intersects, context.frame).with_errors(errors)


def _slice_array(
    array: FormulaResult, row: np.ndarray, column: np.ndarray, all_rows: bool, all_columns: bool
) -> FormulaResult:
    """Return one cell, row or column of `array`, or all of it. A range stays a reference."""
    row_offset, column_offset = (np.maximum(to_cell_vector(index) - 1, 0) for index in (row, column))
    if isinstance(array, Range):
        height, width = array.height if all_rows else 1, array.width if all_columns else 1
        return Range(array.corners + row_offset * ROW_STRIDE + column_offset, height, width, array.is_scheduled)
    top, left = require_uniform(row_offset), require_uniform(column_offset)
    row_slice = slice(None) if all_rows else slice(top, top + 1)
    return array[:, row_slice, slice(None) if all_columns else slice(left, left + 1)]


def _take_elements(
    array: FormulaResult, row: np.ndarray, column: np.ndarray, intersects: bool, frame: EvaluationFrame
) -> Values:
    """Return one element per index pair. Index 0 is the formula's own row or column if `intersects`, else the first."""
    offsets, errors = [], None
    for axis, (index, size) in enumerate(zip((row, column), get_result_shape(array), strict=True), 1):
        offset = index - 1 if size > 1 else np.zeros((1, 1, 1, 1), np.int64)
        if size > 1 and not index.all():
            implicit_offset = np.array(0)
            if intersects and isinstance(array, Range):
                implicit_offset = to_lanes(unpack_key(frame.block.keys)[axis] - unpack_key(array.corners)[axis])
                is_outside = (index == 0) & ((implicit_offset < 0) | (implicit_offset >= size))
                errors = merge_errors(errors, mark_errors(is_outside, CellError.VALUE))
            offset = np.where(index == 0, implicit_offset, offset)
        offsets.append(offset)
    row_offset, column_offset = offsets
    shape = np.broadcast_shapes(row.shape, column.shape)
    if isinstance(array, Range) and shape[1:] == (1, 1, 1):  # read only the selected cells, not the entire range
        key_offsets = row_offset.clip(0, array.height - 1) * ROW_STRIDE + column_offset.clip(0, array.width - 1)
        cells = Range(array.corners + key_offsets.ravel(), 1, 1, array.is_scheduled)
        return frame.read_array(cells).with_errors(errors)
    elements = frame.read_range(array).take_elements(row_offset, column_offset).with_errors(errors)
    return elements.broadcast_to(np.broadcast_shapes(elements.shape, shape))
