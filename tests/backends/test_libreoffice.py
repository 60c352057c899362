"""The bridge starts with a bundled Python launcher, and LibreOffice never outlives cellnet."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from processes import find_processes_using, posix_only, start_cli, wait_for_exit, wait_until
from support import require_dependency, require_libreoffice, run_cli, write_book

from cellnet.backends.libreoffice import find_office

pytestmark = pytest.mark.slow


@posix_only
def test_bridge_imports_uno_through_bundled_launcher(working_directory, monkeypatch):
    """The launcher runs the system's interpreter with `-S`, so that only its PYTHONPATH leads to `uno`."""
    require_libreoffice()
    command = ["/usr/bin/python3", "-I", "-c", "import uno; print(uno.__file__)"]
    uno_path = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    require_dependency(uno_path, "python3-uno")
    (program_directory := working_directory / "program_directory").mkdir()
    scripts = {
        "soffice": f'exec "{find_office()}" "$@"',
        "python": f'echo "$@" >> "{working_directory}/calls"\n'
        f'PYTHONPATH="{Path(uno_path).parent}:$PYTHONPATH" exec /usr/bin/python3 -S "$@"',
    }
    for name, script in scripts.items():
        (program_directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (program_directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{program_directory}{os.pathsep}{os.environ['PATH']}")
    for name in "uno.py", "json.py":  # neither the working directory nor cellnet's PYTHONPATH is searched
        (working_directory / name).write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(working_directory))
    write_book(working_directory / "a.xlsx", {"A1": "=6*7"})
    assert run_cli("recalc", "a.xlsx", "--get", "A1", "--engine", "libreoffice").stdout == "A1 = 42\n"
    assert "uno_bridge.py" in (working_directory / "calls").read_text()


@pytest.mark.parametrize("bridge_signal", ["SIGKILL", "SIGSTOP"])
def test_watchdog_kills_libreoffice_when_bridge_is_killed_or_stopped(working_directory, bridge_signal):
    require_libreoffice()
    require_dependency(Path("/proc/self/environ").exists(), "/proc")
    write_book(
        working_directory / "a.xlsx", {f"A{row}": f"=SUMPRODUCT(SIN(ROW(B1:B1000000)*{row}))" for row in range(1, 2001)}
    )
    (temp_directory := working_directory / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temp_directory)}
    process = start_cli("recalc", "a.xlsx", "--get", "A1", "--engine", "libreoffice", env=environment)
    try:
        wait_until(lambda: list(temp_directory.glob("*/.~lock.*")))
        (bridge_id,) = (
            process_id
            for process_id, name in find_processes_using(temp_directory).items()
            if name.startswith("python") and process_id != process.pid
        )
        os.kill(bridge_id, signal.SIGSTOP)
        process.kill()
        os.kill(bridge_id, getattr(signal, bridge_signal))
        assert wait_for_exit(process)[0] == -signal.SIGKILL
        wait_until(lambda: find_processes_using(temp_directory).keys() <= {bridge_id})
        assert not list(temp_directory.iterdir())
    finally:
        for process_id in find_processes_using(temp_directory):
            os.kill(process_id, signal.SIGKILL)
