"""The Score sheet, into which users paste records."""

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.records import FIRST_RECORD_ROW, RecordTable, ScoredRecords
from cellnet.compiler.views.results import ResultsSheet
from cellnet.compiler.views.validation import InputValidator
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.nn.base import TensorDict
from cellnet.schema import names


def build_score_sheets(
    layout: Layout, parameters: TensorDict, validator: InputValidator, output_view: OutputView, row_count: int
) -> tuple[ScoredRecords, Sheet]:
    """Add the Score and Results sheets. Returns the rows of the first, and the second."""
    sheet = layout.add_sheet("score", 76)
    results_sheet = ResultsSheet(layout)
    table = RecordTable(layout, sheet, output_view.network, validator, row_count, is_editable=True)
    validator.columns_sheet.add_input_cells(sheet, table.inputs, styles.INPUT)
    if output_view.has_target_column:
        labels = output_view.spec.targets[:1] or [layout.translate("samples.answer")]
        targets = table.add_visible_group(layout.translate("score.actual"), labels, 100, is_editable=True)
        layout.defined_names[names.ROWS_ACTUAL] = targets[:, 0]
    results = output_view.add_result_columns(table)
    records = output_view.score_records(table, parameters, results, results_sheet.has_valid_headers)
    results_sheet.add_counts(records)
    output_view.add_metrics(results_sheet, records)
    table.collapse_intermediates(records.status)
    layout.defined_names |= {
        names.ROWS_INPUT: table.inputs,
        names.ROWS_PREDICTION: results.prediction,
        names.ROWS_OUTPUT: results.outputs,
        names.ROWS_STATUS: records.status.message,
        names.ROWS_OTHER: sheet.get_cell(FIRST_RECORD_ROW - 1, table.groups.next_column + 1),
    }
    return records, results_sheet.sheet
