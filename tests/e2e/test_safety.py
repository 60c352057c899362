"""An interrupted or failed command loses no data, and leaves no temporary files or processes."""

import errno
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
from processes import find_processes_using, posix_only, start_cli, wait_for_exit, wait_until
from support import EXAMPLES, require_dependency, require_libreoffice, run_cli, write_book

from cellnet import CellnetError
from cellnet.backends.libreoffice import LibreOffice
from cellnet.formula.address import Area
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow

SPEC = 'input 2\ndense 3 tanh\ndense 2 softmax\nlabels inside outside\ntrain data="circle.csv" epochs={}\n'
WEIGHTS, BOOK = "net.weights.npz", "net.xlsx"


def build_rename_hook(name, action):
    """Return code that evaluates `action` just before the finished temporary file replaces the file `name`."""
    return f"sys.addaudithook(lambda event, args: event == 'os.rename' and args[1].endswith({name!r}) and {action})"


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def old_files(working_directory):
    """The contents of a directory with a workbook, its weights, and a spec that has changed since."""
    shutil.copy(EXAMPLES / "circle.csv", working_directory)
    Path("net.cellnet").write_text(SPEC.format(1))
    run_cli("compile", "net.cellnet")
    Path("net.cellnet").write_text(SPEC.format(2))
    return read_files()


@posix_only
@pytest.mark.parametrize("name", [WEIGHTS, BOOK])
@pytest.mark.parametrize("signal_name, expected_status", [("SIGINT", 130), ("SIGKILL", -9)])
def test_interrupted_compile_keeps_old_file_and_can_be_rerun(old_files, name, signal_name, expected_status):
    hook = build_rename_hook(name, f"signal.raise_signal(signal.{signal_name})")
    assert wait_for_exit(start_cli("compile", "net.cellnet", setup_code=hook))[0] == expected_status
    new_files = read_files()
    assert new_files[name] == old_files[name] and new_files[BOOK] == old_files[BOOK]
    assert signal_name == "SIGKILL" or new_files.keys() == old_files.keys()
    run_cli("compile", "net.cellnet")
    run_cli("verify", BOOK)


@posix_only
@pytest.mark.parametrize("name, max_bytes", [(WEIGHTS, 100), (BOOK, 5000)])
def test_compile_keeps_old_file_when_disk_is_full(old_files, name, max_bytes):
    set_limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))"
    setup_code = f"import resource; sys.dont_write_bytecode = True; {set_limit}"
    status, stderr = wait_for_exit(start_cli("compile", "net.cellnet", setup_code=setup_code))
    assert status == 2 and f"error: cannot write {name}: " in stderr
    new_files = read_files()
    assert new_files[name] == old_files[name] and new_files[BOOK] == old_files[BOOK]
    assert new_files.keys() == old_files.keys()


def test_concurrent_compiles_write_one_complete_result(old_files, tmp_path_factory):
    """A barrier holds each process until both have finished their temporary files."""
    barrier = tmp_path_factory.mktemp("barrier")
    setup_code = (
        "import pathlib, time\n"
        "def wait_at_barrier(name):\n"
        f"    pathlib.Path({str(barrier)!r}, name + str(os.getpid())).touch()\n"
        f"    while len(list(pathlib.Path({str(barrier)!r}).glob(name + '*'))) < 2: time.sleep(0.01)\n"
    ) + "\n".join(build_rename_hook(name, f"wait_at_barrier({name!r})") for name in (WEIGHTS, BOOK))
    processes = [start_cli("compile", "net.cellnet", setup_code=setup_code) for _ in range(2)]
    try:
        assert [wait_for_exit(process)[0] for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    new_files = read_files()
    assert len(list(barrier.iterdir())) == 4
    assert new_files.keys() == old_files.keys() and new_files[BOOK] != old_files[BOOK]
    run_cli("compile", "net.cellnet")
    assert read_files() == new_files


@pytest.mark.parametrize("lock_name, program", [("~$net.xlsx", "Excel"), (".~lock.net.xlsx#", "LibreOffice")])
def test_commands_do_not_replace_locked_workbook(old_files, lock_name, program):
    Path(lock_name).touch()
    for command in ["compile", "net.cellnet", "--force"], ["recalc", BOOK, "--set", "input=1", "-o", BOOK]:
        message = run_cli(*command, status=2).stderr
        assert f"it is open in {program}" in message and lock_name in message
    assert Path(BOOK).read_bytes() == old_files[BOOK]
    Path(lock_name).unlink()
    run_cli("compile", "net.cellnet")


def test_recalc_keeps_workbook_on_windows_sharing_violation(old_files, monkeypatch):
    def raise_sharing_violation(source, target):
        raise PermissionError(errno.EACCES, "The file is being used by another process")

    monkeypatch.setattr(Path, "replace", raise_sharing_violation)
    assert "open in Excel" in run_cli("recalc", BOOK, "--set", "input=1", "-o", BOOK, status=2).stderr
    assert read_files() == old_files


def test_formulas_backend_does_not_open_linked_workbook(working_directory):
    write_book("other.xlsx", {"A1": 41})
    write_book("a.xlsx", {"A1": f"='{working_directory.as_posix()}/[other.xlsx]S'!A1+1"})
    assert "#REF!" in run_cli("recalc", "a.xlsx", "--get", "A1", "--engine", "formulas").stdout


@pytest.mark.parametrize(
    "signal_name, phase", [(None, ""), ("SIGKILL", "starting"), ("SIGKILL", "busy"), ("SIGINT", "busy")]
)
def test_libreoffice_backend_leaves_no_process_or_file(working_directory, signal_name, phase):
    require_libreoffice()
    require_dependency(Path("/proc/self/environ").exists(), "/proc")
    slow_cells = {f"A{row}": f"=SUMPRODUCT(SIN(ROW(B1:B1000000)*{row}))" for row in range(1, 5001)}
    write_book("a.xlsx", slow_cells if signal_name else {"A1": "=1+1"})
    (temporary_directory := working_directory / "temporary").mkdir()
    options = {"env": os.environ | {"TMPDIR": str(temporary_directory)}, "start_new_session": True}
    process = start_cli("recalc", "a.xlsx", "--get", "A1", "--engine", "libreoffice", **options)
    if signal_name:
        wait_until(lambda: "soffice.bin" in find_processes_using(temporary_directory).values())
        wait_until(lambda: phase == "starting" or list(temporary_directory.glob("*/.~lock.*")))
        os.killpg(process.pid, getattr(signal, signal_name))  # a terminal signals the whole process group
    assert wait_for_exit(process)[0] == {None: 0, "SIGKILL": -9, "SIGINT": 130}[signal_name]
    wait_until(lambda: not find_processes_using(temporary_directory))
    assert not list(temporary_directory.iterdir())


def test_libreoffice_backend_does_not_hang_after_failure(working_directory):
    require_libreoffice()
    with closing(LibreOffice(working_directory / "missing.xlsx", Reporter())) as backend:
        for expected_message in "No such file", "it stopped":
            with pytest.raises(CellnetError, match=expected_message):
                backend.get(Area("S", 1, 1, 1, 1))
