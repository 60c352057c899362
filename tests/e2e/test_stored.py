"""The files in tests/stored were written by releases of cellnet, and are never regenerated."""

import shutil

import pytest
from support import ROOT

import cellnet

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*.xlsx")), ids=lambda path: path.stem)
def test_stored_workbook_verifies_and_recompiles_without_retraining(path, working_directory):
    shutil.copytree(STORED, working_directory, dirs_exist_ok=True)
    assert cellnet.verify(path.name, limit=50)
    (source,) = [*working_directory.glob(f"{path.stem}.cellnet"), *working_directory.glob(f"{path.stem}.source.*")]
    weights = {file: file.stat().st_mtime_ns for file in working_directory.glob("*.npz")}
    assert cellnet.verify(cellnet.compile(source, "new.xlsx"), limit=50)
    assert {file: file.stat().st_mtime_ns for file in working_directory.glob("*.npz")} == weights
