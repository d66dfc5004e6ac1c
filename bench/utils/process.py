"""Context managers that change process-wide settings and restore them on exit."""

import logging
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from pathlib import Path
from threading import Lock
from typing import Any

from threadpoolctl import threadpool_limits

_LIBRARIES = {"sklearn", "scipy", "numpy", "pandas", "optuna", "keras_tuner", "keras", "tensorflow"}
_SWITCH_INTERVAL_SECONDS = 1e-4
"""A worker needs the GIL briefly between kernels. With the default 5 ms, it would mostly wait."""


def make_shared_context(
    generator_function: Callable[..., Iterator[None]],
) -> Callable[..., AbstractContextManager[None]]:
    """Return a reference-counted `contextmanager`, whose blocks may overlap and exit in any order.

    Among blocks with equal arguments, on any threads, the first to enter runs `generator_function`
    up to its `yield`, and the last to exit runs the rest, even after an exception.
    """
    lock = Lock()
    reference_counts: Counter[Hashable] = Counter()
    generators: dict[Hashable, Iterator[None]] = {}

    @contextmanager
    @wraps(generator_function)
    def enter_context(*args: Hashable) -> Iterator[None]:
        with lock:
            if not reference_counts[args]:
                generators[args] = generator_function(*args)
                next(generators[args])
            reference_counts[args] += 1
        try:
            yield
        finally:
            with lock:
                reference_counts[args] -= 1
                if not reference_counts[args]:
                    next(generators.pop(args), None)

    return enter_context


@make_shared_context
def suppress_logger(name: str, min_level: int) -> Iterator[None]:
    """Drop records below `min_level`. Import the logger's library first: that may set the level."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(max(min_level, logger.getEffectiveLevel()))
    yield
    logger.setLevel(level)


@make_shared_context
def set_environment_default(name: str, value: str) -> Iterator[None]:
    """Set the environment variable `name` within the block, unless it is already set."""
    was_set = name in os.environ
    os.environ.setdefault(name, value)
    yield
    if not was_set:
        os.environ.pop(name, None)


@make_shared_context
def use_one_blas_thread() -> Iterator[None]:
    import scipy.linalg  # noqa: F401  (It bundles a BLAS, and only loaded ones are limited.)

    with threadpool_limits(1, "blas"):
        yield


@make_shared_context
def restore_warning_filters() -> Iterator[None]:
    """Undo all changes that any thread makes to the warning filters within the block."""
    with warnings.catch_warnings():
        yield


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore warnings. `catch_warnings` alone can make another thread's filters permanent."""
    with restore_warning_filters(), warnings.catch_warnings(action="ignore"):
        yield


def ignore_library_warnings() -> None:
    """Ignore warnings from a lasso or ridge path's weakest penalties, which are not selected."""
    # Imported lazily, because commands that fit nothing also use this module.
    from scipy.linalg import LinAlgWarning
    from sklearn.exceptions import ConvergenceWarning

    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", LinAlgWarning)


def _show_unless_from_library(
    show_warning: Callable[..., None], message: Any, category: Any, filename: str, *args: Any
) -> None:
    """Filter by file: scikit-learn resets the filters around each tree, which races on threads."""
    if _LIBRARIES.isdisjoint(Path(filename).parts):
        show_warning(message, category, filename, *args)


@make_shared_context
def use_single_threaded_libraries() -> Iterator[None]:
    """Limit BLAS to one thread, shorten the GIL switch interval and hide library warnings.

    Parallelism comes from concurrent fits, and results must not depend on the core count.
    """
    with use_one_blas_thread(), restore_warning_filters():
        ignore_library_warnings()
        interval, show_warning = sys.getswitchinterval(), warnings.showwarning
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        warnings.showwarning = partial(_show_unless_from_library, show_warning)
        yield
        warnings.showwarning = show_warning
        sys.setswitchinterval(interval + 5e-7)  # Python rounds it down to whole microseconds.
