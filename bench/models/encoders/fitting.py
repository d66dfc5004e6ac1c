"""Fit a table's encoders on one set of training rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.encoders.coordinates import DistanceEncoder
from bench.models.encoders.folds import make_cross_fitting_folds
from bench.models.encoders.grids import GridBasis
from bench.models.encoders.regression import EncoderRegression
from bench.models.encoders.tfidf import TermCounts, Tfidf
from bench.models.preprocessing import Scaler, fit_feature_map

_MAX_COVARIATE_COUNT, _MIN_COVARIATE_COUNT, _MAX_COVARIATE_CELLS = 150, 32, 2_000_000
_SAMPLE_ROW_COUNT = 5_000
_CHUNK_ROWS = 20_000


class EncoderFitter:
    """Holds the work that all folds share, which is mostly the tokenization."""

    def __init__(self, data: FeatureArrays, coordinate_pairs: Sequence[tuple[int, int]]) -> None:
        self._data, self._pairs = data, coordinate_pairs
        self._term_counts = [
            TermCounts.from_texts(data.texts[:, index], index)
            for index in range(len(data.schema.texts))
        ]

    def fit(
        self,
        row_indices: np.ndarray,
        target: np.ndarray,
        sample_weight: np.ndarray,
        groups: np.ndarray,
        order: np.ndarray | None,
    ) -> FeatureArrays:
        """Return the arrays for training on `row_indices`. The other arguments are those rows'."""
        distances = [DistanceEncoder(start + end) for start, end in combinations(self._pairs, 2)]
        data = replace(self._data, encoders=tuple(distances), encoded={})
        if not (folds := make_cross_fitting_folds(groups, order)):
            return data
        target = _standardize_target(target)
        covariates = _select_covariates(data, row_indices, target)
        fitted = EncoderRegression(
            covariates, target, sample_weight / sample_weight.mean(), folds
        ).fit_encoders(
            chain(
                (Tfidf(column, row_indices) for column in self._term_counts),
                (GridBasis(data, pair, row_indices) for pair in self._pairs),
            )
        )
        for encoder, features, cross_fitted_scores in fitted:
            self._data.encoded[encoder.digest] = features
            data.encoded[encoder.digest] = features.copy()
            data.encoded[encoder.digest][row_indices, 0] = cross_fitted_scores
        return replace(data, encoders=(*distances, *(result.encoder for result in fitted)))


def _select_covariates(
    data: FeatureArrays, row_indices: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return the other columns' inputs or, if there are many, the most correlated; then ones.

    Piecewise inputs keep a score from explaining what is merely a numeric column's curvature.
    """
    max_count = max(_MAX_COVARIATE_CELLS // len(row_indices), _MIN_COVARIATE_COUNT)
    max_count = min(max_count, _MAX_COVARIATE_COUNT)
    bin_count = max_count / max(data.numeric.shape[1] + len(data.encoders), 1)
    scaler: Scaler = (
        "piecewise16" if bin_count > 24 else "piecewise4" if bin_count > 5 else "standard"
    )
    sample = slice(None, None, len(row_indices) // _SAMPLE_ROW_COUNT + 1)
    features = fit_feature_map(data, row_indices[sample], scaler, clipping="outliers")
    is_candidate = np.ones(features.width + 1, bool)  # The last element is for the index -1.
    for name, indices in zip(data.schema.categories, features.one_hot_indices, strict=True):
        is_candidate[indices] = name not in data.schema.texts
    kept = np.flatnonzero(is_candidate[:-1])
    if len(kept) > max_count:
        inputs = features.transform(data, row_indices[sample])[:, kept]
        inputs -= inputs.mean(axis=0)
        correlations = np.abs(target[sample] @ inputs) / inputs.std(axis=0).clip(1e-9)
        kept = np.sort(kept[np.argsort(-correlations, kind="stable")[:max_count]])
    covariates = np.ones((len(row_indices), len(kept) + 1))
    for start in range(0, len(row_indices), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        covariates[chunk, :-1] = features.transform(data, row_indices[chunk])[:, kept]
    return covariates


def _standardize_target(target: np.ndarray) -> np.ndarray:
    """Use the logarithm of a skewed target, on which effects tend to be additive."""

    def standardize(values: np.ndarray) -> np.ndarray:
        return (values - values.mean()) / (values.std() or 1.0)

    linear = standardize(target)
    if target.min() < 0 or (skewness := np.mean(linear**3)) < 1:
        return linear
    shift = 0.0 if target.min() > 0 else np.quantile(target[target > 0], 0.1)
    logarithmic = standardize(np.log(target + shift))
    return logarithmic if abs(np.mean(logarithmic**3)) < skewness else linear
