"""Random numbers. Each is a hash of the seed and its cell, so it does not depend on the order of calculation."""

import numpy as np

from cellnet.engine.frame import EvaluationFrame
from cellnet.engine.functions.arrays import validate_new_shape
from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.parameters import Context, Logical, Number, StrictNumber, UniformInt
from cellnet.engine.signals import check_block_size
from cellnet.engine.storage.values import Values
from cellnet.formula.values import CellError


def _mix_state(state: np.ndarray, increment: np.ndarray | int) -> np.ndarray:
    """Add `increment` to `state`, and run one step of the SplitMix64 generator."""
    state = state + np.asarray(increment).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))


def _sample_uniform(frame: EvaluationFrame, height: int = 1, width: int = 1) -> np.ndarray:
    """Return uniform variates in [0, 1), with shape (lanes, height, width, 1)."""
    frame.random_call_count += 1
    keys, state = frame.block.keys, np.array([frame.source.seed % 2**64], np.uint64)
    for increment in 0, keys, frame.random_call_count, np.arange(frame.lane_count // len(keys)):
        state = _mix_state(state, increment)
    state = _mix_state(state[:, None], np.arange(height * width))
    return (state >> np.uint64(11)).reshape(-1, height, width, 1) / 2**53


def _scale_to_integers(variates: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Map `variates` in [0, 1) to the integers from `low` to `high` inclusive."""
    return np.ceil(low) + np.floor(variates * np.maximum(np.floor(high) - np.ceil(low) + 1, 0))


@register_function("RAND")
def sample_number(*, context: Context) -> np.ndarray:
    return _sample_uniform(context.frame)


@register_function("RANDBETWEEN")
def sample_integer(low: StrictNumber, high: StrictNumber, *, context: Context) -> Values:
    variates = _sample_uniform(context.frame, *np.broadcast_shapes(low.shape[1:3], high.shape[1:3]))
    return mask_with_error(_scale_to_integers(variates, low, high), low > high, CellError.NUM)


@register_function("RANDARRAY")
def sample_array(
    rows: UniformInt | None = None,
    columns: UniformInt | None = None,
    low: Number | None = None,
    high: Number | None = None,
    is_integer: Logical | None = None,
    *,
    context: Context,
) -> Values:
    height, width = validate_new_shape(rows, columns, low, high, is_integer)
    check_block_size(context.frame.lane_count, height * width)
    low = np.array(0.0) if low is None else low[:, :1, :1]
    high = np.array(1.0) if high is None else high[:, :1, :1]
    variates = _sample_uniform(context.frame, height, width)
    numbers = low + variates * (high - low)
    if is_integer is not None:
        numbers = np.where(is_integer[:, :1, :1], _scale_to_integers(variates, low, high), numbers)
    return mask_with_error(numbers, low > high, CellError.VALUE)
