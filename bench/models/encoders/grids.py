"""Expand a location into the cells of random grids."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bench.data.encoding import FeatureArrays
from bench.models.encoders.coordinates import LocationEncoder

# With fewer locations, a model separates them by the coordinates alone.
_MIN_LOCATION_COUNT = 50
_CELL_SIZES = np.geomspace(1 / 4, 1 / 400, 20)
"""Relative to the extent of the training rows."""
_MIN_EXTENT_DEGREES = 1e-4
_HASHES_PER_ROW, _MAX_HASH_COUNT = 32, 2**18


class GridBasis:
    """One input per occupied cell. Ridge regression on them approximates kriging.

    The number of cells that two points share falls with their distance, as a kernel does.
    """

    def __init__(
        self, data: FeatureArrays, column_indices: tuple[int, int], row_indices: np.ndarray
    ) -> None:
        self._data, self.width = data, 0
        points = data.numeric[:, list(column_indices)][row_indices]
        is_known = ~np.isnan(points).any(axis=1)
        if len(np.unique(points[is_known] @ [1, 1j])) < _MIN_LOCATION_COUNT:
            return
        hash_count = min(2 ** (_HASHES_PER_ROW * len(points)).bit_length(), _MAX_HASH_COUNT)
        grids = _make_grids(points[is_known])
        self._encoder = LocationEncoder(column_indices, grids, np.zeros(hash_count))
        hashes = self._encoder.hash_cells(*points[is_known].T).ravel()
        is_occupied = np.bincount(hashes, minlength=hash_count) > 0
        self._hashes, self.width = np.flatnonzero(is_occupied), int(is_occupied.sum())
        self._value = 0.5 / np.sqrt(len(_CELL_SIZES))  # Rows get about the norm of `Tfidf`'s.
        self._inputs = sparse.csr_array(
            (
                np.full(len(hashes), self._value),
                (np.cumsum(is_occupied) - 1)[hashes],
                np.append(0, np.cumsum(is_known)) * len(_CELL_SIZES),
            ),
            shape=(len(points), self.width),
        )

    def transform(self, training_mask: np.ndarray) -> sparse.csr_array:
        return self._inputs

    def create_encoder(self, coefficients: np.ndarray) -> tuple[LocationEncoder, np.ndarray]:
        weights = self._encoder.weights.copy()
        weights[self._hashes] = coefficients * self._value
        encoder = replace(self._encoder, weights=weights)
        return encoder, encoder.transform(self._data, np.arange(len(self._data.numeric)))


def _make_grids(points: np.ndarray) -> np.ndarray:
    """Return `LocationEncoder.grids`: square grids with random rotations and offsets."""
    low, median, high = np.quantile(points, [0.05, 0.5, 0.95], axis=0)
    aspect_ratio = np.cos(np.radians(median[0]))
    extent = max(np.hypot(*(high - low) * [1, aspect_ratio]), _MIN_EXTENT_DEGREES)
    rng, sizes = np.random.default_rng(0), extent * _CELL_SIZES
    angles = rng.uniform(0, np.pi, len(sizes)) + np.array([[0], [np.pi / 2]])
    offsets = rng.uniform(0, 1e6, angles.shape)  # They also make each grid's hashes differ.
    factors = [np.cos(angles) / sizes, aspect_ratio * np.sin(angles) / sizes, offsets]
    return np.stack(factors, axis=1)
