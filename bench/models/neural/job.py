"""The input and the result of both engines, and their common test for divergence."""

from dataclasses import dataclass, field
from threading import Event

import numpy as np

from bench.models.neural.sparse_inputs import SparseInputs
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import initialize_weights

_MAX_LOSS_RATIO = 1e4


@dataclass(frozen=True)
class TrainingJob:
    """Everything that an engine needs to train one network."""

    config: NetworkSpec
    inputs: np.ndarray
    """(rows, features) float32, C order."""
    target: np.ndarray
    """(rows,) float32."""
    seed: int
    validation_inputs: np.ndarray | None = None
    """Inputs, laid out like `inputs`, to predict after each epoch."""
    initial_weights: np.ndarray | None = None
    """The weights to continue from, or None to initialize them from `seed`."""
    sample_weight: np.ndarray | None = None
    """(rows,) float32, as Keras's `sample_weight`."""
    shuffle: bool = True
    sparse_inputs: SparseInputs | None = None
    """If set, `inputs` are in its compact form, which only the `numba` engine accepts."""
    cancelled: Event = field(default_factory=Event)
    """Once it is set, the engine soon raises `concurrent.futures.CancelledError`."""

    @property
    def input_count(self) -> int:
        return len(self.sparse_inputs.spans) if self.sparse_inputs else self.inputs.shape[1]

    @property
    def batch_size(self) -> int:
        return min(self.config.batch_size, len(self.target))

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.target) // self.batch_size)

    def get_initial_weights(self) -> np.ndarray:
        if self.initial_weights is not None:
            return self.initial_weights
        return initialize_weights(self.config, self.input_count, self.seed)

    def compute_max_loss(self) -> float:
        """Return an epoch loss far above any that an untrained network could have on these rows."""
        sum_of_squares = float(
            np.vdot(self.inputs, self.inputs) + np.vdot(self.target, self.target)
        )
        limit = _MAX_LOSS_RATIO * (1 + sum_of_squares / len(self.target))
        return limit if self.config.loss == "mse" else limit**0.5


@dataclass(frozen=True)
class TrainedWeights:
    """The result of a `TrainingJob`."""

    weights: np.ndarray
    training_loss: np.ndarray
    """One value per epoch trained: fewer than requested if the fit diverged."""
    validation_outputs: np.ndarray
    """(completed epochs, validation rows) float32, or empty if the job has no validation rows."""
    divergence: str
    """A message that says how the fit diverged, or empty if it did not."""


def detect_divergence(weights: np.ndarray, last_loss: float, max_loss: float) -> str:
    """Return the value of `TrainedWeights.divergence`."""
    if not (np.isfinite(last_loss) and np.isfinite(weights).all()):
        return "loss not finite"
    return "loss exploded" if last_loss > max_loss else ""
