"""Measure the overhead of tuning a custom model, against Optuna alone on the same fits.

A shared machine's speed drifts by more than the overhead. So each side's time is also divided by
the mean CPU time of a fixed loop that runs after each of its fits.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import joblib
import numpy as np
import optuna
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_score

import bench
from bench.models.baselines import BASELINES
from benchmarks.output import format_number, print_table

SPACE: dict[str, Any] = {
    "learning_rate": {"low": 0.02, "high": 0.3, "log": True},
    "max_leaf_nodes": {"low": 8, "high": 64, "log": True},
    "min_samples_leaf": {"low": 5, "high": 50, "log": True},
}


_LOG_VARIABLE = "OVERHEAD_LOG"


class TimedBoosting(HistGradientBoostingRegressor):
    def fit(self, X: Any, y: Any) -> Any:
        super().fit(X, y)
        start = time.thread_time()
        sum(i * i for i in range(20_000))
        with Path(os.environ[_LOG_VARIABLE]).open("a") as log:
            print(time.thread_time() - start, file=log)
        return self


def pop_mean_loop_seconds() -> float:
    """Return the mean time of the calibration loops since the last call."""
    seconds = np.loadtxt(os.environ[_LOG_VARIABLE])
    Path(os.environ[_LOG_VARIABLE]).unlink()
    return float(seconds.mean())


def run_optuna(
    train: pd.DataFrame, test: pd.DataFrame, configurations: list[dict[str, Any]]
) -> None:
    """Call TPE's `ask` and `tell`, but fit `configurations`, so that both sides do equal work."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    inputs, target = train.drop(columns="y").to_numpy(), train["y"].to_numpy()
    for params in configurations:
        trial = study.ask()
        for name, bounds in SPACE.items():
            trial.suggest_float(name, **bounds)
        model = TimedBoosting(**params)
        scores = cross_val_score(model, inputs, target, cv=KFold(5, shuffle=True, random_state=0))
        study.tell(trial, -scores.mean())
    best = TimedBoosting(**configurations[study.best_trial.number]).fit(inputs, target)
    best.predict(test.drop(columns="y").to_numpy())


def time_tunebench_run(
    frame: pd.DataFrame, trials: int, models: dict[str, Any]
) -> tuple[float, bench.Run]:
    """Time a run whose networks and baselines are minimal, since they are not overhead."""
    options: dict[str, Any] = {"space": {"depth": 0, "epochs": 1}, "tuners": "optuna-tpe"}
    options |= {"outer_folds": 3, "trials": trials, "models": models, "export": False}
    with (
        patch.dict(BASELINES, {name: BASELINES[name] for name in ("mean", "linear")}, clear=True),
        patch("bench.search.experiment.BASE_LEARNERS", ()),
        patch("bench.workflows.nested_cv.pipeline.write_outputs"),
        tempfile.TemporaryDirectory() as out,
    ):
        start, run = time.monotonic(), bench.run(frame, "y", out=out, **options)
        return time.monotonic() - start, run


def measure_round(frame: pd.DataFrame, trials: int) -> list[str]:
    """Time both sides once, including the start of their worker processes."""
    models = {"hgb": bench.Tunable(TimedBoosting(), SPACE)}
    (base_seconds, _), (total_seconds, run) = (
        time_tunebench_run(frame, trials, custom_models) for custom_models in ({}, models)
    )
    tunebench_seconds, tunebench_loop_seconds = (
        total_seconds - base_seconds,
        pop_mean_loop_seconds(),
    )
    searches = run.trials.query("tuner == 'hgb/optuna-tpe'").groupby("split", sort=False)["params"]
    splits = [
        *((frame.iloc[train], frame.iloc[test]) for train, test in run.folds),
        (frame, frame[:1]),
    ]
    calls = [
        joblib.delayed(run_optuna)(*split, list(configurations))
        for split, (_, configurations) in zip(splits, searches, strict=True)
    ]
    start = time.monotonic()
    joblib.Parallel(-1)(reversed(calls))
    optuna_seconds = time.monotonic() - start
    get_reusable_executor().shutdown()
    ratios = (
        tunebench_seconds / optuna_seconds,
        tunebench_seconds / optuna_seconds * pop_mean_loop_seconds() / tunebench_loop_seconds,
    )
    return [
        format_number(tunebench_seconds),
        format_number(optuna_seconds),
        *(f"{ratio - 1:+.1%}" for ratio in ratios),
    ]


@click.command(help=__doc__)
@click.option("--rows", default=2000, show_default=True)
@click.option("--trials", default=40, show_default=True)
@click.option("--rounds", default=3, show_default=True)
def main(rows: int, trials: int, rounds: int) -> None:
    inputs, target = make_friedman1(rows, noise=1.0, random_state=0)
    frame = pd.DataFrame(inputs).add_prefix("x").assign(y=target)
    time_tunebench_run(frame, 1, {})  # To warm up.
    header = ["Four searches add to a run (s)", "Optuna (s)", "Overhead", "At equal speed"]
    with tempfile.TemporaryDirectory() as directory:
        os.environ[_LOG_VARIABLE] = f"{directory}/fits"
        print_table(header, (measure_round(frame, trials) for _ in range(rounds)))


if __name__ == "__main__":
    main()
