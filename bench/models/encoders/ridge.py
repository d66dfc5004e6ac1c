"""Ridge regression on many sparse inputs, adjusted for the table's other features."""

import numpy as np
from scipy import sparse

_ITERATIONS = 16


class PartialRidge:
    """Minimizes |y - Z w - C b|^2 + penalty |w|^2 + |b|^2, with sample weights.

    Z has the sparse inputs. C has the covariates, and last a column of ones whose coefficient is
    not penalized. Rows are excluded by a weight of 0, so that all folds share one C.
    """

    def __init__(
        self, covariates: np.ndarray, target: np.ndarray, sample_weight: np.ndarray
    ) -> None:
        self._covariates, self._target, self._sample_weight = covariates, target, sample_weight
        is_used = sample_weight > 0
        weighted = covariates[is_used]
        weighted *= np.sqrt(sample_weight[is_used])[:, None]
        penalties = np.append(np.ones(covariates.shape[1] - 1), 0)
        self._inverse_gram = np.linalg.inv(weighted.T @ weighted + np.diag(penalties))
        self.covariate_coefficients = self._fit_covariates(target)
        """b, in the model without sparse inputs."""

    def solve(
        self, blocks: list[sparse.csr_array], penalties: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return w for each of the `blocks` of Z, and b, with a column for each of `penalties`.

        With b eliminated, w solves (A + penalty I) w = g. The Krylov space of A and g is the same
        for every penalty, so one Lanczos run serves them all.
        """
        inputs = sparse.hstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]
        transposed = inputs.T

        def project(values: np.ndarray) -> np.ndarray:
            residuals = values - self._covariates @ self._fit_covariates(values)
            return transposed @ (self._sample_weight * residuals)

        vector = gradient = project(self._target)
        basis = np.zeros((_ITERATIONS, inputs.shape[1]))
        products = np.zeros((_ITERATIONS, _ITERATIONS))  # The lower triangle of A, in that basis.
        for step in range(_ITERATIONS):
            if (norm := np.linalg.norm(vector)) <= 1e-8 * max(products[0, 0], 1):
                break
            basis[step] = vector / norm
            vector = project(inputs @ basis[step])
            products[step, : step + 1] = basis[: step + 1] @ vector
            vector -= products[step, : step + 1] @ basis[: step + 1]
            vector -= basis[: step + 1] @ vector @ basis[: step + 1]  # Removes the rounding error.
        eigenvalues, eigenvectors = np.linalg.eigh(products)
        scaled = (basis @ gradient @ eigenvectors)[:, None] / (eigenvalues[:, None] + penalties)
        weights = basis.T @ (eigenvectors @ scaled)
        parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=int))
        return parts, self._fit_covariates(self._target[:, None] - inputs @ weights)

    def _fit_covariates(self, values: np.ndarray) -> np.ndarray:
        return self._inverse_gram @ (values.T * self._sample_weight @ self._covariates).T
