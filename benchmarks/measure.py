"""Time a function in a separate process, which gives it its own peak memory and allows a timeout."""

import gc
import multiprocessing
import resource
import signal
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    output: Any = None
    megabytes: float = 0


def measure_best(action: Callable[[], Any], repeats: int = 5, time_budget: float = 4) -> Measurement:
    """Return the minimum time of up to `repeats` runs. No run starts after `time_budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < time_budget:
        if times and times[-1] > 0.05:
            gc.collect()  # the previous run must not count towards the memory of this one
        start = time.perf_counter()
        output = action()
        times.append(time.perf_counter() - start)
    return Measurement(min(times), output)


def run_isolated(job: Callable[..., Measurement], *arguments: object, timeout: float = 600) -> Measurement | str:
    """Run `job` in a new process. Return its measurement, or a short description of its failure."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_job, args=(sender, job, arguments))
    process.start()
    sender.close()
    try:
        if receiver.poll(timeout):
            return receiver.recv()
        process.terminate()
        return f"over {timeout:.0f} s"
    except EOFError:
        return "crashed"
    finally:
        process.join(10)
        process.kill()


def _run_job(sender: Connection, job: Callable[..., Measurement], arguments: tuple[object, ...]) -> None:
    warnings.simplefilter("ignore")  # about untrained weights, which do not affect the speed
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that peers run their cleanup on a timeout
    try:
        sender.send(job(*arguments)._replace(megabytes=_get_peak_megabytes()))
    except BaseException as error:  # a Rust panic does not derive from Exception
        sender.send(f"fails ({type(error).__name__})")


def _get_peak_megabytes() -> float:
    if (status := Path("/proc/self/status")).exists():  # on Linux, getrusage would count the parent's peak too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
