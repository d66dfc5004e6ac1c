"""Asymmetric prediction intervals, by normalized conformal prediction on held-out residuals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.data.encoding import FeatureArrays
from bench.errors import format_option, make_validation_error
from bench.models.graph import get_row_indices
from bench.models.trend import NO_TREND, Trend

_MAX_BINS = 40
_MAX_ROWS = 200_000
# A bin has too few rows to estimate a more extreme quantile.
_MIN_TAIL_PROBABILITY = 0.05
_FOLD_COUNT = 5
_MAX_COVERAGE_BINS = 5

_HalfWidthCurve = tuple[np.ndarray, np.ndarray]
"""Knots of shape (bins,), and the lower and upper half-widths at them, of shape (2, bins)."""


@dataclass(frozen=True)
class Calibration:
    """A conformal predictor that normalizes each residual by a quantile at its prediction."""

    y_pred: np.ndarray
    residuals: np.ndarray
    """The held-out `y_pred - y_true` and its negation, with shape (2, rows)."""
    unit_ids: np.ndarray
    """Each row's resampling unit. Residuals are correlated within a group or a time block."""
    target_bounds: tuple[float, float]
    """The lowest and the highest value that the target can take."""
    _curve_cache: dict[float, _HalfWidthCurve] = field(default_factory=dict, repr=False)

    @classmethod
    def from_predictions(
        cls,
        y_true: np.ndarray,
        y_pred: np.ndarray,
        unit_ids: np.ndarray,
        target_bounds: tuple[float, float],
    ) -> Self:
        """Return a calibration on held-out predictions, subsampled to `_MAX_ROWS` rows."""
        subsample = slice(None, None, len(y_true) // _MAX_ROWS + 1)
        y_true, y_pred = y_true[subsample], y_pred[subsample]
        residuals = np.stack([y_pred - y_true, y_true - y_pred])
        return cls(y_pred, residuals, unit_ids[subsample], target_bounds)

    def predict_interval(
        self,
        y_pred: np.ndarray,
        confidence_level: float,
        trend: Trend = NO_TREND,
        data: FeatureArrays | None = None,
    ) -> np.ndarray:
        """Return equal-tailed bounds of shape (rows, 2), which contain `y_pred`.

        With a `trend`, the interval widens with the forecast horizon of each row of `data`.
        """
        check_confidence_level(confidence_level)
        if confidence_level not in self._curve_cache:
            self._curve_cache[confidence_level] = self._calibrate_curve((1 - confidence_level) / 2)
        half_widths = _interpolate_curve(self._curve_cache[confidence_level], y_pred)
        low, high = self.target_bounds
        if trend and data is not None:
            row_indices = get_row_indices(y_pred)
            forecast_error = trend.estimate_forecast_error(y_pred, data, row_indices)
            half_widths = np.hypot(half_widths, ndtri((1 + confidence_level) / 2) * forecast_error)
            low, high = trend.extend_bounds(self.target_bounds, data, row_indices)
        lower = np.maximum(y_pred - half_widths[0], np.minimum(low, y_pred))
        upper = np.minimum(y_pred + half_widths[1], np.maximum(high, y_pred))
        return np.stack([lower, upper], axis=1)

    def _calibrate_curve(self, tail_probability: float) -> _HalfWidthCurve:
        """Return the quantile curve, scaled by one conformal factor per side."""
        scores, row_count = np.empty_like(self.residuals), len(self.unit_ids)
        for test_mask in _iter_fold_masks(self.unit_ids):
            # Cross-fit, so that no row is normalized by a curve that was fitted on its unit.
            train_mask = test_mask if test_mask.all() else ~test_mask
            curve = self._fit_quantile_curve(train_mask, tail_probability)
            scales = _interpolate_curve(curve, self.y_pred[test_mask])
            scores[:, test_mask] = self.residuals[:, test_mask] / scales
        knots, half_widths = self._fit_quantile_curve(np.full(row_count, True), tail_probability)
        tail_count = max(int(tail_probability * (row_count + 1) + 1e-9), 1)
        return knots, half_widths * np.sort(scores)[:, [-tail_count]].clip(0)

    def _fit_quantile_curve(self, row_mask: np.ndarray, tail_probability: float) -> _HalfWidthCurve:
        """Return each bin's median prediction and its residual quantiles, made positive."""
        bin_count = np.clip(np.sqrt(len(row_mask) / 12) - 1, 1, _MAX_BINS)
        bins = _assign_quantile_bins(self.y_pred[row_mask], int(bin_count))
        residuals_by_bin = pd.DataFrame(self.residuals[:, row_mask].T).groupby(bins)
        quantiles = residuals_by_bin.quantile(1 - max(tail_probability, _MIN_TAIL_PROBABILITY))
        half_widths = quantiles.to_numpy().T.clip(0)
        min_half_width = 1e-3 * self.residuals.std() or 1.0
        half_widths = np.maximum(half_widths + half_widths.mean(axis=0) / 10, min_half_width)
        return pd.Series(self.y_pred[row_mask]).groupby(bins).median().to_numpy(), half_widths


def check_confidence_level(level: float) -> None:
    """Raise `InputError` unless `level` is a number strictly between 0 and 1."""
    if not (isinstance(level, int | float) and 0 < level < 1):
        reason = "it must be between 0 and 1, such as 0.9 for 90%"
        raise make_validation_error(format_option("level"), level, reason, parameter="level")


def compute_coverage_by_bin(
    y_true: np.ndarray, y_pred: np.ndarray, unit_ids: np.ndarray, target_bounds: tuple[float, float]
) -> pd.DataFrame:
    """Return the intervals' coverage in up to five quantile bins of `y_pred`.

    The columns are the bin's `low` and `high` prediction, its number of `rows`, the mean `width`
    and the fraction `covered`. Each row's interval is calibrated without that row's unit, so the
    result is empty if there is only one unit.
    """
    bounds = np.empty((len(y_true), 2))
    for test_mask in _iter_fold_masks(unit_ids):
        if test_mask.all():
            return pd.DataFrame()
        train_mask = ~test_mask
        calibration = Calibration.from_predictions(
            y_true[train_mask], y_pred[train_mask], unit_ids[train_mask], target_bounds
        )
        bounds[test_mask] = calibration.predict_interval(y_pred[test_mask], DEFAULT_INTERVAL_LEVEL)
    frame = pd.DataFrame({"predicted": y_pred, "width": np.diff(bounds)[:, 0]})
    frame["covered"] = is_covered(y_true, bounds)
    bin_count = np.clip(len(y_true) // 20, 1, _MAX_COVERAGE_BINS)
    return frame.groupby(_assign_quantile_bins(y_pred, bin_count)).agg(
        low=("predicted", "min"),
        high=("predicted", "max"),
        rows=("predicted", "size"),
        width=("width", "mean"),
        covered=("covered", "mean"),
    )


def is_covered(y_true: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return a mask of the values of `y_true` that lie within their (rows, 2) `bounds`."""
    return (bounds[:, 0] <= y_true) & (y_true <= bounds[:, 1])


def _assign_quantile_bins(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return each value's index among ascending bins of equal size. Ties share a bin."""
    edges = np.quantile(values, np.arange(1, bin_count) / bin_count)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def _iter_fold_masks(unit_ids: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each fold's row mask. No unit is split between folds."""
    folds = pd.factorize(unit_ids)[0] % _FOLD_COUNT
    return (folds == fold for fold in np.unique(folds))


def _interpolate_curve(curve: _HalfWidthCurve, y_pred: np.ndarray) -> np.ndarray:
    knots, half_widths = curve
    return np.stack([np.interp(y_pred, knots, side) for side in half_widths])
