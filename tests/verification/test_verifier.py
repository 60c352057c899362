"""`cellnet.verify`."""

import json
from pathlib import Path

import pytest
from support import compile_spec_text, copy_with_edits, run_cli

import cellnet


@pytest.fixture
def path():
    return compile_spec_text(Path(), "input 2\ndense 1 weights=[[1, 10]]")


def test_verify_returns_the_report_of_the_command(path):
    report = cellnet.verify(path, limit=5)
    assert report and report.passed and (report.samples, report.agree, report.differences) == (5, 5, [])
    assert report.to_dict() == json.loads(run_cli("verify", path, "--limit", 5, "--json").stdout)


def test_a_failed_report_is_false(path):
    report = cellnet.verify(copy_with_edits(path, "edited.xlsx", dense1_bias=1), source="net.cellnet", data="random")
    assert not report and report.agree == 0 and "is 1, but was compiled as 0" in report.differences[0]


@pytest.mark.parametrize("arguments", [{"limit": 0}, {"limit": "3"}, {"engine": "excel"}, {"data": 3}, {"source": 3}])
def test_verify_refuses_invalid_arguments(path, arguments):
    with pytest.raises(cellnet.CellnetError):
        cellnet.verify(path, **arguments)
