"""The interface of an executor."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Event
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class WorkerContext(Protocol):
    """The data that every call needs, which is sent to each worker once."""

    cancelled: Event
    """Set when the executor closes, so that running calls can stop early."""


class Executor(Protocol):
    min_task_seconds: float
    """Calls that are estimated to be shorter than this should be batched."""

    @property
    def worker_count(self) -> int:
        """The number of concurrent calls, which can change on a cluster."""

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Schedule `function(context, *args)` on a worker."""

    def cancel_pending(self) -> None:
        """Cancel the calls that have not started."""
