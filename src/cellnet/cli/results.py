"""Print the results of `recalc`: the input image, the prediction, and a bar for each score."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import click
import numpy as np

from cellnet.cli.terminal import echo, has_color_output, print_table
from cellnet.formula.printer import format_literal
from cellnet.formula.values import CellValue
from cellnet.nn.labels import format_label
from cellnet.nn.signature import ImageOutput, LabeledOutput, OutputSpec, RegressionOutput, Signature
from cellnet.runtime.input_files import has_ink_polarity, to_preview
from cellnet.runtime.predictions import Prediction
from cellnet.utils.numbers import format_number

_BAR_WIDTH, _MAX_BARS, _MAX_IMAGE_WIDTH = 30, 20, 64
_SHADES = " .:-=+*#%@"
_FIRST_GRAY, _GRAY_COUNT = 232, 24  # the gray ramp of 256-color terminals


def print_predictions(predictions: Sequence[Prediction], signature: Signature | None) -> None:
    """Print one prediction in full, or a table with a row for each of several."""
    first = predictions[0]
    if len(predictions) > 1:
        rows = [_format_row(prediction, signature) for prediction in predictions]
        print_table([title for title, _ in rows[0]], [[text for _, text in row] for row in rows])
        return
    if first.output:
        _print_prediction(first, signature)
    for reference, value in first.cells.items():
        echo(f"{reference} =" + ("\n" if isinstance(value, list) else " ") + _format_value(value))


def _format_row(prediction: Prediction, signature: Signature | None) -> list[tuple[str, str]]:
    """Return the column title and the text of each field."""
    assert prediction.sample
    row, output = [("input", prediction.sample.name)], signature.output if signature else None
    numbers = [] if prediction.problem else [score for score in prediction.scores if isinstance(score, float)]
    if prediction.output:
        if prediction.value is None and output is None:  # the workbook defines `output`, but not `prediction`
            row.append(("output", _format_scores(prediction.output)))
        else:
            row.append(("prediction", prediction.problem or _format_prediction(prediction.value)))
            if output is None or isinstance(output, LabeledOutput):
                row.append(("score", _format_score(max(numbers)) if numbers else ""))
            elif 1 < output.size <= _MAX_BARS:
                row += zip_longest(output.element_names, map(_format_score, numbers), fillvalue="")
        for name, values in prediction.further_outputs.items():
            row.append((name, "" if prediction.problem else _format_scores(values)))
    if prediction.status is not None:
        row.append(("status", prediction.status))
    return row + [(reference, " ".join(_format_value(value).split())) for reference, value in prediction.cells.items()]


def _print_prediction(prediction: Prediction, signature: Signature | None) -> None:
    output = signature.output if signature else None
    is_ink = has_ink_polarity(signature.input) if signature else False
    left: list[str] = []
    if prediction.problem:
        right = [click.style(f"no prediction: {prediction.problem}", bold=True)]
    else:
        left = _render_image(prediction.sample.preview if prediction.sample else None, is_ink)
        has_several_values = isinstance(output, RegressionOutput) and output.size > 1
        headline = "prediction:" if has_several_values else f"prediction: {_format_prediction(prediction.value)}"
        right = [click.style(headline, bold=True)]
        if isinstance(output, ImageOutput) and len(prediction.output) == output.size:
            right = _render_image(to_preview(_to_floats(prediction.output), output.shape), is_ink) or right
        else:
            right += _render_bars(prediction.scores, output)
        right += [f"{name}: {_format_scores(values)}" for name, values in prediction.further_outputs.items()]
    if prediction.status:
        right.append(f"status: {prediction.status}")
    indent = " " * len(click.unstyle(left[0])) if left else ""
    for image_line, text in zip_longest(left, right):
        echo((f"{image_line or indent}  {text or ''}" if left else text).rstrip())


def _format_prediction(value: CellValue) -> str:
    return "(no label)" if value == "" else _format_value(value)


def _format_scores(values: Sequence[CellValue]) -> str:
    return ", ".join(map(_format_score, values[:_MAX_BARS])) + (", ..." if values[_MAX_BARS:] else "")


def _format_score(value: CellValue) -> str:
    """Use four decimals, or four significant digits if that would leave fewer than three."""
    if not isinstance(value, float):
        return _format_value(value)
    return f"{value:.4g}" if 0 < abs(value) < 0.01 else f"{value:.4f}"


def _format_value(value: Any) -> str:
    """Format a cell value, or the rows of a range."""
    if isinstance(value, list):
        return "\n".join("\t".join(map(_format_value, row)) for row in value)
    if isinstance(value, str):
        return value
    return format_number(value) if isinstance(value, float) else format_literal(value)


def _render_image(image: np.ndarray | None, is_ink: bool) -> list[str]:
    """Return a line for each two rows of pixels, since characters are twice as high as wide. Ink is drawn dark."""
    if image is None or image.shape[1] > _MAX_IMAGE_WIDTH:
        return []
    padded = np.pad(image.clip(0, 1), ((0, len(image) % 2), (0, 0)))
    if not has_color_output():
        shades = np.round((padded[::2] + padded[1::2]) / 2 * (len(_SHADES) - 1)).astype(int)
        return ["|" + "".join(_SHADES[shade] for shade in row) + "|" for row in shades]
    brightness = 1 - padded if is_ink else padded
    grays = (_FIRST_GRAY + np.round(brightness * (_GRAY_COUNT - 1))).astype(int).tolist()
    return [
        "".join(click.style("▀", *pair) for pair in zip(*rows, strict=True))
        for rows in zip(grays[::2], grays[1::2], strict=True)
    ]


def _to_floats(values: list[CellValue]) -> np.ndarray:
    return np.array([value if isinstance(value, float) else 0.0 for value in values])


def _render_bars(scores: list[CellValue], output: OutputSpec | None) -> list[str]:
    numbers = _to_floats(scores)
    titles = output.element_names if output else []
    if isinstance(output, LabeledOutput):
        titles = list(map(format_label, output.labels[-len(scores) :]))
    if len(titles) != len(scores):
        titles = list(map(str, range(len(scores))))
    # Beside a winning probability, the digits of a negligible one would only distract.
    is_distribution = isinstance(output, LabeledOutput) and math.isclose(numbers.sum(), 1)
    low, high = min(numbers.min(), 0), max(numbers.max(), 1)
    fractions = (numbers / 2 - low / 2) / (high / 2 - low / 2)  # halves cannot overflow
    lengths = np.round(fractions * _BAR_WIDTH).astype(int)
    indices = range(len(scores)) if len(scores) <= _MAX_BARS else np.argsort(-numbers, kind="stable")[:_MAX_BARS]
    width, block = max(len(titles[index]) for index in indices), "█" if has_color_output() else "#"
    lines = []
    for index in indices:
        bar, score = click.style(f"{block * lengths[index]:{_BAR_WIDTH}}", "yellow"), scores[index]
        text = f"{score:.4f}" if is_distribution and isinstance(score, float) else _format_score(score)
        lines.append(f"{titles[index]:>{width}} {bar} {text}")
    return lines
