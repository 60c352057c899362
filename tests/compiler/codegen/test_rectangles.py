import numpy as np
import pytest

from cellnet.compiler.codegen.rectangles import find_rectangles, has_uniform_offsets, is_vector_range
from cellnet.compiler.worksheet.cells import Cells


def create_terms(rows, columns):
    return Cells.from_indices("S", np.atleast_2d(rows), np.atleast_2d(columns))


BLOCK = create_terms([1, 1, 2, 2], [1, 2, 1, 2])
ROW = create_terms(5, [1, 2, 3, 4])
COLUMN = create_terms([1, 2, 3, 4], 7)
ROW_WITH_GAP = create_terms(5, [1, 2, 3, 9])


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ([BLOCK], [(0, 3)]),
        ([COLUMN], [(0, 3)]),
        ([ROW_WITH_GAP], [(0, 2), (3, 3)]),
        ([BLOCK, ROW], [(0, 1), (2, 3)]),
        ([ROW, COLUMN], [(0, 0), (1, 1), (2, 2), (3, 3)]),
    ],
)
def test_find_rectangles_returns_runs_common_to_all_operands(operands, expected):
    assert find_rectangles(operands) == expected


def test_is_vector_range_accepts_only_contiguous_rows_and_columns():
    assert [is_vector_range(cells) for cells in (ROW, COLUMN, BLOCK, ROW_WITH_GAP)] == [True, True, False, False]


def test_has_uniform_offsets_compares_formulas():
    assert has_uniform_offsets(create_terms(1, [[1, 3], [4, 6]]))
    assert not has_uniform_offsets(create_terms(1, [[1, 3], [4, 5]]))
