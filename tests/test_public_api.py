"""Introspection of the public API."""

import inspect
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import cellnet
from cellnet.runtime.workbook import Workbook

METHODS = ["__init__", "get", "set", "sweep", "sweep_many", "predict", "save"]


@pytest.mark.parametrize(
    "function",
    [cellnet.compile, cellnet.load, cellnet.CellnetError.__init__, *(getattr(Workbook, name) for name in METHODS)],
    ids=lambda function: function.__qualname__,
)
def test_annotations_resolve(function):
    parameters = set(inspect.signature(function).parameters) - {"self"}
    assert set(typing.get_type_hints(function)) == parameters | {"return"}


def test_return_annotations_are_the_real_classes():
    assert typing.get_type_hints(cellnet.compile)["return"] is Path
    assert typing.get_type_hints(cellnet.load)["return"] is Workbook


def test_import_defers_the_annotation_types():
    code = "import sys, cellnet; print({'numpy', 'cellnet.utils.files', 'cellnet.runtime.workbook'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
