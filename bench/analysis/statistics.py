"""Paired comparisons: a bootstrap over rows for models, and a t-test over folds for tuners."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse, special

from bench.config.metrics import LOSS_EXPONENT
from bench.config.settings import Metric

# Folds share training rows, so a 95% bootstrap interval would give too many false positives.
CONFIDENCE = 0.99
TUNER_CONFIDENCE = 0.95
_RESAMPLE_COUNT = 4000
# Fewer units give no usable estimate of the variance.
_MIN_UNITS = 5
_SMALL_SAMPLE_UNITS = 30
# In cross-validation each unit also trains the other folds' models, which resampling ignores.
# In simulations, that raised the variance by a fraction of up to this value over the unit count.
_OVERLAP_INFLATION = 15
# With this many equal signs, a two-sided sign test is significant at `CONFIDENCE`.
_MIN_SIGN_TEST_COUNT = 8
# Independent units are merged at random down to this count, so the cost does not grow with rows.
_MAX_UNITS = 1000

Call = Literal["better", "worse", "undecided"]


@dataclass(frozen=True)
class Gain:
    """The fraction by which one method's error is below another's, with its confidence interval."""

    estimate: float
    low: float
    high: float

    @property
    def call(self) -> Call:
        """The direction of a significant gain, or "undecided" if it is not significant."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


def merge_intervals(gains: list[Gain]) -> Gain:
    """Return the first estimate, with the smallest interval that contains all non-NaN intervals."""
    low = np.fmin.reduce([gain.low for gain in gains])
    high = np.fmax.reduce([gain.high for gain in gains])
    return Gain(gains[0].estimate, float(low), float(high))


class Bootstrap:
    """A paired bootstrap of the mean fold error, over units: rows, groups or time blocks.

    Args:
        residuals: A row per prediction and a column per method. All methods share the resamples.
        unit_ids: Each row's resampling unit.
        folds: Each row's fold.
        metric: The metric in which the errors are measured.
        error_tolerance: Errors up to this value are rounding error, and count as equal.
        sample_weight: Each row's weight.
    """

    def __init__(
        self,
        residuals: pd.DataFrame,
        unit_ids: np.ndarray,
        folds: np.ndarray,
        metric: Metric,
        error_tolerance: float = 1e-300,
        sample_weight: np.ndarray | float = 1.0,
    ) -> None:
        rng = np.random.default_rng(0)
        unit_ids, folds = pd.factorize(unit_ids)[0], pd.factorize(folds)[0]
        unit_ids = (rng.permutation(unit_ids.max() + 1) % _MAX_UNITS)[unit_ids]
        unit_count = unit_ids.max() + 1
        offsets = unit_count * np.arange(_RESAMPLE_COUNT)[:, None]
        draws = rng.integers(unit_count, size=(_RESAMPLE_COUNT, unit_count)) + offsets
        draw_counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        # The shape is (units, 1 + resamples). The first column is the original sample.
        draw_counts = np.vstack([np.ones(unit_count), draw_counts]).T.copy()

        def sum_by_fold(values: np.ndarray) -> np.ndarray:
            return sparse.csr_array((values * sample_weight, (folds, unit_ids))) @ draw_counts

        fold_sizes, exponent = sum_by_fold(np.ones(len(unit_ids))), LOSS_EXPONENT[metric]
        # Weight each fold by how often it is drawn; otherwise a one-group fold would barely vary.
        fold_weights = fold_sizes / fold_sizes[:, :1]
        fold_weights /= fold_weights.sum(axis=0)
        self._errors, self._row_losses, self._unit_ids = {}, {}, unit_ids
        for name, column in residuals.items():
            self._row_losses[name] = losses = np.abs(column.to_numpy()) ** exponent
            mean_losses = sum_by_fold(losses) / np.where(fold_sizes > 0, fold_sizes, 1)
            errors = (fold_weights * mean_losses ** (1 / exponent)).sum(axis=0)
            self._errors[name] = np.maximum(errors, error_tolerance)
        self._unit_count, self._is_cross_validated = unit_count, len(fold_sizes) > 1
        self.has_intervals = bool(unit_count >= _MIN_UNITS)

    def compute_gain(self, method: str, baseline: str, *, strict: bool = True) -> Gain:
        """Return the gain of `method` over `baseline`.

        With `strict=False` the interval is an uncorrected 95% one, which is too narrow for equally
        good methods on few units.
        """
        log_ratios = np.log(self._errors[method]) - np.log(self._errors[baseline])
        estimate, deviations = log_ratios[0], log_ratios[1:] - log_ratios[0]
        if not self.has_intervals:
            return Gain(float(-np.expm1(estimate)), np.nan, np.nan)
        unit_count, confidence_level = self._unit_count, CONFIDENCE if strict else 0.95
        t_quantile = special.stdtrit(unit_count - 1, (1 + confidence_level) / 2)
        critical_value = t_quantile * np.sqrt(unit_count / (unit_count - 1))
        # Hesterberg's expanded percentiles follow skew, but cannot exceed the sample's extremes.
        lower, upper = np.quantile(deviations, special.ndtr([-critical_value, critical_value]))
        if strict and unit_count < _SMALL_SAMPLE_UNITS:  # Student's interval has no such limit.
            margin = critical_value * deviations.std()
            lower, upper = min(lower, -margin), max(upper, margin)
        has_overlap = strict and self._is_cross_validated
        inflation = np.sqrt(1 + _OVERLAP_INFLATION / unit_count) if has_overlap else 1
        bounds = estimate + inflation * np.array([0, upper, lower])
        # Against a nearly exact fit, the log ratio is so skewed that a widened interval crosses 0.
        if bounds[1] > 0 > bounds[2] and self._has_constant_sign(method, baseline):
            limits = (log_ratios.min(), None) if estimate > 0 else (None, log_ratios.max())
            bounds = bounds.clip(*limits)
        return Gain(*(0 - np.expm1(bounds)).tolist())  # Unlike negation, this never gives -0.0.

    def _has_constant_sign(self, method: str, baseline: str) -> bool:
        """Return whether one method has the lower loss on every row, or on each of many units."""
        row_differences = self._row_losses[method] - self._row_losses[baseline]
        unit_differences = np.bincount(self._unit_ids, row_differences)
        return any(
            len(values) >= _MIN_SIGN_TEST_COUNT and abs(np.sign(values).sum()) == len(values)
            for values in (row_differences, unit_differences)
        )


@dataclass(frozen=True)
class TTestResult:
    """A mean difference, the half-width of its confidence interval, and its p-value."""

    mean: float
    margin: float
    p: float


def run_corrected_t_test(differences: np.ndarray, test_train_ratio: float) -> TTestResult:
    """Apply Nadeau and Bengio's corrected t-test to paired differences between fold errors."""
    fold_count, mean = len(differences), float(differences.mean())
    if fold_count < 2:
        return TTestResult(mean, np.nan, np.nan)
    standard_error = np.sqrt((1 / fold_count + test_train_ratio) * differences.var(ddof=1))
    if not standard_error:
        return TTestResult(mean, 0.0, 1.0 if mean == 0 else 0.0)
    margin = standard_error * special.stdtrit(fold_count - 1, (1 + TUNER_CONFIDENCE) / 2)
    p_value = 2 * special.stdtr(fold_count - 1, -abs(mean) / standard_error)
    return TTestResult(mean, float(margin), float(p_value))


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return `p_values`, adjusted for multiple comparisons by Holm's step-down method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
