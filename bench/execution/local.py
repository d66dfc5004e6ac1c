"""Executors on this machine."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakSet

from bench.errors import RunError
from bench.execution.base import Executor, WorkerContext
from bench.execution.processes import WorkerError, call_in_process, release_processes
from bench.execution.tasks import make_completed_future

T = TypeVar("T")


class InlineExecutor:
    """Runs each call at once, on the calling thread."""

    min_task_seconds, worker_count = float("inf"), 1

    def __init__(self, context: WorkerContext) -> None:
        self._context = context

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        return make_completed_future(function(self._context, *args))

    def cancel_pending(self) -> None:
        pass


class _ThreadExecutor:
    min_task_seconds = 0.0

    def __init__(self, context: WorkerContext, worker_count: int, use_processes: bool) -> None:
        self.worker_count, self._context = worker_count, context
        self._use_processes = use_processes
        self.threads = ThreadPoolExecutor(worker_count, thread_name_prefix="fit")
        self._futures: WeakSet[Future[Any]] = WeakSet()

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        if self._use_processes:
            future = self.threads.submit(call_in_process, self._context, function, *args)
        else:
            future = self.threads.submit(function, self._context, *args)
        self._futures.add(future)
        return future

    def cancel_pending(self) -> None:
        for future in list(self._futures):
            future.cancel()


@contextmanager
def open_local_executor(
    context: WorkerContext, worker_count: int, *, use_processes: bool = False
) -> Iterator[Executor]:
    """Yield a thread pool. With `use_processes`, each thread runs its calls in a process."""
    executor = _ThreadExecutor(context, worker_count, use_processes)
    try:
        yield executor
    except WorkerError as error:
        raise RunError(
            f"A worker process failed, perhaps for lack of memory: {error}. Completed results are "
            "stored; repeat the command to resume."
        ) from error
    finally:
        context.cancelled.set()
        executor.threads.shutdown(wait=False, cancel_futures=True)
        release_processes(context)
