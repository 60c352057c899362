"""Incremental calculation: evaluate only the stale formulas that the requested cells depend on."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cellnet.engine.frame import EvaluationFrame
from cellnet.engine.scheduler.blocks import Block
from cellnet.engine.scheduler.dependencies import IN_CYCLE, AreaReads, DependencyGraph
from cellnet.engine.scheduler.program import Program
from cellnet.engine.signals import LaneDivergence, StaleReferenceError, UnsupportedFormulaError
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.grid import Grid
from cellnet.engine.storage.keys import Areas
from cellnet.engine.storage.ranges import Range
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.utils.garbage_collection import bind_weakly, pause_garbage_collection


class _InputRejectedError(UnsupportedFormulaError):
    """A computed reference reads a formula that has no value, because the formula `origin` is unsupported."""

    def __init__(self, origin: int) -> None:
        self.origin = origin


class _SuspendedBlock(NamedTuple):
    block: Block
    markers: set[tuple[int, bool]]  # each formula, and whether it is the block's only one


class Calculator:
    """Evaluates the formulas of one Grid, and tracks which are stale or unsupported."""

    def __init__(self, source: WorkbookSource, grid: Grid) -> None:
        self.source, self.grid = source, grid
        self.program = Program(source, grid)
        self.graph = self.build_graph([])
        self.is_stale = np.ones(self.graph.size, bool)
        self.is_stale[: self.program.formula_count] = grid.formulas.is_live
        self.error_origin = np.full(self.graph.size, -1)  # for each node without a value, the unsupported formula
        self.error_causes: dict[int, str] = {}
        self.computed_reads: list[AreaReads] = []  # the reads of computed references since the last edit
        self._has_edits = False
        self._frame = EvaluationFrame(source, grid, self.program.evaluators, bind_weakly(self._check_read))
        self._is_volatile = np.zeros(self.program.formula_count, bool)
        self._get_affected_nodes = lru_cache(64)(bind_weakly(self._find_affected_nodes))
        self._get_plan = lru_cache(8)(bind_weakly(self._build_plan))

    def build_graph(self, extra_reads: list[AreaReads]) -> DependencyGraph:
        """Return the dependency graph of the program's static references and `extra_reads`."""
        reads = AreaReads.concatenate([self.program.reads, *extra_reads])
        return DependencyGraph(self.program.formula_count, reads, self.grid.result_index, self.grid.result_owners)

    def invalidate_area(self, corner: int, height: int, width: int) -> None:
        """Mark the dependents of an edited area, and all formulas without a value, as stale."""
        self.is_stale[self._get_affected_nodes(corner, height, width)] = True
        self._has_edits = True
        self.computed_reads.clear()
        if self.error_causes:
            self.is_stale[self.error_origin >= 0] = True
            self.error_origin[:] = -1
            self.error_causes.clear()

    def _find_affected_nodes(self, corner: int, height: int, width: int) -> np.ndarray:
        """As in Excel, any edit also affects the volatile formulas: those with a computed reference."""
        seeds = [self.graph.find_readers(corner, height, width), np.flatnonzero(self._is_volatile)]
        return self.graph.find_downstream(np.concatenate(seeds))

    def calculate_formulas(self, formulas: np.ndarray) -> None:
        if np.count_nonzero(self.is_stale[formulas]):
            self._update_targets(formulas.tobytes())

    def calculate_all(self) -> None:
        if self.is_stale.any():
            self._update_targets(None)

    def _update_targets(self, targets: bytes | None) -> None:
        """Calculate `targets`, or all formulas if None. As bytes they can key the plan cache of a set/get loop."""
        blocks: Iterable[Block]
        if self._has_edits:
            nodes, blocks = self._get_plan(targets, self.is_stale.tobytes())
        else:  # most workbooks are calculated only once
            nodes = self._find_stale_nodes(targets, self.is_stale)
            blocks = self.program.iterate_blocks(nodes, self.graph.levels)
        with self._frame.enter_context():
            self._run_blocks(blocks)
        self.is_stale[nodes] = False

    def _find_stale_nodes(self, targets: bytes | None, is_stale: np.ndarray) -> np.ndarray:
        if targets is None:
            return np.flatnonzero(is_stale)
        return self.graph.find_upstream(np.frombuffer(targets, np.int64), is_stale)

    @pause_garbage_collection()
    def _build_plan(self, targets: bytes | None, stale_mask: bytes) -> tuple[np.ndarray, list[Block]]:
        nodes = self._find_stale_nodes(targets, np.frombuffer(stale_mask, bool))
        return nodes, self.program.list_blocks(nodes, self.graph.levels)

    def _run_blocks(self, blocks: Iterable[Block]) -> None:
        """Run `blocks` in order. A block that reads stale formulas is suspended until they are calculated."""
        stack: list[Block | _SuspendedBlock] = []
        remaining_blocks = iter(blocks)
        suspended: set[tuple[int, bool]] = set()
        has_suspended = False
        while (block := stack.pop() if stack else next(remaining_blocks, None)) is not None:
            if isinstance(block, _SuspendedBlock):
                suspended -= block.markers
                block = block.block
            if (has_suspended or self.error_causes) and not (is_stale := self.is_stale[block.formulas]).all():
                if is_stale.any():
                    stack.append(block.select_members(is_stale))
                continue
            try:
                self._frame.run_block(block)
                self.is_stale[block.formulas] = False
            except LaneDivergence:
                stack += self._split_or_reject_block(block, "passes an array where cellnet supports only one value")
            except UnsupportedFormulaError as error:
                self._reject_formulas(block.formulas, error)
            except StaleReferenceError as error:
                # A block may read its own cells. Only a single formula that is suspended twice is in a cycle.
                markers = {(formula, len(block.formulas) == 1) for formula in block.formulas.tolist()}
                if suspended.isdisjoint(markers):
                    suspended |= markers
                    has_suspended = True
                    stack += [_SuspendedBlock(block, markers), *reversed(self._list_required_blocks(error.formulas))]
                else:
                    stack += self._split_or_reject_block(block, "is part of a circular reference")

    def _split_or_reject_block(self, block: Block, cause: str) -> list[Block]:
        """Return the halves of `block` in stack order, or reject it with `cause` if it has only one formula."""
        if len(block.formulas) > 1:
            return block.split_in_half()[::-1]
        self._reject_formulas(block.formulas, UnsupportedFormulaError(cause))
        return []

    def _list_required_blocks(self, formulas: np.ndarray) -> list[Block]:
        """Formulas in a cycle request their inputs on demand, so that untaken branches are not evaluated."""
        nodes = self.graph.find_upstream(formulas, self.is_stale & (self.graph.levels != IN_CYCLE))
        return self.program.list_blocks(np.union1d(nodes, formulas), self.graph.levels)

    def _check_read(self, block: Block, cells: Range) -> None:
        """Raise unless all formulas in the unscheduled range `cells` have current values, and record the read."""
        formulas = self.grid.find_formulas(cells.areas)
        if len(stale_formulas := formulas[self.is_stale[formulas]]):
            raise StaleReferenceError(stale_formulas)
        if self.error_causes and (origin := int(self.error_origin[formulas].max(initial=-1))) >= 0:
            raise LaneDivergence if len(block.formulas) > 1 and len(cells.corners) > 1 else _InputRejectedError(origin)
        readers, corners = np.broadcast_arrays(block.formulas, cells.corners)
        self.computed_reads.append(AreaReads(readers, Areas.from_size(corners, cells.height, cells.width)))
        if not self._is_volatile[block.formulas].all():
            self._is_volatile[block.formulas] = True
            self._get_affected_nodes.cache_clear()

    def _reject_formulas(self, formulas: np.ndarray, error: UnsupportedFormulaError) -> None:
        """Mark `formulas` and their dependents as having no value."""
        origin = error.origin if isinstance(error, _InputRejectedError) else int(formulas[0])
        self.error_causes.setdefault(origin, str(error))
        affected_nodes = self.graph.find_downstream(formulas, self.error_origin < 0)
        self.error_origin[affected_nodes] = origin
        self.is_stale[affected_nodes] = False

    def require_results(self, formulas: np.ndarray) -> None:
        """Raise a CellnetError for the first of `formulas` that has no value, if any."""
        if self.error_causes and len(rejected := formulas[self.error_origin[formulas] >= 0]):
            raise CellnetError(self.describe_error(int(rejected[0])))

    def describe_error(self, formula: int) -> str:
        """Return the message that states why `formula` has no value."""
        origin = int(self.error_origin[formula])
        cause = f"{self.get_formula_cell(origin)} {self.error_causes[origin]}"
        return cause if formula == origin else f"{self.get_formula_cell(formula)} has no value, because {cause}"

    def get_formula_cell(self, formula: int) -> Area:
        return self.source.get_area(int(self.grid.formulas.results.corners[formula]))
