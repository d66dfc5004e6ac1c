import resource
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pandas as pd
import psutil
import pytest

from bench.models.neural import numba_engine
from benchmarks import kills
from tests.support import TINY_ARGUMENTS, make_quadratic_table

ARGUMENTS = [
    "--dataset",
    "auto_mpg",
    *TINY_ARGUMENTS,
    "--trials",
    "20",
    "--no-tutorials",
    "--no-export",
]
ARGUMENTS += ["--tuner", "optuna-tpe,optuna-hyperband,grid", "--folds", "2", "--outer-folds", "2"]


@pytest.mark.slow
def test_run_resumed_after_full_disk_and_kills_gives_identical_results(cli, tmp_path, no_reports):
    assert cli("run", *ARGUMENTS, "--out", "uninterrupted")[0] == 0
    directory = tmp_path / "stopped"

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    command = [sys.executable, "-m", "bench", "run", *ARGUMENTS, "--out", directory]
    result = subprocess.run(
        command, preexec_fn=limit_file_size, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert "Finished trials are stored" in result.stderr
    assert "Traceback" not in result.stderr
    for stored_bytes in (600_000, 1_200_000):
        process = kills.kill_at_store_size(ARGUMENTS, directory, stored_bytes)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert "is incomplete" in cli("report", directory)[2]
    assert cli("run", *ARGUMENTS, "--out", directory)[0] == 0
    assert kills.has_same_results(tmp_path / "uninterrupted", directory)


def wait_until_training(process, directory, timeout_seconds=120):
    """Wait until the store exists and a worker thread has used more CPU than the baselines do."""
    deadline = time.monotonic() + timeout_seconds
    while process.poll() is None and time.monotonic() < deadline:
        threads = psutil.Process(process.pid).threads()
        is_busy = any(thread.user_time > 1.5 for thread in threads if thread.id != process.pid)
        if is_busy and (directory / "store.sqlite").exists():
            return
        time.sleep(0.05)
    pytest.fail(f"The run did not start training; its exit status is {process.poll()}.")


def test_sigint_interrupts_a_long_fit_that_locks_the_directory(cli, tmp_path, write):
    long_recipe = write("layers = [[512, 512]]\nepochs = 1000000", "long.toml")
    arguments = [
        "--dataset",
        "auto_mpg",
        "--recipe",
        str(long_recipe),
        "--trials",
        "0",
        "--outer-folds",
        "2",
        "--no-export",
    ]
    process = kills.start_run(arguments, tmp_path / "out")
    try:
        wait_until_training(process, tmp_path / "out")
        status, _, stderr = cli("run", *arguments, "--out", "out")
        assert (status, "in use by another run" in stderr) == (2, True)
        process.send_signal(signal.SIGINT)
        assert "resume" in process.communicate(timeout=60)[1]
        assert process.returncode == 130
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("extension", [{"trials": 9}, {"tuners": "optuna-tpe,random,grid"}])
def test_extended_run_reuses_stored_fits(extension, run, tmp_path, monkeypatch):
    trials = run(make_quadratic_table(), "y", out=tmp_path).trials
    stored_count = 3 * len(trials.drop_duplicates(["split", "inner_score"]))
    monkeypatch.setattr("bench.models.neural.fit_cache._MAX_BYTES", 0)  # Count refits in both runs.
    spy = Mock(wraps=numba_engine.start_training)
    monkeypatch.setattr(numba_engine, "start_training", spy)
    extended = run(make_quadratic_table(), "y", out=tmp_path, **extension)
    trained_count = spy.call_count
    fresh = run(make_quadratic_table(), "y", **extension)
    pd.testing.assert_frame_equal(extended.predictions, fresh.predictions, check_exact=True)
    assert (
        0 < trained_count <= spy.call_count - trained_count - stored_count + 3
    )  # Allow for warm-up fits.
