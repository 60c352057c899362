"""Check a spec's statements and assemble its network. The checker does no I/O: `resolver` has read the files."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from cellnet.frontends.declaration import Evidence, OutputEvidence, declare_network, validate_label_count
from cellnet.frontends.dsl import inputs, readers
from cellnet.frontends.dsl.diagnostics import SourceText, Span
from cellnet.frontends.dsl.layers import LayerStack
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.redaction import redact_statements
from cellnet.frontends.dsl.samples import assume_classes, has_class_targets, is_drawn, parse_samples
from cellnet.frontends.dsl.spec import FileReference, ResolvedModel, Spec, Training
from cellnet.frontends.dsl.statements import find_statement
from cellnet.frontends.dsl.syntax import Statement, Value, ValueKind
from cellnet.frontends.dsl.table import ResolvedTable
from cellnet.frontends.dsl.training import parse_training
from cellnet.frontends.options import MAX_NAME_LENGTH, Task, expand_label_range
from cellnet.model.model import LANGUAGES
from cellnet.nn.labels import Label, format_label
from cellnet.nn.limits import MAX_WIDTH
from cellnet.nn.network import Network
from cellnet.nn.signature import ScoreType

type Resource = ResolvedModel | ResolvedTable | None


def check_statements(source: SourceText, statements: Sequence[Statement], path: Path, resource: Resource) -> Spec:
    """Return the spec that `statements` describe, or raise SpecError. `resource` is from `resolve_resources`."""
    name, language = _parse_header(find_statement(statements, "network"), path)
    stack = _build_layers(source, statements, resource)
    network = Network(name, tuple(stack.layers))
    evidence = _collect_evidence(network, statements, resource)
    _check_layers_are_used(stack, evidence.output_layers)
    if isinstance(resource, ResolvedTable):
        resource.check_output(network)
        stack.layers += resource.output_layers
    network = declare_network(name, stack.layers, evidence)

    samples = None
    if sample_statements := [statement for statement in statements if statement.name == "sample"]:
        samples = parse_samples(sample_statements, assume_classes(network), path.name)
        evidence = evidence._replace(is_drawn=any(map(is_drawn, sample_statements)))
        if assume_classes(network) is not network and has_class_targets(samples):
            evidence = evidence.replace_first_output(task=Task.CLASSIFICATION)

    weight_source: Training | FileReference | ResolvedModel | None = None
    if isinstance(resource, ResolvedModel):
        weight_source = resource
    elif statement := find_statement(statements, "weights"):
        (file_name,) = Arguments(statement, 'weights "net.npz"', 1, 1).values
        weight_source = readers.parse_file_reference(file_name)
    elif statement := find_statement(statements, "train"):
        weight_source = training = parse_training(statement, network, stack.spans, has_samples=samples is not None)
        evidence = evidence._replace(data_name=training.data.name if training.data else None)
    return Spec(
        path=path,
        source_text=redact_statements(statements),
        language=language,
        network=declare_network(name, network.layers, evidence),
        evidence=evidence,
        inline_weights=stack.inline_weights,
        weight_source=weight_source,
        data=resource.split_data(network) if isinstance(resource, ResolvedTable) else samples,
    )


def _parse_header(statement: Statement | None, path: Path) -> tuple[str, str]:
    """Return the name and the language of a `network` line, or their defaults."""
    if statement is None:
        return path.stem, "en"
    options = {"language": readers.create_choice_parser("language", LANGUAGES)}
    arguments = Arguments(statement, "network digits", 1, 1, options)
    return _parse_name(arguments.values[0]), arguments.get_option("language", "en")


def _build_layers(source: SourceText, statements: Sequence[Statement], resource: Resource) -> LayerStack:
    stack = LayerStack()
    for statement in statements:
        if statement.name in stack.handlers:
            stack.handlers[statement.name](statement)
        elif statement.name == "input" and resource is None:
            stack.append_layer(inputs.parse_input_layer(statement), statement.span)
        elif statement.name == "table" and isinstance(resource, ResolvedTable):
            stack.append_layer(resource.input_layer, statement.span)
        elif statement.name == "model" and isinstance(resource, ResolvedModel):
            input_statement = find_statement(statements, "input") or statement._replace(values=[], options=[])
            stack.layers += [inputs.parse_input_layer(input_statement, resource.input_shape), *resource.layers]
            stack.spans += [statement.span] * len(stack.layers)
            stack.inline_weights |= resource.weights
    if not stack.layers:
        hint = "a network starts with a line such as `input 4`"
        raise Span(source, 0, 0).build_error("this spec has no `input`", hint)
    if all(layer.IS_PREPROCESSING for layer in stack.layers):
        hint = "add a line such as `dense 10 softmax`"
        raise stack.spans[-1].build_error("the network ends here, without an output", hint)
    return stack


def _collect_evidence(network: Network, statements: Sequence[Statement], resource: Resource) -> Evidence:
    """Return what the layers, the `labels` line and the resource show about the input and the outputs."""
    activation = network.output_activation
    is_probability = activation.bounds == (0, 1)
    score_type = ScoreType.PROBABILITY if is_probability else ScoreType.SCORE
    output = OutputEvidence(network.output_shape, score_type, is_softmax=activation.name == "softmax")
    evidence = Evidence((output,), is_image=len(network.input.input_shape) > 1)
    if isinstance(resource, ResolvedTable):
        targets = resource.targets
        task = Task.CLASSIFICATION if targets.labels else Task.REGRESSION
        return evidence.replace_first_output(labels=targets.labels, targets=targets.names, task=task)
    if isinstance(resource, ResolvedModel):
        evidence = resource.evidence.replace_first_output(shape=output.shape)
        has_own_activation = len(network.layers) > 1 + len(resource.layers) and activation.name != "linear"
        if has_own_activation:
            score_type = ScoreType.PROBABILITY if is_probability else ScoreType.LOGIT
            evidence = evidence.replace_first_output(score_type=score_type, is_softmax=output.is_softmax)
    if statement := find_statement(statements, "labels"):
        return evidence.replace_first_output(labels=_parse_labels(statement, output.size))
    return evidence


def _check_layers_are_used(stack: LayerStack, output_layers: Sequence[str]) -> None:
    used_names = {name for previous, layer in pairwise(stack.layers) for name in layer.sources or [previous.name]}
    for layer, span in zip(stack.layers[:-1], stack.spans, strict=False):
        if layer.name not in used_names and layer.name not in output_layers:
            raise span.build_error(f"nothing reads `{layer.name}`", "join it with `add` or `concat`, or remove it")


def _parse_labels(statement: Statement, output_size: int) -> tuple[Label, ...]:
    values = Arguments(statement, "labels cat dog", 1, math.inf).values
    labels: dict[str, Label] = {}
    for value in readers.flatten_values(values):
        for label in _expand_label(value):
            if format_label(label) in labels:
                raise value.span.build_error(f"the label `{format_label(label)}` is given twice")
            if len(labels) == MAX_WIDTH:
                raise value.span.build_error(f"there can be at most {MAX_WIDTH:,} labels")
            labels[format_label(label)] = label
    with values[0].span.extend_to(values[-1].span).annotate_errors():
        validate_label_count(len(labels), output_size)
    return tuple(labels.values())


def _expand_label(value: Value) -> list[Label]:
    if value.kind is ValueKind.RANGE:
        interval = readers.parse_interval(value)
        with value.span.annotate_errors():
            return expand_label_range(*interval)
    if value.kind is ValueKind.NUMBER and format_label(readers.parse_number(value)) == value.text:  # 007 stays text
        return [readers.parse_number(value)]
    return [_parse_name(value)]


def _parse_name(value: Value) -> str:
    if len(text := readers.parse_text(value)) > MAX_NAME_LENGTH:
        raise value.span.build_error(f"a name has at most {MAX_NAME_LENGTH} characters")
    return text
