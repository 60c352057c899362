"""Convolution and pooling of feature maps, which have shape (samples, channels, rows, columns).

The functions take any number of spatial axes. They move the sample axis to the end, so that numpy's inner loops are
long; in a workbook, that only changes indices.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellnet.ir.interpreter import Function
from cellnet.ir.ops import WindowSpec
from cellnet.ir.tensor import LOWEST, Shape, Tensor, constant, einsum, pad, unfold
from cellnet.nn.base import Layer, LayerWithActivation, TensorDict
from cellnet.nn.shapes import format_shape

type Padding = tuple[tuple[int, int], ...]  # before and after, for each axis


class Window(NamedTuple):
    size: Shape
    stride: Shape
    dilation: Shape
    padding: Padding

    @property
    def dilated_size(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation, strict=True))

    def get_padded_shape(self, shape: Shape) -> Shape:
        return tuple(length + sum(padding) for length, padding in zip(shape, self.padding, strict=True))

    def get_output_shape(self, shape: Shape) -> Shape:
        """Return the number of window positions along each spatial axis of an input with that `shape`."""
        return WindowSpec(0, self.size, self.stride, self.dilation).count_windows(self.get_padded_shape(shape))

    def pad_to_same_size(self, shape: Shape) -> Window:
        """Return the window with padding that gives ceil(length / stride) outputs. An odd remainder pads the end."""
        padding = []
        for length, stride, size in zip(shape, self.stride, self.dilated_size, strict=True):
            total = max((math.ceil(length / stride) - 1) * stride + size - length, 0)
            padding.append((total // 2, total - total // 2))
        return self._replace(padding=tuple(padding))

    def format_options(self, default_stride: Shape) -> str:
        """Return the statement options that differ from their defaults, each with a leading space."""
        text = f" stride={format_shape(self.stride)}" if self.stride != default_stride else ""
        if max(self.dilation) > 1:
            text += f" dilation={format_shape(self.dilation)}"
        before, after = zip(*self.padding, strict=True)
        if any(before + after):
            text += f" padding={format_shape(before) if before == after else list(map(list, self.padding))}"
        return text


def _extract_patches(padded: Tensor, window: Window) -> Tensor:
    """Return the windows of `padded`, with shape (channels, *window.size, *output positions, samples)."""
    samples_last = padded.transpose(*range(1, len(padded.shape)), 0)
    return unfold(samples_last, WindowSpec(1, window.size, window.stride, window.dilation))


def _move_samples_first(maps: Tensor, map_shape: Shape) -> Tensor:
    """Return `maps`, whose last axis is the sample, with shape (samples, channels, *map_shape)."""
    return maps.reshape(-1, *map_shape, maps.shape[-1]).transpose(len(map_shape) + 1, *range(len(map_shape) + 1))


def convolve(padded: Tensor, kernels: Tensor, window: Window) -> Tensor:
    """Return the cross-correlation of `padded` with `kernels`, with shape (samples, filters, *output positions).

    `kernels` has shape (filters, channels / groups, *window.size).
    """
    patches = _extract_patches(padded, window)
    group_count, term_count = padded.shape[1] // kernels.shape[1], kernels.size // kernels.shape[0]
    grouped_patches = patches.reshape(group_count, term_count, -1, padded.shape[0])
    sums = einsum("gtpb,gft->gfpb", grouped_patches, kernels.reshape(group_count, -1, term_count))
    return _move_samples_first(sums, patches.shape[1 + len(window.size) : -1])


def pool(x: Tensor, window: Window, is_max: bool, counted_padding: Padding | None = None) -> Tensor:
    """Return the maximum or the mean of each window, with shape (samples, channels, *output positions).

    The divisor of a mean excludes the padding, except for `counted_padding`.
    """
    window_axes, map_shape = range(1, len(window.size) + 1), x.shape[2:]
    patches = _extract_patches(pad(x, window.padding, 2, LOWEST if is_max else 0), window)
    output_shape = window.get_output_shape(map_shape)
    if is_max:
        return _move_samples_first(patches.max(*window_axes), output_shape)
    counted_padding = counted_padding or ((0, 0),) * len(map_shape)
    ones = constant(1).broadcast_to((1, 1, *window._replace(padding=counted_padding).get_padded_shape(map_shape)))
    excluded_padding = np.subtract(window.padding, counted_padding).tolist()
    (counts,) = Function([], [_extract_patches(pad(ones, excluded_padding, 2), window).sum(*window_axes)])()
    divisors = counts.reshape(output_shape) if np.ptp(counts) else counts.max()
    return _move_samples_first(patches.sum(*window_axes), output_shape) / divisors


@dataclass(frozen=True)
class Conv(LayerWithActivation):
    KIND = "conv"
    INLINE_TENSORS = ("padded",)

    filters: int
    window: Window
    groups: int = 1

    @property
    def output_shape(self) -> Shape:
        return self.filters, *self.window.get_output_shape(self.input_shape[1:])

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        kernel_shape = self.input_shape[0] // self.groups, *self.window.size
        return {"weights": (self.filters, *kernel_shape), "bias": (self.filters,)}

    @property
    def term_count(self) -> int:
        return self.parameter_count * math.prod(self.output_shape[1:])

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        padded = pad(inputs[0], self.window.padding, 2)
        z = convolve(padded, parameters["weights"], self.window) + parameters["bias"].reshape(-1, 1, 1)
        return {"padded": padded, **self.apply_activation(z)}

    def format_statement(self) -> str:
        options = self.window.format_options((1, 1)) + (f" groups={self.groups}" if self.groups > 1 else "")
        return f"conv {self.filters} {format_shape(self.window.size)} {self.activation.name}{options}"


@dataclass(frozen=True)
class Pool(Layer):
    KIND = "pool"
    STAGES = ("pooled",)

    window: Window
    is_max: bool
    counted_padding: Padding | None = None

    @property
    def is_global(self) -> bool:
        return self.window.size == self.input_shape[1:] == self.window.get_padded_shape(self.input_shape[1:])

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[:1] + (() if self.is_global else self.window.get_output_shape(self.input_shape[1:]))

    @property
    def term_count(self) -> int:
        return math.prod(self.output_shape + self.window.size)

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        pooled = pool(inputs[0], self.window, self.is_max, self.counted_padding)
        return {"pooled": pooled.reshape(-1, *self.output_shape)}

    def format_statement(self) -> str:
        keyword, size = "maxpool" if self.is_max else "avgpool", self.window.size
        return f"{keyword} {'global' if self.is_global else format_shape(size) + self.window.format_options(size)}"
