"""Kill runs at random moments, and check that each resumes to the same results."""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.storage.directory import load_results
from benchmarks.output import print_table

_COMMON_ARGUMENTS = [
    "--dataset",
    "auto_mpg",
    "--space",
    "lists",
    "--no-tutorials",
    "--no-export",
    "--outer-folds",
    "2",
]
KILL_COUNTS = {
    ("--tuner", "random,grid,optuna-tpe,optuna-hyperband", "--trials", "20"): 14,
    ("--tuner", "kt-random,kt-bayesian,kt-hyperband", "--trials", "11"): 6,
}
"""The number of runs to kill, by their arguments."""


def start_run(arguments: Sequence[str], directory: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "bench", "run", *arguments, "--out", str(directory)]
    return subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def run_to_completion(arguments: Sequence[str], directory: Path) -> None:
    process = start_run(arguments, directory)
    stderr = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(stderr)


def kill_at_store_size(
    arguments: Sequence[str], directory: Path, stored_bytes: float
) -> subprocess.Popen[str]:
    """Start a run, and kill it once its store has grown to `stored_bytes`."""
    process = start_run(arguments, directory)
    while (
        process.poll() is None
        and sum(map(_get_file_size, directory.glob("store.*"))) < stored_bytes
    ):
        time.sleep(0.002)
    process.kill()
    return process


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # SQLite deletes its journals at any time.
        return 0


def has_same_results(first: Path, second: Path) -> bool:
    a, b = load_results(first), load_results(second)
    timings = ["seconds", "thinking_seconds"]
    trials: list[pd.DataFrame] = [results.trials.drop(columns=timings) for results in (a, b)]
    return (
        a.predictions.equals(b.predictions)
        and trials[0].equals(trials[1])
        and a.info.fits == b.info.fits
    )


def check_resumption(
    arguments: Sequence[str], kill_count: int, root_directory: Path
) -> list[object]:
    run_to_completion(arguments, root_directory / "uninterrupted")
    size = (root_directory / "uninterrupted" / "store.sqlite").stat().st_size
    killed_count = identical_count = 0
    # During a run, the write-ahead log is several times the size of the finished store.
    for number, stored_bytes in enumerate(
        np.random.default_rng(0).uniform(0, 3 * size, kill_count)
    ):
        process = kill_at_store_size(arguments, root_directory / str(number), stored_bytes)
        process.communicate()
        killed_count += process.returncode == -signal.SIGKILL
        run_to_completion(arguments, root_directory / str(number))
        identical_count += has_same_results(
            root_directory / "uninterrupted", root_directory / str(number)
        )
    return [arguments[1], killed_count, f"{identical_count} of {kill_count}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as root_directory:
        rows = (
            check_resumption(
                [*arguments, *_COMMON_ARGUMENTS], kill_count, Path(root_directory, arguments[1])
            )
            for arguments, kill_count in KILL_COUNTS.items()
        )
        print_table(["Tuners", "Killed", "Identical after resuming"], rows)


if __name__ == "__main__":
    main()
