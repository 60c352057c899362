"""Blocks: mutually independent formulas with one pattern and equal range sizes, which are evaluated together."""

from functools import cached_property

import numpy as np

from cellnet.engine.storage.grid import Grid
from cellnet.engine.storage.keys import Areas
from cellnet.engine.storage.ranges import ConcatenatedRange, Range
from cellnet.engine.storage.values import Values

_MAX_CHAIN_BLOCK_SIZE = 32  # a dependency chain has many such blocks, which share one lookup of their operands' slots
_MAX_CHAIN_RANGE_SIZE = 32


class BoundGroup:
    """Formulas that would form one block if none depended on another."""

    def __init__(
        self, grid: Grid, evaluator_index: int, formulas: np.ndarray, operands: list[Areas], numbers: list[np.ndarray]
    ) -> None:
        """`operands` and `numbers` have a row for each of `formulas`, but a number that they share has one row."""
        self._index, self.evaluator_index = grid.index, evaluator_index
        self.formulas, self.spills = formulas, bool(grid.formulas.spills[formulas[0]])
        self.numbers = list(map(Values, numbers))
        self.has_varying_numbers = any(len(column) > 1 for column in numbers)
        self.results, *self.operands = (
            Range(areas.corners, int(areas.heights[0]), int(areas.widths[0]), is_scheduled=True)
            for areas in [grid.formulas.results.take(formulas), *operands]
        )

    @cached_property
    def result_slots(self) -> np.ndarray:
        """Shape (formulas, height, width)."""
        return self._index.find_slots(self.results.keys)

    @cached_property
    def small_operand_slots(self) -> list[np.ndarray | None]:
        """For each operand, its slots with shape (formulas, height, width), or None if its range is large."""
        return [
            self._index.find_slots(cells.keys) if cells.height * cells.width <= _MAX_CHAIN_RANGE_SIZE else None
            for cells in self.operands
        ]


class Block:
    """A subset of a BoundGroup, with its own rows of the group's slots, numbers and ranges."""

    __slots__ = ("__weakref__", "_cache", "formulas", "group", "is_scheduled", "members", "numbers", "ranges", "slots")

    def __init__(self, group: BoundGroup, members: np.ndarray, is_scheduled: bool) -> None:
        """`members` are ascending indices into `group`. Unless `is_scheduled`, each read is checked for stale cells."""
        self.group, self.members, self.is_scheduled = group, members, is_scheduled
        self._cache: dict[tuple[int, ...], ConcatenatedRange] = {}
        start, stop = members.item(0), members.item(-1) + 1
        rows = slice(start, stop) if stop - start == len(members) else members
        self.formulas, self.slots = group.formulas[rows], group.result_slots[rows]
        self.numbers = group.numbers
        if group.has_varying_numbers:
            self.numbers = [
                values if len(values.number) == 1 else values.take_rows(members) for values in group.numbers
            ]
        is_in_chain = len(members) <= _MAX_CHAIN_BLOCK_SIZE < len(group.formulas) // 8
        operand_slots = group.small_operand_slots if is_in_chain else [None] * len(group.operands)
        self.ranges = [
            Range(cells.corners[rows], cells.height, cells.width, is_scheduled, None if slots is None else slots[rows])
            for cells, slots in zip(group.operands, operand_slots, strict=True)
        ]

    @property
    def keys(self) -> np.ndarray:
        """The key of each formula's cell."""
        return self.group.results.corners[self.members]

    def concatenate_ranges(self, indices: tuple[int, ...]) -> ConcatenatedRange:
        """Return the cached concatenation of the `ranges` at `indices`."""
        if indices not in self._cache:
            self._cache[indices] = ConcatenatedRange([self.ranges[index] for index in indices])
        return self._cache[indices]

    def has_range(self, cells: Range) -> bool:
        """Return whether `cells` has the lifetime of the block, unlike a range that a function computes."""
        return cells in self.ranges or isinstance(cells, ConcatenatedRange)

    def select_members(self, index: np.ndarray | slice) -> Block:
        return Block(self.group, self.members[index], self.is_scheduled)

    def split_in_half(self) -> list[Block]:
        middle = len(self.members) // 2
        return [self.select_members(slice(middle)), self.select_members(slice(middle, None))]
