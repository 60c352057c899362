"""The Check sheet: PASS or FAIL, a line for each part that it covers, and test records with reference outputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.cell_audit import AuditedCell, CellAudit, is_copyable, list_cells
from cellnet.compiler.views.columns import CONSTANT_STYLE
from cellnet.compiler.views.layers import CompiledValues
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.records import RecordTable, ScoredRecords
from cellnet.compiler.views.row_audit import add_row_audit_sheet, write_row_audit
from cellnet.compiler.views.validation import InputValidator
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Argument, Content, Sheet
from cellnet.model.model import Model
from cellnet.model.reference import compute_check_outputs
from cellnet.nn.base import TensorDict
from cellnet.schema import names
from cellnet.utils.numbers import round_to_cell_precision

_MISSING_OUTPUT_DIFFERENCE = 1e99
_MAX_AUDITED_FORMULAS, _MAX_AUDITED_CONSTANTS = 60_000, 50_000  # of one sheet
_FIRST_LINE_ROW, _FIRST_RECORD_ROW = FIRST_CONTENT_ROW + 2, FIRST_CONTENT_ROW + 14
_DIFFERENCE_STYLE = styles.FORMULA.replace(number_format="0.0E+00")
_DESCRIPTION_STYLE = styles.TEXT.replace(shrink=True)


class AuditedSheet(NamedTuple):
    """A sheet to audit, and the parts of the Check sheet under which its cells are reported."""

    sheet: Sheet
    constants_part: str = "form"
    formulas_part: str = "form"


class CheckSheet:
    """Built in two stages: the audits copy formulas, which exist only after `Layout.emit_formulas`."""

    def __init__(self, layout: Layout, scoring: ScoredRecords | None) -> None:
        self._layout, self._translate, self._scoring = layout, layout.translate, scoring
        self._line_count = 0
        self.sheet = layout.add_sheet("check", 76)
        self._cell_audit = CellAudit(layout)
        self._row_audit_sheet = add_row_audit_sheet(layout) if scoring else None

    def _merge_boxes(self, row: int, widths: Sequence[int]) -> list[Cells]:
        """Return adjacent merged cells in `row`, each at least as wide as its entry of `widths` in pixels."""
        column, boxes = 1, []
        for width in widths:
            column_count = self.sheet.count_columns(column, width)
            boxes.append(self.sheet.merge_box(row, column, width=column_count))
            column += column_count
        return boxes

    def _add_line(self, part: str, description: str) -> tuple[Cells, Cells]:
        """Return the cell for the part's mark, and the cell for the location of its first difference."""
        mark, name, location, text = self._merge_boxes(_FIRST_LINE_ROW + self._line_count, (60, 110, 110, 620))
        self.sheet.write_values(name, self._translate(f"check.part.{part}"), _DESCRIPTION_STYLE.replace(bold=True))
        self.sheet.write_values(text, description, _DESCRIPTION_STYLE)
        self._line_count += 1
        self._layout.defined_names[names.get_check_name(part)] = mark
        return mark, location

    def add_records(
        self, model: Model, parameters: TensorDict, validator: InputValidator, output_view: OutputView
    ) -> None:
        """Add synthetic records, and compare their results with the reference's."""
        sheet, translate, reference = self.sheet, self._translate, compute_check_outputs(model)
        network, record_count, output_names = model.network, len(reference.samples), output_view.spec.element_names
        table = RecordTable(self._layout, sheet, network, validator, record_count, first_row=_FIRST_RECORD_ROW)
        sheet.frozen_panes = FIRST_CONTENT_ROW - 1, 0
        inputs = network.input.to_cell_values(round_to_cell_precision(reference.samples))
        sheet.write_values(table.inputs, inputs, CONSTANT_STYLE)
        results = output_view.add_result_columns(table)
        tolerance = float(f"{reference.tolerance * abs(reference.outputs).max(initial=1):.1g}")
        formula, arguments = "IF(MAX(differences)<=tolerance,1,0)", dict[str, Argument]()
        if labels := output_view.decode_outputs(reference.outputs):
            width = sheet.widths[results.prediction.area.left]
            label_cells = table.add_visible_group(reference.library, [translate("front.answer")], width)[:, 0]
            arguments |= {
                "expected": sheet.write_values(label_cells, labels, CONSTANT_STYLE),
                "actual": results.prediction,
            }
        expected = table.add_visible_group(reference.library, output_names, 76 if labels else 100)
        style = results.output_style.replace(fill=styles.WEIGHT.fill, bold=False)
        sheet.write_values(expected, round_to_cell_precision(reference.outputs), style)
        differences = table.add_visible_group(translate("check.difference"), output_names)
        marks = table.add_visible_group("", [translate("audit.same")])[:, 0]
        records = output_view.score_records(table, parameters, results)
        if labels:
            ties = _find_ties(output_view, reference.outputs, tolerance)
            arguments["is_tied"] = sheet.write_values(table.add_column("check.tied"), ties, CONSTANT_STYLE)
            formula = f"IFERROR(IF(OR(is_tied=1,actual=expected),{formula},0),0)"
        table.collapse_intermediates(records.status)

        arguments["tolerance"] = self._add_tolerance(differences, tolerance)
        arguments["differences"] = Ranges(differences[:, 0], differences[:, -1])
        sheet.write_formula(marks, formula, styles.CHECK_MARK, **arguments)
        formula = f"IFERROR(ABS(actual-expected),{_MISSING_OUTPUT_DIFFERENCE:g})"
        sheet.write_formula(differences, formula, _DIFFERENCE_STYLE, actual=results.outputs, expected=expected)
        description = translate("check.covers.records", count=record_count, original=reference.library)
        self._write_mark(self._add_line("records", description)[0], marks)

    def _add_tolerance(self, differences: Cells, tolerance: float) -> Cells:
        """Display the maximum of `differences` beside `tolerance`, and return the latter's cell."""
        sheet = self.sheet
        maximum_label, maximum, tolerance_label, cell = self._merge_boxes(_FIRST_RECORD_ROW - 3, (150, 80, 80, 80))
        for label, key in (maximum_label, "largest"), (tolerance_label, "allowed"):
            sheet.write_values(label, self._translate(f"check.{key}"), styles.LABEL.replace(align="right"))
        sheet.write_formula(maximum, "MAX(differences)", _DIFFERENCE_STYLE, differences=differences.bounding_range)
        self._layout.defined_names[names.CHECK_DIFFERENCE] = maximum
        return sheet.write_values(cell, tolerance, _DIFFERENCE_STYLE.replace(fill=None))

    def _write_mark(self, mark: Cells, marks: Cells) -> None:
        """Write a formula that is 1 only if all `marks` are 1, so that a cleared or erroneous one fails too."""
        formula = "IF(COUNTIF(marks,1)=count,1,0)"
        self.sheet.write_formula(mark, formula, styles.CHECK_MARK, marks=marks.bounding_range, count=marks.size)

    def _add_audit_line(self, part: str, description: str, locations: Cells, marks: Cells) -> None:
        mark, location = self._add_line(part, description)
        self._write_mark(mark, marks)
        formula = 'IFERROR(INDEX(locations,MATCH(0,marks,0)),"")'
        style = _DESCRIPTION_STYLE.replace(bold=True, color=styles.RED)
        self.sheet.write_formula(
            location, formula, style, locations=locations.bounding_range, marks=marks.bounding_range
        )

    def write_summary(self, audited_sheets: Sequence[AuditedSheet], weights: CompiledValues) -> None:
        """Write the audits, their lines and the overall result."""
        layout, sheet, translate = self._layout, self.sheet, self._translate
        if weights:
            mark, _ = self._add_line("weights", translate("check.covers.weights"))
            formula, status = "IFERROR(IF(status=unchanged,1,0),0)", layout.defined_names[names.WEIGHTS_UNCHANGED]
            sheet.write_formula(mark, formula, styles.CHECK_MARK, status=status, unchanged=translate("about.unchanged"))
        parts, covered_names = self._collect_cells(audited_sheets, weights)
        for part in ("labels", "preprocessing", "form", "results"):
            if cells := parts[part]:
                section = self._cell_audit.add_section(translate(f"check.part.{part}"), cells)
                self._add_audit_line(part, translate(f"check.covers.{part}", count=len(cells)), *section)
        if self._scoring and self._row_audit_sheet:
            locations, marks, recalculated_count = write_row_audit(layout, self._row_audit_sheet, self._scoring)
            description = translate("check.covers.scoring", recalculated=recalculated_count, count=marks.size)
            self._add_audit_line("scoring", description, locations, marks)
            covered_names |= {self._scoring.table.sheet.name, self._row_audit_sheet.name}
        covered_names |= {sheet.name, self._cell_audit.sheet.name}
        note = translate(
            "check.uncovered", sheets=", ".join(name for name in layout.sheets if name not in covered_names)
        )
        sheet.write_values(sheet.get_cell(_FIRST_LINE_ROW + self._line_count, 1), note, styles.NOTE)

        sheet.heights |= {FIRST_CONTENT_ROW: 30, FIRST_CONTENT_ROW + 1: 8}
        (result,) = self._merge_boxes(FIRST_CONTENT_ROW, (150,))
        style = styles.Style(size=16, bold=True, color=styles.WHITE, fill=styles.GREEN)
        marks = sheet.get_column_range(_FIRST_LINE_ROW, 1, self._line_count)
        formula = 'IF(COUNTIF(marks,1)=count,"PASS","FAIL")'
        sheet.write_formula(result, formula, style, marks=marks.bounding_range, count=marks.size)
        failure_style = styles.ConditionalStyle(color=styles.WHITE, fill=styles.RED, bold=True)
        sheet.add_conditional_style(result, 'result<>"PASS"', failure_style, result=result)
        layout.defined_names[names.CHECK] = result

    def _collect_cells(
        self, audited_sheets: Sequence[AuditedSheet], weights: CompiledValues
    ) -> tuple[dict[str, list[AuditedCell]], set[str]]:
        """Return the cells to copy for each part, and the names of the sheets that are small enough to be copied."""
        parts, covered_names = defaultdict(list), set()

        def is_not_weights(content: Content) -> bool:
            return all(content.cells is not cells for cells, _ in weights)

        for sheet, constants_part, formulas_part in audited_sheets:
            if not _is_small_enough(sheet, is_not_weights):
                continue
            if is_copyable(cells := list(list_cells(sheet, is_not_weights))):
                covered_names.add(sheet.name)
                for cell in cells:
                    parts[formulas_part if cell.kind == "formula" else constants_part].append(cell)
        if self._scoring:
            sheet, results = self._scoring.table.sheet, self._scoring.results
            for columns in filter(None, (results.probabilities, results.outputs)):
                parts["labels"] += _list_header_cells(sheet, columns)
            parts["preprocessing"] += _list_header_cells(sheet, self._scoring.status.field_statuses)
            parts["results"] += list_cells(sheet, lambda content: content.cells.area.top == FIRST_CONTENT_ROW)
        return parts, covered_names


def _list_header_cells(sheet: Sheet, columns: Cells) -> list[AuditedCell]:
    header_area = columns[0].shift_by(row_offset=-1).area
    return list(list_cells(sheet, lambda content: content.cells.area == header_area))


def _is_small_enough(sheet: Sheet, is_included: Callable[[Content], bool]) -> bool:
    constants = [content for content in sheet.contents if not content.is_formula and is_included(content)]
    constant_count = sum(len(content.values) for content in constants)
    return sheet.count_cells(formulas=True) <= _MAX_AUDITED_FORMULAS and constant_count <= _MAX_AUDITED_CONSTANTS


def _find_ties(output_view: OutputView, outputs: np.ndarray, tolerance: float) -> list[int]:
    """Return 1 for each row of `outputs` whose prediction an error within `tolerance` could change, and otherwise 0."""
    is_largest = np.arange(outputs.shape[1]) == outputs.argmax(axis=1)[:, None]
    error = np.where(is_largest, tolerance, -tolerance)
    raised, lowered = output_view.decode_outputs(outputs + error), output_view.decode_outputs(outputs - error)
    assert raised and lowered
    return [int(first != second) for first, second in zip(raised, lowered, strict=True)]
