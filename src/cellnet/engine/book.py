"""The engine's public interface: get, set, sweep and save."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cellnet.engine.requests import resolve_reference, to_cell_values, to_sample_arrays
from cellnet.engine.scheduler.calculator import Calculator
from cellnet.engine.source import WorkbookSource
from cellnet.engine.state import WorkbookState
from cellnet.engine.storage.grid import CellEdits
from cellnet.engine.storage.values import Values, combine_values
from cellnet.engine.sweep import NotSweepableError
from cellnet.engine.table_edits import apply_table_edits
from cellnet.formula.address import Area
from cellnet.utils import files
from cellnet.xlsx.document import Document
from cellnet.xlsx.package import pack_parts


class Book:
    """A workbook that recalculates its formulas on demand."""

    def __init__(self, document: Document, seed: int | None = None) -> None:
        """A `seed` makes RAND and the other random functions deterministic."""
        self._load_document(document, int.from_bytes(os.urandom(8)) if seed is None else seed, edits=())

    def _load_document(self, document: Document, seed: int, edits: Sequence[CellEdits]) -> None:
        """Initialize all attributes. Called again when an edit changes a table definition."""
        self.document = document
        self._source = WorkbookSource(document, seed)
        self._state = WorkbookState(self._source, edits)
        self._resolve_reference = lru_cache(1024)(partial(resolve_reference, self._source))

    def get_area(self, reference: str | Area) -> Area:
        """Return the area that a reference or a defined name refers to."""
        return reference if isinstance(reference, Area) else self._resolve_reference(reference)

    def get(self, reference: str | Area) -> Any:
        """Return the value of a cell, or a 2-D array for a range: of floats if all are numbers, else of objects."""
        area = self.get_area(reference)
        values = self._state.get_values(area).to_array()
        return values.item() if area.size == 1 else values

    def set(self, reference: str | Area, values: Any) -> None:
        """Write constants to cells, replacing any formulas. Text stays text, even if it starts with "=".

        Setting a table's header cell renames the column, also in the formulas that refer to it.
        """
        area = self.get_area(reference)
        document, cell_values = apply_table_edits(self.document, area, to_cell_values(values, area))
        self._state.set_values(area, cell_values)
        if document is not self.document:
            self._load_document(document, self._source.seed, self._state.get_edits())

    def sweep(self, inputs: Mapping[Any, Any], output: str | Area) -> np.ndarray:
        """Return what `get(output)` would return after setting each sample of `inputs`. The workbook is unchanged.

        `inputs` maps references to arrays with a leading sample axis. The result has shape (samples,) for a cell,
        and (samples, height, width) for a range.
        """
        return self.sweep_many(inputs, [output])[0]

    def sweep_many(self, inputs: Mapping[Any, Any], outputs: Sequence[str | Area]) -> list[np.ndarray]:
        """Return the result of `sweep` for each of `outputs`, calculated in one pass."""
        input_areas, output_areas = tuple(map(self.get_area, inputs)), tuple(map(self.get_area, outputs))
        samples = to_sample_arrays(list(inputs.values()), input_areas)
        try:
            chunks = self._state.get_sweep(input_areas, output_areas).run_samples(samples)
        except NotSweepableError:
            chunks = self._sweep_sequentially(input_areas, samples, output_areas)
        results = []
        for index, area in enumerate(output_areas):
            parts = [Values(np.zeros((1, *area.shape, 0))), *(chunk[index] for chunk in chunks)]
            values = combine_values(lambda arrays: np.concatenate([a[0].transpose(2, 0, 1) for a in arrays]), parts)
            results.append((values[:, 0, 0] if area.size == 1 else values).to_array())
        return results

    def save(self, path: files.PathLike) -> None:
        """Write the original file with the edited cells and recalculated values. Warns if a formula has no value."""
        files.write_atomic(files.to_path(path), pack_parts(self.build_parts()))

    def build_parts(self) -> dict[str, bytes]:
        """Return the package parts that `save` writes, by name."""
        from cellnet.engine.saving import build_saved_parts

        calculator = self.calculate_all()
        if calculator.error_causes:
            count = int(np.count_nonzero(calculator.error_origin[: calculator.program.formula_count] >= 0))
            causes = "; ".join(map(calculator.describe_error, list(calculator.error_causes)[:3]))
            warnings.warn(f"{count:,} of the formulas are saved without a value: {causes}", stacklevel=3)
        return build_saved_parts(calculator)

    def calculate_all(self) -> Calculator:
        """Calculate all stale formulas of all sheets, and return the Calculator."""
        return self._state.calculate_until_stable(range(len(self._source.sheet_names)), Calculator.calculate_all)

    def load_all_sheets(self) -> Calculator:
        """Load and bind all sheets without calculating them, and return the Calculator."""
        return self._state.get_calculator(range(len(self._source.sheet_names)))

    def _sweep_sequentially(
        self, inputs: Sequence[Area], samples: list[np.ndarray], outputs: Sequence[Area]
    ) -> list[list[Values]]:
        """Set and calculate one sample at a time. Returns chunks of one sample, as `Sweep.run_samples` does."""
        chunks = []
        with self._state.roll_back_edits():
            for sample in zip(*samples, strict=True):
                for area, values in zip(inputs, sample, strict=True):
                    self._state.set_values(area, to_cell_values(values, area))
                chunks.append([self._state.get_values(area).reshape(1, *area.shape, 1) for area in outputs])
        return chunks
