"""Other ways to train the same networks: ReLU, Adam at 0.001, squared error, batch 32.

Each module has `train(layers, epochs, folds)`, which returns every fold's test predictions.
"""

from typing import NamedTuple

import numpy as np

BATCH_SIZE = 32
LEARNING_RATE = 1e-3


class Fold(NamedTuple):
    """Standardised float32 arrays. All folds of a table have the same shapes."""

    inputs: np.ndarray
    target: np.ndarray
    test_inputs: np.ndarray
    test_target: np.ndarray
