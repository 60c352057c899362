"""The decision of a classifier, as the sheets that explain it need it."""

from typing import NamedTuple

from cellnet.ir.tensor import Tensor


class ClassificationCells(NamedTuple):
    """Tensors that have cells on the Answer sheet."""

    class_indices: Tensor  # 1, 2, ..., with shape (labels,)
    predicted_index: Tensor  # 1-based, with shape (1, 1)
