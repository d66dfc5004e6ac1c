"""Measure the test error and CPU time of tunebench and its peers on the tables in DIRECTORY.

`measure` adds one method's results to a CSV file, and `show` summarizes it. AutoGluon needs a
separate environment, so `measure` imports tunebench only for tunebench's methods.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import click
import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.suite_tables import (
    DEVELOPMENT_TABLES,
    compute_geometric_mean,
    directory_argument,
    load_suite_tables,
    make_splits,
)

Frame: TypeAlias = pd.DataFrame
_COLUMNS = ["method", "table", "rows", "split", "rmse", "seconds"]
_REFERENCE_VERSION = "0.1.0"


def _run_tunebench(
    name: str, train: Frame, y: np.ndarray, test: Frame, **options: Any
) -> np.ndarray:
    """Fit and predict with the installed estimator."""
    from bench import TunedRegressor

    return TunedRegressor(n_jobs=1, **options).fit(train, y).predict(test)


def _run_released_version(name: str, train: Frame, y: np.ndarray, test: Frame) -> np.ndarray:
    from bench import TunedRegressor, __version__

    if __version__ != _REFERENCE_VERSION:
        raise click.UsageError(f"Pass a --checkout of {_REFERENCE_VERSION}; this is {__version__}.")
    return TunedRegressor(n_jobs=1).fit(train, y).predict(test)


def _impute_missing_values(train: Frame, test: Frame) -> tuple[Frame, Frame, list[str]]:
    text_columns = [*train.select_dtypes(exclude="number")]
    fill_values = dict(train.median(numeric_only=True).fillna(0)) | dict.fromkeys(
        text_columns, "missing"
    )
    dtypes = dict.fromkeys(text_columns, object)
    return (
        train.fillna(fill_values).astype(dtypes),
        test.fillna(fill_values).astype(dtypes),
        text_columns,
    )


def _run_catboost(name: str, train: Frame, y: np.ndarray, test: Frame) -> np.ndarray:
    """Average five folds of CatBoost with its defaults and early stopping."""
    from catboost import CatBoostRegressor
    from sklearn.model_selection import KFold

    train, test, text_columns = _impute_missing_values(train, test)
    predictions = []
    for fit_indices, validation_indices in KFold(5, shuffle=True, random_state=0).split(train):
        model = CatBoostRegressor(
            2000, cat_features=text_columns, thread_count=1, verbose=0, allow_writing_files=False
        )
        validation = train.iloc[validation_indices], y[validation_indices]
        model.fit(
            train.iloc[fit_indices], y[fit_indices], eval_set=validation, early_stopping_rounds=100
        )
        predictions.append(model.predict(test))
    return np.mean(predictions, axis=0)


def _run_realmlp(name: str, train: Frame, y: np.ndarray, test: Frame) -> np.ndarray:
    """Fit RealMLP with its tuned defaults."""
    from pytabkit import RealMLP_TD_Regressor

    train, test, text_columns = _impute_missing_values(train, test)
    model = RealMLP_TD_Regressor(device="cpu", n_threads=1, random_state=0)
    return model.fit(train, y, cat_col_names=text_columns).predict(test)


def _run_autogluon(
    name: str, train: Frame, y: np.ndarray, test: Frame, **options: Any
) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as path:
        predictor = TabularPredictor("target", "regression", path=path, verbosity=0)
        predictor.fit(train.assign(target=y), time_limit=60, num_cpus=1, **options)
        return predictor.predict(test).to_numpy()


METHODS: dict[str, Callable[..., np.ndarray]] = {
    "trials=4": partial(_run_tunebench, trials=4),
    "trials=2": partial(_run_tunebench, trials=2),
    "default": _run_tunebench,
    "blend": partial(_run_tunebench, blend=True),
    _REFERENCE_VERSION: _run_released_version,
    "CatBoost": _run_catboost,
    "RealMLP": _run_realmlp,
    "AutoGluon": _run_autogluon,
    # A minute is too short for stacking, or for testing whether it helps.
    "AutoGluon, bagged": partial(
        _run_autogluon, presets="best_quality", dynamic_stacking=False, num_stack_levels=0
    ),
}


def _get_cpu_seconds() -> float:
    return sum(os.times()[:4])


def _read_results(results: Path) -> Frame:
    return pd.read_csv(results, names=_COLUMNS, dtype={"method": str})


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@directory_argument
@click.argument("results", type=click.Path(path_type=Path))
@click.argument("method", type=click.Choice(list(METHODS)))
@click.option("--table", "names", multiple=True, help="A table to measure. The default is all.")
@click.option("--checkout", help=f"The tunebench checkout for the method {_REFERENCE_VERSION}.")
def measure(
    directory: Path, results: Path, method: str, names: tuple[str, ...], checkout: str | None
) -> None:
    """Measure METHOD on one core, skipping the splits that RESULTS already contains."""
    warnings.simplefilter("ignore")
    if checkout:
        sys.path.insert(0, checkout)
    results.touch()
    tables = load_suite_tables(directory)
    warm_up_table = Frame({"x": np.arange(40.0) % 7})
    METHODS[method](
        "", warm_up_table, np.sin(warm_up_table["x"].to_numpy()), warm_up_table
    )  # Exclude imports and compilation.
    for name in names or tables:
        features, y = tables[name].drop(columns="target"), tables[name]["target"].to_numpy(float)
        for number, (train, test) in enumerate(make_splits(directory, len(y))):
            if (method, name, number) in _read_results(results).set_index(
                ["method", "table", "split"]
            ).index:
                continue
            start = _get_cpu_seconds()
            predicted = METHODS[method](name, features.iloc[train], y[train], features.iloc[test])
            rmse = np.sqrt(np.mean((predicted - y[test]) ** 2))
            row = Frame([[method, name, len(y), number, rmse, _get_cpu_seconds() - start]])
            row.to_csv(results, mode="a", header=False, index=False, float_format="%.6g")


def _summarize_results(results: Frame, reference_method: str) -> Frame:
    """Return each method's ratios to `reference_method` on the table subsets that it completed."""
    reference = results[results["method"] == reference_method].drop(columns=["method", "rows"])
    paired = results.merge(reference, on=["table", "split"], suffixes=("", "_over"))
    means = paired.groupby(["method", "table"], sort=False).mean().reset_index("method")
    subsets = {
        "Held out": means[~means.index.isin(DEVELOPMENT_TABLES)],
        "All": means,
        "10,000 rows or more": means[means["rows"] >= 10_000],
    }

    def summarize_method(method_means: Frame) -> dict[str, Any]:
        ratios = method_means["rmse"] / method_means["rmse_over"]
        interval_factor = np.exp(stats.t.ppf(0.975, len(method_means) - 1) * np.log(ratios).sem())
        return {
            "Count": len(method_means),
            "RMSE": round(compute_geometric_mean(ratios), 3),
            "Low": round(compute_geometric_mean(ratios) / interval_factor, 3),
            "High": round(compute_geometric_mean(ratios) * interval_factor, 3),
            "Median": round(ratios.median(), 3),
            "Ahead on": (ratios < 1).sum(),
            "Worst": f"{ratios.max():.2f} ({ratios.idxmax()})",
            "CPU s": round(method_means["seconds"].mean(), 1),
            "CPU": round(method_means["seconds"].sum() / method_means["seconds_over"].sum(), 2),
        }

    return Frame(
        {"Tables": subset_name, "Method": method} | summarize_method(method_means)
        for subset_name, subset in subsets.items()
        for method, method_means in subset.groupby("method", sort=False)
        if len(method_means) == subset.index.nunique()
    )


