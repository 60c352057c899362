"""The Why sheet: the terms of one neuron's sum, and the gradient of the predicted class with respect to the input."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.answer import ClassificationCells
from cellnet.compiler.views.neurons import MAX_ROW_WEIGHTS
from cellnet.compiler.views.pickers import Picker, write_picker_status
from cellnet.compiler.views.shapes import (
    add_image_scale,
    add_labeled_boxes,
    get_grid_shape,
    write_caption,
    write_column_headers,
    write_ordinals,
)
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.autodiff import build_gradients
from cellnet.ir.tensor import Tensor, einsum, take, variable, where
from cellnet.nn.network import LayerTrace, Network
from cellnet.nn.signature import ImageOutput, Signature
from cellnet.schema import names

_MAX_PARAMETERS = 1_000_000
_MAX_NEURONS = 10_000
_TERMS_PER_FORMULA = 8
_INPUT_SCALE = styles.make_sequential_scale(color=styles.BLUE)
_SIGNED_SCALE = styles.ColorScaleRule(((None, styles.BLUE), (0, "F6F7F9"), (None, styles.ORANGE)))


def build_why_sheets(
    layout: Layout, network: Network, trace: Sequence[LayerTrace], classification: ClassificationCells | None
) -> list[Sheet]:
    """Return the Why and Gradient sheets, or no sheets unless `network` is a chain of dense layers of moderate size."""
    trace = [entry for entry in trace if entry.stages]
    first_dense = next((index for index, entry in enumerate(trace) if entry.layer.IS_FULLY_CONNECTED), None)
    if first_dense is None or not network.is_dense_chain or isinstance(network.signature.output, ImageOutput):
        return []
    trace = trace[first_dense:]
    is_too_wide = any(entry.input.size > MAX_ROW_WEIGHTS or entry.output.size > _MAX_NEURONS for entry in trace)
    if is_too_wide or network.parameter_count > _MAX_PARAMETERS:
        return []
    builder = _WhySheet(layout, network.signature, trace[0])
    builder.add_neuron_breakdown()
    gradient_sheet = layout.add_sheet("gradient", 92)
    builder.add_saliency_map(_build_input_gradient(layout, gradient_sheet, trace, classification))
    return [builder.sheet, gradient_sheet]


class _WhySheet:
    def __init__(self, layout: Layout, signature: Signature, dense: LayerTrace) -> None:
        self._layout, self._signature, self._dense = layout, signature, dense
        self._shape = height, width = get_grid_shape(dense.input.shape[1:])
        is_color_only = width > 8
        cell_size = max(4, 224 // max(height, width)) if is_color_only else 64 if width == 1 else 48
        self._style = styles.COLOR_ONLY if is_color_only else styles.FORMULA
        self.sheet = layout.add_sheet("why", cell_size, 20 if width == 1 else cell_size)
        self._column_stride = max(width, self.sheet.count_columns(1, 190)) + self.sheet.count_columns(1, 24)
        self.sheet.is_one_page = True

    def _allocate_heat_maps(self, row: int, keys: Sequence[str]) -> list[Cells]:
        """Return a titled grid for each message key, side by side. Each has the shape of the layer's input."""
        sheet, grids = self.sheet, []
        sheet.heights[row] = 22
        for index, key in enumerate(keys):
            left = 1 + index * self._column_stride
            sheet.write_values(sheet.get_cell(row, left), self._layout.translate(f"why.{key}"), styles.TEXT)
            grids.append(sheet.get_grid(row + 1, left, *self._shape))
            if key == "input":
                add_image_scale(sheet, grids[-1], self._signature, _INPUT_SCALE)
            else:
                sheet.add_color_scale(grids[-1], _SIGNED_SCALE)
        return grids

    def add_neuron_breakdown(self) -> None:
        """Add a neuron picker, and the input, weights and products of the selected neuron."""
        layout, sheet, dense = self._layout, self.sheet, self._dense
        write_caption(sheet, FIRST_CONTENT_ROW, 1, layout.translate("why.neuron"))
        keys = ["why.choose", "why.total", "role.bias", "role.weighted", "role.activation"]
        titles = list(map(layout.translate, keys))
        picker_cell, total_cell, *result_cells = add_labeled_boxes(sheet, FIRST_CONTENT_ROW + 1, 1, titles, 120)
        picker = Picker(picker_cell, 1, dense.output.size, 1)
        layout.defined_names[names.NEURON] = picker.write_cell(layout, styles.INPUT.replace(bold=True))

        inputs, weights, products = self._allocate_heat_maps(FIRST_CONTENT_ROW + 3, ["input", "weights", "products"])
        neuron_number = self._write_weight_lookup(picker, weights)
        selected_weights = variable("selected_weights", dense.input.shape)
        layout.bind_tensor(selected_weights, weights)
        layout.materialize_tensor(dense.input, inputs, self._style)
        contributions = dense.input * selected_weights
        layout.defined_names[names.CONTRIBUTIONS] = layout.materialize_tensor(contributions, products, self._style)
        layout.display_tensor(contributions.reshape(-1).sum(0), total_cell, styles.FORMULA)
        results = dense.parameters["bias"], dense.intermediates["z"], dense.output
        for cell, tensor in zip(result_cells, results, strict=True):
            layout.display_tensor(take(tensor, neuron_number, axis=-1), cell, styles.FORMULA)

    def _write_weight_lookup(self, picker: Picker, cells: Cells) -> Tensor:
        """Fill `cells` with the selected neuron's weights, from rows or tiles. Returns its 1-based number."""
        layout, sheet = self._layout, self.sheet
        weights = layout.get_primary_cells(self._dense.parameters["weights"])
        _, top, left, _, _ = weights.area
        titles = [layout.translate(f"why.{key}") for key in ("used", "down", "across")]
        helper_row = FIRST_CONTENT_ROW + 2 * self._shape[0] + 7
        number, row_offset, column_offset = add_labeled_boxes(sheet, helper_row, 1, titles, 120)
        tiles_per_row = int((weights.rows[:, 0] == top).sum())
        row_stride = int(weights.rows[tiles_per_row, 0]) - top if weights.shape[0] > tiles_per_row else 0
        column_stride = int(weights.columns[1, 0]) - left if tiles_per_row > 1 else 0
        sheet.write_formula(number, picker.format_value("choice"), styles.INTEGER, choice=picker.cell)
        status = sheet.get_cell(FIRST_CONTENT_ROW, 1 + sheet.count_columns(1, 360))
        layout.defined_names[names.NEURON_STATUS] = write_picker_status(layout, status, [number])
        sheet.write_formula(row_offset, f"INT((n-1)/{tiles_per_row})*{row_stride}", styles.INTEGER, n=number)
        sheet.write_formula(column_offset, f"MOD(n-1,{tiles_per_row})*{column_stride}", styles.INTEGER, n=number)
        offsets = {"row_offset": row_offset, "column_offset": column_offset}
        indices = {"i": weights.rows[0] - top + 1, "j": weights.columns[0] - left + 1}
        formula = "INDEX(weights,row_offset+i,column_offset+j)"
        sheet.write_formula(cells, formula, self._style, weights=weights.bounding_range, **offsets, **indices)
        neuron_number = variable("neuron", ())
        layout.bind_tensor(neuron_number, number)
        return neuron_number

    def add_saliency_map(self, gradient: Tensor) -> None:
        """Add the input, `gradient` and their product as heat maps."""
        layout, row, x = self._layout, FIRST_CONTENT_ROW + self._shape[0] + 4, self._dense.input
        write_caption(self.sheet, row, 1, layout.translate("why.map"))
        gradient = gradient.reshape(*x.shape)
        inputs, gradients, products = self._allocate_heat_maps(row + 1, ["input", "gradient", "evidence"])
        layout.display_tensor(x, inputs, self._style)
        layout.defined_names[names.INPUT_GRADIENT] = layout.materialize_tensor(gradient, gradients, self._style)
        layout.display_tensor(x * gradient, products, self._style)


