"""Keras's optimizers: w is a weight, g its gradient, m and v the optimizer's state for it."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy import float32 as f32

from bench.models.neural.kernels.jit import compile_kernel

Optimizer = Literal["adam", "rmsprop", "sgd", "adagrad"]
ADAM, RMSPROP, SGD, ADAGRAD = range(len(get_args(Optimizer)))
ADAGRAD_INITIAL_ACCUMULATOR = 0.1
_EPSILON = f32(1e-7)
_BETA_1 = 0.9


class OptimizerConfig(NamedTuple):
    """An optimizer's hyperparameters. `optimizer` is an index into `Optimizer`."""

    optimizer: int
    learning_rate: float
    momentum: float
    beta_2: float
    weight_decay: float
    cosine_steps: int
    """The length of the cosine schedule, or 0 for a constant rate."""


@compile_kernel
def compute_step_factors(optimizer_config: OptimizerConfig, step: int) -> tuple[f32, f32]:
    """Return the learning rate and the weight decay's multiplier for the zero-based `step`."""
    rate = optimizer_config.learning_rate
    if optimizer_config.cosine_steps:
        rate *= 0.5 * (1 + np.cos(np.pi * step / optimizer_config.cosine_steps))
    decay_factor = 1 - rate * optimizer_config.weight_decay
    if optimizer_config.optimizer == ADAM:
        rate *= np.sqrt(1 - optimizer_config.beta_2 ** (step + 1)) / (1 - _BETA_1 ** (step + 1))
    return f32(rate), f32(decay_factor)


@compile_kernel
def _flush_to_zero(x: f32) -> f32:
    """Return 0 for a tiny `x`: a dead unit's state decays to denormals, slow on some CPUs."""
    return f32(0) if abs(x) < f32(1e-25) else x


@compile_kernel
def update_weights(
    optimizer_config: OptimizerConfig,
    step_factors: tuple[f32, f32],
    w: np.ndarray,
    g: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
) -> None:
    """Apply one optimizer step to all of `w`. The other arrays may be longer."""
    rate, decay_factor = step_factors
    if optimizer_config.optimizer == ADAM:
        gain_1, gain_2 = f32(1 - _BETA_1), f32(1 - optimizer_config.beta_2)
        for i in range(len(w)):
            m[i] = mean = _flush_to_zero(m[i] + gain_1 * (g[i] - m[i]))
            v[i] = square = _flush_to_zero(v[i] + gain_2 * (g[i] * g[i] - v[i]))
            w[i] = _flush_to_zero(decay_factor * w[i] - rate * mean / (np.sqrt(square) + _EPSILON))
    elif optimizer_config.optimizer == SGD:
        momentum = f32(optimizer_config.momentum)
        for i in range(len(w)):
            m[i] = velocity = _flush_to_zero(momentum * m[i] - rate * g[i])
            w[i] = _flush_to_zero(decay_factor * w[i] + velocity)
    else:  # RMSprop averages the squared gradients; Adagrad sums them.
        decay, gain = (
            (f32(0.9), f32(0.1)) if optimizer_config.optimizer == RMSPROP else (f32(1), f32(1))
        )
        for i in range(len(w)):
            v[i] = square = _flush_to_zero(decay * v[i] + gain * g[i] * g[i])
            w[i] = _flush_to_zero(decay_factor * w[i] - rate * g[i] / np.sqrt(square + _EPSILON))
