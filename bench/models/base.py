"""The interface of everything that can be fitted."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import ClassVar, Literal, Protocol, Self

import numpy as np

from bench.config.space import Params, Space
from bench.data.encoding import FeatureArrays
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.models.workload import Workload


class FailureKind(StrEnum):
    DIVERGED = "diverged"
    """The loss or the predictions are not usable."""
    EXCEPTION = "exception"
    ABORTED = "aborted"
    """The fit timed out or ended its process. No further fit of that model is attempted."""


@dataclass(frozen=True, slots=True)
class FitFailure:
    kind: FailureKind
    message: str


class FitError(Exception):
    """A fit gave no usable predictor."""

    def __init__(self, failure: FitFailure, seconds: float = 0.0) -> None:
        super().__init__(failure, seconds)
        self.failure, self.seconds = failure, seconds


class Predictor(Protocol):
    def predict(self, data: FeatureArrays, rows: np.ndarray) -> np.ndarray:
        """Return a prediction, in the target's units, for each row index in `rows`."""


def _make_empty_curve() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    seconds: float
    """The training time on one core, without that of an earlier fit that this one continues."""
    failure: FitFailure | None = None
    """Set if training diverged. The curves then cover the epochs up to that."""
    epochs: int = 0
    """The epochs that `seconds` covers."""
    training_loss: np.ndarray = field(default_factory=_make_empty_curve)
    validation_curve: np.ndarray = field(default_factory=_make_empty_curve)
    """These two have one value per epoch. See `Learner.curve_kind`."""


@dataclass(frozen=True)
class Learner(ABC):
    """A model configuration. Its fit is a pure function of it, the rows and the run's settings."""

    name: str
    params: Params = field(default_factory=dict, compare=False, kw_only=True)
    """The configuration of a search space that it was created from."""
    replica: int = field(default=0, kw_only=True)
    """Distinguishes the seeds of otherwise equal fits."""
    max_training_error: float = field(default=math.inf, kw_only=True)
    """A fit with a higher error on its training rows has failed, as when all its units die."""
    curve_kind: Literal["loss", "score"] | None = field(default=None, kw_only=True)
    """What to record on the validation rows after each epoch, which changes no weight: the training
    loss function, or the run's metric."""
    stop_epoch: int | None = field(default=None, kw_only=True)
    """The fit may pause after this epoch, since only that much of its curve is needed."""

    precision: ClassVar[type[np.floating]] = np.float64
    """The type of its stored predictions."""
    is_storable: ClassVar[bool] = False
    """Whether its predictors consist of arrays, which the store can hold."""

    @property
    def key(self) -> str:
        """An identifier that is equal for learners that fit alike, apart from their seeds."""
        return self.name

    @property
    def fit_key(self) -> str:
        return f"{self.key} #{self.replica}" if self.replica else self.key

    def get_prediction_folds(self, split: Split) -> tuple[int, ...]:
        """Return the folds whose predictors, by their mean, predict the test rows and new rows."""
        return (FULL_TRAINING_SET,)

    def create_replicas(self, count: int, max_training_error: float) -> tuple[Self, ...]:
        """Return up to `count` learners to fit on the full training set in place of this one."""
        return ()

    def estimate_nominal_seconds(self, workload: Workload, row_count: int) -> float:
        """Like `estimate_seconds`, but equal on every machine, for the simulated clock."""
        return self.estimate_seconds(workload, row_count)

    @abstractmethod
    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        """Estimate the duration of one fit on `row_count` rows."""

    @abstractmethod
    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        """Fit on the fold's training rows. Only the split's inner folds may guide a choice."""


@dataclass(frozen=True)
class BaggedLearner(Learner):
    """A learner whose inner-fold predictors, which cross-validation fits anyway, also predict."""

    is_stochastic: ClassVar[bool] = True

    def get_prediction_folds(self, split: Split) -> tuple[int, ...]:
        # In a time-ordered split, no inner fold trains on the newest rows.
        return (FULL_TRAINING_SET,) if split.is_time_ordered else split.inner_folds

    def create_replicas(self, count: int, max_training_error: float) -> tuple[Self, ...]:
        if not self.is_stochastic:
            return (self,)
        return tuple(
            replace(self, replica=index, max_training_error=max_training_error)
            for index in range(count)
        )


class LearnerFamily(Protocol):
    """Creates the learners of a search space: the built-in networks, or a custom model."""

    def create_learner(self, params: Params) -> Learner: ...

    def make_continuation(self, earlier: Params, later: Params) -> Params | None:
        """Return the configuration that continues `earlier` up to the fidelity of `later`.

        Return None if a fit cannot be continued.
        """

    def check_memory(
        self, space: Space, data: FeatureArrays, worker_count: int, retained_count: int, /
    ) -> None:
        """Raise `InputError` if concurrent fits and retained predictors cannot fit in memory."""
