"""Select the engine that calculates a workbook."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING

from cellnet.backends.protocol import Engine
from cellnet.errors import CellnetError, suggest_choice
from cellnet.utils.reporting import Reporter

if TYPE_CHECKING:
    from cellnet.runtime.workbook import Workbook


def open_engine(name: str, book: Workbook, reporter: Reporter) -> AbstractContextManager[Engine]:
    """Return a context manager that yields the engine `name`, loaded with `book`, and closes it on exit."""
    if name == "cellnet":
        return nullcontext(book)
    if name == "formulas":
        from cellnet.backends.formulas_library import FormulasLibrary

        return closing(FormulasLibrary(book.path, reporter))
    if name == "libreoffice":
        from cellnet.backends.libreoffice import LibreOffice

        return closing(LibreOffice(book.path, reporter))
    raise CellnetError(f"unknown engine `{name}`", suggest_choice(name, ["cellnet", "formulas", "libreoffice"]))
