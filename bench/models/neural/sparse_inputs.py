"""Encode a `FeatureMap`'s inputs in the compact form that `kernels.lookups` takes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.preprocessing import FeatureMap, apply_encoders

LOOKUP_INPUTS = 10
"""A lookup for one column costs as much as multiplying this many dense inputs."""


@dataclass(frozen=True)
class SparseInputs:
    """The layout of the inputs in segments, one for each piecewise or one-hot encoded column."""

    starts: np.ndarray
    """Each segment's first input, then the number of inputs."""
    minimums: np.ndarray
    spans: np.ndarray
    """A piecewise input ranges from its minimum to its minimum plus its span."""

    @classmethod
    def from_feature_map(cls, features: FeatureMap) -> Self | None:
        """Return the layout of `features`, or None if dense inputs would be as fast."""
        numeric_starts = np.flatnonzero(np.diff(features.source_indices, prepend=-1))
        one_hot_starts = [
            indices[indices >= 0].min()
            for indices in features.one_hot_indices
            if indices.max() >= 0
        ]
        starts = np.array([*numeric_starts, *one_hot_starts, features.width])
        if len(starts) == 1 or features.width <= LOOKUP_INPUTS * (len(starts) - 1):
            return None
        minimums, spans = np.zeros((2, features.width), np.float32)
        minimums[: len(features.source_indices)] = (features.low - features.center) / features.scale
        spans[: len(features.source_indices)] = (features.high - features.low) / features.scale
        for index in starts[:-1][np.diff(starts) == 1]:  # A lone input is stored as it is.
            minimums[index] = 0
        return cls(starts, minimums, spans)

    def transform(
        self, features: FeatureMap, data: FeatureArrays, row_indices: np.ndarray
    ) -> np.ndarray:
        """Return (rows, 2 * segments) float32: each segment's value, then each one's offset."""
        data, row_indices = apply_encoders(features.encoders, data, row_indices)
        segment_count = len(self.starts) - 1
        inputs = np.empty((len(row_indices), 2 * segment_count), np.float32)
        one_hot_columns = iter(
            features.get_one_hot_indices(data, row_indices).T[
                features.one_hot_indices.max(axis=1) >= 0
            ]
        )
        for segment, (first, end) in enumerate(pairwise(self.starts)):
            if first < len(features.source_indices):
                x = np.nan_to_num(
                    data.numeric[row_indices, features.source_indices[first]],
                    nan=features.fill_values[first],
                )
                j = first + np.searchsorted(features.high[first : end - 1], x)
                x = x.clip(features.low[j], features.high[j])
                value = (x - features.center[j]) / features.scale[j] - self.minimums[j]
            else:
                indices = next(one_hot_columns)
                j, value = np.maximum(indices, first), indices >= 0
            inputs[:, segment], inputs[:, segment_count + segment] = value, j - first
        return inputs
