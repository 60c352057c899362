"""For a network with two inputs: its output over the input plane, as a heat map on the front sheet."""

import math

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.groups import ColumnGroups, materialize_forward_pass
from cellnet.compiler.views.inputs.base import InputView
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.panels import CONTROL_ROW, FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.shapes import add_labeled_boxes
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.data.dataset import Dataset
from cellnet.ir.tensor import constant, variable
from cellnet.model.model import Model
from cellnet.nn.base import TensorDict
from cellnet.nn.layers import flatten_samples
from cellnet.nn.network import Network
from cellnet.nn.signature import ImageOutput, InputSpec, VectorInput
from cellnet.schema import names

_SIDE = 21  # in points
_MAX_NEURONS = 100
_FIRST_POINT_ROW = FIRST_CONTENT_ROW + 5
_SYMBOLS = "○●△■◇★"
_INPUT_SYMBOL_INDEX = -1
_COLOR_STEPS = 10
_VALUES_OFFSET = 2 * _SIDE  # in columns from the map; its values must lie beyond the links in row 2


def has_decision_map(network: Network) -> bool:
    signature = network.signature
    if not isinstance(signature.input, VectorInput) or isinstance(signature.output, ImageOutput):
        return False
    neuron_count = sum(math.prod(layer.output_shape) for layer in network.layers)
    is_small = network.is_dense_chain and network.parameter_count > 0 and neuron_count <= _MAX_NEURONS
    return signature.input.shape == (2,) and is_small


def add_decision_map(
    layout: Layout, model: Model, parameters: TensorDict, input_view: InputView, output_view: OutputView
) -> None:
    """Add the map's panel and the Plane sheet. Of the test data, only the rounded range goes into the workbook."""
    translate, spec, panels = layout.translate, model.network.signature.input, input_view.panels
    sheet = layout.add_sheet("plane", 64)
    titles = [translate(f"plane.{key}", name=name) for name in spec.element_names for key in ("from", "to")]
    bounds = add_labeled_boxes(sheet, FIRST_CONTENT_ROW, 1, titles, 64)
    data = input_view.samples.data if input_view.samples else model.test_data
    for cell, value in zip(bounds, _compute_bounds(spec, data), strict=True):
        sheet.write_values(cell, value, styles.INPUT)

    groups, rows = ColumnGroups(sheet, _FIRST_POINT_ROW - 2, 1), _FIRST_POINT_ROW + np.arange(_SIDE * _SIDE)
    coordinates = groups.add_group(translate("plane.point"), spec.element_names, rows)
    map_rows, map_columns = np.divmod(np.arange(len(rows)), _SIDE)
    for axis, steps in enumerate((map_columns, _SIDE - 1 - map_rows)):
        low, high = bounds[2 * axis : 2 * axis + 2]
        formula = f"low+(high-low)*steps/{_SIDE - 1}"
        sheet.write_formula(coordinates[:, axis], formula, styles.FORMULA, low=low, high=high, steps=steps)
    points = variable("points", (len(rows), 2))
    layout.bind_tensor(points, coordinates)
    trace = model.network.trace_layers(points, parameters)
    materialize_forward_pass(layout, groups, trace, rows)

    coloring = output_view.compute_map_coloring(flatten_samples(trace[-1].output))
    title = f"{coloring.subject}: {translate('front.plane')}" if coloring.subject else translate("front.plane")
    front = panels.sheet
    left = panels.add_panel(title, [36, *[front.row_height] * _SIDE], _SIDE + 2)
    cells = front.get_grid(FIRST_PANEL_ROW, left + 1, _SIDE, _SIDE)
    # The map's cells hold symbols. Its colors come from hidden values, which Google Sheets needs on the same sheet.
    values = layout.defined_names[names.PLANE] = cells.shift_by(column_offset=_VALUES_OFFSET)
    layout.display_tensor(coloring.values, values, styles.FORMULA)
    front.hidden_columns += range(values.area.left, values.area.right + 1)
    _add_axes(panels, cells, coordinates.reshape(_SIDE, _SIDE, 2), spec)
    symbol_indices = _locate_marks(layout, groups, _add_mark_table(layout, groups, input_view, output_view), bounds)
    formula = f'IF(mark>0,MID(symbols,mark,1),IF(mark={_INPUT_SYMBOL_INDEX},"✚",""))'
    style = styles.Style(fill=coloring.scale.stops[1][1])
    front.write_formula(cells, formula, style, mark=symbol_indices, symbols=_SYMBOLS)
    _shade_map(front, cells, values, coloring.scale)


def _compute_bounds(spec: InputSpec, data: Dataset | None) -> list[float]:
    """Return the minimum and the maximum of the first axis, then of the second: the data's range with a margin."""
    if data is None:
        return [*(spec.value_range or (-0.5, 1.5))] * 2
    low, high = data.inputs.min(axis=0), data.inputs.max(axis=0)
    margin = np.where(high > low, (high - low) / 8, 1)
    return [float(f"{bound:.3g}") for pair in zip(low - margin, high + margin, strict=True) for bound in pair]


