"""The `table` statement. The files in stored/ were written by release 0.2.0, and are never regenerated."""

import shutil
from pathlib import Path

import pytest
from support import ROOT

import cellnet


@pytest.mark.slow
def test_format_1_table_with_formatted_numbers_as_categories_keeps_its_weights(working_directory):
    shutil.copytree(ROOT / "tests/frontends/dsl/stored", working_directory, dirs_exist_ok=True)
    assert cellnet.verify("sales.xlsx")

    spec, checkpoint = Path("sales.cellnet"), Path("sales.weights.npz").read_bytes()
    spec.write_text(spec.read_text() + "category discount fee day balance\nnumber age\n")
    assert cellnet.verify(cellnet.compile(spec, "new.xlsx", rows=0))
    assert Path("sales.weights.npz").read_bytes() == checkpoint
