"""Calculate outputs for many input samples at once. Only the cells between inputs and outputs have a sample axis."""

import math
from collections.abc import Sequence
from copy import copy
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from cellnet.engine.frame import EvaluationFrame
from cellnet.engine.parallel import get_thread_count, map_in_parallel
from cellnet.engine.scheduler.blocks import Block
from cellnet.engine.scheduler.calculator import Calculator
from cellnet.engine.scheduler.dependencies import IN_CYCLE
from cellnet.engine.signals import LaneDivergence, StaleReferenceError, UnsupportedFormulaError
from cellnet.engine.storage.keys import NO_KEYS
from cellnet.engine.storage.ranges import Range, ReadStrategy
from cellnet.engine.storage.sweep_store import StoreRows, SweepStore
from cellnet.engine.storage.values import Values
from cellnet.utils.garbage_collection import bind_weakly

_CPU_CACHE_VALUES = 2**18  # the largest array of a chunk should fit in the CPU cache
_MIN_VALUES_PER_BLOCK = 2**14  # on average, to amortize the interpreter's overhead
_MIN_CHUNK_SIZE = 32  # samples, to amortize numpy's overhead per row
_MAX_STORE_VALUES = 2**23  # the memory limit, which overrides the three above
_SIMD_WIDTH = 8
_FIRST_CHUNK_SIZE = 2  # samples; this chunk measures the largest read
_CHUNKS_PER_TASK = 4  # Ctrl-C waits for the running tasks


class NotSweepableError(Exception):
    """The samples differ in their dependencies, so they must be calculated sequentially."""


class _ReadPlan(NamedTuple):
    """How to read a range. `source` is its rows of the store, or its values if all are constant."""

    shape: tuple[int, ...]
    source: StoreRows | Values
    inverse_indices: np.ndarray | None


