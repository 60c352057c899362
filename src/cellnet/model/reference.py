"""A model's outputs outside any workbook: from its source library if it was imported, and otherwise from numpy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cellnet.data import loading
from cellnet.data.dataset import Dataset
from cellnet.utils.numbers import round_to_cell_precision
from cellnet.utils.reporting import Reporter

if TYPE_CHECKING:
    from cellnet.model.model import Model

TOLERANCE = 1e-9
_MAX_CHECK_VALUES, _MIN_CHECK_SAMPLES, _MAX_CHECK_SAMPLES = 4000, 3, 24


class ModelReference:
    """The numpy reference. The frontend of a library overrides it with that library's results."""

    library = "numpy"
    tolerance = TOLERANCE  # relative to the largest output, since rounding errors scale with the summands

    def compute_outputs(self, model: Model, samples: np.ndarray) -> list[np.ndarray] | None:
        """Return an array of shape (samples, size) for each output, or None if `samples` cannot be evaluated."""
        return model.network.predict_all(model.weights, samples)

    def generate_samples(self, model: Model, count: int) -> Dataset:
        """Return `count` random inputs that the model accepts."""
        return loading.generate_random_data(model.network, count)

    def generate_check_inputs(self, model: Model, count: int) -> np.ndarray:
        """Return `count` synthetic inputs that cells hold exactly, and that `compute_outputs` can evaluate."""
        return round_to_cell_precision(self.generate_samples(model, count).inputs)

    def validate_model(self, model: Model, reporter: Reporter) -> None:
        """Raise CellnetError if the imported network differs from its source. `compile` calls this."""


class ReferenceOutputs(NamedTuple):
    samples: np.ndarray
    outputs: np.ndarray  # (samples, size), of the first output
    library: str
    tolerance: float
    further_outputs: tuple[np.ndarray, ...] = ()


def compute_library_outputs(model: Model, samples: np.ndarray) -> ReferenceOutputs | None:
    """Return the source library's outputs, or None if there is no such library or it cannot evaluate `samples`."""
    reference = model.reference
    if reference.library == ModelReference.library or not (outputs := reference.compute_outputs(model, samples)):
        return None
    return ReferenceOutputs(samples, outputs[0], reference.library, reference.tolerance, tuple(outputs[1:]))


def compute_check_outputs(model: Model) -> ReferenceOutputs:
    """Return a few synthetic samples with finite reference outputs. Real samples might be confidential."""
    reference = model.reference
    count = min(_MAX_CHECK_SAMPLES, max(_MIN_CHECK_SAMPLES, _MAX_CHECK_VALUES // model.network.input.size))
    samples = reference.generate_check_inputs(model, count)
    outputs = reference.compute_outputs(model, samples)
    assert outputs
    is_finite = np.isfinite(np.hstack(outputs)).all(axis=1)
    first, *further = (values[is_finite] for values in outputs)
    return ReferenceOutputs(samples[is_finite], first, reference.library, reference.tolerance, tuple(further))
