"""A workbook that trains itself: the initial weights, a sheet of steps for each learning rate, and views of them."""

from collections.abc import Sequence

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.dashboard import Dashboard
from cellnet.compiler.views.groups import format_element_names
from cellnet.compiler.views.layers import CompiledValues, get_weight_style
from cellnet.compiler.views.one_step import build_one_step_sheet
from cellnet.compiler.views.pickers import Picker
from cellnet.compiler.views.samples import SampleCells
from cellnet.compiler.views.shapes import write_caption, write_column_headers, write_ordinals
from cellnet.compiler.views.steps import build_steps_sheet
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.nn.network import LayerTrace
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.schema import names
from cellnet.training.trainer import TrainingPlan


def build_training_sheets(
    layout: Layout, plan: TrainingPlan, samples: SampleCells, epoch_picker: Picker, trace: Sequence[LayerTrace]
) -> tuple[CompiledValues, list[Sheet]]:
    """Add the training sheets, and make the parameters of `trace` show the main run at the selected epoch.

    Returns the cells of the initial weights with their values, and the sheets in display order.
    """
    dashboard = Dashboard(layout, plan)
    start_sheet, initial_weights = _build_start_sheet(layout, plan)
    runs = [
        build_steps_sheet(layout, plan, number, learning_rate=rate, initial_weights=initial_weights, samples=samples)
        for number, rate in enumerate(dashboard.learning_rates, 1)
    ]
    history_row = dashboard.write_results(runs, epoch_picker)

    for layer_trace in trace:
        for name, tensor in layer_trace.parameters.items():
            history = runs[0].history[format_parameter_key(layer_trace.layer.name, name)]
            cells, column = layout.get_primary_cells(tensor), Ranges(history[0], history[-1])
            sheet = layout.sheets[cells.sheet]
            sheet.write_formula(
                cells, "INDEX(column,row)", get_weight_style(sheet, cells), column=column, row=history_row
            )
            if name == "weights":
                sheet.add_color_scale(cells, styles.make_diverging_scale())
    one_step_sheet = build_one_step_sheet(layout, plan, runs[0])
    sheets = [dashboard.sheet, one_step_sheet, layout.sheets[samples.inputs.sheet], start_sheet]
    compiled_values = [(initial_weights[key], values) for key, values in plan.initial_weights.items()]
    return compiled_values, sheets + [run.sheet for run in runs]


def _build_start_sheet(layout: Layout, plan: TrainingPlan) -> tuple[Sheet, dict[str, Cells]]:
    """Return the sheet of the editable initial weights, and their cells by parameter key."""
    translate, initial_weights, row = layout.translate, {}, FIRST_CONTENT_ROW
    sheet = layout.add_sheet("start", 64, seed=plan.config.seed)
    for index, layer in enumerate(plan.network.layers):
        if not layer.parameter_shapes:
            continue
        neuron_count, input_count = layer.parameter_shapes["weights"]
        write_caption(sheet, row, 1, translate("layer.title", number=index, layer=layer))
        headers = [translate("neuron"), translate("role.bias"), *format_element_names("w", (input_count,))]
        write_column_headers(sheet, row + 1, 1, headers, height=22)
        table = sheet.get_grid(row + 2, 1, neuron_count, len(headers))
        write_ordinals(sheet, table[:, 0])
        for name, cells in ("weights", table[:, 2:]), ("bias", table[:, 1]):
            key = format_parameter_key(layer.name, name)
            initial_weights[key] = sheet.write_values(cells, plan.initial_weights[key], styles.WEIGHT)
            layout.defined_names[names.get_initial_weights_name(layer.name, name)] = cells
        row += neuron_count + 3
    return sheet, initial_weights
