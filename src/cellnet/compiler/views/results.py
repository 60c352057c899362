"""The Results sheet: live counts and metrics of the scoring sheet's records."""

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.records import ScoredRecords
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Argument
from cellnet.formula.address import MAX_ROWS
from cellnet.schema import names
from cellnet.schema.status import FieldStatus

COUNT_STYLE = styles.INTEGER.replace(number_format="#,##0")

_NORMALIZED_HEADER = 'LOWER(TRIM(SUBSTITUTE({},"_"," ")))'


class ResultsSheet:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.last_row = FIRST_CONTENT_ROW
        self.sheet = layout.add_sheet("results", 70)
        self.sheet.set_widths(1, [330, 100])
        self.sheet.is_one_page = True
        self.has_valid_headers = self._add_line("ordered")  # 0 if the columns were pasted in another order

    def _add_line(self, key: str) -> Cells:
        """Write the label `results.KEY` in the next row, and return the cell for its value."""
        self.last_row += 1
        label, value = self.sheet.get_row_range(self.last_row, 1, 2)
        self.sheet.write_values(label, self._layout.translate(f"results.{key}"), styles.TEXT.replace(shrink=True))
        return value

    def add_metric(self, key: str, formula: str, style: styles.Style, **arguments: Argument) -> Cells:
        """Add a labeled formula with the defined name `results_KEY`, and return its cell."""
        cell = self._layout.defined_names[names.get_results_name(key)] = self._add_line(key)
        return self.sheet.write_formula(cell, formula, style, **arguments)

    def add_counts(self, records: ScoredRecords) -> None:
        """Add the record counts, and the checks that the headers are intact and that every record has formulas."""
        layout, table, status = self._layout, records.table, records.status
        assert status.is_used
        headers = {"actual": table.inputs[0].shift_by(-1), "expected": status.field_statuses[0].shift_by(-1)}
        formula = f"IFERROR(IF({'='.join(map(_NORMALIZED_HEADER.format, headers))},1,0),0)"
        marks = table.sheet.write_formula(headers["expected"].shift_by(-2), formula, styles.CHECK_MARK, **headers)
        self.sheet.write_formula(self.has_valid_headers, "MIN(marks)", styles.CHECK_MARK, marks=marks.bounding_range)

        value_counts = table.add_column("score.held")
        table.sheet.write_formula(
            value_counts, "COUNTA(inputs)", styles.INTEGER, status.is_used, inputs=table.input_rows
        )
        columns = {
            "inputs": extend_to_last_row(table.inputs),
            "counts": extend_to_last_row(value_counts),
            "is_used": extend_to_last_row(status.is_used),
            "is_valid": extend_to_last_row(status.is_valid),
            "worst": extend_to_last_row(status.worst_status),
        }
        is_complete = self._add_line("beyond")
        self.sheet.write_formula(is_complete, "IF(COUNTA(inputs)>SUM(counts),0,1)", styles.CHECK_MARK, **columns)
        for key, formula in (
            ("rows", "SUM(is_used)"),
            ("predicted", "SUM(is_valid)"),
            ("refused", "SUM(is_used)-SUM(is_valid)"),
            ("marked", f"MAX(SUM(is_valid)-COUNTIF(worst,{FieldStatus.OK}),0)"),
        ):
            self.add_metric(key, formula, COUNT_STYLE, **columns)
        layout.defined_names[names.ROWS_WARNING] = table.sheet.write_formula(
            table.sheet.get_cell(FIRST_CONTENT_ROW, 1),
            'IF(has_valid_headers=0,header_warning,IF(is_complete=0,overflow_warning,""))',
            styles.TEXT.replace(bold=True, color=styles.RED),
            has_valid_headers=self.has_valid_headers,
            is_complete=is_complete,
            header_warning=layout.translate("score.disordered"),
            overflow_warning=layout.translate("score.overflowing"),
        )


def extend_to_last_row(cells: Cells) -> Ranges:
    """Return the range from `cells` to the sheet's last row, which includes rows that are filled down later."""
    _, top, left, _, right = cells.area
    return Ranges(Cells.from_indices(cells.sheet, top, left), Cells.from_indices(cells.sheet, MAX_ROWS, right))
