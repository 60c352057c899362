"""A common interface to cellnet and its peers. Each is imported only in the process that measures it."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cellnet.formula.address import Area, format_column_letters
from cellnet.utils.reporting import Reporter

if TYPE_CHECKING:
    from cellnet.backends.base import Backend


def list_cells(area: Area) -> list[tuple[int, int]]:
    return list(product(range(area.top, area.bottom + 1), range(area.left, area.right + 1)))


class Engine:
    """Constructed from a workbook's path. A lazy engine calculates in `get_values`."""

    def set_values(self, area: Area, values: np.ndarray) -> None:
        raise NotImplementedError

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        """Return the values of all cells in `areas`, as a flat list."""
        raise NotImplementedError

    def calculate_all(self) -> None:
        pass

    def close(self) -> None:
        pass


class Cellnet(Engine):
    def __init__(self, path: Path) -> None:
        import cellnet

        self._book = cellnet.load(path)

    def set_values(self, area: Area, values: np.ndarray) -> None:
        self._book.set(area, values)

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        return [value for area in areas for value in np.asarray(self._book.get(area), object).flat]

    def calculate_all(self) -> None:
        self._book.calculate_all()


class IronCalc(Engine):
    def __init__(self, path: Path) -> None:
        import ironcalc

        self._model, self._is_stale = ironcalc.load_from_xlsx(str(path), "en", "UTC"), True
        self._sheets = [sheet["name"] for sheet in self._model.get_worksheets_properties()]

    def set_values(self, area: Area, values: np.ndarray) -> None:
        sheet, self._is_stale = self._sheets.index(area.sheet), True
        for (row, column), value in zip(list_cells(area), values.ravel().tolist(), strict=True):
            self._model.update_cell_with_number(sheet, row, column, value)

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        self.calculate_all()
        cells = ((self._sheets.index(area.sheet), *cell) for area in areas for cell in list_cells(area))
        return [self._model.get_cell_value(*cell) for cell in cells]

    def calculate_all(self) -> None:
        if self._is_stale:
            self._model.evaluate()
        self._is_stale = False


class Formualizer(Engine):
    def __init__(self, path: Path) -> None:
        import formualizer

        self._book, self._is_stale = formualizer.load_workbook(str(path)), True

    def set_values(self, area: Area, values: np.ndarray) -> None:
        self._book.set_values_batch(area.sheet, area.top, area.left, values.astype(float).tolist())
        self._is_stale = True

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        self.calculate_all()
        return [self._book.get_value(area.sheet, *cell) for area in areas for cell in list_cells(area)]

    def calculate_all(self) -> None:
        if self._is_stale:
            self._book.evaluate_all()
        self._is_stale = False


class Pycel(Engine):
    def __init__(self, path: Path) -> None:
        import ast
        import logging

        from pycel import ExcelCompiler

        ast.Str = lambda s: ast.Constant(s)  # pycel 1.0b30 still builds the node that Python 3.14 removed
        logging.disable()  # it logs a traceback for each level of a failure
        self._model = ExcelCompiler(str(path))

    def _list_addresses(self, area: Area) -> list[str]:
        return [f"'{area.sheet}'!{format_column_letters(column)}{row}" for row, column in list_cells(area)]

    def set_values(self, area: Area, values: np.ndarray) -> None:
        addresses = self._list_addresses(area)
        self._model.evaluate(addresses)  # pycel can set only cells that it has evaluated
        self._model.set_value(addresses, values.astype(float).ravel().tolist())

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        return [self._model.evaluate(address) for area in areas for address in self._list_addresses(area)]


class _BackendEngine(Engine):
    """An adapter for the backends of `cellnet recalc --engine`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._inputs: dict[Area, Any] = {}

    def set_values(self, area: Area, values: np.ndarray) -> None:
        self._inputs = {area: values.tolist()}

    def get_values(self, areas: Sequence[Area]) -> list[Any]:
        outputs = self._backend.calculate_outputs(self._inputs, areas)
        return [value for rows in outputs for row in rows for value in row]

    def close(self) -> None:
        self._backend.close()


class LibreOffice(_BackendEngine):
    def __init__(self, path: Path) -> None:
        from cellnet.backends import libreoffice

        super().__init__(libreoffice.LibreOffice(path, Reporter()))


class Formulas(_BackendEngine):
    def __init__(self, path: Path) -> None:
        from cellnet.backends.formulas_library import FormulasLibrary

        super().__init__(FormulasLibrary(path, Reporter()))


FAST_PEERS = {"IronCalc": IronCalc, "formualizer": Formualizer}
PEERS = FAST_PEERS | {"LibreOffice": LibreOffice, "pycel": Pycel, "formulas": Formulas}


def count_mismatches(actual: Sequence[Any], expected: Sequence[float]) -> int:
    numbers = [value if isinstance(value, int | float) else np.nan for value in actual]
    return int(np.count_nonzero(~np.isclose(numbers, expected, rtol=1e-7, atol=1e-9)))
