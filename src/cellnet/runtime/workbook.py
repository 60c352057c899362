"""The workbook that `cellnet.load` returns: the engine's book, plus the signature of a compiled model."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from cellnet.engine.book import Book
from cellnet.engine.source import LoadedSheet
from cellnet.engine.storage.keys import SHEET_STRIDE
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.nn.signature import InputSpec, Signature, TabularInput, VectorInput
from cellnet.schema import names
from cellnet.schema.manifest import Manifest, read_manifest
from cellnet.utils import files
from cellnet.xlsx.document import Document

_SCALING_HINT = (
    "compile it again with the scaling of its training, such as --range 0..255 --mean 0.1307 --std 0.3081; "
    "--mean 0 --std 1 says that there was none"
)


class Workbook(Book):
    def __init__(self, path: files.PathLike, seed: int | None = None, content: bytes | None = None) -> None:
        """Open the file at `path`, or `content` in place of it."""
        self.path = files.to_path(path)
        super().__init__(Document(content or files.read_bytes(self.path), str(path)), seed)
        self.sheet_names = [entry.name for entry in self.document.sheets]
        self._defined_names = frozenset(entry.name.lower() for entry in self.document.names)
        self._sheets: dict[str, LoadedSheet] = {}

    def __repr__(self) -> str:
        from cellnet.runtime.summary import format_summary

        return format_summary(self)

    def _repr_html_(self) -> str:
        from cellnet.runtime.summary import format_html_summary

        return format_html_summary(self)

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self)

    @property
    def signature(self) -> Signature | None:
        """What the inputs and outputs mean, or None if cellnet did not compile the workbook."""
        return self.manifest.signature if self.manifest else None

    def has_name(self, name: str) -> bool:
        return not self._defined_names.isdisjoint([name.lower(), names.escape_name(name.lower())])

    def get_area(self, reference: str | Area) -> Area:
        """A defined name that the compiler had to escape may be given without its underscore."""
        if isinstance(reference, str) and reference.lower() not in self._defined_names and self.has_name(reference):
            reference = names.escape_name(reference)
        return super().get_area(reference)

    def read_sheet(self, name: str) -> LoadedSheet:
        """Return a sheet's cells as the file has them, with keys that leave out the sheet index."""
        if name not in self._sheets:
            index = self._source.sheet_names.index(name)
            sheet = self._source.loaded_sheets.get(index) or self._source.read_sheet(index)
            self._sheets[name] = sheet._replace(
                keys=sheet.keys % SHEET_STRIDE,
                formula_keys=sheet.formula_keys % SHEET_STRIDE,
                anchor_keys=sheet.anchor_keys % SHEET_STRIDE,
            )
        return self._sheets[name]

    def get_flat(self, reference: str | Area) -> list[Any]:
        """Return the values of a cell or a range in row-major order."""
        return np.asarray(self.get(reference), object).ravel().tolist()

    def get_input_area(self, into: str | None = None) -> Area:
        if into is None and not self.has_name(names.INPUT):
            raise CellnetError(
                f"{self.path} does not define the name `input`, as a compiled workbook does",
                "say which cells to fill: with --into on the command line, or with `sweep` in Python",
            )
        return self.get_area(into or names.INPUT)

    def get_input_spec(self, into: str | None = None) -> InputSpec | None:
        """Return the declared input, or None if there is none or `into` names other cells."""
        return self.signature.input if self.signature and into is None else None

    def encode_inputs(self, samples: Any, into: str | None = None) -> dict[Area, Any]:
        """Return the inputs of a sweep over `samples`, which have shape (samples, *input shape)."""
        area, spec = self.get_input_area(into), self.get_input_spec(into)
        self.warn_of_raw_pixels(samples)
        if spec and len(spec.shape) > 2:
            array = samples if isinstance(samples, np.ndarray) else np.array(samples, object)
            samples = array.reshape(len(array), *area.shape) if array.shape[1:] == spec.shape else samples
        return {area: samples} | (self.clear_sample_picker(len(samples)) if hasattr(samples, "__len__") else {})

    def clear_sample_picker(self, sample_count: int) -> dict[Area, Any]:
        """Return the sweep input that deselects any stored sample, which would take precedence over the input cells."""
        if self.manifest and self.has_name(names.SAMPLE):
            return {self.get_area(names.SAMPLE): np.zeros(sample_count, np.uint8)}
        return {}

    def build_scoring_header(self) -> tuple[Area, list[Any]]:
        """Return the header cells of `rows_input`, and the column names without which no row gets a prediction."""
        row = self.get_area(names.ROWS_OTHER).top
        area = self.get_area(names.ROWS_INPUT)._replace(top=row, bottom=row)
        return area, self.get_flat(names.COLUMN_NAMES)

    def build_scaling_error(self, consequence: str) -> CellnetError | None:
        """Return the error for an imported model whose image scaling was not stated at compile time, if it is one."""
        if not (spec := self.get_input_spec()) or not spec.unstated_scaling:
            return None
        options = ", ".join(spec.unstated_scaling)
        message = f"{self.path} was compiled without the {options} of its model's images, so {consequence}"
        return CellnetError(message, _SCALING_HINT)

    def warn_of_raw_pixels(self, samples: Any) -> None:
        spec = self.get_input_spec()
        if spec and "range" in spec.unstated_scaling and (spec.is_mnist or not isinstance(spec, VectorInput)):
            head = samples[:16] if isinstance(samples, np.ndarray) else np.zeros(0)
            if head.dtype.kind in "fiu" and head.max(initial=0) > 127 and np.isin(head, range(256)).all():
                error = self.build_scaling_error("it takes these pixels of 0 to 255 as they are")
                warnings.warn(str(error), stacklevel=4)

    def predict(self, samples: Any) -> np.ndarray:
        """Return the outputs that the workbook's formulas calculate, with shape (samples, outputs).

        A DataFrame, a dict of columns and a list of dicts are matched by column name. A table model's record that
        gets no prediction gives NaN, and a warning says why.
        """
        spec = self.get_input_spec()
        if isinstance(spec, TabularInput):
            return self._predict_records(samples)
        if not isinstance(samples, np.ndarray):
            from cellnet.runtime.columns import order_named_columns

            samples = order_named_columns(samples, spec, self.get_input_area().size)
        outputs = self.sweep(self.encode_inputs(samples), names.OUTPUT)
        return outputs.reshape(len(outputs), self.get_area(names.OUTPUT).size)

    def _predict_records(self, samples: Any) -> np.ndarray:
        from cellnet.runtime.columns import parse_records, read_columns, to_sweep_inputs

        inputs = to_sweep_inputs(self.get_area(names.INPUT), parse_records(samples, read_columns(self)))
        outputs = self.sweep(inputs, names.OUTPUT).reshape(-1, self.get_area(names.OUTPUT).size)
        if outputs.dtype == float or not (refused := np.flatnonzero(outputs[:, 0] == "")).size:
            return outputs
        (status,) = self.sweep({area: values[refused[:1]] for area, values in inputs.items()}, names.STATUS)
        warnings.warn(f"{len(refused):,} of the records give NaN. Position {refused[0]}: {status}", stacklevel=3)
        outputs[refused] = np.nan
        return outputs.astype(float) if all(isinstance(value, float) for value in outputs.flat) else outputs
