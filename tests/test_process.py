"""Importing or calling the package leaves process-wide state unchanged."""

import gc
import logging
import os
import random
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import distributed  # noqa: F401  (Importing it sets the levels of its loggers.)
import matplotlib
import numpy as np
import optuna
import pooch
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bench
from bench.data.encoding import to_arrays
from bench.execution import dask as cluster
from bench.io.datasets import DatasetConfig, fetch_dataset_file
from bench.models.neural import keras_engine
from bench.models.neural.keras_engine import keras, tf
from bench.models.neural.spaces import load_space
from bench.storage.directory import load_results
from bench.tuners import keras_tuners
from bench.utils.process import suppress_logger, suppress_warnings, use_single_threaded_libraries
from tests.support import TINY_OPTIONS, TINY_SPACE, make_job, make_quadratic_table

LOGGERS = ["", "optuna", "distributed", "distributed.client", "tensorflow", "matplotlib"]


def get_process_state():
    return {
        "environment": dict(os.environ),
        "path": [*sys.path, Path.cwd()],
        "switch interval": sys.getswitchinterval(),
        "BLAS": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "warnings": (list(warnings.filters), warnings.showwarning),
        "loggers": {name: logging.getLogger(name).level for name in LOGGERS},
        "pooch": (pooch.get_logger().level, list(pooch.get_logger().filters)),
        "random": hash(random.getstate()),
        "NumPy": (np.geterr(), np.random.get_state()[2]),  # noqa: NPY002
        # Matplotlib resolves its backend on the first read of this key, which box plots cause.
        "matplotlib": {
            key: value for key, value in dict.items(matplotlib.rcParams) if key != "backend"
        },
        "Keras": (keras.config.floatx(), keras.config.dtype_policy().name),
    }


@pytest.fixture
def caller_settings(monkeypatch):
    """Settings that all differ from the package's, so that a missing restore is detected."""
    for name in ("TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"):
        monkeypatch.delenv(name, raising=False)
    for name in LOGGERS[1:]:
        monkeypatch.setattr(logging.getLogger(name), "level", logging.INFO)
    with threadpool_limits(2):
        yield


@pytest.fixture
def keras_caller():
    """Changes Keras's global state as a caller might. Returns the name of a new layer."""

    def configure_keras():
        keras.config.set_floatx("float16")
        keras.config.set_dtype_policy("mixed_float16")
        tf.random.set_seed(7)
        return keras.layers.Dense(1, kernel_initializer="zeros").name

    keras.backend.clear_session(free_memory=False)
    yield configure_keras
    keras.config.set_floatx("float32")
    tf.random.set_seed(None)
    keras.backend.clear_session(free_memory=False)


def test_import_preserves_optuna_verbosity():
    import bench.analysis.studies
    import bench.tuners.optuna_tuners  # noqa: F401

    assert optuna.logging.get_verbosity() == logging.INFO


def test_run_is_silent_and_preserves_process_state(
    caller_settings, keras_caller, tmp_path, capfd, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    table, tuners = make_quadratic_table(), ["optuna-tpe", "kt-random"]
    assert keras_caller() == "dense"
    initial_state, threads = get_process_state(), set(threading.enumerate())
    bench.run(
        table,
        "y",
        out=tmp_path,
        **TINY_OPTIONS | {"tuners": tuners, "trials": 3, "outer_folds": 2, "folds": 2},
    )
    assert get_process_state() == initial_state
    assert (*capfd.readouterr(), caplog.messages) == ("", "", [])
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive(), thread.name
    assert keras_caller() == "dense_1"

    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")
    exported = keras.saving.load_model(tmp_path / "model.keras")
    outputs = exported({name: table[[name]].to_numpy() for name in exported.input})
    results = load_results(tmp_path)
    expected = results.models[results.info.exported].predict(
        to_arrays(results.table.features), np.arange(len(table))
    )
    np.testing.assert_allclose(np.ravel(outputs), expected, atol=1e-5)


def test_keras_fit_is_isolated_from_the_callers_keras_state(caller_settings, keras_caller):
    job = make_job(shuffle=True, dropout=0.2)
    expected_weights = keras_engine.train(job).weights
    assert keras_caller() == "dense"
    draws = [float(tf.random.uniform(())) for _ in range(2)]
    tf.random.set_seed(7)
    assert float(tf.random.uniform(())) == draws[0]
    initial_state = get_process_state()
    np.testing.assert_array_equal(keras_engine.train(job).weights, expected_weights)
    assert get_process_state() == initial_state
    assert float(tf.random.uniform(())) == draws[1]
    assert keras_caller() == "dense_1"


def test_concurrent_fits_preserve_process_state(caller_settings):
    table = make_quadratic_table()

    def fit(trials):
        bench.TunedRegressor(space=TINY_SPACE, trials=trials).fit(table[["a", "b"]], table["y"])

    initial_state = get_process_state()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, [2, 4, 6]))
    assert get_process_state() == initial_state


@pytest.mark.parametrize(
    "make_context",
    [use_single_threaded_libraries, lambda: suppress_logger("optuna", logging.ERROR)],
    ids=["libraries", "logger"],
)
def test_shared_context_is_restored_by_the_last_exit(make_context, caller_settings):
    initial_state = get_process_state()
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(make_context())
        second.enter_context(make_context())
        first.close()
        assert get_process_state() != initial_state
    assert get_process_state() == initial_state


def test_overlapping_warning_suppressions_restore_the_filters():
    initial_state = get_process_state()
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(suppress_warnings())
        second.enter_context(suppress_warnings())
        first.close()
    assert get_process_state() == initial_state


def test_failed_connection_preserves_process_state(caller_settings, closed_port, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.1)
    initial_state = get_process_state()
    with (
        pytest.raises(bench.InputError, match=str(closed_port)),
        cluster.open_dask_executor(None, f"tcp://127.0.0.1:{closed_port}"),
    ):
        pass
    # Dask draws its retry delays from `random`.
    assert get_process_state() | {"random": None} == initial_state | {"random": None}


def test_dask_worker_plugin_restores_process_state(caller_settings):
    plugin = cluster._ContextPlugin("name", [])
    initial_state = get_process_state()
    plugin.setup(worker=None)
    assert get_process_state() != initial_state
    plugin.teardown(worker=None)
    assert get_process_state() == initial_state


def test_failed_download_is_silent_and_preserves_process_state(
    closed_port, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path)
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url = f"http://127.0.0.1:{closed_port}/table.csv"
    initial_state = get_process_state()
    with pytest.raises(bench.InputError, match="ConnectionError"):
        fetch_dataset_file(
            DatasetConfig(name="mine", directory=tmp_path, file="table.csv", url=url, target="y"),
            None,
        )
    assert get_process_state() == initial_state
    assert not caplog.messages


def test_oracle_is_garbage_collected_with_its_tuner():
    tuner = keras_tuners.Random(load_space(TINY_SPACE, row_count=100), seed=1)
    tuner.tell(tuner.ask(), 1.0)
    oracle = weakref.ref(tuner._oracle)
    del tuner
    gc.collect()
    assert oracle() is None
