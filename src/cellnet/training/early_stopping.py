"""Select the best epoch by validation loss, and decide when training may stop."""

import math

import numpy as np

WARMUP_STEPS = 2000
_MAX_INITIAL_ERROR_RATIO, _MAX_BASELINE_ERROR_RATIO = 0.5, 0.9


class EarlyStopping:
    """Stop after `patience` epochs without a lower validation loss, but not during warm-up.

    On a small data set an epoch is a single step, and the validation loss can rise for hundreds of steps before the
    network leaves its initial plateau. Warm-up lasts WARMUP_STEPS steps, or until the best epoch has learned: its
    squared training error is well below both that of the first epoch and that of predicting the mean of `targets`.
    """

    def __init__(self, patience: int, steps_per_epoch: int, targets: np.ndarray) -> None:
        self._patience, self._steps_per_epoch = patience, steps_per_epoch
        self._error_threshold = _MAX_BASELINE_ERROR_RATIO * float(targets.var(axis=0).sum()) * len(targets)
        self._best_loss, self._epoch, self._has_learned = math.inf, 0, False
        self.best_epoch = 0

    def record_epoch(self, validation_loss: float, training_squared_error: float) -> None:
        """`training_squared_error` is the sum over the epoch's samples and outputs."""
        self._epoch += 1
        if self._epoch == 1:
            self._error_threshold = min(self._error_threshold, _MAX_INITIAL_ERROR_RATIO * training_squared_error)
        if validation_loss < self._best_loss:
            self._best_loss, self.best_epoch = validation_loss, self._epoch
            self._has_learned = training_squared_error < self._error_threshold

    @property
    def should_stop(self) -> bool:
        is_warm = self._has_learned or self._epoch * self._steps_per_epoch >= WARMUP_STEPS
        return is_warm and 0 < self._patience <= self._epoch - self.best_epoch
