"""A small network drawn as nodes and edges, using cell borders. Each weight is displayed on its edge."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.panels import FIRST_PANEL_ROW, Panels
from cellnet.compiler.views.shapes import add_stepped_color_scale
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.nn.network import LayerTrace

_MAX_ROWS, _MAX_LAYERS = 25, 3
_NODE = styles.FORMULA.replace(size=12, bold=True, fill=styles.WHITE, outline=styles.NAVY, number_format="0.00")
_WEIGHT = styles.Style(size=9, shrink=True, number_format='"× "0.00;"× "-0.00')
_BIAS = styles.Style(size=9, shrink=True, color=styles.MUTED_COLOR, number_format='"+ "0.00;"− "0.00')
_EDGE_COLORS = ("66727F", "2E9E6B", "8E5BB5", "8C6D4F", "D660A8", "1B9AAA", "A39A1B", "1F3A5F")  # by source node
_SIGN_COLORS = {"weight>0": "B85C12", "weight<0": "2463A8"}


def is_drawable(trace: Sequence[LayerTrace]) -> bool:
    """Whether `trace` is a vector input followed by a chain of dense layers that is small enough for a diagram."""
    layers = [entry.layer for entry in trace[1:]]
    if len(trace[0].output.shape) != 2 or not all(layer.IS_FULLY_CONNECTED and not layer.sources for layer in layers):
        return False
    return 0 < len(layers) <= _MAX_LAYERS and _count_rows(trace) <= _MAX_ROWS


def _count_rows(trace: Sequence[LayerTrace]) -> int:
    """Return the diagram's height: a node takes one row for each weight, one for its bias and one for spacing."""
    return max(3 * trace[0].output.size, *(entry.output.size * (entry.input.size + 2) for entry in trace[1:]))


def add_diagram_panel(layout: Layout, panels: Panels, trace: Sequence[LayerTrace]) -> None:
    """Draw `trace`, which must satisfy `is_drawable`, as the next panel of the front sheet."""
    sheet, row_count = panels.sheet, max(_count_rows(trace), 10)
    heights = [2, *(entry.input.size + 1 for entry in trace[1:])]
    top_rows = [_distribute_nodes(entry.output.size, heights[index], row_count) for index, entry in enumerate(trace)]

    widths = [56]
    for entry in trace[1:]:
        gap = entry.input.size + 1
        widths += [*[max(6, 84 // gap)] * gap, 54, 56]
    is_unbounded = not trace[-1].layer.output_activation.bounds
    if is_unbounded:
        widths[-1] += 24
    column = panels.add_panel(layout.translate("front.diagram"), widths, row_count)
    input_nodes = sheet.merge_cells(Cells.from_indices(sheet.name, top_rows[0], column), height=2)
    layout.display_tensor(trace[0].output, input_nodes, _NODE)
    for index, entry in enumerate(trace[1:]):
        # An edge runs along the bottom of a row: it starts at the middle of a node and ends under its weight.
        start_rows = top_rows[index] + heights[index] // 2 - 1
        end_rows = top_rows[index + 1][:, None] + np.arange(entry.input.size)
        _draw_edges(sheet, start_rows, end_rows, column + 1)
        column += entry.input.size + 3
        _display_parameters(layout, sheet, entry, Cells.from_indices(sheet.name, end_rows, column - 1))
        nodes = sheet.merge_cells(Cells.from_indices(sheet.name, top_rows[index + 1], column), heights[index + 1])
        style = _NODE.replace(**styles.ANY_MAGNITUDE) if is_unbounded and entry is trace[-1] else _NODE
        add_stepped_color_scale(sheet, layout.display_tensor(entry.output, nodes, style), entry.layer.output_activation)


def _display_parameters(layout: Layout, sheet: Sheet, entry: LayerTrace, weight_cells: Cells) -> None:
    """Display the weights in `weight_cells`, of shape (neurons, inputs), and each bias below its neuron's weights."""
    for source, color in zip(range(entry.input.size), cycle(_EDGE_COLORS)):
        style = _WEIGHT.replace(bottom_edge_color=color)
        layout.display_tensor(entry.parameters["weights"][:, source], weight_cells[:, source], style)
    for condition, color in _SIGN_COLORS.items():
        sign_style = styles.ConditionalStyle(color, bold=True)
        sheet.add_conditional_style(weight_cells, condition, sign_style, weight=weight_cells)
    layout.display_tensor(entry.parameters["bias"], weight_cells[:, -1].shift_by(row_offset=1), _BIAS)


def _distribute_nodes(node_count: int, node_height: int, row_count: int) -> np.ndarray:
    """Return the top row of each node, evenly spaced, with shape (node_count,)."""
    stride = row_count // node_count
    return FIRST_PANEL_ROW + (row_count - stride * (node_count - 1) - node_height) // 2 + stride * np.arange(node_count)


def _draw_edges(sheet: Sheet, start_rows: np.ndarray, end_rows: np.ndarray, left: int) -> None:
    """Draw one vertical line for each source node, in its own color, with a horizontal branch to each of its weights.

    `start_rows` has shape (sources,), and `end_rows` has shape (targets, sources).
    """
    borders: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    right = left + len(start_rows)
    # A node's edge must turn before another node's branch starts in the same row, or the two would overlap.
    shares_row = (start_rows[:, None, None] == end_rows).any(axis=1)
    order = np.argsort(shares_row.sum(axis=0) - shares_row.sum(axis=1), kind="stable")
    for turn_column, source in enumerate(order.tolist(), left):
        color = _EDGE_COLORS[source % len(_EDGE_COLORS)]
        start, ends = int(start_rows[source]), end_rows[:, source].tolist()
        stem = product([start], range(left, turn_column + 1))
        for position in [*stem, *product(ends, range(turn_column + 1, right + 1))]:
            borders[position]["bottom_edge_color"] = color
        for row in range(min(start, *ends) + 1, max(start, *ends) + 1):
            borders[row, turn_column]["right_edge_color"] = color
    for position, colors in borders.items():
        sheet.write_values(sheet.get_cell(*position), None, styles.Style().replace(**colors))
