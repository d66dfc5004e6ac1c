import gc
import logging
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

import bench
from bench.models.baselines import BASELINES
from tests.support import ROOT, TINY_OPTIONS, make_mixed_table

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SHARED_DATA = ROOT.parent / "shared" / "data"


def pytest_collection_finish():
    """Freeze the imported objects, because every Keras fit ends with a garbage collection."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def shared_data():
    """A directory next to the checkout, with public tables that the project may not distribute."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public tables in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def closed_port():
    """A reserved loopback port that refuses every connection."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket.getsockname()[1]


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, closed_port):
    """Makes any accidental download fail."""
    monkeypatch.delenv("BENCH_DATA_DIR", raising=False)
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}")


@pytest.fixture
def no_reports(monkeypatch):
    """Skips writing the reports, whose figures take seconds."""
    monkeypatch.setattr(
        "bench.workflows.nested_cv.pipeline.write_outputs", lambda analysis, directory: None
    )


@contextmanager
def _disable_slow_models():
    """Remove the trees, the quadratic model and the base learners, which dominate a tiny run."""
    with patch.dict(BASELINES), patch("bench.search.experiment.BASE_LEARNERS", ()):
        for name in ("extra_trees", "gradient_boosting", "quadratic"):
            BASELINES.pop(name, None)
        yield


@pytest.fixture
def no_trees():
    with _disable_slow_models():
        yield


@pytest.fixture
def run(tmp_path_factory, no_reports):
    """Calls `bench.run` on a tiny budget in a new directory, without reports, export or trees."""

    def run_benchmark(data, target=None, *, trees=False, **options):
        defaults = TINY_OPTIONS | {"out": tmp_path_factory.mktemp("run"), "export": False}
        with nullcontext() if trees else _disable_slow_models():
            return bench.run(data, target, **defaults | options)

    return run_benchmark


@pytest.fixture(scope="session")
def mixed_run(tmp_path_factory):
    """A finished run with every column type and every output. Tests must not modify it."""
    return bench.run(make_mixed_table(), "y", out=tmp_path_factory.mktemp("mixed"), **TINY_OPTIONS)


@pytest.fixture
def python(tmp_path):
    """Runs Python in a subprocess, in `tmp_path`."""

    def run_python(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run_python


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process. Returns its exit status, stdout and stderr."""
    from bench.cli import main

    def run_command(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        monkeypatch.setattr(os, "_exit", sys.exit)
        monkeypatch.setattr(gc, "freeze", lambda: None)
        monkeypatch.setattr(logging.getLogger("bench"), "propagate", True)  # `main` changes it.
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def write(tmp_path):
    """Writes text to a file in `tmp_path`. Returns its path."""

    def write_file(text, name="table.csv", encoding="utf-8") -> Path:
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_file
