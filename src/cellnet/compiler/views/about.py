"""The About sheet: the network's layers, its source, its metrics at compile time, and checksums of its weights."""

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.layers import CompiledValues
from cellnet.compiler.views.shapes import (
    MAX_CONFUSION_CLASSES,
    allocate_confusion_matrix,
    write_caption,
    write_column_headers,
)
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.model.model import Model
from cellnet.nn.labels import Label
from cellnet.nn.signature import LabeledOutput
from cellnet.schema import names
from cellnet.training.metrics import ClassificationMetrics
from cellnet.utils.formatting import strip_directories

_MAX_SOURCE_LINES, _MAX_LINE_LENGTH = 300, 240
_MATRIX_COLUMN = 7
# Each cell has its own factor, so that a swap of two weights changes the sum too.
_CHECKSUM = "SUMPRODUCT(cells,SQRT((ROW(cells)-ROW(corner))*width+COLUMN(cells)-COLUMN(corner)+1))"


def build_about_sheet(layout: Layout, model: Model, weights: CompiledValues) -> Sheet:
    translate, spec, data = layout.translate, model.network.signature.output, model.test_data
    sheet = layout.add_sheet("about", 44, name=model.network.name)
    sheet.set_widths(1, [290, 100, 100, 60, 40, 24, 70])
    source_lines = _truncate_source(model.source_text)
    sheet.is_one_page = len(source_lines) < 40
    if data and data.attribution:
        sheet.note += f" {translate('about.credit')}: {data.attribution}."

    properties = _list_properties(layout, model)
    for row, (key, value, style) in enumerate(properties, FIRST_CONTENT_ROW + 1):
        sheet.write_values(sheet.get_cell(row, 1), translate(f"about.{key}"), styles.NOTE.replace(shrink=True))
        sheet.write_values(sheet.merge_box(row, 2, width=4), value, style)
    row = _add_layer_table(layout, sheet, model, FIRST_CONTENT_ROW + len(properties) + 2)
    row = _add_checksum_table(layout, sheet, weights, row + 1)
    write_caption(sheet, row + 1, 1, translate("about.spec"))
    source_row = row + 2
    metrics = model.classification_metrics
    if metrics and isinstance(spec, LabeledOutput) and len(spec.labels) <= MAX_CONFUSION_CLASSES:
        _add_confusion_matrix(layout, sheet, spec.labels, metrics)
        source_row = max(source_row, FIRST_CONTENT_ROW + 2 + len(spec.labels))  # long lines would run into the matrix
    sheet.write_values(sheet.get_column_range(source_row, 1, len(source_lines)), source_lines, styles.CODE)
    return sheet


def _truncate_source(text: str) -> list[str]:
    lines = text.expandtabs().splitlines()
    if len(lines) > _MAX_SOURCE_LINES:
        lines[_MAX_SOURCE_LINES:] = ["…"]
    return [line if len(line) <= _MAX_LINE_LENGTH else line[:_MAX_LINE_LENGTH] + "…" for line in lines]


def _list_properties(layout: Layout, model: Model) -> list[tuple[str, object, styles.Style]]:
    """Return the message key, the value and the style of each line above the layer table."""
    translate, spec, data, splits = layout.translate, model.network.signature.output, model.test_data, model.splits
    is_held_out, percent_style = data and data.is_held_out, styles.TEXT.replace(number_format="0.00%")
    properties: list[tuple[str, object, styles.Style]] = [
        ("parameters", model.network.parameter_count, styles.TEXT.replace(number_format="#,##0")),
        ("weights", translate(f"origin.{model.origin.name.lower()}"), styles.TEXT),
    ]
    if isinstance(spec, LabeledOutput) and spec.threshold is not None:
        properties.append(("threshold", spec.threshold, styles.TEXT))
    if splits:
        sizes = [len(split.inputs) for split in (splits.train, splits.validation, splits.test)]
        text = translate("about.parts", name=strip_directories(splits.test.name), sizes=sizes)
        properties.append(("data", text, styles.TEXT.replace(shrink=True)))
    elif data:
        text = translate("about.samples", name=strip_directories(data.name), count=len(data.inputs))
        properties.append(("data", text, styles.TEXT))
    if metrics := model.classification_metrics:
        key = "accuracy" if is_held_out else "training_accuracy"
        properties.append((key, metrics.accuracy, percent_style.replace(bold=True)))
        if splits:
            properties.append(("guessing", metrics.baseline_accuracy, percent_style))
    for errors in model.regression_metrics:
        values = {
            "mean_error": errors.mean_absolute_error,
            "rms_error": errors.root_mean_squared_error,
            "explained": errors.r_squared,
            "guessing_error": errors.baseline_error,
        }
        properties.append(("target" if is_held_out else "own_target", errors.name, styles.TEXT.replace(bold=True)))
        properties += [(key, value, styles.TEXT.replace(number_format="0.000")) for key, value in values.items()]
    return properties


