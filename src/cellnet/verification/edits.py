"""Find the compiled cells that have been edited.

The checksums in the workbook detect any edit, whichever release compiled it. Only if one differs is the source
compiled again, to name every edited cell and to tell inserted rows and columns from edits.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.keys import ROW_STRIDE, pack_key, unpack_key
from cellnet.formula.address import Addresses, Area
from cellnet.formula.patterns import fill_pattern
from cellnet.formula.printer import format_literal
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.cell_hashes import CellHasher, HashedCells, Insertions
from cellnet.schema.checksums import SheetChecksum, compute_sums
from cellnet.verification.alignment import find_insertions, match_sheets

_MAX_CELLS_NAMED = 5  # on each sheet
_MAX_CONTENT_LENGTH = 100


class _Edit(NamedTuple):
    key: int
    original_key: int  # of the cell in the compiled workbook that it should equal


def find_edits(book: Workbook, checksums: Sequence[SheetChecksum], recompile: Callable[[], Workbook]) -> list[str]:
    """Return a message for each edited or deleted sheet. `recompile` compiles the workbook's source in memory."""
    original_names = match_sheets(book, checksums)
    current_names = {original: current for current, original in original_names.items()}
    messages = [f"the sheet `{c.name}` is missing" for c in checksums if c.name not in current_names]
    hasher = CellHasher(original_names)
    sheets = [
        _CompiledSheet(book, current_names[checksum.name], checksum, hasher)
        for checksum in checksums
        if checksum.name in current_names
    ]
    if all(sheet.is_unchanged() for sheet in sheets):
        return messages

    reference = recompile()
    comparison = _compare_sheets(sheets, reference)
    for sheet in sheets:
        edits = comparison.get(sheet.name)
        if edits is not None:
            messages += _describe_edits(sheet, edits, reference)
        elif not sheet.is_unchanged():
            messages += _describe_edits_from_checksum(sheet)
    return messages


def find_changed_inputs(book: Workbook, checksums: Sequence[SheetChecksum], reference: Workbook) -> Iterator[str]:
    """Yield messages for the input cells on the sheets of `checksums` that differ from those of `reference`."""
    for checksum in checksums:
        if checksum.name in book.sheet_names and checksum.name in reference.sheet_names:
            sheet = _CompiledSheet(book, checksum.name, checksum, CellHasher())
            expected = CellHasher().hash_sheet(reference.read_sheet(sheet.name), sheet.name)
            if sheet.has_matching_checksum() and compute_sums(checksum.keys, expected) == checksum.sums:
                keys = expected.keys[sheet.cells.get_hashes(expected.keys) != expected.hashes]
                yield from _describe_edits(sheet, [_Edit(key, key) for key in keys.tolist()], reference)


class _CompiledSheet:
    """A compiled sheet as the workbook has it now."""

    def __init__(self, book: Workbook, name: str, checksum: SheetChecksum, hasher: CellHasher) -> None:
        self.book, self.name, self.checksum = book, name, checksum
        self.cells = hasher.hash_sheet(book.read_sheet(name), checksum.name)

    def has_matching_checksum(self) -> bool:
        return compute_sums(self.checksum.keys, self.cells) == self.checksum.sums

    def is_unchanged(self) -> bool:
        return self.has_matching_checksum() and not self.find_edited_cells(self.cells, Insertions())

    def find_edited_cells(self, expected: HashedCells, insertions: Insertions) -> list[_Edit]:
        """Compare the compiled cells with `expected`, and each scoring row with the first scoring row there."""
        original_keys = self.checksum.keys
        keys = expected_keys = insertions.move_keys(original_keys)
        is_repeated = original_keys // ROW_STRIDE == self.checksum.scoring_rows.start
        if is_repeated.any():
            row_count = self._count_scoring_rows(keys[is_repeated], expected)
            copies = keys[is_repeated] + ROW_STRIDE * np.arange(1, row_count)[:, None]
            indices = np.concatenate([np.arange(len(keys)), np.tile(np.flatnonzero(is_repeated), row_count - 1)])
            keys, expected_keys, original_keys = np.append(keys, copies), keys[indices], original_keys[indices]
        is_edited = self.cells.get_hashes(keys) != expected.get_hashes(expected_keys)
        return sorted(map(_Edit, keys[is_edited].tolist(), original_keys[is_edited].tolist(), strict=True))

    def _count_scoring_rows(self, first_keys: np.ndarray, expected: HashedCells) -> int:
        """Count the rows of `rows_input`, or up to the last row that has most formulas of the first: a filled copy."""
        first_row = int(first_keys[0]) // ROW_STRIDE
        _, rows, columns = unpack_key(self.cells.keys)
        hashes_by_column = expected.get_hashes(pack_key(0, first_row, np.arange(ROW_STRIDE)))
        is_copy = np.isin(columns, first_keys % ROW_STRIDE) & (self.cells.hashes == hashes_by_column[columns])
        filled_rows = np.flatnonzero(2 * np.bincount(rows[is_copy]) > len(first_keys))
        declared_count = len(self.checksum.scoring_rows)
        if self.book.has_name(names.ROWS_INPUT):
            declared_count = self.book.get_area(names.ROWS_INPUT).shape[0]
        return max(declared_count, int(filled_rows.max(initial=0)) - first_row + 1)

    def get_area(self, key: int) -> Area:
        _, row, column = unpack_key(key)
        return Area(self.name, row, column, row, column)


