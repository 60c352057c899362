"""Time the remaining jobs at a typical size and at ten times that. Time and memory should scale at most linearly."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import layouts
import numpy as np
from context import IMAGE_INPUT, Context
from measure import Measurement, measure_best, run_isolated
from PIL import Image
from report import format_duration

import cellnet
from cellnet.cli import commands
from cellnet.data import mnist

_MAX_GROWTH = 15  # for ten times the work, with a margin for cache effects and noise


Task = Callable[[], Measurement]
Job = Callable[[Context, int], Task]  # writes the input files, so that the task's process does only the timed work


def run_section(context: Context) -> None:
    report = context.report
    headers = "Job", "Time", "Ten times the size", "Growth", "Peak memory", "Relative to the baseline"
    report.start_table("Growth", *headers)
    for name, (job, baseline) in _JOBS.items():
        small, large = results = [run_isolated(job(context, scale)) for scale in (1, 10)]
        if isinstance(small, str) or isinstance(large, str):
            report.print_row(name, *map(format_duration, results), report.check_target("", False), "", "")
            continue
        growth = report.check_ratio(large.seconds / small.seconds, maximum=_MAX_GROWTH)
        memory = f"{small.megabytes:.0f} and {large.megabytes:.0f} MB"
        memory = report.check_target(memory, large.megabytes < 10 * small.megabytes)
        comparison = ""
        if baseline:
            baseline_job, target = baseline
            ratios = [
                report.check_ratio(result.seconds / run_isolated(baseline_job(context, scale)).seconds, maximum=target)
                for scale, result in zip((1, 10), results, strict=True)
            ]
            comparison = f"{' and '.join(ratios)}; target {target}x"
        report.print_row(name, format_duration(small), format_duration(large), growth, memory, comparison)


def measure_command(*arguments: object) -> Measurement:
    def run_command() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            commands(list(map(str, arguments)), standalone_mode=False)

    return measure_best(run_command, repeats=3)


def _build_spec(scale: int) -> tuple[str, str]:
    return f"784-{60 * scale}-10", IMAGE_INPUT + f"dense {60 * scale} relu\ndense 10 softmax"


def _load_digits(count: int) -> tuple[np.ndarray, np.ndarray]:
    images, labels = mnist.load_test_set()
    return images[(indices := np.arange(count) % len(images))], labels[indices]


def _write_data_file(context: Context, scale: int) -> Path:
    images, labels = _load_digits(10_000 * scale)
    np.savez(path := context.directory / f"digits-{scale}.npz", x=images, y=labels)
    return path


def prepare_compile(context: Context, scale: int) -> Task:
    spec = context.write_spec(*_build_spec(scale))
    return partial(measure_command, "compile", spec, "-o", spec.with_suffix(".xlsx"), "--force")


def prepare_openpyxl_write(context: Context, scale: int) -> Task:
    """The baseline: openpyxl in write-only mode, with a number for each nonempty cell of the compiled workbook."""
    grid = cellnet.load(context.compile_spec(*_build_spec(scale))).calculate_all().grid
    count = sum(value is not None for value in grid.values.to_array().flat)
    return partial(_measure_openpyxl_write, context.directory / "plain.xlsx", count)


def _measure_openpyxl_write(path: Path, count: int) -> Measurement:
    rows = np.random.default_rng(0).normal(size=(count // 100, 100)).tolist()
    return measure_best(partial(layouts.write_workbook, path, {"Numbers": rows}), repeats=3)


def prepare_training(context: Context, scale: int) -> Task:
    data_path = _write_data_file(context, scale)
    text = f'{IMAGE_INPUT}dense 30 sigmoid\ndense 10 softmax\ntrain data="{data_path.name}" epochs='
    return partial(_measure_epoch, *(context.write_spec(f"train-{epochs}", f"{text}{epochs}") for epochs in (1, 11)))


def _measure_epoch(one_epoch_spec: Path, eleven_epoch_spec: Path) -> Measurement:
    """Return the time of one epoch from the difference of two runs, which excludes loading the data."""
    long_run, short_run = (measure_command("train", spec, "--again") for spec in (eleven_epoch_spec, one_epoch_spec))
    return Measurement((long_run.seconds - short_run.seconds) / 10)


def prepare_numpy_training(context: Context, scale: int) -> Task:
    return partial(_measure_numpy_epoch, 10_000 * scale)


def _measure_numpy_epoch(count: int) -> Measurement:
    """The baseline: the same network with the same defaults, Adam on batches of 64."""
    (images, labels), rng = _load_digits(count), np.random.default_rng(0)
    parameters = [rng.normal(size=shape) / 30 for shape in [(784, 30), 30, (30, 10), 10]]
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    (w1, b1, w2, b2), targets = parameters, np.eye(10)[labels]

    def train_epoch() -> None:
        for step, batch in enumerate(np.array_split(rng.permutation(len(images)), len(images) // 64), 1):
            x = images[batch].reshape(-1, 784) / 255
            hidden = 1 / (1 + np.exp(-(x @ w1 + b1)))
            exponentials = np.exp(hidden @ w2 + b2)
            error = (exponentials / exponentials.sum(axis=1, keepdims=True) - targets[batch]) / len(batch)
            hidden_error = error @ w2.T * hidden * (1 - hidden)
            gradients = x.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0)
            for parameter, mean, square, gradient in zip(parameters, means, squares, gradients, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient**2 - square)
                parameter -= 0.005 / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)

    return measure_best(train_epoch, repeats=3)


def prepare_verify(context: Context, scale: int) -> Task:
    book = context.compile_spec(*_build_spec(1))
    return partial(measure_command, "verify", book, "--data", _write_data_file(context, scale))


def prepare_save(context: Context, scale: int) -> Task:
    return partial(_measure_save, context.compile_spec(*_build_spec(scale)))


def _measure_save(path: Path) -> Measurement:
    book = cellnet.load(path)
    book.set("input", _load_digits(1)[0][0])
    return measure_best(partial(book.save, path.with_stem("saved")), repeats=3)


def prepare_onnx_import(context: Context, scale: int) -> Task:
    import onnx
    from onnx import helper, numpy_helper

    rng, width = np.random.default_rng(0), 60 * scale
    shapes = {"w1": (784, width), "b1": width, "w2": (width, 10), "b2": 10}
    weights = [numpy_helper.from_array(rng.normal(size=s).astype("f") / 30, name) for name, s in shapes.items()]
    steps = [("Gemm", "x w1 b1", "z"), ("Relu", "z", "h"), ("Gemm", "h w2 b2", "s"), ("Softmax", "s", "y")]
    nodes = [helper.make_node(operator, inputs.split(), [output]) for operator, inputs, output in steps]
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 784])]
    outputs = [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 10])]
    graph = helper.make_graph(nodes, "net", inputs, outputs, weights)
    onnx.save(helper.make_model(graph), path := context.directory / "net.onnx")
    return partial(measure_command, "compile", path, "-o", path.with_suffix(".xlsx"), "--force")


def prepare_image_recalc(context: Context, scale: int) -> Task:
    (directory := context.directory / f"images-{scale}").mkdir()
    for number, image in enumerate(_load_digits(50 * scale)[0]):
        Image.fromarray(255 - image).resize((200, 200)).save(directory / f"{number}.png")
    return partial(measure_command, "recalc", context.compile_example("digits"), "--input", directory)


def prepare_csv_scoring(context: Context, scale: int) -> Task:
    book, table = context.compile_table_model(10), context.write_table(20_000 * scale)
    return partial(measure_command, "recalc", book, "--input", table, "-o", context.directory / "scored.csv", "--force")


def prepare_training_chain(context: Context, scale: int) -> Task:
    text = "input 2\ndense 2 tanh\ndense 1\nsample 0 1 -> 1\nsample 1 1 -> 0\ntrain in=workbook epochs="
    book = context.compile_spec(f"chain-{scale}", f"{text}{1000 * scale}")
    return partial(measure_command, "recalc", book, "--get", "loss")


_JOBS: dict[str, tuple[Job, tuple[Job, float] | None]] = {
    "`compile` 784-60-10, against openpyxl writing as many plain numbers": (
        prepare_compile,
        (prepare_openpyxl_write, 2),
    ),
    "An epoch of 784-30-10 on 10,000 digits, against a plain numpy loop": (
        prepare_training,
        (prepare_numpy_training, 1.5),
    ),
    "`verify` 10,000 digits": (prepare_verify, None),
    "`save` 784-60-10": (prepare_save, None),
    "`compile` 784-60-10 from ONNX": (prepare_onnx_import, None),
    "`recalc` a directory of 50 images": (prepare_image_recalc, None),
    "`recalc` 20,000 rows from CSV to CSV": (prepare_csv_scoring, None),
    "`recalc` 2,000 chained training steps": (prepare_training_chain, None),
}
