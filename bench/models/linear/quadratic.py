"""Train a ridge regression on the inputs and the pairwise products of the numeric inputs."""

from dataclasses import dataclass

import numpy as np

from bench.models.array_learner import ArrayLearner, Fold
from bench.models.linear.predictor import Quadratic, compute_quadratic_terms
from bench.models.neural.cost import estimate_input_width
from bench.models.workload import Workload

MAX_NUMERIC_FEATURES = 20
_MAX_INPUTS = 200
_MAX_ROWS = 20_000
_PENALTIES = np.logspace(-8, 5, 27)


@dataclass(frozen=True)
class QuadraticRidge(ArrayLearner):
    is_stochastic = False

    def is_applicable(self, workload: Workload) -> bool:
        is_narrow = estimate_input_width(workload.data, "standard") <= _MAX_INPUTS
        return is_narrow and 0 < workload.data.numeric.shape[1] <= MAX_NUMERIC_FEATURES

    def _estimate_seconds(self, row_count: int, column_count: int) -> float:
        return 4e-8 * min(row_count, _MAX_ROWS) * column_count**2

    def _train(self, fold: Fold) -> Quadratic:
        """Fit the ridge path, and select the penalty by generalized cross-validation."""
        sample = slice(None, None, len(fold.rows) // _MAX_ROWS + 1)
        terms = compute_quadratic_terms(fold.features, fold.workload.data, fold.rows[sample])
        target, sample_weight = fold.target[sample].astype(float), fold.weights[sample]
        term_means = np.average(terms, 0, sample_weight)
        target_mean = np.average(target, 0, sample_weight)
        sqrt_weights = np.sqrt(sample_weight)
        terms = sqrt_weights[:, None] * (terms - term_means)
        target = sqrt_weights * (target - target_mean)
        eigenvalues, eigenvectors = np.linalg.eigh(terms.T @ terms)
        regularized = eigenvalues.clip(0)[:, None] + _PENALTIES
        path = eigenvectors @ ((target @ terms @ eigenvectors)[:, None] / regularized)
        residual_dof = len(target) - 1 - (1 - _PENALTIES / regularized).sum(axis=0)
        squared_errors = ((terms @ path - target[:, None]) ** 2).sum(axis=0)
        # The criterion is unreliable with at most one residual degree of freedom.
        scores = np.where(residual_dof > 1, squared_errors / residual_dof.clip(1) ** 2, np.inf)
        weights = path[:, scores.argmin()]
        intercept = target_mean - term_means @ weights
        return Quadratic(fold.features, fold.target_map, np.append(weights, intercept))
