"""Fit encoders by ridge regression on sparse bases, and cross-fit their training features."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from bench.data.encoding import Encoder
from bench.data.splitting.forward import FoldMasks
from bench.models.encoders.ridge import PartialRidge

_PENALTIES = np.geomspace(0.01, 10, 10)
_JOINT_PENALTIES = np.array([0.5, 1, 2, 4])
# A basis is used if it lowers the cross-validated squared error by this many standard errors. A
# smaller gain is less than what one more noisy feature costs a model.
_MIN_T_STATISTIC = 3.0


class SparseBasis(Protocol):
    """Expands a column of the training rows into many sparse inputs, without using the target."""

    @property
    def width(self) -> int:
        """The number of inputs."""

    def transform(self, training_mask: np.ndarray) -> sparse.csr_array:
        """Return the (rows, width) inputs of a regression on the rows in `training_mask`."""

    def create_encoder(self, coefficients: np.ndarray) -> tuple[Encoder, np.ndarray]:
        """Return an encoder whose first feature is the score, and its output for the whole table.

        The score is the product of the inputs and `coefficients`.
        """


class FittedEncoder(NamedTuple):
    encoder: Encoder
    features: np.ndarray
    """The encoder's output for every row of the table."""
    cross_fitted_scores: np.ndarray
    """Each training row's score from the fold that holds it out, or 0 if none does."""


class _ScaledBasis(NamedTuple):
    basis: SparseBasis
    scale: float


class _CrossValidation(NamedTuple):
    penalty: float
    t_statistic: float
    """The reduction of the squared error, in standard errors."""
    scores: np.ndarray
    """(bases, rows) cross-fitted scores."""


class EncoderRegression:
    """Regresses the target of one set of training rows on bases, adjusted for `covariates`."""

    def __init__(
        self,
        covariates: np.ndarray,
        target: np.ndarray,
        sample_weight: np.ndarray,
        folds: list[FoldMasks],
    ) -> None:
        """The last column of `covariates` must be 1. `folds` must not be empty."""
        self._covariates, self._target, self._sample_weight = covariates, target, sample_weight
        self._folds = folds
        self._solvers = [self._create_solver(training) for training, _ in folds]

    def fit_encoders(self, bases: Iterable[SparseBasis]) -> list[FittedEncoder]:
        """Return an encoder for each of `bases` that predicts held-out rows.

        Each basis gets its own penalty, and the selected ones are then fitted together.
        """
        selected, rejected, scores = self._select_bases(basis for basis in bases if basis.width)
        if selected and rejected:  # A strong basis is noise in the test of a weaker one.
            covariates = np.c_[scores.T, self._covariates]
            adjusted = EncoderRegression(covariates, self._target, self._sample_weight, self._folds)
            selected += adjusted._select_bases(rejected)[0]
        if not selected:
            return []
        penalty = 1.0  # Scaling a basis by s is equivalent to dividing its penalty by s ** 2.
        if len(selected) > 1:
            penalty, _, scores = self._cross_validate(selected, _JOINT_PENALTIES)
        all_rows = np.ones(len(self._target), bool)
        blocks = [scale * basis.transform(all_rows) for basis, scale in selected]
        parts, _ = self._create_solver(all_rows).solve(blocks, np.array([penalty]))
        return [
            FittedEncoder(*basis.create_encoder(scale * part[:, 0]), basis_scores)
            for (basis, scale), part, basis_scores in zip(selected, parts, scores, strict=True)
        ]

    def _select_bases(
        self, bases: Iterable[SparseBasis]
    ) -> tuple[list[_ScaledBasis], list[SparseBasis], np.ndarray]:
        """Test each basis alone. Return the selected, the rejected, and the former's scores."""
        selected, rejected, scores = [], [], []
        for basis in bases:
            result = self._cross_validate([_ScaledBasis(basis, 1.0)], _PENALTIES)
            if result.t_statistic > _MIN_T_STATISTIC:
                selected.append(_ScaledBasis(basis, result.penalty**-0.5))
                scores.append(result.scores[0])
            else:
                rejected.append(basis)
        return selected, rejected, np.array(scores)

    def _create_solver(self, mask: np.ndarray) -> PartialRidge:
        return PartialRidge(self._covariates, self._target, self._sample_weight * mask)

    def _cross_validate(self, bases: list[_ScaledBasis], penalties: np.ndarray) -> _CrossValidation:
        """Return the result for the best of `penalties`."""
        scores = np.zeros((len(bases), len(self._target), len(penalties)))
        gains = []
        for (training, held_out), solver in zip(self._folds, self._solvers, strict=True):
            blocks = [scale * basis.transform(training) for basis, scale in bases]
            parts, coefficients = solver.solve(blocks, penalties)
            for basis_scores, block, part in zip(scores, blocks, parts, strict=True):
                basis_scores[held_out] = block[held_out] @ part
            covariates, target = self._covariates[held_out], self._target[held_out, None]
            residuals = target - covariates @ coefficients - scores[:, held_out].sum(axis=0)
            baseline = target - covariates @ solver.covariate_coefficients[:, None]
            gains.append(self._sample_weight[held_out, None] * (baseline**2 - residuals**2))
        gain = np.concatenate(gains)
        best = gain.mean(axis=0).argmax()
        standard_error = gain[:, best].std() / np.sqrt(len(gain))
        t_statistic = gain[:, best].mean() / max(standard_error, 1e-12)
        return _CrossValidation(penalties[best], t_statistic, scores[..., best])
