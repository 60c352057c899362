"""Declare a network's signature from what its source shows and from the options. All frontends share these rules."""

import math
from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any, NamedTuple

from cellnet.data import loading
from cellnet.data.tabular.header import normalize_column_name
from cellnet.errors import CellnetError
from cellnet.frontends.options import LoadRequest, Options, Task
from cellnet.ir.tensor import Shape
from cellnet.nn.base import Layer
from cellnet.nn.labels import Label, format_label
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.shapes import squeeze_shape
from cellnet.nn.signature import (
    ClassificationOutput,
    ImageInput,
    ImageOutput,
    InputSpec,
    LabeledOutput,
    MultilabelOutput,
    OutputSpec,
    Polarity,
    RegressionOutput,
    ScoreType,
    SequenceInput,
    Signature,
    TabularInput,
    VectorInput,
)
from cellnet.nn.tabular import TabularInputLayer
from cellnet.schema.names import get_output_name
from cellnet.utils.formatting import format_count


class OutputEvidence(NamedTuple):
    """What a source shows about one output."""

    shape: Shape
    score_type: ScoreType  # applies if the output turns out to have labels
    is_softmax: bool = False  # or log-softmax
    labels: tuple[Label, ...] | None = None
    task: Task | None = None
    name: str = "output"
    targets: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_grid(self) -> bool:
        return len(squeeze_shape(self.shape)) > 1


class Evidence(NamedTuple):
    """What a source shows about its input and outputs."""

    outputs: tuple[OutputEvidence, ...]
    is_image: bool = False
    is_imported: bool = False  # the source does not state the scaling of its input
    output_layers: tuple[str, ...] = ()  # the layer that gives each output after the first
    is_drawn: bool = False  # its samples are drawn with characters
    data_name: str | None = None  # of its training data

    def replace_first_output(self, **changes: Any) -> Evidence:
        return self._replace(outputs=(self.outputs[0]._replace(**changes), *self.outputs[1:]))


def declare_network(
    name: str, layers: Sequence[Layer], evidence: Evidence, request: LoadRequest | None = None
) -> Network:
    """Return the network with its signature. Raises CellnetError for options that do not fit the model."""
    network = Network(name, tuple(layers), output_layers=evidence.output_layers)
    options = request.options if request else Options()
    input_spec = _declare_input(network, evidence, options)
    if not (request and request.signature):  # format 1 accepted any order
        validate_name_order("labels", options.labels, evidence.outputs[0].labels)
    validate_name_order("outputs", options.outputs, evidence.outputs[0].targets)
    first, *further = _name_outputs(evidence.outputs, options.outputs)
    outputs = [_declare_output(first, input_spec, _select_task(first, input_spec, options, network), options)]
    outputs += [_declare_output(output, input_spec, _infer_task(output), Options()) for output in further]
    has_labels = bool(options.labels or first.labels)
    if options.outputs and not further:
        outputs[0] = _name_values(outputs[0], options.outputs, has_labels)

    network = replace(network, signature=Signature(input_spec, tuple(outputs)))
    input_spec = replace(input_spec, is_mnist=loading.is_digit_model(network, evidence.data_name))
    if isinstance(input_spec, ImageInput) and (input_spec.is_mnist or evidence.is_drawn):
        input_spec = replace(input_spec, polarity=Polarity.INK)
    signature = Signature(input_spec, tuple(outputs))
    if request and request.signature:
        signature = _restore_signature(signature, request.signature, has_labels)
    return replace(network, signature=signature, output_layers=evidence.output_layers[: len(signature.outputs) - 1])


def create_index_labels(output_size: int) -> tuple[Label, ...]:
    """Return the default classes 0, 1, ... A single output has two."""
    return tuple(map(float, range(max(output_size, 2))))


def validate_label_count(label_count: int, output_size: int) -> None:
    """Raise CellnetError unless a classifier with `output_size` outputs has `label_count` classes."""
    if label_count != max(output_size, 2):
        hint = "a single output chooses between two labels" if output_size == 1 else "give one label for each output"
        raise CellnetError(f"{format_count(label_count, 'label')} for {format_count(output_size, 'output')}", hint)


