"""A Gaussian process whose hyperparameters are updated by a few gradient steps per fit."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_OFFSET_VARIANCE = 1.0
_LEARNING_RATE = 0.15
_HYPERPRIOR_STD = 1.0
_MIN_NOISE_VARIANCE = 1e-5


class Inputs(NamedTuple):
    """Configurations, with what other tables predict for them."""

    features: np.ndarray
    """(configurations, features), from `UnitCube.encode`."""
    prior_mean: np.ndarray
    prior_factors: np.ndarray
    """(configurations, factors): the prior covariance is the product with its transpose."""


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances times sqrt(5), as the Matérn 5/2 kernel takes them."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(5 * np.maximum(squares, 0))


def compute_matern(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Matérn 5/2 kernel between rows that are already divided by the length scales."""
    distances = _compute_distances(first, second)
    return (1 + distances * (1 + distances / 3)) * np.exp(-distances)


def _invert(covariance: np.ndarray) -> np.ndarray:
    inverse_factor = lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]
    return inverse_factor.T @ inverse_factor


class GaussianProcess:
    """The covariance is the sum of a Matérn kernel, the prior's, a constant, and noise.

    Each hyperparameter has a log-normal prior whose median is its initial value.
    """

    def __init__(
        self,
        feature_dimensions: np.ndarray,
        length_scales: np.ndarray,
        signal_variance: float,
        noise_variance: float,
    ) -> None:
        """`length_scales` has one value per dimension; `feature_dimensions` indexes it."""
        self._feature_dimensions = feature_dimensions
        self._initial = np.log([*length_scales, signal_variance, 1.0, noise_variance])
        self.log_hyperparameters = self._initial.copy()
        """The length scales, then the variances of the Matérn kernel, the prior and the noise."""
        self._mean_squared_gradient = np.ones(len(self._initial))

    def optimize(self, inputs: Inputs, residuals: np.ndarray, step_count: int) -> None:
        """Take RMSprop steps on the log posterior, given (configurations, samples) `residuals`."""
        for _ in range(step_count):
            gradient = self._compute_gradient(inputs, residuals)
            gradient -= (self.log_hyperparameters - self._initial) / _HYPERPRIOR_STD**2
            self._mean_squared_gradient += 0.2 * (gradient**2 - self._mean_squared_gradient)
            step = gradient / np.sqrt(self._mean_squared_gradient + 1)
            self.log_hyperparameters += _LEARNING_RATE * step

    def condition(self, inputs: Inputs, values: np.ndarray) -> None:
        """Condition on `values`. Further `inputs` are pending, and only reduce the variance."""
        covariance = self._compute_covariance(inputs, inputs)
        covariance[np.diag_indices_from(covariance)] += self._variances[2]
        count, self._inputs, self._precision = len(values), inputs, _invert(covariance)
        precision = (
            _invert(covariance[:count, :count]) if count < len(covariance) else self._precision
        )
        self._weights = precision @ (values - inputs.prior_mean[:count])

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of an observation, noise included."""
        signal, prior, noise = self._variances
        cross = self._compute_covariance(inputs, self._inputs)
        mean = inputs.prior_mean + cross[:, : len(self._weights)] @ self._weights
        variance = signal + prior * (inputs.prior_factors**2).sum(axis=1) + _OFFSET_VARIANCE
        variance -= ((cross @ self._precision) * cross).sum(axis=1)
        return mean, np.sqrt(np.maximum(variance, 0) + noise)

    @property
    def noise_std(self) -> float:
        return float(np.sqrt(self._variances[2]))

    @property
    def _variances(self) -> np.ndarray:
        return np.exp(self.log_hyperparameters[-3:]) + np.array([0, 0, _MIN_NOISE_VARIANCE])

    def _scale(self, inputs: Inputs) -> np.ndarray:
        return inputs.features / np.exp(self.log_hyperparameters[self._feature_dimensions])

    def _compute_covariance(self, first: Inputs, second: Inputs) -> np.ndarray:
        signal, prior, _ = self._variances
        matern = compute_matern(self._scale(first), self._scale(second))
        learned = first.prior_factors @ second.prior_factors.T
        return signal * matern + prior * learned + _OFFSET_VARIANCE

    def _compute_gradient(self, inputs: Inputs, residuals: np.ndarray) -> np.ndarray:
        """Return tr(W dK/dθ) / 2 for each log hyperparameter θ, with W = K⁻¹rrᵀK⁻¹ - K⁻¹."""
        (signal, prior, noise), scaled = self._variances, self._scale(inputs)
        distances = _compute_distances(scaled, scaled)
        decay = signal * np.exp(-distances)
        matern = (1 + distances * (1 + distances / 3)) * decay
        learned = prior * inputs.prior_factors @ inputs.prior_factors.T
        precision = _invert(matern + learned + _OFFSET_VARIANCE + noise * np.eye(len(scaled)))
        alpha = precision @ residuals
        weights = (alpha @ alpha.T - residuals.shape[1] * precision) / 2
        # dK/d(log length scale) is 5/3 (1 + distance) decay (difference of scaled features)².
        radial = weights * (5 / 3) * (1 + distances) * decay
        by_feature = 2 * (radial.sum(axis=1) @ scaled**2 - (scaled * (radial @ scaled)).sum(axis=0))
        by_variance = [np.vdot(weights, matern), np.vdot(weights, learned), noise * weights.trace()]
        return np.append(np.bincount(self._feature_dimensions, by_feature), by_variance)