def _build_input_gradient(
    layout: Layout, sheet: Sheet, trace: Sequence[LayerTrace], classification: ClassificationCells | None
) -> Tensor:
    """Backpropagate the predicted class's z on `sheet`. Returns its gradient at the first input, shape (1, inputs)."""
    translate, first_row = layout.translate, FIRST_CONTENT_ROW + 1
    sheet.frozen_panes = FIRST_CONTENT_ROW, 1
    score = z = trace[-1].intermediates["z"]
    if classification and z.size > 1:
        score = z * where(classification.class_indices.equals(classification.predicted_index), 1, 0)
    elif classification:  # a single z is evidence for the second class, and against the first
        score = z * (2 * classification.predicted_index - 3)

    titles = {z: translate("gradient.by_z", number=len(trace))}
    for number, entry in reversed(list(enumerate(trace[:-1], 1))):
        titles[entry.output] = translate("gradient.by_a", number=number)
        titles[entry.intermediates["z"]] = translate("gradient.by_z", number=number)
    gradients = dict(zip(titles, build_gradients(score, list(titles)), strict=True))
    write_column_headers(sheet, FIRST_CONTENT_ROW, 1, [translate("number"), *titles.values()])
    for column, gradient in enumerate(gradients.values(), 2):
        layout.materialize_tensor(gradient, sheet.get_column_range(first_row, column, gradient.size), styles.FORMULA)

    delta, weights = gradients[trace[0].intermediates["z"]], trace[0].parameters["weights"]
    neuron_count, input_count = weights.shape
    row_count = max(input_count, *(tensor.size for tensor in titles))
    write_ordinals(sheet, sheet.get_column_range(first_row, 1, row_count))
    if len(trace[0].input.shape) == 2 or neuron_count <= _TERMS_PER_FORMULA:
        return einsum("bn,ni->bi", delta, weights)
    # No range covers the same pixel of every tile, so the sum is written term by term, in chunks of neurons.
    chunk_size, partial_sums = max(_TERMS_PER_FORMULA, math.isqrt(neuron_count)), []
    for column, start in enumerate(range(0, neuron_count, chunk_size), len(titles) + 3):
        end = min(start + chunk_size, neuron_count)
        partial_sums.append(einsum("bn,ni->bi", delta[:, start:end], weights[start:end]))
        title = translate("gradient.through", first=start + 1, last=end)
        write_column_headers(sheet, FIRST_CONTENT_ROW, column, [title], height=48)
        cells = sheet.get_column_range(first_row, column, input_count)
        layout.materialize_tensor(partial_sums[-1], cells, styles.FORMULA)
    return reduce(operator.add, partial_sums)
