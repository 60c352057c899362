"""Compare real workbooks with the values that Excel saved in them."""

import re
import subprocess
import sys

import openpyxl
import pytest
from support import read_parts, require_shared_path

import cellnet


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directory", "min_matching_count"), [("networks", 25), ("functions/core", 82), ("functions/more", 44)]
)
def test_calculated_values_match_excel(directory, min_matching_count):
    command = [
        sys.executable,
        require_shared_path("tools/excel_score.py"),
        "-v",
        require_shared_path(f"excel/{directory}"),
    ]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    matching_count, mismatching_count = map(
        int, re.findall(r"(\d+) of \d+ workbooks agree in every cell; (\d+) have", report)[0]
    )
    assert mismatching_count == 0 and matching_count >= min_matching_count, report
    assert not re.search(r": (?!CellnetError)\w+Error\(", report), report


@pytest.mark.slow
def test_save_preserves_parts_of_excel_workbook():
    path = require_shared_path("excel/networks/fastai+course-v3/mom_bias.xlsx")
    book = cellnet.load(path, seed=0)
    formula = next(cell for row in openpyxl.load_workbook(path).active for cell in row if cell.data_type == "f")
    book.set(f"'{formula.parent.title}'!{formula.coordinate}", 1)
    book.save("saved.xlsx")
    before, after = read_parts(path), read_parts("saved.xlsx")
    changed = {name for name in before if before[name] != after.get(name) and "worksheets/sheet" not in name}
    assert changed == {"xl/calcChain.xml", "[Content_Types].xml", "xl/_rels/workbook.xml.rels"}
    assert not any(b"calcChain" in part for part in after.values())
