"""The forward and backward pass over one batch."""

from typing import NamedTuple

import numpy as np

from bench.models.neural.kernels.activations import apply_activation, apply_dropout
from bench.models.neural.kernels.jit import compile_inline, compile_kernel
from bench.models.neural.kernels.lookups import SparseLayer, compute_sparse_gradient
from bench.models.neural.kernels.matrices import (
    TILE_COLUMNS,
    Matrix,
    count_panels,
    get_panel,
    get_submatrix,
    multiply_matrices,
    transpose,
)
from bench.models.neural.kernels.network import (
    NetworkBuffers,
    get_activations,
    get_gradients,
    get_weights,
)
from bench.models.neural.kernels.optimizers import (
    OptimizerConfig,
    compute_step_factors,
    update_weights,
)
from bench.models.neural.kernels.output import backpropagate_output_layer, compute_outputs
from bench.models.neural.kernels.scales import (
    InputScales,
    accumulate_scale_gradients,
    update_scales,
)
from bench.models.neural.kernels.simd import LANES


class TrainingBuffers(NamedTuple):
    """The optimizer's state, and the buffers that only training needs."""

    optimizer_config: OptimizerConfig
    first_moments: np.ndarray
    second_moments: np.ndarray
    gradient: np.ndarray
    """A buffer for TILE_COLUMNS columns of any layer's weight gradient."""
    workspace: np.ndarray
    """A buffer for any layer's activations, or for TILE_COLUMNS units of them."""
    scales: InputScales
    sparse_layer: SparseLayer


@compile_inline
def run_forward_pass(
    network: NetworkBuffers, batch_size: int, dropout: float, seed: int, is_sparse: bool
) -> None:
    """Compute the `activations` from the loaded rows to the outputs. `seed` is for dropout.

    If `is_sparse`, the first layer's pre-activations are already in its `gradients`.
    """
    layer_count, panel_count = len(network.sizes) - 1, count_panels(batch_size)
    for layer in range(layer_count - 1):
        fan_out = network.sizes[layer + 1]
        inputs, outputs = get_activations(network, layer), get_activations(network, layer + 1)
        pre_activations = get_gradients(network, layer + 1)
        shape = (fan_out, batch_size, network.sizes[layer] + 1)
        if layer or not is_sparse:
            multiply_matrices(shape, True, get_weights(network, layer), inputs, pre_activations)
        for panel_index in range(panel_count):
            values = get_panel(outputs, panel_index, fan_out)
            gradients = get_panel(pre_activations, panel_index, fan_out)
            apply_activation(network.activation_index, values, gradients)
            if dropout:
                panel_seed = (seed * layer_count + layer) * panel_count + panel_index
                apply_dropout(dropout, panel_seed, values, gradients)
    compute_outputs(network, batch_size)


@compile_inline
def run_backward_pass(
    network: NetworkBuffers, buffers: TrainingBuffers, batch_size: int, step: int
) -> None:
    """Update every weight. The output layer's `gradients` must hold the loss's derivatives."""
    step_factors = compute_step_factors(buffers.optimizer_config, step)
    output_layer = len(network.sizes) - 2
    backpropagate_output_layer(network, batch_size, buffers.gradient)
    _apply_gradient(
        network, buffers, step_factors, network.weight_starts[output_layer], len(network.weights)
    )
    for layer in range(output_layer - 1, -1, -1):
        if layer:
            _backpropagate_errors(network, layer, batch_size, buffers.workspace)
        _update_layer(network, layer, batch_size, buffers, step_factors)
    update_scales(buffers.scales, buffers.optimizer_config, step_factors, buffers.gradient)


@compile_inline
def _backpropagate_errors(
    network: NetworkBuffers, layer: int, batch_size: int, workspace: np.ndarray
) -> None:
    """Multiply the activation derivatives of the layer's inputs by kernel @ errors."""
    fan_in, errors = network.sizes[layer], get_gradients(network, layer + 1)
    shape, product = (fan_in, batch_size, network.sizes[layer + 1]), Matrix(workspace, fan_in)
    multiply_matrices(shape, False, get_weights(network, layer), errors, product)
    for panel_index in range(count_panels(batch_size)):
        _multiply_in_place(
            get_panel(get_gradients(network, layer), panel_index, fan_in),
            get_panel(product, panel_index, fan_in),
        )


@compile_inline
def _update_layer(
    network: NetworkBuffers,
    layer: int,
    batch_size: int,
    buffers: TrainingBuffers,
    step_factors: tuple[np.float32, np.float32],
) -> None:
    """Compute and apply gradient = inputs @ errors^T, in column blocks that stay in the cache."""
    inputs, errors = get_activations(network, layer), get_gradients(network, layer + 1)
    row_count, column_count = network.sizes[layer] + 1, network.sizes[layer + 1]
    transposed_errors = Matrix(buffers.workspace, count_panels(batch_size) * LANES)
    for column in range(0, column_count, TILE_COLUMNS):
        width = min(TILE_COLUMNS, column_count - column)
        transpose((width, batch_size), get_submatrix(errors, column, 0), transposed_errors)
        gradient = Matrix(buffers.gradient, row_count)
        if layer == 0 and len(buffers.sparse_layer.starts):
            compute_sparse_gradient(
                buffers.sparse_layer, (width, batch_size), inputs, transposed_errors, gradient
            )
        else:
            multiply_matrices(
                (row_count, width, batch_size), False, inputs, transposed_errors, gradient
            )
        start = network.weight_starts[layer] + column * row_count
        if layer == 0:
            weights = Matrix(network.weights[start:], row_count)
            accumulate_scale_gradients(buffers.scales, weights, gradient, count_panels(width))
        _apply_gradient(
            network, buffers, step_factors, start, start + count_panels(width) * LANES * row_count
        )


@compile_kernel
def _apply_gradient(
    network: NetworkBuffers,
    buffers: TrainingBuffers,
    step_factors: tuple[np.float32, np.float32],
    start: int,
    end: int,
) -> None:
    moments = buffers.first_moments[start:], buffers.second_moments[start:]
    update_weights(
        buffers.optimizer_config,
        step_factors,
        network.weights[start:end],
        buffers.gradient,
        moments[0],
        moments[1],
    )


@compile_kernel
def _multiply_in_place(values: np.ndarray, factors: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] *= factors[i]
