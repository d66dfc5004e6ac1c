"""Plots of a model's loss curves, predictions, feature effects and importances."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from bench.report.figures.panels import PanelFigure
from bench.report.figures.style import (
    MAX_SCATTER_POINTS,
    NEUTRAL_COLOR,
    draw_scatter,
    format_category_title,
    set_category_ticks,
    set_linear_ticks,
    set_log_ticks,
    set_row_labels,
    set_y_limits,
    truncate_label,
)
from bench.report.inspection import format_column_value


def plot_loss_curves(
    figure: PanelFigure,
    curves: pd.DataFrame,
    loss_name: str,
    validation_color: str,
    restart_epochs: Sequence[int],
) -> None:
    """Plot the mean and range across folds of the training and validation loss, by epoch."""
    axes = figure.add_panel()
    curves = curves[curves["epoch"] % (curves["epoch"].max() // 500 + 1) == 0]
    for subset, color in (("training", NEUTRAL_COLOR), ("validation", validation_color)):
        losses = curves.pivot(index="epoch", columns="fold", values=subset)
        if losses.notna().any(axis=None):
            marker = "o" if len(losses) < 10 else ""
            axes.plot(losses.mean(axis=1), color=color, label=subset, marker=marker)
            axes.fill_between(
                losses.index, losses.min(axis=1), losses.max(axis=1), color=color, alpha=0.15, lw=0
            )
    for index, epoch in enumerate(restart_epochs):
        axes.axvline(epoch, color="black", ls=":", lw=1.2, label=None if index else "restart")
    if curves["training"].min() > 0:
        axes.set_yscale("log")
        set_log_ticks(axes.yaxis)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="Epoch", ylabel=f"Loss ({loss_name}, scaled target)")
    axes.grid()


def plot_actual_versus_predicted(
    figure: PanelFigure,
    predictions: pd.DataFrame,
    method_colors: dict[str, str],
    target_label: str,
    interval_bounds: pd.DataFrame,
) -> None:
    """Plot one panel per method in `method_colors`.

    `interval_bounds` holds the first method's prediction intervals, indexed by prediction.
    """
    y_true = predictions["target"]
    target_range = np.array([y_true.min(), y_true.max()])
    low, high = target_range + np.ptp(target_range) * np.array([-0.5, 0.5])
    all_axes = figure.add_panels(len(method_colors), height=3.9)
    for axes, (method, color) in zip(all_axes, method_colors.items(), strict=True):
        if axes is all_axes[0]:
            bounds = interval_bounds.loc[low:high].clip(low, high)
            axes.fill_between(bounds.index, bounds[0], bounds[1], color=color, alpha=0.13, lw=0)
        else:
            axes.sharex(all_axes[0])
            axes.sharey(all_axes[0])
        axes.plot(target_range, target_range, color=NEUTRAL_COLOR, lw=1)
        y_pred = predictions[method]
        is_in_range = y_pred.between(low, high)
        draw_scatter(axes, y_pred[is_in_range], y_true[is_in_range], color)
        for limit, marker, is_clipped in ((low, "<", y_pred < low), (high, ">", y_pred > high)):
            y = y_true[is_clipped].iloc[:MAX_SCATTER_POINTS]
            axes.plot(np.full(len(y), limit), y, marker, color=color, ms=5)
        axes.set_title(truncate_label(method))
        axes.set(xlabel=f"Predicted {target_label}", ylabel=f"Actual {target_label}")
        set_linear_ticks(axes.xaxis, axes.yaxis)


def plot_feature_effects(
    figure: PanelFigure, curves: pd.DataFrame, features: pd.DataFrame, color: str, target: str
) -> None:
    """Plot one effect curve per feature, with equal y limits so that their sizes are comparable."""
    groups = curves.groupby("feature", sort=False)
    all_axes = figure.add_panels(groups.ngroups, height=2.3, max_columns=3)
    for axes, (name, curve) in zip(all_axes, groups, strict=True):
        column, title = features[name], truncate_label(name)
        if column.dtype == "category":
            curve = curve.sort_values("prediction")
            axes.plot(range(len(curve)), curve["prediction"], "o", color=color)
            set_category_ticks(axes, [category or "(missing)" for category in curve["level"]], 26)
            title = format_category_title(name, len(curve), column.nunique(dropna=False), 32)
        else:
            axes.plot(curve["value"], curve["prediction"], ".-", color=color)
            set_linear_ticks(axes.xaxis, max_intervals=4)
            if column.dtype.kind == "M":
                days = np.linspace(curve["value"].min(), curve["value"].max(), 5)[1::2]
                dates = pd.to_datetime(days, unit="D")
                axes.set_xticks(days, [format_column_value(date, column) for date in dates])
        axes.set(title=title, ylabel=truncate_label(target, 20))
        set_y_limits(axes, curves["prediction"].min(), curves["prediction"].max())
        set_linear_ticks(axes.yaxis, max_intervals=4)
        axes.grid(axis="y")


def plot_importances(
    figure: PanelFigure,
    importances: pd.Series,
    x_label: str,
    color: str,
    stds: pd.Series | None = None,
) -> None:
    """Plot one horizontal bar per importance, with `stds` as error bars."""
    axes, y = figure.add_row_panel(len(importances)), np.arange(len(importances))
    set_row_labels(axes, list(importances.index))
    axes.barh(y, importances, 0.65, xerr=stds, color=color, ecolor="#1c2430", error_kw={"lw": 1})
    axes.axvline(0, color=NEUTRAL_COLOR, lw=1)
    axes.set_xlabel(x_label)
    set_linear_ticks(axes.xaxis)
