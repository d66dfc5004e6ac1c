"""Find a time axis along which the target drifts: a trend or a random walk, not a cycle."""

import numpy as np
import pandas as pd
from scipy.special import betaincc

from bench.data.encoding import DATE_CYCLES
from bench.data.temporal.axes import TimeAxis

_MIN_DRIFT_FRACTION = 0.1
ALPHA = 1e-3
"""The significance level of the tests for dependence between rows."""
# The six lowest-frequency cosines explain 90% of a random walk, and little of a repeated cycle.
_MAX_COSINE_COUNT = 6
_MIN_CYCLES = 1.9
_MAX_HARMONICS = 6
MAX_SAMPLE_ROWS = 10_000
_MAX_TERM_COUNT = 40
_ROWS_PER_TERM = 10


def find_drift(
    features: pd.DataFrame, target: np.ndarray, groups: np.ndarray | None, axes: list[TimeAxis]
) -> TimeAxis | None:
    """Return the one of `axes` with the strongest drift, or None if no drift is significant."""
    row_indices = np.sort(np.random.default_rng(0).permutation(len(target))[:MAX_SAMPLE_ROWS])
    features, target = features.iloc[row_indices], clip_outliers(target[row_indices])
    groups = None if groups is None else groups[row_indices]
    other_features = features.drop(columns=[name for axis in axes for name in axis.columns])
    residuals = regress_out_features(other_features, target, groups)
    # Strong features can hide a drift, and a feature that drifts too can absorb it.
    # A row number must predict what the features do not: they may have decided the row order.
    fractions = [
        (_compute_drift_fraction(axis.compute_times(features), values, groups), axis)
        for axis in axes
        for values in ([residuals] if axis.type == "row_number" else [target, residuals])
        if values.std() > 1e-6 * target.std()
    ]
    fraction, axis = max(fractions, key=lambda pair: pair[0], default=(0.0, None))
    return axis if fraction >= _MIN_DRIFT_FRACTION else None


def clip_outliers(values: np.ndarray) -> np.ndarray:
    """Clip `values` to their 5% to 95% range, extended by its width on each side."""
    low, high = np.quantile(values, [0.05, 0.95])
    return np.clip(values, 2 * low - high, 2 * high - low) if high > low else values


def _compute_residuals(values: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    design = np.column_stack([np.ones(len(values)), *terms])
    centred = values - values.mean()
    return centred - design @ np.linalg.lstsq(design, centred, rcond=1e-8)[0]


def regress_out_features(
    features: pd.DataFrame, target: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Return the residuals of OLS on the features that correlate most with `target`.

    A categorical feature, like `groups`, is represented by its categories' target means.
    """
    max_term_count = len(target) // _ROWS_PER_TERM
    category_codes = [
        column.cat.codes.to_numpy() for _, column in features.select_dtypes("category").items()
    ]
    terms = [
        pd.Series(target).groupby(codes).transform("mean").to_numpy()
        for codes in (category_codes if groups is None else [*category_codes, groups])
        if len(np.unique(codes)) <= max_term_count
    ]
    for _, column in features.select_dtypes("number").items():
        terms.append(np.nan_to_num(column.to_numpy(), nan=column.mean()))
    scaled = [(term - term.mean()) / term.std() for term in terms if term.std() > 0]
    scaled.sort(key=lambda term: -abs(term @ target))
    return _compute_residuals(target, scaled[: min(max_term_count, _MAX_TERM_COUNT)])


def _make_seasonal_terms(days: np.ndarray) -> list[np.ndarray]:
    """Return Fourier terms for each calendar cycle that `days` resolve and cover about twice."""
    distinct = np.unique(days)
    step = np.median(np.diff(distinct))
    terms = []
    for period in dict.fromkeys(cycle.period for cycle in DATE_CYCLES):
        if np.ptp(distinct) + step >= _MIN_CYCLES * period:
            resolved_harmonics = int(period / step / 2 + 0.2)  # Months differ in length.
            for harmonic in range(
                1, 1 + min(resolved_harmonics, _MAX_HARMONICS, len(distinct) // 6)
            ):
                angles = 2 * np.pi * harmonic * (days % period) / period
                terms += [np.sin(angles), np.cos(angles)]
    return terms


def _compute_drift_fraction(
    days: np.ndarray, values: np.ndarray, groups: np.ndarray | None
) -> float:
    """Return the low-frequency fraction of the variance of `values`, or 0 if not significant."""
    has_time = ~np.isnan(days)
    days, values = days[has_time], values[has_time]
    seasonal_terms = _make_seasonal_terms(days)
    residuals = _compute_residuals(values, seasonal_terms)
    if residuals.std() <= 1e-6 * values.std() or not np.ptp(values):
        return 0.0
    times = pd.factorize(days, sort=True)[0]
    time_count = times.max() + 1
    # The rows of one date, or of one group in one period, are not independent observations.
    effective_size = time_count - len(seasonal_terms)
    if groups is not None:
        effective_size = min(
            effective_size, len(np.unique(groups[has_time] * 3 + times * 3 // time_count))
        )
    cosine_count = min(_MAX_COSINE_COUNT, effective_size // 5)
    if cosine_count < 1:
        return 0.0
    ranks = pd.Series(residuals).rank()
    mean_ranks = ranks.groupby(times).transform("mean").to_numpy()
    cosines = [np.cos(np.pi * k * (times + 0.5) / time_count) for k in range(1, cosine_count + 1)]
    drift_variance = mean_ranks.var() - _compute_residuals(mean_ranks, cosines).var()
    if drift_variance <= 0:
        return 0.0
    p_value = betaincc(
        cosine_count / 2, (effective_size - cosine_count - 1) / 2, drift_variance / mean_ranks.var()
    )
    return float(drift_variance / ranks.var(ddof=0)) if p_value < ALPHA else 0.0
