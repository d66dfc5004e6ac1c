"""A network's weights as one float32 vector: each layer's kernel, then its bias, as in Keras."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bench.models.neural.spec import NetworkSpec


def count_weights(config: NetworkSpec, input_count: int) -> int:
    return sum(
        (fan_in + 1) * fan_out for fan_in, fan_out in pairwise(config.get_layer_sizes(input_count))
    )


def unpack_weights(config: NetworkSpec, input_count: int, weights: np.ndarray) -> list[np.ndarray]:
    """Return views of `weights`, in the order and shapes of `keras.Model.get_weights`."""
    arrays, start = [], 0
    for fan_in, fan_out in pairwise(config.get_layer_sizes(input_count)):
        layer = weights[start : start + (fan_in + 1) * fan_out].reshape(fan_in + 1, fan_out)
        arrays += [layer[:-1], layer[-1]]
        start += layer.size
    return arrays


def pack_weights(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float32)


def initialize_weights(config: NetworkSpec, input_count: int, seed: int) -> np.ndarray:
    """Draw weights as Keras does: Glorot-uniform kernels (or N(0, 0.05)) and zero biases."""
    rng = np.random.default_rng(seed)
    weights = np.zeros(count_weights(config, input_count), np.float32)
    for layer, kernel in enumerate(unpack_weights(config, input_count, weights)[::2]):
        if layer == 0 and config.first_initializer == "normal":
            kernel[:] = rng.normal(0, 0.05, kernel.shape)
        else:
            limit = np.sqrt(6 / sum(kernel.shape))
            kernel[:] = rng.uniform(-limit, limit, kernel.shape)
    return weights


def initialize_scales(config: NetworkSpec, input_count: int) -> np.ndarray:
    """Return the parameters for which every input's scale is 1; see `kernels.scales`."""
    if not config.scale_rate:
        return np.empty(0, np.float32)
    return np.full(input_count, 1 / config.scale_rate, np.float32)


def merge_scales(
    config: NetworkSpec, weights: np.ndarray, scale_parameters: np.ndarray
) -> np.ndarray:
    """Return `weights` with the learned scales merged into the first kernel, as a dense network."""
    if not len(scale_parameters):
        return weights
    weights = weights.copy()
    with np.errstate(all="ignore"):  # The weights may have diverged.
        unpack_weights(config, len(scale_parameters), weights)[0] *= (
            config.scale_rate * scale_parameters[:, None]
        )
    return weights