def validate_column_names(names: Sequence[str], input_size: int) -> None:
    _validate_name_count("columns", names, input_size, "input")
    _validate_distinct("columns", names, list(map(normalize_column_name, names)))


def validate_name_order(option: str, names: Sequence[Label] | None, own_names: Sequence[Label] | None) -> None:
    """Raise CellnetError if `names` are the model's `own_names` in another order, which would swap them."""
    requested, original = (list(map(format_label, items or ())) for items in (names, own_names))
    if requested != original and sorted(requested) == sorted(original):
        raise CellnetError(
            f"`{option}` has the model's own names in another order, which would swap their meanings",
            f"omit `{option}`, or keep the model's order: {shorten(', '.join(original), 200)}",
        )


def _validate_name_count(option: str, names: Sequence[object], expected_count: int, noun: str) -> None:
    if len(names) != expected_count:
        raise CellnetError(
            f"`{option}` has {format_count(len(names), 'name')}, but the model has {format_count(expected_count, noun)}"
        )


def _declare_input(network: Network, evidence: Evidence, options: Options) -> InputSpec:
    layer = network.input
    if isinstance(layer, TabularInputLayer):
        return TabularInput(shape=layer.input_shape, columns=tuple(column.name for column in layer.columns))
    assert isinstance(layer, InputLayer)
    unstated = []
    if evidence.is_imported and not layer.value_range:
        unstated.append("range")
    if evidence.is_imported and not (layer.sees or layer.mean or layer.std):
        unstated.append("mean and std")
    fields: dict[str, Any] = {
        "shape": layer.input_shape,
        "value_range": layer.value_range,
        "unstated_scaling": tuple(unstated),
    }
    if len(layer.input_shape) <= 1:
        if options.columns is not None:
            validate_column_names(options.columns, layer.size)
        return VectorInput(columns=options.columns or (), **fields)
    if options.columns is not None:
        raise CellnetError(f"`columns` names the values of a vector input, but the model has `{layer}`")
    is_grayscale = len(layer.input_shape) == 2 and (layer.value_range or loading.has_mnist_shape(network))
    return ImageInput(**fields) if evidence.is_image or is_grayscale else SequenceInput(**fields)


def _infer_task(output: OutputEvidence) -> Task | None:
    if output.task is None and (output.labels or (output.is_softmax and output.size > 1 and not output.is_grid)):
        return Task.CLASSIFICATION
    return output.task


def _select_task(output: OutputEvidence, input_spec: InputSpec, options: Options, network: Network) -> Task | None:
    """Return the task of the first output, or None if nothing indicates one."""
    task = _infer_task(output)
    if isinstance(input_spec, TabularInput) and options.task not in (None, task):
        raise CellnetError(f"task={options.task} does not fit this table model, which was fitted for {task}")
    if task := options.task or task:
        return task
    if options.labels is not None or options.threshold is not None:
        return Task.CLASSIFICATION
    # An output as large as the image is a reconstruction of it.
    is_image_classifier = isinstance(input_spec, ImageInput) and output.size not in (1, input_spec.size)
    is_digit_classifier = loading.has_mnist_shape(network) and output.size == 10
    return Task.CLASSIFICATION if (is_image_classifier or is_digit_classifier) and not output.is_grid else None


