"""Sweeps over many input samples."""

import numpy as np
import openpyxl
import plain
import pytest
from scipy.special import softmax
from support import run_cli, write_book

import cellnet
from cellnet import CellError


def test_sweep_isolates_errors_per_sample_and_preserves_state(book):
    workbook = book({"A1": 4, "B1": "=A1*2", "C1": "=8/B1+Z9"})
    assert workbook.sweep({"A1": [1, 0, "x", None]}, "C1").tolist() == [
        4,
        CellError.DIV0,
        CellError.VALUE,
        CellError.DIV0,
    ]
    assert workbook.sweep({"B1": [2, 4], "Z9": [10, 20]}, "C1").tolist() == [14, 22]
    assert workbook.sweep({"A1": []}, "B1:C1").shape == (0, 1, 2)
    assert workbook.get("A1:C1").tolist() == [[4, 8, 1]]


@pytest.mark.slow
def test_sweep_evaluates_handwritten_network_in_blocks(working_directory, block_sizes):
    rng = np.random.default_rng(0)
    sizes, cells, layers = {"Hidden": (12, 784), "Output": (10, 12)}, {}, []
    for (sheet, shape), inputs in zip(sizes.items(), ["S!$A$1:$A$784", "Hidden!$C$3:$C$14"], strict=True):
        weights, thresholds = (rng.normal(size=shape) / 50).round(6), rng.normal(size=shape[0]).round(6)
        layers.append((weights, -thresholds, "sigmoid"))
        for row, (neuron, threshold) in enumerate(zip(weights, thresholds, strict=True), 3):
            letters = [openpyxl.utils.get_column_letter(5 + i) for i in range(shape[1])]
            cells |= {f"{sheet}!{letter}{row}": weight for letter, weight in zip(letters, neuron, strict=True)}
            cells[f"{sheet}!A{row}"] = threshold
            cells[f"{sheet}!B{row}"] = f"{{=SUMPRODUCT(E{row}:{letters[-1]}{row},TRANSPOSE({inputs}))-A{row}}}"
            cells[f"{sheet}!C{row}"] = f"=1/(1+EXP(-B{row}))"
    cells |= {f"Output!D{row}": "{=EXP(INDIRECT(ADDRESS(ROW(),3)))/SUM(EXP(C3:C12))}" for row in range(3, 13)}
    path, images = (
        write_book(working_directory / "network.xlsx", cells),
        plain.load_mnist_test_set()[0].reshape(-1, 784),
    )

    actual = cellnet.load(path).sweep({"S!A1:A784": images}, "Output!D3:D12")
    assert actual[:, :, 0] == pytest.approx(softmax(plain.run_forward_pass(images, layers), axis=1), abs=1e-12)
    assert min(block_sizes) == 10 and len(block_sizes) < 300

    np.save("digit.npy", images[0])
    output = run_cli("recalc", path, "--input", "digit.npy", "--into", "S!A1:A784", "--get", "Output!D3").stdout
    assert float(output.split("=")[1]) == pytest.approx(actual[0, 0, 0])
