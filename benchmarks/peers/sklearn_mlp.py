"""scikit-learn's `MLPRegressor`, in float32, with its input checks off."""

import warnings

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from benchmarks.peers import BATCH_SIZE, LEARNING_RATE, Fold

warnings.simplefilter("ignore", ConvergenceWarning)


def train(
    layers: tuple[int, ...], epochs: int, folds: list[Fold], learning_rate: float = LEARNING_RATE
) -> list[np.ndarray]:
    model = MLPRegressor(
        hidden_layer_sizes=layers,
        alpha=0,
        batch_size=BATCH_SIZE,
        learning_rate_init=learning_rate,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return [model.fit(fold.inputs, fold.target).predict(fold.test_inputs) for fold in folds]
