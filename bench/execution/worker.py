"""The code that runs inside a `WorkerProcess`."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum, auto
from importlib import import_module, invalidate_caches
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, NoReturn, TypeVar

import cloudpickle

from bench.utils.process import use_single_threaded_libraries

T = TypeVar("T")

IDLE_TIMEOUT_SECONDS = 120
"""A process that serves no run exits after this long."""

state: dict[object, Any] = {}
"""Objects that calls keep between them, until the run ends."""
_exit_stack = ExitStack()


class Outcome(Enum):
    RETURNED, RAISED, UNTRANSFERABLE = auto(), auto(), auto()


def serve_calls(traceback_path: str, preloaded_module: str) -> NoReturn:
    """Answer the pickled calls on standard input until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a call prints must not mix with the replies.
    queue: SimpleQueue[tuple[bytes, float | None]] = SimpleQueue()
    Thread(target=_read_requests, args=(requests, queue, traceback_path), daemon=True).start()
    if preloaded_module:
        gc.disable()  # Imports allocate millions of objects, but almost no garbage.
        with suppress(Exception):  # The call that needs the module reports the error.
            import_module(preloaded_module)
        gc.freeze()
        gc.enable()
    with Path(traceback_path).open("w") as traceback_file, suppress(Empty, OSError):
        faulthandler.enable(traceback_file, all_threads=False)
        while True:
            request, timeout = queue.get(timeout=None if state else IDLE_TIMEOUT_SECONDS)
            reply = _execute(request, timeout, traceback_file)
            sys.stdout.flush()
            pickle.dump((*reply, "keras" in sys.modules), replies)
            replies.flush()
    _exit(traceback_path)


def reset_state(directory: Path, module_paths: list[str], environment: dict[str, str]) -> None:
    """Adopt the driver's present working directory, module paths and environment."""
    os.chdir(directory)
    sys.path[:] = module_paths
    os.environ.clear()
    os.environ.update(environment)
    invalidate_caches()
    state["is_in_use"] = True


def clear_state() -> None:
    """Forget a run, and the user's modules, which may be edited before the next one."""
    state.clear()
    _exit_stack.close()
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        path = str(vars(module).get("__file__")) if isinstance(module, type(sys)) else ""
        is_library = path.startswith(installed) or "site-packages" in path
        if path.endswith(".py") and not is_library and name.partition(".")[0] != "bench":
            del sys.modules[name]


def has_context() -> bool:
    return "context" in state


def set_context(context: object) -> None:
    state["context"] = context
    _exit_stack.enter_context(use_single_threaded_libraries())


def call_with_context(function: Callable[..., T], *args: Any) -> T:
    return function(state["context"], *args)


def _execute(
    request: bytes, timeout: float | None, traceback_file: IO[str]
) -> tuple[Outcome, bytes]:
    try:
        function, args = pickle.loads(request)
    except Exception as error:
        return Outcome.UNTRANSFERABLE, pickle.dumps(repr(error))
    if timeout is not None:  # Its watchdog thread needs no GIL, so native code is stopped too.
        faulthandler.dump_traceback_later(timeout, file=traceback_file, exit=True)
    try:
        outcome, result = Outcome.RETURNED, function(*args)
    except BaseException as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        outcome, result = Outcome.RAISED, error
    faulthandler.cancel_dump_traceback_later()
    try:
        return outcome, cloudpickle.dumps(result)
    except Exception as error:
        return Outcome.UNTRANSFERABLE, pickle.dumps(repr(error))


def _read_requests(requests: IO[bytes], queue: SimpleQueue[Any], traceback_path: str) -> None:
    """The pipe closes however the driver ends, `kill -9` included."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            queue.put(pickle.load(requests))
    _exit(traceback_path)


def _exit(traceback_path: str) -> NoReturn:
    with suppress(OSError):
        Path(traceback_path).unlink()
    os._exit(0)
