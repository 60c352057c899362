"""The `sample` statement: small data sets written in the spec."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellnet.data.dataset import Dataset, encode_class_targets, find_label
from cellnet.frontends.declaration import create_index_labels
from cellnet.frontends.dsl import readers
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.syntax import Statement, Value, ValueKind
from cellnet.nn.labels import format_label
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.signature import ClassificationOutput, ImageInput, RegressionOutput, ScoreType, TabularInput
from cellnet.utils.formatting import format_count

_INTENSITIES = {**dict.fromkeys(". _-0", 0.0), "+": 0.5, **dict.fromkeys("#XxOo*@1", 1.0)}
_EXAMPLE = "sample 0 1 -> 1"


def parse_samples(statements: Sequence[Statement], network: Network, name: str) -> Dataset:
    """Return the data set `name`, with inputs of shape (samples, *input shape) and targets (samples, outputs)."""
    inputs, targets = [], []
    for statement in statements:
        values = readers.flatten_values(Arguments(statement, _EXAMPLE, 1, math.inf).values, depth=2)
        if not statement.results:
            span = statement.arrow or statement.keyword
            raise span.build_error("this sample has no target", f"for example `{_EXAMPLE}`")
        inputs.append(_parse_input(values, network))
        targets.append(_parse_target(readers.flatten_values(statement.results, depth=2), network))
    return Dataset(name, np.array(inputs), np.array(targets))


def is_drawn(statement: Statement) -> bool:
    """Whether a sample's input is rows of characters."""
    return readers.flatten_values(statement.values, depth=2)[0].kind is ValueKind.STRING


def assume_classes(network: Network) -> Network:
    """Return a network that accepts the classes 0, 1, ... as targets, or `network` if its task is not open."""
    input_spec, (output, *further) = network.signature
    if not isinstance(output, RegressionOutput) or output.size == 1 or isinstance(input_spec, TabularInput):
        return network
    score_type = ScoreType.PROBABILITY if network.output_activation.bounds == (0, 1) else ScoreType.SCORE
    output = ClassificationOutput(shape=output.shape, labels=create_index_labels(output.size), score_type=score_type)
    return replace(network, signature=network.signature._replace(outputs=(output, *further)))


def has_class_targets(data: Dataset) -> bool:
    """Whether every target is one-hot."""
    targets = data.targets
    return targets is not None and bool(np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all())


def _parse_input(values: list[Value], network: Network) -> np.ndarray:
    layer = network.input
    assert isinstance(layer, InputLayer)
    if values[0].kind is ValueKind.STRING:
        intensities = np.concatenate([_parse_image_row(value, network) for value in values])
        numbers = layer.from_brightness(intensities, white=1)
    else:
        numbers = np.array(list(map(readers.parse_number, values)))
    if len(numbers) != layer.size:
        message = f"this sample has {format_count(len(numbers), 'value')}, but the input takes {layer.size}"
        raise values[0].span.extend_to(values[-1].span).build_error(message)
    return numbers.reshape(layer.input_shape)


def _parse_image_row(value: Value, network: Network) -> np.ndarray:
    if invalid_characters := set(value.text) - _INTENSITIES.keys():
        hint = "draw with `#` for ink, `+` for gray and `.` for background"
        raise value.span.build_error(f"an image cannot contain `{min(invalid_characters)}`", hint)
    input_spec = network.signature.input
    if isinstance(input_spec, ImageInput) and len(value.text) != input_spec.shape[1]:
        message = f"this row has {format_count(len(value.text), 'pixel')}, but the input is {input_spec.shape[1]} wide"
        raise value.span.build_error(message)
    return np.array([_INTENSITIES[character] for character in value.text])


def _parse_target(values: list[Value], network: Network) -> np.ndarray:
    if network.labels and len(values) == 1:
        if (index := find_label(values[0].text, network.labels)) is None:
            choices = list(map(format_label, network.labels))
            raise readers.build_unknown_error(values[0].span, values[0].text, "label", choices)
        return encode_class_targets(np.array([index]), network.output_size)[0]
    if len(values) != network.output_size:
        message = f"{format_count(len(values), 'target')} for {format_count(network.output_size, 'output')}"
        hint = "give a label, or one number for each output"
        raise values[0].span.extend_to(values[-1].span).build_error(message, hint)
    return np.array(list(map(readers.parse_number, values)))
