"""Fitted encoders of latitudes and longitudes. They use only operations that can be exported."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.graph import take

_EARTH_DIAMETER_KM = 12_742.0
_RADIANS_PER_DEGREE = np.pi / 180
_HASH_MULTIPLIERS = (40_503.0, 92_821.0)


@dataclass(frozen=True)
class DistanceEncoder:
    """Gives the straight-line distance between two points on the globe, in kilometers."""

    column_indices: tuple[int, ...]
    """The indices in `FeatureArrays.numeric` of each point's latitude and longitude."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(repr(self).encode()).digest()

    def transform(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        """Return the (rows, 1) distances, which are NaN where a coordinate is missing."""
        latitude, longitude, other_latitude, other_longitude = (
            data.numeric[row_indices, index] * _RADIANS_PER_DEGREE for index in self.column_indices
        )
        north = np.sin((other_latitude - latitude) / 2)
        east = np.sin((other_longitude - longitude) / 2)
        haversine = north * north + np.cos(latitude) * np.cos(other_latitude) * east * east
        distance = _EARTH_DIAMETER_KM * np.sqrt(np.maximum(haversine, 0))
        # Runtimes differ in whether a maximum propagates NaN.
        return np.where(np.isnan(haversine), np.nan, distance)[:, None]


@dataclass(frozen=True, eq=False)
class LocationEncoder:
    """Gives a point's score, which is a sum over its cells in several grids, and two diagonals.

    Trees split along one feature at a time, so the diagonals give them oblique boundaries.
    """

    column_indices: tuple[int, ...]
    """The indices in `FeatureArrays.numeric` of the latitude and the longitude."""
    grids: np.ndarray
    """(2, 3, grids): each axis's factors of the latitude and the longitude, and its offset."""
    weights: np.ndarray
    """The weights of the cells, by their hashes. The length is a power of 2."""

    @cached_property
    def digest(self) -> bytes:
        parts = (repr(self.column_indices).encode(), self.grids.tobytes(), self.weights.tobytes())
        return hashlib.sha256(b"".join(parts)).digest()

    def transform(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        """Return the (rows, 3) features, which are NaN where a coordinate is missing."""
        if self.digest in data.encoded:  # The training table's features, which may be cross-fitted.
            return data.encoded[self.digest][row_indices]
        latitude, longitude = (data.numeric[row_indices, index] for index in self.column_indices)
        score = take(self.weights, self.hash_cells(latitude, longitude), 0).sum(axis=1)
        diagonal = latitude + longitude
        score = np.where(np.isnan(diagonal), np.nan, score)
        return np.stack([score, diagonal, latitude - longitude], axis=1)

    def hash_cells(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Return the (rows, grids) indices into `weights`. A missing coordinate counts as 0."""
        latitude, longitude = (
            np.where(np.isnan(values), 0, values).clip(-360, 360)[:, None]
            for values in (latitude, longitude)
        )
        first, second = (latitude * a + longitude * b + offset for a, b, offset in self.grids)
        # These are integers below 2 ** 53, so every interpreter computes them exactly.
        hashes = (first - first % 1) * _HASH_MULTIPLIERS[0]
        hashes = hashes + (second - second % 1) * _HASH_MULTIPLIERS[1]
        return (hashes % len(self.weights)).astype(np.int64)
