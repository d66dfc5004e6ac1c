"""Imputation, scaling and one-hot encoding, fitted on training rows and stored as arrays."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from bench.data.encoding import Encoder, FeatureArrays
from bench.io.limits import MAX_CATEGORIES, MIN_CATEGORY_COUNT
from bench.models.trend import NO_TREND, Trend
from bench.utils.compiling import compile_cached

Scaler = Literal[
    "none", "standard", "minmax", "robust", "whitened", "piecewise4", "piecewise16", "piecewise48"
]
"""`whitened` has the inputs of `standard`; see `neural.whitening`."""
TargetScaler = Literal["none", "standard", "minmax", "robust", "log"]
PIECEWISE_BINS = {"piecewise4": 4, "piecewise16": 16, "piecewise48": 48}
MAX_PIECEWISE_INPUTS = 512
"""Wide tables get fewer bins, so that the first layer stays small."""

Clipping = Literal["none", "beyond_training_range", "outliers"]
"""Which inputs are clipped: none; those outside both `_compute_outlier_bounds` and the training
range; or all outside those bounds, in the training rows too."""


@dataclass(frozen=True)
class FeatureMap:
    """Maps encoded rows to a model's inputs: the scaled numeric features, then one-hot columns.

    Every scaler is one formula. With x = numeric[source_indices[j]], or fill_values[j] where that
    is missing, input j is (clip(x, low[j], high[j]) - center[j]) / scale[j]. Here `numeric` is
    `FeatureArrays.numeric`, followed by the outputs of `encoders`.
    """

    source_indices: np.ndarray
    fill_values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    one_hot_indices: np.ndarray
    """(c, max categories + 1) int64: the index of the input that each code sets to 1, or -1."""
    width: int
    encoders: tuple[Encoder, ...] = ()

    def transform(
        self, data: FeatureArrays, row_indices: np.ndarray, dtype: DTypeLike = np.float32
    ) -> np.ndarray:
        """Return the (rows, width) inputs. This costs less than an epoch, so it is not cached."""
        return self._transform_into(
            data, row_indices, self.one_hot_indices, np.zeros((len(row_indices), self.width), dtype)
        )

    def transform_numeric(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        """Return only the first `len(source_indices)` inputs, as float64."""
        return self._transform_into(
            data,
            row_indices,
            self.one_hot_indices[:0],
            np.empty((len(row_indices), len(self.source_indices))),
        )

    def get_one_hot_indices(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        """Return the (rows, c) indices of the inputs that each row sets to 1, with -1 for none."""
        return self.one_hot_indices[np.arange(len(self.one_hot_indices)), data.codes[row_indices]]

    @cached_property
    def digest(self) -> bytes:
        """A hash that is equal for maps that give the same inputs."""
        arrays = (
            self.source_indices,
            self.fill_values,
            self.low,
            self.high,
            self.center,
            self.scale,
            self.one_hot_indices,
        )
        parts = [*(array.tobytes() for array in arrays), *(e.digest for e in self.encoders)]
        return hashlib.sha256(b"".join(parts)).digest()

    def _transform_into(
        self,
        data: FeatureArrays,
        row_indices: np.ndarray,
        one_hot_indices: np.ndarray,
        inputs: np.ndarray,
    ) -> np.ndarray:
        scaling = (
            self.source_indices,
            self.fill_values,
            self.low,
            self.high,
            self.center,
            self.scale,
        )
        data, row_indices = apply_encoders(self.encoders, data, row_indices)
        _write_inputs(data.numeric, data.codes, row_indices, *scaling, one_hot_indices, inputs)
        return inputs


def apply_encoders(
    encoders: tuple[Encoder, ...], data: FeatureArrays, row_indices: np.ndarray
) -> tuple[FeatureArrays, np.ndarray]:
    """Return arrays whose `numeric` ends with the encoders' outputs, and these rows' indices."""
    if not encoders:
        return data, row_indices
    outputs = [encoder.transform(data, row_indices) for encoder in encoders]
    numeric = np.hstack([data.numeric[row_indices], *outputs])
    return FeatureArrays(data.schema, numeric, data.codes[row_indices]), np.arange(len(row_indices))


@compile_cached(error_model="numpy")
def _write_inputs(
    numeric: np.ndarray,
    codes: np.ndarray,
    row_indices: np.ndarray,
    source_indices: np.ndarray,
    fill_values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    one_hot_indices: np.ndarray,
    inputs: np.ndarray,
) -> None:
    for i, row in enumerate(row_indices):
        for j in range(len(source_indices)):
            x = numeric[row, source_indices[j]]
            x = fill_values[j] if np.isnan(x) else x
            inputs[i, j] = (min(max(x, low[j]), high[j]) - center[j]) / scale[j]
        for column in range(len(one_hot_indices)):
            one_hot_index = one_hot_indices[column, codes[row, column]]
            if one_hot_index >= 0:
                inputs[i, one_hot_index] = 1


def fit_feature_map(
    data: FeatureArrays,
    row_indices: np.ndarray,
    scaler: Scaler,
    *,
    min_category_count: int = MIN_CATEGORY_COUNT,
    max_categories: int | None = MAX_CATEGORIES,
    clipping: Clipping = "beyond_training_range",
) -> FeatureMap:
    """Fit the preprocessing on the rows at `row_indices`.

    Missing values are imputed with the median, and a constant numeric feature gives no input.
    Categories with fewer than `min_category_count` rows, or beyond the `max_categories` most
    frequent, share one input.
    """
    extended, indices = apply_encoders(data.encoders, data, row_indices)
    numeric, column_count = extended.numeric[indices], data.numeric.shape[1]
    minimum, maximum = np.fmin.reduce(numeric), np.fmax.reduce(numeric)
    is_informative = minimum < maximum
    is_informative[:column_count] = data.schema.find_informative_columns(numeric[:, :column_count])
    source_indices = np.flatnonzero(is_informative)
    numeric, minimum, maximum = (
        numeric[:, source_indices],
        minimum[source_indices],
        maximum[source_indices],
    )
    fill_values = np.nanmedian(numeric, axis=0)
    numeric = np.where(np.isnan(numeric), fill_values, numeric)
    low, high = (
        (minimum - np.inf, maximum + np.inf)
        if clipping == "none"
        else _compute_outlier_bounds(numeric)
    )
    # If nearly all values are equal, clipping the others would make the feature constant.
    keeps_extremes = (clipping != "outliers") | (low == high)
    low = np.where(keeps_extremes, np.minimum(low, minimum), low)
    high = np.where(keeps_extremes, np.maximum(high, maximum), high)
    if scaler in PIECEWISE_BINS and len(source_indices):
        bin_columns, start, end, center = _fit_quantile_bins(
            numeric, count_piecewise_bins(scaler, len(source_indices))
        )
        source_indices, fill_values, scale = (
            source_indices[bin_columns],
            fill_values[bin_columns],
            end - start,
        )
        # The outer bins extend by up to their width, so that a model can extrapolate a trend.
        low = np.where(
            start == minimum[bin_columns], np.maximum(start - scale, low[bin_columns]), start
        )
        high = np.where(
            end == maximum[bin_columns], np.minimum(end + scale, high[bin_columns]), end
        )
    else:
        center, scale = _fit_scaler(numeric.clip(low, high), scaler)
    one_hot_indices, width = _assign_one_hot_indices(
        data, row_indices, min_category_count, max_categories, first_index=len(source_indices)
    )
    return FeatureMap(
        source_indices,
        fill_values,
        low,
        high,
        center,
        scale,
        one_hot_indices,
        max(width, 1),
        data.encoders,
    )


def _compute_outlier_bounds(numeric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's 5% to 95% range, extended by its width on each side.

    A uniformly distributed column, such as time, can then be extrapolated well past its range. One
    whose extremes are already outliers cannot, since a model has almost no training rows there.
    """
    lower, upper = np.quantile(numeric, [0.05, 0.95], axis=0)
    return 2 * lower - upper, 2 * upper - lower


