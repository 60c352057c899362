"""Feature maps as heat maps: the sheet of a layer that transforms them, and an overview sheet of all of them."""

from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.shapes import (
    LayerContext,
    format_layer_title,
    get_output_scale,
    list_numbered_layers,
    write_caption,
    write_column_headers,
)
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Shape, Tensor
from cellnet.nn.network import LayerTrace

# Sizes are in pixels.
LEGIBLE_CELL_SIZE = 30  # a cell of this size displays its number
_MIN_CELL_SIZE, _MAX_COLOR_CELL_SIZE = 8, 14  # smaller cells display only a color
_MAX_LEGIBLE_COLUMNS = 14
_SCREEN_WIDTH, _BAND_HEIGHT = 1180, 250
_OVERVIEW_CELL_SIZE, _MAX_OVERVIEW_MAPS, _MAX_OVERVIEW_CELLS = 4, 32, 40_000
_TILE_LABEL = styles.NOTE.replace(size=8)
_INPUT_SCALE = styles.make_sequential_scale(color=styles.BLUE)


def allocate_gallery(sheet: Sheet, row: int, column: int, shape: Shape) -> Cells:
    """Return cells of `shape` (tiles, height, width). Tiles wrap at the screen's width, each below a label row."""
    count, height, width = shape
    tiles_per_row = max(1, _SCREEN_WIDTH // sheet.column_width // (width + 1))
    tile_rows, tile_columns = np.divmod(np.arange(count), tiles_per_row)
    return _get_tiles(sheet, row + 1 + tile_rows * (height + 1), column + tile_columns * (width + 1), height, width)


def _get_tiles(sheet: Sheet, rows: np.ndarray, columns: np.ndarray | int, height: int, width: int) -> Cells:
    """Return a (height, width) tile for each top left corner."""
    return Cells.from_indices(sheet.name, rows, columns)[..., None, None].shift_by(*np.indices((height, width)))


def _label_tiles(sheet: Sheet, tiles: Cells, texts: str | list[str]) -> None:
    label_cells = tiles[..., 0, 0].shift_by(row_offset=-1)
    sheet.heights |= dict.fromkeys(label_cells.rows.ravel().tolist(), 20)
    sheet.write_values(label_cells, texts, _TILE_LABEL)


def build_map_sheet(context: LayerContext) -> list[Sheet]:
    """Build the sheet of a layer that computes each output map from the input maps of the same channel."""
    _, height, width = context.trace.layer.input_shape
    builder = _MapSheet(context, max_cell_size=2 * _BAND_HEIGHT // height)
    builder.add_bands(FIRST_CONTENT_ROW, min_height=height)
    for x in context.trace.inputs:
        builder.add_maps(x, (height, width), "input", _INPUT_SCALE)
    builder.add_results()
    return [builder.sheet]


def build_convolution_sheet(context: LayerContext) -> list[Sheet]:
    """Build a sheet with the padded input maps, and below them a band for each filter with its results and kernels."""
    layout, entry = context.layout, context.trace
    channel_count, height, width = entry.layer.input_shape
    # The input maps and the first filter should fit on one screen.
    builder = _MapSheet(context, min(_SCREEN_WIDTH // (channel_count * (width + 1)), _BAND_HEIGHT // height))
    sheet, padded, kernels = builder.sheet, entry.intermediates["padded"], entry.parameters["weights"]
    write_caption(sheet, FIRST_CONTENT_ROW, 1, layout.translate("maps.inputs"))
    inputs = allocate_gallery(sheet, FIRST_CONTENT_ROW + 1, builder.next_column, padded.shape[1:])
    layout.materialize_tensor(padded, inputs, builder.style)
    _label_tiles(sheet, inputs, [f"#{channel + 1}" for channel in range(channel_count)])
    sheet.add_color_scale(inputs, _INPUT_SCALE)

    write_caption(sheet, inputs.area.bottom + 1, 1, layout.translate("maps.filters"))
    filter_count, group_size, kernel_height, kernel_width = kernels.shape
    builder.add_bands(inputs.area.bottom + 2, min_height=kernel_height)
    builder.add_results()
    columns = builder.next_column + np.arange(group_size) * (kernel_width + 1)
    tiles = _get_tiles(sheet, builder.band_rows[:, None], columns, kernel_height, kernel_width)
    first_channels = np.arange(filter_count) // (filter_count * group_size // channel_count) * group_size
    prefix = f"{layout.translate('maps.kernel')} " if kernel_width * sheet.column_width > 60 else ""
    labels = [f"{prefix}#{first + offset + 1}" for first in first_channels for offset in range(group_size)]
    _label_tiles(sheet, tiles, labels)
    layout.bind_tensor(kernels, tiles)
    return [sheet]


class _MapSheet:
    """A band of rows for each output map. Its formulas read only this sheet, so editing one outlines its operands."""

    def __init__(self, context: LayerContext, max_cell_size: int) -> None:
        self._layout, self._trace = context.layout, context.trace
        layer = context.trace.layer
        self._output_shape = (*layer.output_shape, 1, 1)[:3]
        is_legible = max_cell_size >= LEGIBLE_CELL_SIZE and layer.input_shape[2] <= _MAX_LEGIBLE_COLUMNS
        cell_size = LEGIBLE_CELL_SIZE if is_legible else min(max(max_cell_size, _MIN_CELL_SIZE), _MAX_COLOR_CELL_SIZE)
        self.sheet = context.add_sheet(cell_size, cell_size)
        self.style = styles.PIXEL if is_legible else styles.COLOR_ONLY
        self._channel_parameters = {name: value for name, value in self._trace.parameters.items() if name != "weights"}
        self.next_column = len(self._channel_parameters) + 3
        self.band_rows = np.empty(0, int)  # the first row of each band
        self.sheet.set_widths(1, [64] * (self.next_column - 2))

    def add_bands(self, row: int, min_height: int) -> None:
        """Allocate the bands below a header in `row`, and bind the parameters that have one value for each channel."""
        sheet, translate = self.sheet, self._layout.translate
        map_count, height, _ = self._output_shape
        self.band_rows = row + 2 + np.arange(map_count) * (max(height, min_height) + 1)
        titles = [translate("maps.map"), *(translate(f"role.{name}") for name in self._channel_parameters)]
        write_column_headers(sheet, row, 1, titles, height=22)
        labels = Cells.from_indices(sheet.name, self.band_rows - 1, 1)
        sheet.write_values(labels, [f"#{index + 1}" for index in range(map_count)], styles.LABEL.replace(bold=True))
        for offset, tensor in enumerate(self._channel_parameters.values(), 1):
            self._layout.bind_tensor(tensor, labels.shift_by(column_offset=offset))

    def add_results(self) -> None:
        for name, tensor in self._trace.stages.items():
            is_output = tensor is self._trace.output
            scale = get_output_scale(self._trace.layer) if is_output else styles.make_diverging_scale()
            self.add_maps(tensor, self._output_shape[1:], name, scale)

    def add_maps(self, tensor: Tensor, map_shape: Shape, name: str, scale: styles.ColorScaleRule) -> None:
        """Materialize one map of `tensor` in each band, starting at `next_column`."""
        tiles = _get_tiles(self.sheet, self.band_rows, self.next_column, *map_shape)
        self._layout.materialize_tensor(tensor, tiles, self.style, tile_count=len(self.band_rows) if name == "z" else 1)
        _label_tiles(self.sheet, tiles, self._layout.translate(f"role.{name}"))
        self.sheet.add_color_scale(tiles, scale)
        self.next_column += max(map_shape[1] + 1, self.sheet.count_columns(self.next_column, 70))


def build_overview_sheet(layout: Layout, trace: Sequence[LayerTrace]) -> list[Sheet]:
    """Return a sheet with the first feature maps of each layer, or no sheet for a network without a convolution."""
    if not any(entry.layer.KIND == "conv" for entry in trace):
        return []
    layers = [(number, entry) for number, entry in list_numbered_layers(trace) if len(entry.layer.output_shape) == 3]
    sheet = layout.add_sheet("overview", _OVERVIEW_CELL_SIZE, _OVERVIEW_CELL_SIZE)
    sheet.is_one_page = True
    row = FIRST_CONTENT_ROW
    for number, entry in layers:
        channel_count, height, width = entry.layer.output_shape
        count = min(channel_count, _MAX_OVERVIEW_MAPS, max(1, _MAX_OVERVIEW_CELLS // len(layers) // (height * width)))
        title = format_layer_title(layout, entry.layer, number) + (" …" if count < channel_count else "")
        sheet.heights[row] = 26
        target = layout.get_primary_cells(entry.output)[0, 0, 0, 0]
        sheet.write_link(sheet.merge_box(row, 1, width=150), title, target, styles.LINK.replace(align="left"))
        tiles = allocate_gallery(sheet, row, 1, (count, height, width))
        layout.display_tensor(entry.output[:, :count], tiles, styles.COLOR_ONLY)
        sheet.add_color_scale(tiles, get_output_scale(entry.layer))
        row = tiles.area.bottom + 1
    return [sheet]
