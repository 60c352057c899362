"""Bind all formulas, and partition them into blocks in dependency order."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from weakref import WeakValueDictionary

import numpy as np

from cellnet.engine.binding.binder import bind_template
from cellnet.engine.binding.template import FormulaTemplate
from cellnet.engine.frame import ValuesEvaluator
from cellnet.engine.scheduler.blocks import Block, BoundGroup
from cellnet.engine.scheduler.dependencies import IN_CYCLE, AreaReads
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.grid import Grid
from cellnet.formula.address import Addresses


class Program:
    """All live formulas of the loaded sheets, bound and grouped."""

    def __init__(self, source: WorkbookSource, grid: Grid) -> None:
        self.formula_count = len(grid.formulas.is_live)
        self.groups: list[BoundGroup] = []
        self.evaluators: list[ValuesEvaluator] = []
        self.computes_references = False
        self._group_indices, self._member_indices = np.zeros((2, self.formula_count), np.int64)
        self._block_cache: WeakValueDictionary[bytes, Block] = WeakValueDictionary()  # plans share their blocks
        reads = []
        for formulas, template in _iterate_templates(source, grid):
            bound = bind_template(source, template, is_array=bool(grid.formulas.is_array[formulas[0]]))
            reads += [AreaReads(formulas, areas) for areas in bound.reads]
            self.computes_references |= bound.computes_references
            all_areas = [grid.formulas.results.take(formulas), *bound.operands]
            for rows in _group_rows([size for areas in all_areas for size in (areas.heights, areas.widths)]):
                self._group_indices[formulas[rows]] = len(self.groups)
                self._member_indices[formulas[rows]] = np.arange(len(rows))
                operands = [areas.take(rows) for areas in bound.operands]
                numbers = [column if len(column) == 1 else column[rows] for column in bound.numbers]
                self.groups.append(BoundGroup(grid, len(self.evaluators), formulas[rows], operands, numbers))
            self.evaluators.append(bound.evaluate)
        self.reads = AreaReads.concatenate(reads)

    def partition_formulas(self, nodes: np.ndarray, levels: np.ndarray) -> list[np.ndarray]:
        """Split the formulas among the dependency graph's `nodes` by level and group, in evaluation order."""
        formulas = np.sort(nodes[nodes < self.formula_count])
        return [formulas[rows] for rows in _group_rows([levels[formulas], self._group_indices[formulas]])]

    def list_blocks(self, nodes: np.ndarray, levels: np.ndarray) -> list[Block]:
        """Return a cached block for each partition of `nodes`, in evaluation order."""
        return [self._get_cached_block(formulas, levels) for formulas in self.partition_formulas(nodes, levels)]

    def iterate_blocks(self, nodes: np.ndarray, levels: np.ndarray) -> Iterator[Block]:
        """Create the same blocks lazily, uncached: those of a long chain need more memory than all its cells."""
        return (self._create_block(formulas, levels) for formulas in self.partition_formulas(nodes, levels))

    def _create_block(self, formulas: np.ndarray, levels: np.ndarray) -> Block:
        group = self.groups[self._group_indices[formulas[0]]]
        return Block(group, self._member_indices[formulas], levels[formulas[0]] != IN_CYCLE)

    def _get_cached_block(self, formulas: np.ndarray, levels: np.ndarray) -> Block:
        key = formulas.tobytes()
        if (block := self._block_cache.get(key)) is None or block.is_scheduled != (levels[formulas[0]] != IN_CYCLE):
            block = self._block_cache[key] = self._create_block(formulas, levels)
        return block


def _group_rows(columns: list[np.ndarray]) -> list[np.ndarray]:
    """Return the ascending row indices of each set of equal rows of `columns`, with the sets in lexicographic order."""
    row_count = len(columns[0])
    varying_columns = [column for column in columns if row_count > 1 and (column != column[0]).any()]
    if not varying_columns:
        return [np.arange(row_count)] if row_count else []
    order = np.lexsort(varying_columns[::-1])
    differences = [np.diff(column[order]) for column in varying_columns]
    starts = np.flatnonzero(np.any(differences, axis=0)) + 1
    return [order[start:stop] for start, stop in pairwise([0, *starts.tolist(), row_count])]


def _iterate_templates(source: WorkbookSource, grid: Grid) -> Iterator[tuple[np.ndarray, FormulaTemplate]]:
    """Yield the ascending indices and the template of the live formulas of each pattern.

    Sheets share a template unless they have sheet-scoped names, which could resolve differently.
    """
    parts_by_pattern = defaultdict(list)
    for sheet_index, sheet, first_formula in source.iterate_sheets():
        scope = sheet_index if source.has_local_names(sheet_index) else None
        for pattern, members, cells, numbers in sheet.groups:
            part = first_formula + members, numbers, sheet.formula_keys[members], sheet.anchor_keys[members], *cells
            parts_by_pattern[pattern, scope].append(part)
    flags = grid.formulas.is_live, grid.formulas.is_array, grid.formulas.spills
    for (pattern, _), parts in parts_by_pattern.items():
        all_formulas, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        for unsorted_rows in _group_rows([flag[all_formulas] for flag in flags]):
            rows = unsorted_rows[np.argsort(all_formulas[unsorted_rows], kind="stable")]
            numbers, formula_keys, anchor_keys, *addresses = (column[rows] for column in columns)
            template = FormulaTemplate(pattern, Addresses(*addresses), numbers, formula_keys, anchor_keys)
            if grid.formulas.is_live[all_formulas[rows[0]]]:
                yield all_formulas[rows], template
