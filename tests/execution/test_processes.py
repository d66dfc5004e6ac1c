"""A worker process enforces timeouts, reports its own exit, and is replaced afterwards."""

import os
import time
from threading import Event
from types import SimpleNamespace

import pytest

from bench.execution.processes import (
    WorkerError,
    WorkerTimeoutError,
    acquire_process,
    release_processes,
)


@pytest.fixture
def context():
    context = SimpleNamespace(cancelled=Event())
    yield context
    release_processes(context)


def hold_gil():
    return sum(range(10**10))  # A finite loop in C, so that a missed timeout cannot hang.


def test_timeout_stops_a_call_that_holds_the_gil(context):
    with acquire_process(context) as process:
        process.call(repr, hold_gil)  # Imports this module, which must not count as a timeout.
        pid = process.call(os.getpid, timeout=0.2)
        process.call(time.sleep, 0.3)  # The timeout of a finished call is cancelled.
        with pytest.raises(WorkerTimeoutError, match=r"test_processes\.py"):
            process.call(hold_gil, timeout=0.2)
        assert not process.is_alive
    with acquire_process(context) as replacement:
        assert replacement.call(os.getpid) != pid


def test_exit_during_a_call_is_reported_with_its_status(context):
    with acquire_process(context) as process, acquire_process(context) as other_process:
        with pytest.raises(WorkerError, match="status 7") as raised:
            process.call(os._exit, 7, timeout=60)
        assert not isinstance(raised.value, WorkerTimeoutError)
        assert other_process.call(abs, -1) == 1


def test_exception_in_a_call_is_raised_and_the_process_survives(context):
    with acquire_process(context) as process:
        with pytest.raises(ZeroDivisionError):
            process.call(divmod, 1, 0)
        assert process.call(divmod, 7, 2) == (3, 1)
