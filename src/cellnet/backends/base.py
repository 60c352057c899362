"""The base class of external engines, which calculate one sample at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cellnet.engine.requests import to_cell_values, to_sample_arrays
from cellnet.engine.storage.values import Values
from cellnet.formula.address import Area
from cellnet.formula.values import CellValue
from cellnet.utils.reporting import Reporter

type Rows = list[list[CellValue]]


class Backend(ABC):
    """Implements the `Engine` protocol in terms of `calculate_outputs`."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._edits: dict[Area, Rows] = {}

    @abstractmethod
    def calculate_outputs(self, inputs: Mapping[Area, Rows], outputs: Sequence[Area]) -> list[Rows]:
        """Return the values of `outputs` with `inputs` applied in order. The inputs of earlier calls do not persist."""

    def close(self) -> None:  # noqa: B027  (not every backend has resources to release)
        pass

    def set(self, reference: Area, values: Any) -> None:
        self._edits.pop(reference, None)
        self._edits[reference] = _to_rows(values, reference)

    def get(self, reference: Area) -> Any:
        (rows,) = self.calculate_outputs(self._edits, [reference])
        return rows[0][0] if reference.size == 1 else Values.from_data(rows).to_array()

    def sweep_many(self, inputs: Mapping[Area, Any], outputs: Sequence[Area]) -> list[np.ndarray]:
        """Return an array for each output, of shape (samples, rows, columns), or (samples,) for a single cell."""
        samples, results = to_sample_arrays(list(inputs.values()), list(inputs)), []
        fixed_edits = {area: rows for area, rows in self._edits.items() if area not in inputs}
        with self._reporter.track_progress("calculating") as report_progress:
            for sample in zip(*samples, strict=True):
                edits = {area: _to_rows(values, area) for area, values in zip(inputs, sample, strict=True)}
                results.append(self.calculate_outputs(fixed_edits | edits, outputs))
                report_progress(len(results), len(samples[0]), "")
        arrays = (Values.from_data([result[index] for result in results]).to_array() for index in range(len(outputs)))
        shapes = (area.shape if area.size > 1 else () for area in outputs)
        return [array.reshape(-1, *shape) for array, shape in zip(arrays, shapes, strict=True)]


def _to_rows(values: Any, area: Area) -> Rows:
    return to_cell_values(values, area).reshape(*area.shape).to_array().tolist()
