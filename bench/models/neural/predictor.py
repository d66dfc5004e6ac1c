"""A trained network with its preprocessing."""

from dataclasses import dataclass

import numpy as np

from bench.models.array_predictor import ArrayPredictor
from bench.models.graph import Array, operation
from bench.models.inputs import Inputs
from bench.models.neural import numba_engine
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import unpack_weights
from bench.models.preprocessing import FeatureMap, TargetMap

DenseLayer = tuple[np.ndarray, np.ndarray, str | None]
"""A kernel, a bias and the Keras name of an activation."""


@dataclass(frozen=True)
class Network(ArrayPredictor):
    config: NetworkSpec
    features: FeatureMap
    target: TargetMap
    weights: np.ndarray
    """Flat float32; `unpack_weights` gives Keras's list of kernels and biases."""

    @property
    def cells_per_row(self) -> int:
        return self.features.width

    def compute_outputs(self, inputs: Inputs) -> Array:
        return apply_network(inputs.dense, self)

    def list_layers(self) -> list[DenseLayer]:
        """Return the dense layers, of which the last has one unit and no activation."""
        arrays = unpack_weights(self.config, self.features.width, self.weights)
        activations = [*[self.config.activation] * len(self.config.layers), None]
        return list(zip(arrays[::2], arrays[1::2], activations, strict=True))


@operation
def apply_network(inputs: Array, network: Network) -> Array:
    """Apply the network's layers to float32 `inputs`, and return (rows,) float64 outputs."""
    return numba_engine.predict(network.config, network.weights, inputs).astype(np.float64)
