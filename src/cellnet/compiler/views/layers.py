"""Build the sheets of a network's layers, define the names of their cells, and write their weights."""

from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.maps import LEGIBLE_CELL_SIZE
from cellnet.compiler.views.neurons import is_tiled
from cellnet.compiler.views.registry import get_view, select_sheet_tensors
from cellnet.compiler.views.shapes import (
    LayerContext,
    add_image_scale,
    get_activation_scale,
    get_grid_shape,
    list_numbered_layers,
    write_caption,
)
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor
from cellnet.nn.network import LayerTrace, Network, Weights
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.shapes import squeeze_shape
from cellnet.nn.signature import ImageOutput, LabeledOutput, OutputSpec, VectorInput
from cellnet.schema import names

type CompiledValues = list[tuple[Cells, np.ndarray]]  # cells, with the constants that the compiler wrote to them

_MAX_LEGIBLE_OUTPUT_COLUMNS = 12


def build_layer_sheets(
    layout: Layout, network: Network, trace: Sequence[LayerTrace], is_valid: Cells | None = None
) -> list[Sheet]:
    """Build the sheets of each layer after the input. With `is_valid`, the outputs are empty unless that cell is 1."""
    numbers = {entry.layer.name: number for number, entry in list_numbered_layers(trace)}
    output = network.signature.output
    labels = output.labels if isinstance(output, LabeledOutput) and len(output.labels) == output.size else None
    input_names = network.input.feature_names
    if isinstance(network.signature.input, VectorInput):
        input_names = list(network.signature.input.columns)
    sheets = []
    for index, entry in enumerate(trace[1:], 1):
        if entry.layer.STAGES:
            context = LayerContext(
                layout,
                network.signature,
                entry,
                number=numbers.get(entry.layer.name),
                tensors=select_sheet_tensors(entry),
                input_names=input_names if entry.input is trace[0].output else None,
                labels=labels if index == network.last_compute_index else None,
            )
            sheets += get_view(entry.layer)(context)
    for entry in trace:
        for name, tensor in (entry.stages | entry.parameters).items():
            layout.defined_names[names.get_tensor_name(entry.layer.name, name)] = layout.get_primary_cells(tensor)
    return sheets + _define_outputs(layout, network, trace, is_valid)


def _define_outputs(
    layout: Layout, network: Network, trace: Sequence[LayerTrace], is_valid: Cells | None
) -> list[Sheet]:
    """Define each output as one rectangle in row-major order. Returns the Output sheet if a layer has no such cells."""
    entries = {entry.layer.name: entry for entry in trace}
    first, *others = network.signature.outputs
    outputs = [(names.OUTPUT, first, trace[network.last_compute_index], trace[-1].output)]
    for spec, layer_name in zip(others, network.output_layers, strict=True):
        outputs.append((names.get_output_name(spec.name), spec, entries[layer_name], entries[layer_name].output))
    sheet: Sheet | None = None
    row = FIRST_CONTENT_ROW
    for name, spec, producer, tensor in outputs:
        shape = _get_output_grid_shape(spec)
        cells = layout.get_primary_cells(producer.output) if producer.stages and not is_valid else None
        if cells and cells.area.shape == shape:
            layout.defined_names[name] = cells if tensor is producer.output else layout.bind_tensor(tensor, cells)
            continue
        is_wide = shape[1] > _MAX_LEGIBLE_OUTPUT_COLUMNS
        sheet = sheet or layout.add_sheet("output", 30 if is_wide else 80)
        if others:
            write_caption(sheet, row, 1, spec.name)
        cells = layout.defined_names[name] = sheet.get_grid(row + 1, 1, *shape)
        style = styles.PIXEL if is_wide else styles.PREDICTION
        if is_valid:
            layout.display_tensor(tensor, cells, style, is_valid)
        else:
            layout.materialize_tensor(tensor, cells, style)
        scale = get_activation_scale(producer.layer.output_activation)
        if isinstance(spec, ImageOutput):
            add_image_scale(sheet, cells, network.signature, scale)
        else:
            sheet.add_color_scale(cells, scale)
        row = cells.area.bottom + 1
    return [sheet] if sheet else []


def _get_output_grid_shape(spec: OutputSpec) -> tuple[int, int]:
    if isinstance(spec, ImageOutput) or (not isinstance(spec, LabeledOutput) and len(squeeze_shape(spec.shape)) > 1):
        return get_grid_shape(spec.shape)
    return spec.size, 1


def write_weights(layout: Layout, trace: Sequence[LayerTrace], weights: Weights) -> CompiledValues:
    """Write the values of all parameters into the cells that the views bound them to."""
    compiled, written = [], set[Tensor]()
    for entry in trace:
        for name, tensor in entry.parameters.items():
            if tensor in written:  # shared with an earlier layer
                continue
            written.add(tensor)
            cells, values = layout.get_primary_cells(tensor), weights[format_parameter_key(entry.layer.name, name)]
            sheet = layout.sheets[cells.sheet]
            sheet.write_values(cells, values, get_weight_style(sheet, cells))
            layout.link_copies(tensor, styles.FORMULA)
            if name == "weights" and (not entry.layer.IS_FULLY_CONNECTED or is_tiled(entry)):
                limit = float(f"{np.quantile(abs(values), 0.98):.2g}")
                sheet.add_color_scale(cells, styles.make_diverging_scale(limit or 1))
            compiled.append((cells, values))
    return compiled


def get_weight_style(sheet: Sheet, cells: Cells) -> styles.Style:
    """Return a style with as many digits as the width of `cells` can display."""
    width = sheet.widths.get(cells.area.left, sheet.column_width)
    if width < LEGIBLE_CELL_SIZE:
        return styles.COLOR_ONLY
    return styles.WEIGHT if width > LEGIBLE_CELL_SIZE else styles.WEIGHT.replace(size=8, number_format="0.00")