class Sweep(EvaluationFrame):
    """A reusable plan from input ranges to output ranges. Editing the workbook invalidates it.

    The varying cells have consecutive rows of the store, so that most reads and writes are slices. Constants that are
    read in one range with varying cells, such as the zero padding of an image, get the rows after them.
    """

    def __init__(self, calculator: Calculator, inputs: Sequence[Range], outputs: Sequence[Range]) -> None:
        grid = calculator.grid
        super().__init__(calculator.source, grid, calculator.program.evaluators, bind_weakly(self._check_available))
        self._outputs = outputs
        self._blocks, self._has_constant_value = _plan_blocks(calculator, inputs, outputs)

        slot_groups = [grid.index.find_slots(cells.keys).ravel() for cells in inputs]
        slot_groups += [block.slots.ravel() for block in self._blocks]
        row_slices = [slice(*bounds) for bounds in pairwise(accumulate(map(len, slot_groups), initial=0))]
        self._input_rows, self._block_rows = row_slices[: len(inputs)], row_slices[len(inputs) :]
        self._varying_count: int = row_slices[-1].stop
        self._row_of_slot = np.full(grid.index.missing_slot + 1, -1)
        self._row_of_slot[np.concatenate(slot_groups)] = np.arange(self._varying_count)

        self._constant_slots = NO_KEYS
        self._new_constant_slots: list[np.ndarray] = []
        self._read_plans: dict[tuple[Range, ReadStrategy], _ReadPlan] = {}
        self._max_array_size = max(map(len, slot_groups))
        self._chunk_size = _FIRST_CHUNK_SIZE
        self._store = SweepStore.from_shape(0, 0)
        self._completed_row_count, self._target_rows = 0, slice(0)
        self._split_block = cache(Block.split_in_half)  # a block that diverges in one chunk tends to in the next

    def run_samples(self, samples: Sequence[np.ndarray]) -> list[list[Values]]:
        """Calculate the outputs for `samples`, which has one array of shape (samples, height, width) per input.

        Returns a list of outputs for each chunk of samples, each with shape (1, height, width, chunk size). In a
        parallel run, two small chunks go first, to find the constants and then the read plans for all threads.
        """
        sample_count, thread_count = len(samples[0]), get_thread_count()
        if thread_count == 1 or sample_count < _CHUNKS_PER_TASK * self._compute_chunk_size():
            return self._run_chunks(samples)
        split_points = [_FIRST_CHUNK_SIZE, 2 * _FIRST_CHUNK_SIZE]
        first, second, remaining = zip(*(np.split(data, split_points) for data in samples), strict=True)
        chunks = self._run_chunks(first) + self._run_chunks(second)
        tasks_per_thread = math.ceil(sample_count / (thread_count * _CHUNKS_PER_TASK * self._chunk_size))
        tasks = zip(*(np.array_split(data, tasks_per_thread * thread_count) for data in remaining), strict=True)
        return [*chunks, *chain(*map_in_parallel(self._run_task, tasks))]

    def _run_task(self, samples: Sequence[np.ndarray]) -> list[list[Values]]:
        """Run `samples` on a clone with its own copy of all mutable state, which is thread-safe."""
        clone = copy(self)
        clone._read_plans, clone._new_constant_slots = dict(self._read_plans), list(self._new_constant_slots)
        clone._check_read = bind_weakly(clone._check_available)
        return clone._run_chunks(samples)

    def _run_chunks(self, samples: Sequence[np.ndarray]) -> list[list[Values]]:
        sample_count, start, chunks = len(samples[0]), 0, []
        try:
            while start < sample_count:
                size = min(self._chunk_size, sample_count - start)
                self._allocate_store(size)
                for rows, data in zip(self._input_rows, samples, strict=True):
                    self._write_input(rows, data[start : start + size].reshape(size, -1).T)
                with self.enter_context():
                    for block, rows in zip(self._blocks, self._block_rows, strict=True):
                        self._completed_row_count = rows.start
                        self._run_or_split_block(block, rows)
                chunks.append([self._read_output(cells) for cells in self._outputs])
                start, self._chunk_size = start + size, self._compute_chunk_size()
        finally:
            self._store = SweepStore.from_shape(0, 0)
        return chunks

    def _compute_chunk_size(self) -> int:
        amortized_size = _MIN_VALUES_PER_BLOCK * len(self._blocks) // self._varying_count
        max_size = _MAX_STORE_VALUES // max(self._varying_count + len(self._constant_slots), self._max_array_size)
        size = min(max(_CPU_CACHE_VALUES // self._max_array_size, amortized_size, _MIN_CHUNK_SIZE), max_size)
        return size - size % _SIMD_WIDTH if size >= _SIMD_WIDTH else max(size, 1)

    def _allocate_store(self, sample_count: int) -> None:
        """Reallocate the store if `sample_count` has changed or more constants need rows."""
        if self._new_constant_slots:
            self._constant_slots = np.unique(np.concatenate([self._constant_slots, *self._new_constant_slots]))
            self._row_of_slot = self._row_of_slot.copy()  # shared with the clones
            self._row_of_slot[self._constant_slots] = self._varying_count + np.arange(len(self._constant_slots))
            self._new_constant_slots, self._read_plans = [], {}
        elif self._store.sample_count == sample_count:
            return
        self._store = SweepStore.from_shape(self._varying_count + len(self._constant_slots), sample_count)
        self._store.write_rows(slice(self._varying_count, None), self.grid.values[self._constant_slots])

    def _write_input(self, rows: slice, data: np.ndarray) -> None:
        """Integers are cast while they are copied into the store, which saves a pass over the largest array."""
        self._store.write_rows(rows, Values(data) if data.dtype.kind in "iu" else Values.from_data(data))

    def _read_output(self, cells: Range) -> Values:
        shape = 1, cells.height, cells.width, self._store.sample_count
        return self.read_array(cells).broadcast_to(shape).map_arrays(np.copy)

    def _run_or_split_block(self, block: Block, rows: slice) -> None:
        """Run `block` into `rows` of the store. If its lanes diverge, bisect its cells, and then the samples."""
        self._target_rows = rows
        try:
            self.run_block(block)
            return
        except UnsupportedFormulaError, StaleReferenceError:
            raise NotSweepableError from None
        except LaneDivergence:
            pass
        if len(block.members) > 1:
            first, second = self._split_block(block)
            middle = rows.start + first.slots.size
            self._run_or_split_block(first, slice(rows.start, middle))
            self._run_or_split_block(second, slice(middle, rows.stop))
            return
        store = self._store
        if store.sample_count == 1:
            raise NotSweepableError
        for half in store.split_in_half():
            self._store = half
            self._run_or_split_block(block, rows)
        self._store = store

    def resize_spills(self, formulas: np.ndarray, height: int, width: int) -> None:
        raise NotSweepableError

    def write_results(self, values: Values) -> None:
        shape = (*self.block.slots.shape, self._store.sample_count)
        if values.shape[:3] != shape[:3]:
            values = values.broadcast_to(shape)
        self._store.write_rows(self._target_rows, values.reshape(-1, values.shape[3]))

    def gather_range(self, cells: Range, strategy: ReadStrategy) -> tuple[Values, np.ndarray | None]:
        if not cells.is_scheduled:
            self._check_available(self.block, cells)
        if (plan := self._read_plans.get((cells, strategy))) is None:
            return self._gather_and_plan_range(cells, strategy)
        if isinstance(plan.source, Values):
            return plan.source, plan.inverse_indices
        return self._store.read_rows(plan.source).reshape(*plan.shape, -1), plan.inverse_indices

    def _gather_and_plan_range(self, cells: Range, strategy: ReadStrategy) -> tuple[Values, np.ndarray | None]:
        """Gather `cells`, and cache a _ReadPlan unless the range is temporary or its constants have no rows yet."""
        slots, inverse_indices, _ = cells.find_slots(strategy, self.grid.index)
        rows = self._row_of_slot[slots].ravel()
        is_cacheable = cells in self._outputs or self.block.has_range(cells)
        source: StoreRows | Values
        if not ((rows >= 0) & (rows < self._varying_count)).any():
            values = source = self.grid.values[slots]
        else:
            self._max_array_size = max(self._max_array_size, len(rows))
            is_contiguous = rows[0] >= 0 and (np.diff(rows) == 1).all()
            source = slice(rows[0], rows[-1] + 1) if is_contiguous else rows
            values = self._store.read_rows(source)
            if (is_missing := rows < 0).any():
                values, missing_slots = Values(values.number, values.kinds, values.text), slots.ravel()[is_missing]
                values[is_missing] = self.grid.values[missing_slots]
                if is_cacheable:
                    self._new_constant_slots.append(missing_slots)
                is_cacheable = False
            values = values.reshape(*slots.shape, -1)
        if is_cacheable:
            self._read_plans[cells, strategy] = _ReadPlan(slots.shape, source, inverse_indices)
        return values, inverse_indices

    def _check_available(self, block: Block, cells: Range) -> None:
        """Raise NotSweepableError unless each formula in `cells` is constant or already calculated for this chunk."""
        _, results = self.grid.result_index.find_slots_within(cells.areas)
        rows = self._row_of_slot[self.grid.index.find_slots(self.grid.result_index.keys[results])]
        is_constant = (rows < 0) | (rows >= self._varying_count)
        has_constant_value = self._has_constant_value[self.grid.result_owners[results]]
        if not np.where(is_constant, has_constant_value, rows < self._completed_row_count).all():
            raise NotSweepableError


def _plan_blocks(
    calculator: Calculator, inputs: Sequence[Range], outputs: Sequence[Range]
) -> tuple[list[Block], np.ndarray]:
    """Return the blocks to run for each chunk, and a mask of the formulas whose current value holds for all samples."""
    grid, graph, formula_count = calculator.grid, calculator.graph, calculator.program.formula_count
    input_formulas = np.concatenate([grid.find_formulas(cells.areas) for cells in inputs])
    if grid.has_blocked_spills or grid.formulas.is_array[input_formulas].any():  # a sample could change the structure
        raise NotSweepableError
    # Any dynamic array may spill into an output.
    targets = np.concatenate([*(grid.find_formulas(cells.areas) for cells in outputs), grid.dynamic_arrays])
    if calculator.program.computes_references:  # their dependencies are known only after a calculation
        calculator.calculate_all()
        graph = calculator.build_graph(calculator.computed_reads)

    is_traversable = np.ones(graph.size, bool)
    is_traversable[input_formulas] = False
    readers = np.concatenate([graph.find_readers(int(cells.corners[0]), cells.height, cells.width) for cells in inputs])
    is_varying = np.zeros(graph.size, bool)
    is_varying[graph.find_downstream(readers, is_traversable)] = True
    required = graph.find_upstream(targets, is_traversable)

    constant_formulas = required[~is_varying[required] & (required < formula_count)]
    calculator.calculate_formulas(constant_formulas)
    varying_nodes = required[is_varying[required]]
    has_error = calculator.error_origin[:formula_count] >= 0
    if IN_CYCLE in graph.levels[varying_nodes] or has_error[constant_formulas].any():
        raise NotSweepableError
    has_value = ~calculator.is_stale[:formula_count] & ~has_error
    return calculator.program.list_blocks(varying_nodes, graph.levels), has_value & ~is_varying[:formula_count]
