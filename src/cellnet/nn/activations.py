"""Activation functions, written so that no input overflows in a cell."""

import math
from collections.abc import Callable
from typing import NamedTuple

from cellnet.ir.composites import build_softmax_stages
from cellnet.ir.tensor import Tensor, constant, exp, log, maximum, minimum, normal_cdf, tanh, where, with_gradient

_MAX_EXPONENT = 700  # EXP overflows above 709
_NEGATIVE_SLOPE = 0.01


class Activation(NamedTuple):
    name: str
    formula: str  # displayed in the workbook
    apply: Callable[[Tensor], dict[str, Tensor]]  # returns named tensors, ending with "activation"
    derivative: Callable[[Tensor, Tensor], Tensor] | None  # da/dz from z and a; None unless elementwise
    bounds: tuple[float, float] | None = None
    is_rectifier: bool = False  # suppresses about half of its inputs, so initial weights are larger


ACTIVATIONS: dict[str, Activation] = {}


def _register_activation(
    name: str,
    formula: str,
    function: Callable[[Tensor], Tensor],
    derivative: Callable[[Tensor, Tensor], Tensor],
    bounds: tuple[float, float] | None = None,
    is_rectifier: bool = False,
) -> None:
    def apply_activation(z: Tensor) -> dict[str, Tensor]:
        return {"activation": with_gradient(function(z), z, lambda gradient, a: gradient * derivative(z, a))}

    ACTIVATIONS[name] = Activation(name, formula, apply_activation, derivative, bounds, is_rectifier)


def sigmoid(z: Tensor) -> Tensor:
    return 1 / (1 + exp(minimum(-z, _MAX_EXPONENT)))


def softplus(z: Tensor) -> Tensor:
    return maximum(z, 0) + log(1 + exp(-abs(z)))


def _compute_normal_pdf(z: Tensor) -> Tensor:
    return exp(-(minimum(abs(z), _MAX_EXPONENT) ** 2) / 2) / math.sqrt(2 * math.pi)


def _apply_softmax(z: Tensor) -> dict[str, Tensor]:
    return dict(zip(("largest", "exp", "total", "activation"), build_softmax_stages(z), strict=True))


_register_activation("linear", "z", lambda z: z, lambda z, a: constant(1))
_register_activation("sigmoid", "1 / (1 + exp(−z))", sigmoid, lambda z, a: a * (1 - a), bounds=(0, 1))
_register_activation("tanh", "tanh(z)", tanh, lambda z, a: 1 - a**2, bounds=(-1, 1))
_register_activation("relu", "max(z, 0)", lambda z: maximum(z, 0), lambda z, a: where(z > 0, 1, 0), is_rectifier=True)
_register_activation(
    "leaky_relu",
    f"max(z, {_NEGATIVE_SLOPE} z)",
    lambda z: maximum(z, _NEGATIVE_SLOPE * z),
    lambda z, a: where(z > 0, 1, _NEGATIVE_SLOPE),
    is_rectifier=True,
)
_register_activation(
    "elu",
    "z > 0 ? z : exp(z) − 1",
    lambda z: where(z > 0, z, exp(z) - 1),
    lambda z, a: where(z > 0, 1, a + 1),
    is_rectifier=True,
)
_register_activation(
    "gelu",
    "z Φ(z)",
    lambda z: z * normal_cdf(z),
    lambda z, a: normal_cdf(z) + z * _compute_normal_pdf(z),
    is_rectifier=True,
)
_register_activation(
    "silu",
    "z / (1 + exp(−z))",
    lambda z: where(z < -_MAX_EXPONENT, 0, z / (1 + exp(-z))),
    lambda z, a: sigmoid(z) + a * (1 - sigmoid(z)),
    is_rectifier=True,
)
_register_activation("softplus", "ln(1 + exp(z))", softplus, lambda z, a: sigmoid(z), is_rectifier=True)
_register_activation("step", "z > 0 ? 1 : 0", lambda z: where(z > 0, 1, 0), lambda z, a: constant(0), bounds=(0, 1))
ACTIVATIONS["softmax"] = Activation("softmax", "exp(z) / Σ exp(z)", _apply_softmax, None, bounds=(0, 1))
