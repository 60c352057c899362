"""Convert an ONNX file to layers, weights and evidence for the signature."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from cellnet.errors import CellnetError
from cellnet.frontends.declaration import Evidence, OutputEvidence
from cellnet.frontends.onnx import loader, outputs
from cellnet.frontends.onnx.batch_axis import SampleTrace, trace_one_sample
from cellnet.frontends.onnx.evidence import has_image_input, is_cut_at_one_half, probe_output_range
from cellnet.frontends.onnx.fusion import FusedNetwork, fuse_operations
from cellnet.frontends.onnx.nodes import describe_node
from cellnet.frontends.onnx.outputs import GraphOutput
from cellnet.frontends.onnx.runtime import Runner
from cellnet.frontends.options import LoadRequest, Options, Task
from cellnet.ir.tensor import Shape
from cellnet.nn.base import Layer
from cellnet.nn.labels import Label
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network, Weights
from cellnet.nn.shapes import squeeze_shape
from cellnet.nn.signature import ScoreType

MAX_FURTHER_OUTPUTS = 100
_FLOAT32_TOLERANCE, _FLOAT16_TOLERANCE = 1e-4, 1e-2


class ImportedModel(NamedTuple):
    input_shape: Shape
    layers: list[Layer]  # after the input layer
    weights: Weights
    evidence: Evidence
    digest: str  # of the file
    warnings: list[str]
    runner: Runner  # for the compiled outputs
    label_runner: Runner  # for the outputs that may be the model's own prediction

    @property
    def tolerance(self) -> float:
        """The rounding error of onnxruntime, relative to the largest value of an output."""
        graph = self.runner.model.graph
        element_types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        return _FLOAT16_TOLERANCE if onnx.TensorProto.FLOAT16 in element_types else _FLOAT32_TOLERANCE

    def compute_outputs(self, samples: np.ndarray, network: Network | None = None) -> list[np.ndarray]:
        """Run onnxruntime on scaled `samples`. Returns an array of shape (samples, size) for each output.

        The activations that a spec has appended to `network` are applied to the first output.
        """
        first, *further = self.runner.compute_outputs(samples, [output.size for output in self.evidence.outputs])
        if network and (activations := network.layers[1 + len(self.layers) :]):
            first = Network("", (InputLayer("input", first.shape[1:]), *activations)).predict({}, first)
        return [first, *further]

    def describe_output(self, index: int) -> str:
        """Return the node that produces an output, as error messages name it."""
        graph = self.runner.model.graph
        name = graph.output[index].name
        return next((describe_node(node) for node in graph.node if name in node.output), f"`{name}`")


class _Conversion(NamedTuple):
    outputs: list[GraphOutput]
    sample: SampleTrace
    network: FusedNetwork
    runner: Runner


def import_model(path: Path, input_shape: Shape | None, request: LoadRequest) -> ImportedModel:
    """Import the model at `path`, or in `request.content`. `input_shape` is required only for dynamic axes."""
    content = loader.read_model_bytes(path) if request.content is None else request.content
    model = loader.parse_model(path, content)
    with loader.translate_errors(f"{path} is not a valid ONNX model"):
        labels = outputs.find_class_labels(model.graph)
        first, *others = outputs.list_outputs(model.graph, bool(labels) or _needs_scores(request.options))
    conversion = _convert_outputs(model, path, input_shape, [first])
    warnings = []
    if omitted := others[MAX_FURTHER_OUTPUTS:]:
        warnings.append(
            f"{path} has more than {MAX_FURTHER_OUTPUTS} further outputs; the workbook omits {len(omitted):,}"
        )
        del others[MAX_FURTHER_OUTPUTS:]
    # The ArgMax of a vector of scores is the prediction. That of a grid, such as a mask, is a further output.
    is_vector = len(squeeze_shape(conversion.sample.trace.outputs[0].shape)) <= 1
    same_head = [output for output in others if is_vector and outputs.has_same_head(model.graph, first, output)]
    label_outputs = [output for output in same_head if output.is_class]
    further = [output for output in others if output not in label_outputs]
    if further and request.signature is None:  # workbooks from before signatures have only the first output
        conversion = _add_further_outputs(model, input_shape, conversion, further, warnings)
    candidates = [output for output in others if outputs.is_label_candidate(model.graph, first, output)]
    return ImportedModel(
        input_shape=conversion.sample.input_shape,
        layers=conversion.network.layers,
        weights=conversion.network.weights,
        evidence=_collect_evidence(conversion, labels, same_head),
        digest=hashlib.sha256(content).hexdigest(),
        warnings=warnings,
        runner=conversion.runner,
        label_runner=conversion.runner._replace(model=outputs.extract_submodel(model, candidates)),
    )


def _needs_scores(options: Options) -> bool:
    """Whether `options` need a score for each class. The index of one of two labels serves as a score itself."""
    return options.task is Task.CLASSIFICATION or options.threshold is not None or len(options.labels or ()) > 2


def _convert_outputs(
    model: onnx.ModelProto, path: Path, input_shape: Shape | None, selected: list[GraphOutput]
) -> _Conversion:
    submodel = outputs.extract_submodel(model, selected)
    sample = trace_one_sample(loader.normalize_model(submodel, path), path, input_shape)
    network = fuse_operations(sample.trace, sample.input_shape, path)
    return _Conversion(selected, sample, network, Runner(submodel, path, sample.inputs, sample.batch_size))


def _add_further_outputs(
    model: onnx.ModelProto,
    input_shape: Shape | None,
    base: _Conversion,
    further: list[GraphOutput],
    warnings: list[str],
) -> _Conversion:
    """Return `base` with those of `further` that can be compiled, and append to `warnings` for each other one."""
    path = base.runner.path
    try:
        conversion = _convert_outputs(model, path, input_shape, [*base.outputs, *further])
        if conversion.sample.batch_size != base.sample.batch_size:
            raise CellnetError("it is not computed separately for each sample of the batch")
        if (error := conversion.runner.find_load_error()) and not base.runner.find_load_error():
            raise error
    except CellnetError as error:
        if len(further) == 1:
            warnings.append(f"the workbook omits the output `{further[0].name}` of {path}: {error.message}")
            return base
        for output in further:
            base = _add_further_outputs(model, input_shape, base, [output], warnings)
        return base
    return conversion


def _collect_evidence(
    conversion: _Conversion, labels: tuple[Label, ...] | None, same_head: Sequence[GraphOutput]
) -> Evidence:
    """`same_head` are the outputs that are functions of the same logits as the first one."""
    trace = conversion.sample.trace
    names = ["output", *outputs.make_unique_names([output.name for output in conversion.outputs[1:]])]
    evidence = [
        OutputEvidence(squeeze_shape(tensor.shape) or (1,), *probe_output_range(trace, tensor), name=name)
        for name, tensor in zip(names, trace.outputs, strict=True)
    ]
    size = trace.outputs[0].size
    softmax_outputs = [output for output, item in zip(conversion.outputs, evidence, strict=True) if item.is_softmax]
    is_classifier = size > 1 and any(output.is_class or output in softmax_outputs for output in same_head)
    first = evidence[0]._replace(
        shape=conversion.network.layers[-1].output_shape,
        labels=labels if labels and len(labels) == max(size, 2) else None,
        task=Task.CLASSIFICATION if is_classifier else None,
    )
    if first.score_type is ScoreType.LOGIT and is_cut_at_one_half(trace):
        first = first._replace(score_type=ScoreType.SCORE)
    return Evidence(
        (first, *evidence[1:]),
        is_image=has_image_input(conversion.sample),
        is_imported=True,
        output_layers=conversion.network.output_layers,
    )
