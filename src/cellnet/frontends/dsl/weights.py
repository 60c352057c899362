"""Load a spec's weights: from its checkpoint, by training, from a file, or at random."""

from pathlib import Path

import numpy as np

from cellnet.data import loading
from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.frontends.dsl.spec import FileReference, Spec, Training
from cellnet.model.fingerprint import compute_training_fingerprint
from cellnet.nn.network import Network, Weights
from cellnet.nn.tabular import InverseScaler
from cellnet.training.checkpoints import Checkpoint, read_checkpoint, read_weights, write_checkpoint
from cellnet.training.trainer import TrainingPlan, train_network
from cellnet.utils.numbers import round_to_cell_precision
from cellnet.utils.reporting import ProgressCallback


def get_checkpoint_path(spec_path: Path) -> Path:
    return spec_path.with_suffix(".weights.npz")


def load_weights(spec: Spec, progress: ProgressCallback, may_train: bool, retrain: bool) -> Weights:
    """Return the weights of a spec that does not train in its workbook."""
    match spec.weight_source:
        case Training() as training:
            return _load_trained_weights(spec, training, progress, may_train, retrain)
        case FileReference(name, span):
            with span.annotate_errors():
                weights = read_weights(spec.path.parent / name, spec.network.layers, spec.inline_weights)
        case _:
            weights = spec.network.initialize_weights(np.random.default_rng(0))
    return weights | spec.inline_weights


def _load_trained_weights(
    spec: Spec, training: Training, progress: ProgressCallback, may_train: bool, retrain: bool
) -> Weights:
    """Return the checkpoint's weights. If it is missing or stale, train and write it first."""
    path, fingerprint = get_checkpoint_path(spec.path), compute_fingerprint(spec)
    checkpoint = read_checkpoint(path)
    if checkpoint and checkpoint.fingerprint == fingerprint and not retrain:
        return checkpoint.weights
    if not may_train:
        state = "was trained for an earlier version of the spec" if checkpoint else "is missing"
        raise CellnetError(f"{path} {state}", f"run `cellnet compile {spec.path}`")
    plan = create_training_plan(spec)
    with training.span.annotate_errors():
        weights = train_network(plan, training.config.learning_rates[0], progress)
    write_checkpoint(path, Checkpoint(weights, fingerprint))
    return weights


def run_all_rates(plan: TrainingPlan, training: Training) -> Weights:
    """Train at each learning rate, since no run in a workbook may diverge. Returns the weights of the first."""
    with training.span.annotate_errors():
        runs = [train_network(plan, rate) for rate in training.config.learning_rates]
    return runs[0]


def create_training_plan(spec: Spec, data: Dataset | None = None) -> TrainingPlan:
    """Return the run that the spec's `train` line describes, on `data` or else on the spec's training data."""
    training, network = spec.training, spec.network
    assert training
    data = data or load_training_data(spec)
    if training.in_workbook:
        targets = round_to_cell_precision(np.asarray(data.targets))
        data = data._replace(inputs=round_to_cell_precision(data.inputs), targets=targets)
        plan = TrainingPlan(network, training.config, data, spec.inline_weights)
        plan.initial_weights = {name: round_to_cell_precision(array) for name, array in plan.initial_weights.items()}
        return plan
    validation_data = spec.splits.validation if spec.splits else None
    if isinstance(scaler := network.layers[-1], InverseScaler) and validation_data:
        network = Network(network.name, network.layers[:-1], network.signature)
        data, validation_data = _standardize_targets(data, scaler), _standardize_targets(validation_data, scaler)
    with training.span.annotate_errors():
        return TrainingPlan(network, training.config, data, spec.inline_weights, validation_data)


def _standardize_targets(data: Dataset, scaler: InverseScaler) -> Dataset:
    return data._replace(targets=(np.asarray(data.targets) - scaler.mean) / scaler.std)


def compute_fingerprint(spec: Spec) -> str:
    """Return the fingerprint of the spec's training run. Stored weights files depend on the array keys."""
    training, arrays, dataset_keys = spec.training, dict(spec.inline_weights), []
    assert training
    if training.data and loading.is_mnist(training.data.name):  # identified by name, so that no download is needed
        dataset_keys = [training.data.name.lower(), str(loading.find_digit_classes(spec.network))]
    else:
        data = load_training_data(spec)
        arrays |= {"inputs": data.inputs, "targets": np.asarray(data.targets)}
    if spec.splits:
        arrays |= {"held out": spec.splits.validation.inputs, "answers": np.asarray(spec.splits.validation.targets)}
    return compute_training_fingerprint(spec.network, training.config, arrays, dataset_keys)


def load_training_data(spec: Spec) -> Dataset:
    if spec.training and (reference := spec.training.data):
        with reference.span.annotate_errors():
            return loading.load_training_data(reference.name, spec.path.parent, spec.network)
    data = spec.splits.train if spec.splits else spec.samples
    assert data
    return data
