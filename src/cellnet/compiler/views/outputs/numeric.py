"""The output kinds whose values are the prediction: regression and image."""

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.images import get_polarity, shade_image
from cellnet.compiler.views.outputs.base import (
    HEADLINE_STYLE,
    MAX_LIST_ROWS,
    MAX_ZOOMED_LIST_ROWS,
    OutputView,
    estimate_label_width,
    write_value_list,
)
from cellnet.compiler.views.panels import FIRST_PANEL_ROW, Panels
from cellnet.compiler.views.records import ScoredRecords
from cellnet.compiler.views.results import COUNT_STYLE, ResultsSheet, extend_to_last_row
from cellnet.compiler.views.shapes import get_grid_shape
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.ir.tensor import Tensor
from cellnet.nn.network import Network
from cellnet.nn.signature import OutputSpec
from cellnet.schema import names

_MAX_IMAGE_SIDE = 100


class RegressionView(OutputView):
    def __init__(self, layout: Layout, network: Network, output: Tensor) -> None:
        super().__init__(layout, network, output)
        self.has_target_column = self.spec.size == 1

    def add_prediction_panel(self, panels: Panels) -> None:
        """The headline is the first output. If there are several, a list below it has each with its name."""
        outputs, labels = self._layout.defined_names[names.OUTPUT], self.spec.element_names[:MAX_LIST_ROWS]
        title = self._format_title() if len(labels) == 1 else f"{self._translate('front.answer')}: {labels[0]}"
        if len(labels) < self.spec.size:
            title += " …"
        headline_rows = panels.count_rows(88)
        row_count = headline_rows + min(len(labels), MAX_ZOOMED_LIST_ROWS) * panels.count_rows(22)
        left = panels.add_panel(title, [estimate_label_width(labels, 125), 126], row_count)
        style = HEADLINE_STYLE.replace(size=40, **styles.ANY_MAGNITUDE)
        headline = panels.merge_rows(FIRST_PANEL_ROW, headline_rows)
        self._write_prediction(headline, "value", style, value=outputs.bounding_range.first)
        if len(labels) > 1:
            corner = panels.sheet.get_cell(FIRST_PANEL_ROW + headline_rows, left)
            write_value_list(self._layout, panels, corner, labels, outputs)

    def add_metrics(self, results_sheet: ResultsSheet, records: ScoredRecords) -> None:
        if not self.has_target_column:
            return
        sheet, targets = records.table.sheet, self._layout.defined_names[names.ROWS_ACTUAL]
        sheet.write_values(targets, None, styles.INPUT)
        errors = records.table.add_column("score.error")
        formula = 'IF(ISNUMBER(target),ABS(prediction-target),"")'
        arguments = {"target": targets, "prediction": records.results.prediction}
        sheet.write_formula(errors, formula, styles.PREDICTION, records.status.is_valid, **arguments)
        error_column = extend_to_last_row(errors)
        count = results_sheet.add_metric("judged", "COUNT(errors)", COUNT_STYLE, errors=error_column)
        for key, formula in ("mean_error", "SUM(errors)/count"), ("rms_error", "SQRT(SUMSQ(errors)/count)"):
            results_sheet.add_metric(
                key, f'IF(count>0,{formula},"")', styles.PREDICTION, count=count, errors=error_column
            )


class ImageOutputView(OutputView):
    def add_prediction_panel(self, panels: Panels) -> None:
        """The prediction is the image's size, below the image."""
        cells = _add_image_panel(self._layout, panels, self.spec, self._translate("output.title"), names.OUTPUT)
        value_range = (0, 1) if self.network.output_activation.bounds == (0, 1) else None
        shade_image(panels.sheet, cells, get_polarity(self.network.signature), value_range)
        cell = panels.merge_rows(cells.area.bottom + 1, panels.count_rows(20))
        self._write_prediction(cell, "size", styles.LABEL, size="×".join(map(str, self.spec.shape)))

    @staticmethod
    def add_further_panel(layout: Layout, panels: Panels, network: Network, spec: OutputSpec) -> None:
        cells = _add_image_panel(layout, panels, spec, spec.name, names.get_output_name(spec.name))
        shade_image(panels.sheet, cells, get_polarity(network.signature), None)


def _add_image_panel(layout: Layout, panels: Panels, spec: OutputSpec, title: str, defined_name: str) -> Cells:
    """Copy the cells of `defined_name` to a new panel, cropped to `_MAX_IMAGE_SIDE`, and return the copies."""
    pixels = layout.defined_names[defined_name].reshape(*get_grid_shape(spec.shape))[:_MAX_IMAGE_SIDE, :_MAX_IMAGE_SIDE]
    sheet, (height, width) = panels.sheet, pixels.shape
    if pixels.size < spec.size:
        title += " …"
    left = panels.add_panel(title, [sheet.row_height] * width, height + 1, 260)
    cells = sheet.get_grid(FIRST_PANEL_ROW, left, height, width)
    return sheet.write_formula(cells, "pixel", styles.COLOR_ONLY, pixel=pixels)
