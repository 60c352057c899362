"""`parse_cells` decodes the addresses, values, formulas and layout of a worksheet."""

import numpy as np
import pytest

from cellnet import CellError
from cellnet.xlsx.cells import ArrayFormula, CellContext, parse_cells
from cellnet.xlsx.package import PartTooLargeError


def parse_rows(rows, suffix="", uses_1904_dates=False):
    context = CellContext(["first", "second"], {"1": CellError.SPILL}, uses_1904_dates)
    return parse_cells(f"<worksheet><sheetData>{rows}</sheetData>{suffix}</worksheet>".encode(), context)


def test_parse_cells_infers_omitted_addresses():
    cells = parse_rows('<row><c/><c r="D1"/><c/></row><row r="7"><c/></row><row/><row><c/><c/></row>')
    assert cells.rows.tolist() == [1, 1, 1, 7, 9, 9]
    assert cells.columns.tolist() == [1, 4, 5, 1, 1, 2]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c t="s"><v>1</v></c>', "second"),
        ('<c t="s"/>', None),
        ('<c t="b"><v>0</v></c>', False),
        ('<c t="b"><v>true</v></c>', True),
        ('<c t="e"><v>#VALUE!</v></c>', CellError.VALUE),
        ('<c t="e" vm="1"><v>#VALUE!</v></c>', CellError.SPILL),
        ('<c t="str"><v> a_x0009_</v></c>', " a\t"),
        ('<c t="inlineStr"><is><t/></is></c>', ""),
        ('<c t="inlineStr"/>', None),
    ],
)
def test_parse_cells_decodes_non_numeric_types(cell, expected):
    cells = parse_rows(f"<row><c><v>2.5</v></c>{cell}</row>")
    np.testing.assert_array_equal(cells.numbers, [2.5, np.nan])
    assert (cells.other_values, type(cells.other_values[1])) == ({1: expected}, type(expected))


@pytest.mark.parametrize(("uses_1904_dates", "expected"), [(False, 40_729), (True, 39_267)])
def test_parse_cells_converts_dates_in_workbook_epoch(uses_1904_dates, expected):
    cells = parse_rows('<row><c t="d"><v>2011-07-05</v></c></row>', uses_1904_dates=uses_1904_dates)
    assert cells.other_values == {0: expected}


def test_parse_cells_resolves_shared_formulas_and_ignores_cached_values():
    cells = parse_rows(
        '<row><c><v>1</v></c><c><f t="shared" si="3">A1*2</f><v>9</v></c><c><f>B1</f><v>9</v></c></row>'
        '<row><c><f t="shared" si="3"/><v>9</v></c></row>'
    )
    assert cells.formulas == ["A1*2", "B1", "A1*2"]
    assert (cells.formula_cells.tolist(), cells.master_cells.tolist()) == ([1, 2, 3], [1, 2, 1])
    np.testing.assert_array_equal(cells.numbers, [1, np.nan, np.nan, np.nan])


def test_parse_cells_distinguishes_fixed_and_dynamic_arrays():
    cells = parse_rows(
        '<row><c><f t="array" ref="A1:B3">X</f></c><c><f ca="1"/></c><c cm="1"><f t="array" ref="C1">Y</f></c></row>'
    )
    assert cells.formulas == ["X", "Y"]
    assert cells.arrays == {0: ArrayFormula(3, 2, is_dynamic=False), 1: ArrayFormula(1, 1, is_dynamic=True)}


def test_parse_cells_reads_hidden_rows_merges_and_filter():
    suffix = '<autoFilter><filterColumn colId="0"/></autoFilter><mergeCells><mergeCell ref="B2:C5"/></mergeCells>'
    cells = parse_rows('<row r="2" hidden="1"/><row hidden="0"/><row hidden="true"/>', suffix)
    assert cells.hidden_rows == [2, 4] and cells.is_filtered
    assert [(corner.rows.item(), corner.columns.item()) for corner in cells.merged_ranges] == [(2, 2), (5, 3)]


def test_parse_cells_rejects_oversized_array_formula():
    with pytest.raises(PartTooLargeError, match="16,777,216 cells"):
        parse_rows('<row><c><f t="array" ref="A1:XFD1048576">1</f></c></row>')
