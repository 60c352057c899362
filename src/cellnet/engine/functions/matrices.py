"""Sums of products and linear algebra."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from cellnet.engine.functions.declaration import register_function, to_values
from cellnet.engine.functions.parameters import Array, ArrayRange, UniformInt, flatten_elements
from cellnet.engine.signals import check_array_size, check_block_size, require_condition, require_uniform
from cellnet.engine.storage.ranges import GatheredRange
from cellnet.engine.storage.values import NUMBER, ErrorKinds, Values, find_first_error, mark_errors, merge_errors
from cellnet.formula.values import CellError

_MAX_FAST_PATH_SIZE = 64  # numbers per operand


@register_function("SUMPRODUCT")
def compute_sumproduct(*arrays: ArrayRange) -> Values:
    """Return the sum of the elementwise product of `arrays`, with shape (cells, 1, 1, samples)."""
    if len(arrays) == 2 and _is_small_dense_pair(*arrays):
        left, right = (array.values.number for array in arrays)
        return to_values(np.einsum("cijs,cijs->cs", left, right)[:, None, None])
    if len({(array.height, array.width) for array in arrays}) > 1:
        return Values.from_scalar(CellError.VALUE)
    # The trailing blanks that were trimmed from one array multiply the others by 0.
    height, width = (min(array.values.shape[axis] for array in arrays) for axis in (1, 2))
    factors = [_extract_numbers(array.values, height, width) for array in arrays]
    errors = None
    for array in arrays:
        if (array_errors := find_first_error(array.values)) is not None:
            errors = merge_errors(errors, array.expand_to_cells(array_errors))
    return to_values(_contract_factors(arrays, factors)[:, None, None]).with_errors(errors)


def _is_small_dense_pair(left: GatheredRange, right: GatheredRange) -> bool:
    """Return whether both are small, numeric and untrimmed, as in a dependency chain, where overhead dominates."""
    a, b = left.values, right.values
    is_dense = a.kind is b.kind is left.inverse_indices is right.inverse_indices is None
    is_small = a.number.size <= _MAX_FAST_PATH_SIZE and b.number.size <= _MAX_FAST_PATH_SIZE
    shapes = {(left.height, left.width), (right.height, right.width), a.shape[1:3], b.shape[1:3]}
    return is_dense and is_small and len(shapes) == 1


def _extract_numbers(values: Values, height: int, width: int) -> np.ndarray:
    """Crop `values` and replace non-numbers with 0. Returns shape (distinct arrays, height * width, samples)."""
    if values.shape[1:3] != (height, width):
        values = values[:, :height, :width]
    numbers = values.number if values.kind is None else values.number * (values.kind == NUMBER)
    return numbers.reshape(values.shape[0], -1, values.shape[3])


def _contract_factors(arrays: Sequence[GatheredRange], factors: list[np.ndarray]) -> np.ndarray:
    """Return the sums of products, with shape (cells, samples). Few distinct arrays take one matrix product."""
    pairs = list(zip(arrays, factors, strict=True))
    if len(pairs) == 2:
        (varying, left), (fixed, right) = sorted(pairs, key=lambda pair: -pair[1].shape[2])
        left_indices = varying.expand_to_cells(np.arange(len(left)))
        right_indices = fixed.expand_to_cells(np.arange(len(right)))
        if right.shape[2] == 1 and len(left) * len(right) <= 4 * max(len(left_indices), len(right_indices)):
            products = left[..., 0] @ right[..., 0].T if left.shape[2] == 1 else right[..., 0] @ left
            return products.reshape(-1, left.shape[2]).take(left_indices * len(right) + right_indices, axis=0)
    cell_count = max(len(factor if array.inverse_indices is None else array.inverse_indices) for array, factor in pairs)
    check_block_size(cell_count, max(factor[0].size for factor in factors))
    *others, last = (array.expand_to_cells(factor) for array, factor in pairs)
    return np.einsum("...ks,...ks->...s", reduce(np.multiply, others), last) if others else last.sum(axis=1)


def _apply_matrix_errors(result: np.ndarray, *matrices: Values) -> Values:
    """Return `result`, or a scalar error if any of `matrices` has a non-numeric element."""
    masks = [np.asarray(matrix.kind.any(axis=(1, 2), keepdims=True)) for matrix in matrices if matrix.kind is not None]
    errors = merge_errors(*map(find_first_error, matrices), *(mark_errors(mask, CellError.VALUE) for mask in masks))
    if errors is not None and result.shape[1:3] != (1, 1):
        require_uniform(errors != 0)
        result = result[:, :1, :1]
    return to_values(result).with_errors(errors)


@register_function("MMULT")
def multiply_matrices(left: Array, right: Array) -> Values:
    require_condition(left.shape[2] == right.shape[1])
    check_array_size(left.shape[1], right.shape[2], left.number, right.number)
    a, b = left.number, right.number
    if a.shape[3] == 1:  # the samples of the other operand are treated as more columns or rows
        product = (a[..., 0] @ b.reshape(*b.shape[:2], -1)).reshape(-1, a.shape[1], *b.shape[2:])
    elif b.shape[3] == 1:
        product = b[:, None, :, :, 0].swapaxes(2, 3) @ a
    else:
        product = np.einsum("...iks,...kjs->...ijs", a, b)
    return _apply_matrix_errors(product, left, right)


def _to_square_matrices(matrix: Values) -> np.ndarray:
    """Return shape (cells, samples, n, n), as `np.linalg` takes it."""
    require_condition(matrix.shape[1] == matrix.shape[2])
    return np.moveaxis(matrix.number, 3, 1)


@register_function("MDETERM")
def compute_determinant(matrix: Array) -> Values:
    return _apply_matrix_errors(np.linalg.det(_to_square_matrices(matrix))[:, None, None], matrix)


@register_function("MINVERSE")
def invert_matrix(matrix: Array) -> Values:
    matrices = _to_square_matrices(matrix)
    if require_uniform(np.linalg.det(matrices) == 0):
        return _apply_matrix_errors(np.full((1, 1, 1, 1), np.nan), matrix)
    return _apply_matrix_errors(np.moveaxis(np.linalg.inv(matrices), 1, 3), matrix)


@register_function("MUNIT")
def build_identity_matrix(size: UniformInt) -> np.ndarray:
    require_condition(size > 0)
    check_array_size(size, size)
    return np.eye(size)[None, :, :, None]


def pair_numbers(first: Values, second: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray, ErrorKinds]:
    """Return both arrays' numbers, the mask of positions where both are numeric, and the first error in either.

    The numbers and the mask have shape (elements, cells, 1, 1, samples). The numbers are 0 outside the mask.
    """
    require_condition(first.shape[1] * first.shape[2] == second.shape[1] * second.shape[2], CellError.NA)
    x, y = first.map_arrays(flatten_elements), second.map_arrays(flatten_elements)
    mask = (x.kinds == NUMBER) & (y.kinds == NUMBER)
    return x.number * mask, y.number * mask, mask, merge_errors(find_first_error(first), find_first_error(second))


def _register_paired_sum(name: str, compute_term: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
    @register_function(name)
    def sum_terms(first: Array, second: Array) -> Values:
        x, y, _, errors = pair_numbers(first, second)
        return to_values(compute_term(x, y).sum(axis=0)).with_errors(errors)


_register_paired_sum("SUMXMY2", lambda x, y: (x - y) ** 2)
_register_paired_sum("SUMX2MY2", lambda x, y: x**2 - y**2)
_register_paired_sum("SUMX2PY2", lambda x, y: x**2 + y**2)
