"""A backend for the `formulas` package."""

import contextlib
import io
import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Any

import formulas
import numpy as np
import schedula
from formulas.cell import Cell
from formulas.excel import BOOK
from formulas.excel.xlreader import load_workbook

from cellnet.backends.base import Backend, Rows
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.formula.values import CellError, CellValue
from cellnet.utils import files
from cellnet.utils.reporting import Reporter

_FILE_NAME = "book.xlsx"  # the library embeds the file name in references, where not every name is valid


class _SingleWorkbookModel(formulas.ExcelModel):  # type: ignore[misc]
    """The library would open any file that a formula names. Such references give #REF! instead."""

    def __init__(self, workbook: Any) -> None:
        super().__init__()
        self.books[_FILE_NAME.upper()] = {BOOK: workbook}

    def add_book(self, book: Any = None, context: Any = None, data_only: bool = False) -> Any:
        if isinstance(book, str) and book.lower() != _FILE_NAME:
            raise FileNotFoundError(book)
        return super().add_book(book, context, data_only)


class FormulasLibrary(Backend):
    def __init__(self, path: Path, reporter: Reporter) -> None:
        super().__init__(reporter)
        self._path, content = path, files.read_bytes(path)
        with self._guard_library_calls():
            self._workbook = load_workbook(io.BytesIO(content))
        self._model: Any = None
        self._last_calculation: tuple[Mapping[Area, Rows], Any] | None = None  # inputs and solution
        self._loaded_keys: list[str] = []

    def calculate_outputs(self, inputs: Mapping[Area, Rows], outputs: Sequence[Area]) -> list[Rows]:
        input_values = {
            key: _to_library(value)
            for area, rows in inputs.items()
            for key, value in zip(_list_cell_keys(area), chain(*rows), strict=True)
        }
        with self._guard_library_calls():
            self._load_cells(input_values.keys(), outputs)
            if self._last_calculation is None or self._last_calculation[0] != inputs:
                self._last_calculation = dict(inputs), self._model.calculate(inputs=input_values)
            output_keys = [key for area in outputs for key in _list_cell_keys(area) if key in self._model.cells]
            values = {key: _from_library(self._get_value(key)) for key in output_keys}
        flat = [np.array(list(map(values.get, _list_cell_keys(area))), object) for area in outputs]
        return [cells.reshape(area.shape).tolist() for cells, area in zip(flat, outputs, strict=True)]

    def _get_value(self, key: str) -> Any:
        """Return the value of the cell `key`. A constant loaded after the last calculation is not in its solution."""
        assert self._last_calculation
        solution = self._last_calculation[1]
        return solution[key].value[0, 0] if key in solution else self._model.cells[key].value

    def _load_cells(self, inputs: Set[str], outputs: Sequence[Area]) -> None:
        """Load only the cells that `outputs` depend on.

        The library assembles its ranges only once, so new formulas or blank inputs require a new model.
        """
        new_keys = [key for key in map(_format_key, outputs) if key not in self._loaded_keys]
        self._loaded_keys += new_keys
        if self._model is not None and inputs <= self._model.cells.keys():
            previous_keys = set(self._model.cells)
            cells = self._model.from_ranges(*new_keys).cells
            if not any(cells[key].inputs or cells[key].func for key in cells.keys() - previous_keys):
                return
        self._model, self._last_calculation = _SingleWorkbookModel(self._workbook), None
        self._model.from_ranges(*inputs, *self._loaded_keys)
        for key in inputs - self._model.cells.keys():
            self._model.cells[key] = blank = Cell(key, [[schedula.EMPTY]]).compile()
            blank.add(self._model.dsp)
        self._model.assemble()

    @contextlib.contextmanager
    def _guard_library_calls(self) -> Iterator[None]:
        """Suppress the library's logging and progress output, and convert its exceptions to CellnetError."""
        logging.disable(logging.ERROR)
        try:
            with contextlib.redirect_stderr(io.StringIO()), np.errstate(all="ignore"):
                yield
        except Exception as error:  # the library has no base class for its exceptions
            raise CellnetError(f"the `formulas` engine cannot calculate {self._path}: {error!r:.200}") from error
        finally:
            logging.disable(logging.NOTSET)


def _format_key(area: Area) -> str:
    return "'[{}]{}'!{}".format(_FILE_NAME, area.sheet.upper().replace("'", "''"), area.cells)


def _list_cell_keys(area: Area) -> list[str]:
    return [_format_key(area.get_cell(index)) for index in range(area.size)]


def _to_library(value: CellValue) -> Any:
    return np.array([[schedula.EMPTY if value is None else value]], object)


def _from_library(value: Any) -> CellValue:
    if isinstance(value, formulas.XlError):
        return CellError(str(value))
    if value is schedula.EMPTY:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return str(value) if isinstance(value, str) else float(value)
