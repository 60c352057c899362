"""Messages and progress of long-running operations."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

type ProgressCallback = Callable[[int, int, str], None]  # completed count, total count, status text


def ignore_progress(completed: int, total: int, status: str) -> None:
    pass


class Reporter:
    """The reporter of the Python API, which only issues warnings. The CLI's subclass displays everything."""

    def report_info(self, message: str) -> None:
        pass

    def report_warning(self, message: str) -> None:
        warnings.warn(message, stacklevel=4)

    @contextmanager
    def track_progress(self, task: str) -> Iterator[ProgressCallback]:
        """Yield the callback that receives the progress of `task`."""
        yield ignore_progress
