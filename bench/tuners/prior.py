"""What other tables predict about the configurations of a built-in space.

The same configurations, the anchors, were trained on samples of each table. Interpolating one
sample's scores gives a function on the whole space. The prior's mean and covariance are those of
these functions, weighted by how near their sample's size is to that of the searched table.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from bench.tuners.gaussian_process import Inputs, compute_matern
from bench.tuners.unit_cube import UnitCube
from bench.utils.resources import PRIOR_PATH

# Scores are linear in the log error up to about this far above the best, and logarithmic beyond.
_REGRET_SCALE = 0.05
# The standard deviation of a sample's weight, in the logarithm of the ratio of the row counts.
_SIZE_STD = 1.5
# Averaging over tables leaves this fraction of one table's noise variance.
_MEAN_NOISE_FRACTION = 0.2
# The standard deviation of the factor by which a table's scores follow the mean's.
_SLOPE_STD = 0.4


class PriorData(NamedTuple):
    """The arrays of one space in `PRIOR_PATH`."""

    anchors: np.ndarray
    """(anchors, dimensions) in the unit cube."""
    table_names: np.ndarray
    row_counts: np.ndarray
    scores: np.ndarray
    """(samples, anchors), from `compress_errors`. Large samples have NaN for the last anchors."""
    log_seconds: np.ndarray
    """(anchors,): the mean logarithm of the training time."""
    length_scales: np.ndarray
    noise_ratio: np.ndarray
    """The noise variance over the signal variance, with which scores are interpolated."""


def compress_errors(errors: np.ndarray) -> np.ndarray:
    """Return scores that are 0 at the lowest of the last axis, and compress far higher errors."""
    log_errors = np.log(np.maximum(errors, np.finfo(float).tiny))
    return np.log1p((log_errors - log_errors.min(axis=-1, keepdims=True)) / _REGRET_SCALE)


def compute_size_weights(row_counts: np.ndarray, row_count: int) -> np.ndarray:
    """Return weights that sum to 1 and favor the samples of about `row_count` rows."""
    row_count = np.clip(row_count, np.quantile(row_counts, 0.1), row_counts.max())
    weights = np.exp(-((np.log(row_counts / row_count) / _SIZE_STD) ** 2) / 2)
    return weights / weights.sum()


@cache
def load_prior_data(space_name: str) -> PriorData:
    with np.load(PRIOR_PATH) as arrays:
        return PriorData(*(arrays[f"{space_name}.{field}"] for field in PriorData._fields))


class Prior:
    def __init__(
        self, data: PriorData, cube: UnitCube, row_count: int, excluded_table: str
    ) -> None:
        is_included = data.table_names != excluded_table
        scores = data.scores[is_included].astype(float)
        weights = compute_size_weights(data.row_counts[is_included], row_count)
        self.length_scales = data.length_scales
        self._feature_scales = data.length_scales[cube.feature_dimensions]
        self._anchors = cube.encode(data.anchors) / self._feature_scales
        kernel, noise = compute_matern(self._anchors, self._anchors), float(data.noise_ratio)

        def interpolate(values: np.ndarray, noise: float) -> np.ndarray:
            """Return the kernel's coefficients for (functions, first anchors) `values`."""
            count, centered = values.shape[1], values - values.mean(axis=1, keepdims=True)
            solution = np.linalg.solve(kernel[:count, :count] + noise * np.eye(count), centered.T)
            return np.pad(solution, ((0, len(kernel) - count), (0, 0)))

        # The mean comes first, so that a sample's missing anchors default to it.
        anchor_counts = (~np.isnan(scores)).sum(axis=1)
        is_complete = anchor_counts == len(kernel)
        mean_scores = np.average(scores[is_complete], 0, weights[is_complete])
        deviations = np.empty((len(kernel), len(scores)))
        for count in np.unique(anchor_counts):
            differences = (scores - mean_scores)[anchor_counts == count, :count]
            deviations[:, anchor_counts == count] = interpolate(differences, noise)
        mean, log_seconds = interpolate(
            np.array([mean_scores, data.log_seconds]), _MEAN_NOISE_FRACTION * noise
        ).T
        shift = deviations @ weights
        factors = (deviations - shift[:, None]) * np.sqrt(weights)
        self._coefficients = np.column_stack(
            [log_seconds, mean + shift, _SLOPE_STD * mean, factors]
        )
        self._offset = float(mean_scores.mean())

    def predict(self, features: np.ndarray) -> tuple[Inputs, np.ndarray]:
        """Return the surrogate's inputs, and the logarithm of the relative training time."""
        values = compute_matern(features / self._feature_scales, self._anchors) @ self._coefficients
        return Inputs(features, self._offset + values[:, 1], values[:, 2:]), values[:, 0]
