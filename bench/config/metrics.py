"""Error metrics. `weights=None` is uniform.

A built-in metric is a power mean of the absolute residuals. A custom metric has no loss per row,
so everything here but the errors treats it as RMSE.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from bench.config.settings import BUILTIN_METRICS, Metric
from bench.errors import InputError, format_option
from bench.utils.exceptions import describe_exception
from bench.utils.formatting import format_count

LOSS_EXPONENT: dict[Metric, int] = defaultdict(lambda: 2, mae=1, mape=1)
CONSTANT_BASELINE: dict[Metric, str] = defaultdict(
    lambda: "mean", mae="median", rmsle="log_mean", mape="median"
)
"""For each built-in metric, the name of the baseline that predicts `compute_best_constant`."""
METRICS_IN_TARGET_UNITS = ("rmse", "mae")


def is_custom(metric: Metric) -> bool:
    return metric not in BUILTIN_METRICS


def is_computable(metric: Metric) -> bool:
    """Return whether `compute_error` accepts `metric`. A stored custom metric is only a name."""
    return not is_custom(metric) or hasattr(metric, "function")


def compute_residuals(metric: Metric, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return `y_pred - y_true`; relative for "mape", and of the `log1p` values for "rmsle"."""
    if metric == "rmsle":
        return np.log1p(np.maximum(y_pred, 0)) - np.log1p(y_true)
    return (y_pred - y_true) / np.abs(y_true) if metric == "mape" else y_pred - y_true


def compute_losses(metric: Metric, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return each row's absolute or squared residual, as `metric` requires."""
    return np.abs(compute_residuals(metric, y_true, y_pred)) ** LOSS_EXPONENT[metric]


def compute_error(
    metric: Metric, y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the value of `metric`."""
    if is_custom(metric):
        custom_metric: Any = metric
        return custom_metric.compute_error(y_true, y_pred, weights)
    mean_loss = np.average(compute_losses(metric, y_true, y_pred), weights=weights)
    return float(mean_loss ** (1 / LOSS_EXPONENT[metric]))


def compute_errors(
    metric: Metric, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the value of `metric` for each row of the (models, rows) `predictions`."""
    if is_custom(metric):
        return np.array([compute_error(metric, y_true, y_pred, weights) for y_pred in predictions])
    mean_losses = compute_losses(metric, y_true, predictions) @ (weights / weights.sum())
    return mean_losses ** (1 / LOSS_EXPONENT[metric])


def compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the coefficient of determination, or NaN if `y_true` is constant."""
    std = compute_error("rmse", y_true, np.average(y_true, weights=weights), weights)
    return 1 - (compute_error("rmse", y_true, y_pred, weights) / std) ** 2 if std else np.nan


def compute_training_weights(metric: Metric, y_true: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return sample weights with mean 1. MAPE is MAE with each row weighted by 1 / |y_true|."""
    weights = weights / np.abs(y_true) if metric == "mape" else weights
    return weights / weights.mean()


def compute_best_constant(metric: Metric, y_true: np.ndarray, weights: np.ndarray) -> float:
    """Return the constant prediction that minimizes `metric`."""
    weights = compute_training_weights(metric, y_true, weights)
    if metric == "rmsle":
        return float(np.expm1(np.average(np.log1p(y_true), weights=weights)))
    if LOSS_EXPONENT[metric] == 2:
        return float(np.average(y_true, weights=weights))
    if np.ptp(weights) == 0:
        return float(np.median(y_true))
    return float(np.quantile(y_true, 0.5, weights=weights, method="inverted_cdf"))


def check_custom_metric(metric: Metric, y_true: np.ndarray, weights: np.ndarray | None) -> None:
    """Raise `InputError` if `metric` is a custom one that cannot score these rows."""
    if not hasattr(metric, "takes_weights"):
        return
    if weights is not None and np.ptp(weights) and not metric.takes_weights:
        raise InputError(
            f"The metric {metric} has no parameter `sample_weight`, which "
            f"{format_option('weight')} needs.",
            "metric",
        )
    try:
        error = compute_error(metric, y_true, np.full(len(y_true), y_true.mean()), weights)
        reason = "" if np.isfinite(error) else f"its value for the mean is {error}"
    except Exception as exception:  # The user's function can raise anything.
        reason = describe_exception(exception)
    if reason:
        raise InputError(f"The metric {metric} cannot score this target: {reason}.", "metric")


def check_target(metric: Metric, y_true: np.ndarray, remedy: str | None = None) -> None:
    """Raise `InputError` if `metric` is undefined for `y_true`.

    The message ends with `remedy`. Without one, it attributes the error to the option `metric`.
    """
    if metric == "rmsle" and (row_count := (y_true < 0).sum()):
        reason = "takes logarithms, but the target is negative"
    elif metric == "mape" and (row_count := (y_true == 0).sum()):
        reason = "divides by the target, but the target is 0"
    else:
        return
    hint = remedy or f"Choose another {format_option('metric')}."
    raise InputError(
        f"{metric.upper()} {reason} in {format_count(row_count, 'row')}. {hint}",
        parameter=None if remedy else "metric",
    )
