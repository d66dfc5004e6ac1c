"""Call a tuner's methods, in the driver or in a worker process, and time them."""

import math
import sys
import time
from collections.abc import Hashable, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from bench.execution import worker
from bench.execution.base import WorkerContext
from bench.execution.processes import TransferError, WorkerError, WorkerProcess, acquire_process
from bench.execution.tasks import Task, wait_for
from bench.search.tuner_session import TunerSession
from bench.tuners.specs import TunerSpec
from bench.utils.clocks import get_cpu_time
from bench.utils.exceptions import describe_exception

STALL_SECONDS, TIMEOUT_SECONDS = 1.0, 15.0
# Neither applies until a call has also taken this multiple of the tuner's longest call.
_SLOWDOWN_FACTOR = 3


class TunerError(Exception):
    """A tuner raised an exception, proposed an invalid configuration or timed out."""


def _call_session(
    sessions: MutableMapping[Any, Any], session_id: Hashable, method: str, *args: Any
) -> tuple[Any, float]:
    """Return the method's result and its CPU seconds."""
    session, start = sessions.setdefault(session_id, TunerSession()), get_cpu_time()
    try:
        return getattr(session, method)(*args), get_cpu_time() - start
    except (Exception, SystemExit) as error:
        raise TunerError(describe_exception(error)) from None


def _call_worker_session(*args: Any) -> tuple[Any, float]:
    return _call_session(worker.state, *args)


def _load_tuner(spec: TunerSpec) -> float:
    """Import the tuner, so that no search is charged for that. Return its `long_call_seconds`."""
    return spec.load().long_call_seconds


class TunerRunner:
    """Runs all the searches of one tuner on the calling thread."""

    is_stalled = has_failed = False
    busy_since = math.inf

    def __init__(self, spec: TunerSpec) -> None:
        self.spec = spec
        self._sessions: dict[Hashable, TunerSession] = {}

    def call(self, session_id: Hashable, method: str, *args: Any) -> Task[tuple[Any, float]]:
        """Return a `TunerSession` method's result and CPU seconds, or raise `TunerError`."""
        if not self._sessions:
            _load_tuner(self.spec)
        yield from ()
        return _call_session(self._sessions, session_id, method, *args)

    def close(self) -> None:
        self._sessions.clear()


class ProcessTunerRunner(TunerRunner):
    """Runs them in a worker process, which can be stopped and has its own GIL."""

    def __init__(self, spec: TunerSpec, context: WorkerContext, deadline: float | None) -> None:
        super().__init__(spec)
        self._deadline, self._longest_seconds = deadline, 0.0
        self._error: TunerError | None = None
        self._exit_stack, self._thread = ExitStack(), ThreadPoolExecutor(1, f"tuner {spec.name}")
        self._process: Future[WorkerProcess | None] = self._thread.submit(self._start, context)

    @property
    def is_stalled(self) -> bool:  # type: ignore[override]
        """Whether the current call is so slow that other searches should not wait for it."""
        seconds = time.monotonic() - self.busy_since
        return seconds > max(STALL_SECONDS, _SLOWDOWN_FACTOR * self._longest_seconds)

    def call(self, session_id: Hashable, method: str, *args: Any) -> Task[tuple[Any, float]]:
        if (process := (yield from wait_for(self._process))) is None:
            return (yield from super().call(session_id, method, *args))
        future = self._thread.submit(self._call, process, session_id, method, *args)
        return (yield from wait_for(future))

    def close(self) -> None:
        super().close()
        # A process that is still in a call stays acquired, so that `release_processes` kills it.
        if self._process.done() and self.busy_since == math.inf:
            self._exit_stack.close()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _start(self, context: WorkerContext) -> WorkerProcess | None:
        """Return None for a tuner that cannot be sent to a process."""
        process = self._exit_stack.enter_context(
            acquire_process(context, needs_keras=self.spec.needs_keras)
        )
        try:
            self._longest_seconds = process.call(_load_tuner, self.spec)
        except TransferError:
            self._exit_stack.close()
            return None
        return process

    def _call(self, process: WorkerProcess, session_id: Hashable, *args: Any) -> tuple[Any, float]:
        if self._error:
            raise self._error
        self.busy_since, timeout = time.monotonic(), None
        if self._deadline is not None:
            timeout = max(TIMEOUT_SECONDS, _SLOWDOWN_FACTOR * self._longest_seconds)
            timeout = max(timeout, self._deadline - self.busy_since)
        try:
            return process.call(_call_worker_session, session_id, *args, timeout=timeout)
        except (WorkerError, TransferError) as error:
            self._error, self.has_failed = TunerError(str(error)), True
            raise self._error from None
        finally:
            self._longest_seconds = max(self._longest_seconds, time.monotonic() - self.busy_since)
            self.busy_since = math.inf


def create_tuner_runner(
    spec: TunerSpec, context: WorkerContext, deadline: float | None
) -> TunerRunner:
    """Use a process for custom code under a time limit, and to import TensorFlow concurrently."""
    imports_keras = spec.needs_keras and "keras" not in sys.modules
    if imports_keras or (deadline is not None and not spec.is_builtin):
        return ProcessTunerRunner(spec, context, deadline)
    return TunerRunner(spec)
