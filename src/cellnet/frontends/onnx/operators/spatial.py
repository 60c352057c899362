"""Convolution and pooling, with any number of spatial axes."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cellnet.frontends.onnx.operators.registry import (
    OPERATORS,
    WINDOW_ATTRIBUTES,
    UnsupportedNodeError,
    register_operator,
    require_constant,
    reshape_per_channel,
)
from cellnet.ir import tensor as t
from cellnet.ir.tensor import Shape, Tensor, constant
from cellnet.nn.spatial import Padding, Window, convolve, pool


def _create_window(
    spatial_shape: Shape, kernel_shape: Any, auto_pad: str, pads: Any = None, strides: Any = None, dilations: Any = None
) -> Window:
    rank = len(spatial_shape)
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    padding = tuple(zip(pads[:rank], pads[rank:], strict=True))
    window = Window(tuple(kernel_shape), tuple(strides or [1] * rank), tuple(dilations or [1] * rank), padding)
    if not auto_pad.startswith("SAME"):
        return window
    window = window.pad_to_same_size(spatial_shape)
    return window if auto_pad == "SAME_UPPER" else window._replace(padding=tuple((b, a) for a, b in window.padding))


def create_pool_window(
    x: Tensor, /, ceil_mode: int = 0, count_include_pad: int = 0, **window_attributes: Any
) -> tuple[Window, Padding | None]:
    """Return the window, and the padding that an average counts (None if it counts only input elements)."""
    spatial_shape = x.shape[2:]
    window, padding = _create_window(spatial_shape, **window_attributes), []
    for length, (before, after), dilated_size, stride in zip(
        spatial_shape, window.padding, window.dilated_size, window.stride, strict=True
    ):
        last_start = math.ceil((before + length + after - dilated_size) / stride) * stride
        is_overhanging = ceil_mode and last_start < before + length  # a window may not start in the padding
        padding.append((before, max(after, last_start + dilated_size - before - length) if is_overhanging else after))
    if count_include_pad and max(window.dilation) > 1 and tuple(padding) != window.padding:
        raise UnsupportedNodeError(
            "ONNX's own tests and onnxruntime disagree on a dilated window that extends past the padding"
        )
    return window._replace(padding=tuple(padding)), window.padding if count_include_pad else None


def _convert_pool(
    is_max: bool, x: Tensor, /, ceil_mode: int = 0, count_include_pad: int = 0, **window_attributes: Any
) -> Tensor:
    window, counted_padding = create_pool_window(x, ceil_mode, count_include_pad, **window_attributes)
    return pool(x, window, is_max, counted_padding)


OPERATORS.update({"MaxPool": partial(_convert_pool, True), "AveragePool": partial(_convert_pool, False)})


def create_kernel_window(x: Any, kernels: Any, window_attributes: Mapping[str, Any]) -> Window:
    attributes = {key: window_attributes[key] for key in WINDOW_ATTRIBUTES if key in window_attributes}
    return _create_window(x.shape[2:], **attributes | {"kernel_shape": kernels.shape[2:]})


@register_operator("Conv")
def _convert_conv(x: Any, w: Any, group: int, b: Any = None, **window_attributes: Any) -> Tensor:
    if x.shape[1] != w.shape[1] * group:
        raise UnsupportedNodeError(f"its kernels take {w.shape[1] * group} channels, but its input has {x.shape[1]}")
    window = create_kernel_window(x, w, window_attributes)
    z = convolve(t.pad(constant(x), window.padding, 2), constant(w), window)
    return z if b is None else z + reshape_per_channel(b, z)


@register_operator("ConvTranspose")
def _convert_conv_transpose(
    x: Any, w: Any, group: int, b: Any = None, output_padding: Any = None, **window_attributes: Any
) -> Tensor:
    """Convolve the zero-dilated input with flipped kernels. Formulas omit the terms with a zero."""
    rank, x, w = len(x.shape) - 2, constant(x), require_constant(w, "kernels")
    if window_attributes["auto_pad"].startswith("SAME"):
        raise UnsupportedNodeError(f"its attribute auto_pad={window_attributes['auto_pad']} is not supported")
    window = create_kernel_window(x, w, window_attributes)
    axis_settings = zip(window.stride, window.dilated_size, window.padding, output_padding or [0] * rank, strict=True)
    for axis, (stride, dilated_size, (before, after), extra) in enumerate(axis_settings, 2):
        length = x.shape[axis]
        indices = np.arange(before - dilated_size + 1, (length - 1) * stride + dilated_size - after + extra)
        is_input = (indices % stride == 0) & (indices >= 0) & (indices // stride < length)
        x = t.pad(x, [(0, 1)], axis)[(slice(None),) * axis + (np.where(is_input, indices // stride, length),)]
    kernels = np.flip(w, tuple(range(2, w.ndim))).reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)
    z = convolve(x, constant(kernels.reshape(-1, *kernels.shape[2:])), window._replace(stride=(1,) * rank))
    return z if b is None else z + reshape_per_channel(b, z)
