"""Plots of mean ranks and of regret versus cost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from bench.analysis.ranking import Ranking
from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    NEUTRAL_COLOR,
    get_color,
    set_log_ticks,
    truncate_label,
)

# The regret axis is linear within this distance of 0, and logarithmic beyond.
_LINEAR_REGRET = 0.15
_REGRET_TICKS = np.array([-5, -2, -1, -0.5, -0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2])


def plot_critical_differences(
    figure: PanelFigure, rankings_by_title: Mapping[str, Ranking], method_kinds: Mapping[str, str]
) -> None:
    """Plot one panel per ranking. A method that is not in `method_kinds` is colored as a tuner."""
    max_method_count = max(len(ranking.mean_ranks) for ranking in rankings_by_title.values())
    height, panel_count = 1.1 + 0.28 * max(max_method_count, 3), len(rankings_by_title)
    all_axes = figure.add_panels(panel_count, height=height)
    for axes, (title, ranking) in zip(all_axes, rankings_by_title.items(), strict=True):
        _draw_mean_ranks(axes, ranking, method_kinds)
        axes.set(title=title, xlabel="Mean rank (lower is better)")


def _draw_mean_ranks(axes: Axes, ranking: Ranking, method_kinds: Mapping[str, str]) -> None:
    """Draw one row per method, and vertical bars across those that do not differ significantly."""
    mean_ranks, cliques = ranking.mean_ranks, ranking.find_cliques()
    methods, method_count = list(mean_ranks.index), len(mean_ranks)
    axes.set_yticks(range(method_count), [truncate_label(method, 24) for method in methods])
    axes.tick_params(axis="y", length=0)
    for y, (method, mean_rank) in enumerate(mean_ranks.items()):
        color = get_color(str(method), method_kinds.get(method, "search"))
        axes.plot(mean_rank, y, "o", color=color, ms=8)
        axes.annotate(f"{mean_rank:.2f}", (mean_rank, y), (7, -3), textcoords="offset points")
    spacing = 0.045 * method_count
    for number, clique in enumerate(cliques, 1):
        y_range = [methods.index(clique[0]) - 0.15, methods.index(clique[-1]) + 0.15]
        axes.plot(
            [1 - number * spacing] * 2, y_range, color=NEUTRAL_COLOR, lw=3, solid_capstyle="round"
        )
    axes.set_ylim(method_count - 0.5, -0.5)
    x_min = min(axes.get_xlim()[0], 1 - (len(cliques) + 1) * spacing)
    axes.set_xlim(x_min, method_count + 3 * spacing)
    ticks = MaxNLocator(9, integer=True).tick_values(1, max(method_count, 2))
    axes.set_xticks([tick for tick in ticks if 1 <= tick <= method_count])
    axes.grid(axis="y")


def plot_regret_curves(
    figure: PanelFigure, curves_by_panel: Mapping[tuple[str, str], Mapping[str, pd.DataFrame]]
) -> None:
    """Plot each tuner's `mean` regret and its band from `low` to `high`, indexed by cost.

    The keys of `curves_by_panel` are (y label, x label), in row-major order.
    """
    column_count = len({x_label for _, x_label in curves_by_panel})
    all_axes = figure.add_panels(len(curves_by_panel), height=2.9, max_columns=column_count)
    styles = _choose_line_styles(next(iter(curves_by_panel.values())))
    for axes, ((y_label, x_label), curves) in zip(all_axes, curves_by_panel.items(), strict=True):
        for tuner, curve in curves.items():
            color, label = get_color(tuner), truncate_label(tuner, 20)
            axes.plot(curve["mean"], color=color, ls=styles.get(tuner, "-"), label=label, lw=1.6)
            low, high = curve["low"], curve["high"].clip(upper=_REGRET_TICKS[-1])
            axes.fill_between(curve.index, low, high, color=color, alpha=0.15, lw=0)
        axes.set(xscale="log", xlabel=x_label, ylabel=y_label)
        set_log_ticks(axes.xaxis)
        row_regrets = [
            curve["mean"]
            for (label, _), row_curves in curves_by_panel.items()
            if label == y_label
            for curve in row_curves.values()
        ]
        _set_regret_axis(axes, np.concatenate(row_regrets))
        axes.grid()


def _choose_line_styles(tuners: Iterable[str]) -> dict[str, str]:
    """Return line styles that distinguish tuners with the same color."""
    styles_by_color: dict[str, Iterator[str]] = defaultdict(lambda: cycle(["-", "--", ":", "-."]))
    return {tuner: next(styles_by_color[get_color(tuner)]) for tuner in tuners}


def _set_regret_axis(axes: Axes, regrets: np.ndarray) -> None:
    """Set limits just beyond the ticks that enclose `regrets`, so that each has a tick nearby."""
    low = _REGRET_TICKS[regrets.min() >= _REGRET_TICKS].max(initial=-np.inf)
    low = regrets.min() if np.isinf(low) else low
    high = _REGRET_TICKS[regrets.max() <= _REGRET_TICKS].min(initial=_REGRET_TICKS[-1])
    axes.set_yscale("asinh", linear_width=_LINEAR_REGRET)
    axes.yaxis.set_minor_locator(NullLocator())
    ticks = _REGRET_TICKS[(low <= _REGRET_TICKS) & (high >= _REGRET_TICKS)]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_ylim(low - 0.02 - 0.05 * abs(low), high + 0.02 + 0.05 * abs(high))
