"""A parallel map. Threads are sufficient, because numpy releases the GIL for large arrays."""

import os
import threading
from collections.abc import Callable, Iterable

from cellnet.engine.closures import increase_recursion_limit

_MAX_THREADS = 8  # each allocates its own arrays, and they contend for the GIL

_lock = threading.Lock()  # guards the recursion limit and the BLAS thread limit, which are process-wide


def get_thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def map_in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return the results of `function` in the order of `items`. An exception or Ctrl-C cancels the pending items."""
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import threadpool_limits

    # BLAS threads would busy-wait on the cores that the pool needs.
    with (
        _lock,
        increase_recursion_limit(),
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(get_thread_count()) as pool,
    ):
        return list(pool.map(function, items))
