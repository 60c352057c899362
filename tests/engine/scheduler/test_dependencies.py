"""DependencyGraph, compared with a plain graph that has one edge for each pair of formulas."""

import random
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from cellnet.engine.scheduler.dependencies import IN_CYCLE, AreaReads, DependencyGraph
from cellnet.engine.storage.keys import Areas, CellIndex, pack_key

SEEDS = range(12)


class Read(NamedTuple):
    formula: int
    top: int
    left: int
    height: int = 1
    width: int = 1

    @property
    def cells(self):
        return set(product(range(self.top, self.top + self.height), range(self.left, self.left + self.width)))


def build_graph(owners, reads):
    """`owners` maps each computed (row, column) to its formula."""
    formulas, tops, lefts, heights, widths = np.array(reads).T
    cells = sorted(owners)
    result_index = CellIndex(np.array([pack_key(0, *cell) for cell in cells]))
    area_reads = AreaReads(formulas, Areas(pack_key(0, tops, lefts), heights, widths))
    return DependencyGraph(max(owners.values()) + 1, area_reads, result_index, np.array([owners[c] for c in cells]))


def generate_sheet(seed):
    """Return the owners and reads of 20 formulas in 8 rows of 4 cells. Only odd seeds can have cycles.

    Formula 19 is an array formula of three cells. Ranges often share a corner, as those of running totals do.
    """
    rng = random.Random(seed)
    cells = sorted(rng.sample(list(product(range(2, 9), range(1, 5))), 22))
    owners = {cell: min(index, 19) for index, cell in enumerate(cells)}
    reads = []
    for formula, (row, _) in enumerate(cells[:20]):
        for _ in range(rng.randint(0, 2)):
            last_row = 8 if seed % 2 and rng.random() < 0.15 else row - 1
            bottom, left = rng.randint(1, last_row), rng.randint(1, 3)
            top = rng.choice([1, bottom, rng.randint(1, bottom)])
            reads.append(Read(formula, top, left, bottom - top + 1, rng.randint(1, 2)))
    return owners, reads


def list_edges(owners, reads):
    """Return the (precedent, dependent) pairs."""
    return {(owners[cell], read.formula) for read in reads for cell in read.cells if cell in owners}


def compute_closure(seeds, edges, excluded=()):
    """Return `seeds` and all formulas reachable from them without visiting those in `excluded`."""
    reached = set(seeds) - set(excluded)
    while added := {target for source, target in edges if source in reached} - reached - set(excluded):
        reached |= added
    return reached


def find_cycle_dependents(edges):
    """Return the formulas in a cycle or downstream of one."""
    in_cycle = {source for source, target in edges if source in compute_closure([target], edges)}
    return compute_closure(in_cycle, edges)


@pytest.mark.parametrize("excluded", [[], [3, 8, 12]])
@pytest.mark.parametrize("seed", SEEDS)
def test_find_downstream_and_upstream_match_transitive_closure(seed, excluded):
    owners, reads = generate_sheet(seed)
    graph, edges = build_graph(owners, reads), list_edges(owners, reads)
    reversed_edges = {(target, source) for source, target in edges}
    is_traversable = np.ones(graph.size, bool)
    is_traversable[excluded] = False
    for formula in range(20):
        for find_nodes, direction in (graph.find_downstream, edges), (graph.find_upstream, reversed_edges):
            nodes = find_nodes(np.array([formula, formula]), is_traversable)
            assert sorted(nodes[nodes < 20]) == sorted(compute_closure([formula], direction, excluded))


@pytest.mark.parametrize("seed", SEEDS)
def test_find_readers_returns_formulas_that_read_area(seed):
    owners, reads = generate_sheet(seed)
    graph = build_graph(owners, reads)
    for top, left in product(range(1, 9), range(1, 5)):
        cells = {(top, left), (top + 1, left)}
        expected = {read.formula for read in reads if read.cells & cells}
        assert set(graph.find_readers(pack_key(0, top, left), height=2, width=1).tolist()) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_levels_order_dependencies_and_mark_cycles(seed):
    owners, reads = generate_sheet(seed)
    levels, edges = build_graph(owners, reads).levels, list_edges(owners, reads)
    cycle_dependents = find_cycle_dependents(edges)
    assert {formula for formula in range(20) if levels[formula] == IN_CYCLE} == cycle_dependents
    assert all(levels[source] < levels[target] for source, target in edges if target not in cycle_dependents)


def test_generated_sheets_include_cyclic_and_acyclic_graphs():
    assert {bool(find_cycle_dependents(list_edges(*generate_sheet(seed)))) for seed in SEEDS} == {False, True}


@pytest.mark.parametrize("width", [3, 100], ids=["scalar", "vectorized"])
def test_levels_equal_row_index_when_each_row_reads_previous_row(width):
    owners = {(row, column): (row - 1) * width + column - 1 for row in (1, 2, 3, 4) for column in range(1, width + 1)}
    reads = [
        Read(formula, row - 1, read_column)
        for (row, column), formula in owners.items()
        for read_column in (column, column % width + 1)
        if row > 1
    ]
    *inner_rows, sinks = build_graph(owners, reads).levels.reshape(4, width).tolist()
    assert inner_rows == [[level] * width for level in (0, 1, 2)]
    assert len(set(sinks)) == 1 and 2 < sinks[0] < IN_CYCLE


def test_levels_put_all_sinks_on_one_level():
    """A1:A3 is a chain, and column B reads column A in its own row."""
    owners = {(1, 1): 0, (2, 1): 1, (3, 1): 2, (1, 2): 3, (2, 2): 4, (3, 2): 5}
    levels = build_graph(owners, [Read(1, 1, 1), Read(2, 2, 1), Read(3, 1, 1), Read(4, 2, 1), Read(5, 3, 1)]).levels
    assert levels[:3].tolist() == [0, 1, 2]
    assert levels[3] == levels[4] == levels[5] > 2


def test_running_totals_have_linear_edge_count():
    row_count = 200
    owners = {(row + 1, column + 1): 2 * row + column for row in range(row_count) for column in (0, 1)}
    graph = build_graph(owners, [Read(owners[row, 2], 1, 1, height=row) for row in range(1, row_count + 1)])
    assert len(graph._sources) <= 3 * row_count