def _add_layer_table(layout: Layout, sheet: Sheet, model: Model, row: int) -> int:
    """Write the table from `row` on, and return the row after it."""
    titles = [layout.translate(f"about.{key}") for key in ("layer", "shape", "parameters")]
    write_column_headers(sheet, row, 1, titles, height=20)
    layers = model.network.layers
    grid = sheet.get_grid(row + 1, 1, len(layers), 3)
    sheet.write_values(grid[:, 0], list(map(str, layers)), styles.TEXT.replace(shrink=True))
    sheet.write_values(grid[:, 1], ["×".join(map(str, layer.output_shape)) for layer in layers], styles.Style())
    sheet.write_values(grid[:, 2], [layer.parameter_count for layer in layers], styles.Style(number_format="#,##0"))
    return row + len(layers) + 1


def _add_checksum_table(layout: Layout, sheet: Sheet, weights: CompiledValues, row: int) -> int:
    """Write a live checksum of each range of weights from `row` on, and return the row after the table."""
    translate = layout.translate
    status = layout.defined_names[names.WEIGHTS_UNCHANGED] = sheet.merge_box(FIRST_CONTENT_ROW, 2, width=4)
    sheet.write_values(sheet.get_cell(FIRST_CONTENT_ROW, 1), translate("about.check"), styles.NOTE)
    titles = [translate(f"about.{key}") for key in ("range", "now", "then", "same")]
    write_column_headers(sheet, row, 1, titles, height=20)
    grid = sheet.get_grid(row + 1, 1, len(weights), 4)
    for (link, actual, expected, mark), (cells, values) in zip(grid, weights, strict=True):
        area, bounds = cells.area, cells.bounding_range
        ordinals = (cells.rows - area.top) * area.shape[1] + cells.columns - area.left + 1
        terms = values.ravel() * np.sqrt(ordinals).ravel()
        sheet.write_link(link, str(area), bounds.first, styles.LINK.replace(align="left"))
        sheet.write_formula(actual, _CHECKSUM, styles.FORMULA, cells=bounds, corner=bounds.first, width=area.shape[1])
        sheet.write_values(expected, float(terms.sum()), styles.Style(number_format="0.000", shrink=True))
        formula = "IFERROR(IF(ABS(actual-expected)<=tolerance,1,0),0)"
        tolerance = float(f"{1e-12 * abs(terms).sum():.1g}")
        sheet.write_formula(mark, formula, styles.CHECK_MARK, actual=actual, expected=expected, tolerance=tolerance)
    if weights:
        messages = {key: translate(f"about.{key}") for key in ("unchanged", "changed")}
        style = styles.GENERAL.replace(align="left", bold=True, color=styles.GREEN)
        marks = grid[:, 3].bounding_range
        sheet.write_formula(status, "IF(MIN(marks)=1,unchanged,changed)", style, marks=marks, **messages)
        warning_style = styles.ConditionalStyle(styles.RED, bold=True)
        sheet.add_conditional_style(status, "status=changed", warning_style, status=status, **messages)
    return row + len(weights) + 1


def _add_confusion_matrix(
    layout: Layout, sheet: Sheet, labels: tuple[Label, ...], metrics: ClassificationMetrics
) -> None:
    label_count = len(labels)
    counts = np.bincount(metrics.true_classes * label_count + metrics.predicted_classes, minlength=label_count**2)
    caption = sheet.get_cell(FIRST_CONTENT_ROW, _MATRIX_COLUMN)
    sheet.write_values(caption, layout.translate("about.confusion"), styles.CAPTION.replace(shrink=False))
    *headers, matrix = allocate_confusion_matrix(sheet, FIRST_CONTENT_ROW + 1, _MATRIX_COLUMN, label_count)
    for cells in headers:
        sheet.write_values(cells, labels, styles.HEADER.replace(wrap=False, shrink=True))
    is_diagonal = np.eye(label_count, dtype=bool).ravel()
    style = styles.Style(outline=styles.BORDER_COLOR, shrink=True)
    for mask, mask_style in (
        (is_diagonal, style.replace(bold=True, fill="E4F3E6")),
        (~is_diagonal & (counts > 0), style.replace(fill="FDEBDD")),
        (~is_diagonal & (counts == 0), style.replace(color=styles.BORDER_COLOR)),
    ):
        sheet.write_values(matrix.reshape(-1)[mask], counts[mask], mask_style)
