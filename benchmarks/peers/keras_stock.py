"""Keras on TensorFlow, as the tutorials use it."""

from typing import Any

import numpy as np

from bench.utils.keras_import import import_keras
from benchmarks.peers import BATCH_SIZE, LEARNING_RATE, Fold

keras = import_keras()


def build_model(
    layers: tuple[int, ...],
    feature_count: int,
    learning_rate: float = LEARNING_RATE,
    **compile_options: Any,
) -> Any:
    hidden = [keras.layers.Dense(units, activation="relu") for units in layers]
    model = keras.Sequential([keras.Input((feature_count,)), *hidden, keras.layers.Dense(1)])
    model.compile(optimizer=keras.optimizers.Adam(learning_rate), loss="mse", **compile_options)
    return model


def train(
    layers: tuple[int, ...], epochs: int, folds: list[Fold], learning_rate: float = LEARNING_RATE
) -> list[np.ndarray]:
    predictions = []
    for fold in folds:
        model = build_model(layers, fold.inputs.shape[1], learning_rate)
        model.fit(fold.inputs, fold.target, epochs=epochs, batch_size=BATCH_SIZE, verbose=0)
        predictions.append(model(fold.test_inputs).numpy()[:, 0])
    return predictions
