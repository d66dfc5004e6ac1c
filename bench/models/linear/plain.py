"""The baselines that select nothing and are never clipped: a constant, and least squares."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.config.metrics import compute_best_constant
from bench.config.settings import Metric
from bench.data.splitting.splits import Split
from bench.io.limits import MAX_CATEGORIES
from bench.models.base import FitResult, Learner
from bench.models.linear.design import DesignMatrix
from bench.models.linear.predictor import LinearModel
from bench.models.preprocessing import FeatureMap, TargetMap, fit_feature_map
from bench.models.workload import Workload
from bench.utils.clocks import get_cpu_time


@dataclass(frozen=True)
class _PlainLearner(Learner):
    is_storable = True

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        return 0.0

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        start, rows = get_cpu_time(), split.get_fold_indices(fold)[0]
        features = workload.get_cached(
            (split.name, fold, "plain features"),
            lambda: fit_feature_map(
                workload.data,
                rows,
                "standard",
                min_category_count=1,
                max_categories=None,
                clipping="none",
            ),
        )
        coefficients, intercept = self._solve_coefficients(workload, features, rows)
        target = TargetMap(log=False, center=intercept, scale=1.0, low=-np.inf, high=np.inf)
        model = LinearModel(features, target, coefficients, self.name)
        return FitResult(model, get_cpu_time() - start)

    @abstractmethod
    def _solve_coefficients(
        self, workload: Workload, features: FeatureMap, rows: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return the coefficients and the intercept."""


@dataclass(frozen=True)
class Constant(_PlainLearner):
    metric: Metric | None = None
    """The metric that the constant minimizes. By default, the run's."""

    def _solve_coefficients(
        self, workload: Workload, features: FeatureMap, rows: np.ndarray
    ) -> tuple[np.ndarray, float]:
        metric = self.metric or workload.settings.metric
        constant = compute_best_constant(metric, workload.target[rows], workload.weights[rows])
        return np.zeros(features.width), float(constant)


@dataclass(frozen=True)
class LeastSquares(_PlainLearner):
    def _solve_coefficients(
        self, workload: Workload, features: FeatureMap, rows: np.ndarray
    ) -> tuple[np.ndarray, float]:
        from sklearn.linear_model import LinearRegression  # Predicting does not need this import.

        design = DesignMatrix(features, workload.data, rows)
        if all(len(np.unique(row)) <= MAX_CATEGORIES + 2 for row in features.one_hot_indices):
            inputs, model = np.c_[design.numeric, design.one_hot.toarray()], LinearRegression()
        else:  # The sparse solver is iterative, and its default tolerance stops it early.
            inputs = sparse.hstack([design.numeric, design.one_hot], format="csr")
            model = LinearRegression(tol=1e-12)
        model.fit(inputs, workload.target[rows], workload.weights[rows])
        return model.coef_, float(model.intercept_)
