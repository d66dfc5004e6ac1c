"""A fitted text encoder, which needs only lookups and sums."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat

import numpy as np
import pandas as pd

from bench.data.encoding import FeatureArrays
from bench.io.tokenization import SUBSTRING_MARKER, extract_terms, list_spellings

_CHUNK_TEXTS = 1_000


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """An embedding bag that converts one text column to k numeric features.

    The first is the score, which estimates the effect on the target. The others count one word.
    """

    column_index: int
    """The index in `Schema.texts`."""
    terms: tuple[str, ...]
    weights: np.ndarray
    """(terms, k + 1) float64. With s as their sum over a text's terms, the features are
    s[:k] / sqrt(s[k] + norm_offset)."""
    norm_offset: float

    @cached_property
    def digest(self) -> bytes:
        """A hash that is equal for encoders that give the same features."""
        description = repr((self.column_index, self.norm_offset, self.terms)).encode()
        return hashlib.sha256(description + self.weights.tobytes()).digest()

    def transform(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        """Return the (rows, k) features. `data` caches them for a model's other predictors."""
        if (features := data.encoded.get(self.digest)) is None:
            features = np.full((len(data.texts), self.weights.shape[1] - 1), np.nan)
            features = data.encoded.setdefault(self.digest, features)
        if len(pending := row_indices[np.isnan(features[row_indices, -1])]):
            codes, texts = pd.factorize(data.texts[pending, self.column_index])
            chunks = np.split(texts, range(_CHUNK_TEXTS, len(texts), _CHUNK_TEXTS))
            features[pending] = np.vstack([*map(self.transform_texts, chunks)])[codes]
        return features[row_indices]

    def transform_texts(self, texts: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return the (texts, k) features. Unknown terms are ignored."""
        get_index, indices, starts = self._term_indices.get, list[int](), []
        for text in texts:
            starts.append(len(indices))
            indices.append(-1)  # `reduceat` cannot sum an empty range.
            indices += map(get_index, extract_terms(text), repeat(-1))
        sums = np.add.reduceat(self._padded_weights[indices], np.array(starts, int))
        return self.normalize_sums(sums)

    def normalize_sums(self, sums: np.ndarray) -> np.ndarray:
        """Convert (rows, k + 1) sums of `weights` to features."""
        return sums[:, :-1] / np.sqrt(sums[:, -1:] + self.norm_offset)

    def list_word_keys(self) -> dict[str, int]:
        """Return the term index of each spelling of a word or a pair, without ASCII capitals."""
        return {
            " ".join(words): index
            for index, term in enumerate(self.terms)
            if not term.startswith(SUBSTRING_MARKER)
            for words in product(*map(list_spellings, term.split(" ")))
        }

    def list_substring_keys(self) -> dict[str, int]:
        """Return the term index of each string that counts once if a text contains it."""
        return {
            term.removeprefix(SUBSTRING_MARKER): index
            for index, term in enumerate(self.terms)
            if term.startswith(SUBSTRING_MARKER)
        }

    @cached_property
    def _term_indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}

    @cached_property
    def _padded_weights(self) -> np.ndarray:
        """`weights`, with a row of zeros at index -1."""
        return np.pad(self.weights, ((0, 1), (0, 0)))
