"""The wheel, installed outside the checkout: its contents, console encodings, color and shell completion."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import PurePosixPath

import pytest
from support import EXAMPLE_NAMES, ROOT, require_dependency, run_cli

pytestmark = pytest.mark.slow

DISABLE_NETWORK = "import socket\nsocket.getaddrinfo = socket.socket.connect = None\n"
ALLOWED_SUFFIXES = ".py .typed .toml .lark .json .gz .md .cellnet .csv .npz .onnx .png".split()
SPEC = 'network "猫"\ninput 2\ndense 2 softmax weights=[[1,0],[0,1]] bias=[0,0]\nlabels "größe" "猫"\n'


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True)
    (path,) = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def site_directory(wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed") / "site päckages"
    options = ["--quiet", "--no-deps", "--no-index", "--no-compile", "--target", directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    (directory / "sitecustomize.py").write_text(DISABLE_NETWORK, encoding="utf-8")
    return directory


@pytest.fixture
def run_installed(site_directory, monkeypatch):
    """A function that runs a command against the installed package, and returns its stdout and stderr."""
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    monkeypatch.setenv("PATH", str(site_directory / "bin"), prepend=os.pathsep)
    for name in "NO_COLOR", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE":
        monkeypatch.delenv(name, raising=False)

    def run_command(*command, status=0, **environment):
        result = subprocess.run(command, env=os.environ | environment, capture_output=True)
        assert result.returncode == status and b"Traceback" not in result.stderr, result.stderr
        return result.stdout + result.stderr

    return run_command


def test_wheel_contains_only_required_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        paths = list(map(PurePosixPath, archive.namelist()))
    package = {path.relative_to("cellnet") for path in paths if path.parts[0] == "cellnet"}
    required = ["py.typed", "grammar/cellnet.lark", "grammar/formula.lark", "compiler/worksheet/localization.toml"]
    required += ["data/mnist-files/README.md", *(f"examples/{name}.cellnet" for name in EXAMPLE_NAMES)]
    assert set(map(PurePosixPath, required)) <= package
    assert [path for path in package if path.suffix not in ALLOWED_SUFFIXES] == []
    (metadata_directory,) = {path.parts[0] for path in paths} - {"cellnet"}
    assert PurePosixPath(metadata_directory, "licenses", "LICENSE") in paths


def test_installed_cli_works_offline(run_installed, site_directory, wheel):
    assert os.fsencode(site_directory) in run_installed(sys.executable, "-c", "import cellnet; print(cellnet.__file__)")
    assert run_installed("cellnet", "--version").split() == [b"cellnet", wheel.name.split("-")[1].encode()]
    run_installed("cellnet", "new", "digits")
    assert b"training" not in run_installed("cellnet", "compile", "digits.cellnet")
    assert b"prediction: 7" in run_installed("cellnet", "recalc", "digits.xlsx", "--input", "digit.png")
    assert b"passed" in run_installed("cellnet", "verify", "digits.xlsx", "--limit", "100")


@pytest.mark.parametrize(
    "environment",
    [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}],
    ids=["cp1252", "ascii"],
)
def test_cli_handles_non_ascii_text_in_any_console_encoding(run_installed, working_directory, environment):
    (directory := working_directory / "Übung 猫").mkdir()
    (spec := directory / "né t.cellnet").write_text(SPEC, encoding="utf-8")
    run_installed("cellnet", "compile", spec, "-o", book := working_directory / "猫 b.xlsx", **environment)
    assert b"passed" in run_installed("cellnet", "verify", book, **environment)
    assert b"0.7311" in run_installed("cellnet", "recalc", book, "--set", "input=0,1", **environment)
    assert rb'"\u732b"' in run_installed("cellnet", "recalc", book, "--set", "input=0,1", "--json", **environment)
    spec.write_text(SPEC + "猫 1", encoding="utf-8")
    assert b"error" in run_installed("cellnet", "compile", spec, status=2, **environment)


def run_in_terminal(*command, **environment):
    """Return the output of `command` on a pseudo-terminal."""
    pty = pytest.importorskip("pty")
    master, slave = pty.openpty()
    output = b""
    with subprocess.Popen(command, env=os.environ | environment, stdout=slave, stderr=slave):
        os.close(slave)
        with suppress(OSError):  # Linux raises EIO once the other end is closed
            while chunk := os.read(master, 4096):
                output += chunk
    os.close(master)
    return output


@pytest.mark.parametrize("arguments, status", [("recalc net.xlsx --set input=0,1", 0), ("compile missing", 2)])
def test_cli_uses_color_only_on_terminal_without_no_color(run_installed, working_directory, arguments, status):
    (working_directory / "net.cellnet").write_text(SPEC, encoding="utf-8")
    run_cli("compile", "net.cellnet")
    command = ["cellnet", *arguments.split()]
    assert b"\x1b[" in run_in_terminal(*command)
    for output in run_in_terminal(*command, NO_COLOR="1"), run_installed(*command, status=status):
        assert output and b"\x1b" not in output


def test_bash_completes_commands_options_and_files(run_installed):
    require_dependency(shutil.which("bash"), "bash")
    script = """
        eval "$(_CELLNET_COMPLETE=bash_source cellnet)"
        compopt() { echo "$@"; }  # bash provides it only during interactive completion
        COMP_WORDS=(cellnet "$@") COMP_CWORD=$#
        _cellnet_completion cellnet
        echo "${COMPREPLY[@]}"
    """
    completions = {"ver": "verify", "recalc a --engine l": "libreoffice", "compile d": "-o default"}
    for command_line, expected in completions.items():
        assert run_installed("bash", "-c", script, "bash", *command_line.split()).decode().strip() == expected


@pytest.mark.parametrize("shell, current_word", [("zsh", "2"), ("fish", "d")])
def test_zsh_and_fish_complete_files(run_installed, shell, current_word):
    assert b"_cellnet_completion" in run_installed("cellnet", _CELLNET_COMPLETE=f"{shell}_source")
    environment = {"COMP_WORDS": "cellnet compile d", "COMP_CWORD": current_word}
    assert run_installed("cellnet", _CELLNET_COMPLETE=f"{shell}_complete", **environment).startswith(b"file")
