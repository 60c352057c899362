"""Compare the cells of each layer with the source: its intermediate values and its weights."""

from collections.abc import Iterator

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.model.model import Model
from cellnet.model.reference import TOLERANCE
from cellnet.nn.parameter_keys import parse_parameter_key
from cellnet.runtime.workbook import Workbook
from cellnet.schema.names import get_tensor_name
from cellnet.verification.comparison import compute_errors, describe_mismatch, to_numbers

_WEIGHT_TOLERANCE = 1e-14  # the `formulas` engine rounds what it reads to 15 decimals


def compare_stages(book: Workbook, engine: Engine, model: Model, sample: np.ndarray, number: int) -> Iterator[str]:
    """Yield a message for the first named intermediate tensor that differs for `sample`, if one does."""
    network, layers = model.network, model.network.layers
    stages = [(index, stage) for index, layer in enumerate(layers) for stage in layer.STAGES]
    stages = [(index, stage) for index, stage in stages if book.has_name(get_tensor_name(layers[index].name, stage))]
    areas = [book.get_area(get_tensor_name(layers[index].name, stage)) for index, stage in stages]
    actual_arrays = engine.sweep_many(book.encode_inputs(network.input.to_cell_values(sample[None])), areas)
    expected_arrays = network.evaluate_stages(model.weights, sample[None], stages)
    for (index, stage), area, cells, expected in zip(stages, areas, actual_arrays, expected_arrays, strict=True):
        location = f"the first difference is in {layers[index].name} (`{layers[index]}`), {stage}"
        actual = np.asarray(cells, object).ravel()
        # Feature maps lie one below another, with their labels in between.
        indices = np.flatnonzero([area.size == expected.size or not isinstance(value, str | None) for value in actual])
        if len(indices) != expected.size:
            yield f"{location}: {area} has {len(indices)} values, but numpy has {expected.size}"
            return
        if (is_wrong := compute_errors(actual[indices], expected.ravel()) > TOLERANCE).any():
            expected_cells = np.zeros(area.size)
            expected_cells[indices] = expected.ravel()
            mismatch = describe_mismatch(area, actual, expected_cells, int(indices[is_wrong.argmax()]))
            yield f"{location}: for sample {number}, {mismatch}"
            return


def compare_weights(book: Workbook, engine: Engine, model: Model) -> Iterator[str]:
    """Yield a message for each parameter whose cells differ, even where no sample shows that.

    The values are compared as a multiset, which holds however a view arranges them.
    """
    for key, weights in model.weights.items():
        if not book.has_name(name := get_tensor_name(*parse_parameter_key(key))):
            yield f"{book.path} has no cells for {key}"
            continue
        area = book.get_area(name)
        cells, expected = to_numbers(engine.get(area)).ravel(), np.sort(weights, axis=None)
        actual = np.sort(cells[~np.isnan(cells)])
        if actual.size == expected.size and compute_errors(actual, expected).max() <= _WEIGHT_TOLERANCE:
            continue
        if area.size == weights.size:
            is_wrong = compute_errors(cells, weights.ravel()) > _WEIGHT_TOLERANCE
        else:
            nearest = expected[np.searchsorted((expected[1:] + expected[:-1]) / 2, cells)]
            is_wrong = ~np.isnan(cells) & (compute_errors(cells, nearest) > _WEIGHT_TOLERANCE)
        location = area.get_cell(int(is_wrong.argmax())) if is_wrong.any() else f"a cell of {area}"
        yield f"{location} does not hold the source's value of {key}"
