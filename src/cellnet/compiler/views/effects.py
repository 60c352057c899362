"""The effect of each field of a form: how the prediction differs from that with the field at its baseline."""

from dataclasses import replace

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import ColumnsSheet
from cellnet.compiler.views.groups import ColumnGroups
from cellnet.compiler.views.outputs.base import Effects, OutputView
from cellnet.compiler.views.panels import CONTROL_ROW, FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.records import list_intermediate_tensors, list_ordinals
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor, constant, create_index_vector, where
from cellnet.nn.base import TensorDict
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.tabular import TabularInputLayer
from cellnet.schema import names

_HALF_BAR_CELLS = 12


def build_effects_sheet(
    layout: Layout,
    network: Network,
    table: TabularInputLayer,
    parameters: TensorDict,
    features: tuple[Tensor, Tensor],
    output_view: OutputView,
) -> tuple[Sheet, Effects]:
    """Add a forward pass for each column. `features` are the form's and the baseline's, each of shape (1, features)."""
    translate, (current, baseline) = layout.translate, features
    sheet = layout.add_sheet("effects", 70)
    sheet.set_widths(1, [200])
    sheet.frozen_panes = FIRST_CONTENT_ROW + 1, 1
    groups, rows = ColumnGroups(sheet, FIRST_CONTENT_ROW, 1), FIRST_CONTENT_ROW + 3 + np.arange(len(table.columns))
    row_headers = groups.add_group("", [translate("columns.name"), translate("number")], rows)
    sheet.write_values(row_headers[:, 0], [column.name for column in table.columns], styles.TEXT.replace(shrink=True))
    feature_cells = groups.add_group(translate("front.seen"), table.feature_names, rows)
    replaced_column = create_index_vector(len(rows)).reshape(-1, 1)
    source_column = constant(np.array([feature.column + 1 for feature in table.features]))
    layout.write_constant(replaced_column, row_headers[:, 1], styles.LABEL)
    layout.write_constant(source_column, feature_cells[0].shift_by(row_offset=-1), styles.LABEL)
    varied_features = where(replaced_column.equals(source_column), baseline, current)
    layout.materialize_tensor(varied_features, feature_cells, styles.FORMULA)

    def materialize_columns(title: str, tensor: Tensor) -> None:
        cells = groups.add_group(title, list_ordinals(tensor.size // len(rows)), rows)
        layout.materialize_tensor(tensor, cells, styles.FORMULA)

    feature_network = replace(network, layers=(InputLayer(table.name, table.output_shape), *network.layers[1:]))
    trace = feature_network.trace_layers(varied_features, parameters)
    for title, tensor in list_intermediate_tensors(layout, trace):
        materialize_columns(title, tensor)
    return sheet, output_view.compute_effects(trace[-1].output, materialize_columns)


def add_effects_panel(
    layout: Layout, panels: Panels, effects: Effects, columns: ColumnsSheet, output_magnitude: float, is_valid: Cells
) -> None:
    """Add each column's baseline, effect and a diverging bar. `output_magnitude` selects the number format."""
    sheet, baselines, widths = panels.sheet, columns.baselines, [100, 76, *[6] * (2 * _HALF_BAR_CELLS)]
    left = panels.add_panel(layout.translate("form.effects"), widths, baselines.size)
    sheet.write_values(panels.merge_rows(CONTROL_ROW), effects.description, PANEL_NOTE)
    grid = sheet.get_grid(FIRST_PANEL_ROW, left, baselines.size, len(widths))
    for index, cell in enumerate(grid[:, 0]):
        style = columns.apply_number_format(index, styles.LABEL.replace(shrink=True))
        sheet.write_formula(cell, "baseline", style, baseline=baselines[index])
    digits, min_scale = "0.0%", 0.01
    if not effects.is_probability:
        digits = "0.000" if 0.1 <= output_magnitude < 1e9 else "0.00E+00"
        min_scale = min(1e-9 * output_magnitude, 1e-9)
    style = styles.Style(align="right", shrink=True, number_format=f"+{digits};-{digits};0")
    values = layout.defined_names[names.EFFECTS] = layout.display_tensor(effects.values, grid[:, 1], style, is_valid)
    bars = sheet.write_values(grid[:, 2:], None, styles.Style(fill=styles.BACKGROUND_COLOR, has_separator=True))
    scale = f"MAX(MAX(effects),-MIN(effects),{min_scale:.1g})"
    positive_bars, negative_bars = bars[:, _HALF_BAR_CELLS:], bars[:, :_HALF_BAR_CELLS]
    for cells, sign, color in (positive_bars, "", styles.ORANGE), (negative_bars, "-", styles.BLUE):
        sheet.add_conditional_style(
            cells,
            f"{sign}N(effect)*{_HALF_BAR_CELLS}>{scale}*ABS(COLUMN()-COLUMN(middle)+0.5)",
            styles.ConditionalStyle(fill=color),
            effect=grid[:, [1] * _HALF_BAR_CELLS],
            effects=values.bounding_range,
            middle=positive_bars[0, 0],
        )
