"""The training loop. All randomness derives from the seed."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Tensor, variable
from cellnet.nn.network import OUTPUT, Network, Weights
from cellnet.nn.parameter_keys import get_parameter_name
from cellnet.nn.shapes import find_channel_axis
from cellnet.nn.signature import TabularInput
from cellnet.training.config import TrainingConfig
from cellnet.training.early_stopping import EarlyStopping
from cellnet.training.losses import LOSSES
from cellnet.training.metrics import has_accuracy
from cellnet.training.step import TrainingStep
from cellnet.utils.reporting import ProgressCallback, ignore_progress

_MIN_DEFAULT_EPOCHS, _MIN_DEFAULT_STEPS = 20, 4000
_DIVERGENCE_THRESHOLD = 1e100
_VALIDATION_BATCH_SIZE = 256


class StepResult(NamedTuple):
    epoch: int
    sample_indices: np.ndarray
    losses: np.ndarray  # (samples, 1), before the update
    outputs: np.ndarray  # (samples, *output shape), before the update
    weights: Weights  # after the update


class TrainingPlan:
    """All that determines a training run apart from its learning rate: data, initial weights and sample order."""

    def __init__(
        self,
        network: Network,
        config: TrainingConfig,
        data: Dataset,
        inline_weights: Weights,
        validation_data: Dataset | None = None,
    ) -> None:
        """`inline_weights` replace random initial weights. By default, `validation_data` is split off from `data`."""
        self.network, self.config = network, config
        if config.validation_fraction and validation_data is None:
            data, validation_data = self._split_dataset(data)
        self.data = data
        self.validation_data = validation_data if config.validation_fraction else None
        self.sample_count = len(data.inputs)
        self.batch_size = min(config.batch_size, self.sample_count)
        self.steps_per_epoch = math.ceil(self.sample_count / self.batch_size)
        self.epoch_count = config.epochs or max(
            _MIN_DEFAULT_EPOCHS, math.ceil(_MIN_DEFAULT_STEPS / self.steps_per_epoch)
        )
        self.step_count = self.epoch_count * self.steps_per_epoch
        self.initial_weights = self._initialize_weights() | inline_weights
        self._get_loss_function = cache(self._build_loss_function)

    @property
    def reports_accuracy(self) -> bool:
        """Whether the metric of an epoch is its accuracy. Otherwise it is the mean absolute error."""
        assert self.data.targets is not None
        return has_accuracy(self.network.signature.output, self.data.targets)

    def iterate_batches(self) -> Iterator[tuple[int, np.ndarray]]:
        """For each step, yield its epoch (from 1) and the indices of its samples."""
        rng = self._create_rng("order")
        for epoch in range(1, self.epoch_count + 1):
            order = rng.permutation(self.sample_count) if self.config.shuffle else np.arange(self.sample_count)
            for start in range(0, self.sample_count, self.batch_size):
                yield epoch, order[start : start + self.batch_size]

    def build_step(self, batch_size: int) -> TrainingStep:
        return TrainingStep(self.network, self.config, batch_size, self.step_count)

    def run_steps(self, learning_rate: float) -> Iterator[StepResult]:
        """Train from the initial weights, and yield the result of each step."""
        features, targets, rng = self.data.inputs, self.data.targets, self._create_rng("dropout")
        assert targets is not None
        feature_layer = _find_precomputed_layer(self.network)
        if feature_layer is not None:
            (features,) = self.network.evaluate_stages(self.initial_weights, features, [(feature_layer, OUTPUT)])

        @cache
        def compile_step(batch_size: int) -> tuple[Function, dict[Tensor, float]]:
            step = self.build_step(batch_size)
            inputs = step.inputs if feature_layer is None else step.trace[feature_layer].output
            arguments = [inputs, step.targets, step.base_rate, step.number, *step.dropout_masks, *step.state.values()]
            results = [step.losses, step.trace[-1].output, *step.next_state.values()]
            return Function(arguments, results), step.dropout_masks

        parameter_keys = list(self.network.parameter_shapes)
        state = [
            np.zeros(tensor.shape) if state_name else self.initial_weights[key]
            for (key, state_name), tensor in self.build_step(1).state.items()
        ]
        for step_number, (epoch, indices) in enumerate(self.iterate_batches(), 1):
            run_step, dropout_masks = compile_step(len(indices))
            masks = [(rng.random(mask.shape, np.float32) >= rate) / (1 - rate) for mask, rate in dropout_masks.items()]
            batch = features[indices]
            if self.config.max_shift:
                batch = _shift_images(batch, self.config.max_shift, rng)
            losses, outputs, *state = run_step(batch, targets[indices], learning_rate, step_number, *masks, *state)
            weights = dict(zip(parameter_keys, state[len(state) - len(parameter_keys) :], strict=True))
            yield StepResult(epoch, indices, losses, outputs, weights)

    def compute_validation_loss(self, weights: Weights) -> float:
        """Return the mean loss over the validation data."""
        assert self.validation_data and self.validation_data.targets is not None
        inputs, targets = self.validation_data.inputs, self.validation_data.targets
        parameters = [weights[key] for key in self.network.parameter_shapes]
        total_loss = 0.0
        for start in range(0, len(inputs), _VALIDATION_BATCH_SIZE):
            batch = slice(start, start + _VALIDATION_BATCH_SIZE)
            (losses,) = self._get_loss_function(len(inputs[batch]))(inputs[batch], targets[batch], *parameters)
            total_loss += losses.sum()
        return total_loss / len(inputs)

    def _create_rng(self, stream_name: str) -> np.random.Generator:
        """Return an independent random stream. Training results depend on `stream_name`."""
        return np.random.default_rng([self.config.seed, *stream_name.encode()])

    def _split_dataset(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """Return (training data, validation data)."""
        order = self._create_rng("parts").permutation(len(data.inputs))
        validation_count = round(self.config.validation_fraction * len(order))
        if not validation_count:
            raise CellnetError("there are too few samples for a validation set", "remove `validation`")
        return data.select_samples(order[validation_count:]), data.select_samples(order[:validation_count])

    def _initialize_weights(self) -> Weights:
        rng, uniform_weights = self._create_rng("weights"), {}
        for key, shape in self.network.parameter_shapes.items():
            if self.config.init_range and get_parameter_name(key) in ("weights", "bias"):
                uniform_weights[key] = rng.uniform(*self.config.init_range, shape)
        return self.network.initialize_weights(rng) | uniform_weights

    def _build_loss_function(self, batch_size: int) -> Function:
        network, parameters = self.network, self.network.create_parameter_variables()
        inputs = variable("inputs", (batch_size, *network.input.input_shape))
        targets = variable("targets", (batch_size, network.output_size))
        losses = LOSSES[self.config.loss](network.trace_layers(inputs, parameters)[network.last_compute_index], targets)
        return Function([inputs, targets, *parameters.values()], [losses])


def _find_precomputed_layer(network: Network) -> int | None:
    """Return the index of the last preprocessing layer that is worth evaluating once. Scaling is faster per batch."""
    first, second, *_ = network.layers
    if second.IS_PREPROCESSING and not any(first.name in layer.sources for layer in network.layers):
        return 1
    return 0 if isinstance(network.signature.input, TabularInput) else None


def _shift_images(images: np.ndarray, max_shift: int, rng: np.random.Generator) -> np.ndarray:
    """Translate each image by a random integer offset of up to `max_shift` pixels, with edge padding."""
    row_axis = 2 if find_channel_axis(images.shape[1:]) == 0 else 1
    for axis in row_axis, row_axis + 1:
        length = images.shape[axis]
        offsets = rng.integers(-max_shift, max_shift + 1, (len(images), 1))
        source_indices = np.clip(np.arange(length) + offsets, 0, length - 1)
        other_axes = tuple(other for other in range(1, images.ndim) if other != axis)
        images = np.take_along_axis(images, np.expand_dims(source_indices, other_axes), axis)
    return images


def train_network(plan: TrainingPlan, learning_rate: float, progress: ProgressCallback = ignore_progress) -> Weights:
    """Return the final weights or, with validation data, those of the epoch with the lowest validation loss."""
    targets = plan.data.targets
    assert targets is not None
    stopping = EarlyStopping(plan.config.patience, plan.steps_per_epoch, targets) if plan.validation_data else None
    total_loss = squared_error = 0.0
    best_result = None
    for step_number, result in enumerate(plan.run_steps(learning_rate), 1):
        total_loss += float(result.losses.sum())
        if stopping:
            residuals = result.outputs.ravel() - targets[result.sample_indices].ravel()
            squared_error += float(np.vdot(residuals, residuals))
        if step_number % plan.steps_per_epoch:
            continue
        _check_divergence(result, total_loss, learning_rate)
        message = f"loss {total_loss / plan.sample_count:.4f}"
        if stopping:
            validation_loss = plan.compute_validation_loss(result.weights)
            stopping.record_epoch(validation_loss, squared_error)
            message += f", held out {validation_loss:.4f}"
            if stopping.best_epoch == result.epoch:
                best_result = result
            if best_result and stopping.should_stop:
                progress(plan.epoch_count, plan.epoch_count, f"stopped early; epoch {best_result.epoch} did best")
                break
        progress(result.epoch, plan.epoch_count, message)
        total_loss = squared_error = 0.0
    return (best_result or result).weights


def _check_divergence(result: StepResult, epoch_loss: float, learning_rate: float) -> None:
    magnitudes = [epoch_loss, *(abs(array).max() for array in result.weights.values())]
    if not all(magnitude < _DIVERGENCE_THRESHOLD for magnitude in magnitudes):  # NaN fails the comparison too
        raise CellnetError(
            f"training diverged in epoch {result.epoch}: the loss or the weights grew without bound",
            f"try a smaller rate than {learning_rate:g}, or scale the input with range=",
        )
