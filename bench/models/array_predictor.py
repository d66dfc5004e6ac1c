"""The base class of the built-in predictors, and the weighted sum of their predictions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.graph import Array, Tensor
from bench.models.inputs import Inputs, TracedInputs
from bench.models.preprocessing import FeatureMap, TargetMap

_MAX_CHUNK_ROWS, _MAX_CHUNK_CELLS = 2**14, 2**20


class ArrayPredictor(ABC):
    """A fitted model that consists of arrays, so that it can be stored and exported."""

    features: FeatureMap
    target: TargetMap

    @abstractmethod
    def compute_outputs(self, inputs: Inputs) -> Array:
        """Return the (rows,) float64 scaled predictions, using only what a `Tensor` supports."""

    @property
    def cells_per_row(self) -> int:
        """The width of the inputs that `compute_outputs` uses."""
        return len(self.features.source_indices) + len(self.features.one_hot_indices)

    @property
    def chunk_size(self) -> int:
        """The number of rows to predict at a time, which bounds the memory for their inputs."""
        return max(1, min(_MAX_CHUNK_ROWS, _MAX_CHUNK_CELLS // (self.cells_per_row + 1)))

    def predict(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        if isinstance(row_indices, np.ndarray) and len(row_indices) <= self.chunk_size:
            outputs = self.compute_outputs(Inputs(self.features, data, row_indices))
            return self.target.inverse_transform(outputs, data, row_indices)
        return WeightedSum([(1.0, self)]).predict(data, row_indices)


class WeightedSum:
    """A weighted sum of predictors. Those with equal preprocessing share its computation."""

    def __init__(self, components: Iterable[tuple[float, ArrayPredictor]]) -> None:
        # The components by the digest of their feature map, then by their target map.
        self._groups: dict[bytes, dict[TargetMap, list[tuple[float, ArrayPredictor]]]] = {}
        self._feature_maps: dict[bytes, FeatureMap] = {}
        self._chunk_size = _MAX_CHUNK_ROWS
        for weight, predictor in components:
            digest = predictor.features.digest
            self._feature_maps[digest] = predictor.features
            by_target = self._groups.setdefault(digest, {})
            by_target.setdefault(predictor.target, []).append((weight, predictor))
            self._chunk_size = min(self._chunk_size, predictor.chunk_size)

    def predict(self, data: FeatureArrays, row_indices: np.ndarray) -> Array:
        if isinstance(data.numeric, Tensor):
            return self._predict_chunk(TracedInputs, data, row_indices)
        predictions = np.empty(len(row_indices))
        for start in range(0, len(row_indices), self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            predictions[chunk] = self._predict_chunk(Inputs, data, row_indices[chunk])
        return predictions

    def _predict_chunk(
        self, inputs_type: type[Inputs], data: FeatureArrays, row_indices: np.ndarray
    ) -> Array:
        terms = []
        for digest, by_target in self._groups.items():
            inputs = inputs_type(self._feature_maps[digest], data, row_indices)
            for target_map, components in by_target.items():
                weights = np.array([weight for weight, _ in components])
                outputs = np.stack(
                    [predictor.compute_outputs(inputs) for _, predictor in components]
                )
                terms.append(weights @ target_map.inverse_transform(outputs, data, row_indices))
        return sum(terms[1:], terms[0])
