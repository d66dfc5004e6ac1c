"""The memory layout of a network and its batch.

A layer's inputs are a (units + 1, batch) matrix whose last row is 1, so its kernel and bias are one
(units + 1, fan_out) matrix. The output layer's is stored as a row, to use all SIMD lanes.
"""

from typing import NamedTuple

import numpy as np

from bench.models.neural.kernels.jit import compile_kernel
from bench.models.neural.kernels.matrices import Matrix, count_panels, get_submatrix
from bench.models.neural.kernels.simd import LANES, transpose_square


class NetworkBuffers(NamedTuple):
    """A network's weights, and its activations and gradients for one batch."""

    sizes: np.ndarray
    """Units per layer, from the features to the one output."""
    activation_index: int
    """The index of the activation function in `ACTIVATIONS`."""
    keras_weights: np.ndarray
    """The weights in the order of `bench.models.neural.weights`."""
    weights: np.ndarray
    """The working copy: a `Matrix` for each layer."""
    weight_starts: np.ndarray
    activations: np.ndarray
    """A `Matrix` of each layer's inputs for the current batch, then the outputs."""
    gradients: np.ndarray
    """Laid out like `activations`. The forward pass writes the activations' derivatives, and the
    backward pass turns them into the loss's gradients with respect to the pre-activations."""
    activation_starts: np.ndarray
    activation_heights: np.ndarray
    """The height of each layer's `Matrix`, padded to a multiple of LANES for transposition."""


@compile_kernel
def get_activations(network: NetworkBuffers, layer: int) -> Matrix:
    return Matrix(
        network.activations[np.uint64(network.activation_starts[layer]) :],
        network.activation_heights[layer],
    )


@compile_kernel
def get_gradients(network: NetworkBuffers, layer: int) -> Matrix:
    return Matrix(
        network.gradients[np.uint64(network.activation_starts[layer]) :],
        network.activation_heights[layer],
    )


@compile_kernel
def get_weights(network: NetworkBuffers, layer: int) -> Matrix:
    height = 1 if layer == len(network.sizes) - 2 else network.sizes[layer] + 1
    return Matrix(network.weights[np.uint64(network.weight_starts[layer]) :], height)


@compile_kernel
def copy_weights(network: NetworkBuffers, from_keras: bool) -> None:
    """Copy from `keras_weights` to the working copy if `from_keras`, and otherwise back."""
    start = 0
    for layer in range(len(network.sizes) - 1):
        matrix = get_weights(network, layer)
        column_count = (network.sizes[layer] + 1) * network.sizes[layer + 1] // matrix.height
        for row in range(matrix.height):
            for column in range(0, column_count, LANES):
                working = get_submatrix(matrix, row, column).data
                keras_order = network.keras_weights[start + column :]
                source, destination = (
                    (keras_order, working) if from_keras else (working, keras_order)
                )
                for i in range(min(LANES, column_count - column)):
                    destination[i] = source[i]
            start += column_count


@compile_kernel
def load_rows(network: NetworkBuffers, inputs: np.ndarray, row_indices: np.ndarray) -> None:
    """Copy these rows of `inputs`, which has at least LANES columns, into the batch."""
    input_count, batch = inputs.shape[1], get_activations(network, 0)
    for row in range(0, len(row_indices), LANES):
        for block in range(count_panels(input_count)):
            first = min(block * LANES, input_count - LANES)  # The last two blocks may overlap.
            destination = get_submatrix(batch, first, row).data
            transpose_square(inputs[0][first:], input_count, row_indices[row:], destination)
