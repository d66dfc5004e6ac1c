"""Solvers that return (width, penalties) coefficients for a centered and scaled target."""

import numpy as np
from sklearn.linear_model import lasso_path

from bench.models.linear.design import DesignMatrix

# Huber's delta over the median absolute residual: 95% as efficient as OLS under normal noise.
_HUBER_DELTA_RATIO = 1.345 / 0.6745
_HUBER_ITERATIONS = 25


def solve_ridge(design: DesignMatrix, target: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return ridge coefficients for a (rows, 1) or (rows, penalties) `target`. Penalty 0 is OLS."""
    eigenvalues, eigenvectors = design.eigendecomposition
    return eigenvectors @ (
        eigenvectors.T @ design.multiply_transposed(target) / (eigenvalues[:, None] + penalties)
    )


def solve_lasso(
    design: DesignMatrix, target: np.ndarray, penalty_fractions: np.ndarray
) -> np.ndarray:
    """Return the lasso path at descending fractions of the smallest penalty that zeroes it."""
    eigenvalues, eigenvectors = design.eigendecomposition
    correlations = design.multiply_transposed(target[:, 0])
    if not (len(eigenvalues) and correlations.any()):
        return np.zeros((len(correlations), len(penalty_fractions)))
    # Solve an equivalent problem whose row count is the rank of the design matrix.
    reduced_inputs = (eigenvectors * np.sqrt(eigenvalues)).T
    reduced_target = eigenvectors.T @ correlations / np.sqrt(eigenvalues)
    penalties = penalty_fractions * np.abs(correlations).max() / len(reduced_target)
    # Without `random_state`, it would advance NumPy's global generator.
    return lasso_path(
        reduced_inputs,
        reduced_target,
        alphas=penalties,
        precompute=False,
        max_iter=300,
        random_state=0,
    )[1]


def solve_huber(
    design: DesignMatrix, target: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return robust coefficients and the predictions at the mean row, one for each penalty.

    This is Huber's method of modified residuals: each iteration is a ridge regression on a target
    with clipped residuals, so all iterations share one eigendecomposition.
    """
    fitted = np.full((len(target), len(penalties)), np.median(target))
    for _ in range(_HUBER_ITERATIONS):
        residuals = target - fitted
        huber_delta = _HUBER_DELTA_RATIO * np.median(np.abs(residuals), axis=0)
        pseudo_target = fitted + residuals.clip(-huber_delta, huber_delta)
        intercept = np.average(pseudo_target, 0, design.sample_weight)
        coefficients = solve_ridge(design, pseudo_target - intercept, penalties)
        fitted = design.multiply(coefficients) - design.means @ coefficients + intercept
    return coefficients, intercept
