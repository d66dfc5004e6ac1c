"""Count a text column's terms once, and weight them for each set of training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bench.io.tokenization import MAX_WORD_LENGTH, SUBSTRING_MARKER, extract_terms
from bench.models.encoders.text import TextEncoder

MAX_TERMS = 30_000
MAX_SUBSTRING_TERMS = 1_000
"""An ONNX model needs one node for each."""
_IDF_EXPONENT, _PAIR_WEIGHT = 0.5, 0.4
# Relative to the mean squared norm. Terms are then nearly additive, except in very long texts.
_NORM_OFFSET_RATIO = 4.0
# If this many words make up that fraction of a column, as in lists of tags, each is a feature.
_MAX_TAG_COUNT, _MIN_TAG_COVERAGE, _MIN_TAG_ROW_FRACTION = 12, 0.5, 0.03


@dataclass(frozen=True)
class TermCounts:
    """The terms of every row of a text column. Counting them involves no fitted parameter."""

    column_index: int
    terms: np.ndarray
    """(terms,) sorted strings."""
    counts: sparse.csr_array
    """(rows, terms)."""
    is_substring: np.ndarray
    is_pair: np.ndarray
    """(terms,) masks of the substring terms, and of the pairs of words."""

    @classmethod
    def from_texts(cls, texts: np.ndarray, column_index: int = 0) -> Self:
        from sklearn.feature_extraction.text import CountVectorizer  # Serving does not need it.

        codes, distinct_texts = pd.factorize(texts)
        vectorizer = CountVectorizer(analyzer=_extract_exportable_terms, dtype=np.float32)
        # The vectorizer rejects an empty vocabulary.
        counts = sparse.csr_array(vectorizer.fit_transform([*distinct_texts, "a"]))
        counts.sort_indices()
        terms = np.empty(counts.shape[1], object)  # `get_feature_names_out` would sort them again.
        terms[list(vectorizer.vocabulary_.values())] = list(vectorizer.vocabulary_)
        is_substring = np.array([term.startswith(SUBSTRING_MARKER) for term in terms])
        is_pair = np.array([" " in term for term in terms]) & ~is_substring
        return cls(column_index, terms, counts[codes], is_substring, is_pair)


class Tfidf:
    """A column's vocabulary and term weights, fitted on the rows at `row_indices`."""

    def __init__(self, column: TermCounts, row_indices: np.ndarray) -> None:
        from sklearn.feature_extraction.text import TfidfTransformer

        counts = column.counts[row_indices]
        frequencies = np.bincount(counts.indices, minlength=len(column.terms))
        ranked = np.flatnonzero(frequencies)
        ranked = ranked[np.argsort(-frequencies[ranked], kind="stable")]
        is_substring = column.is_substring[ranked]
        ranked = ranked[~is_substring | (np.cumsum(is_substring) <= MAX_SUBSTRING_TERMS)]
        self._column, self._term_indices = column, np.sort(ranked[:MAX_TERMS])
        self._counts = counts[:, self._term_indices].astype(np.float64)
        self.width = len(self._term_indices)
        is_pair = column.is_pair[self._term_indices]
        idf = TfidfTransformer().fit(self._counts).idf_ if self.width else np.empty(0)
        self._term_weights = idf**_IDF_EXPONENT * np.where(is_pair, _PAIR_WEIGHT, 1)
        mean_squared_norm = float((self._counts @ self._term_weights**2).mean())
        self._norm_offset = _NORM_OFFSET_RATIO * max(mean_squared_norm, 1.0)
        tags = _find_tags(np.where(is_pair, 0, frequencies[self._term_indices]), len(row_indices))
        self._tag_weights = np.arange(self.width)[:, None] == tags

    def transform(self, training_mask: np.ndarray) -> sparse.csr_array:
        """Return the fitted rows' inputs, without the terms that `training_mask` has no row of."""
        weights = self._term_weights * (training_mask @ self._counts > 0)
        norms = np.sqrt(self._counts @ weights**2 + self._norm_offset)
        inputs = self._counts.copy()
        inputs.data *= weights[inputs.indices] / np.repeat(norms, np.diff(inputs.indptr))
        return inputs

    def create_encoder(self, coefficients: np.ndarray) -> tuple[TextEncoder, np.ndarray]:
        """Return the encoder for the inputs' `coefficients`, and its output for the whole table."""
        column, term_weights = self._column, self._term_weights
        weights = np.c_[coefficients * term_weights, self._tag_weights, term_weights**2]
        terms = tuple(column.terms[self._term_indices])
        encoder = TextEncoder(column.column_index, terms, weights, self._norm_offset)
        return encoder, encoder.normalize_sums(column.counts[:, self._term_indices] @ weights)


def _find_tags(frequencies: np.ndarray, row_count: int) -> np.ndarray:
    """Return the indices of the words that get features, so that a model can learn interactions."""
    tags = np.argsort(-frequencies, kind="stable")[:_MAX_TAG_COUNT]
    if frequencies[tags].sum() < _MIN_TAG_COVERAGE * frequencies.sum():
        return tags[:0]
    minority_counts = np.minimum(frequencies[tags], row_count - frequencies[tags])
    return tags[minority_counts >= _MIN_TAG_ROW_FRACTION * row_count]


def _extract_exportable_terms(text: str) -> list[str]:
    """Omit the terms with a word that is too long for `model.keras` to match."""
    terms = extract_terms(text)
    if max(map(len, terms), default=0) <= MAX_WORD_LENGTH:
        return terms
    return [term for term in terms if max(map(len, term.split(" "))) <= MAX_WORD_LENGTH]
