"""The result of verifying a workbook."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Report:
    """The attributes have the names of the keys of `cellnet verify --json`."""

    data: str  # the name of the data set
    samples: int
    agree: int  # the number of samples whose outputs and prediction match
    max_error: float  # infinite if a cell holds no number
    reference: str  # what `max_error` is measured against
    tolerance: float
    accuracy: float | None = None
    steps: int | None = None  # the number of training steps compared, if the workbook trains itself
    cells: int | None = None  # the number of compiled cells checked for edits; None without checksums
    differences: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.agree == self.samples and not self.differences

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `cellnet verify --json` prints."""
        return {
            "data": self.data,
            "samples": self.samples,
            "agree": self.agree,
            "max_error": self.max_error if math.isfinite(self.max_error) else None,  # JSON has no infinity
            "accuracy": self.accuracy,
            "steps": self.steps,
            "differences": self.differences,
            "reference": self.reference,
            "tolerance": self.tolerance,
            "cells": self.cells,
            "passed": self.passed,
        }
