"""Operations that are compositions of ops, and so need no rules of their own."""

from string import ascii_letters
from typing import NamedTuple

import numpy as np

from cellnet.ir.tensor import Shape, Tensor, concatenate, einsum, exp, replace_axis_length, take, with_gradient, zeros


class SoftmaxStages(NamedTuple):
    """The intermediate tensors of a softmax, each of which a view may give cells."""

    maximum: Tensor  # with length 1 along the axis
    exponentials: Tensor
    total: Tensor  # with length 1 along the axis
    probabilities: Tensor


def build_softmax_stages(logits: Tensor, axis: int = -1) -> SoftmaxStages:
    """Build the softmax along `axis`. The maximum is subtracted first, so that no cell overflows."""
    maximum = logits.max(axis)
    exponentials = exp(logits - maximum)
    total = exponentials.sum(axis)
    axes = ascii_letters[: len(logits.shape)]
    subscripts = f"{axes},{axes}->{axes.replace(axes[axis], '')}"

    def compute_vjp(gradient: Tensor, probabilities: Tensor) -> Tensor:
        return probabilities * (gradient - einsum(subscripts, gradient, probabilities).reshape(*total.shape))

    return SoftmaxStages(maximum, exponentials, total, with_gradient(exponentials / total, logits, compute_vjp))


def softmax(logits: Tensor, axis: int = -1) -> Tensor:
    return build_softmax_stages(logits, axis).probabilities


def gather(table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Select slices of `table`, as `numpy.take` does, with 1-based `indices`. With axis 0 this is an embedding lookup.

    Returns shape (*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]).
    """
    axis %= len(table.shape)
    aligned_indices = indices.reshape(*replace_axis_length((1,) * len(table.shape), axis, indices.size))
    return take(table, aligned_indices, axis).reshape(*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :])


def sum_into_elements(updates: Tensor, destinations: np.ndarray, shape: Shape) -> Tensor:
    """Sum each element of `updates` into the element of a tensor of `shape` whose row-major index is its destination.

    `destinations` are static, so this is a sum over a view, and a formula refers to its own terms alone.
    """
    destinations = destinations.ravel()
    order = np.argsort(destinations, kind="stable")
    term_counts = np.bincount(destinations, minlength=int(np.prod(shape)))
    # Row i lists the updates of element i. The rest of the row selects the zero that is appended to them.
    term_indices = np.full((len(term_counts), term_counts.max(initial=1)), updates.size)
    term_indices[np.arange(term_indices.shape[1]) < term_counts[:, None]] = order
    return concatenate([updates.reshape(updates.size), zeros((1,))], 0)[term_indices].sum(1).reshape(*shape)
