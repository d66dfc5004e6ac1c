"""The losses, with their gradients."""

from typing import Literal, get_args

import numpy as np
from numpy import float32 as f32

from bench.models.neural.kernels.jit import compile_entry_point

Loss = Literal["mse", "mae", "huber", "rmse"]
MSE, MAE, HUBER, RMSE = range(len(get_args(Loss)))


@compile_entry_point
def compute_batch_loss(
    loss: int,
    outputs: np.ndarray,
    target: np.ndarray,
    sample_weight: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return the mean weighted loss, and write its derivative by each output to `gradient`.

    The batch has `len(target)` rows.
    """
    row_count = len(target)
    total = f32(0)
    for i in range(row_count):
        residual = outputs[i] - target[i]
        if loss == MAE:
            derivative = np.sign(residual)
            total += sample_weight[i] * abs(residual)
        elif loss == HUBER:  # Half the squared error within 1 of the target, linear beyond.
            derivative = min(max(residual, f32(-1)), f32(1))
            total += sample_weight[i] * derivative * (residual - f32(0.5) * derivative)
        else:
            derivative = f32(2) * residual
            total += sample_weight[i] * residual * residual
        gradient[i] = sample_weight[i] * derivative / f32(row_count)
    mean = total / f32(row_count)
    if loss == RMSE and mean > 0:
        mean = np.sqrt(mean)
        for i in range(row_count):
            gradient[i] /= f32(2) * mean
    return float(mean)
