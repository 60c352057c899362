"""Fingerprints of models and of training runs. Workbooks and weights files store them, so they must not change."""

from collections.abc import Mapping, Sequence

import numpy as np

from cellnet.nn.labels import format_label
from cellnet.nn.network import Network, Weights
from cellnet.nn.signature import LabeledOutput
from cellnet.training.checkpoints import compute_digest
from cellnet.training.config import TrainingConfig


def compute_model_fingerprint(network: Network, weights: Weights, source_digest: str | None) -> str:
    """Return a digest of the labels, layers and weights, and of `source_digest` if there is one."""
    keys = [layer.fingerprint_key for layer in network.layers]
    if source_digest:
        keys.append(source_digest)
    return compute_digest(weights, _serialize_labels(network), *keys)


def compute_plan_fingerprint(network: Network, training_fingerprint: str) -> str:
    """Return the fingerprint of a workbook that trains itself, whose weights follow from its training run."""
    return compute_digest({}, _serialize_labels(network), training_fingerprint)


def compute_training_fingerprint(
    network: Network, config: TrainingConfig, arrays: Mapping[str, np.ndarray], dataset_keys: Sequence[str]
) -> str:
    """Return a digest of a training run. `arrays` are its initial weights and data; `dataset_keys` name public data."""
    layer_keys = [layer.fingerprint_key for layer in network.layers]
    return compute_digest(dict(arrays), *layer_keys, *_serialize_config(config), *dataset_keys)


def _serialize_labels(network: Network) -> str:
    output = network.signature.output
    return " ".join(map(format_label, output.labels)) if isinstance(output, LabeledOutput) else ""


def _serialize_config(config: TrainingConfig) -> list[str]:
    """Return `key=value` entries. Stored weights files depend on these keys and on their order."""
    entries = {
        "epochs": config.epochs,
        "batch": config.batch_size,
        "optimizer": config.optimizer,
        "rates": config.learning_rates,
        "schedule": config.schedule,
        "loss": config.loss,
        "momentum": config.momentum,
        "weight_decay": config.weight_decay,
        "dropout": config.dropout,
        "input_dropout": config.input_dropout,
        "init": config.init_range,
        "shuffle": config.shuffle,
        "seed": config.seed,
    }
    # These count only if they are set, so that weights files without them stay valid.
    optional = {"shift": config.max_shift, "validation": config.validation_fraction, "patience": config.patience}
    entries |= {key: value for key, value in optional.items() if value}
    return [f"{key}={value}" for key, value in entries.items()]
