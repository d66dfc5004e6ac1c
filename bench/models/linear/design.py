"""A linear model's design matrix, with sparse one-hot columns."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bench.data.encoding import FeatureArrays
from bench.models.preprocessing import FeatureMap

# Eigenvalues of the Gram matrix below this fraction of the largest are rounding error.
_RANK_TOLERANCE = 1e-13


class DesignMatrix:
    """The (rows, width) matrix X of the inputs that `features` gives the rows at `row_indices`.

    `sample_weight` is the diagonal of W, and has a mean of 1.
    """

    def __init__(
        self,
        features: FeatureMap,
        data: FeatureArrays,
        row_indices: np.ndarray,
        sample_weight: np.ndarray | None = None,
    ) -> None:
        self.sample_weight = np.ones(len(row_indices)) if sample_weight is None else sample_weight
        self.numeric = features.transform_numeric(data, row_indices)
        one_hot_indices = features.get_one_hot_indices(data, row_indices)
        numeric_count = self.numeric.shape[1]
        row, column = np.nonzero(one_hot_indices >= 0)
        self.one_hot = sparse.csr_array(
            (np.ones(len(row)), (row, one_hot_indices[row, column] - numeric_count)),
            shape=(len(row_indices), features.width - numeric_count),
        )

    @cached_property
    def means(self) -> np.ndarray:
        """The weighted mean of each column."""
        return self.multiply_transposed(np.ones((len(self.numeric), 1)))[:, 0] / len(self.numeric)

    def multiply(self, coefficients: np.ndarray) -> np.ndarray:
        """Return X @ coefficients."""
        numeric_count = self.numeric.shape[1]
        return (
            self.numeric @ coefficients[:numeric_count]
            + self.one_hot @ coefficients[numeric_count:]
        )

    def multiply_transposed(self, values: np.ndarray) -> np.ndarray:
        """Return X^T W values."""
        values = (values.T * self.sample_weight).T
        return np.concatenate([self.numeric.T @ values, self.one_hot.T @ values])

    @cached_property
    def eigendecomposition(self) -> tuple[np.ndarray, np.ndarray]:
        """(s, V) with Xc^T W Xc = V diag(s) V^T and all s above 0, where Xc is X centred."""
        row_count, sqrt_weights = len(self.numeric), np.sqrt(self.sample_weight)[:, None]
        if row_count < len(self.means):
            centred = sqrt_weights * (
                np.hstack([self.numeric, self.one_hot.toarray()]) - self.means
            )
            eigenvalues, eigenvectors = _compute_positive_eigenpairs(centred @ centred.T, row_count)
            return eigenvalues, centred.T @ eigenvectors / np.sqrt(eigenvalues)
        numeric = sqrt_weights * self.numeric
        one_hot = sparse.diags_array(sqrt_weights[:, 0]) @ self.one_hot
        cross_block, one_hot_block = one_hot.T @ numeric, (one_hot.T @ one_hot).toarray()
        gram = np.block([[numeric.T @ numeric, cross_block.T], [cross_block, one_hot_block]])
        return _compute_positive_eigenpairs(
            gram - row_count * np.outer(self.means, self.means), row_count
        )


def _compute_positive_eigenpairs(gram: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_positive = eigenvalues > _RANK_TOLERANCE * max(eigenvalues.max(), row_count)
    return eigenvalues[is_positive], eigenvectors[:, is_positive]
