"""A layer that centers and straightens an image, using its moments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cellnet.ir.tensor import Tensor, create_index_vector, floor, maximum, minimum, take, where
from cellnet.nn.base import Layer, TensorDict

_MIN_MOMENT = 1e-9  # smaller moments count as 0
_MAX_SKEW = 2  # a horizontal stroke has almost no vertical variance, so its skew is arbitrary


@dataclass(frozen=True)
class Deskew(Layer):
    """Moves the centroid to the center of the image and removes the skew with a shear.

    Bilinear resampling runs in two passes, vertical and then horizontal, which keeps each formula short.
    """

    KIND = "deskew"
    STAGES = ("centre_row", "centre_column", "slant", "centred", "straight")
    IS_PREPROCESSING = True
    READS_BY_COLUMN = True

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        (x,) = inputs
        _, height, width = x.shape
        rows, columns = create_index_vector(height).reshape(-1, 1), create_index_vector(width)
        center_row, center_column = (height + 1) / 2, (width + 1) / 2

        row_mass, row_moment = x.sum(2), (x * columns).sum(2)
        mass = row_mass.sum(1)
        centroid_row = where(mass > _MIN_MOMENT, (row_mass * rows).sum(1) / mass, center_row)
        centroid_column = where(mass > _MIN_MOMENT, row_moment.sum(1) / mass, center_column)
        distance = rows - centroid_row
        variance, covariance = (row_mass * distance * distance).sum(1), (row_moment * distance).sum(1)
        skew = where(variance > _MIN_MOMENT, maximum(-_MAX_SKEW, minimum(_MAX_SKEW, covariance / variance)), 0)

        vertical, centered = _shift_image(x, centroid_row - center_row, axis=1)
        row_shifts = centroid_column - center_column + skew * (rows - center_row)
        horizontal, straightened = _shift_image(centered, row_shifts, axis=2)
        # The keys are part of defined names, message keys and column titles in workbooks.
        tensors = {"rows": rows, "columns": columns, "row_ink": row_mass, "row_moment": row_moment, "ink": mass}
        tensors |= {"centre_row": centroid_row, "centre_column": centroid_column, "distance": distance}
        tensors |= {"spread": variance, "lean": covariance, "slant": skew}
        tensors |= {f"down_{name}": tensor for name, tensor in vertical.items()} | {"centred": centered}
        return tensors | {f"across_{name}": tensor for name, tensor in horizontal.items()} | {"straight": straightened}


def _shift_image(image: Tensor, shift: Tensor, axis: int) -> tuple[TensorDict, Tensor]:
    """Sample `image`, of shape (samples, rows, columns), `shift` pixels further along `axis`, interpolating linearly.

    Returns the intermediate tensors, and the shifted image with the shape of `image`.
    """
    length = image.shape[axis]
    integer_shift = floor(shift)
    fraction = shift - integer_shift
    indices = create_index_vector(length + 1).reshape(-1, 1) if axis == 1 else create_index_vector(length + 1)
    source_indices = indices + integer_shift
    is_inside = abs(source_indices - (length + 1) / 2) < length / 2
    gathered = where(is_inside, take(image, source_indices, axis), 0)
    lower, upper = (gathered[:, :-1], gathered[:, 1:]) if axis == 1 else (gathered[:, :, :-1], gathered[:, :, 1:])
    tensors = {"shift": shift, "whole": integer_shift, "fraction": fraction, "places": indices, "moved": gathered}
    return tensors, lower + (upper - lower) * fraction
