"""Helpers for tensor shapes."""

from cellnet.ir.tensor import Shape

MAX_COLOR_CHANNELS = 4


def squeeze_shape(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def find_channel_axis(shape: Shape) -> int | None:
    """Return the channel axis of a color image: 0 as in PyTorch, 2 as in Keras, or None if `shape` has neither."""
    if len(shape) != 3 or min(shape[0], shape[2]) > MAX_COLOR_CHANNELS:
        return None
    return 0 if shape[0] <= MAX_COLOR_CHANNELS else 2