def _compare_sheets(sheets: Sequence[_CompiledSheet], reference: Workbook) -> dict[str, list[_Edit]]:
    """Return the edits by current sheet name, for the sheets that this release compiles as the checksums record."""

    @cache
    def hash_reference(name: str) -> HashedCells:
        return CellHasher().hash_sheet(reference.read_sheet(name), name)

    reproduced = [
        sheet
        for sheet in sheets
        if sheet.checksum.name in reference.sheet_names
        and compute_sums(sheet.checksum.keys, hash_reference(sheet.checksum.name)) == sheet.checksum.sums
    ]
    in_place = {
        sheet.name: sheet.find_edited_cells(hash_reference(sheet.checksum.name), Insertions()) for sheet in reproduced
    }
    insertions = {
        sheet.checksum.name: _guess_insertions(sheet, hash_reference(sheet.checksum.name), reference)
        for sheet in reproduced
        if in_place[sheet.name]
    }
    if not any(map(any, insertions.values())):
        return in_place
    return min(in_place, _compare_moved_sheets(reproduced, reference, insertions), key=_count_edits)


def _guess_insertions(sheet: _CompiledSheet, expected: HashedCells, reference: Workbook) -> Insertions:
    is_compiled = np.isin(expected.keys, sheet.checksum.keys)
    shared_names = [entry.name for entry in reference.document.names if sheet.book.has_name(entry.name)]
    moves = [(reference.get_area(name), sheet.book.get_area(name)) for name in shared_names]
    moves = [(original, current) for original, current in moves if original.sheet == sheet.checksum.name]
    return find_insertions(HashedCells(*(field[is_compiled] for field in expected)), sheet.cells, moves)


def _compare_moved_sheets(
    sheets: Sequence[_CompiledSheet], reference: Workbook, insertions: Mapping[str, Insertions]
) -> dict[str, list[_Edit]]:
    hasher, edits = CellHasher(insertions=insertions), {}
    for sheet in sheets:
        name = sheet.checksum.name
        expected = hasher.hash_sheet(reference.read_sheet(name), name)
        edits[sheet.name] = sheet.find_edited_cells(expected, insertions.get(name, Insertions()))
    return edits


def _count_edits(edits_by_sheet: Mapping[str, Sequence[_Edit]]) -> int:
    return sum(map(len, edits_by_sheet.values()))


def _describe_edits(sheet: _CompiledSheet, edits: Sequence[_Edit], reference: Workbook) -> Iterator[str]:
    for edit in edits[:_MAX_CELLS_NAMED]:
        actual = _format_cell(sheet.book, sheet.name, edit.key, edit.key)
        expected = _format_cell(reference, sheet.checksum.name, edit.original_key, edit.key)
        yield f"{sheet.get_area(edit.key)} is {actual}, but was compiled as {expected}"
    if len(edits) > _MAX_CELLS_NAMED:
        yield f"{len(edits) - _MAX_CELLS_NAMED:,} more cells of the sheet `{sheet.name}` were edited"


def _describe_edits_from_checksum(sheet: _CompiledSheet) -> Iterator[str]:
    """For a sheet that this release would compile differently, whose original content is therefore unknown."""
    if sheet.has_matching_checksum():
        keys = [edit.key for edit in sheet.find_edited_cells(sheet.cells, Insertions())]
    elif (key := sheet.checksum.locate_single_edit(sheet.cells)) is not None:
        keys = [key]
    else:
        keys = []
        yield f"several cells of the sheet `{sheet.name}` were edited or moved"
    for key in keys[:_MAX_CELLS_NAMED]:
        yield f"{sheet.get_area(key)} was edited: it is {_format_cell(sheet.book, sheet.name, key, key)}"


def _format_cell(book: Workbook, sheet_name: str, key: int, target_key: int) -> str:
    """Return the content of the cell at `key`, as it would read if it were copied to `target_key`."""
    sheet = book.read_sheet(sheet_name)
    for group in sheet.groups:
        for index in np.flatnonzero(sheet.formula_keys[group.members] == key):
            _, row, column = unpack_key(int(sheet.anchor_keys[group.members[index]]))
            _, target_row, target_column = unpack_key(target_key)
            cells = Addresses(*(field[index] for field in group.cells))
            cells = cells._replace(
                rows=cells.rows + (target_row - row) * ~cells.row_fixed,
                columns=cells.columns + (target_column - column) * ~cells.column_fixed,
            )
            return _truncate_text("=" + fill_pattern(group.pattern, cells, group.numbers[index]))
    values = sheet.constants[np.flatnonzero(sheet.keys == key)].to_array().tolist()
    return _truncate_text(format_literal(values[0])) if values and values[0] is not None else "blank"


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_CONTENT_LENGTH else text[: _MAX_CONTENT_LENGTH - 3] + "..."