def count_piecewise_bins(scaler: str, numeric_count: int) -> int:
    """Return the maximum inputs per numeric feature, on a table with `numeric_count` of them."""
    return min(PIECEWISE_BINS.get(scaler, 1), max(1, MAX_PIECEWISE_INPUTS // max(numeric_count, 1)))


def _fit_scaler(values: np.ndarray, scaler: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the center and the scale of each column of `values`."""
    if scaler == "none" or not values.size:
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    from sklearn import preprocessing  # Serving a stored model need not wait for this import.

    if scaler == "minmax":
        fitted = preprocessing.MinMaxScaler().fit(values)
        return fitted.data_min_, 1 / fitted.scale_
    if scaler == "robust":
        fitted = preprocessing.RobustScaler().fit(values)
        return fitted.center_, fitted.scale_
    fitted = preprocessing.StandardScaler().fit(values)
    return fitted.mean_, fitted.scale_


def _fit_quantile_bins(numeric: np.ndarray, bin_count: int) -> tuple[np.ndarray, ...]:
    """Return the column, low edge, high edge and center of each piecewise-linear bin."""
    quantiles = np.quantile(numeric, np.linspace(0, 1, bin_count + 1), axis=0, method="nearest")
    bins = [
        (column, low, high, numeric[:, column].clip(low, high).mean())
        for column, edges in enumerate(quantiles.T)
        for low, high in pairwise(np.unique(edges))
    ]
    return tuple(np.array(values) for values in zip(*bins, strict=True))


def _assign_one_hot_indices(
    data: FeatureArrays,
    row_indices: np.ndarray,
    min_category_count: int,
    max_categories: int | None,
    first_index: int,
) -> tuple[np.ndarray, int]:
    """Return `FeatureMap.one_hot_indices`, numbered from `first_index`, and the total width.

    An unseen category sets the pooled input of the rare categories, if there is one.
    """
    max_category_count = max(map(len, data.schema.categories.values()), default=0)
    one_hot_indices = np.full((data.codes.shape[1], max_category_count + 1), -1)
    next_index = first_index
    for column, (name, categories) in enumerate(data.schema.categories.items()):
        counts, column_indices = (
            np.bincount(data.codes[row_indices, column]),
            one_hot_indices[column],
        )
        # If the schema omits the texts that occur once in the table, they must be pooled.
        omits_texts = name in data.schema.texts and (data.codes[:, column] == len(categories)).any()
        min_count = max(min_category_count, 2 if omits_texts else 1)
        most_frequent = np.argsort(-counts[: len(categories)], kind="stable")[:max_categories]
        kept_codes = np.sort(most_frequent[counts[most_frequent] >= min_count])
        if len(kept_codes) < np.count_nonzero(counts):
            column_indices[:] = next_index
            next_index += 1
        column_indices[kept_codes] = next_index + np.arange(len(kept_codes))
        next_index += len(kept_codes)
    return one_hot_indices, next_index


@dataclass(frozen=True)
class TargetMap:
    """Scales a target to (y - center) / scale, with log(y + shift) for y if `log` is set."""

    log: bool
    center: float
    scale: float
    low: float
    high: float
    """Predictions are clipped to `low` and `high`, in the target's units."""
    shift: float = 0.0
    trend: Trend = NO_TREND
    """With a trend, y and its bounds refer to the detrended target."""

    def transform(self, target: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Scale a target from which `trend` has been removed."""
        # Validation rows may lie at or below zero where no training row does.
        values = np.log(np.maximum(target, self.low) + self.shift) if self.log else target
        return ((values - self.center) / self.scale).astype(dtype)

    def inverse_transform(
        self, outputs: np.ndarray, data: FeatureArrays, row_indices: np.ndarray
    ) -> np.ndarray:
        """Convert a model's outputs for these rows to predictions in the target's units."""
        values = outputs * self.scale + self.center
        if self.log:
            values = np.exp(np.minimum(values, np.log(self.high + self.shift))) - self.shift
        return self.trend.restore(values.clip(self.low, self.high), data, row_indices)


def fit_target_map(target: np.ndarray, scaler: TargetScaler, shift: float = 0.0) -> TargetMap:
    """Fit the scaling of `target`.

    `log` standardizes log(target + shift) or, if that is undefined for any row, the target itself.
    """
    minimum, maximum = float(target.min()), float(target.max())
    is_log = scaler == "log" and minimum + shift > 0
    values = np.log(target + shift) if is_log else target
    center, scale = _fit_scaler(values[:, None], scaler)
    margin = maximum - minimum  # Predictions may exceed the training range by its width.
    low = max(minimum - margin, minimum / 1000) if is_log else minimum - margin
    low, high = np.clip([low, maximum + margin], *infer_target_bounds(target)).tolist()
    return TargetMap(is_log, float(center[0]), float(scale[0]), low, high, shift if is_log else 0.0)


def infer_target_bounds(target: np.ndarray) -> tuple[float, float]:
    """Return the plausible range: a count or a price is not negative, a fraction is at most 1."""
    if target.min() < 0:
        return -np.inf, np.inf
    return 0.0, 1.0 if target.max() <= 1 else np.inf
