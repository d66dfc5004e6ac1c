"""Plots of search progress and of trial errors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bench.analysis.hyperparameters import get_parameter_values
from bench.config.space import Space
from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    ACCENT_COLOR,
    NEUTRAL_COLOR,
    draw_row_intervals,
    draw_scatter,
    get_color,
    set_linear_ticks,
    set_log_ticks,
    set_percent_ticks,
    set_row_labels,
    set_y_limits,
    truncate_label,
)

# Axes end at this quantile of the trials, because the worst would compress the rest.
_AXIS_LIMIT_QUANTILE = 0.9


def plot_anytime_curves(
    figure: PanelFigure,
    curves_by_panel: Mapping[tuple[str, str], Mapping[str, pd.DataFrame]],
    marked_costs: Mapping[str, float],
) -> None:
    """Plot each tuner's best error so far versus cost, with a band from `low` to `high`.

    The keys of `curves_by_panel` are (x label, y label). `marked_costs` has, by x label, the
    position of a vertical line.
    """
    all_axes = figure.add_panels(len(curves_by_panel), height=2.8)
    for axes, ((x_label, y_label), curves) in zip(all_axes, curves_by_panel.items(), strict=True):
        total_costs = [curve.index[-1] for curve in curves.values()]
        for tuner, curve in curves.items():
            color, costs = get_color(tuner), curve.index.to_numpy()
            # The line continues past its end marker, so that a last improvement is a visible step.
            x = np.append(costs, costs[-1] + 0.05 * min(total_costs))
            y, label = np.append(curve["mean"], curve["mean"].iloc[-1]), truncate_label(tuner, 24)
            axes.step(x, y, "o-", where="post", color=color, label=label, ms=5, markevery=[-2])
            axes.fill_between(
                costs, curve["low"], curve["high"], step="post", color=color, alpha=0.12, lw=0
            )
        # The y limits ignore the first trials, whose errors are much higher than the rest.
        tails = pd.concat([curve.iloc[len(curve) // 12 :] for curve in curves.values()])
        set_y_limits(axes, tails.min(axis=None), tails.max(axis=None))
        if x_label in marked_costs:
            axes.axvline(marked_costs[x_label], color="black", ls=":", lw=1)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid()
        set_linear_ticks(axes.xaxis, axes.yaxis)
        # On a linear scale, one tuner with a high overhead would compress the other curves.
        if max(total_costs) > 5 * min(total_costs) > 0:
            axes.set_xscale("log")
            set_log_ticks(axes.xaxis)


def plot_trials(figure: PanelFigure, trials: pd.DataFrame, error_label: str) -> None:
    """Plot the inner errors of complete `trials` versus their times and their outer errors."""
    cost_axes, outer_axes = figure.add_panels(2, height=3.2)
    scores = trials[["inner_score", "outer_score"]]
    # A split with easy test rows has hard training rows, so raw scores would correlate negatively.
    medians = scores.groupby(trials["split"]).transform("median")
    trials = trials.assign(
        **(scores / medians).fillna(1) * medians.mean(), seconds=trials["seconds"].clip(lower=1e-5)
    )
    trials = trials[trials["inner_score"] <= _get_axis_limit(trials["inner_score"])]
    _draw_trials_by_tuner(cost_axes, trials, "seconds", "inner_score")
    front = trials.set_index("seconds")["inner_score"].sort_index().cummin()
    cost_axes.step(front.index, front, where="post", color=NEUTRAL_COLOR, lw=1)
    cost_axes.set(xscale="log", xlabel="Training time, all folds (s)")
    cost_axes.set_ylabel(f"Inner {error_label}")
    set_log_ticks(cost_axes.xaxis)
    trials = trials[trials["outer_score"] <= _get_axis_limit(trials["outer_score"], 0.99)]
    _draw_trials_by_tuner(outer_axes, trials, "inner_score", "outer_score")
    outer_axes.set(xlabel=f"Inner {error_label}", ylabel=f"Outer {error_label}")
    set_linear_ticks(cost_axes.yaxis, outer_axes.xaxis, outer_axes.yaxis)


def plot_parameter_importances(figure: PanelFigure, importances: pd.Series) -> None:
    axes = figure.add_row_panel(len(importances))
    set_row_labels(axes, list(importances.index))
    axes.hlines(range(len(importances)), 0, importances, color=NEUTRAL_COLOR, lw=10)
    axes.set(xlim=(0, None), xlabel="Relative importance")
    set_percent_ticks(axes.xaxis)


def plot_error_by_value(
    figure: PanelFigure, summary: pd.DataFrame, trials: pd.DataFrame, error_label: str
) -> None:
    """Plot the median and quartiles of the error for each row of `summarize_values`."""
    axes = figure.add_row_panel(len(summary))
    set_row_labels(axes, list(summary["parameter"] + " = " + summary["label"]))
    colors = [(ACCENT_COLOR, NEUTRAL_COLOR)[i % 2] for i in summary["parameter"].factorize()[0]]
    limits = (-np.inf, _get_error_limit(trials, summary))
    draw_row_intervals(axes, summary[["low", "error", "high"]].to_numpy(), colors, limits)
    set_linear_ticks(axes.xaxis, max_intervals=4)
    axes.set_xlabel(f"Inner {error_label}")


def plot_error_trends(
    figure: PanelFigure, summary: pd.DataFrame, trials: pd.DataFrame, space: Space, metric: str
) -> None:
    """Plot each trial's error versus each parameter in `summary`, with the medians of its bins."""
    groups, limit = summary.groupby("parameter", sort=False), _get_error_limit(trials, summary)
    all_axes = figure.add_panels(
        groups.ngroups, height=2.3, max_columns=4 if groups.ngroups > 3 else 3
    )
    for axes, (name, bins) in zip(all_axes, groups, strict=True):
        values = get_parameter_values(trials, str(name))
        errors = trials["error"][values.index]
        has_failed = np.isinf(errors)
        draw_scatter(axes, values[~has_failed], errors[~has_failed].clip(upper=limit), "#a3abb6")
        axes.plot(values[has_failed], np.full(has_failed.sum(), limit), "x", color="black", ms=4)
        axes.plot(bins["value"], bins["error"].clip(upper=limit), "o-", color=ACCENT_COLOR, ms=4)
        set_linear_ticks(axes.xaxis, axes.yaxis, max_intervals=3)
        if getattr(space.searched[str(name)], "log", False):
            axes.set_xscale("log")
            set_log_ticks(axes.xaxis, max_ticks=3)
        axes.set(xlabel=truncate_label(name, 24), ylabel=f"Inner {metric}")


def _draw_trials_by_tuner(axes: Axes, trials: pd.DataFrame, x_column: str, y_column: str) -> None:
    for tuner, group in trials.groupby("tuner", sort=False):
        label = truncate_label(tuner, 24)
        draw_scatter(axes, group[x_column], group[y_column], get_color(tuner), label)


def _get_axis_limit(errors: pd.Series, quantile: float = _AXIS_LIMIT_QUANTILE) -> float:
    return errors[np.isfinite(errors)].quantile(quantile, interpolation="higher")


def _get_error_limit(trials: pd.DataFrame, summary: pd.DataFrame) -> float:
    """Return an axis limit above most trials and above every finite median in `summary`."""
    limit = np.fmax(_get_axis_limit(trials["error"]), _get_axis_limit(summary["error"], 1))
    return limit + 0.05 * (limit - trials["error"].min())
