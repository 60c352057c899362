"""Functions and operators that inspect references or compute new ones."""

import numpy as np

from cellnet.engine.frame import EvaluationFrame, FormulaResult, get_result_shape
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Address, Cells, Context, Integer, Number, UniformInt
from cellnet.engine.signals import FunctionError, LaneDivergence, require_condition, require_uniform
from cellnet.engine.storage.keys import ROW_STRIDE, Areas, pack_key, unpack_key
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import BLANK, Values
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS
from cellnet.formula.values import CellError


def to_range(result: FormulaResult) -> Range:
    """Return `result` if it is a reference. Otherwise raise its error, or #VALUE! if it has none."""
    if isinstance(result, Range):
        return result
    if (errors := result.errors) is None:
        raise FunctionError(CellError.VALUE)
    require_uniform(errors)
    raise FunctionError(CellError(str(result[:1, :1, :1, :1].item())))


def to_cell_vector(array: np.ndarray) -> np.ndarray:
    """Reduce `array` to shape (cells,). A reference can vary between the cells of a block, but not between samples."""
    flat = array.reshape(len(array), -1)
    if flat.shape[1] > 1 and (flat != flat[:, :1]).any():
        raise LaneDivergence
    return flat[:, 0]


def to_lanes(array: np.ndarray) -> np.ndarray:
    """Reshape (cells,) to (cells, 1, 1, 1)."""
    return array.reshape(-1, 1, 1, 1)


def resolve_optional_range(cells: FormulaResult | None, frame: EvaluationFrame) -> Range:
    """Return `cells` as a range, or the formula's own cells if it is omitted."""
    results = frame.block.group.results
    return Range(frame.block.keys, results.height, results.width, True) if cells is None else to_range(cells)


@register_function("ROW")
def get_row_numbers(cells: Address | None = None, *, context: Context) -> np.ndarray:
    area = resolve_optional_range(cells, context.frame)
    height = 1 if cells is None and context.frame.block.group.spills else area.height
    return to_lanes(unpack_key(area.corners)[1]) + np.arange(height if context.is_array else 1)[:, None, None]


@register_function("COLUMN")
def get_column_numbers(cells: Address | None = None, *, context: Context) -> np.ndarray:
    area = resolve_optional_range(cells, context.frame)
    width = 1 if cells is None and context.frame.block.group.spills else area.width
    return to_lanes(unpack_key(area.corners)[2]) + np.arange(width if context.is_array else 1)[:, None]


def _register_axis_length(name: str, axis: int) -> None:
    @register_function(name)
    def get_axis_length(array: Address) -> Values:
        length = Values.from_scalar(get_result_shape(array)[axis])
        return length.with_errors(array.errors) if isinstance(array, Values) and array.is_scalar else length


_register_axis_length("ROWS", axis=0)
_register_axis_length("COLUMNS", axis=1)


def to_computed_range(areas: Areas) -> Range:
    """Convert `areas`, which must all have one size, to a range that the scheduler does not know of."""
    return Range(areas.corners, require_uniform(areas.heights), require_uniform(areas.widths), is_scheduled=False)


def _register_range_operator(symbol: str, select_start: np.ufunc, select_end: np.ufunc) -> None:
    """`select_start` combines the operands' top and left edges, and `select_end` their bottom and right edges."""

    @register_function(symbol, computes_references=True)
    def combine_ranges(first: Address, second: Address) -> Range:
        a, b = to_range(first), to_range(second)
        (sheet, a_top, a_left), (b_sheet, b_top, b_left) = unpack_key(a.corners), unpack_key(b.corners)
        require_condition(require_uniform(sheet == b_sheet))
        top, bottom = select_start(a_top, b_top), select_end(a_top + a.height, b_top + b.height) - 1
        left, right = select_start(a_left, b_left), select_end(a_left + a.width, b_left + b.width) - 1
        require_condition(require_uniform((top <= bottom) & (left <= right)), CellError.NULL)
        return to_computed_range(Areas.from_corners(sheet, (top, bottom), (left, right)))


