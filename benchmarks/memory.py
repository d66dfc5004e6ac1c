"""Measure the resident memory during a search, on each engine."""

import tempfile
from typing import Any

import psutil

from bench import run
from bench.config.settings import EngineName
from bench.tuners.optuna_tuners import Random
from bench.tuners.trial import Trial
from benchmarks.output import print_table

_SPACE = {
    "depth": [1, 2],
    "width": {"low": 8, "high": 32},
    "dropout": {"low": 0, "high": 0.2},
    "epochs": 1,
}
_TRIAL_COUNTS: dict[EngineName, int] = {"numba": 1667, "keras": 34}
_MEGABYTES: list[float] = []


class MemoryRecordingTuner(Random):
    def end_trial(self, trial: Trial) -> None:
        super().end_trial(trial)
        _MEGABYTES.append(psutil.Process().memory_info().rss / 1e6)


def measure_memory(engine: EngineName, trials: int) -> list[str]:
    """Run three searches with two fits per trial, and return a row of the table."""
    _MEGABYTES.clear()
    options: dict[str, Any] = {"folds": 2, "outer_folds": 2, "tutorials": False, "export": False}
    with tempfile.TemporaryDirectory() as out:
        run(
            "auto_mpg",
            out=out,
            space=_SPACE,
            tuners=MemoryRecordingTuner,
            trials=trials,
            engine=engine,
            **options,
        )
    trial_count = len(_MEGABYTES)
    readings = (f"{_MEGABYTES[trial_count * tenths // 10 - 1]:,.0f}" for tenths in (1, 5, 10))
    return [f"{engine}, {trial_count:,} trials, {2 * trial_count:,} fits", *readings]


if __name__ == "__main__":
    rows = (measure_memory(*case) for case in _TRIAL_COUNTS.items())
    print_table(["Resident MB after", "a tenth", "half", "all"], rows)
