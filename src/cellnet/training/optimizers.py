"""Optimizers, as graph code for one parameter."""

from collections.abc import Callable
from typing import NamedTuple

from cellnet.ir.tensor import Tensor, sqrt
from cellnet.nn.base import TensorDict
from cellnet.training.config import TrainingConfig

_ADAM_BETA1, _ADAM_BETA2, _ADAM_EPSILON = 0.9, 0.999, 1e-8

type Update = tuple[Tensor, TensorDict]  # the direction, which is scaled by the learning rate, and the next state


class Optimizer(NamedTuple):
    default_rate: float
    state_names: tuple[str, ...]  # each has the parameter's shape, and starts at zero
    compute_update: Callable[[Tensor, TensorDict, Tensor, TrainingConfig], Update]


def _compute_sgd_update(gradient: Tensor, state: TensorDict, step_number: Tensor, config: TrainingConfig) -> Update:
    return gradient, {}


def _compute_momentum_update(
    gradient: Tensor, state: TensorDict, step_number: Tensor, config: TrainingConfig
) -> Update:
    velocity = config.momentum * state["velocity"] + gradient
    return velocity, {"velocity": velocity}


def _compute_adam_update(gradient: Tensor, state: TensorDict, step_number: Tensor, config: TrainingConfig) -> Update:
    mean = _ADAM_BETA1 * state["mean"] + round(1 - _ADAM_BETA1, 9) * gradient
    square = _ADAM_BETA2 * state["square"] + round(1 - _ADAM_BETA2, 9) * (gradient * gradient)
    unbiased_mean = mean / (1 - _ADAM_BETA1**step_number)
    unbiased_square = square / (1 - _ADAM_BETA2**step_number)
    return unbiased_mean / (sqrt(unbiased_square) + _ADAM_EPSILON), {"mean": mean, "square": square}


OPTIMIZERS = {
    "sgd": Optimizer(0.1, (), _compute_sgd_update),
    "momentum": Optimizer(0.05, ("velocity",), _compute_momentum_update),
    "adam": Optimizer(0.005, ("mean", "square"), _compute_adam_update),
}