_register_range_operator(":", np.minimum, np.maximum)  # the bounding range
_register_range_operator(" ", np.maximum, np.minimum)  # the intersection


def _truncate_size(size: np.ndarray | None, default: int) -> int:
    """Truncate `size` toward zero, except that a nonzero fraction becomes 1 or -1."""
    return default if size is None else int(require_uniform(np.where(abs(size) < 1, np.sign(size), np.trunc(size))))


@register_function("OFFSET", computes_references=True)
def offset_range(
    base: Address,
    row_offset: Integer,
    column_offset: Integer,
    rows: Number | None = None,
    columns: Number | None = None,
) -> Range:
    """Negative `rows` or `columns` extend the range upward or to the left."""
    cells = to_range(base)
    height, width = _truncate_size(rows, cells.height), _truncate_size(columns, cells.width)
    require_condition(0 < abs(height) <= MAX_ROWS and 0 < abs(width) <= MAX_COLUMNS, CellError.REF)
    sheets, tops, lefts = unpack_key(cells.corners)
    tops = tops + to_cell_vector(row_offset) + min(height + 1, 0)
    lefts = lefts + to_cell_vector(column_offset) + min(width + 1, 0)
    height, width = abs(height), abs(width)
    is_on_sheet = (tops >= 1) & (lefts >= 1) & (tops + height - 1 <= MAX_ROWS) & (lefts + width - 1 <= MAX_COLUMNS)
    require_condition(require_uniform(is_on_sheet), CellError.REF)
    return Range(pack_key(sheets, tops, lefts), height, width, is_scheduled=False)


@register_function("ANCHORARRAY", computes_references=True)
def get_spill_range(anchor: Address, *, context: Context) -> Range:
    """The # operator: A1# is the range that the array in A1 spills into."""
    grid, cells = context.frame.grid, to_range(anchor)
    owners = grid.owners[grid.index.find_slots(cells.corners)]
    require_condition(require_uniform(owners >= 0), CellError.REF)
    actual, requested = grid.formulas.results.take(owners), grid.formulas.spill_extent.take(owners)
    is_unblocked = actual.heights * actual.widths == requested.heights * requested.widths
    require_condition(require_uniform((actual.corners == cells.corners) & is_unblocked), CellError.REF)
    return to_computed_range(actual)


@register_function("SINGLE")
def apply_implicit_intersection(value: Cells, *, context: Context) -> FormulaResult:
    """The @ operator."""
    if isinstance(value, Values):
        return context.frame.read_scalar(value)
    corners, is_outside = value.areas.intersect_implicitly(context.frame.block.keys)
    require_condition(not require_uniform(is_outside))
    return Range(corners, 1, 1, value.is_scheduled)


@register_function("TRIMRANGE")
def trim_range(
    array: Cells, row_mode: UniformInt | None = None, column_mode: UniformInt | None = None, *, context: Context
) -> FormulaResult:
    """A mode is 0 to keep blank rows or columns, 1 to trim leading ones, 2 trailing ones, or 3 (the default) both."""
    if isinstance(array, Values):
        return array
    values = context.frame.read_range(array).expanded
    if values.shape[0] * values.shape[3] > 1:
        raise LaneDivergence
    filled_indices = np.nonzero(values.kinds[0, :, :, 0] != BLANK)
    require_condition(len(filled_indices[0]), CellError.REF)
    bounds = []
    for mode, indices, size in zip((row_mode, column_mode), filled_indices, get_result_shape(array), strict=True):
        require_condition(mode is None or 0 <= mode <= 3)
        start = int(indices.min()) if mode in (None, 1, 3) else 0
        bounds.append((start, int(indices.max()) + 1 if mode in (None, 2, 3) else size))
    (top, bottom), (left, right) = bounds
    return Range(array.corners + top * ROW_STRIDE + left, bottom - top, right - left, array.is_scheduled)
