"""Measure the coverage of 90% intervals on a held-out third of each table in DIRECTORY.

Tables need 1,500 rows. The baseline is a constant-width interval from the same model and residuals.
Results are medians over the tables.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import joblib
import numpy as np
import pandas as pd

import bench
from bench.analysis.calibration import Calibration, is_covered
from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.models.baselines import BASELINES
from benchmarks.output import print_table
from benchmarks.suite_tables import directory_argument, load_suite_tables, make_splits
from benchmarks.verdicts import run_without_outputs

_SEARCH_OPTIONS: dict[str, Any] = {"trials": 2, "jobs": 1}
_TAIL_PROBABILITY = (1 - DEFAULT_INTERVAL_LEVEL) / 2


def predict_with_run(train: pd.DataFrame, test: pd.DataFrame) -> tuple[tuple[Any, ...], np.ndarray]:
    """Return the calibration data and the test predictions. Folds are shuffled like the test."""
    with (
        patch.dict(BASELINES, {name: BASELINES[name] for name in ("mean", "linear")}, clear=True),
        patch("bench.search.experiment.BASE_LEARNERS", ()),
        patch.object(Calibration, "from_predictions", wraps=Calibration.from_predictions) as spy,
        run_without_outputs(
            train, "target", tuners="portfolio", shuffle=True, **_SEARCH_OPTIONS
        ) as run,
    ):
        predicted = run.predict(test, "ensemble")["prediction"].to_numpy()
    return spy.call_args.args, predicted


def predict_with_estimator(
    train: pd.DataFrame, test: pd.DataFrame
) -> tuple[tuple[Any, ...], np.ndarray]:
    model = bench.TunedRegressor(_SEARCH_OPTIONS["trials"], shuffle=True, n_jobs=1)
    with patch.object(Calibration, "from_predictions", wraps=Calibration.from_predictions) as spy:
        model.fit(train.drop(columns="target"), train["target"])
    return spy.call_args.args, model.predict(test.drop(columns="target"))


def score_intervals(target: np.ndarray, predicted: np.ndarray, bounds: np.ndarray) -> list[float]:
    """Return the coverage, that of the worst quintile, and Gneiting and Raftery's score."""
    covered = is_covered(target, bounds)
    quintiles = np.array_split(covered[np.argsort(predicted, kind="stable")], 5)
    excess = np.abs(target - target.clip(*bounds.T))
    score = np.mean(np.diff(bounds)[:, 0] + excess / _TAIL_PROBABILITY)
    return [covered.mean(), min(quintile.mean() for quintile in quintiles), score]


def compare_with_constant_width(
    measured: tuple[Any, np.ndarray], target: np.ndarray
) -> list[float]:
    held_out, predicted = measured
    adaptive = score_intervals(
        target,
        predicted,
        Calibration.from_predictions(*held_out).predict_interval(predicted, DEFAULT_INTERVAL_LEVEL),
    )
    offsets = np.quantile(held_out[0] - held_out[1], [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    constant = score_intervals(target, predicted, predicted[:, None] + offsets)
    return [*adaptive[:2], *constant[:2], adaptive[2] / constant[2]]


@click.command(help=__doc__)
@directory_argument
@click.option("--cache", help="A directory that caches the predictions.")
def main(directory: Path, cache: str | None) -> None:
    tables = [frame for frame in load_suite_tables(directory).values() if len(frame) >= 1500]
    train_test_pairs = [
        [frame.iloc[row_indices] for row_indices in make_splits(directory, len(frame))[0]]
        for frame in tables
    ]

    def format_row(name: str, measure: Any) -> list[str]:
        cached = joblib.Memory(cache, verbose=0).cache(measure)
        rows = [
            compare_with_constant_width(cached(train, test), test["target"].to_numpy(float))
            for train, test in train_test_pairs
        ]
        *coverages, ratio = np.median(rows, axis=0)
        return [name, *(f"{coverage:.1%}" for coverage in coverages), f"{ratio:.3f}"]

    header = [
        f"{len(train_test_pairs)} tables",
        "Covered",
        "Worst fifth",
        "Constant width",
        "Its worst fifth",
    ]
    interfaces = {"`predict`": predict_with_run, "`predict_interval`": predict_with_estimator}
    print_table(
        [*header, "Interval score ratio"],
        (format_row(*interface) for interface in interfaces.items()),
    )


if __name__ == "__main__":
    main()
