"""Interleave sequential tasks on one thread. A task is a generator that yields futures."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Task = Generator[Future[Any], None, T]

_POLL_SECONDS = 0.1


def make_completed_future(result: Any = None) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def wait_for(future: Future[T]) -> Task[T]:
    """Suspend the calling task until `future` is done: `result = yield from wait_for(future)`."""
    if not future.done():
        yield future
    return future.result()


def run_tasks(tasks: Iterable[Task[T]], should_stop: Callable[[], bool] = lambda: False) -> list[T]:
    """Return, in order, the results of the tasks that end before `should_stop` returns true."""
    ready: SimpleQueue[tuple[int, Task[T]]] = SimpleQueue()
    for indexed_task in enumerate(tasks):
        ready.put(indexed_task)
    task_count = ready.qsize()
    results: dict[int, T] = {}

    def advance(index: int, task: Task[T]) -> None:
        try:
            next(task).add_done_callback(lambda _: ready.put((index, task)))
        except StopIteration as stop:
            results[index] = stop.value

    while len(results) < task_count and not should_stop():
        with suppress(Empty):
            advance(*ready.get(timeout=_POLL_SECONDS))
    return [results[index] for index in sorted(results)]


def run_task(task: Task[T]) -> T:
    """Run one task to its end, and return its result."""
    (result,) = run_tasks([task])
    return result
