"""An executor on a Dask cluster."""

import logging
import math
import pickle
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock, Thread
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from bench.config.version import REVISION, VERSION
from bench.errors import InputError, RunError
from bench.execution.base import Executor, WorkerContext
from bench.execution.processes import release_processes
from bench.utils.process import (
    ignore_library_warnings,
    restore_warning_filters,
    suppress_logger,
    use_one_blas_thread,
)

T = TypeVar("T")

_CHUNK_BYTES = 2**28
_CONNECT_TIMEOUT_SECONDS = 5
# A scheduler that does not respond must not delay Ctrl-C.
_DISCONNECT_TIMEOUT_SECONDS = 1.5


def _get_version() -> str:
    return f"{VERSION} (engine revision {REVISION})"


class _PayloadChunk(WorkerPlugin):
    """A part of the pickled context, since no value in a Dask message may exceed 4 GiB."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content = name, content


class _ContextPlugin(WorkerPlugin):
    """Holds the context. The scheduler sends a plugin once to each present or future worker."""

    def __init__(self, name: str, chunk_names: list[str]) -> None:
        self.name, self._chunk_names, self._driver_version = name, chunk_names, _get_version()
        self._context: WorkerContext | None = None

    def setup(self, worker: Any) -> None:
        self._lock = Lock()
        self._exit_stack = ExitStack()  # The worker may be the caller's, and outlive the run.
        self._exit_stack.enter_context(use_one_blas_thread())
        self._exit_stack.enter_context(restore_warning_filters())
        ignore_library_warnings()

    def get_context(self, worker: Any) -> WorkerContext:
        if _get_version() != self._driver_version:
            raise InputError(
                f"The worker {worker.address} has tunebench {_get_version()}, and this machine has "
                f"{self._driver_version}. Install the same version on both."
            )
        with self._lock:
            if self._context is None:
                chunks = [worker.plugins[name] for name in self._chunk_names]
                self._context = pickle.loads(b"".join(chunk.content for chunk in chunks))
                for chunk in chunks:
                    chunk.content = b""
            return self._context

    def teardown(self, worker: Any) -> None:
        if self._context:
            self._context.cancelled.set()
            release_processes(self._context)
        self._exit_stack.close()


class _CleanupPlugin(SchedulerPlugin):
    """Removes the context from the cluster if its driver disconnects without doing so."""

    def __init__(self, name: str, driver_id: str, plugin_names: list[str]) -> None:
        self.name, self._driver_id, self._plugin_names = name, driver_id, plugin_names

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._driver_id:
            scheduler.remove_plugin(self.name)
            for name in scheduler.worker_plugins.keys() & self._plugin_names:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)


def _call_with_context(plugin_name: str, function: Callable[..., T], pickled_args: bytes) -> T:
    worker: Any = get_worker()
    return function(worker.plugins[plugin_name].get_context(worker), *pickle.loads(pickled_args))


class _DaskExecutor:
    min_task_seconds = 0.05  # A task costs the driver and the scheduler a few milliseconds.

    def __init__(self, client: Client, plugin_name: str) -> None:
        self._client, self._plugin_name = client, plugin_name
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._thread_count, self._counted_at = 0, -math.inf

    @property
    def worker_count(self) -> int:
        if time.monotonic() > self._counted_at + 1:
            self._thread_count = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return self._thread_count

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        # Dask would search unpickled arguments for futures, and rebuild their dataclasses.
        future: Any = self._client.submit(
            _call_with_context, self._plugin_name, function, cloudpickle.dumps(args), pure=False
        )
        self._futures.add(future)
        return future

    def cancel_pending(self) -> None:
        self._client.cancel([future for future in self._futures if not future.done()])


@contextmanager
def open_dask_executor(context: WorkerContext, scheduler: str | Client) -> Iterator[Executor]:
    """Yield an executor on the cluster. A client that the caller passes stays open."""
    connection = ExitStack()
    if isinstance(scheduler, Client):
        client = scheduler
    else:
        client = connection.enter_context(_connect(scheduler))
    name, pickled = f"tunebench-{uuid.uuid4().hex}", cloudpickle.dumps(context)
    chunk_offsets = {f"{name}-{start}": start for start in range(0, len(pickled), _CHUNK_BYTES)}
    executor = _DaskExecutor(client, name)

    def disconnect() -> None:
        # The plugins may never have been registered, or the scheduler may be gone.
        with connection, suppress(ValueError, KeyError, OSError):
            if client.status == "running":
                executor.cancel_pending()
                for plugin_name in (*chunk_offsets, name):
                    client.unregister_worker_plugin(plugin_name)
                client.unregister_scheduler_plugin(name)

    try:
        client.register_plugin(_CleanupPlugin(name, client.id, [*chunk_offsets, name]))
        for chunk_name, start in chunk_offsets.items():
            client.register_plugin(_PayloadChunk(chunk_name, pickled[start : start + _CHUNK_BYTES]))
        del pickled
        client.register_plugin(_ContextPlugin(name, list(chunk_offsets)))
        yield executor
    except ImportError as error:
        raise InputError(
            f"The cluster cannot import tunebench ({error}). Install {_get_version()} where its "
            "scheduler and workers run."
        ) from error
    except (CancelledError, CommClosedError, KilledWorker) as error:
        cause = "The connection to the Dask scheduler was lost."
        if isinstance(error, KilledWorker):
            cause = "Several workers died on the same fit, perhaps for lack of memory."
        raise RunError(
            f"{cause} Completed trials are stored; repeat the command to resume."
        ) from error
    finally:
        context.cancelled.set()
        release_processes(context)
        thread = Thread(target=disconnect, daemon=True)
        thread.start()
        thread.join(_DISCONNECT_TIMEOUT_SECONDS)


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    with (  # Both log the errors that they also raise.
        suppress_logger("distributed", logging.CRITICAL),
        suppress_logger("distributed.client", logging.CRITICAL),
    ):
        try:
            client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            message = f"Cannot reach a Dask scheduler at {address}: {error}."
            raise InputError(message, "scheduler") from error
        try:
            yield client
        finally:
            client.close()
