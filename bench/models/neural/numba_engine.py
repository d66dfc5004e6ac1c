"""The `numba` engine, which allocates the kernels' buffers and calls the kernels."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from itertools import accumulate, pairwise
from typing import get_args

import numpy as np

from bench.models.neural.job import TrainedWeights, TrainingJob, detect_divergence
from bench.models.neural.kernels.activations import ACTIVATIONS
from bench.models.neural.kernels.lookups import SparseLayer
from bench.models.neural.kernels.loops import TrainingState, predict_rows, train_steps
from bench.models.neural.kernels.losses import Loss, compute_batch_loss
from bench.models.neural.kernels.matrices import TILE_COLUMNS
from bench.models.neural.kernels.network import NetworkBuffers
from bench.models.neural.kernels.optimizers import (
    ADAGRAD_INITIAL_ACCUMULATOR,
    Optimizer,
    OptimizerConfig,
)
from bench.models.neural.kernels.passes import TrainingBuffers
from bench.models.neural.kernels.scales import InputScales
from bench.models.neural.kernels.simd import LANES
from bench.models.neural.sparse_inputs import SparseInputs
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import initialize_scales, merge_scales

_NO_SPARSE_INPUTS = SparseInputs(np.empty(0, int), np.empty(0, np.float32), np.empty(0, np.float32))
_PREDICTION_BATCH = np.arange(32, dtype=np.uint64)
# Weights times rows between checks for cancellation, which takes a fraction of a second.
_WORK_PER_CALL = 2**31


def train(job: TrainingJob) -> TrainedWeights:
    return start_training(job)(job.config.epochs)


def start_training(job: TrainingJob) -> Callable[[int], TrainedWeights]:
    """Return a function that continues the training until a given number of epochs is complete."""
    config, steps_per_epoch = job.config, job.steps_per_epoch
    network = _allocate_network(config, job.input_count, job.get_initial_weights(), job.batch_size)
    buffers = _allocate_training_buffers(job, network, config.epochs * steps_per_epoch)
    state, step = _make_training_state(job), 0
    work_per_step = (len(network.weights) + 1000) * (job.batch_size + 8)
    steps_per_call = max(1, _WORK_PER_CALL // work_per_step)

    def train_until(epoch_count: int) -> TrainedWeights:
        nonlocal step
        has_diverged = False
        while step < epoch_count * steps_per_epoch and not has_diverged:
            if job.cancelled.is_set():
                raise CancelledError
            end = min(epoch_count * steps_per_epoch, step + steps_per_call)
            step = train_steps(network, buffers, state, step, end)
            has_diverged = step < end
        completed_count = step // steps_per_epoch
        losses = state.epoch_losses[: completed_count + has_diverged]
        weights = merge_scales(config, network.keras_weights, buffers.scales.parameters)
        divergence = detect_divergence(weights, losses[-1], state.max_loss) if len(losses) else ""
        outputs = state.validation_outputs[:completed_count]
        return TrainedWeights(weights, losses, outputs, divergence)

    return train_until


def compute_losses(config: NetworkSpec, outputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the unweighted training loss of each row of (epochs, rows) `outputs`."""
    loss, weights, gradient = get_args(Loss).index(config.loss), np.ones_like(target), target.copy()
    return np.array([compute_batch_loss(loss, row, target, weights, gradient) for row in outputs])


