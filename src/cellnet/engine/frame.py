"""The evaluation frame: runs a block, and gives its formulas access to the values of other cells."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cellnet.engine.calendar import DATE_ORIGIN, DAYS_BEFORE_1904
from cellnet.engine.coercion import replace_blanks
from cellnet.engine.scheduler.blocks import Block
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.grid import Grid
from cellnet.engine.storage.ranges import CachedValues, GatheredRange, Range, ReadStrategy, read_dense, read_trimmed
from cellnet.engine.storage.values import Values, broadcast_values, mark_errors, select_values
from cellnet.formula.values import CellError

type FormulaResult = Values | Range
type Evaluator = Callable[[EvaluationFrame], FormulaResult]
type ValuesEvaluator = Callable[[EvaluationFrame], Values]
type ReadCheck = Callable[[Block, Range], None]  # raises unless the range is up to date

_MIN_CACHED_CELLS = 256


def get_result_shape(result: FormulaResult) -> tuple[int, int]:
    """Return the (height, width) of `result` in each lane."""
    return (result.height, result.width) if isinstance(result, Range) else (result.shape[1], result.shape[2])


class EvaluationFrame:
    """Reads from and writes to the grid. The subclass Sweep redirects both to its own store."""

    block: Block  # the block being evaluated

    def __init__(
        self, source: WorkbookSource, grid: Grid, evaluators: Sequence[ValuesEvaluator], check_read: ReadCheck
    ) -> None:
        """`evaluators` is indexed by `BoundGroup.evaluator_index`. `check_read` precedes each unscheduled read."""
        self.source, self.grid, self._evaluators, self._check_read = source, grid, evaluators, check_read
        self.lane_count = 0  # the length of axis 0: the block's cells, or the elements that MAP evaluates at once
        self.scope: Mapping[str, FormulaResult] = {}  # the variables of LET and LAMBDA
        self.active_lanes: np.ndarray | None = None  # a mask of the lanes that take the current branch; None for all
        self.call_depth = self.call_count = self.random_call_count = 0

    def enter_context(self) -> np.errstate:
        """Set the workbook's date origin, and return a context without floating-point warnings, to run blocks in."""
        DATE_ORIGIN.set(DAYS_BEFORE_1904 if self.source.document.uses_1904_dates else 0)
        return np.errstate(all="ignore")

    def run_block(self, block: Block) -> None:
        """Evaluate the formulas of `block` and store their results."""
        self.block, self.lane_count, self.scope, self.active_lanes = block, len(block.members), {}, None
        self.call_depth = self.call_count = self.random_call_count = 0
        group = block.group
        values = self._evaluators[group.evaluator_index](self)
        if group.spills:
            values = self._check_spill(values, group.results)
        if not values.is_scalar:
            values = broadcast_values(values, group.results.height, group.results.width)
        self.write_results(replace_blanks(values))

    def _check_spill(self, values: Values, results: Range) -> Values:
        """Record size changes of dynamic arrays, and return `values` with #SPILL! for each blocked array."""
        _, height, width, _ = values.shape
        _, heights, widths = self.grid.formulas.spill_extent.take(self.block.formulas)
        if (is_resized := (heights != height) | (widths != width)).any():
            self.resize_spills(self.block.formulas[is_resized], height, width)
        is_blocked = (heights != results.height) | (widths != results.width)
        return values.with_errors(mark_errors(is_blocked.reshape(-1, 1, 1, 1), CellError.SPILL))

    def evaluate_branch(self, lane_mask: np.ndarray, branch: Callable[[], FormulaResult]) -> FormulaResult:
        """Evaluate `branch`, whose result the caller uses only in the lanes of `lane_mask`."""
        outer_mask = self.active_lanes
        self.active_lanes = lane_mask if outer_mask is None else outer_mask & lane_mask
        try:
            return branch()
        finally:
            self.active_lanes = outer_mask

    def clear_inactive_lanes(self, values: Values) -> Values:
        """Return `values` with blanks in the inactive lanes, which saves unvectorized text operations there."""
        if self.active_lanes is None or values.shape[::3] != self.active_lanes.shape[::3]:
            return values
        return select_values(self.active_lanes, values, Values.from_scalar(None))

    def resize_spills(self, formulas: np.ndarray, height: int, width: int) -> None:
        """Record a new size for dynamic arrays. WorkbookState detects the new dict and rebuilds the Grid."""
        keys = self.grid.formulas.results.corners[formulas].tolist()
        self.source.spill_sizes = self.source.spill_sizes | dict.fromkeys(keys, (height, width))

    def gather_range(self, cells: Range, strategy: ReadStrategy) -> tuple[Values, np.ndarray | None]:
        """Return the values of the unique rectangles of `cells`, and the inverse indices as in GatheredRange."""
        if not cells.is_scheduled:
            self._check_read(self.block, cells)
        slots, inverse_indices, _ = cells.find_slots(strategy, self.grid.index)
        if slots.size < _MIN_CACHED_CELLS:
            return self.grid.values.take_rows(slots), inverse_indices
        return self._gather_cached(cells, slots), inverse_indices

    def _gather_cached(self, cells: Range, slots: np.ndarray) -> Values:
        """Cache ranges of unedited constants, such as weights, so that changing an input does not gather them again."""
        grid, cached = self.grid, cells.cached_values
        if cached is None or cached.slots is not slots or cached.revision != grid.revision:
            values = grid.values.take_rows(slots)
            if cells.has_cached_slots(slots):
                cells.cached_values = CachedValues(slots, grid.revision, values if grid.is_unmodified(slots) else None)
            return values
        return grid.values.take_rows(slots) if cached.values is None else cached.values

    def write_results(self, values: Values) -> None:
        self.grid.write_values(self.block.slots, values)

    def read_array(self, result: FormulaResult, strategy: ReadStrategy = read_dense) -> Values:
        """Return the values of `result`, with shape (cells, height, width, samples)."""
        if isinstance(result, Values):
            return result
        values, indices = self.gather_range(result, strategy)
        return values if indices is None else GatheredRange(values, indices, result.height, result.width).expanded

    def read_range(self, result: FormulaResult) -> GatheredRange:
        """Return the values of `result` without expanding repeated rectangles or trailing blanks."""
        if isinstance(result, Values):
            return GatheredRange.from_values(result)
        return GatheredRange(*self.gather_range(result, read_trimmed), result.height, result.width)

    def read_scalar(self, result: FormulaResult) -> Values:
        """Apply implicit intersection: a range's cell in the formula's row or column, or an array's first element."""
        if isinstance(result, Values):
            return result if result.is_scalar else result[:, :1, :1]
        if result.height == result.width == 1:
            return self.gather_range(result, read_dense)[0]  # single cells never have inverse indices
        corners, is_outside = result.areas.intersect_implicitly(self.block.keys)
        values = self.read_array(Range(corners, 1, 1, result.is_scheduled))
        return values.with_errors(mark_errors(is_outside.reshape(-1, 1, 1, 1), CellError.VALUE))
