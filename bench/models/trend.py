"""The trend of the target in time, which models subtract before a fit and extrapolate after it.

Trees and clipped inputs are constant beyond the training range, so no model could follow a trend
by itself.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.data.encoding import DATE_CYCLES, FeatureArrays, Schema
from bench.data.table import Table
from bench.io.columns.times import is_time_of_day_column
from bench.models.graph import Array

_MIN_T_STATISTIC = 3.0
_MIN_CYCLES = 1.9
_MIN_TIME_COUNT, _MAX_BLOCK_COUNT = 8, 40
_MAX_ROW_COUNT, _MAX_COVARIATE_COUNT, _ROWS_PER_COVARIATE = 20_000, 40, 10
# A feature with a higher correlation is another encoding of time, such as a row counter.
_MAX_TIME_CORRELATION = 0.98
# An exponential trend needs at most this fraction of the linear trend's squared error.
_MAX_EXPONENTIAL_ERROR_RATIO = 0.9


@dataclass(frozen=True)
class Trend:
    """Relates the target y to its detrended value d: y = d * growth(t) + slope * (t - origin).

    At most one of `slope` and `rate` is nonzero. growth(t) is exp(rate * (t - origin)) up to
    `exponential_end`, and follows its tangent from there. The default instance changes nothing.
    """

    column_index: int = -1
    """The index of time t in `FeatureArrays.numeric`, or -1 without a trend."""
    slope: float = 0.0
    rate: float = 0.0
    standard_error: float = 0.0
    """The standard error of `slope` or `rate`."""
    origin: float = 0.0
    mean_time: float = 0.0
    """The imputed value of a missing time."""
    last_time: float = 0.0
    exponential_end: float = np.inf
    low: float = -np.inf
    high: float = np.inf
    """The target's bounds up to `last_time`. After it, they move with `slope`."""

    def __bool__(self) -> bool:
        return self.column_index >= 0

    def remove(
        self, target: np.ndarray, data: FeatureArrays, row_indices: np.ndarray
    ) -> np.ndarray:
        """Return the detrended values of `target`, which has one value per row index."""
        if not self:
            return target
        factor, offset = self._compute_factor_and_offset(self._get_times(data, row_indices))
        return (target - offset) / factor

    def restore(
        self, detrended: np.ndarray, data: FeatureArrays, row_indices: np.ndarray
    ) -> np.ndarray:
        """Invert `remove`, and clip the result to the target's bounds."""
        if not self:
            return detrended
        factor, offset = self._compute_factor_and_offset(self._get_times(data, row_indices))
        bounds = self.extend_bounds((self.low, self.high), data, row_indices)
        return (detrended * factor + offset).clip(*bounds)

    def extend_bounds(
        self, bounds: tuple[float, float], data: FeatureArrays, row_indices: np.ndarray
    ) -> tuple[Array, Array]:
        """Return each row's bounds, widened by the trend's change since `last_time`."""
        if not self.slope:
            return bounds
        change = self.slope * self._compute_horizons(data, row_indices)
        return bounds[0] + np.minimum(change, 0), bounds[1] + np.maximum(change, 0)

    def estimate_forecast_error(
        self, predictions: np.ndarray, data: FeatureArrays, row_indices: np.ndarray
    ) -> np.ndarray:
        """Return the standard error that extrapolating the trend adds to each prediction."""
        scale = np.abs(predictions) if self.rate else 1.0
        return scale * self.standard_error * self._compute_horizons(data, row_indices)

    def _get_times(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        times = data.numeric[row_indices, self.column_index]
        return np.where(np.isnan(times), self.mean_time, times)

    def _compute_horizons(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        return np.maximum(self._get_times(data, row_indices) - self.last_time, 0)

    def _compute_factor_and_offset(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        capped = np.minimum(times, self.exponential_end)
        # The upper limit keeps a time far before the training range from overflowing.
        growth = np.exp(np.minimum(self.rate * (capped - self.origin), 50))
        return growth * (1 + self.rate * (times - capped)), self.slope * (times - self.origin)


NO_TREND = Trend()


def find_time_column_index(table: Table, schema: Schema) -> int | None:
    """Return the index in `FeatureArrays.numeric` of the first column that orders the table."""
    if table.order is None:
        return None
    indices = {name: index for index, name in enumerate(schema.numeric)}
    for position, name in enumerate(schema.dates):
        if not is_time_of_day_column(table.features[name]):
            indices[name] = len(schema.numeric) + position * (1 + len(DATE_CYCLES))
    return next((i for name, i in indices.items() if table.info.is_primary_time_column(name)), None)


def fit_trend(
    data: FeatureArrays, target: np.ndarray, row_indices: np.ndarray, column_index: int
) -> Trend:
    """Regress `target` on time and the other features, over the rows at `row_indices`.

    Return `NO_TREND` unless the slope is significant given the autocorrelation of the residuals,
    so that a random walk is seldom extrapolated.
    """
    row_indices = row_indices[~np.isnan(data.numeric[row_indices, column_index])]
    times = data.numeric[row_indices, column_index]
    if len(np.unique(times)) < _MIN_TIME_COUNT:
        return NO_TREND
    first_time, last_time = float(times.min()), float(times.max())
    is_positive = target[row_indices].min() > 0
    trend = Trend(column_index, mean_time=float(times.mean()), last_time=last_time)
    sample = np.random.default_rng(0).permutation(row_indices)[:_MAX_ROW_COUNT]
    values = target[sample]

    slope, error, fitted = _regress_on_time(data, sample, column_index, values)
    if is_positive:
        rate, rate_error, log_fitted = _regress_on_time(data, sample, column_index, np.log(values))
        growth = np.exp(log_fitted - log_fitted.max())
        residuals = values - growth * (growth @ values) / (growth @ growth)
        if residuals @ residuals < _MAX_EXPONENTIAL_ERROR_RATIO * np.sum((values - fitted) ** 2):
            if abs(rate) <= _MIN_T_STATISTIC * rate_error:
                return NO_TREND
            end = 2 * last_time - first_time if rate > 0 else np.inf
            return replace(
                trend, rate=rate, standard_error=rate_error, origin=last_time, exponential_end=end
            )
    if abs(slope) <= _MIN_T_STATISTIC * error:
        return NO_TREND
    # A trend that flattens or turns must not be extrapolated at its mean slope.
    for _ in range(2):
        times = data.numeric[sample, column_index]
        if len(np.unique(times[times >= np.median(times)])) < _MIN_TIME_COUNT:
            break
        sample = sample[times >= np.median(times)]
        recent_slope, recent_error, _ = _regress_on_time(data, sample, column_index, target[sample])
        if abs(recent_slope - slope) > _MIN_T_STATISTIC * recent_error:
            slope, error = recent_slope, recent_error
    # With the origin at the trend's maximum, a positive target keeps its logarithm.
    origin = last_time if slope > 0 else first_time
    return replace(trend, slope=slope, standard_error=error, origin=origin)


def _regress_on_time(
    data: FeatureArrays, row_indices: np.ndarray, column_index: int, values: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Return the coefficient of time, its standard error, and the fitted values."""
    times = data.numeric[row_indices, column_index]
    centered = np.c_[times - times.mean(), values - values.mean()]
    covariates = _select_covariates(data, row_indices, *centered.T)
    # Frisch-Waugh: regress the two residuals on each other.
    time_residuals, residuals = (centered - covariates @ np.linalg.lstsq(covariates, centered)[0]).T
    time_variation = time_residuals @ time_residuals
    if time_variation < 1e-6 * len(row_indices) * times.var() or not np.ptp(values):
        return 0.0, np.inf, np.full(len(row_indices), values.mean())
    slope = time_residuals @ residuals / time_variation
    residuals = residuals - slope * time_residuals

    # Means over blocks of time absorb short-range correlation, and AR(1) covers what remains.
    ranks = pd.factorize(times, sort=True)[0]
    blocks = ranks * min(_MAX_BLOCK_COUNT, ranks.max() + 1) // (ranks.max() + 1)
    means = np.bincount(blocks, residuals) / np.bincount(blocks)
    block_count = len(means)
    correlation = means[1:] @ means[:-1] / (means @ means or 1.0)
    correlation = np.clip(
        correlation + (2 + 4 * correlation) / block_count, 0, 0.98
    )  # Bias-corrected.
    variance = means @ means / (block_count - 2) * len(row_indices) / block_count / time_variation
    error = np.sqrt(variance * (1 + correlation) / (1 - correlation))
    # An exact fit leaves a slope of rounding error and a standard error of about zero.
    return float(slope), float(max(error, 1e-9 * values.std() / times.std())), values - residuals


def _select_covariates(
    data: FeatureArrays, row_indices: np.ndarray, times: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the standardized features that correlate most with the centered `values`.

    A categorical feature is represented by its categories' mean values.
    """
    max_count = len(row_indices) // _ROWS_PER_COVARIATE
    numeric = data.numeric[row_indices]
    category_means = [
        pd.Series(values).groupby(codes).transform("mean")
        for codes in data.codes[row_indices].T
        if len(np.unique(codes)) <= 2 * max_count
    ]
    # Within two periods, a cyclical feature would absorb the trend's curvature.
    is_used = data.schema.find_informative_columns(numeric, min_cycles=_MIN_CYCLES)
    frame = pd.DataFrame(np.column_stack([numeric[:, is_used], *category_means]))
    scaled = ((frame - frame.mean()) / frame.std(ddof=0)).fillna(0).to_numpy()
    scaled = scaled[
        :, np.abs(times @ scaled) < _MAX_TIME_CORRELATION * len(row_indices) * times.std()
    ]
    strongest = np.argsort(-np.abs(values @ scaled), kind="stable")
    return scaled[:, strongest[: min(max_count, _MAX_COVARIATE_COUNT)]]
