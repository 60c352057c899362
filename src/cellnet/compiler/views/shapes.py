"""Grid shapes, color scales and captions that the views share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.images import shade_image
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.localization import load_messages
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.ir.tensor import Shape
from cellnet.nn.activations import Activation
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.labels import Label
from cellnet.nn.network import LayerTrace
from cellnet.nn.shapes import find_channel_axis
from cellnet.nn.signature import ImageInput, Polarity, Signature

MAX_LIST_LENGTH = 24
MAX_CONFUSION_CLASSES = 30
_MAX_GRID_WIDTH = 400
_COLOR_STEPS = 8


class LayerContext(NamedTuple):
    """The argument of a layer's view."""

    layout: Layout
    signature: Signature
    trace: LayerTrace
    number: int | None  # of its sheet; None for a preprocessing layer
    tensors: TensorDict  # those that need cells
    input_names: list[str] | None  # of each input value, if it is a named input of the network
    labels: Sequence[Label] | None  # of each output value, if they are the scores of classes

    def add_sheet(self, column_width: int, row_height: int = 20) -> Sheet:
        """Add the layer's sheet. Its note is the message `layer.KIND`, or else the generic one."""
        layer = self.trace.layer
        key = f"layer.{layer.KIND}" if f"layer.{layer.KIND}" in load_messages() else "layer.custom"
        note = self.layout.translate(key, formula=layer.output_activation.formula)
        return self.layout.add_sheet("layer", column_width, row_height, number=self.number, layer=layer, note=note)


def get_grid_shape(shape: Shape) -> tuple[int, int]:
    """Return (rows, columns) for displaying a tensor in row-major order.

    A short vector is a column, and a long one is the most nearly square grid that it fills.
    """
    if len(shape) > 1:
        width = math.prod(shape[1:]) if find_channel_axis(shape) == 2 else shape[-1]
        return math.prod(shape) // width, width
    (size,) = shape
    if size <= MAX_LIST_LENGTH:
        return size, 1
    height = max(divisor for divisor in range(1, math.isqrt(size) + 1) if size % divisor == 0)
    width = size // height
    return (height, width) if width <= min(12 * height, _MAX_GRID_WIDTH) else (width, height)


def get_activation_scale(activation: Activation) -> styles.ColorScaleRule:
    if activation.bounds == (0, 1):
        return styles.make_sequential_scale(0, 1)
    if activation.is_rectifier:
        return styles.make_sequential_scale(0, None)
    return styles.make_diverging_scale(1 if activation.bounds else None)


def add_image_scale(sheet: Sheet, cells: Cells, signature: Signature, ink_scale: styles.ColorScaleRule) -> None:
    """Shade an image with `ink_scale`, unless its values are brightness, which that scale would show as a negative."""
    if isinstance(signature.input, ImageInput) and signature.input.polarity is Polarity.BRIGHTNESS:
        (low, _), *_, (high, _) = ink_scale.stops
        shade_image(sheet, cells, Polarity.BRIGHTNESS, None if low is None or high is None else (low, high))
    else:
        sheet.add_color_scale(cells, ink_scale)


def get_output_scale(layer: Layer) -> styles.ColorScaleRule:
    return get_activation_scale(layer.output_activation) if layer.HAS_ACTIVATION else styles.make_sequential_scale()


def list_numbered_layers(trace: Sequence[LayerTrace]) -> list[tuple[int, LayerTrace]]:
    """Return the layers that have a numbered sheet, each with its number."""
    return list(enumerate((entry for entry in trace if entry.layer.STAGES and not entry.layer.IS_PREPROCESSING), 1))


def format_layer_title(layout: Layout, layer: Layer, number: int | None) -> str:
    return str(layer) if number is None else layout.translate("layer.title", number=number, layer=layer)


def allocate_confusion_matrix(sheet: Sheet, row: int, column: int, class_count: int) -> tuple[Cells, Cells, Cells]:
    """Return the row headers, the column headers and the matrix, which has shape (class_count, class_count)."""
    return (
        sheet.get_column_range(row + 1, column, class_count),
        sheet.get_row_range(row, column + 1, class_count),
        sheet.get_grid(row + 1, column + 1, class_count, class_count),
    )


def add_stepped_color_scale(sheet: Sheet, boxes: Cells, activation: Activation) -> None:
    """Approximate a color scale with conditional styles: Calc's scales paint only the first row of a merged cell."""
    limit = "1" if activation.bounds else "MAX(MAX(boxes),-MIN(boxes))"
    color_by_sign = {"": styles.ORANGE} if activation.bounds == (0, 1) else {"": styles.ORANGE, "-": styles.BLUE}
    for sign, color in color_by_sign.items():
        for step in range(_COLOR_STEPS, 0, -1):
            style = styles.ConditionalStyle(fill=styles.blend_color(color, step / _COLOR_STEPS))
            condition = f"{sign}box>{(step - 0.5) / _COLOR_STEPS:g}*{limit}"
            sheet.add_conditional_style(boxes, condition, style, box=boxes, boxes=boxes.bounding_range)


def write_ordinals(sheet: Sheet, cells: Cells, style: styles.Style = styles.LABEL) -> Cells:
    """Write 1, 2, ... into `cells` and return them."""
    return sheet.write_values(cells, list(range(1, cells.size + 1)), style)


def write_column_headers(sheet: Sheet, row: int, column: int, texts: list[str], height: int = 36) -> None:
    sheet.heights[row] = height
    sheet.write_values(sheet.get_row_range(row, column, len(texts)), texts, styles.HEADER)


def add_labeled_boxes(sheet: Sheet, row: int, column: int, labels: list[str], pixels: int) -> list[Cells]:
    """Write `labels` side by side, each at least `pixels` wide. Returns the merged cell below each label."""
    boxes = []
    sheet.heights |= {row: 34, row + 1: 26}
    for label in labels:
        width = sheet.count_columns(column, pixels)
        sheet.write_values(sheet.merge_box(row, column, width=width), label, styles.HEADER)
        boxes.append(sheet.merge_box(row + 1, column, width=width))
        column += width
    return boxes


def write_caption(sheet: Sheet, row: int, column: int, text: str) -> None:
    sheet.heights[row] = 28
    sheet.write_values(sheet.get_cell(row, column), text, styles.CAPTION.replace(shrink=False))
