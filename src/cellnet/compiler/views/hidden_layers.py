"""The front sheet's panels for hidden layers: a cell for each neuron, or for the maximum of each feature map."""

import math
from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.panels import CONTROL_ROW, FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.registry import select_hidden_layers
from cellnet.compiler.views.shapes import add_stepped_color_scale, get_output_scale
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.nn.layers import flatten_samples
from cellnet.nn.network import LayerTrace

_MAX_NUMBERED_NEURONS = 64  # a larger layer has cells too small for their numbers
_MAX_NEURONS = 1024
_MAX_LAYERS = 8
_NEURON_STYLE = styles.PIXEL.replace(fill=styles.WHITE, outline=styles.BORDER_COLOR, number_format="0.00")


def add_hidden_layer_panels(layout: Layout, panels: Panels, trace: Sequence[LayerTrace]) -> None:
    sheet, layers = panels.sheet, select_hidden_layers(trace)
    for position, (number, entry) in enumerate(layers[:_MAX_LAYERS], 1):
        layer, values = entry.layer, entry.output
        if has_maps := len(layer.output_shape) > 1:
            values = flatten_samples(values.max(2, 3))
        count = min(values.size, _MAX_NEURONS)
        has_numbers = count <= _MAX_NUMBERED_NEURONS
        cell_height, cell_width = (panels.count_rows(30), 36) if has_numbers else (1, 10)
        column_count = math.ceil(count / (panels.count_rows(440) // cell_height))
        columns, rows = np.divmod(np.arange(count), math.ceil(count / column_count))
        title = layout.translate("layer.sheet", number=number)
        if count < values.size or position == _MAX_LAYERS < len(layers):
            title += " …"
        left = panels.add_panel(title, [cell_width] * column_count, (int(rows.max()) + 1) * cell_height, 70)
        if has_maps:
            sheet.write_values(panels.merge_rows(CONTROL_ROW), layout.translate("front.strongest"), PANEL_NOTE)
        cells = Cells.from_indices(sheet.name, FIRST_PANEL_ROW + rows * cell_height, left + columns)
        sheet.merge_cells(cells, height=cell_height)
        layout.display_tensor(values[:, :count], cells, _NEURON_STYLE if has_numbers else styles.COLOR_ONLY)
        if has_numbers:
            add_stepped_color_scale(sheet, cells, layer.output_activation)
        else:
            sheet.add_color_scale(cells, get_output_scale(layer))