def _declare_output(output: OutputEvidence, input_spec: InputSpec, task: Task | None, options: Options) -> OutputSpec:
    fields: dict[str, Any] = {"shape": output.shape, "name": output.name, "targets": output.targets}
    if task is None and output.is_grid and not isinstance(input_spec, SequenceInput):
        return ImageOutput(**fields)
    if task in (None, Task.REGRESSION):
        for key, value in ("labels", options.labels), ("threshold", options.threshold):
            if value is not None:
                raise CellnetError(f"`{key}` is for a classifier, but the task is regression", f"remove `{key}`")
        return RegressionOutput(**fields)

    labels = output.labels if options.labels is None else options.labels
    fields |= {"score_type": output.score_type, "threshold": options.threshold}
    if task is Task.MULTILABEL:
        if output.is_softmax:
            raise CellnetError("task=multilabel needs independent scores, but the model ends in a softmax")
        if labels is None:
            labels = output.targets or create_index_labels(output.size)[: output.size]
        _validate_name_count("labels", labels, output.size, "output")
        _validate_threshold(options.threshold, output.score_type)
        return MultilabelOutput(labels=labels, **fields)
    labels = create_index_labels(output.size) if labels is None else labels
    validate_label_count(len(labels), output.size)
    if options.threshold is not None and len(labels) != 2:
        raise CellnetError(
            f"`threshold` decides between two classes, but the model has {len(labels):,}",
            "remove it, or use task=multilabel if several labels can apply at once",
        )
    _validate_threshold(options.threshold, output.score_type)
    return ClassificationOutput(labels=labels, **fields)


def _validate_threshold(threshold: float | None, score_type: ScoreType) -> None:
    if threshold is not None and score_type is ScoreType.SCORE:
        raise CellnetError(
            f"threshold={threshold:g} is a probability, but the model's scores are not probabilities",
            "use a model that ends in a sigmoid or a softmax",
        )


def _name_outputs(outputs: Sequence[OutputEvidence], names: Sequence[str] | None) -> Sequence[OutputEvidence]:
    """Apply the option `outputs` to a model that has several."""
    if names is None or len(outputs) == 1:
        return outputs
    _validate_name_count("outputs", names, len(outputs), "output")
    _validate_distinct("outputs", names, [get_output_name(name).casefold() for name in names])
    return [
        output._replace(name=name, targets=(name,) if output.size == 1 else ())
        for output, name in zip(outputs, names, strict=True)
    ]


def _name_values(output: OutputSpec, names: tuple[str, ...], has_labels: bool) -> OutputSpec:
    """Apply the option `outputs` to a model's only output."""
    if isinstance(output, ImageOutput):
        _validate_name_count("outputs", names, 1, "output image")
        return replace(output, name=names[0])
    if isinstance(output, ClassificationOutput):
        if len(names) != 1:
            message = f"`outputs` has {len(names):,} names, but a classifier predicts one class"
            raise CellnetError(message, "name the classes with `labels`, or use task=regression")
        return replace(output, targets=names)
    _validate_name_count("outputs", names, output.size, "output value")
    _validate_distinct("outputs", names, list(map(normalize_column_name, names)))
    if isinstance(output, MultilabelOutput) and not has_labels:
        output = replace(output, labels=names)
    return replace(output, targets=names)


def _validate_distinct(option: str, names: Sequence[str], keys: Sequence[str]) -> None:
    """Raise CellnetError if two `names` have the same lookup key."""
    names_by_key: dict[str, str] = {}
    for name, key in zip(names, keys, strict=True):
        if (other := names_by_key.setdefault(key, name)) != name:
            raise CellnetError(f"`{option}` has both `{other}` and `{name}`, which count as the same name")


def _restore_signature(declared: Signature, stored: Signature, has_labels: bool) -> Signature:
    """Return the signature under which an earlier release compiled this model.

    Labels come from the source, since they are part of the fingerprint and the workbook's copy may have been edited.
    """
    input_spec, output = declared.input, declared.output
    if stored.input.shape == input_spec.shape and not isinstance(input_spec, TabularInput):
        input_spec = replace(stored.input, value_range=input_spec.value_range)
    if stored.output.size != output.size:
        return declared
    restored = replace(stored.output, shape=output.shape, targets=output.targets)
    if isinstance(restored, LabeledOutput):
        labels = output.labels if isinstance(output, LabeledOutput) else create_index_labels(output.size)
        restored = replace(restored, labels=labels)
    elif has_labels:
        restored = output
    return Signature(input_spec, (restored,))
