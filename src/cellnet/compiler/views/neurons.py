"""The sheet of a layer with a vector output: one row for each neuron, with its sum, bias, activation and weights."""

import math

import numpy as np

from cellnet.compiler.views.shapes import LayerContext, get_activation_scale, write_column_headers
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor
from cellnet.nn.network import LayerTrace

MAX_ROW_WEIGHTS = 16_000  # the most weights that fit in a neuron's row
_FIRST_NEURON_ROW = FIRST_CONTENT_ROW + 2
_WRAPPED_TILE_WIDTH = 250  # for a vector input with more than MAX_ROW_WEIGHTS values
_GALLERY_COLUMNS = 240
_MAX_LEGIBLE_TILE_WIDTH = 8  # wider tiles display only colors
_MAX_TILE_LINKS = 1000
_REDUCED_COLUMNS = {"largest": "z", "total": "exp"}  # softmax's scalars, each displayed below the column it reduces


def is_tiled(entry: LayerTrace) -> bool:
    """Whether a dense layer's weights are on a separate sheet, as one tile for each neuron."""
    return len(entry.input.shape) == 3 or entry.input.size > MAX_ROW_WEIGHTS


def build_neuron_sheet(context: LayerContext) -> list[Sheet]:
    """Build the sheet of an elementwise layer: columns for its inputs, its parameters and its results."""
    operands = [*(("input", x) for x in context.trace.inputs), *context.trace.parameters.items()]
    return [_add_neuron_table(context, operands, z_title_key="role.z")[0]]


def build_dense_sheets(context: LayerContext) -> list[Sheet]:
    """Build the sheet of a dense layer and, if `is_tiled`, the sheet of its weights."""
    layout, entry = context.layout, context.trace
    operands = [("sum", entry.intermediates["sum"]), ("bias", entry.parameters["bias"])]
    sheet, next_column = _add_neuron_table(context, operands, z_title_key="role.weighted")
    sheet.frozen_panes = FIRST_CONTENT_ROW + 1, next_column - 1
    if not is_tiled(entry):
        _add_weight_rows(context, sheet, next_column)
        return [sheet]
    tile_sheet = _build_tile_sheet(context, sheet)
    sheet.write_values(sheet.get_cell(FIRST_CONTENT_ROW, next_column), layout.translate("role.weights"), styles.HEADER)
    tiles = layout.get_primary_cells(entry.parameters["weights"])
    for row, corner in enumerate(tiles[:_MAX_TILE_LINKS, 0], _FIRST_NEURON_ROW):
        sheet.write_link(sheet.get_cell(row, next_column), layout.translate("weights.link"), corner, styles.LINK)
    return [sheet, tile_sheet]


def _add_neuron_table(context: LayerContext, operands: list[tuple[str, Tensor]], z_title_key: str) -> tuple[Sheet, int]:
    """Add a sheet with columns for `operands`, then z and the activation. Returns it and its first unused column."""
    layout, entry, translate = context.layout, context.trace, context.layout.translate
    sheet, neuron_count = context.add_sheet(62), entry.output.size
    columns = operands + [item for item in context.tensors.items() if item[0] in ("z", "exp", "activation")]
    titles = [translate(z_title_key if name == "z" else f"role.{name}") for name, _ in columns]
    write_column_headers(sheet, FIRST_CONTENT_ROW, 1, [translate("label" if context.labels else "neuron"), *titles])
    sheet.set_widths(1, [76, *[92] * len(columns), 76])
    sheet.frozen_panes = FIRST_CONTENT_ROW + 1, 0
    row_labels = context.labels or list(range(1, neuron_count + 1))
    sheet.write_values(sheet.get_column_range(_FIRST_NEURON_ROW, 1, neuron_count), row_labels, styles.LABEL)
    cells = {}
    for column, (name, tensor) in enumerate(columns, 2):
        cells[name] = sheet.get_column_range(_FIRST_NEURON_ROW, column, neuron_count)
        if name in entry.parameters:
            layout.bind_tensor(tensor, cells[name])
        else:
            layout.materialize_tensor(tensor, cells[name], styles.FORMULA)
    sheet.add_color_scale(cells["activation"], get_activation_scale(entry.layer.output_activation))
    for name, reduced_name in _REDUCED_COLUMNS.items():
        if name in entry.intermediates:
            last_cell = cells[reduced_name if reduced_name in cells else "input"][-1]
            sheet.write_values(last_cell.shift_by(row_offset=2), translate(f"role.{name}"), styles.LABEL)
            layout.materialize_tensor(entry.intermediates[name], last_cell.shift_by(row_offset=3), styles.FORMULA)
    return sheet, len(columns) + 2


def _add_weight_rows(context: LayerContext, sheet: Sheet, column: int) -> None:
    """Bind each neuron's weights to its row, below a copy of the input, so that SUMPRODUCT gets two rows."""
    layout, entry, row = context.layout, context.trace, FIRST_CONTENT_ROW
    weights, input_count = entry.parameters["weights"], entry.input.size
    titles = context.input_names or [layout.translate("weight_for", number=index + 1) for index in range(input_count)]
    sheet.write_values(sheet.get_row_range(row, column + 1, input_count), titles, styles.HEADER.replace(size=9))
    input_label = layout.translate("role.input") + " →"
    sheet.write_values(sheet.get_cell(row + 1, column), input_label, styles.LABEL.replace(align="right"))
    layout.materialize_tensor(entry.input, sheet.get_row_range(row + 1, column + 1, input_count), styles.FORMULA)
    layout.bind_tensor(weights, sheet.get_grid(_FIRST_NEURON_ROW, column + 1, *weights.shape))


def _build_tile_sheet(context: LayerContext, neuron_sheet: Sheet) -> Sheet:
    """Build a sheet with one tile of weights for each neuron. A tile has the shape of a matrix input."""
    layout, entry = context.layout, context.trace
    neuron_count, input_count = entry.parameters["weights"].shape
    is_matrix = len(entry.input.shape) == 3
    width = entry.input.shape[2] if is_matrix else _WRAPPED_TILE_WIDTH
    height, is_legible = math.ceil(input_count / width), width <= _MAX_LEGIBLE_TILE_WIDTH
    cell_size = (48, 48) if is_legible else (5, 5) if is_matrix else (56, 20)
    sheet = layout.add_sheet("weights", *cell_size, number=context.number)

    # Any other input is wrapped into the first tile, so that its range matches those of the weights.
    titles = [] if is_matrix else [layout.translate("role.input")]
    titles += [layout.translate("neuron_number", number=index + 1) for index in range(neuron_count)]
    tiles_per_row = max(1, (24 if is_legible else _GALLERY_COLUMNS) // (width + 1))
    tile_rows, tile_columns = np.divmod(np.arange(len(titles)), tiles_per_row)
    title_rows = FIRST_CONTENT_ROW + tile_rows * (height + 1)
    title_cells = Cells.from_indices(sheet.name, title_rows, 1 + tile_columns * (width + 1))
    sheet.write_values(sheet.merge_cells(title_cells, width=width), titles, styles.LABEL.replace(size=9))
    sheet.heights |= dict.fromkeys(title_rows.tolist(), 20)

    row_offsets, column_offsets = np.divmod(np.arange(input_count), width)
    tiles = title_cells[:, None].shift_by(row_offsets + 1, column_offsets)
    if not is_matrix:
        layout.materialize_tensor(entry.input, tiles[0], styles.FORMULA, consumer_sheet=neuron_sheet)
    layout.bind_tensor(entry.parameters["weights"], tiles[-neuron_count:])
    return sheet
