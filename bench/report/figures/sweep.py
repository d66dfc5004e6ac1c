"""Plots of a sweep's errors and learning curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LogNorm

from bench.config.names import BEST_LINEAR
from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    ACCENT_COLOR,
    NEUTRAL_COLOR,
    draw_row_intervals,
    get_color,
    set_category_ticks,
    set_linear_ticks,
    set_log_ticks,
    set_row_labels,
    truncate_label,
)
from bench.utils.formatting import format_number

_VALUE_COLORS = ("#D55E00", "#009E73", "#332288", "#E69F00", "#CC79A7", "#882255", "#555555")
_MAX_ANNOTATED_COLUMNS = 7
# Higher errors, relative to the larger of the best and the reference's, are clipped.
_MAX_ERROR_RATIO = 1.6


def plot_value_errors(
    figure: PanelFigure, values: pd.DataFrame, metric: str, linear_error: float
) -> None:
    """Plot each value's error, with the interval of its gain converted to the metric's units."""
    axes = figure.add_row_panel(len(values))
    set_row_labels(axes, list(values["parameter"] + " = " + values["value"]))
    errors = values[metric]
    references = errors.where(values["is_reference"]).groupby(values["parameter"]).transform("max")
    intervals = np.transpose(
        [references * (1 - values["gain_high"]), errors, references * (1 - values["gain_low"])]
    )
    colors = [(ACCENT_COLOR, NEUTRAL_COLOR)[i % 2] for i in values["parameter"].factorize()[0]]
    limit = _MAX_ERROR_RATIO * max(linear_error, errors.median())
    draw_row_intervals(axes, intervals, colors, (0, limit))
    axes.axvline(linear_error, color=get_color(BEST_LINEAR), lw=1.2, label="linear regression")
    set_linear_ticks(axes.xaxis, max_intervals=4)
    axes.set_xlabel(f"{metric.upper()} (lower is better)")


def plot_learning_curves(
    figure: PanelFigure, curves: pd.DataFrame, metric: str, linear_error: float, max_error: float
) -> None:
    """Plot a panel per parameter, in which each value has a training and a validation curve."""
    groups = curves.groupby("parameter", sort=False)
    lowest = min(curves["training"].min(), curves["validation"].min(), linear_error or np.inf)
    for axes, (name, group) in zip(
        figure.add_panels(groups.ngroups, height=3), groups, strict=True
    ):
        values = group.groupby("value", sort=False)
        colors = _get_value_colors(values.ngroups)
        lines = []
        for color, (_, curve) in zip(colors, values, strict=True):
            axes.plot(curve["epoch"], curve["training"], "--", color=color, lw=1)
            lines += axes.plot(
                curve["epoch"], curve["validation"], "o-", color=color, ms=4, markevery=[-1]
            )
        labels = [truncate_label(value, 14) for value in group["value"].unique()]
        step = len(labels) // len(_VALUE_COLORS) + 1 if len(labels) > len(_VALUE_COLORS) else 1
        axes.legend(
            lines[::step], labels[::step], loc="lower left", handlelength=1, labelspacing=0.2
        )
        if linear_error:
            axes.axhline(linear_error, color=get_color(BEST_LINEAR), lw=1.2)
        axes.set(xscale="log", yscale="log", title=name, xlabel="Epoch", ylabel=metric.upper())
        if lowest > 0:  # The first epochs can be far above the rest.
            highest = max(max_error, 1.2 * values["validation"].last().max(), 2 * lowest)
            axes.set_ylim(0.9 * lowest, 1.1 * highest)
        set_log_ticks(axes.xaxis)
        set_log_ticks(axes.yaxis)


def _get_value_colors(count: int) -> Sequence[object]:
    if count <= len(_VALUE_COLORS):
        return _VALUE_COLORS[:count]
    return list(colormaps["plasma"](np.linspace(0, 0.9, count)))


def plot_heat_maps(figure: PanelFigure, grids: Sequence[pd.DataFrame], linear_error: float) -> None:
    """Plot each grid of errors, in blue where it is below `linear_error` and in red above it."""
    errors = np.concatenate([grid.to_numpy().ravel() for grid in grids])
    center = linear_error or float(np.median(errors))
    ratio = min(_MAX_ERROR_RATIO, max(errors.max() / center, center / errors.min(), 1.01))
    norm = LogNorm(center / ratio, center * ratio, clip=True)
    height = 1.3 + min(0.35 * max(len(grid) for grid in grids), 6)
    for axes, grid in zip(figure.add_panels(len(grids), height=height), grids, strict=True):
        x_edges, y_edges = (np.arange(size + 1) - 0.5 for size in grid.shape[::-1])
        axes.pcolormesh(x_edges, y_edges, grid, cmap="RdBu_r", norm=norm)
        set_row_labels(axes, list(grid.index))
        set_category_ticks(axes, list(grid), 40)
        axes.set(xlabel=grid.columns.name, ylabel=grid.index.name, ylim=y_edges[[-1, 0]])
        axes.grid(False)
        if grid.shape[1] <= _MAX_ANNOTATED_COLUMNS:
            for (row, column), error in np.ndenumerate(grid.to_numpy()):
                color = "white" if abs(norm(error) - 0.5) > 0.3 else "black"
                text = format_number(error, 3, like=error)
                axes.text(column, row, text, ha="center", va="center", color=color)
