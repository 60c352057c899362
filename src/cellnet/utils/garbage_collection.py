"""Avoid reference cycles and needless runs of the garbage collector."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import proxy


def bind_weakly[Result](method: Callable[..., Result]) -> Callable[..., Result]:
    """Return `method` with a weak reference to its instance, so that the instance can store it without a cycle.

    With a cycle, the arrays of an unreferenced workbook would stay allocated until the next collection.
    """
    bound_method: Any = method
    return partial(bound_method.__func__, proxy(bound_method.__self__))


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector for code that allocates many long-lived, acyclic objects, which it would keep scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
