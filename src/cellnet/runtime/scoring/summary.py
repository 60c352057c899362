"""Count the rows that were scored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class ScoringSummary(NamedTuple):
    row_count: int = 0
    refused_count: int = 0  # the rows without a prediction
    first_refusal: str | None = None

    def add_rows(self, line_numbers: Sequence[int], is_refused: np.ndarray, statuses: Sequence[str]) -> ScoringSummary:
        """Return the summary with these rows added."""
        first_refusal = self.first_refusal
        if first_refusal is None and is_refused.any():
            index = int(is_refused.argmax())
            first_refusal = f"row {line_numbers[index]}: {statuses[index]}"
        refused_count = self.refused_count + int(is_refused.sum())
        return ScoringSummary(self.row_count + len(line_numbers), refused_count, first_refusal)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `cellnet recalc --json` prints after scoring a table."""
        return {"rows": self.row_count, "refused": self.refused_count, "first_refusal": self.first_refusal}
