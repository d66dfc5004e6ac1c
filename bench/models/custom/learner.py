"""A custom model as a learner family."""

import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from bench.config.space import Params, Space
from bench.data.encoding import FeatureArrays
from bench.data.splitting.splits import Split
from bench.models.base import BaggedLearner, FitResult
from bench.models.estimators import EstimatorLearner, TrainingData
from bench.models.neural.cost import estimate_keras_overhead_seconds
from bench.models.workload import Workload
from bench.utils.keras_import import KERAS_LOCK

_ASSUMED_EPOCHS = 30


@dataclass(frozen=True)
class CustomModel:
    name: str
    description: str
    fingerprint: str
    train: Callable[[TrainingData], Any] = field(compare=False)
    space: Space | None = field(compare=False)
    """None for a model that is scored with its own settings."""
    takes_frame: bool = False
    follows_metric: bool = False
    uses_keras: bool = False
    fit_timeout_seconds: float | None = None
    input_digest: str = ""
    """A digest of the source frame that it takes, which the run's identity does not cover."""

    def create_learner(self, params: Params) -> "CustomLearner":
        learner_class = CustomLearner if self.space is None else _SearchedCustomLearner
        return learner_class(
            self.name,
            self.train,
            follows_metric=self.follows_metric,
            takes_frame=self.takes_frame,
            params=params,
            model=self,
        )

    def make_continuation(self, earlier: Params, later: Params) -> None:
        return None

    def check_memory(
        self, space: Space, data: FeatureArrays, worker_count: int, retained_count: int
    ) -> None:
        """Do nothing, since a custom model's memory use is not known."""


@dataclass(frozen=True, kw_only=True)
class CustomLearner(EstimatorLearner):
    """Runs the user's code, which may raise, hang or end its process."""

    model: CustomModel

    @property
    def key(self) -> str:
        digest = self.model.fingerprint + self.model.input_digest
        params = json.dumps(self.params, sort_keys=True)
        has_tuples = self._get_training_params() != self.params
        return f"{self.name}/{digest}/{params}{'/tuples' if has_tuples else ''}"

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        if self.model.uses_keras:
            steps_per_epoch = row_count / self.params.get("batch_size", 32)
            epochs = self.params.get("epochs", _ASSUMED_EPOCHS)
            return estimate_keras_overhead_seconds(epochs, steps_per_epoch)
        space = self.model.space
        relative_fidelity = space.get_fidelity(self.params) / space.mean_fidelity if space else 1
        return super().estimate_seconds(workload, row_count) * relative_fidelity

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        with KERAS_LOCK if self.model.uses_keras else nullcontext():
            start, result = time.perf_counter(), super().fit(workload, split, fold)
        if self.model.uses_keras:  # This thread's CPU time does not include Keras's threads.
            return replace(result, seconds=time.perf_counter() - start)
        return result

    def _get_training_params(self) -> Params:
        space = self.model.space
        return space.restore_tuples(self.params) if space else self.params


@dataclass(frozen=True, kw_only=True)
class _SearchedCustomLearner(CustomLearner, BaggedLearner):
    is_stochastic = False  # Every fit gets the run's seed.
