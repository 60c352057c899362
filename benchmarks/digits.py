"""Time the classification of MNIST digits by a workbook: one at a time, and 10,000 in a batch."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path

import layouts
import numpy as np
import openpyxl
from context import IMAGE_INPUT, Context
from engines import PEERS, Cellnet, Engine, count_mismatches
from measure import Measurement, measure_best, run_isolated
from report import format_duration

import cellnet
from cellnet.data import mnist
from cellnet.formula.address import Area


def run_section(context: Context) -> None:
    report, directory = context.report, context.directory
    handwritten = {
        "784-30-10": layouts.write_dense_network(directory / "narrow.xlsx", [784, 30, 10]),
        "784-512-256-10": layouts.write_dense_network(directory / "wide.xlsx", [784, 512, 256, 10]),
        "CNN of 5,790 formulas": layouts.write_convolutional_network(directory / "cnn.xlsx"),
    }
    wide_layers = "dense 512 relu\ndense 256 relu\ndense 10 softmax"
    compiled = {
        "784-30-10": context.compile_spec("784-30-10", IMAGE_INPUT + "dense 30 sigmoid\ndense 10 softmax"),
        "784-512-256-10": context.compile_spec("784-512", IMAGE_INPUT + wide_layers),
        "`digits`": context.compile_example("digits"),
        "`lenet`": context.compile_example("lenet"),
    }
    networks = {f"{name}, by hand": network for name, network in handwritten.items()}
    networks |= {f"{name}, compiled": layouts.Network(path, None) for name, path in compiled.items()}

    headers = "Workbook", "cellnet", *PEERS, "Speedup (target 2x)"
    report.start_table("One digit: set the input, get the output", *headers)
    fastest_peers = {name: _report_single_digit(context, name, network.path) for name, network in networks.items()}
    headers = "cellnet", "Peak memory", "Fastest peer", "Speedup (target 100x)", "numpy", "Relative to numpy"
    report.start_table("10,000 digits", "Workbook", *headers)
    for name, network in networks.items():
        _report_batch(context, name, network, *fastest_peers[name])


def _report_single_digit(context: Context, name: str, path: Path) -> tuple[float, str]:
    """Print a workbook's row. Return the time and the name of the fastest peer whose output is correct."""
    report, book = context.report, cellnet.load(path)
    areas, pruned_path = (book.get_area("input"), book.get_area("output")), _prune_workbook(path)
    expected = book.predict(_load_images(areas[0])[1:2])[0]
    result = run_isolated(measure_single_digit, Cellnet, path, *areas)
    peer_results = {}
    for peer, engine in PEERS.items():
        peer_result = run_isolated(measure_single_digit, engine, pruned_path, *areas, timeout=context.peer_timeout)
        is_wrong = isinstance(peer_result, Measurement) and count_mismatches(peer_result.output, expected)
        peer_results[peer] = report.check_target("wrong output", False) if is_wrong else peer_result
    seconds, peer = min((item.seconds, peer) for peer, item in peer_results.items() if isinstance(item, Measurement))
    speedup = report.check_ratio(seconds / result.seconds, minimum=2)
    report.print_row(name, format_duration(result), *map(format_duration, peer_results.values()), speedup)
    return seconds, peer


def _report_batch(context: Context, name: str, network: layouts.Network, peer_seconds: float, peer: str) -> None:
    report, result = context.report, run_isolated(measure_batch, network.path)
    memory = report.check_target(f"{result.megabytes:.0f} MB", result.megabytes < 1000)
    peer_time = f"{peer} {format_duration(Measurement(peer_seconds), 10_000)}"
    speedup = report.check_ratio(peer_seconds * 10_000 / result.seconds, minimum=100)
    numpy_cells = ["", ""]
    if network.forward:
        baseline = measure_best(partial(network.forward, _load_images(cellnet.load(network.path).get_area("input"))))
        assert np.allclose(result.output, baseline.output, rtol=0, atol=1e-12)
        numpy_cells = [format_duration(baseline), report.check_ratio(result.seconds / baseline.seconds)]
    report.print_row(name, format_duration(result), memory, peer_time, speedup, *numpy_cells)


def _load_images(area: Area) -> np.ndarray:
    return mnist.load_test_set()[0].reshape(-1, *area.shape)


def measure_single_digit(engine: Callable[[Path], Engine], path: Path, inputs: Area, outputs: Area) -> Measurement:
    """Return the time to classify one image, with the output for the test image at index 1."""
    images = _load_images(inputs)
    with closing(engine(path)) as book:

        def classify_image(image: np.ndarray) -> list[object]:
            book.set_values(inputs, image)
            return book.get_values([outputs])

        classify_image(images[0])
        output, timed_images = classify_image(images[1]), cycle(images[2:])
        result = measure_best(lambda: classify_image(next(timed_images)), repeats=200, time_budget=1)
        return Measurement(result.seconds, output)


def measure_batch(path: Path) -> Measurement:
    book = cellnet.load(path)
    return measure_best(partial(book.predict, _load_images(book.get_area("input"))))


def _prune_workbook(path: Path) -> Path:
    """Save a copy with only the formulas that `output` depends on, since most peers recalculate every formula."""
    book, copy = cellnet.load(path), openpyxl.load_workbook(path)
    calculator, output = book.load_all_sheets(), book.get_area("output")
    cells = list(map(calculator.get_formula_cell, range(calculator.program.formula_count)))
    output_formulas = np.flatnonzero(list(map(output.contains, cells)))
    required = set(calculator.graph.find_upstream(output_formulas, np.ones(calculator.graph.size, bool)).tolist())
    for formula, cell in enumerate(cells):
        if formula not in required:
            copy[cell.sheet][cell.cells] = None
    copy.save(pruned_path := path.with_stem(path.stem + "-pruned"))
    return pruned_path
