"""Plots that compare methods with the reference baseline."""

import numpy as np
import pandas as pd

from bench.config.names import BEST_LINEAR
from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    draw_row_intervals,
    get_color,
    set_linear_ticks,
    set_percent_ticks,
    set_row_labels,
    truncate_label,
)

# Lower gains are clipped, because they would compress the rest of the axis.
_MIN_PLOTTED_GAIN = -0.6
_MARKERS = "os^DvPX*"


def plot_gains(figure: PanelFigure, leaderboard: pd.DataFrame, metric: str) -> None:
    """Plot each method's gain and its confidence interval."""
    axes = figure.add_row_panel(len(leaderboard))
    set_row_labels(axes, list(leaderboard.index))
    colors = [get_color(str(method), kind) for method, kind in leaderboard["kind"].items()]
    intervals = leaderboard[["gain_low", "gain", "gain_high"]].to_numpy(float)
    draw_row_intervals(axes, intervals, colors, (_MIN_PLOTTED_GAIN, 1))
    axes.axvline(0, color=get_color(BEST_LINEAR), lw=1.2)
    set_percent_ticks(axes.xaxis)
    axes.set_xlabel(f"Reduction in {metric} (higher is better)")


def plot_relative_errors(
    figure: PanelFigure, relative_errors: pd.DataFrame, method_kinds: dict[str, str]
) -> None:
    """Plot `relative_errors`, which has a row per method and a column per dataset.

    Each dataset has a distinct marker, unless there are more datasets than markers.
    """
    axes = figure.add_row_panel(len(relative_errors))
    set_row_labels(axes, list(relative_errors.index))
    dataset_count = relative_errors.shape[1]
    has_legend = dataset_count <= len(_MARKERS)
    colors = [get_color(method, method_kinds[method]) for method in relative_errors.index]
    for index, (dataset, errors) in enumerate(relative_errors.items()):
        marker, size, alpha = (_MARKERS[index], 30, 1.0) if has_legend else ("o", 16, 0.7)
        offset = 0.5 * ((index + 0.5) / dataset_count - 0.5)
        x, y = errors.clip(upper=1 - _MIN_PLOTTED_GAIN), np.arange(len(errors)) + offset
        axes.scatter(x, y, size, colors, marker=marker, alpha=alpha, linewidths=0)
        if has_legend:
            axes.plot([], [], marker, color="black", ms=5, label=truncate_label(dataset, 18))
    axes.axvline(1, color=get_color(BEST_LINEAR), lw=1.2, zorder=0)
    axes.grid(axis="y")
    set_linear_ticks(axes.xaxis)
    axes.set_xlabel("Relative error (lower is better)")
