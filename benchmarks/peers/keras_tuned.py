"""Keras with XLA, all epochs as one long one, and one compiled model reused for all folds."""

import numpy as np

from benchmarks.peers import BATCH_SIZE, Fold
from benchmarks.peers.keras_stock import build_model

_STEPS_PER_EXECUTION = 1000


def train(layers: tuple[int, ...], epochs: int, folds: list[Fold]) -> list[np.ndarray]:
    row_count, feature_count = folds[0].inputs.shape
    model = build_model(
        layers, feature_count, jit_compile=True, steps_per_execution=_STEPS_PER_EXECUTION
    )
    model.optimizer.build(model.trainable_variables)
    initial_values = [
        (variable, variable.numpy()) for variable in model.weights + model.optimizer.variables
    ]
    rng, predictions = np.random.default_rng(0), []
    for fold in folds:
        for variable, value in initial_values:
            variable.assign(value)
        order = np.concatenate([rng.permutation(row_count) for _ in range(epochs)])
        order = order[
            : len(order) // BATCH_SIZE * BATCH_SIZE
        ]  # One batch shape, so one compilation.
        model.fit(
            fold.inputs[order], fold.target[order], batch_size=BATCH_SIZE, shuffle=False, verbose=0
        )
        predictions.append(model(fold.test_inputs).numpy()[:, 0])
    return predictions
