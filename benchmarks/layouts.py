"""Write networks in the layouts of hand-built workbooks, which the compiler never emits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
from numpy.lib.stride_tricks import sliding_window_view
from openpyxl.utils import get_column_letter as to_letter
from openpyxl.workbook.defined_name import DefinedName


class Network(NamedTuple):
    """A workbook that defines `input` and `output`, and optionally the same network in numpy."""

    path: Path
    forward: Callable[[np.ndarray], np.ndarray] | None


def write_workbook(path: Path, sheets: Mapping[str, Iterable[Sequence[object]]], **names: str) -> Path:
    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for name, cells in names.items():
        workbook.defined_names[name] = DefinedName(name, attr_text=cells)
    workbook.save(path)
    return path


def _generate_layers(sizes: Sequence[int], scale: float = 1) -> list[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(m, n)) / n**0.5, rng.normal(size=m) / 10) for n, m in pairwise(sizes)]
    return [(layers[0][0] / scale, layers[0][1]), *layers[1:]]


def _build_weight_rows(weights: np.ndarray, biases: np.ndarray) -> list[list[float]]:
    """Return one row for each neuron: its weights, then its bias."""
    return np.column_stack([weights, biases]).tolist()


def _format_neuron(inputs: str, sheet: str, row: int, width: int) -> str:
    return f"SUMPRODUCT({inputs},{sheet}!$A${row}:${to_letter(width)}${row})+{sheet}!${to_letter(width + 1)}${row}"


def _build_softmax_rows(row: int) -> list[list[str]]:
    """Return the two formula rows that calculate the softmax of the ten logits in `row`."""
    columns = list(map(to_letter, range(1, 11)))
    return [[f"=EXP({c}{row})" for c in columns], [f"={c}{row + 1}/SUM($A{row + 1}:$J{row + 1})" for c in columns]]


def _softmax(sums: np.ndarray) -> np.ndarray:
    return (exponentials := np.exp(sums)) / exponentials.sum(axis=1, keepdims=True)


def write_dense_network(path: Path, sizes: Sequence[int]) -> Network:
    """Write a row of cells for each layer, and a sheet for each weight matrix."""
    layers = _generate_layers(sizes, scale=255)
    rows: list[Sequence[object]] = [[0] * sizes[0]]
    for number, (width, height) in enumerate(pairwise(sizes), 1):
        sums = [
            _format_neuron(f"$A{number}:${to_letter(width)}{number}", f"W_{number}", n + 1, width)
            for n in range(height)
        ]
        rows.append([f"={z}" if number == len(layers) else f"=1/(1+EXP(-({z})))" for z in sums])
    rows += _build_softmax_rows(len(rows))
    sheets = {"Net": rows} | {f"W_{number}": _build_weight_rows(*layer) for number, layer in enumerate(layers, 1)}

    def predict_images(images: np.ndarray) -> np.ndarray:
        values = images.reshape(len(images), -1).astype(float)
        for weights, biases in layers[:-1]:
            values = 1 / (1 + np.exp(-(values @ weights.T + biases)))
        return _softmax(values @ layers[-1][0].T + layers[-1][1])

    names = {"input": f"Net!$A$1:${to_letter(sizes[0])}$1", "output": f"Net!$A${len(rows)}:$J${len(rows)}"}
    return Network(write_workbook(path, sheets, **names), predict_images)


def write_convolutional_network(path: Path) -> Network:
    """Write eight 5x5 filters, 2x2 pooling and a dense layer: 5,790 formulas. Feature maps are stacked vertically."""
    rng = np.random.default_rng(0)
    kernels, biases = rng.normal(size=(8, 5, 5)) / 1000, rng.normal(size=8) / 10
    ((weights, last_biases),) = _generate_layers([8 * 12 * 12, 10])

    def format_convolution(f: int, y: int, x: int) -> str:
        patch, kernel = f"Image!{to_letter(x + 1)}{y + 1}:{to_letter(x + 5)}{y + 5}", f"$A${5 * f + 1}:$E${5 * f + 5}"
        return f"=MAX(0,SUMPRODUCT({patch},Kernels!{kernel})+Kernels!$F${5 * f + 1})"

    def format_pooling(y: int, x: int) -> str:
        return f"=MAX(Maps!{to_letter(2 * x + 1)}{2 * y + 1}:{to_letter(2 * x + 2)}{2 * y + 2})"

    sums = [f"=SUMPRODUCT(Pooled!A1:L96,Dense!A{96 * n + 1}:L{96 * n + 96})+Biases!A{n + 1}" for n in range(10)]
    sheets = {
        "Image": [[0] * 28] * 28,
        "Kernels": _build_weight_rows(kernels.reshape(-1, 5), biases.repeat(5)),
        "Maps": [[format_convolution(f, y, x) for x in range(24)] for f, y in product(range(8), range(24))],
        "Pooled": [[format_pooling(y, x) for x in range(12)] for y in range(96)],
        "Dense": weights.reshape(-1, 12).tolist(),
        "Biases": last_biases[:, None].tolist(),
        "Out": [sums, *_build_softmax_rows(1)],
    }

    def predict_batch(images: np.ndarray) -> np.ndarray:
        patches = sliding_window_view(images.reshape(-1, 28, 28).astype(float), (5, 5), (1, 2)).reshape(-1, 25)
        maps = np.maximum(patches @ kernels.reshape(8, 25).T + biases, 0).reshape(-1, 24, 24, 8)
        rows = np.maximum(maps[:, ::2], maps[:, 1::2])
        pools = np.maximum(rows[:, :, ::2], rows[:, :, 1::2])
        return _softmax(pools.transpose(0, 3, 1, 2).reshape(len(images), -1) @ weights.T + last_biases)

    def predict_images(images: np.ndarray) -> np.ndarray:
        return np.concatenate([predict_batch(images[start : start + 50]) for start in range(0, len(images), 50)])

    return Network(write_workbook(path, sheets, input="Image!$A$1:$AB$28", output="Out!$A$3:$J$3"), predict_images)


def write_scoring_table(path: Path, row_count: int = 5000, sizes: Sequence[int] = (20, 32, 16, 1)) -> Path:
    """Write one row for each record: its features, and 49 formulas for its neurons."""
    layers, starts = _generate_layers(sizes), np.cumsum([1, *sizes]).tolist()

    def generate_formulas(row: int) -> Iterable[str]:
        for number, (width, height) in enumerate(pairwise(sizes)):
            inputs = f"${to_letter(starts[number])}{row}:${to_letter(starts[number + 1] - 1)}{row}"
            floor = 0 if number < len(layers) - 1 else -100
            yield from (f"=MAX({floor},{_format_neuron(inputs, f'W_{number}', n + 1, width)})" for n in range(height))

    features = np.random.default_rng(1).normal(size=(row_count, sizes[0])).round(4).tolist()
    sheets = {"Rows": ([*record, *generate_formulas(row)] for row, record in enumerate(features, 1))}
    matrices = {f"W_{number}": _build_weight_rows(*layer) for number, layer in enumerate(layers)}
    last = to_letter(starts[-1] - 1)
    return write_workbook(path, sheets | matrices, output=f"Rows!${last}$1:${last}${row_count}")


def write_training_steps(path: Path, step_count: int = 1320) -> Path:
    """Write the training of a 2-4-1 network on XOR. Each step is a row of 48 formulas that reads the row above."""
    sizes = {"x": 2, "t": 1, "w": 8, "b": 4, "v": 4, "c": 1, "z": 4, "h": 4, "s": 1, "y": 1}
    sizes |= {"loss": 1, "e": 1, "d": 4, "gw": 8, "gv": 4}
    starts = dict(zip(sizes, np.cumsum([1, *sizes.values()]).tolist(), strict=False))
    initial = np.random.default_rng(0).normal(size=17).tolist()

    def build_step_row(row: int) -> list[object]:
        def get_cell(name: str, index: int = 0, rows_above: int = 0) -> str:
            return f"{to_letter(starts[name] + index)}{row - rows_above}"

        def get_range(name: str, first: int, count: int) -> str:
            return f"{get_cell(name, first)}:{get_cell(name, first + count - 1)}"

        updates = [
            f"={get_cell(name, i, 1)}-Data!$E$1*{get_cell(gradient, i, 1)}"
            for name, gradient in (("w", "gw"), ("b", "d"), ("v", "gv"), ("c", "e"))
            for i in range(sizes[name])
        ]
        return [
            *(f"=Data!{column}{(row - 1) % 4 + 1}" for column in "ABC"),
            *(initial if row == 1 else updates),
            *(f"=SUMPRODUCT({get_range('x', 0, 2)},{get_range('w', 2 * j, 2)})+{get_cell('b', j)}" for j in range(4)),
            *(f"=1/(1+EXP(-{get_cell('z', j)}))" for j in range(4)),
            f"=SUMPRODUCT({get_range('h', 0, 4)},{get_range('v', 0, 4)})+{get_cell('c')}",
            f"=1/(1+EXP(-{get_cell('s')}))",
            f"=({get_cell('y')}-{get_cell('t')})^2/2",
            f"=({get_cell('y')}-{get_cell('t')})*{get_cell('y')}*(1-{get_cell('y')})",
            *(f"={get_cell('e')}*{get_cell('v', j)}*{get_cell('h', j)}*(1-{get_cell('h', j)})" for j in range(4)),
            *(f"={get_cell('d', j)}*{get_cell('x', i)}" for j in range(4) for i in range(2)),
            *(f"={get_cell('e')}*{get_cell('h', j)}" for j in range(4)),
        ]

    data = [[0, 0, 0, None, 0.5], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    loss = to_letter(starts["loss"])
    sheets = {"Steps": map(build_step_row, range(1, step_count + 1)), "Data": data}
    return write_workbook(path, sheets, output=f"Steps!${loss}$1:${loss}${step_count}")
