"""Incremental calculation, and the blocks that it evaluates."""

import numpy as np
import pytest


def test_set_recalculates_only_dependents(book, block_sizes):
    workbook = book({"A1": 1, "A2": 2, "B1": "=A1*2", "B2": "=A2*2", "C1": "=B1+B2", "D1": "=A1+100"})
    assert workbook.get("C1") == 6
    workbook.set("A1", 5)
    assert workbook.get("C1") == 14
    assert block_sizes == [2, 1, 1, 1]


@pytest.mark.slow
def test_chain_evaluates_one_block_per_level(book, block_sizes):
    cells = {"A1": 1, "B1": 2} | {
        f"{column}{row}": f"={column}{row - 1}+1" for row in range(2, 20_002) for column in "AB"
    }
    assert book(cells).get("A20001:B20001").tolist() == [[20_001, 20_002]]
    assert block_sizes == [2] * 20_000


@pytest.mark.slow
def test_calculator_evaluates_running_totals_and_computed_reference_chains(book):
    cells = {f"A{row}": "=ROW()" for row in range(1, 501)} | {f"B{row}": f"=SUM(A$1:A{row})" for row in range(1, 501)}
    cells |= {f"C{row}": f"=OFFSET(C{row},1,0)+1" for row in range(1, 1501)}
    assert book(cells).get("B500:C500").tolist() == [[125_250, 1001]]


def test_grid_allocates_no_slots_for_empty_cells(book):
    workbook = book({"Data!A1": 1, "Data!XFD1048576": 2, "A1": "=SUM(Data!A:XFD)", "A2": "=MATCH(1,Data!A:A,0)"})
    assert workbook.get("S!A1:A2").tolist() == [[3], [1]]
    assert len(workbook.load_all_sheets().grid.index.keys) == 4


def test_set_invalidates_cached_constants(book):
    workbook = book({f"B{row}": 1 for row in range(1, 301)} | {"C1": "=SUMPRODUCT(A1:A300,B1:B300)"})
    for weight in 1, 1, 5, 7:
        if weight != 1:
            workbook.set("B300", weight)
        for value in 1, 2:
            workbook.set("A1:A300", value)
            assert workbook.get("C1") == value * (299 + weight)
        for _ in range(2):
            assert workbook.sweep({"A1:A300": np.full((3, 300), 3)}, "C1").tolist() == [3 * (299 + weight)] * 3


@pytest.mark.slow
def test_block_of_large_arrays_is_split(book, block_sizes):
    cells = {f"A{row}": row for row in range(1, 4001)}
    cells |= {f"B{row}": f"=SUMPRODUCT(--(A$1:A$4000>A{row}))" for row in range(1, 4001)}
    assert book(cells).get("B1:B4000").ravel().tolist() == list(range(3999, -1, -1))
    assert block_sizes == [4000, 2000, 2000]


def test_sinks_beside_chain_form_one_block(book, block_sizes):
    cells = {"A1": 1} | {f"A{n}": f"=A{n - 1}+1" for n in range(2, 6)} | {f"B{n}": f"=A{n}^2" for n in range(1, 6)}
    assert book(cells).get("B1:B5").ravel().tolist() == [1, 4, 9, 16, 25]
    assert block_sizes == [1, 1, 1, 1, 5]
