"""A sum of SUMPRODUCTs is fused into one."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cellnet import CellError


def test_fused_sumproducts_handle_blanks_text_and_errors_like_unfused_terms(book):
    """Convolve a zero-padded image of two channels with two kernels."""
    cells = {f"{column}{row}": 0 for column in "AE" for row in (1, 2)} | {
        "A3": 1,
        "B3": 2,
        "A4": 10,
        "B4": 20,
        "C3": -1,
    }
    for row, kernel in (6, ("A", "B")), (7, ("B", "C")):
        for left, right in pairwise("ABCDE"):
            terms = (f"SUMPRODUCT({left}{n}:{right}{n},{kernel[0]}{n + 2}:{kernel[1]}{n + 2})" for n in (1, 2))
            cells[f"{left}{row}"] = "=" + "+".join(terms) + "+0.5"
    workbook, images = book(cells), np.random.default_rng(0).normal(size=(70, 2, 3))
    windows = sliding_window_view(np.pad(images, [(0, 0), (0, 0), (1, 1)]), 2, axis=2)
    expected = np.einsum("scxk,fck->sfx", windows, [[[1, 2], [10, 20]], [[2, -1], [20, 0]]]) + 0.5
    assert workbook.sweep({"B1:D2": images}, "A6:D7") == pytest.approx(expected)

    mixed_samples = [[[1, "text", True], [None, 2, 0]], [[0, 0, CellError.NA], [0, CellError.DIV0, 0]]]
    assert workbook.sweep({"B1:D2": mixed_samples}, "A6:D6").tolist() == [
        [[2.5, 41.5, 20.5, 0.5]],
        [[0.5, CellError.DIV0, CellError.NA, CellError.NA]],
    ]
    assert book({"A1": "=SUMPRODUCT(B1:C1,B2:B3)+SUMPRODUCT(B2:B3,B1:C1)+1"}).get("A1") is CellError.VALUE