def _add_axes(panels: Panels, cells: Cells, coordinates: Cells, spec: InputSpec) -> None:
    sheet, (x_name, y_name) = panels.sheet, spec.element_names
    style, ticks = styles.LABEL.replace(size=8, number_format="0.00"), [1, _SIDE // 2, _SIDE - 2]
    sheet.write_formula(cells[ticks, 0].shift_by(column_offset=-1), "value", style, value=coordinates[ticks, 0, 1])
    x_ticks = sheet.merge_cells(cells[-1, ticks].shift_by(1, -1), width=3)
    sheet.write_formula(x_ticks, "value", style, value=coordinates[0, ticks, 0])
    sheet.write_values(panels.merge_rows(CONTROL_ROW), f"{y_name} ↑", PANEL_NOTE)
    sheet.write_values(panels.merge_rows(cells.area.bottom + 2), f"{x_name} →", styles.LABEL)


def _add_mark_table(layout: Layout, groups: ColumnGroups, input_view: InputView, output_view: OutputView) -> Cells:
    """Add a row for the input and for each sample, and fill its coordinates and symbol. Returns shape (marks, 6)."""
    sheet, samples = groups.sheet, input_view.samples
    targets = samples.data.targets if samples else None
    labels = [layout.translate(f"plane.{key}") for key in ("symbol", "column", "row", "point")]
    labels = [*output_view.network.signature.input.element_names, *labels]
    rows = _FIRST_POINT_ROW + np.arange(1 if targets is None else 1 + len(targets))
    table = groups.add_group(layout.translate("plane.marks"), labels, rows)
    layout.display_tensor(input_view.tensor, table[0, :2], styles.FORMULA)
    sheet.write_values(table[0, 2], _INPUT_SYMBOL_INDEX, styles.LABEL)
    if samples is None or targets is None:
        return table
    sheet.write_formula(table[1:, :2], "value", styles.FORMULA, value=samples.inputs)
    if samples.targets is None:
        layout.write_constant(output_view.compute_map_symbols(constant(targets)), table[1:, 2], styles.LABEL)
    else:  # training data is editable
        target_tensor = variable("targets", targets.shape)
        layout.bind_tensor(target_tensor, samples.targets)
        layout.display_tensor(output_view.compute_map_symbols(target_tensor), table[1:, 2], styles.INTEGER)
    return table


def _locate_marks(layout: Layout, groups: ColumnGroups, table: Cells, bounds: list[Cells]) -> Cells:
    """Find the point nearest to each mark in `table`. Returns each point's symbol index, with shape (points, 1)."""
    sheet, last_step = groups.sheet, _SIDE - 1
    symbols, columns, rows, points = (table[:, index] for index in range(2, 6))
    formula = f"IFERROR(ROUND((value-start)/(end-start)*{last_step},0),-1)"
    sheet.write_formula(columns, formula, styles.INTEGER, value=table[:, 0], start=bounds[0], end=bounds[1])
    sheet.write_formula(rows, formula, styles.INTEGER, value=table[:, 1], start=bounds[3], end=bounds[2])
    formula = f"IF(AND(column>=0,column<={last_step}),row*{_SIDE}+column+1,0)"
    sheet.write_formula(points, formula, styles.INTEGER, column=columns, row=rows)

    indices = np.arange(_SIDE * _SIDE)
    cells = groups.add_group(
        layout.translate("plane.mark"), [layout.translate("plane.symbol")], _FIRST_POINT_ROW + indices
    )
    layout.defined_names[names.PLANE_MARKS] = cells
    formula = "IFERROR(INDEX(symbols,MATCH(point,points,0)),0)"
    ranges = {"symbols": symbols.bounding_range, "points": points.bounding_range}
    return sheet.write_formula(cells, formula, styles.INTEGER, point=indices + 1, **ranges)


def _shade_map(sheet: Sheet, cells: Cells, values: Cells, scale: styles.ColorScaleRule) -> None:
    """Approximate the three-color `scale` of `values` in steps, since a color scale reads only the cells it colors."""
    (_, low_color), (middle, middle_color), (high, high_color) = scale.stops
    assert middle is not None
    limit = "MAX(MAX(values),-MIN(values))/2" if high is None else f"{high - middle:g}"
    for distance, color in (f"value-{middle:g}", high_color), (f"{middle:g}-value", low_color):
        for step in range(_COLOR_STEPS, 0, -1):
            style = styles.ConditionalStyle(fill=styles.blend_color(color, step / _COLOR_STEPS, middle_color))
            condition = f"{distance}>{(step - 0.5) / _COLOR_STEPS:g}*{limit}"
            sheet.add_conditional_style(cells, condition, style, value=values, values=values.bounding_range)
