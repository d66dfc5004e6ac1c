"""Import Keras without log output, isolate its global state, and validate its backend."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from types import ModuleType

from bench.errors import InputError
from bench.utils.process import make_shared_context, set_environment_default, suppress_logger

KERAS_LOCK = Lock()
"""Held while Keras trains: TensorFlow has one seed and one cache of kernels for all threads."""


@contextmanager
def suppress_tensorflow_logs() -> Iterator[None]:
    with (
        set_environment_default("TF_CPP_MIN_LOG_LEVEL", "3"),
        # oneDNN logs a banner before the log level applies, and is no faster at these sizes.
        set_environment_default("TF_ENABLE_ONEDNN_OPTS", "0"),
        suppress_logger("tensorflow", logging.ERROR),
    ):
        yield


def import_keras() -> ModuleType:
    """Import Keras. This takes seconds and almost 1 GB, so call it only where Keras is needed."""
    with suppress_tensorflow_logs():
        import keras
    return keras


@contextmanager
def isolate_keras_state() -> Iterator[None]:
    """Reset Keras's state, and restore the caller's layer names, dtype policy and seeds on exit."""
    import_keras()
    from keras.src.backend.common import global_state

    thread_state = vars(global_state.GLOBAL_STATE_TRACKER)
    saved_state = thread_state.copy()
    thread_state.clear()
    try:
        with suppress_tensorflow_logs(), _use_float32():
            yield
    finally:
        thread_state.clear()
        thread_state.update(saved_state)


@make_shared_context
def _use_float32() -> Iterator[None]:
    """Set `floatx`, which all threads share, unlike the rest of Keras's state."""
    config = import_keras().config
    floatx = config.floatx()
    config.set_floatx("float32")
    yield
    config.set_floatx(floatx)


def check_backend(dependents: list[str]) -> None:
    """Raise `InputError` if `dependents` need Keras and its backend is not installed.

    The backend is not imported. `dependents` are descriptions for the error message.
    """
    backend, origin = _get_configured_backend()
    package = "jax" if backend == "numpy" else backend  # Keras's NumPy backend imports JAX.
    if dependents and not (package.isidentifier() and find_spec(package)):
        raise InputError(
            f"The Keras backend is {backend!r} (set by {origin}), but {package} is not installed. "
            f"Install it, or set KERAS_BACKEND to an installed backend. Keras is needed for "
            f"{' and '.join(dependents)}."
        )


def _get_configured_backend() -> tuple[str, str]:
    """Return the backend's name and where it is set, with the precedence that Keras uses."""
    if backend := os.environ.get("KERAS_BACKEND"):
        return backend, "KERAS_BACKEND"
    config_path = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json")
    with suppress(OSError, RuntimeError, ValueError, KeyError, TypeError):
        return str(json.loads(config_path.expanduser().read_bytes())["backend"]), str(config_path)
    return "tensorflow", "default"
