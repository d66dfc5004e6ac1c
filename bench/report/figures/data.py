"""Plots of a table's distributions and correlations."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats

from bench.data.encoding import to_epoch_days
from bench.io.columns.times import is_time_of_day_column
from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    NEUTRAL_COLOR,
    draw_scatter,
    format_category_title,
    set_category_ticks,
    set_linear_ticks,
    set_row_labels,
    truncate_label,
)

# Box plots clip outliers to this many standard deviations from the mean.
_MAX_Z_SCORE = 8
_MAX_CATEGORY_BARS = 6
_MAX_ANNOTATED_COLUMNS = 9


def plot_histograms(figure: PanelFigure, frame: pd.DataFrame) -> None:
    all_axes = figure.add_panels(frame.shape[1], height=1.7, max_columns=4)
    for axes, (name, column) in zip(all_axes, frame.items(), strict=True):
        values, title = column.dropna(), truncate_label(name, 24)
        if column.dtype == "category":
            counts = column.value_counts().iloc[:_MAX_CATEGORY_BARS]
            axes.barh(range(len(counts)), counts, color=NEUTRAL_COLOR)
            set_row_labels(axes, [truncate_label(category, 12) for category in counts.index])
            set_linear_ticks(axes.xaxis, max_intervals=2)
            title = format_category_title(name, len(counts), column.nunique(), 27)
        elif column.dtype.kind == "M":
            _draw_date_histogram(axes, values)
        else:
            has_integer_bins = (values % 1 == 0).all() and np.ptp(values) < 60
            edges = np.arange(values.min() - 0.5, values.max() + 1) if has_integer_bins else None
            _draw_histogram(axes, values.to_numpy(), edges)
        axes.set_title(title)


def _draw_date_histogram(axes: Axes, dates: pd.Series) -> None:
    days = to_epoch_days(dates)
    _draw_histogram(axes, days)
    start, end = dates.min(), dates.max()
    if is_time_of_day_column(dates) or start.date() == end.date():
        date_format = "%H:%M"
    else:
        date_format = "%Y-%m" if end - start > pd.Timedelta(days=180) else "%b %d"
    labels = [start.strftime(date_format), end.strftime(date_format)]
    axes.set_xticks([days.min(), days.max()], labels)
    start_label, end_label = axes.get_xticklabels()
    start_label.set_horizontalalignment("left")
    end_label.set_horizontalalignment("right")


def _draw_histogram(axes: Axes, values: np.ndarray, bin_edges: np.ndarray | None = None) -> None:
    bins = min(40, math.ceil(1.3 * math.sqrt(len(values)))) if bin_edges is None else bin_edges
    counts, edges = np.histogram(values, bins)
    axes.fill_between(edges, np.append(counts, 0), step="post", color=NEUTRAL_COLOR, lw=0)
    axes.set_ylim(bottom=0)
    set_linear_ticks(axes.xaxis, axes.yaxis, max_intervals=3)


def plot_boxplots(figure: PanelFigure, frame: pd.DataFrame) -> None:
    """Plot a box per standardized column of `frame`."""
    axes, y = figure.add_row_panel(frame.shape[1]), np.arange(frame.shape[1])
    z_scores = ((frame - frame.mean()) / frame.std()).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    boxes = pd.DataFrame(boxplot_stats([column.dropna() for _, column in z_scores.items()]))
    axes.hlines(y, boxes["whislo"], boxes["whishi"], color=NEUTRAL_COLOR, lw=1)
    axes.hlines(y, boxes["q1"], boxes["q3"], color="#a3abb6", lw=10)
    axes.vlines(boxes["med"], y - 0.35, y + 0.35, color="black")
    outliers = [np.unique(values.round(2)) for values in boxes["fliers"]]
    draw_scatter(axes, np.concatenate(outliers), y.repeat([*map(len, outliers)]), NEUTRAL_COLOR)
    set_row_labels(axes, list(z_scores))
    set_linear_ticks(axes.xaxis)
    axes.set_xlabel("Standard deviations from the mean")


def plot_correlation_matrix(figure: PanelFigure, frame: pd.DataFrame) -> None:
    """Plot the lower triangle of the Pearson correlations, with their values if they fit."""
    matrix = frame.corr().iloc[1:, :-1]
    values = np.where(np.tri(len(matrix)), matrix, np.nan)
    axes = figure.add_panel(1.3 + min(0.33 * len(matrix), 3.2))
    edges = np.arange(len(matrix) + 1) - 0.5
    axes.pcolormesh(edges, edges, values, cmap="RdBu_r", vmin=-1, vmax=1)
    set_row_labels(axes, [truncate_label(name, 14) for name in matrix.index])
    set_category_ticks(axes, list(matrix), 36)
    axes.grid(False)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value) and len(matrix) <= _MAX_ANNOTATED_COLUMNS:
            text = f"{value:z.2f}".replace("0.", ".")
            color = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color)


def plot_scatter_pairs(figure: PanelFigure, frame: pd.DataFrame) -> None:
    """Plot each pair of columns, starting with the first column versus each of the others."""
    pairs = list(combinations(frame, 2))
    all_axes = figure.add_panels(len(pairs), height=2.2, max_columns=3)
    for axes, (y_name, x_name) in zip(all_axes, pairs, strict=True):
        draw_scatter(axes, frame[x_name], frame[y_name], NEUTRAL_COLOR)
        axes.set(xlabel=truncate_label(x_name), ylabel=truncate_label(y_name, 20))
        set_linear_ticks(axes.xaxis, axes.yaxis, max_intervals=3)
