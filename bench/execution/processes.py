"""Worker processes, for calls that hold the GIL, may crash or need a timeout.

A thread cannot be stopped, so this is the only timeout. The standard pools do not fit: one dead
worker breaks all of their calls, and they cannot start inside a daemonic process such as Dask's.
"""

import atexit
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import cloudpickle

from bench.execution import worker
from bench.execution.base import WorkerContext

T = TypeVar("T")

# Parallelism comes from running many calls.
_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)
# An idle process is reused until shortly before it exits.
_MAX_IDLE_SECONDS = 0.8 * worker.IDLE_TIMEOUT_SECONDS


class WorkerError(Exception):
    """A worker process ended during a call."""


class WorkerTimeoutError(WorkerError):
    """A call exceeded its timeout, and its process was stopped."""


class TransferError(Exception):
    """A call or its result cannot be pickled, or cannot be unpickled on the other side."""


def _get_environment() -> dict[str, str]:
    return os.environ | dict.fromkeys(_THREAD_VARIABLES, "1")


class WorkerProcess:
    """A Python process that runs one call at a time."""

    def __init__(self, keras_module: str = "") -> None:
        """It imports `keras_module`, if one is named, before its first call."""
        self.context: WorkerContext | None = None
        self.is_busy, self.released_at, self.parent_pid = False, time.monotonic(), os.getpid()
        self.is_reserved_for_keras = self.has_keras = bool(keras_module)
        """Whether it has imported Keras, which makes it the best process for more such calls."""
        descriptor, name = tempfile.mkstemp(prefix="tunebench-", suffix=".log")
        os.close(descriptor)
        self._traceback_path = Path(name)
        code = f"import sys; sys.path[:] = {[*map(str, sys.path)]!a}\n"
        code += f"from {worker.__name__} import serve_calls\n"
        code += f"serve_calls({name!a}, {keras_module!a})"
        self._process = subprocess.Popen(
            [sys.executable, "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_get_environment(),
            start_new_session=True,  # The driver handles Ctrl-C.
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], *args: Any, timeout: float | None = None) -> T:
        """Return `function(*args)`, or raise its exception, `WorkerError` or `TransferError`."""
        try:
            request = cloudpickle.dumps((function, args))
        except Exception as error:  # `__reduce__` can raise anything.
            raise TransferError(str(error)) from error
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((request, timeout), self._process.stdin)
            self._process.stdin.flush()
            outcome, payload, self.has_keras = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise self._describe_exit(timeout) from None
        except BaseException:  # After an interrupt, the reply would answer the next call.
            self.kill()
            raise
        try:
            result = pickle.loads(payload)
        except Exception as error:
            raise TransferError(str(error)) from error
        if outcome == worker.Outcome.RETURNED:
            return result
        raise result if outcome == worker.Outcome.RAISED else TransferError(result)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._traceback_path.unlink(missing_ok=True)

    def close(self) -> None:
        self.kill()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _describe_exit(self, timeout: float | None) -> WorkerError:
        status, dump = self._process.wait(), ""
        with suppress(OSError):
            dump = self._traceback_path.read_text(errors="replace")
        # The main thread's stack is the last, and starts with its innermost frame.
        stack = dump.rpartition("(most recent call first)")[2]
        frame = re.search(r'File "(.*)", line (\d+)', stack)
        location = f" ({Path(frame[1]).name}, line {frame[2]})" if frame else ""
        if timeout is not None and dump.startswith("Timeout"):
            return WorkerTimeoutError(f"it timed out after {timeout:.0f} s{location}")
        return WorkerError(f"its process ended with status {status}{location}")


_processes: list[WorkerProcess] = []
_lock = Lock()


@contextmanager
def acquire_process(
    context: WorkerContext, *, needs_keras: bool = False
) -> Iterator[WorkerProcess]:
    """Yield a process for exclusive use. Idle ones are reused, since their imports take seconds."""
    with _lock:
        if context.cancelled.is_set():
            raise CancelledError
        _discard_expired_processes()
        idle = [p for p in _processes if not p.is_busy and p.context in (context, None)]
        # Any call may import Keras, so excluding all such processes would start one per call.
        idle = [p for p in idle if needs_keras or not p.is_reserved_for_keras]
        if not idle:
            idle.append(WorkerProcess())
            _processes.extend(idle)
        process = max(idle, key=lambda p: (p.has_keras == needs_keras, p.context is context))
        is_new_context = process.context is None
        process.context, process.is_busy = context, True
    try:
        if is_new_context:
            process.call(worker.reset_state, Path.cwd(), [*map(str, sys.path)], _get_environment())
        yield process
    except WorkerError:
        if context.cancelled.is_set():
            raise CancelledError from None
        raise
    finally:
        process.is_busy = False


def start_keras_process(module_name: str) -> None:
    """Start a process that imports a module that needs Keras, unless one has Keras already."""
    with _lock:
        _discard_expired_processes()
        if "keras" not in sys.modules and not any(process.has_keras for process in _processes):
            _processes.append(WorkerProcess(module_name))


def call_in_process(
    context: WorkerContext,
    function: Callable[..., T],
    *args: Any,
    timeout: float | None = None,
    needs_keras: bool = False,
) -> T:
    """Return `function(context, *args)` from a worker process.

    What cannot be pickled runs on the calling thread instead, without the timeout.
    """
    with suppress(TransferError), acquire_process(context, needs_keras=needs_keras) as process:
        if not process.call(worker.has_context):
            process.call(worker.set_context, context)
        return process.call(worker.call_with_context, function, *args, timeout=timeout)
    return function(context, *args)


def release_processes(context: WorkerContext) -> None:
    """Kill the processes that are running calls of `context`, and make the others reusable."""
    with _lock:
        for process in [p for p in _processes if p.context is context]:
            if process.is_busy:
                process.kill()
                _processes.remove(process)
                continue
            with suppress(WorkerError):
                process.call(worker.clear_state)
            process.context, process.released_at = None, time.monotonic()


def _discard_expired_processes() -> None:
    _processes[:] = [p for p in _processes if p.parent_pid == os.getpid()]  # After a fork.
    for process in [p for p in _processes if not p.is_busy]:
        idle_seconds = 0 if process.context else time.monotonic() - process.released_at
        if not process.is_alive or idle_seconds > _MAX_IDLE_SECONDS:
            process.close()
            _processes.remove(process)


@atexit.register
def _close_processes() -> None:
    for process in _processes:
        if process.parent_pid == os.getpid():
            process.close()
