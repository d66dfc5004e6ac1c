"""What a search sees: a configuration goes in, and scores and a cost come out."""

from typing import Protocol

import numpy as np

from bench.config.space import Params, Space
from bench.data.splitting.splits import Split
from bench.execution.tasks import Task
from bench.models.base import LearnerFamily
from bench.search.evaluator import Evaluator
from bench.storage.fits import Evaluation

# A failed trial is reported to its tuner as this multiple of the error of predicting the mean.
_PENALTY_FACTOR = 2.0
# Pruned training pauses at these fractions of its epochs, which are the usual rungs.
_CHECKPOINT_DIVISORS = (9, 3)


class Objective(Protocol):
    worst_score: float
    """The highest score that a tuner is told, for failed trials too."""
    fold_count: int

    def is_cached(self, params: Params) -> bool:
        """Return whether the trial can start without training."""

    def make_continuation(self, earlier: Params, later: Params) -> Params | None:
        """See `LearnerFamily.make_continuation`."""

    def evaluate(self, params: Params) -> Task[Evaluation]:
        """Return the complete evaluation, with `inner_score` or a failure."""

    def evaluate_folds(self, params: Params, count: int) -> Task[Evaluation]:
        """Return at least `count` of `fold_scores`, or those before a failure."""

    def evaluate_epochs(self, params: Params, count: int) -> Task[Evaluation]:
        """Return at least `count` of `epoch_scores`, or those before a failure."""

    def simulate_seconds(self, params: Params, fraction: float) -> float:
        """Return the time that this fraction of the trial's steps takes, on any machine alike."""

    def compute_test_score(self, params: Params) -> float:
        """Return a completely evaluated configuration's test error, or NaN without test rows."""


class CrossValidation:
    """The error of a family's learners on one split's inner folds."""

    def __init__(
        self,
        evaluator: Evaluator,
        split: Split,
        family: LearnerFamily,
        space: Space,
        lookahead: int = 0,
    ) -> None:
        """`lookahead` folds are started before they are needed, to use cores that would idle."""
        self._evaluator, self._split, self._family, self._space = evaluator, split, family, space
        self._lookahead, self.fold_count = lookahead, len(split.inner_folds)
        workload, rows = evaluator.workload, split.validation_indices
        mean = np.full(len(rows), workload.target[rows].mean())
        self.worst_score = _PENALTY_FACTOR * workload.compute_error(rows, mean)
        self._nominal_seconds: dict[str, float] = {}

    def is_cached(self, params: Params) -> bool:
        return self._evaluator.is_cached(self._split, self._family.create_learner(params))

    def make_continuation(self, earlier: Params, later: Params) -> Params | None:
        return self._family.make_continuation(earlier, later)

    def evaluate(self, params: Params) -> Task[Evaluation]:
        return self._evaluator.cross_validate(self._split, self._family.create_learner(params))

    def evaluate_folds(self, params: Params, count: int) -> Task[Evaluation]:
        learner, folds = self._family.create_learner(params), self._split.inner_folds
        return self._evaluator.evaluate(
            self._split, learner, folds[:count], folds[count : count + self._lookahead]
        )

    def evaluate_epochs(self, params: Params, count: int) -> Task[Evaluation]:
        epochs = self._space.get_fidelity(params)
        checkpoints = (-(-epochs // divisor) for divisor in _CHECKPOINT_DIVISORS)
        stop_epoch = next((epoch for epoch in checkpoints if count <= epoch < epochs), None)
        learner = self._family.create_learner(params)
        return self._evaluator.record_curve(self._split, learner, stop_epoch)

    def simulate_seconds(self, params: Params, fraction: float) -> float:
        if (key := repr(params)) not in self._nominal_seconds:
            learner, workload = self._family.create_learner(params), self._evaluator.workload
            row_count = len(self._split.train) * (self.fold_count - 1) // self.fold_count
            seconds = learner.estimate_nominal_seconds(workload, max(row_count, 1))
            self._nominal_seconds[key] = self.fold_count * seconds
        return fraction * self._nominal_seconds[key]

    def compute_test_score(self, params: Params) -> float:
        if not len(self._split.test):
            return np.nan
        return self._evaluator.compute_test_error(self._split, self._family.create_learner(params))
