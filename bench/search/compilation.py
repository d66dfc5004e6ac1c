"""On a first run, compile the engine in another process while the baselines train."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd

from bench.config.settings import Settings
from bench.data.encoding import to_arrays
from bench.data.splitting.splits import Split
from bench.execution.base import WorkerContext
from bench.execution.processes import WorkerError, acquire_process
from bench.execution.tasks import make_completed_future
from bench.models.base_learners import BASE_LEARNERS
from bench.models.neural.compilation import is_cache_empty, load_engine
from bench.models.workload import Workload
from bench.search.fitting import evaluate_folds


@contextmanager
def compile_in_background(
    context: WorkerContext, on_compile: Callable[[], None]
) -> Iterator[Future[None]]:
    """Yield a future that is done once networks can be trained."""
    if not is_cache_empty():
        load_engine(on_compile)
        yield make_completed_future()
        return

    def compile_engine() -> None:
        with suppress(WorkerError), acquire_process(context) as process:
            process.call(load_engine)
        load_engine()  # If the process failed, this compiles and raises any error.

    on_compile()
    thread = ThreadPoolExecutor(1, thread_name_prefix="compile")
    try:
        future = thread.submit(compile_engine)
        _compile_base_learners()
        yield future
    finally:
        thread.shutdown(wait=False)


def _compile_base_learners() -> None:
    """Fit each on a tiny table, so that no method is charged for compiling its kernels."""
    rows = np.arange(8)
    split = Split("", 0, 0, rows, rows, rows % 2, is_time_ordered=False)
    workload = Workload(to_arrays(pd.DataFrame({"x": rows / 2})), rows / 2, [split], Settings())
    for learner in BASE_LEARNERS:
        evaluate_folds(workload, learner, split.name, (0,))
