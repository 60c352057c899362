"""Serve one workbook from LibreOffice. Runs in LibreOffice's own Python, so it imports nothing of cellnet.

Each line of input is {"set": [[area, rows], ...], "get": [area, ...]}. At EOF, even during a
calculation, LibreOffice is terminated and its temporary directory is removed.
The first line of output is {"process_id": ..., "directory": ...}, so that the caller can also clean up.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uno
from com.sun.star.beans import PropertyValue
from com.sun.star.connection import NoConnectException

_START_TIMEOUT_SECONDS, _CLOSE_TIMEOUT_SECONDS = 120, 3
_NEVER = 0  # the value in both MacroExecMode and UpdateDocMode
_LOGICAL_FORMAT = 1024


@contextlib.contextmanager
def run_office(office: str, directory: Path, address: str) -> Iterator[subprocess.Popen[bytes]]:
    """Yield a LibreOffice process whose profile and temporary files are in `directory`, and kill it on exit."""
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    process = subprocess.Popen(
        [office, "--headless", "--norestore", "--nologo", f"--accept={address}", profile],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env={**os.environ, **dict.fromkeys(["TMPDIR", "TMP", "TEMP"], str(directory))},
        start_new_session=True,
    )
    try:
        yield process
    finally:
        # `soffice` is only a launcher, so its whole process group must be killed.
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _connect_to_libreoffice(address: str, process: subprocess.Popen[bytes]) -> Any:
    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstanceWithContext("com.sun.star.bridge.UnoUrlResolver", local)
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(NoConnectException):
            return resolver.resolve(f"uno:{address}StarOffice.ComponentContext")
        time.sleep(0.05)
    raise RuntimeError("it did not start")


def _to_calc_value(value: Any) -> str | float:
    return float(value) if isinstance(value, (int, float)) else value or ""


class CalcDocument:
    """A workbook that is open in Calc. An area is (sheet name, top, left, bottom, right), 1-based."""

    def __init__(self, desktop: Any, book: Path) -> None:
        settings = {"Hidden": True, "MacroExecutionMode": _NEVER, "UpdateDocMode": _NEVER}
        properties = tuple(PropertyValue(Name=name, Value=value) for name, value in settings.items())
        self.document = desktop.loadComponentFromURL(book.as_uri(), "_blank", 0, properties)
        if self.document is None:
            raise RuntimeError("it cannot open the file")
        self.document.enableAutomaticCalculation(True)
        self.document.calculateAll()  # otherwise Calc returns the cached values
        self._ranges: dict[tuple[Any, ...], Any] = {}
        self._original_formulas: dict[tuple[Any, ...], Any] = {}
        self._current_inputs: dict[tuple[Any, ...], Any] = {}

    def _get_range(self, area: tuple[Any, ...]) -> Any:
        if area not in self._ranges:
            name, top, left, bottom, right = area
            sheet = self.document.Sheets.getByName(name)
            self._ranges[area] = sheet.getCellRangeByPosition(left - 1, top - 1, right - 1, bottom - 1)
        return self._ranges[area]

    def replace_inputs(self, inputs: dict[tuple[Any, ...], Any]) -> None:
        """Write `inputs`, and restore the cells that an earlier request set and this one does not."""
        if list(inputs) != list(self._current_inputs):
            for area, formulas in reversed(self._original_formulas.items()):
                self._get_range(area).setFormulaArray(formulas)
            self._original_formulas = {area: self._get_range(area).getFormulaArray() for area in inputs}
        for area, rows in inputs.items():
            self._get_range(area).setDataArray(tuple(tuple(map(_to_calc_value, row)) for row in rows))
        self._current_inputs = inputs

    def read_area(self, area: tuple[Any, ...]) -> list[list[Any]]:
        """Return rows of values, with None for a blank and {"error": code} for an error."""
        cells = self._get_range(area)
        rows = [list(row) for row in cells.getDataArray()]
        text_formulas = self._find_text_formulas(cells, area) if any("" in row for row in rows) else set()
        for row_index, row in enumerate(rows):
            for column_index, value in enumerate(row):
                if value is None:
                    row[column_index] = {"error": cells.getCellByPosition(column_index, row_index).getError()}
                elif value == "" and (row_index, column_index) not in text_formulas:
                    row[column_index] = None
        if rows in ([[0]], [[1]]) and self.document.NumberFormats.getByKey(cells.NumberFormat).Type & _LOGICAL_FORMAT:
            return [[bool(rows[0][0])]]  # Calc's booleans are numbers with a format
        return rows

    def _find_text_formulas(self, cells: Any, area: tuple[Any, ...]) -> set[tuple[int, int]]:
        """Return the offsets of formulas with a text result, which distinguishes "" from a blank."""
        return {
            (row + 1 - area[1], column + 1 - area[2])
            for part in cells.queryFormulaCells(2).RangeAddresses
            for row in range(part.StartRow, part.EndRow + 1)
            for column in range(part.StartColumn, part.EndColumn + 1)
        }


def serve_requests(address: str, process: subprocess.Popen[bytes], book: Path, requests: Iterator[str]) -> None:
    context = _connect_to_libreoffice(address, process)
    desktop = context.ServiceManager.createInstanceWithContext("com.sun.star.frame.Desktop", context)
    try:
        workbook = CalcDocument(desktop, book)
        for request in map(json.loads, requests):
            workbook.replace_inputs({tuple(area): rows for area, rows in request["set"]})
            _send_reply(values=[workbook.read_area(tuple(area)) for area in request["get"]])
        workbook.document.close(True)
    finally:
        with contextlib.suppress(Exception):
            desktop.terminate()


def _send_reply(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


@contextlib.contextmanager
def _report_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _send_reply(failure=str(error))


def main(office: str, book: Path) -> None:
    """Serve requests in a worker thread, so that the main thread detects EOF while LibreOffice is busy."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    address = f"pipe,name=cellnet-{os.urandom(8).hex()};urp;"
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    with _report_failures(), tempfile.TemporaryDirectory(prefix="cellnet-") as name:
        copy = Path(shutil.copyfile(book, Path(name) / "book.xlsx"))  # no lock files in the user's directory
        with run_office(office, copy.parent, address) as process:
            _send_reply(process_id=process.pid, directory=name)
            arguments = address, process, copy, iter(requests.get, "")
            threading.Thread(target=_report_failures()(serve_requests), args=arguments, daemon=True).start()
            for line in sys.stdin:
                requests.put(line)
            requests.put("")
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_CLOSE_TIMEOUT_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
