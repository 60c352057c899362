import os
import shutil
from functools import cache

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the test workers already use every core

import pytest
from hypothesis import HealthCheck, settings
from support import EXAMPLES, write_book

import cellnet

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """A function that returns the path of an example's workbook, compiled once. Tests must not modify the file."""
    directory = tmp_path_factory.mktemp("compiled") / "examples"
    shutil.copytree(EXAMPLES, directory, ignore=shutil.ignore_patterns("*.xlsx"))
    return cache(lambda name: cellnet.compile(directory / f"{name}.cellnet", directory / f"{name}.xlsx"))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, tmp_path_factory, monkeypatch):
    """Run each test in its own directory, with MNIST downloads disabled."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CELLNET_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setattr("cellnet.data.mnist.MIRRORS", ())
    return tmp_path


@pytest.fixture
def book(tmp_path):
    """A function that writes a workbook with `write_book`, and loads it."""
    return lambda cells, names=(): cellnet.load(write_book(tmp_path / "book.xlsx", cells, names))
