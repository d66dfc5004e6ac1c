"""Evaluate the verdict: its reference baseline, its recommendation, and noise and typos."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd

import bench
from bench.config.metrics import compute_error
from bench.data.loader import load_table
from bench.models.baselines import BASELINES
from benchmarks.output import print_table
from benchmarks.suite_tables import compute_geometric_mean, directory_argument, load_suite_tables

SINGLE_LINEAR = ("linear", "ridge", "lasso", "log_linear")
NOISE_GENERATORS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "Pareto": lambda rng, size: 1 + rng.pareto(1.2, size),
}
GROUPED_NOISE = "50 subjects, 6 times each"
_SMALL_SEARCH_OPTIONS = {"tuners": "random", "trials": 6}


@contextmanager
def run_without_outputs(
    data: Any, target: str | None = None, **options: Any
) -> Iterator[bench.Run]:
    with (
        tempfile.TemporaryDirectory() as out,
        patch("bench.workflows.nested_cv.pipeline.write_outputs"),
    ):
        yield bench.run(data, target, out=out, export=False, tutorials=False, **options)


def compute_reference_ratio(frame: pd.DataFrame, seed: int = 0) -> tuple[float, str, float]:
    """Return best_linear's error ratio to the best linear baseline, its name, and that to OLS."""
    linear_only = {name: BASELINES[name] for name in ("mean", "best_linear", *SINGLE_LINEAR)}
    with (
        patch.dict(BASELINES, linear_only, clear=True),
        run_without_outputs(frame, "target", trials=0, seed=seed) as run,
    ):
        errors = run.leaderboard["rmse"]
    single_errors, reference_error = errors[errors.index.isin(SINGLE_LINEAR)], errors["best_linear"]
    return (
        reference_error / single_errors.min(),
        str(single_errors.idxmin()),
        reference_error / errors["linear"],
    )


def compute_recommendation_regret(frame: pd.DataFrame, **options: Any) -> tuple[str, str, float]:
    """Return the recommended and the lowest-error methods, and their ratio of test errors."""
    frame = frame.sample(frac=1, random_state=0)
    train, test = frame[: min(2 * len(frame) // 3, 1000)], frame[2 * len(frame) // 3 :]
    with run_without_outputs(train, "target", **_SMALL_SEARCH_OPTIONS | options) as run:
        names = run.recommended, run.analysis.best_method
        errors = {
            name: compute_error(
                "rmse", test["target"].to_numpy(), run.predict(test, name)["prediction"]
            )
            for name in set(names)
        }
    return *names, errors[names[0]] / errors[names[1]]


def make_noise_table(kind: str, seed: int, row_count: int = 300) -> pd.DataFrame:
    rng = np.random.default_rng([seed, len(kind)])
    features = pd.DataFrame(rng.normal(size=(row_count, 4)).round(3), columns=[*"abcd"])
    if kind in NOISE_GENERATORS:
        return features.assign(y=NOISE_GENERATORS[kind](rng, row_count))
    subjects = np.arange(row_count) // 6
    subject_effects = rng.normal(size=row_count)[subjects]
    return features.iloc[subjects].assign(y=subject_effects + 0.3 * rng.normal(size=row_count))


def recommend_on_noise(kind: str, seed: int, **options: Any) -> str:
    with run_without_outputs(
        make_noise_table(kind, seed), "y", **_SMALL_SEARCH_OPTIONS | options
    ) as run:
        return run.recommended


def compute_ensemble_gain(frame: pd.DataFrame, target: str, **options: Any) -> float:
    with run_without_outputs(frame, target, **_SMALL_SEARCH_OPTIONS | options) as run:
        return run.leaderboard.at["ensemble", "gain"]


def insert_typo(frame: pd.DataFrame, target: str, seed: int) -> tuple[pd.DataFrame, str]:
    """Multiply one feature value by 10 or 100. Return the table and a description."""
    rng = np.random.default_rng(seed)
    column = rng.choice(frame.drop(columns=target).select_dtypes("number").columns)
    row, factor = rng.integers(len(frame)), rng.choice([10, 100])
    changed = frame.copy()
    changed.loc[row, column] *= factor
    return changed, f"{column} of row {row}, times {factor}"


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("reference")
@directory_argument
@click.option("--seeds", default=1, show_default=True)
@click.option("--rows", type=int, help="Sample this many rows of each table for each seed.")
def measure_reference(directory: Path, seeds: int, rows: int | None) -> None:
    """Compare best_linear with the best single linear baseline, on each table in DIRECTORY."""
    results = {
        f"{name}, seed {seed}": compute_reference_ratio(
            frame.sample(rows, random_state=seed) if rows else frame, seed
        )
        for name, frame in load_suite_tables(directory).items()
        for seed in range(seeds)
    }
    print_table(
        ["Table", "Over the best single one", "Which is", "Over least squares"],
        (
            [name, f"{single_ratio:.3f}", best, f"{ols_ratio:.3f}"]
            for name, (single_ratio, best, ols_ratio) in results.items()
        ),
    )
    ratios, _, ols_ratios = zip(*results.values(), strict=True)
    print(f"\nGeometric mean {compute_geometric_mean(ratios):.3f}, worst {max(ratios):.3f}.")
    print(f"Over 1.10 in {sum(ratio > 1.1 for ratio in ratios)} of {len(ratios)} runs.")
    print(f"Over least squares: {compute_geometric_mean(ols_ratios):.3f}.")


@main.command("advice")
@directory_argument
def measure_advice(directory: Path) -> None:
    """Measure the recommendation's regret on a held-out third of each table in DIRECTORY."""
    results = {
        name: compute_recommendation_regret(frame)
        for name, frame in load_suite_tables(directory).items()
    }
    print_table(
        ["Table", "Recommended", "Lowest error", "Ratio on test rows"],
        ([name, chosen, best, f"{ratio:.3f}"] for name, (chosen, best, ratio) in results.items()),
    )
    print(f"\nGeometric mean {compute_geometric_mean([row[2] for row in results.values()]):.4f}.")


@main.command("noise")
@click.option("--draws", default=40, show_default=True)
def measure_noise(draws: int) -> None:
    """Count how often the mean is recommended for a target of pure noise."""

    def format_row(kind: str) -> list[str]:
        mean_count = sum(recommend_on_noise(kind, seed) == "mean" for seed in range(draws))
        return [kind, f"{mean_count} of {draws}"]

    print_table(
        ["Noise", "The verdict is the mean"], map(format_row, [*NOISE_GENERATORS, GROUPED_NOISE])
    )


@main.command("typos")
@click.option("--draws", default=10, show_default=True)
def measure_typos(draws: int) -> None:
    """Measure how far one typo in a feature of auto_mpg moves the ensemble's gain."""
    table = load_table(bench.Source(dataset="auto_mpg"))
    frame = table.features.assign(mpg=table.target)
    clean_gain = compute_ensemble_gain(frame, "mpg")

    def format_row(seed: int) -> list[str]:
        changed, typo = insert_typo(frame, "mpg", seed)
        return [typo, f"{100 * (compute_ensemble_gain(changed, 'mpg') - clean_gain):+.1f}"]

    print_table(["Typo", f"Points from the clean {clean_gain:.1%}"], map(format_row, range(draws)))


if __name__ == "__main__":
    main()
