"""Compare a workbook's outputs and predictions on a data set with numpy's, and with the source library's."""

from collections.abc import Sequence

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.model.model import Model
from cellnet.model.reference import TOLERANCE, compute_library_outputs
from cellnet.nn.signature import ClassificationOutput, ImageInput, InputSpec, TabularInput
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.status import NO_PREDICTION
from cellnet.verification.comparison import compute_errors, format_value, is_correct_prediction
from cellnet.verification.layers import compare_stages
from cellnet.verification.report import Report


def compare_outputs(book: Workbook, engine: Engine, model: Model, data: Dataset) -> Report:
    network, output_spec = model.network, model.network.signature.output
    inputs, areas = data.inputs.reshape(len(data.inputs), -1), _get_output_areas(book, model)
    prediction_area = book.get_area(names.PREDICTION)
    cells = network.input.to_cell_values(inputs)
    predictions, *outputs = engine.sweep_many(book.encode_inputs(cells), [prediction_area, *areas])
    expected = network.predict_all(model.weights, inputs)
    errors = _compute_sample_errors(outputs, expected, is_scaled=False)
    is_correct = is_correct_prediction(output_spec, predictions, expected[0])
    is_empty = _is_empty_input(book.get_input_spec() or network.signature.input, cells)
    is_correct |= is_empty & (predictions.astype(object) == NO_PREDICTION)
    agrees = (errors <= TOLERANCE) & is_correct

    index = int(errors.argmax() if agrees.all() else agrees.argmin())
    differences = list(compare_stages(book, engine, model, inputs[index], index + 1))
    if not agrees.all() and not differences:
        result = (
            "an output differs" if is_correct[index] else f"{prediction_area} is {format_value(predictions[index])}"
        )
        differences.append(f"the layers agree but the answer does not: for sample {index + 1}, {result}")
    reference, tolerance = "numpy", TOLERANCE
    if library := compute_library_outputs(model, data.inputs):
        reference, tolerance = library.library, library.tolerance
        errors = _compute_sample_errors(outputs, [library.outputs, *library.further_outputs], is_scaled=True)
        if errors.max() > tolerance:
            differences.append(f"sample {errors.argmax() + 1} is {errors.max():.1e} off what {reference} gives")
        agrees &= errors <= tolerance
    accuracy = None
    if data.targets is not None and isinstance(output_spec, ClassificationOutput):
        true_labels = np.array(output_spec.labels, object)[output_spec.decode_targets(data.targets)]
        accuracy = float((predictions == true_labels).mean())
    return Report(
        data=data.name,
        samples=len(inputs),
        agree=int(agrees.sum()),
        max_error=float(errors.max()),
        reference=reference,
        tolerance=tolerance,
        accuracy=accuracy,
        differences=differences,
    )


def _get_output_areas(book: Workbook, model: Model) -> list[Area]:
    """Return the area of each output. Raise an error if one, or the input, does not have the model's size."""
    signature = model.network.signature
    sizes = {names.INPUT: signature.input.size, names.OUTPUT: signature.output.size}
    sizes |= {names.get_output_name(spec.name): spec.size for spec in signature.outputs[1:]}
    for name, size in sizes.items():
        if (cell_count := book.get_area(name).size) != size:
            raise CellnetError(f"`{name}` has {cell_count} cells in {book.path}, but {size} in {model.source_path}")
    return [book.get_area(name) for name in sizes][1:]


def _compute_sample_errors(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], is_scaled: bool) -> np.ndarray:
    """Return the largest error of each sample. With `is_scaled`, it is relative to the largest value of its output."""
    errors = []
    for cells, values in zip(actual, expected, strict=True):
        scale = float(abs(values[np.isfinite(values)]).max(initial=1)) if is_scaled else 1
        errors.append(compute_errors(cells, values, scale).reshape(len(values), -1).max(axis=1))
    return np.max(errors, axis=0)


def _is_empty_input(spec: InputSpec, cells: np.ndarray) -> np.ndarray:
    """Return whether each sample is one that may get no prediction: a blank record, or an image of zeros."""
    if isinstance(spec, TabularInput):
        return np.equal(cells, np.array(None)).all(axis=1)
    return ~cells.any(axis=1) & isinstance(spec, ImageInput)
