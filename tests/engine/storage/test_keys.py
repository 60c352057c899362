"""Packed keys, Areas and CellIndex, compared with plain Python on (sheet, row, column) tuples."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellnet import CellnetError
from cellnet.engine.storage.keys import Areas, CellIndex, get_rectangle_keys, pack_key, unpack_key

# Coordinates at both edges of a sheet, where adjacent keys belong to different rows or sheets.
ROWS = [1, 2, 3, 4, 1_048_575, 1_048_576]
COLUMNS = [1, 2, 3, 4, 16_383, 16_384]
CELLS = st.tuples(st.integers(0, 1), st.sampled_from(ROWS), st.sampled_from(COLUMNS))

few_examples = settings(max_examples=40)


@st.composite
def draw_rectangle(draw):
    """Draw a small (sheet, top, left, height, width) that is within the sheet."""
    sheet, top, left = draw(CELLS)
    height = draw(st.integers(1, min(4, ROWS[-1] - top + 1)))
    width = draw(st.integers(1, min(4, COLUMNS[-1] - left + 1)))
    return sheet, top, left, height, width


RECTANGLES = st.lists(draw_rectangle(), min_size=1, max_size=4)


def list_cells(sheet, top, left, height, width):
    return list(product([sheet], range(top, top + height), range(left, left + width)))


def to_keys(cells):
    return np.array([pack_key(*cell) for cell in cells], np.int64)


def to_cells(keys):
    return [unpack_key(key) for key in keys.ravel().tolist()]


def to_areas(rectangles):
    sheets, tops, lefts, heights, widths = np.array(rectangles).T
    return Areas(pack_key(sheets, tops, lefts), heights, widths)


def test_pack_key_is_invertible_and_preserves_row_major_order():
    cells = list(product([0, 1, 65_535], ROWS, COLUMNS))
    keys = to_keys(cells)
    assert to_cells(keys) == cells
    assert (np.diff(keys) > 0).all()


def test_get_rectangle_keys_lists_each_rectangle_in_row_major_order():
    keys = get_rectangle_keys(to_keys([(0, 5, 7), (1, 1, 16_382)]), height=2, width=3)
    assert keys.shape == (2, 2, 3)
    assert to_cells(keys) == list_cells(0, 5, 7, 2, 3) + list_cells(1, 1, 16_382, 2, 3)


def test_from_corners_accepts_corners_in_either_order():
    areas = Areas.from_corners(1, np.array([[2, 5], [5, 2]]), np.array([[9, 3], [3, 9]]))
    assert to_cells(areas.corners) == [(1, 2, 3)] * 2
    assert (areas.heights.tolist(), areas.widths.tolist()) == ([4, 4], [7, 7])


@pytest.mark.slow
@few_examples
@given(RECTANGLES)
def test_list_cells_enumerates_each_area(rectangles):
    expected = [(index, cell) for index, rectangle in enumerate(rectangles) for cell in list_cells(*rectangle)]
    area_indices, keys = to_areas(rectangles).list_cells()
    assert list(zip(area_indices.tolist(), to_cells(keys), strict=True)) == expected


def test_list_cells_rejects_areas_above_link_limit():
    with pytest.raises(CellnetError, match="limit of 100,000,000 links"):
        to_areas([(0, 1, 1, 1_048_576, 16_384)]).list_cells()


def test_find_slots_within_rejects_links_above_limit_before_allocating():
    index = CellIndex(get_rectangle_keys(to_keys([(0, 1, 1)]), height=1, width=16_384).ravel())
    with pytest.raises(CellnetError, match="limit of 100,000,000 links"):
        index.find_slots_within(Areas.from_size(np.full(1_000_000, pack_key(0, 1, 1)), height=1, width=16_384))


def test_find_overlaps_matches_set_intersection():
    rectangles = list(product([0, 1], [1, 2, 3, 1_048_575], [1, 2, 3, 16_383], [1, 2], [1, 2]))
    areas, cell_sets = to_areas(rectangles), [set(list_cells(*rectangle)) for rectangle in rectangles]
    for (sheet, top, left, height, width), cells in zip(rectangles, cell_sets, strict=True):
        expected = [not cells.isdisjoint(other_cells) for other_cells in cell_sets]
        assert areas.find_overlaps(pack_key(sheet, top, left), height, width).tolist() == expected


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 1), (1, 3), (2, 3)])
def test_intersect_implicitly_selects_cell_in_formula_row_and_column(height, width):
    rectangle, formula_cells = (1, 2, 2, height, width), list_cells(0, 1, 1, 5, 5)
    keys, is_outside = to_areas([rectangle] * len(formula_cells)).intersect_implicitly(to_keys(formula_cells))
    for (_, row, column), cell, has_no_cell in zip(formula_cells, to_cells(keys), is_outside, strict=True):
        expected = [
            (sheet, cell_row, cell_column)
            for sheet, cell_row, cell_column in list_cells(*rectangle)
            if (height == 1 or cell_row == row) and (width == 1 or cell_column == column)
        ]
        assert ([] if has_no_cell else [cell]) == expected


@few_examples
@given(st.sets(CELLS))
def test_find_slots_returns_sorted_position_or_missing_slot(cell_set):
    cells, queries = sorted(cell_set), list(product([0, 1], ROWS, COLUMNS))
    expected = [cells.index(cell) if cell in cell_set else len(cells) for cell in queries]
    assert CellIndex(to_keys(cells)).find_slots(to_keys(queries)).tolist() == expected


@pytest.mark.slow
@few_examples
@given(st.sets(CELLS), RECTANGLES)
def test_find_slots_within_matches_containment_for_wide_and_tall_areas(missing_cells, rectangles):
    cells = [cell for cell in product([0, 1], ROWS, COLUMNS) if cell not in missing_cells]
    rectangles = [*rectangles, (0, 1, 2, 1_048_576, 2), (1, 2, 1, 2, 16_384)]  # entire columns and entire rows
    expected = [
        (index, slot)
        for index, (sheet, top, left, height, width) in enumerate(rectangles)
        for slot, (cell_sheet, row, column) in enumerate(cells)
        if cell_sheet == sheet and top <= row < top + height and left <= column < left + width
    ]
    area_indices, slots = CellIndex(to_keys(cells)).find_slots_within(to_areas(rectangles))
    assert sorted(zip(area_indices.tolist(), slots.tolist(), strict=True)) == expected
