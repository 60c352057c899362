"""The Row audit sheet, which tests the formulas of the scoring sheet. Its columns align with that sheet's."""

from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.columnwise import ColumnwiseRewriteError, ColumnwiseRewriter
from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.records import FIRST_RECORD_ROW, ScoredRecords
from cellnet.compiler.views.results import extend_to_last_row
from cellnet.compiler.views.shapes import write_ordinals
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.limits import MAX_FORMULA_LENGTH
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Argument, Sheet, format_formula
from cellnet.formula.address import MAX_ROWS, format_column_letters
from cellnet.formula.parser import parse_formula
from cellnet.formula.tree import Binary, Call, Literal

_MAX_RECALCULATED_COLUMNS = 1000
_COUNT_KEYS = ("edited", "overwritten", "mismatched")
# Inserting a row or column moves the scoring formulas, and then their text differs without any edit.
_IS_ALIGNED = "AND(ROW(INDEX(last_column,1))=ROW(last_reference),COLUMN(INDEX(last_column,1))=COLUMN(last_reference))"
_FIRST_INDEX_ROW = FIRST_RECORD_ROW + len(_COUNT_KEYS) + 3


class RowAuditResult(NamedTuple):
    locations: Cells  # the name of each formula column of the scoring sheet
    marks: Cells  # 1 for each column without a difference
    recalculated_count: int  # of the columns whose values are recalculated in every row


def add_row_audit_sheet(layout: Layout) -> Sheet:
    sheet = layout.add_sheet("row_audit", 76)
    sheet.set_widths(1, [330])
    sheet.frozen_panes = FIRST_CONTENT_ROW - 1, 1
    return sheet


def write_row_audit(layout: Layout, sheet: Sheet, records: ScoredRecords) -> RowAuditResult:
    """Fill `sheet`. It reads the first scoring row's formulas, so `Layout.emit_formulas` must have run."""
    table, status = records.table, records.status
    assert status.is_used
    score_name, formulas = table.sheet.name, _get_first_row_formulas(table.sheet)
    label_rows = {"rows": FIRST_CONTENT_ROW, "values": FIRST_CONTENT_ROW + 1}
    label_rows |= {key: row for row, key in enumerate((*_COUNT_KEYS, "same", "indices"), FIRST_RECORD_ROW + 1)}
    for key, row in label_rows.items():
        label = layout.translate(f"row_audit.{key}")
        sheet.write_values(sheet.get_cell(row, 1), label, styles.TEXT.replace(shrink=True))

    # The same text at the same address, so that FORMULATEXT agrees in every language and reference style.
    columns = np.array(list(formulas))
    references = Cells.from_indices(sheet.name, FIRST_RECORD_ROW, columns)
    sheet.write_formula_texts(references, list(formulas.values()), styles.GENERAL)
    names = [f"{score_name}!{letters}:{letters}" for letters in map(format_column_letters, formulas)]
    header_style = styles.HEADER.replace(size=9, wrap=False, shrink=True)
    locations = sheet.write_values(references.shift_by(row_offset=-1), names, header_style)
    edited, overwritten, mismatched, marks = (references.shift_by(row_offset=offset) for offset in range(1, 5))

    first_row, last_row = (Cells.from_indices(score_name, row, columns) for row in (FIRST_RECORD_ROW, MAX_ROWS))
    arguments: dict[str, Argument] = {
        "inputs": extend_to_last_row(table.inputs),
        "is_used": extend_to_last_row(status.is_used),
        "is_valid": extend_to_last_row(status.is_valid),
        "column": Ranges(first_row, last_row),
        "last_column": extend_to_last_row(first_row[-1]),
        "reference": references,
        "last_reference": references[-1],
    }
    row_count, value_count = sheet.get_column_range(FIRST_CONTENT_ROW, 2, 2)
    sheet.write_formula(value_count, "COUNTA(inputs)", styles.INTEGER, **arguments)
    sheet.write_formula(row_count, "MAX(COUNTA(is_used),COUNTA(is_valid))", styles.INTEGER, **arguments)
    formula = f"IFERROR(IF({_IS_ALIGNED},IF(EXACT(FORMULATEXT(INDEX(column,1)),FORMULATEXT(reference)),0,1),0),0)"
    sheet.write_formula(edited, formula, styles.INTEGER, **arguments)

    index_count = 0

    def allocate_indices(count: int) -> Cells:
        nonlocal index_count
        index_count = max(index_count, count)
        return sheet.get_column_range(_FIRST_INDEX_ROW, 1, count)

    rewriter = ColumnwiseRewriter(score_name, FIRST_RECORD_ROW, row_count, allocate_indices)
    counts = [rewriter.count_overwritten(column, status.is_used.area.left) for column in formulas]
    sheet.write_formula_texts(overwritten, list(map(format_formula, counts)), styles.INTEGER)
    recalculations = _build_recalculations(rewriter, formulas, value_count)
    is_recalculated = np.isin(columns, list(recalculations))
    sheet.write_formula_texts(mismatched[is_recalculated], list(recalculations.values()), styles.INTEGER)
    sheet.write_values(mismatched[~is_recalculated], "–", styles.LABEL)
    write_ordinals(sheet, sheet.get_column_range(_FIRST_INDEX_ROW, 1, index_count), styles.LABEL.replace(align="left"))
    sheet.write_formula(marks, "IFERROR(IF(SUM(counts)=0,1,0),0)", styles.CHECK_MARK, counts=Ranges(edited, mismatched))
    return RowAuditResult(locations, marks, len(recalculations))


def _get_first_row_formulas(sheet: Sheet) -> dict[int, str]:
    """Return the formulas by column, in ascending order."""
    formulas = {}
    for content in (content for content in sheet.contents if content.is_formula):
        columns = content.cells.columns.ravel()
        for index in np.flatnonzero(content.cells.rows == FIRST_RECORD_ROW).tolist():
            formulas[int(columns[index])] = content.values[index]
    return dict(sorted(formulas.items()))


def _build_recalculations(rewriter: ColumnwiseRewriter, formulas: dict[int, str], value_count: Cells) -> dict[int, str]:
    """Return the formula that counts the mismatching rows, for each column that can be rewritten."""
    if len(formulas) > _MAX_RECALCULATED_COLUMNS:
        return {}
    recalculations, has_values = {}, Binary(">", value_count.reference._replace(sheet=None), Literal(0.0))
    for column, formula in formulas.items():
        try:
            mismatch_count = rewriter.count_mismatches(parse_formula(formula[1:]), column)
        except ColumnwiseRewriteError:
            continue
        recalculation = format_formula(Call("IF", (has_values, mismatch_count, Literal(0.0))))
        if len(recalculation) <= MAX_FORMULA_LENGTH:
            recalculations[column] = recalculation
    return recalculations
