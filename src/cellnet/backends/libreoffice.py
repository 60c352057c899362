"""A backend for LibreOffice Calc, run headless and with a temporary profile.

Its Python bridge, `uno`, exists only in the interpreter that LibreOffice was built for, so a small script
runs in that interpreter and communicates in JSON lines.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellnet.backends.base import Backend, Rows
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.formula.values import CellError, CellValue
from cellnet.utils.reporting import Reporter

_DEFAULT_INSTALL_PATHS = (
    "/Applications/LibreOffice.app/Contents/MacOS/soffice",
    r"C:\Program Files\LibreOffice\program\soffice.exe",
)
_INSTALL_HINT = "on Debian or Ubuntu: apt install libreoffice-calc python3-uno"
_BRIDGE_SCRIPT = Path(__file__).with_name("uno_bridge.py")
_CLOSE_TIMEOUT_SECONDS = 10
# Waits for EOF on stdin, then kills the process group $1 and removes the directory $2.
_WATCHDOG_SCRIPT = 'read line; kill -s KILL -- "-$1"; rm -rf -- "$2"'
# Calc's error codes. All others map to #VALUE!.
_ERRORS_BY_CODE = {
    503: CellError.NUM,
    521: CellError.NULL,
    524: CellError.REF,
    525: CellError.NAME,
    532: CellError.DIV0,
    32767: CellError.NA,
}


def find_office() -> Path | None:
    """Return the resolved path of the LibreOffice executable, or None if it is not installed."""
    executable = next(filter(None, map(shutil.which, ("soffice", "libreoffice", *_DEFAULT_INSTALL_PATHS))), None)
    return None if executable is None else Path(executable).resolve()


def _get_bridge_environment() -> dict[str, str]:
    """Return the environment without PYTHON* variables. `-I` would also ignore those that a bundled launcher sets."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return inherited | {"PYTHONNOUSERSITE": "1"}


def _find_uno_interpreter(office: Path) -> str:
    bundled = [str(office.parent / name) for name in ("python", "python.exe", "../Resources/python")]
    for python in filter(None, map(shutil.which, (*bundled, "/usr/bin/python3", sys.executable))):
        # `-c` imports from the working directory, so that must not be the user's.
        command, environment = [python, "-c", "import uno"], _get_bridge_environment()
        if subprocess.run(command, capture_output=True, cwd=_BRIDGE_SCRIPT.parent, env=environment).returncode == 0:
            return python
    raise CellnetError("LibreOffice's Python bridge is not installed", _INSTALL_HINT)


class LibreOffice(Backend):
    def __init__(self, path: Path, reporter: Reporter) -> None:
        super().__init__(reporter)
        if (office := find_office()) is None:
            raise CellnetError("LibreOffice is not installed", _INSTALL_HINT)
        python, self._path = _find_uno_interpreter(office), path
        self._bridge = subprocess.Popen(
            [python, _BRIDGE_SCRIPT, office, path.absolute()],
            cwd=_BRIDGE_SCRIPT.parent,
            env=_get_bridge_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="ascii",
            start_new_session=True,  # so that it survives a signal to this process group, and can clean up
        )
        self._watchdog: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._bridge.returncode is not None:  # already closed
            return
        with suppress(subprocess.TimeoutExpired):
            self._bridge.communicate(timeout=_CLOSE_TIMEOUT_SECONDS)
        if self._watchdog:
            self._watchdog.communicate()
        self._bridge.kill()
        self._bridge.wait()

    def calculate_outputs(self, inputs: Mapping[Area, Rows], outputs: Sequence[Area]) -> list[Rows]:
        assert self._bridge.stdin and self._bridge.stdout
        try:
            request = json.dumps({"set": list(inputs.items()), "get": outputs}, default=str)
            print(request, file=self._bridge.stdin, flush=True)
            reply = json.loads(self._bridge.stdout.readline())
            if "process_id" in reply:
                self._start_watchdog(**reply)
                reply = json.loads(self._bridge.stdout.readline())
        except OSError, ValueError:
            reply = {"failure": "it stopped"}
        if "failure" in reply:
            self.close()  # the bridge handles no further requests
            raise CellnetError(f"LibreOffice cannot calculate {self._path}: {reply['failure']}")
        return [[list(map(_decode_value, row)) for row in rows] for rows in reply["values"]]

    def _start_watchdog(self, process_id: int, directory: str) -> None:
        """Terminate LibreOffice when this process ends, even if the bridge is blocked or has been killed too."""
        if os.name == "posix":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "watchdog", str(process_id), directory],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


def _decode_value(value: Any) -> CellValue:
    return _ERRORS_BY_CODE.get(value["error"], CellError.VALUE) if isinstance(value, dict) else value
