"""The frontend for specs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import shorten

import numpy as np

from cellnet.data import loading
from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.frontends.declaration import declare_network
from cellnet.frontends.dsl import weights
from cellnet.frontends.dsl.checker import check_statements
from cellnet.frontends.dsl.diagnostics import SourceText
from cellnet.frontends.dsl.resolver import resolve_resources
from cellnet.frontends.dsl.samples import assume_classes, has_class_targets
from cellnet.frontends.dsl.spec import FileReference, ResolvedModel, Spec, TableData, Training
from cellnet.frontends.dsl.statements import validate_statements
from cellnet.frontends.dsl.syntax import parse_statements
from cellnet.frontends.options import LoadRequest, Task
from cellnet.model.model import Model, Origin
from cellnet.nn.labels import find_near_duplicates
from cellnet.nn.tabular import TabularInputLayer
from cellnet.utils import files

MAX_SPEC_BYTES = 2**22
_HINTS_BY_SUFFIXES = {
    (".xlsx", ".xls", ".ods", ".csv"): "a spec can train on a table; `cellnet new penguins` shows how",
    (".npz", ".safetensors"): "describe the layers in a spec, and name this file on its `weights` line",
    (".pt", ".pth", ".pkl", ".joblib"): "load it in Python, and pass the model to cellnet.compile",
    (".h5", ".keras"): "export it as ONNX",
}


def open_model(request: LoadRequest) -> Model:
    path = request.path
    for suffixes, hint in _HINTS_BY_SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            raise CellnetError(f"{path} is not a spec", hint)
    if path.is_file() and path.stat().st_size > MAX_SPEC_BYTES:
        hint = 'keep weights in a file: weights "w.npz"'
        raise CellnetError(f"{path} is larger than {MAX_SPEC_BYTES >> 20} MiB", hint)
    return create_model(parse_spec(files.read_text(path), path, request), request)


def parse_spec(text: str, path: Path, request: LoadRequest | None = None) -> Spec:
    """Parse and check `text`. The files of its `table` or `model` line are read, relative to `path`."""
    source = SourceText(str(path), text.replace("\r\n", "\n").replace("\r", "\n"))
    statements = parse_statements(source)
    validate_statements(statements)
    return check_statements(source, statements, path, resolve_resources(statements, request or LoadRequest(path)))


def create_model(spec: Spec, request: LoadRequest | None = None) -> Model:
    """Return the spec's model, before `load_weights`.

    The options change only the signature. Data is read by the spec's own labels, so no option causes retraining.
    """
    if request and request.options.columns is not None and spec.splits:
        raise CellnetError("`columns` cannot rename the columns of a spec's `table`", "rename them in the file")
    spec, test_data = _load_test_data(spec)
    network = declare_network(spec.network.name, spec.network.layers, spec.evidence, request)
    model = Model(
        network=network,
        weights={name: np.zeros(shape) for name, shape in network.parameter_shapes.items()},
        weight_loader=partial(weights.load_weights, spec),
        origin=Origin.GIVEN,
        language=spec.language,
        source_path=spec.path,
        source_text=spec.source_text,
        test_data=test_data,
    )
    match spec.weight_source:
        case Training() as training:
            model = _attach_training(model, spec, training)
        case ResolvedModel() as imported:
            model = replace(model, origin=Origin.IMPORTED, weights=spec.inline_weights, weight_loader=None)
            model = imported.attach_source(model)
        case None if spec.inline_weights.keys() != network.parameter_shapes.keys():
            warning = "the network is untrained, so its weights are random; add a `train` or `weights` line"
            model = replace(model, origin=Origin.UNTRAINED, warnings=(warning,))
    return _attach_table(model, spec.data) if isinstance(spec.data, TableData) else model


def _load_test_data(spec: Spec) -> tuple[Spec, Dataset | None]:
    """Return the spec, as a classifier if its training file has one class for each sample, and its test data."""
    if spec.splits:
        return spec, spec.splits.test if len(spec.splits.test.inputs) else spec.splits.train
    reference = spec.training.data if spec.training else None
    if not isinstance(reference, FileReference):
        return spec, spec.samples
    classifier = assume_classes(spec.network)
    with reference.span.annotate_errors():
        data = loading.load_test_data(reference.name, spec.path.parent, classifier)
    if classifier is not spec.network and has_class_targets(data):
        spec = replace(spec, network=classifier, evidence=spec.evidence.replace_first_output(task=Task.CLASSIFICATION))
    return spec, data


def _attach_training(model: Model, spec: Spec, training: Training) -> Model:
    model = replace(
        model,
        origin=Origin.TRAINED,
        annotate_training_errors=training.span.annotate_errors,
        has_private_data=training.data is not None and not loading.is_mnist(training.data.name),
        sample_count=training.sample_count,
    )
    if not training.in_workbook:
        return model
    plan = weights.create_training_plan(replace(spec, network=model.network), weights.load_training_data(spec))
    return replace(
        model,
        origin=Origin.WORKBOOK,
        training_plan=plan,
        source_digest=weights.compute_fingerprint(spec),
        weight_loader=lambda *_: weights.run_all_rates(plan, training),
        test_data=plan.data,
    )


def _attach_table(model: Model, table: TableData) -> Model:
    layer = model.network.input
    assert isinstance(layer, TabularInputLayer)
    descriptions, warnings = [], list(model.warnings)
    for column in layer.columns:
        descriptions.append(
            f"{column.name} ({len(column.categories)} categories)" if column.categories else column.name
        )
        if pair := find_near_duplicates(column.categories):
            warnings.append(f"`{column.name}` holds both `{pair[0]}` and `{pair[1]}`, which are kept apart")
    targets = ", ".join(model.network.signature.output.targets)
    notes = [f"predicting {targets} from {shorten(', '.join(descriptions), 400)}"]
    if table.splits.skipped_row_count:
        notes.append(f"{table.splits.skipped_row_count:,} rows have no target, and are left out")
    return replace(
        model,
        splits=table.splits,
        category_counts=table.category_counts,
        allowed_identifiers=table.allowed_identifiers,
        warnings=tuple(warnings),
        notes=tuple(notes),
    )