def _plot_frontier(figure: Any, summary: Frame, reference_method: str) -> None:
    from bench.report.figures import style

    axes, held_out = figure.subplots(), summary[summary["Tables"] == "Held out"]
    for row in held_out.to_dict("records"):
        method, seconds = row["Method"], row["CPU s"]
        is_tunebench = getattr(METHODS[method], "func", METHODS[method]) is _run_tunebench
        color = style.get_color("ensemble") if is_tunebench else style.NEUTRAL_COLOR
        axes.vlines(seconds, row["Low"], row["High"], color=color, alpha=0.3)
        axes.plot(seconds, row["RMSE"], "o", color=color)
        axes.annotate(method, (seconds, row["RMSE"]), (6, -3), textcoords="offset points")
    title = f"{held_out['Count'].max()} held-out tables, with 95% intervals"
    axes.set(xscale="log", title=title)
    axes.set_xlim(right=1.4 * held_out["CPU s"].max())
    axes.set(xlabel="Mean CPU seconds", ylabel=f"Test RMSE over {reference_method}'s")
    axes.grid(axis="y")
    style.set_log_ticks(axes.xaxis)


@main.command()
@click.argument("results", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--over", default=_REFERENCE_VERSION, show_default=True, help="The method to compare with."
)
@click.option("--figure", type=click.Path(path_type=Path), help="An SVG file to write.")
def show(results: Path, over: str, figure: Path | None) -> None:
    """Print the geometric mean of each method's ratio, with 95% intervals over the tables."""
    from matplotlib.figure import Figure

    from bench.report.figures.style import serialize_svg, use_style
    from benchmarks.output import print_table

    summary = _summarize_results(_read_results(results), over)
    print_table(list(summary), summary.to_numpy().tolist())
    if figure:
        with use_style():
            _plot_frontier(plot := Figure((9, 3.6), layout="constrained"), summary, over)
            figure.write_bytes(serialize_svg(plot))


if __name__ == "__main__":
    main()
