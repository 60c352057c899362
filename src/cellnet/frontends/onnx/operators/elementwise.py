"""Elementwise operators."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add, mul, sub, truediv
from typing import Any

from onnx import TensorProto

from cellnet.frontends.onnx.operators.discontinuous import floor, is_equal, is_greater, is_less
from cellnet.frontends.onnx.operators.registry import (
    Converter,
    UnsupportedNodeError,
    register_elementwise,
    require_constant,
    to_indicator,
)
from cellnet.ir import tensor as t
from cellnet.ir.tensor import Operand, Tensor, constant, maximum, minimum, where
from cellnet.nn.activations import ACTIVATIONS, sigmoid, softplus

_FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE)


def _create_activation_converter(name: str) -> Converter:
    return lambda x, /: ACTIVATIONS[name].apply(x)["activation"]


def _convert_elu(x: Tensor, alpha: float) -> Tensor:
    return where(x > 0, x, alpha * (t.exp(x) - 1))


def _convert_gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        return x * (1 + t.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * t.normal_cdf(x)


def _convert_clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = constant(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def _convert_round(x: Tensor) -> Tensor:
    """Round half to even."""
    rounded_up = floor(x + 0.5)
    return where(is_equal(rounded_up - x, 0.5), 2 * t.floor(rounded_up / 2), rounded_up)


def _convert_cast(x: Tensor, /, to: int) -> Tensor:
    if to in _FLOAT_TYPES:
        return x
    if to == TensorProto.BOOL:
        return to_indicator(is_equal(x, 0), negate=True)
    if to in (TensorProto.INT32, TensorProto.INT64):
        return where(x < 0, -floor(-x), floor(x))
    raise UnsupportedNodeError(f"cells cannot reproduce the rounding of a cast to {TensorProto.DataType.Name(to)}")


def _convert_dropout(x: Tensor, /, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> Tensor:
    if require_constant(training_mode, "training mode"):
        raise UnsupportedNodeError("it is in training mode")
    return x


def _wrap_binary(function: Callable[[Tensor, Tensor], Tensor]) -> Converter:
    return lambda a, b, /: function(constant(a), constant(b))


def _wrap_variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Converter:
    return lambda inputs, /: reduce(function, map(constant, inputs))


register_elementwise(
    Add=_wrap_binary(add),
    Sub=_wrap_binary(sub),
    Mul=_wrap_binary(mul),
    Div=_wrap_binary(truediv),
    Pow=_wrap_binary(lambda a, b: a**b),
    Min=_wrap_variadic(minimum),
    Max=_wrap_variadic(maximum),
    Sum=_wrap_variadic(add),
    Mean=lambda inputs, /: _wrap_variadic(add)(inputs) / len(inputs),
    Neg=lambda x, /: -x,
    Abs=lambda x, /: abs(x),
    Reciprocal=lambda x, /: 1 / x,
    Sqrt=lambda x, /: t.sqrt(x),
    Exp=lambda x, /: t.exp(x),
    Log=lambda x, /: t.log(x),
    Cos=lambda x, /: t.cos(x),
    Sin=lambda x, /: t.sin(x),
    Erf=lambda x, /: 2 * t.normal_cdf(x * math.sqrt(2)) - 1,
    Floor=lambda x, /: floor(x),
    Ceil=lambda x, /: -floor(-x),
    Round=_convert_round,
    Sign=lambda x, /: where(is_greater(x, 0), 1, where(is_less(x, 0), -1, 0)),
    Clip=_convert_clip,
    Cast=_convert_cast,
    Dropout=_convert_dropout,
    Greater=_wrap_binary(lambda a, b: to_indicator(is_greater(a, b))),
    Less=_wrap_binary(lambda a, b: to_indicator(is_less(a, b))),
    Equal=_wrap_binary(lambda a, b: to_indicator(is_equal(a, b))),
    GreaterOrEqual=_wrap_binary(lambda a, b: to_indicator(is_less(a, b), negate=True)),
    LessOrEqual=_wrap_binary(lambda a, b: to_indicator(is_greater(a, b), negate=True)),
    Not=lambda x, /: 1 - x,
    And=_wrap_binary(minimum),
    Or=_wrap_binary(maximum),
    Where=lambda condition, x, y, /: where(constant(condition) > 0, x, y),
    Binarizer=lambda x, /, threshold: to_indicator(is_greater(x, threshold)),
    Relu=_create_activation_converter("relu"),
    Sigmoid=_create_activation_converter("sigmoid"),
    Tanh=_create_activation_converter("tanh"),
    Softplus=_create_activation_converter("softplus"),
    Gelu=_convert_gelu,
    Elu=_convert_elu,
    Selu=lambda x, alpha, gamma: gamma * _convert_elu(x, alpha),
    Celu=lambda x, alpha: where(x > 0, x, alpha * (t.exp(x / alpha) - 1)),
    LeakyRelu=lambda x, alpha: where(x < 0, alpha * x, x),
    PRelu=_wrap_binary(lambda x, slope: where(x < 0, slope * x, x)),
    ThresholdedRelu=lambda x, alpha: where(is_greater(x, alpha), x, 0),
    HardSigmoid=lambda x, alpha, beta: _convert_clip(alpha * x + beta, 0, 1),
    HardSwish=lambda x: x * _convert_clip(x / 6 + 0.5, 0, 1),
    Swish=lambda x, alpha: x * sigmoid(alpha * x),
    Mish=lambda x: x * t.tanh(softplus(x)),
    Softsign=lambda x, /: x / (1 + abs(x)),
    Shrink=lambda x, /, bias, lambd: where(is_less(x, -lambd), x + bias, where(is_greater(x, lambd), x - bias, 0)),
)
