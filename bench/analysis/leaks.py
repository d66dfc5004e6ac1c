"""Detect target leakage, robustly against a few outliers and against missing values."""

from itertools import combinations, islice

import numpy as np
import pandas as pd

from bench.data.encoding import to_epoch_days
from bench.data.table import Table

_MAX_ROWS = 2000
_MIN_ROWS = 20
# This fraction of the rows may contradict a leak.
_OUTLIER_FRACTION = 0.02
_MAX_UNEXPLAINED_VARIANCE = 1e-3
# Many legitimate features can explain 99.9% of the variance together; three rarely do.
_MAX_UNEXPLAINED_VARIANCE_MANY_TERMS = 1e-5
_MAX_SELECTED_TERMS = 30
_MAX_DATE_PAIRS = 200

Term = tuple[str, ...]
"""The name of one column, or the names of two date columns to denote their difference."""


def find_leaking_columns(table: Table) -> list[str]:
    """Return the names of the features that leak the target.

    These are monotonic functions of the target, categorical encodings of it, and terms of a sum
    or a product that equals it.
    """
    subsample = slice(None, None, table.row_count // _MAX_ROWS + 1)
    features, target = table.features.iloc[subsample], table.target[subsample]
    terms = _build_terms(features)
    leaking_terms = [term for term, values in terms.items() if _is_monotonic(values, target)]
    leaking_terms += [
        (str(name),)
        for name, column in features.select_dtypes("category").items()
        if _is_categorized_target(column.cat.codes.to_numpy(), target)
    ]
    if terms and not leaking_terms:
        values = np.column_stack([*terms.values()])
        # A value without a logarithm counts as missing.
        with np.errstate(invalid="ignore", divide="ignore"):
            indices = _find_exact_linear_terms(values, target)
            indices = indices or _find_exact_linear_terms(np.log(values), np.log(target))
        leaking_terms = [list(terms)[index] for index in indices]
    return [name for name in features if any(name in term for term in leaking_terms)]


def _build_terms(features: pd.DataFrame) -> dict[Term, np.ndarray]:
    terms: dict[Term, np.ndarray] = {
        (str(name),): values.to_numpy() for name, values in features.select_dtypes("number").items()
    }
    dates = features.select_dtypes("datetime")
    days = {str(name): to_epoch_days(column) for name, column in dates.items()}
    for first, second in islice(combinations(days, 2), _MAX_DATE_PAIRS):
        terms[first, second] = np.abs(days[second] - days[first])
    return terms | {(name,): values for name, values in days.items()}


def _select_inliers(residuals: np.ndarray) -> np.ndarray:
    """Return all indices except the `_OUTLIER_FRACTION`, at least one, of largest residuals."""
    outlier_count = max(1, int(_OUTLIER_FRACTION * len(residuals)))
    return np.argsort(np.abs(residuals))[: len(residuals) - outlier_count]


def _trim_outliers(values: np.ndarray) -> np.ndarray:
    """Return `values` without those that are furthest from the median."""
    return values[_select_inliers(values - np.median(values))]


def _has_inlier_variance(values: np.ndarray) -> bool:
    return bool(np.ptp(_trim_outliers(values)) > 0)


def _compute_unexplained_variance(residuals: np.ndarray, target: np.ndarray) -> float:
    """Return the mean squared residual over the target's variance, both without outliers."""
    if not _has_inlier_variance(target):
        return 1.0
    return float(np.mean(residuals[_select_inliers(residuals)] ** 2) / _trim_outliers(target).var())


def _is_monotonic(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether `values` has almost the same ranks as `target`, or the reverse ranks."""
    is_present = ~np.isnan(values)
    if is_present.sum() < _MIN_ROWS:
        return False
    ranks = pd.DataFrame(np.column_stack([values, target])[is_present]).rank()
    value_ranks, target_ranks = (ranks - ranks.mean()).to_numpy().T
    sign = np.sign(value_ranks @ target_ranks)
    # Outliers shift the other rows' ranks, so rank again without them.
    ranks = ranks.iloc[_select_inliers(target_ranks - sign * value_ranks)].rank()
    value_ranks, target_ranks = (ranks - ranks.mean()).to_numpy().T
    if not _has_inlier_variance(target_ranks):
        return False
    rank_error = np.mean((target_ranks - sign * value_ranks) ** 2)
    return rank_error < _MAX_UNEXPLAINED_VARIANCE * target_ranks.var()


def _is_categorized_target(codes: np.ndarray, target: np.ndarray) -> bool:
    """Return whether each category corresponds to one value, or to one bin, of `target`."""
    frame = pd.DataFrame({"category": codes, "target": target})[codes >= 0]
    # A category with one or two rows fits any target.
    frame = frame[frame.groupby("category")["target"].transform("size") > 2]
    if len(frame) < max(_MIN_ROWS, len(codes) / 4):
        return False
    values, by_category = frame["target"], frame.groupby("category")["target"]
    residuals = (values - by_category.transform("median")).to_numpy()
    if _compute_unexplained_variance(residuals, values.to_numpy()) < _MAX_UNEXPLAINED_VARIANCE:
        return True
    ranges = by_category.quantile(np.array([_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])).unstack()
    low, high = ranges.sort_values(_OUTLIER_FRACTION).to_numpy().T
    distances, widths = low[1:] - high[:-1], high - low
    # Bins of the target are adjacent, whereas distinct populations, such as species, lie far apart.
    max_distances = np.maximum(np.maximum(widths[1:], widths[:-1]) / 2, _compute_spacing(values))
    return len(low) > 2 and bool(np.all((distances > 0) & (distances <= max_distances)))


def _compute_spacing(values: pd.Series) -> float:
    """Return the median distance between consecutive distinct values."""
    return float(np.median(np.diff(np.unique(values)))) if values.nunique() > 1 else 0.0


def _find_exact_linear_terms(values: np.ndarray, target: np.ndarray) -> list[int]:
    """Return the indices of columns that fit `target` almost exactly, by forward selection.

    The result is empty if there is no such fit.
    """
    x, y = _standardize_columns(values), _standardize_columns(target[:, None])[:, 0]
    is_present = ~np.isnan(y)
    x, y = x[is_present], y[is_present]
    selected: list[int] = []
    while len(selected) < min(_MAX_SELECTED_TERMS, len(y) // 10):
        min_row_count = max(_MIN_ROWS, 10 * (len(selected) + 1))
        is_candidate = (~np.isnan(x)).sum(axis=0) >= min_row_count
        is_candidate[selected] = False
        if not is_candidate.any():
            break
        basis = np.linalg.qr(np.insert(x[:, selected], 0, 1, axis=1))[0]
        orthogonalized = np.nan_to_num(x)
        orthogonalized -= basis @ (basis.T @ orthogonalized)
        scores = np.abs(y @ orthogonalized) / (np.linalg.norm(orthogonalized, axis=0) + 1e-6)
        selected.append(int(np.where(is_candidate, scores, -1).argmax()))
        is_present = ~np.isnan(x[:, selected[-1]])
        x, y = x[is_present], y[is_present]
        coefficients, residuals = _fit_trimmed_least_squares(x[:, selected], y)
        support = np.array(selected)[np.abs(coefficients) > 0.01].tolist()
        threshold = (
            _MAX_UNEXPLAINED_VARIANCE if len(support) <= 3 else _MAX_UNEXPLAINED_VARIANCE_MANY_TERMS
        )
        if _compute_unexplained_variance(residuals, y) < threshold:
            return support
    return []


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    """Return z-scores, with NaN for outliers, because a single one could create or hide a fit."""
    frame = pd.DataFrame(np.where(np.isfinite(values), values, np.nan))
    lower, upper = frame.quantile(0.05), frame.quantile(0.95)
    margin = 3 * (upper - lower)
    frame = frame.where((frame.ge(lower - margin) & frame.le(upper + margin)) | (margin == 0))
    return ((frame - frame.mean()) / frame.std()).to_numpy()


def _fit_trimmed_least_squares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of a fit without the outliers, and the residuals of all rows."""
    design, inliers = np.column_stack([x, np.ones(len(y))]), np.arange(len(y))
    for _ in range(4):
        coefficients = np.linalg.lstsq(design[inliers], y[inliers])[0]
        residuals = y - design @ coefficients
        inliers = _select_inliers(residuals)
    return coefficients[:-1], residuals
