"""The samples that the picker offers. In a workbook that trains itself, they are the editable training data."""

from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.shapes import write_column_headers, write_ordinals
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet, ValidationRule
from cellnet.data.dataset import Dataset, encode_class_targets
from cellnet.errors import CellnetError
from cellnet.model.model import Model
from cellnet.nn.labels import Label, format_label
from cellnet.nn.signature import ClassificationOutput, ImageInput, OutputSpec, TabularInput
from cellnet.utils.numbers import round_to_cell_precision

_CORRECT_COUNT, _MISCLASSIFIED_COUNT = 20, 10
_MAX_INPUT_SIZE = 4096
_FIRST_SAMPLE_ROW = FIRST_CONTENT_ROW + 2


class SampleCells(NamedTuple):
    numbers: Cells
    names: Cells  # the picker's items; the first selects the input cells
    inputs: Cells  # shape (samples, input size)
    targets: Cells | None  # shape (samples, outputs), for training data
    data: Dataset


def select_samples(model: Model) -> tuple[Dataset, np.ndarray] | None:
    """Return the only rows of data that the workbook may contain, and a mask of the misclassified ones.

    A user's file contributes rows only with `samples=N` or `in=workbook`.
    """
    data, requested_count, spec = model.test_data, model.sample_count, model.network.signature.input
    if plan := model.training_plan:
        return plan.data, np.zeros(len(plan.data.inputs), bool)
    if requested_count and data is None:
        raise CellnetError(f"samples={requested_count} has no data to copy", 'add `train data="file.csv"` to the spec')
    if requested_count and spec.size > _MAX_INPUT_SIZE:
        raise CellnetError(f"samples={requested_count} requires an input of at most {_MAX_INPUT_SIZE:,} values")
    if requested_count is None and model.has_private_data:
        requested_count = 0
    if data is None or requested_count == 0 or isinstance(spec, TabularInput):
        return None
    is_misclassified = np.zeros(len(data.inputs), bool)
    if metrics := model.classification_metrics:
        is_misclassified = metrics.predicted_classes != metrics.true_classes
    indices = np.arange(len(data.inputs))[:requested_count]
    if requested_count is None and len(indices) > _CORRECT_COUNT + _MISCLASSIFIED_COUNT:
        correct, misclassified = indices[~is_misclassified], indices[is_misclassified]
        indices = np.concatenate([correct[:_CORRECT_COUNT], misclassified[:_MISCLASSIFIED_COUNT]])
    return data.select_samples(indices), is_misclassified[indices]


def get_initial_input(model: Model) -> np.ndarray:
    """Return the initial values of the input cells: the first row of data if rows may be stored, or else zeros."""
    if model.test_data is None or select_samples(model) is None:
        return np.zeros(model.network.signature.input.size)
    return round_to_cell_precision(model.test_data.inputs[0])


