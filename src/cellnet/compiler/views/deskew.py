"""The sheet of a deskew layer: the image moments, then the image after each resampling pass."""

from collections.abc import Sequence

from cellnet.compiler.views.shapes import (
    LayerContext,
    add_image_scale,
    add_labeled_boxes,
    write_caption,
    write_column_headers,
)
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW
from cellnet.ir.tensor import Tensor

_IMAGE_COLUMN = 6  # the first column of an image; the columns before it hold one value for each image row
_AXIS_STYLE = styles.LABEL.replace(size=8)


class DeskewSheet:
    def __init__(self, context: LayerContext) -> None:
        layout, layer_trace, self._signature = context.layout, context.trace, context.signature
        self._layout, self._tensors, self._row = layout, layer_trace.intermediates, FIRST_CONTENT_ROW
        self.sheet = layout.add_sheet("deskew", 26, 22)
        self.sheet.set_widths(1, [48, 76, 76, 76, 12])

        self._add_section("measure", ["ink", "centre_row", "centre_column", "spread", "lean", "slant"])
        self._add_row_indices("rows")
        self._add_row_values(["row_ink", "row_moment", "distance"])
        self._add_column_indices("columns")
        layout.display_tensor(layer_trace.input, self._allocate_image(layer_trace.input), styles.PIXEL)

        self._add_section("down_moved", ["down_shift", "down_whole", "down_fraction"])
        self._add_row_indices("down_places")
        self._add_image("down_moved")
        self._add_section("centred")
        self._add_image("centred")

        self._add_section("across_moved")
        self._add_row_values(["across_shift", "across_whole", "across_fraction"])
        self._add_column_indices("across_places")
        self._add_image("across_moved")
        self._add_section("straight")
        self._add_image("straight")

    def _get_label(self, tensor_name: str) -> str:
        return self._layout.translate("deskew." + tensor_name.removeprefix("down_").removeprefix("across_"))

    def _add_section(self, key: str, scalar_names: Sequence[str] = ()) -> None:
        write_caption(self.sheet, self._row, 1, self._layout.translate(f"deskew.step.{key}"))
        self._row += 1
        if scalar_names:
            boxes = add_labeled_boxes(self.sheet, self._row, 1, list(map(self._get_label, scalar_names)), 124)
            for name, box in zip(scalar_names, boxes, strict=True):
                self._layout.materialize_tensor(self._tensors[name], box, styles.FORMULA)
            self._row += 3

    def _allocate_column(self, tensor_name: str, column: int) -> Cells:
        write_column_headers(self.sheet, self._row, column, [self._get_label(tensor_name)])
        return self.sheet.get_column_range(self._row + 1, column, self._tensors[tensor_name].size)

    def _add_row_indices(self, tensor_name: str) -> None:
        self._layout.write_constant(self._tensors[tensor_name], self._allocate_column(tensor_name, 1), styles.LABEL)

    def _add_row_values(self, tensor_names: Sequence[str]) -> None:
        """Materialize tensors that have one value for each row of the next image, to the left of that image."""
        for column, name in enumerate(tensor_names, 2):
            self._layout.materialize_tensor(self._tensors[name], self._allocate_column(name, column), styles.FORMULA)

    def _add_column_indices(self, tensor_name: str) -> None:
        tensor = self._tensors[tensor_name]
        cells = self.sheet.get_row_range(self._row, _IMAGE_COLUMN, tensor.size)
        self._layout.write_constant(tensor, cells, _AXIS_STYLE)

    def _allocate_image(self, tensor: Tensor) -> Cells:
        cells = self.sheet.get_grid(self._row + 1, _IMAGE_COLUMN, *tensor.shape[1:])
        add_image_scale(self.sheet, cells, self._signature, styles.make_sequential_scale(0, 1, styles.BLUE))
        self._row += tensor.shape[1] + 2
        return cells

    def _add_image(self, tensor_name: str) -> None:
        tensor = self._tensors[tensor_name]
        self._layout.materialize_tensor(tensor, self._allocate_image(tensor), styles.PIXEL)
