"""Behaviour that differs on Windows, in containers and with old libraries."""

import time

import numpy as np
import pytest

from bench.storage.database import Entry, open_in_memory
from bench.utils import clocks
from bench.utils.compiling import compile_cached
from tests.support import make_quadratic_table


def test_characters_outside_the_code_page_are_escaped(python, write):
    path = write(make_quadratic_table().rename(columns={"a": "面积"}).to_csv(index=False))
    command = ["-m", "bench", "inspect", "--data", path, "--target", "y"]
    process = python(*command, PYTHONIOENCODING="cp1252")
    assert (process.returncode, "\\u9762\\u79ef" in process.stdout) == (0, True)


def test_low_resolution_thread_clock_is_not_used(monkeypatch):
    monkeypatch.setattr(time, "thread_time", lambda: time.process_time() // 0.5 * 0.5)
    uncached = clocks._has_high_resolution_thread_time.__wrapped__
    monkeypatch.setattr(clocks, "_has_high_resolution_thread_time", uncached)
    readings = [clocks.get_cpu_time() for _ in range(5)]
    assert min(np.diff(readings)) > 0


def test_kernel_compiles_without_a_cache_directory():
    namespace = {}
    # A function without a source file has no cache directory.
    exec("def double(x):\n    return 2 * x", namespace)
    assert compile_cached()(namespace["double"])(4) == 8


def test_kernel_cache_name_contains_the_target_cpus_tile_size(python):
    code = "from bench.models.neural.kernels import loops as k; print(k.train_steps.__qualname__)"
    assert python("-c", code, NUMBA_CPU_NAME="generic").stdout.strip().endswith("_4x1")


def test_store_contains_only_its_arrays_and_rejects_objects():
    with open_in_memory() as database:
        database.put({"key": Entry({}, {"a": np.ones(2)})})
        assert list(database.get("key").arrays) == ["a"]
        with pytest.raises(TypeError, match="object"):
            database.put({"key": Entry({}, {"a": np.array([{}])})})
