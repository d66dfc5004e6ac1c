"""Find single rows that determine a run's result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.analysis.comparison import Comparison
from bench.config.metrics import LOSS_EXPONENT, is_custom

# In a smaller sample, some row is always influential.
_MIN_ROWS = 30
_MIN_LOSS_FRACTION = 0.5
_MIN_GAIN_SHIFT = 0.05


@dataclass(frozen=True)
class DominantRow:
    """A row, and its fraction of a method's total squared or absolute error."""

    row_index: int
    loss_fraction: float


@dataclass(frozen=True)
class InfluentialRow:
    """A row, and a method's gain over the reference baseline if that row is excluded."""

    row_index: int
    gain_without_row: float


def find_dominant_row(comparison: Comparison, method: str) -> DominantRow | None:
    """Return the row that accounts for most of the loss of `method`, if there is one."""
    row_indices = comparison.results.predictions["row"]
    losses = _compute_losses(comparison, method).groupby(row_indices).sum()
    if len(losses) < _MIN_ROWS or comparison.is_exact(method) or is_custom(comparison.metric):
        return None
    fraction = losses.max() / losses.sum()
    if fraction > _MIN_LOSS_FRACTION:
        return DominantRow(int(losses.idxmax()), float(fraction))
    return None


def find_influential_row(comparison: Comparison, method: str) -> InfluentialRow | None:
    """Return the row whose exclusion shifts the gain of `method` most, if the shift is large."""
    if comparison.is_exact(comparison.reference) or is_custom(comparison.metric):
        return None
    method_errors = _compute_jackknife_errors(comparison, method)
    reference_errors = _compute_jackknife_errors(comparison, comparison.reference)
    gains = (1 - method_errors / reference_errors).replace(-np.inf, np.nan).dropna()
    shifts = (gains - comparison.compute_gain(method).estimate).abs()
    if len(shifts) < _MIN_ROWS or shifts.max() < _MIN_GAIN_SHIFT:
        return None
    return InfluentialRow(int(shifts.idxmax()), float(gains[shifts.idxmax()]))


def _compute_losses(comparison: Comparison, method: str) -> pd.Series:
    exponent = LOSS_EXPONENT[comparison.metric]
    return comparison.sample_weights * comparison.residuals[method].abs() ** exponent


def _compute_jackknife_errors(comparison: Comparison, method: str) -> pd.Series:
    """Return, for each row, the mean fold error of `method` with that row excluded."""
    predictions, root = comparison.results.predictions, 1 / LOSS_EXPONENT[comparison.metric]
    losses, weights = _compute_losses(comparison, method), comparison.sample_weights
    fold_keys = [predictions["repeat"], predictions["fold"]]
    folds = losses.groupby(fold_keys)
    fold_loss, fold_weight = folds.transform("sum"), weights.groupby(fold_keys).transform("sum")
    errors_without_row = ((fold_loss - losses).clip(lower=0) / (fold_weight - weights)) ** root
    changes = errors_without_row - (fold_loss / fold_weight) ** root
    return comparison.get_error(method) + changes.groupby(predictions["row"]).sum() / folds.ngroups
