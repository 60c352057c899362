"""A signature as the JSON object that the manifest stores. Stored workbooks depend on these keys."""

from collections.abc import Mapping
from typing import Any

from cellnet.nn.labels import to_label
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

_INPUT_TYPES = {cls.KIND: cls for cls in (VectorInput, SequenceInput, ImageInput, TabularInput)}
_OUTPUT_TYPES = {cls.KIND: cls for cls in (RegressionOutput, ImageOutput, ClassificationOutput, MultilabelOutput)}


def serialize_signature(signature: Signature) -> dict[str, Any]:
    return {"inputs": [_serialize_input(signature.input)], "outputs": list(map(_serialize_output, signature.outputs))}


def parse_signature(fields: Mapping[str, Any]) -> Signature:
    """Raise ValueError, LookupError or TypeError if `fields` is not a serialized signature."""
    (input_fields,) = fields["inputs"]
    first_output, *further_outputs = map(_parse_output, fields["outputs"])
    return Signature(_parse_input(input_fields), (first_output, *further_outputs))


def _serialize_input(spec: InputSpec) -> dict[str, Any]:
    fields = {
        "kind": spec.KIND,
        "shape": spec.shape,
        "range": spec.value_range,
        "mnist": spec.is_mnist,
        "unstated": spec.unstated_scaling,
    }
    if isinstance(spec, VectorInput | TabularInput):
        fields["columns"] = spec.columns
    if isinstance(spec, ImageInput):
        fields["polarity"] = spec.polarity.value
    return fields


def _parse_input(fields: Mapping[str, Any]) -> InputSpec:
    arguments: dict[str, Any] = {
        "shape": tuple(map(int, fields["shape"])),
        "value_range": fields["range"] and (float(fields["range"][0]), float(fields["range"][1])),
        "is_mnist": bool(fields["mnist"]),
        "unstated_scaling": tuple(map(str, fields["unstated"])),
    }
    if "columns" in fields:
        arguments["columns"] = tuple(map(str, fields["columns"]))
    if "polarity" in fields:
        arguments["polarity"] = Polarity(fields["polarity"])
    return _INPUT_TYPES[fields["kind"]](**arguments)


def _serialize_output(spec: OutputSpec) -> dict[str, Any]:
    fields: dict[str, Any] = {"kind": spec.KIND, "name": spec.name, "shape": spec.shape, "targets": spec.targets}
    if isinstance(spec, LabeledOutput):
        fields |= {"labels": spec.labels, "scores": spec.score_type.value, "threshold": spec.threshold}
    return fields


def _parse_output(fields: Mapping[str, Any]) -> OutputSpec:
    arguments: dict[str, Any] = {
        "name": str(fields["name"]),
        "shape": tuple(map(int, fields["shape"])),
        "targets": tuple(map(str, fields["targets"])),
    }
    if "labels" in fields:
        arguments["labels"] = tuple(map(to_label, fields["labels"]))
        arguments["score_type"] = ScoreType(fields["scores"])
        arguments["threshold"] = None if fields["threshold"] is None else float(fields["threshold"])
    return _OUTPUT_TYPES[fields["kind"]](**arguments)
