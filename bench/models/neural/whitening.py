"""Train on decorrelated numeric features, and return a network that takes standardized ones.

If columns are nearly collinear, as in spectra, the signal may lie in their small differences,
on which gradient descent converges very slowly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import unpack_weights

MAX_WHITENED_FEATURES = 512
"""A table with more numeric features is not whitened."""
# Multiplied by features / rows and added to each variance, to limit the amplification of noise.
_RIDGE = 0.01


@dataclass(frozen=True)
class Whitening:
    """A ZCA whitening transform of a network's numeric inputs."""

    matrix: np.ndarray
    """A symmetric matrix for the leading inputs. An empty one is the identity."""

    @classmethod
    def fit(cls, numeric: np.ndarray) -> Self:
        """Fit the transform to (rows, p) standardized features."""
        row_count, feature_count = numeric.shape
        variances, axes = np.linalg.eigh(numeric.T @ numeric / row_count)
        return cls(axes / np.sqrt(variances.clip(0) + _RIDGE * feature_count / row_count) @ axes.T)

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Whiten `inputs` in place, and return them."""
        numeric = inputs[:, : len(self.matrix)]
        numeric[:] = numeric @ self.matrix
        return inputs

    def invert(self) -> "Whitening":
        return Whitening(np.linalg.inv(self.matrix))

    def merge_into_weights(
        self, config: NetworkSpec, input_count: int, weights: np.ndarray
    ) -> np.ndarray:
        """Return weights whose outputs on raw inputs equal those of `weights` on whitened ones."""
        weights = weights.copy()
        with np.errstate(all="ignore"):  # The weights may have diverged.
            self.apply(unpack_weights(config, input_count, weights)[0].T)
        return weights


NO_WHITENING = Whitening(np.empty((0, 0)))
