"""The clock that measures the cost of fits and tuner calls."""

import time
from functools import cache


def get_cpu_time() -> float:
    """Return this thread's CPU time, or the wall time if the CPU clock's resolution is too low."""
    return time.thread_time() if _has_high_resolution_thread_time() else time.perf_counter()


@cache
def _has_high_resolution_thread_time() -> bool:
    """Measure the resolution: on Windows it is 16 ms, regardless of what the clock reports."""
    readings = set()
    for _ in range(5):
        sum(range(2000))
        readings.add(time.thread_time())
    return len(readings) > 3
