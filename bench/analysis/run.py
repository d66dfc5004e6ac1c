"""The complete analysis of one run."""

from functools import cached_property

import numpy as np
import pandas as pd

from bench.analysis.calibration import Calibration, compute_coverage_by_bin
from bench.analysis.comparison import Comparison
from bench.analysis.leaks import find_leaking_columns
from bench.analysis.recommendation import recommend_method


class Analysis(Comparison):
    """A `Comparison` with the recommendation, leak detection and prediction intervals."""

    @cached_property
    def recommended(self) -> str:
        """The name of the recommended method."""
        return recommend_method(self)

    @cached_property
    def leaks(self) -> list[str]:
        """The names of the features that leak the target."""
        return find_leaking_columns(self.results.table)

    @property
    def has_exact_fit(self) -> bool:
        """Whether some method fits exactly, which leaves the gains of the others meaningless."""
        return self.is_exact(self.best_method)

    def select_searches(self, model: str) -> "Analysis":
        """Return the analysis with only the searches of a custom `model`, or of networks for ""."""
        return Analysis(self.results.select_searches(model)) if self.results.model_spaces else self

    def fit_calibration(self, method: str) -> Calibration:
        """Return the interval calibration of `method`, from its outer-fold predictions."""
        return Calibration.from_predictions(
            *self._get_calibration_data(method), self.results.target_bounds
        )

    def compute_coverage(self, method: str) -> pd.DataFrame:
        """Return `compute_coverage_by_bin` for the outer-fold predictions of `method`."""
        y_true, y_pred, unit_ids = self._get_calibration_data(method)
        return compute_coverage_by_bin(y_true, y_pred, unit_ids, self.results.target_bounds)

    def _get_calibration_data(self, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        predictions = self.results.predictions
        unit_ids = self.results.table.get_resampling_units(predictions["row"].to_numpy())[-1]
        return predictions["target"].to_numpy(), predictions[method].to_numpy(), unit_ids
