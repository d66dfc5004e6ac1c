"""The output layer, whose single unit would leave a matrix product's tiles nearly empty."""

import numpy as np

from bench.models.neural.kernels.jit import compile_kernel
from bench.models.neural.kernels.matrices import count_panels
from bench.models.neural.kernels.network import (
    NetworkBuffers,
    get_activations,
    get_gradients,
    get_weights,
)
from bench.models.neural.kernels.simd import (
    LANES,
    load,
    make_zero_vector,
    multiply_add,
    multiply_vector,
    store,
    sum_lanes,
)


@compile_kernel
def compute_outputs(network: NetworkBuffers, batch_size: int) -> None:
    layer = len(network.sizes) - 2
    inputs, weights = get_activations(network, layer), get_weights(network, layer).data
    for panel_index in range(count_panels(batch_size)):
        total = make_zero_vector()
        for unit in range(network.sizes[layer] + 1):
            total = multiply_add(
                total, weights[unit], load(inputs.data, panel_index * inputs.height + unit)
            )
        store(get_activations(network, layer + 1).data, panel_index, total)


@compile_kernel
def backpropagate_output_layer(
    network: NetworkBuffers, batch_size: int, gradient: np.ndarray
) -> None:
    """Write the weights' `gradient`, and backpropagate the errors to the previous layer."""
    layer, panel_count = len(network.sizes) - 2, count_panels(batch_size)
    inputs, weights = get_activations(network, layer), get_weights(network, layer).data
    errors = get_gradients(network, layer + 1).data
    input_gradients = get_gradients(network, layer).data
    for lane in range(np.uint64(batch_size), np.uint64(panel_count * LANES)):
        errors[lane] = 0  # These lanes hold no row.
    for unit in range(network.sizes[layer] + 1):
        total = make_zero_vector()
        for panel_index in range(panel_count):
            index, error = panel_index * inputs.height + unit, load(errors, panel_index)
            total = multiply_add(total, error, load(inputs.data, index))
            store(
                input_gradients,
                index,
                multiply_vector(
                    multiply_vector(weights[unit], error), load(input_gradients, index)
                ),
            )
        gradient[unit] = sum_lanes(total)
