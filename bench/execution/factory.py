"""Open the executor that the options select."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.errors import InputError, format_option
from bench.execution.base import Executor, WorkerContext
from bench.execution.local import open_local_executor
from bench.utils.process import use_single_threaded_libraries


@contextmanager
def open_executor(
    context: WorkerContext, jobs: int, scheduler: Any = None, *, holds_gil: bool = False
) -> Iterator[Executor]:
    """Yield a Dask executor for `scheduler`, else `jobs` threads (processes if `holds_gil`)."""
    if scheduler is None:
        executor = open_local_executor(context, jobs, use_processes=holds_gil and jobs > 1)
    else:
        try:
            from bench.execution.dask import open_dask_executor
        except ModuleNotFoundError as error:
            raise InputError(
                f"{format_option('scheduler')} needs Dask: install tunebench's `cluster` extra.",
                "scheduler",
            ) from error
        executor = open_dask_executor(context, scheduler)
    with use_single_threaded_libraries(), executor as opened:
        yield opened
