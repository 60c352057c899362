"""The registry of operator converters, and their shared helpers."""

from collections.abc import Callable
from typing import Any

from cellnet.ir.tensor import Operand, Tensor, constant, where

type Converter = Callable[..., Tensor]

OPERATORS: dict[str, Converter] = {}
ELEMENTWISE: set[str] = set()
WINDOW_ATTRIBUTES = ("kernel_shape", "auto_pad", "pads", "strides", "dilations")
FLOAT32_BITS, FLOAT16_BITS = 24, 11  # of the significand


class UnsupportedNodeError(Exception):
    """Raised by a converter. The tracer adds the name of the node to the message."""


def register_operator(op_type: str) -> Callable[[Converter], Converter]:
    return lambda converter: OPERATORS.setdefault(op_type, converter)


def register_elementwise(**converters: Converter) -> None:
    OPERATORS.update(converters)
    ELEMENTWISE.update(converters)


def require_constant(value: Any, description: str) -> Any:
    if isinstance(value, Tensor):
        raise UnsupportedNodeError(f"its {description} must be constant")
    return value


def to_indicator(condition: Tensor, negate: bool = False) -> Tensor:
    """Return 1 where `condition` holds and 0 elsewhere. Spreadsheets differ in how they sum TRUE and FALSE."""
    return where(condition, not negate, negate)


def reshape_per_channel(values: Operand, x: Tensor) -> Tensor:
    """Reshape `values` of shape (channels,) to broadcast against `x` of shape (batch, channels, ...)."""
    return constant(values).reshape(-1, *(1,) * (len(x.shape) - 2))
