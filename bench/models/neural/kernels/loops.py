"""The kernels' entry points, which loop over batches."""

from typing import NamedTuple

import numpy as np

from bench.models.neural.kernels.jit import compile_entry_point, compile_kernel
from bench.models.neural.kernels.lookups import multiply_sparse
from bench.models.neural.kernels.losses import compute_batch_loss
from bench.models.neural.kernels.network import (
    NetworkBuffers,
    copy_weights,
    get_activations,
    get_gradients,
    get_weights,
    load_rows,
)
from bench.models.neural.kernels.passes import TrainingBuffers, run_backward_pass, run_forward_pass
from bench.models.neural.kernels.scales import scale_inputs
from bench.models.neural.kernels.simd import hash_counter


class TrainingState(NamedTuple):
    """The training rows, the settings of the loop over them, and its progress."""

    inputs: np.ndarray
    target: np.ndarray
    sample_weight: np.ndarray
    order: np.ndarray
    """The current epoch's row indices. They are unsigned, to avoid Numba's negative-index check."""
    batch_size: int
    shuffle: bool
    seed: int
    dropout: float
    loss: int
    max_loss: float
    epoch_losses: np.ndarray
    """The mean loss of each epoch, accumulated from zero."""
    validation_inputs: np.ndarray
    validation_order: np.ndarray
    validation_outputs: np.ndarray
    """(epochs, validation rows), filled in after each epoch."""


@compile_kernel
def _shuffle(order: np.ndarray, seed: int) -> None:
    """Shuffle `order` in place with the Fisher-Yates algorithm."""
    start = np.int64(hash_counter(seed))
    for i in range(len(order) - 1, 0, -1):
        j = np.uint64((np.int64(hash_counter(start + i)) * (i + 1)) >> 32)
        order[np.uint64(i)], order[j] = order[j], order[np.uint64(i)]


@compile_kernel
def _predict_batch(
    network: NetworkBuffers,
    buffers: TrainingBuffers,
    inputs: np.ndarray,
    row_indices: np.ndarray,
    dropout: float,
    seed: int,
) -> None:
    """Run the forward pass of a network in training, with its learned scales or sparse inputs."""
    load_rows(network, inputs, row_indices)
    batch, is_sparse = get_activations(network, 0), len(buffers.sparse_layer.starts) > 0
    if is_sparse:
        shape, weights = (network.sizes[1], len(row_indices)), get_weights(network, 0)
        multiply_sparse(buffers.sparse_layer, shape, weights, batch, get_gradients(network, 1))
    else:
        scale_inputs(buffers.scales, batch, len(row_indices))
    run_forward_pass(network, len(row_indices), dropout, seed, is_sparse)


@compile_entry_point
def train_steps(
    network: NetworkBuffers,
    buffers: TrainingBuffers,
    state: TrainingState,
    first_step: int,
    end_step: int,
) -> int:
    """Run the steps in [first_step, end_step). Return `end_step`, or the step that diverged."""
    row_count = len(state.target)
    steps_per_epoch = -(-row_count // state.batch_size)
    outputs = network.activations[network.activation_starts[-1] :]
    output_errors = network.gradients[network.activation_starts[-1] :]
    copy_weights(network, True)
    for step in range(first_step, end_step):
        epoch, start = step // steps_per_epoch, step % steps_per_epoch * state.batch_size
        if start == 0 and state.shuffle:
            _shuffle(state.order, state.seed - epoch - 1)
        row_indices = state.order[start : start + state.batch_size]
        batch_size = len(row_indices)
        target, sample_weight = buffers.workspace[:batch_size], buffers.workspace[batch_size:]
        for i in range(batch_size):
            target[i] = state.target[row_indices[i]]
            sample_weight[i] = state.sample_weight[row_indices[i]]
        _predict_batch(
            network, buffers, state.inputs, row_indices, state.dropout, state.seed + step
        )
        loss = compute_batch_loss(state.loss, outputs, target, sample_weight, output_errors)
        state.epoch_losses[epoch] += loss * batch_size / row_count
        if not state.epoch_losses[epoch] <= state.max_loss:  # NaN fails this too.
            end_step = step
            break
        run_backward_pass(network, buffers, batch_size, step)
        if start + batch_size == row_count:
            for first in range(0, len(state.validation_order), state.batch_size):
                row_indices = state.validation_order[first : first + state.batch_size]
                _predict_batch(network, buffers, state.validation_inputs, row_indices, 0.0, step)
                for i in range(len(row_indices)):
                    state.validation_outputs[epoch, first + i] = outputs[i]
    copy_weights(network, False)
    return end_step


@compile_entry_point
def predict_rows(
    network: NetworkBuffers, inputs: np.ndarray, batch_indices: np.ndarray, outputs: np.ndarray
) -> None:
    """Write the network's `outputs` for `inputs`. `batch_indices` is `arange(batch size)`."""
    copy_weights(network, True)
    for start in range(0, len(inputs), len(batch_indices)):
        batch_size = min(len(batch_indices), len(inputs) - start)
        load_rows(network, inputs[start:], batch_indices[:batch_size])
        run_forward_pass(network, batch_size, 0.0, start, np.bool_(False))
        for i in range(batch_size):
            outputs[start + i] = network.activations[network.activation_starts[-1] + i]
