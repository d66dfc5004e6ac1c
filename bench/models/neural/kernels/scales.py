"""A learned scale for each input, which lets a network suppress or amplify inputs quickly.

The first layer sees x_j * rate * u_j. The parameters u start at 1 / rate, so the scales start at 1,
and an optimizer with normalized steps moves them `rate` times as fast as the weights.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bench.models.neural.kernels.jit import compile_kernel
from bench.models.neural.kernels.matrices import Matrix, count_panels, get_panel
from bench.models.neural.kernels.optimizers import OptimizerConfig, update_weights
from bench.models.neural.kernels.simd import (
    load,
    make_zero_vector,
    multiply_vector,
    store,
    sum_lanes,
)


class InputScales(NamedTuple):
    """The parameters of the input scales, with their optimizer state."""

    rate: float
    parameters: np.ndarray
    """u, one per input; empty where no scale is learned."""
    first_moments: np.ndarray
    second_moments: np.ndarray
    sums: np.ndarray
    """(inputs * LANES,): partial sums of each input's weights times their gradients."""


@compile_kernel
def get_scale(scales: InputScales, j: int) -> f32:
    return f32(scales.rate) * scales.parameters[j] if scales.rate else f32(1)


@compile_kernel
def scale_inputs(scales: InputScales, inputs: Matrix, batch_size: int) -> None:
    for panel_index in range(count_panels(batch_size)):
        values = get_panel(inputs, panel_index, len(scales.parameters))
        for j in range(len(scales.parameters)):
            store(values, j, multiply_vector(get_scale(scales, j), load(values, j)))


@compile_kernel
def accumulate_scale_gradients(
    scales: InputScales, weights: Matrix, gradient: Matrix, panel_count: int
) -> None:
    """Add weights * gradient to `sums` for first-layer panels, before those weights are updated."""
    sums = scales.sums
    for panel_index in range(panel_count):
        w = get_panel(weights, panel_index, weights.height)
        g = get_panel(gradient, panel_index, weights.height)
        for i in range(len(sums)):
            sums[i] += w[i] * g[i]


@compile_kernel
def update_scales(
    scales: InputScales,
    optimizer_config: OptimizerConfig,
    step_factors: tuple[f32, f32],
    gradient: np.ndarray,
) -> None:
    """Apply one optimizer step to the parameters u.

    The loss depends only on the products u_j w_jk, so dL/du_j = sum_k w_jk dL/dw_jk / u_j.
    """
    parameters = scales.parameters
    for j in range(len(parameters)):
        total = sum_lanes(load(scales.sums, j))
        store(scales.sums, j, make_zero_vector())
        gradient[j] = total / parameters[j] if parameters[j] else f32(0)
    update_weights(
        optimizer_config,
        step_factors,
        parameters,
        gradient,
        scales.first_moments,
        scales.second_moments,
    )
