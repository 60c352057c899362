"""scikit-learn casts a datetime64 column to ticks since 1970, whereas a cell holds a date as an Excel serial number."""

from typing import Any, NamedTuple

import numpy as np

from cellnet.errors import CellnetError

_UNIX_EPOCH_SERIAL = 25_569
_MIN_DATE = np.datetime64("1900-03-01")  # earlier serial numbers are offset by Excel's 29 February 1900


class DateScale(NamedTuple):
    ticks_per_day: float

    def to_serial(self, ticks: float) -> float:
        return _UNIX_EPOCH_SERIAL + ticks / self.ticks_per_day

    def to_ticks(self, serials: np.ndarray) -> np.ndarray:
        return (serials - _UNIX_EPOCH_SERIAL) * self.ticks_per_day


def get_date_scale(name: str, column: Any) -> DateScale | None:
    """Return the scale of a datetime64 `column`, or None for another dtype. `column` is an array or a pandas Series."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "kind", "O") not in "Mm":
        return None
    if not isinstance(dtype, np.dtype) or dtype.kind == "m" or not (np.asarray(column) >= _MIN_DATE).all():
        raise build_date_error(name, "has a time zone, durations, missing dates or dates before March 1900")
    tick = np.array(1).astype(dtype) - np.array(0).astype(dtype)
    return DateScale(float(np.timedelta64(1, "D") / tick))


def build_date_error(name: str, problem: str) -> CellnetError:
    return CellnetError(
        f"cannot compile the date column `{name}`: it {problem}",
        "convert it to Excel serial numbers (days since 1899-12-30) before fitting",
    )
