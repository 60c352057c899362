"""Matrix multiplication."""

from string import ascii_uppercase
from typing import Any

import numpy as np

from cellnet.frontends.onnx.operators.registry import register_operator
from cellnet.ir import tensor as t
from cellnet.ir.tensor import Operand, Tensor, constant


@register_operator("MatMul")
def _convert_matmul(a: Operand, b: Operand, /) -> Tensor:
    left = constant(a)
    # A constant is stored transposed, since SUMPRODUCT needs two ranges of the same orientation.
    is_constant_matrix = isinstance(b, np.ndarray) and b.ndim > 1
    right = constant(np.swapaxes(np.asarray(b), -1, -2)) if is_constant_matrix else _transpose_matrices(constant(b))
    batch_shape = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    batch_axes = ascii_uppercase[: len(batch_shape)]
    rows = "m" if len(left.shape) > 1 else ""
    columns = "n" if len(right.shape) > 1 else ""
    left, right = (x.broadcast_to((*batch_shape, *x.shape[-2:])) for x in (left, right))
    return t.einsum(f"{batch_axes}{rows}k,{batch_axes}{columns}k->{batch_axes}{rows}{columns}", left, right)


def _transpose_matrices(x: Tensor) -> Tensor:
    rank = len(x.shape)
    return x.transpose(*range(rank - 2), rank - 1, rank - 2) if rank > 1 else x


@register_operator("Gemm")
def _convert_gemm(
    a: Any, b: Any, alpha: float, beta: float, transa: int, transb: int, c: Operand | None = None
) -> Tensor:
    product = alpha * _convert_matmul(
        _transpose_matrices(constant(a)) if transa else a, b.transpose(1, 0) if transb else b
    )
    return product if c is None else product + beta * constant(c)
