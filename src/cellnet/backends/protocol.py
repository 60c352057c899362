"""The interface of whatever calculates a workbook."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from cellnet.formula.address import Area


class Engine(Protocol):
    """The methods of `Book` that `recalc` and `verify` use."""

    def set(self, reference: Area, values: Any) -> None: ...

    def get(self, reference: Area) -> Any: ...

    def sweep_many(self, inputs: Mapping[Area, Any], outputs: Sequence[Area]) -> list[np.ndarray]: ...