def build_samples_sheet(layout: Layout, model: Model) -> SampleCells | None:
    """Add the Samples or Data sheet and return its cells, or None if the workbook has no sample picker."""
    signature, selection, is_editable = model.network.signature, select_samples(model), model.training_plan is not None
    if selection is None or (signature.input.size > _MAX_INPUT_SIZE and not is_editable):
        return None
    data, is_misclassified = selection
    sample_count, input_size = len(data.inputs), signature.input.size

    sheet = layout.add_sheet("data" if is_editable else "samples", 44)
    sheet.set_widths(1, [44, 190, 90])
    sheet.frozen_panes = FIRST_CONTENT_ROW, 3
    titles = [layout.translate(key) for key in ("number", "samples.name", "samples.answer")]
    write_column_headers(sheet, FIRST_CONTENT_ROW, 1, titles, height=24)
    numbers = write_ordinals(sheet, sheet.get_column_range(_FIRST_SAMPLE_ROW, 1, sample_count))
    label_cells = None
    if labels := _decode_labels(signature.output, data):
        label_cells = sheet.write_values(numbers.shift_by(column_offset=2), labels, styles.INPUT)
    targets = _write_targets(layout, sheet, signature.output, data, label_cells) if is_editable else None
    has_wildcards = any(set("*?~") & set(format_label(label)) for label in labels)  # which MATCH would interpret
    names = _write_names(layout, sheet, numbers, None if has_wildcards else label_cells, is_misclassified)

    left = 4 if targets is None else targets.area.right + 2
    header = sheet.get_row_range(FIRST_CONTENT_ROW, left, input_size)
    sheet.write_values(header, signature.input.element_names, styles.HEADER.replace(size=9, wrap=False, shrink=True))
    inputs = sheet.get_grid(_FIRST_SAMPLE_ROW, left, sample_count, input_size)
    values = round_to_cell_precision(data.inputs.reshape(sample_count, -1))
    is_sparse = isinstance(signature.input, ImageInput) and not is_editable
    is_written = values != 0 if is_sparse else np.ones(values.shape, bool)
    sheet.write_values(inputs[is_written], values[is_written], styles.INPUT)
    return SampleCells(numbers, names, inputs, targets, data)


def _decode_labels(spec: OutputSpec, data: Dataset) -> list[Label]:
    """Return the label of each sample, or an empty list unless every target is exactly one class."""
    if not isinstance(spec, ClassificationOutput) or data.targets is None:
        return []
    classes = spec.decode_targets(data.targets)
    is_one_hot = np.array_equal(encode_class_targets(classes, spec.size), data.targets)
    return [spec.labels[index] for index in classes] if is_one_hot else []


def _write_targets(layout: Layout, sheet: Sheet, spec: OutputSpec, data: Dataset, label_cells: Cells | None) -> Cells:
    """Write the training targets, as formulas of `label_cells` if given. Returns shape (samples, outputs)."""
    targets = sheet.get_grid(_FIRST_SAMPLE_ROW, 4, len(data.inputs), spec.size)
    sheet.set_widths(4, [*[64] * spec.size, 12])
    sheet.write_values(
        sheet.merge_box(FIRST_CONTENT_ROW, 4, width=spec.size), layout.translate("target"), styles.HEADER
    )
    headers = targets[0].shift_by(row_offset=-1)
    if label_cells is None:
        sheet.write_values(headers, spec.element_names, styles.LABEL)
        return sheet.write_values(targets, data.targets, styles.INPUT)
    assert isinstance(spec, ClassificationOutput)
    sheet.write_values(headers, spec.labels[-spec.size :], styles.LABEL)
    if spec.size > 1:
        sheet.validations.append(ValidationRule(label_cells, headers))
    rows, columns = np.indices(targets.shape)
    formula = "IF(EXACT(label,header),1,0)"
    return sheet.write_formula(targets, formula, styles.INTEGER, label=label_cells[rows], header=headers[columns])


def _write_names(
    layout: Layout, sheet: Sheet, numbers: Cells, label_cells: Cells | None, is_misclassified: np.ndarray
) -> Cells:
    """Write the picker's items. Returns shape (1 + samples,)."""
    names = sheet.get_column_range(_FIRST_SAMPLE_ROW - 1, 2, numbers.size + 1)
    style, prefix = styles.GENERAL.replace(align="left"), layout.translate("samples.word")
    sheet.write_values(names[0], layout.translate("samples.none"), styles.TEXT)
    if label_cells is None:
        sheet.write_formula(names[1:], "prefix&number", style, prefix=prefix, number=numbers)
        return names
    for mask, suffix in (~is_misclassified, ")"), (is_misclassified, layout.translate("samples.misread") + ")"):
        if mask.any():
            formula, arguments = (
                'prefix&number&" ("&label&suffix',
                {"number": numbers[mask], "label": label_cells[mask]},
            )
            sheet.write_formula(names[1:][mask], formula, style, prefix=prefix, suffix=suffix, **arguments)
    return names
