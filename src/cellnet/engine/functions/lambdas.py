"""Higher-order functions, which apply a LAMBDA to the elements, rows or columns of an array."""

from collections.abc import Sequence

import numpy as np

from cellnet.engine.closures import Lambda
from cellnet.engine.frame import EvaluationFrame, FormulaResult, get_result_shape
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Cells, Context, UniformInt
from cellnet.engine.signals import FunctionError, LaneDivergence, check_array_size, require_condition
from cellnet.engine.storage.keys import ROW_STRIDE
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import Values, concatenate, resize_values
from cellnet.formula.values import CellError


def _require_lambda(value: FormulaResult, argument_count: int) -> Lambda:
    if not isinstance(value, Lambda) or not value.accepts_argument_count(argument_count):
        raise FunctionError(CellError.VALUE)
    return value


class _Slices:
    """An array split into elements, rows or columns of size `height` x `width`, in row-major order."""

    def __init__(self, array: FormulaResult, height: int = 1, width: int = 1) -> None:
        self._array, self._slice_shape = array, (height, width)
        array_height, array_width = get_result_shape(array)
        check_array_size(array_height, array_width)
        self.shape = array_height // height, array_width // width
        self.count = self.shape[0] * self.shape[1]

    def __getitem__(self, index: int) -> FormulaResult:
        (row, column), (height, width) = divmod(index, self.shape[1]), self._slice_shape
        if isinstance(self._array, Range):
            return Range(self._array.corners + row * ROW_STRIDE + column, height, width, self._array.is_scheduled)
        return self._array[:, row : row + height, column : column + width]

    def to_lanes(self) -> FormulaResult:
        """Return all slices, with shape (count, height, width, samples). The array's cell axis must have length 1."""
        (rows, columns), (height, width) = self.shape, self._slice_shape
        if isinstance(self._array, Range):
            key_offsets = (np.arange(rows)[:, None] * ROW_STRIDE + np.arange(columns)).ravel()
            return Range(self._array.corners + key_offsets, height, width, self._array.is_scheduled)
        tiles = self._array.map_arrays(lambda array: array.reshape(rows, height, columns, width, -1).swapaxes(1, 2))
        return tiles.reshape(self.count, height, width, -1)


def _read_element(frame: EvaluationFrame, result: FormulaResult) -> Values:
    """Read a scalar `result`. Anything else is #CALC!, because arrays cannot be nested."""
    require_condition(get_result_shape(result) == (1, 1) and not isinstance(result, Lambda), CellError.CALC)
    return frame.read_array(result)


def _stack_elements(elements: Sequence[Values], shape: tuple[int, int]) -> Values:
    column = concatenate(elements, axis=1)
    return column.reshape(column.shape[0], *shape, column.shape[3])


def _map_slices(frame: EvaluationFrame, function: FormulaResult, arguments: Sequence[_Slices]) -> Values:
    """Call `function` on each slice. In a one-cell block, the slices are the lanes of one call unless they diverge."""
    callback, count, shape = _require_lambda(function, len(arguments)), arguments[0].count, arguments[0].shape
    if frame.lane_count == 1:
        try:
            frame.lane_count = count
            lanes = _read_element(frame, callback(frame, *(slices.to_lanes() for slices in arguments)))
            return lanes.broadcast_to((count, *lanes.shape[1:])).reshape(1, *shape, -1)
        except LaneDivergence:
            pass
        finally:
            frame.lane_count = 1
    results = (callback(frame, *(slices[index] for slices in arguments)) for index in range(count))
    return _stack_elements([_read_element(frame, result) for result in results], shape)


@register_function("MAP")
def map_elements(first: Cells, *rest: Cells, context: Context) -> Values:
    """The last argument is the LAMBDA. Smaller arrays are padded with #N/A."""
    require_condition(rest)
    frame, arrays = context.frame, [first, *rest[:-1]]
    height, width = map(max, zip(*map(get_result_shape, arrays), strict=True))
    for index, array in enumerate(arrays):
        if get_result_shape(array) != (height, width):
            arrays[index] = resize_values(frame.read_array(array), height, width, CellError.NA)
    return _map_slices(frame, rest[-1], list(map(_Slices, arrays)))


@register_function("BYROW")
def map_rows(array: Cells, function: Cells, *, context: Context) -> Values:
    return _map_slices(context.frame, function, [_Slices(array, width=get_result_shape(array)[1])])


@register_function("BYCOL")
def map_columns(array: Cells, function: Cells, *, context: Context) -> Values:
    return _map_slices(context.frame, function, [_Slices(array, height=get_result_shape(array)[0])])


@register_function("MAKEARRAY")
def build_array(rows: UniformInt, columns: UniformInt, function: Cells, *, context: Context) -> Values:
    require_condition(rows >= 1 and columns >= 1)
    check_array_size(rows, columns)
    indices = [_Slices(Values(axis[None, ..., None] + 1.0)) for axis in np.indices((rows, columns))]
    return _map_slices(context.frame, function, indices)


def _accumulate_slices(
    frame: EvaluationFrame, initial: FormulaResult | None, slices: _Slices, function: FormulaResult
) -> list[FormulaResult]:
    """Return the accumulator after each slice. Without `initial`, it starts as the first slice."""
    callback = _require_lambda(function, 2)
    results = [slices[0] if initial is None else callback(frame, initial, slices[0])]
    for index in range(1, slices.count):
        results.append(callback(frame, results[-1], slices[index]))
    return results


@register_function("REDUCE")
def reduce_array(initial: Cells | None, array: Cells, function: Cells, *, context: Context) -> FormulaResult:
    return _accumulate_slices(context.frame, initial, _Slices(array), function)[-1]


@register_function("SCAN")
def scan_array(initial: Cells | None, array: Cells, function: Cells, *, context: Context) -> Values:
    results = _accumulate_slices(context.frame, initial, _Slices(array), function)
    return _stack_elements([_read_element(context.frame, result) for result in results], get_result_shape(array))
