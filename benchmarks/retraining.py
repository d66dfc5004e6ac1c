"""How often `compare --fail-if-worse 2%` fails a routine retraining, and a real regression.

Each sample draws a table from a simulated process and makes three runs: on the table, on the table
with 2 to 25% more rows, and on those rows without the strongest feature, `x0`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bench
from bench.models.baselines import BASELINES
from benchmarks.output import print_table
from benchmarks.verdicts import run_without_outputs

MAX_INCREASE = 0.02
ROW_COUNTS = (150, 400, 1000, 2000)
_SAMPLES_PER_ROW_COUNT = 8
_SMALL_SEARCH = {"tuners": "random", "trials": 2, "folds": 2, "jobs": 1}
_SMALL_SEARCH |= {"space": {"depth": [1, 2], "width": [16, 32], "epochs": 20}}
_TREE_BASELINES = ("extra_trees", "gradient_boosting")
"""These and the blend's base learners are excluded: they would take most of the time."""


def _make_features(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(row_count, 4))).add_prefix("x")


def _make_linear(rng: np.random.Generator, row_count: int, noise_std: float = 1) -> pd.DataFrame:
    features = _make_features(rng, row_count)
    noise = rng.normal(0, noise_std, row_count)
    return features.assign(y=20 + features @ [2, 1, 0.5, 0] + noise)


def _make_noisy(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Without `x0`, the best possible RMSE is only 20% higher."""
    return _make_linear(rng, row_count, noise_std=3)


def _make_nonlinear(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    frame = _make_linear(rng, row_count)
    return frame.assign(y=frame.eval("y + sin(2 * x0) + x1 * x2 + abs(x3)"))


def _make_skewed(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    frame = _make_linear(rng, row_count)
    return frame.assign(y=np.exp(frame["y"] / 4))


def _make_grouped(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    frame, patients = _make_linear(rng, row_count), np.arange(row_count) // 5
    effects = rng.normal(size=row_count)[patients]
    return frame.assign(patient_id=[f"P{i}" for i in patients], y=frame["y"] + effects)


def _add_dates(frame: pd.DataFrame, days: np.ndarray, effect: np.ndarray) -> pd.DataFrame:
    dates = pd.Timestamp("2018-01-01") + pd.to_timedelta(days, "D")
    return frame.assign(date=dates, y=frame["y"] + effect)


def _make_seasonal(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """A yearly cycle, with autocorrelated noise."""
    days, noise = np.arange(row_count), lfilter([0.6], [1, -0.8], rng.normal(size=row_count))
    effect = 2 * np.sin(2 * np.pi * (days / 365 + rng.random())) + noise
    return _add_dates(_make_linear(rng, row_count), days, effect)


def _make_random_walk(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    walk = rng.normal(0, 3 / np.sqrt(row_count), row_count).cumsum()
    return _add_dates(_make_linear(rng, row_count), np.arange(row_count), walk)


def _make_growing_panel(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Five stores by week, whose sales grow by 40%."""
    weeks, stores = np.divmod(np.arange(row_count), 5)
    frame = _make_linear(rng, row_count).assign(store=np.array([*"ABCDE"])[stores])
    growth = frame["y"] * 0.4 * weeks / weeks.max()
    return _add_dates(frame, 7 * weeks, growth + rng.normal(size=5)[stores])


class Process(NamedTuple):
    make_table: Callable[[np.random.Generator, int], pd.DataFrame]
    order_by: str | None = None
    """With None, each run detects its own groups and time order."""


PROCESSES = {
    "linear": Process(_make_linear),
    "noisy": Process(_make_noisy),
    "nonlinear": Process(_make_nonlinear),
    "skewed": Process(_make_skewed),
    "grouped": Process(_make_grouped),
    "seasonal": Process(_make_seasonal, "date"),
    "random walk": Process(_make_random_walk, "date"),
    "growing panel": Process(_make_growing_panel),
}


def run_sample(name: str, row_count: int, seed: int, **options: Any) -> list[bench.Run]:
    """Return the old run, the retrained run, and the retrained run without `x0`."""
    rng = np.random.default_rng([seed, row_count, list(PROCESSES).index(name)])
    grown_count = round(row_count * (1 + rng.uniform(0.02, 0.25)))
    table = PROCESSES[name].make_table(rng, grown_count)
    options = _SMALL_SEARCH | {"order_by": PROCESSES[name].order_by} | options
    baselines = {key: value for key, value in BASELINES.items() if key not in _TREE_BASELINES}
    runs = []
    for frame in (table[:row_count], table, table.drop(columns="x0")):
        with (
            patch.dict(BASELINES, baselines, clear=True),
            patch("bench.search.experiment.BASE_LEARNERS", ()),
            run_without_outputs(frame, "y", **options) as run,
        ):
            runs.append(run)
    return runs


class Outcome(NamedTuple):
    retraining_fails: bool
    lost_feature_fails: bool
    has_worse_estimate: bool
    """Whether the retrained run's leaderboard error is over `MAX_INCREASE` higher."""


def compare_sample(name: str, row_count: int, seed: int, **options: Any) -> Outcome:
    """A comparison that is rejected counts as the wrong outcome."""
    old_run, retrained_run, degraded_run = run_sample(name, row_count, seed, **options)

    def is_regression(new_run: bench.Run, *, on_error: bool) -> bool:
        try:
            return bench.compare(old_run, new_run).is_regression(MAX_INCREASE)
        except bench.InputError:
            return on_error

    old_error, new_error = (
        run.analysis.get_error(run.recommended) for run in (old_run, retrained_run)
    )
    return Outcome(
        is_regression(retrained_run, on_error=True),
        is_regression(degraded_run, on_error=False),
        new_error / old_error - 1 > MAX_INCREASE,
    )


def _summarize(label: str, outcomes: list[Outcome]) -> list[object]:
    counts = np.sum(outcomes, axis=0)
    return [label, len(outcomes), *(f"{n} ({n / len(outcomes):.1%})" for n in counts)]


def _measure_rows(first_seed: int) -> Iterator[list[object]]:
    seeds = range(first_seed, first_seed + _SAMPLES_PER_ROW_COUNT)
    outcomes: dict[int, list[Outcome]] = {row_count: [] for row_count in ROW_COUNTS}
    for name in PROCESSES:
        by_count = {n: [compare_sample(name, n, seed) for seed in seeds] for n in ROW_COUNTS}
        for row_count, new_outcomes in by_count.items():
            outcomes[row_count] += new_outcomes
        yield _summarize(name, [outcome for group in by_count.values() for outcome in group])
    for row_count, group in outcomes.items():
        yield _summarize(f"{row_count:,} rows", group)
    yield _summarize("all", [outcome for group in outcomes.values() for outcome in group])


@click.command()
@click.option("--first-seed", default=0, show_default=True)
def main(first_seed: int) -> None:
    header = ["Process", "Samples", "Retraining fails", "Lost feature fails"]
    print_table([*header, "Retrained leaderboard error rose over 2%"], _measure_rows(first_seed))


if __name__ == "__main__":
    main()
