"""Assemble a model's workbook from the views that its signature and its layers select."""

from typing import NamedTuple

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.about import build_about_sheet
from cellnet.compiler.views.check import AuditedSheet, CheckSheet
from cellnet.compiler.views.decision_map import add_decision_map, has_decision_map
from cellnet.compiler.views.header import write_sheet_headers
from cellnet.compiler.views.inputs import INPUT_VIEWS
from cellnet.compiler.views.layers import build_layer_sheets, write_weights
from cellnet.compiler.views.maps import build_overview_sheet
from cellnet.compiler.views.outputs import OUTPUT_VIEWS
from cellnet.compiler.views.score import build_score_sheets
from cellnet.compiler.views.training import build_training_sheets
from cellnet.compiler.views.why import build_why_sheets
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.errors import CellnetError
from cellnet.formula.address import MAX_ROWS
from cellnet.model.model import Model


class WorkbookOptions(NamedTuple):
    rows: int | None = None  # of the scoring sheet; the default depends on the input kind
    lock: bool = False


def assemble_workbook(model: Model, options: WorkbookOptions) -> Layout:
    """Return the layout of all sheets, with their formulas."""
    layout, network, signature = Layout(Messages(model.language)), model.network, model.network.signature
    input_view_class = INPUT_VIEWS[type(signature.input)]
    row_count = input_view_class.DEFAULT_ROW_COUNT if options.rows is None else options.rows
    if not isinstance(row_count, int) or not 0 <= row_count <= MAX_ROWS:
        raise CellnetError(f"`rows` must be an integer from 0 to {MAX_ROWS:,}, not {row_count!r}")

    # The forward pass of the front sheet's input
    input_view, parameters = input_view_class(layout, model), network.create_parameter_variables()
    trace = network.trace_layers(input_view.tensor, parameters)
    input_view.materialize_features(trace[0].output)
    layer_sheets = build_layer_sheets(layout, network, trace, input_view.is_valid)
    overview_sheets = build_overview_sheet(layout, trace)
    output_view = OUTPUT_VIEWS[type(signature.output)](layout, network, trace[-1].output)
    explanation_sheets = build_why_sheets(layout, network, trace, output_view.classification)
    if plan := model.training_plan:
        assert input_view.samples and input_view.epoch_picker
        weights, training_sheets = build_training_sheets(
            layout, plan, input_view.samples, input_view.epoch_picker, trace
        )
    else:
        weights, training_sheets = write_weights(layout, trace, model.weights), []

    # The rest of the front sheet, from left to right
    panels = input_view.panels
    explanation_sheets += input_view.explain_prediction(trace, parameters, output_view)
    output_view.add_prediction_panel(panels)
    input_view.add_status_message()
    for spec in signature.outputs[1:]:
        OUTPUT_VIEWS[type(spec)].add_further_panel(layout, panels, network, spec)
    if has_decision_map(network):
        add_decision_map(layout, model, parameters, input_view, output_view)
    panels.fit_zoom()

    # The sheets with a record in each row
    forward_sheets = [AuditedSheet(input_view.input_sheet, "preprocessing"), *map(AuditedSheet, layer_sheets)]
    if output_view.answer_sheet:
        forward_sheets.append(AuditedSheet(output_view.answer_sheet, "labels"))
    audited_sheets = [AuditedSheet(panels.sheet), *forward_sheets]
    record_sheets, scoring, check, validator = [], None, None, input_view.validator
    if row_count:
        scoring, results_sheet = build_score_sheets(layout, parameters, validator, output_view, row_count)
        record_sheets += [scoring.table.sheet, results_sheet]
        audited_sheets.append(AuditedSheet(results_sheet, "results", "results"))
    if row_count or input_view.HAS_CHECK_SHEET:
        check = CheckSheet(layout, scoring)
        check.add_records(model, parameters, validator, output_view)
        record_sheets += [check.sheet, validator.columns_sheet.sheet]
        audited_sheets.append(AuditedSheet(validator.columns_sheet.sheet, "preprocessing"))

    build_about_sheet(layout, model, weights)  # created last, so it stays the last sheet
    first_sheets = [panels.sheet, *training_sheets, *overview_sheets, *record_sheets]
    _move_sheets_to_front(layout, [*first_sheets, *(entry.sheet for entry in forward_sheets), *explanation_sheets])
    for sheet in layout.sheets.values():
        sheet.is_locked = options.lock
    write_sheet_headers(layout)
    layout.emit_formulas()
    if check:
        check.write_summary(audited_sheets, weights)
    return layout


def _move_sheets_to_front(layout: Layout, sheets: list[Sheet]) -> None:
    layout.sheets = {sheet.name: sheet for sheet in sheets} | layout.sheets
