"""The dependency graph of formulas, and its topological levels."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.keys import ROW_STRIDE, Areas, CellIndex
from cellnet.formula.spans import concatenate_ranges

IN_CYCLE = np.iinfo(np.int32).max  # the level of the nodes in a cycle or downstream of one
_MIN_VECTORIZED_NODES = 64


class AreaReads(NamedTuple):
    """Parallel arrays: each of `formulas` reads the area at the same index of `areas`."""

    formulas: np.ndarray
    areas: Areas

    @staticmethod
    def concatenate(parts: list[AreaReads]) -> AreaReads:
        formulas = np.concatenate([np.zeros(0, np.int64), *(part.formulas for part in parts)])
        return AreaReads(formulas, Areas.concatenate([part.areas for part in parts]))


class _Adjacency:
    """Adjacency lists in CSR format. Traversing them in plain Python takes linear time even for long chains."""

    def __init__(self, size: int, sources: np.ndarray, targets: np.ndarray) -> None:
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=size))]).data
        self.neighbors = targets[np.argsort(sources, kind="stable")].data

    def find_reachable(self, seeds: np.ndarray, is_traversable: np.ndarray) -> np.ndarray:
        """Return the nodes reachable from `seeds`, inclusive, in the subgraph of the mask `is_traversable`."""
        starts, neighbors = self.starts, self.neighbors
        is_unvisited = bytearray(is_traversable.data)
        visited = []
        for node in seeds.tolist():
            if is_unvisited[node]:
                is_unvisited[node] = False
                visited.append(node)
        for node in visited:
            for neighbor in neighbors[starts[node] : starts[node + 1]]:
                if is_unvisited[neighbor]:
                    is_unvisited[neighbor] = False
                    visited.append(neighbor)
        return np.array(visited, np.int64)

    def remove_edges(self, nodes: list[int], in_degrees: np.ndarray) -> list[int]:
        """Subtract the edges from `nodes` from `in_degrees` in place, and return the nodes that reach 0."""
        starts, neighbors = self.starts, self.neighbors
        if len(nodes) > _MIN_VECTORIZED_NODES:
            offsets, indices = np.asarray(starts), np.array(nodes)
            edges = concatenate_ranges(offsets[indices], offsets[indices + 1] - offsets[indices])
            targets = np.asarray(neighbors)[edges]
            np.subtract.at(in_degrees, targets, 1)
            ready = np.sort(targets[in_degrees[targets] == 0])
            return ready[np.diff(ready, prepend=-1) != 0].tolist()  # several times faster than np.unique
        counts, released = in_degrees.data, []
        for node in nodes:
            for neighbor in neighbors[starts[node] : starts[node + 1]]:
                counts[neighbor] = in_degree = counts[neighbor] - 1
                if not in_degree:
                    released.append(neighbor)
        return released


class DependencyGraph:
    """The nodes are the formulas, followed by one node per unique range, whose edges all of its readers share."""

    def __init__(self, formula_count: int, reads: AreaReads, result_index: CellIndex, owners: np.ndarray) -> None:
        """`result_index` indexes the cells that formulas fill, and `owners` gives the formula for each of its slots."""
        self._reads = reads
        is_cell = (reads.areas.heights == 1) & (reads.areas.widths == 1)
        slots = result_index.find_slots(reads.areas.corners[is_cell])
        is_result = slots != result_index.missing_slot

        ranges, range_of_read = _find_unique_areas(reads.areas.take(~is_cell))
        extensions, remainders = _split_off_prefixes(ranges)
        range_of_member, members = result_index.find_slots_within(remainders)

        self.size = formula_count + len(ranges.corners)
        edges = [
            (owners[slots[is_result]], reads.formulas[is_cell][is_result]),
            (owners[members], formula_count + range_of_member),
            (formula_count + extensions - 1, formula_count + extensions),
            (formula_count + range_of_read, reads.formulas[~is_cell]),
        ]
        self._sources, self._targets = (np.concatenate(endpoints) for endpoints in zip(*edges, strict=True))
        self._forward = _Adjacency(self.size, self._sources, self._targets)

    def find_readers(self, corner: int, height: int, width: int) -> np.ndarray:
        """Return the formulas that directly read a cell of the area, possibly with duplicates."""
        return self._reads.formulas[self._reads.areas.find_overlaps(corner, height, width)]

    def find_downstream(self, nodes: np.ndarray, is_traversable: np.ndarray | None = None) -> np.ndarray:
        """Return `nodes` and their transitive dependents, in the subgraph of the mask `is_traversable`."""
        mask = np.ones(self.size, bool) if is_traversable is None else is_traversable
        return self._forward.find_reachable(nodes, mask)

    def find_upstream(self, nodes: np.ndarray, is_traversable: np.ndarray) -> np.ndarray:
        """Return `nodes` and their transitive precedents, in the subgraph of the mask `is_traversable`."""
        return self._backward.find_reachable(nodes, is_traversable)

    @cached_property
    def _backward(self) -> _Adjacency:
        return _Adjacency(self.size, self._targets, self._sources)

    @cached_property
    def levels(self) -> np.ndarray:
        """The length of the longest path to each node, or IN_CYCLE. Nodes of one level are mutually independent.

        All sinks share the last level, so that a column of sinks beside a chain is one block.
        """
        in_degrees, levels = np.bincount(self._targets, minlength=self.size), np.full(self.size, IN_CYCLE)
        ready, order, level_sizes = np.flatnonzero(in_degrees == 0).tolist(), [], []
        while ready:
            order += ready
            level_sizes.append(len(ready))
            ready = self._forward.remove_edges(ready, in_degrees)
        levels[order] = np.repeat(np.arange(len(level_sizes)), level_sizes)
        levels[(np.diff(self._forward.starts) == 0) & (levels != IN_CYCLE)] = len(level_sizes)
        return levels


def _find_unique_areas(areas: Areas) -> tuple[Areas, np.ndarray]:
    """Return the unique areas, sorted by corner, width and height, and the inverse indices."""
    order = np.lexsort((areas.heights, areas.widths, areas.corners))
    ordered = areas.take(order)
    is_new = np.any([np.diff(field, prepend=-1) != 0 for field in ordered], axis=0)
    inverse_indices = np.empty_like(order)
    inverse_indices[order] = np.cumsum(is_new) - 1
    return ordered.take(is_new), inverse_indices


def _split_off_prefixes(ranges: Areas) -> tuple[np.ndarray, Areas]:
    """Represent A$1:A9 as A$1:A8 plus one row, so that the edge count of running totals is linear.

    Returns the indices of the sorted `ranges` that extend their predecessor, and the area that each range adds.
    """
    is_extension = (np.diff(ranges.corners, prepend=-1) == 0) & (np.diff(ranges.widths, prepend=-1) == 0)
    prefix_heights = np.where(is_extension, np.roll(ranges.heights, 1), 0)
    remainders = Areas(ranges.corners + prefix_heights * ROW_STRIDE, ranges.heights - prefix_heights, ranges.widths)
    return np.flatnonzero(is_extension), remainders
