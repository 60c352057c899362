"""The contents of a workbook file, without edits or calculated values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellnet.engine.storage.keys import Areas, pack_key, unpack_key
from cellnet.engine.storage.values import Values
from cellnet.errors import CellnetError, suggest_choice
from cellnet.formula.address import Area
from cellnet.formula.patterns import FormulaGroup, group_by_pattern
from cellnet.formula.rewriting import shift_references
from cellnet.xlsx.cells import ArrayFormula
from cellnet.xlsx.document import Document, TableEntry


class LoadedSheet(NamedTuple):
    """`constants` is parallel to `keys`; `formula_keys` and `anchor_keys` are parallel to `formulas`."""

    keys: np.ndarray
    constants: Values
    formula_keys: np.ndarray
    formulas: list[str]
    anchor_keys: np.ndarray  # the key of the cell that each formula's text is relative to
    arrays: dict[int, ArrayFormula]  # by index into `formulas`
    groups: list[FormulaGroup]
    hidden_rows: list[int]
    merged_areas: Areas
    is_filtered: bool

    def get_formula_text(self, index: int) -> str:
        """Return the text of formula `index` in its own cell, which for a shared formula is not the stored text."""
        _, row, column = unpack_key(int(self.formula_keys[index]))
        _, anchor_row, anchor_column = unpack_key(int(self.anchor_keys[index]))
        return shift_references(self.formulas[index], row - anchor_row, column - anchor_column)


class WorkbookSource:
    """Looks up a document's sheets, names and tables, ignoring case. `load_sheets` fills `loaded_sheets`."""

    def __init__(self, document: Document, seed: int) -> None:
        self.document, self.seed = document, seed
        self.spill_sizes: dict[int, tuple[int, int]] = {}  # by key, for dynamic arrays whose size has changed
        self.sheet_names = [sheet.name for sheet in document.sheets]
        self.loaded_sheets: dict[int, LoadedSheet] = {}
        if document.uses_displayed_precision:
            raise CellnetError(f'{document.name} uses "Set precision as displayed", which cellnet does not support')
        self._sheet_indices = {name.lower(): index for index, name in enumerate(self.sheet_names)}
        self._definitions = {(entry.name.lower(), entry.sheet): entry.formula for entry in document.names}

    def find_sheet_index(self, name: str) -> int | None:
        return self._sheet_indices.get(name.lower())

    def get_sheet_index(self, name: str) -> int:
        """Return the index of the sheet `name`. Raises CellnetError if it does not exist."""
        if (index := self._sheet_indices.get(name.lower())) is None:
            raise CellnetError(f"{self.document.name} has no sheet `{name}`", suggest_choice(name, self.sheet_names))
        return index

    def get_area(self, corner: int, height: int = 1, width: int = 1) -> Area:
        """Return the area whose top left cell has the key `corner`."""
        sheet_index, top, left = unpack_key(corner)
        return Area(self.sheet_names[sheet_index], top, left, top + height - 1, left + width - 1)

    def find_definition(self, name: str, sheet_index: int | None) -> str | None:
        """Return the formula of the defined name `name` in the sheet's scope, else in the workbook's, else None."""
        return self._definitions.get((name.lower(), sheet_index), self._definitions.get((name.lower(), None)))

    def find_table(self, name: str) -> TableEntry | None:
        return next((table for table in self.document.tables if table.name.lower() == name.lower()), None)

    def has_local_names(self, sheet_index: int) -> bool:
        return any(scope == sheet_index for _, scope in self._definitions)

    def iterate_sheets(self) -> Iterator[tuple[int, LoadedSheet, int]]:
        """Yield each loaded sheet's index, the sheet, and the index of its first formula among all loaded formulas."""
        first_formula = 0
        for sheet_index, sheet in self.loaded_sheets.items():
            yield sheet_index, sheet, first_formula
            first_formula += len(sheet.formulas)

    def read_sheet(self, sheet_index: int) -> LoadedSheet:
        """Parse a sheet, without adding it to `loaded_sheets`."""
        cells = self.document.read_cells(sheet_index)
        keys = pack_key(sheet_index, cells.rows, cells.columns)
        constants = Values.create_blanks(keys.shape)
        is_number = ~np.isnan(cells.numbers)
        constants[is_number] = Values(cells.numbers[is_number])
        constants[list(cells.other_values)] = Values.from_data(list(cells.other_values.values()))
        has_filtered_table = any(table.is_filtered and table.sheet == sheet_index for table in self.document.tables)
        first, last = cells.merged_ranges
        return LoadedSheet(
            keys=keys,
            constants=constants,
            formula_keys=keys[cells.formula_cells],
            formulas=cells.formulas,
            anchor_keys=keys[cells.master_cells],
            arrays=cells.arrays,
            groups=group_by_pattern(cells.formulas),
            hidden_rows=cells.hidden_rows,
            merged_areas=Areas.from_corners(sheet_index, (first.rows, last.rows), (first.columns, last.columns)),
            is_filtered=cells.is_filtered or has_filtered_table,
        )
