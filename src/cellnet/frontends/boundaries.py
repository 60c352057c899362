"""Generate inputs near a classifier's decision boundaries, where two decision rules differ most often."""

from collections.abc import Callable

import numpy as np

_BISECTION_STEPS = 24


def bisect_boundaries(
    predict_classes: Callable[[np.ndarray], np.ndarray], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return the midpoints of a bisection between each row of `first` and that of `second`, which has another class.

    Both have the shape (pairs, features), and the result has (pairs * steps, features).
    """
    first_classes, midpoints = predict_classes(first), []
    for _ in range(_BISECTION_STEPS):
        midpoints.append(midpoint := (first + second) / 2)
        is_first_class = (predict_classes(midpoint) == first_classes)[:, None]
        first, second = np.where(is_first_class, midpoint, first), np.where(is_first_class, second, midpoint)
    return np.concatenate(midpoints)
