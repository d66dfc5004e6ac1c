"""A model as it is deployed: with its final clipping and its prediction intervals."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np

from bench.analysis.calibration import Calibration
from bench.data.encoding import FeatureArrays
from bench.models.base import Predictor
from bench.models.graph import Array, Tensor, get_row_indices
from bench.models.trend import Trend
from bench.utils.process import use_one_blas_thread

_ROWS_PER_CHUNK = 16_384
# Limiting the BLAS threads and starting a pool take longer than predicting this many rows.
_MAX_INLINE_ROWS = 256


@dataclass(frozen=True)
class CalibratedModel:
    """Everything that maps encoded rows to predictions and intervals, on arrays or tensors."""

    predictor: Predictor
    calibration: Calibration
    trend: Trend
    is_clipped: bool
    """Whether the predictions are clipped to the calibration's `target_bounds`."""

    def predict(self, data: FeatureArrays, n_jobs: int = -1) -> Array:
        """Return the prediction for each row of `data`, using `n_jobs` threads as in joblib."""
        y_pred = predict_rows(self.predictor, data, n_jobs)
        if not self.is_clipped:
            return y_pred
        bounds = self.trend.extend_bounds(
            self.calibration.target_bounds, data, get_row_indices(y_pred)
        )
        return y_pred.clip(*bounds)

    def predict_with_intervals(
        self, data: FeatureArrays, level: float, n_jobs: int = -1
    ) -> dict[str, Array]:
        """Return `prediction`, and `prediction_low` and `prediction_high` at this `level`."""
        y_pred = self.predict(data, n_jobs)
        bounds = self.calibration.predict_interval(y_pred, level, self.trend, data)
        return {
            "prediction": y_pred,
            "prediction_low": bounds[:, 0],
            "prediction_high": bounds[:, 1],
        }


def predict_rows(predictor: Predictor, data: FeatureArrays, n_jobs: int) -> Array:
    """Return the predictions for all rows of `data`, computed in parallel chunks."""
    row_indices = get_row_indices(data.numeric)
    if isinstance(data.numeric, Tensor) or len(row_indices) <= _MAX_INLINE_ROWS:
        return predictor.predict(data, row_indices)
    chunks = np.split(row_indices, row_indices[_ROWS_PER_CHUNK::_ROWS_PER_CHUNK])
    with use_one_blas_thread(), ThreadPoolExecutor(joblib.effective_n_jobs(n_jobs)) as pool:
        return np.concatenate([*pool.map(partial(predictor.predict, data), chunks)])
