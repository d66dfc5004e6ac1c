"""tunebench's compiled engine."""

import numpy as np

from bench.models.neural import numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.spec import NetworkSpec
from benchmarks.peers import BATCH_SIZE, LEARNING_RATE, Fold


def train(layers: tuple[int, ...], epochs: int, folds: list[Fold]) -> list[np.ndarray]:
    spec = NetworkSpec(
        layers=layers, epochs=epochs, batch_size=BATCH_SIZE, learning_rate=LEARNING_RATE
    )
    fits = [
        numba_engine.train(TrainingJob(spec, fold.inputs, fold.target, seed))
        for seed, fold in enumerate(folds)
    ]
    return [
        numba_engine.predict(spec, fit.weights, fold.test_inputs)
        for fit, fold in zip(fits, folds, strict=True)
    ]
