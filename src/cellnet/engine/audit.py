"""Audit a workbook's structure: its formula patterns, and the cells that are inconsistent with their neighbors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellnet.engine.scheduler.calculator import Calculator
from cellnet.engine.source import LoadedSheet
from cellnet.engine.storage.keys import ROW_STRIDE, CellIndex, unpack_key
from cellnet.engine.storage.values import BLANK, NUMBER
from cellnet.formula.address import Area
from cellnet.formula.patterns import FormulaGroup, fill_pattern
from cellnet.formula.printer import format_literal


class PatternSummary(NamedTuple):
    area: Area  # the bounding range of its cells
    cell_count: int
    block_count: int  # more than one if its cells depend on each other, or their ranges differ in size
    pattern: str


class InconsistentCell(NamedTuple):
    cell: Area
    content: str
    expected: str


class WorkbookAudit(NamedTuple):
    sheets: list[tuple[str, int, int]]  # name, constant count, formula count
    patterns: list[PatternSummary]  # by descending cell count
    inconsistencies: list[InconsistentCell]


def audit_workbook(calculator: Calculator) -> WorkbookAudit:
    """Return the audit of the loaded sheets, without calculating them."""
    source, audit = calculator.source, WorkbookAudit([], [], [])
    for sheet_index, sheet, first_formula in source.iterate_sheets():
        name = source.sheet_names[sheet_index]
        audit.sheets.append((name, int(np.count_nonzero(sheet.constants.kinds != BLANK)), len(sheet.formulas)))
        for group in sheet.groups:
            _, rows, columns = unpack_key(sheet.formula_keys[group.members])
            area = Area(name, int(rows.min()), int(columns.min()), int(rows.max()), int(columns.max()))
            blocks = calculator.program.partition_formulas(first_formula + group.members, calculator.graph.levels)
            audit.patterns.append(PatternSummary(area, len(group.members), len(blocks), group.pattern))
        for key, content, expected in _find_inconsistencies(sheet):
            audit.inconsistencies.append(InconsistentCell(source.get_area(key), content, expected))
    audit.patterns.sort(key=lambda summary: -summary.cell_count)
    return audit


def _get_arguments(sheet: LoadedSheet, group: FormulaGroup) -> np.ndarray:
    """Return the values of the placeholders, with one row per member: address rows, address columns, then numbers."""
    keys, anchor_keys = sheet.formula_keys[group.members, None], sheet.anchor_keys[group.members, None]
    _, row_offsets, column_offsets = np.subtract(unpack_key(keys), unpack_key(anchor_keys))
    rows, columns, row_fixed, column_fixed = group.cells
    return np.hstack([rows + row_offsets * ~row_fixed, columns + column_offsets * ~column_fixed, group.numbers])


def _format_formula(group: FormulaGroup, member: int, arguments: np.ndarray) -> str:
    """Return the formula for one row of `_get_arguments`, with the `$` signs of `member`."""
    address_count = group.cells.rows.shape[1]
    rows, columns = arguments[: 2 * address_count].astype(int).reshape(2, address_count)
    cells = group.cells.take(member)._replace(rows=rows, columns=columns)
    return "=" + fill_pattern(group.pattern, cells, arguments[2 * address_count :])


def _find_inconsistencies(sheet: LoadedSheet) -> Iterator[tuple[int, str, str]]:
    """Yield the key, content and expected formula of each formula or number that interrupts a linear fill."""
    formulas: dict[int, tuple[FormulaGroup, int, np.ndarray]] = {}
    expected_formulas: dict[int, str] = {}
    for group in sheet.groups:
        keys, arguments = sheet.formula_keys[group.members], _get_arguments(sheet, group)
        formulas |= {key: (group, member, arguments[member]) for member, key in enumerate(keys.tolist())}
        if len(keys) >= 4:
            order = np.argsort(keys)
            for key, index, expected_arguments in _find_deviations(keys[order], arguments[order]):
                expected_formulas[key] = _format_formula(group, int(order[index]), expected_arguments)
    if not expected_formulas:
        return
    is_number = sheet.constants.kinds == NUMBER
    numbers = dict(zip(sheet.keys[is_number].tolist(), sheet.constants.number[is_number].tolist(), strict=True))
    for key, expected in sorted(expected_formulas.items()):
        if key in formulas or key in numbers:
            yield key, _format_formula(*formulas[key]) if key in formulas else format_literal(numbers[key]), expected


def _find_deviations(keys: np.ndarray, arguments: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Find the cells that deviate from a linear progression of the two members on each side, in a row or a column.

    `keys` are sorted. Yields each cell's key, the index of the member before it, and its expected arguments.
    """
    index = CellIndex(keys)
    padded = np.vstack([arguments, np.full(arguments.shape[1], np.nan)])
    for key_step in 1, ROW_STRIDE:
        slots = [index.find_slots(keys + offset * key_step) for offset in (-1, 1, 2, 3)]
        second_before, actual, first_after, second_after = (padded[slot] for slot in slots)
        stride = arguments - second_before
        is_linear = ((first_after - arguments == 2 * stride) & (second_after - first_after == stride)).all(axis=1)
        has_neighbors = np.all([slots[i] != index.missing_slot for i in (0, 2, 3)], axis=0)
        is_different = (slots[1] == index.missing_slot) | (actual != arguments + stride).any(axis=1)
        for member in np.flatnonzero(is_linear & has_neighbors & is_different).tolist():
            yield int(keys[member]) + key_step, member, arguments[member] + stride[member]
