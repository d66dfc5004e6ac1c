"""Compile the kernels, or load them from the disk cache, before any fit is timed."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba.core import event

from bench.models.neural import numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.kernels.loops import train_steps
from bench.models.neural.spec import NetworkSpec


class _FirstCompilationListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._was_called = callback, False

    def on_start(self, _event: event.Event) -> None:
        if not self._was_called:
            self._was_called = True
            self._callback()

    def on_end(self, _event: event.Event) -> None:
        pass


def is_cache_empty() -> bool:
    """Return whether there is a disk cache, shared between processes, that lacks the kernels."""
    directory, pattern = train_steps.stats.cache_path, f"*{train_steps.py_func.__qualname__}*.nbi"
    return bool(directory) and not any(Path(directory).glob(pattern))


def load_engine(on_compile: Callable[[], None] = lambda: None) -> None:
    """Make the engine ready. `on_compile` is called once, and only if it has to be compiled."""
    if train_steps.signatures:
        return
    inputs, target = np.zeros((1, 1), np.float32), np.zeros(1, np.float32)
    job = TrainingJob(NetworkSpec(epochs=1), inputs, target, seed=0)
    with event.install_listener("numba:compile", _FirstCompilationListener(on_compile)):
        numba_engine.predict(job.config, numba_engine.train(job).weights, inputs)
