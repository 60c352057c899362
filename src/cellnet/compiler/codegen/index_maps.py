"""Map the elements of a node to the elements of its inputs that they read. Elements are row-major indices."""

import math
from functools import cache

import numpy as np

from cellnet.ir.interpreter import build_kernel
from cellnet.ir.ops import Axes, Op, Subscripts
from cellnet.ir.tensor import Shape, Tensor, enumerate_elements, get_axis_lengths

# A tensor, and indices of its elements with shape (formulas, terms).
type Terms = tuple[Tensor, np.ndarray]


class ViewIndexMaps:
    """Cached index maps of views and concatenations, obtained by running their kernels on arrays of indices."""

    def __init__(self) -> None:
        self._get_element_map = cache(_build_element_map)
        self._get_input_map = cache(_build_input_map)

    def get_source_elements(self, node: Tensor, elements: np.ndarray) -> np.ndarray:
        preserves_order = node.op in (Op.RESHAPE, Op.WITH_GRADIENT, Op.WITH_PRECISION)
        return elements if preserves_order else self._get_element_map(node)[elements]

    def get_input_indices(self, node: Tensor, elements: np.ndarray) -> np.ndarray:
        """Return the index of the input of a concatenation that each element comes from."""
        return self._get_input_map(node)[elements]


def _build_element_map(node: Tensor) -> np.ndarray:
    return np.ravel(build_kernel(node)(*(enumerate_elements(source.shape) for source in node.inputs)))


def _build_input_map(node: Tensor) -> np.ndarray:
    return np.ravel(build_kernel(node)(*(np.full(source.shape, index) for index, source in enumerate(node.inputs))))


def get_broadcast_elements(source: Tensor, node: Tensor, elements: np.ndarray) -> np.ndarray:
    """Return the elements of `source` that broadcast to `elements` of `node`."""
    if source.size == node.size:
        return elements
    return np.broadcast_to(enumerate_elements(source.shape), node.shape).ravel()[elements]


def get_axis_terms(source: Tensor, axes: Shape, node: Tensor, elements: np.ndarray) -> Terms:
    """For each of `elements` of `node`, return all elements of `source` along `axes`."""
    first_term = tuple(slice(1) if axis in axes else slice(None) for axis in range(len(source.shape)))
    term_offsets = tuple(slice(None) if axis in axes else slice(1) for axis in range(len(source.shape)))
    indices = enumerate_elements(source.shape)
    starts = np.broadcast_to(indices[first_term], node.shape).ravel()[elements, None]
    return source, starts + indices[term_offsets].ravel()


def get_reduction_terms(node: Tensor, elements: np.ndarray) -> Terms:
    return get_axis_terms(node.inputs[0], node.get_attributes(Axes).axes, node, elements)


def get_contraction_terms(node: Tensor, elements: np.ndarray) -> list[Terms]:
    """Return the terms of both factors of an `einsum` node."""
    subscripts, lengths = node.get_attributes(Subscripts), get_axis_lengths(node)
    summed_lengths = {axis: lengths[axis] for axis in subscripts.left if axis not in subscripts.result}
    result_grids = zip(subscripts.result, np.indices(node.shape), strict=True)
    summed_grids = zip(summed_lengths, np.indices(list(summed_lengths.values())), strict=True)
    coordinates = {axis: grid.ravel()[elements, None] for axis, grid in result_grids}
    coordinates |= {axis: grid.ravel() for axis, grid in summed_grids}
    shape = len(elements), math.prod(summed_lengths.values())
    return [
        (source, np.broadcast_to(np.ravel_multi_index([coordinates[axis] for axis in axes], source.shape), shape))
        for source, axes in zip(node.inputs, (subscripts.left, subscripts.right), strict=True)
    ]