def predict(config: NetworkSpec, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return (rows,) float32 outputs for (rows, inputs) float32 `inputs`, for either engine."""
    outputs = np.empty(len(inputs), np.float32)
    network = _allocate_network(config, inputs.shape[1], weights, len(_PREDICTION_BATCH))
    predict_rows(network, _pad_inputs(inputs), _PREDICTION_BATCH, outputs)
    return outputs


def _allocate_aligned_zeros(count: int) -> np.ndarray:
    """Return zeros aligned to a cache line: a vector load that spans two is much slower."""
    buffer = np.zeros(count + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + count]


def _pad_inputs(inputs: np.ndarray) -> np.ndarray:
    """Pad `inputs` to LANES columns with ones, the first of which multiplies the biases."""
    if inputs.shape[1] >= LANES:
        return inputs
    padded = np.ones((len(inputs), LANES), np.float32)
    padded[:, : inputs.shape[1]] = inputs
    return padded


def _round_up_to_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def _allocate_network(
    config: NetworkSpec, input_count: int, weights: np.ndarray, batch_size: int
) -> NetworkBuffers:
    sizes = config.get_layer_sizes(input_count)
    hidden = [
        (fan_in + 1) * _round_up_to_lanes(fan_out) for fan_in, fan_out in pairwise(sizes[:-1])
    ]
    heights = [_round_up_to_lanes(size + 1) for size in sizes[:-1]] + [1]
    output_weights = _round_up_to_lanes(sizes[-2] + 1)
    weight_starts = np.array(list(accumulate([*hidden, output_weights], initial=0)))
    padded_batch_size = _round_up_to_lanes(batch_size)
    activation_starts = np.array(list(accumulate(heights, initial=0))) * padded_batch_size
    activations = _allocate_aligned_zeros(activation_starts[-1])
    activations[:] = 1  # The row that multiplies the biases is never overwritten.
    return NetworkBuffers(
        sizes=np.array(sizes),
        activation_index=list(ACTIVATIONS).index(config.activation),
        keras_weights=weights.astype(np.float32),
        weights=_allocate_aligned_zeros(weight_starts[-1]),
        weight_starts=weight_starts,
        activations=activations,
        gradients=_allocate_aligned_zeros(len(activations)),
        activation_starts=activation_starts[:-1],
        activation_heights=np.array(heights),
    )


def _allocate_training_buffers(
    job: TrainingJob, network: NetworkBuffers, step_count: int
) -> TrainingBuffers:
    config, batch_size = job.config, job.batch_size
    optimizer_config = OptimizerConfig(
        optimizer=get_args(Optimizer).index(config.optimizer),
        learning_rate=config.learning_rate,
        momentum=config.momentum,
        beta_2=config.beta_2,
        weight_decay=config.weight_decay,
        cosine_steps=step_count if config.schedule == "cosine" else 0,
    )

    def allocate_moments(count: int) -> tuple[np.ndarray, np.ndarray]:
        first, second = _allocate_aligned_zeros(count), _allocate_aligned_zeros(count)
        if config.optimizer == "adagrad":
            second += ADAGRAD_INITIAL_ACCUMULATOR
        return first, second

    parameters = initialize_scales(config, network.sizes[0])
    sums = _allocate_aligned_zeros(len(parameters) * LANES)
    scales = InputScales(config.scale_rate, parameters, *allocate_moments(len(parameters)), sums)
    max_height = max(TILE_COLUMNS, network.activation_heights.max())
    gradient, workspace = (
        _allocate_aligned_zeros(max_height * width)
        for width in (TILE_COLUMNS, _round_up_to_lanes(batch_size))
    )
    sparse_inputs = job.sparse_inputs or _NO_SPARSE_INPUTS
    table, row_sums = (
        _allocate_aligned_zeros(length * LANES)
        for length in (2 * len(sparse_inputs.spans), _round_up_to_lanes(batch_size))
    )
    sparse_layer = SparseLayer(
        sparse_inputs.starts, sparse_inputs.minimums, sparse_inputs.spans, scales, table, row_sums
    )
    return TrainingBuffers(
        optimizer_config,
        *allocate_moments(len(network.weights)),
        gradient,
        workspace,
        scales,
        sparse_layer,
    )


def _make_training_state(job: TrainingJob) -> TrainingState:
    validation = job.inputs[:0] if job.validation_inputs is None else job.validation_inputs
    output_shape = (job.config.epochs if len(validation) else 0, len(validation))
    return TrainingState(
        inputs=_pad_inputs(job.inputs),
        target=job.target,
        sample_weight=np.ones_like(job.target) if job.sample_weight is None else job.sample_weight,
        order=np.arange(len(job.target), dtype=np.uint64),
        batch_size=job.batch_size,
        shuffle=job.shuffle,
        seed=job.seed,
        dropout=job.config.dropout,
        loss=get_args(Loss).index(job.config.loss),
        max_loss=job.compute_max_loss(),
        epoch_losses=np.zeros(job.config.epochs),
        validation_inputs=_pad_inputs(validation),
        validation_order=np.arange(len(validation), dtype=np.uint64),
        validation_outputs=np.empty(output_shape, np.float32),
    )
