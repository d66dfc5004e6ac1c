"""Write `model.keras` beside the reports, with TensorFlow's import off the driver's GIL."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any, Self

from bench.execution.processes import acquire_process, release_processes
from bench.storage.results import Results
from bench.utils.keras_import import import_keras


class KerasExporter:
    """A context manager. It uses a worker process unless this one has already imported Keras."""

    def __init__(self, *, preload: bool) -> None:
        """With `preload`, start importing Keras now."""
        self.cancelled = Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="export")
        if preload:
            self._thread.submit(self._call, _preload_keras)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancelled.set()
        release_processes(self)
        self._thread.shutdown(wait=False, cancel_futures=True)

    def submit(self, results: Results, path: Path) -> Future[None]:
        model = results.models[str(results.info.exported)]
        arguments = (model, results.schema, results.table.info.columns, path.absolute())
        return self._thread.submit(self._call, _save_model, *arguments)

    def _call(self, function: Callable[..., None], *args: Any) -> None:
        if "keras" in sys.modules:
            function(*args)
            return
        with acquire_process(self, needs_keras=True) as process:
            process.call(function, *args)


def _preload_keras() -> None:
    import_keras()


def _save_model(*arguments: Any) -> None:
    from bench.export.keras_model import save_model

    save_model(*arguments)
