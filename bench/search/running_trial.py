"""A trial in flight: its steps, its cost and its simulated time."""

from dataclasses import dataclass, field

import numpy as np

from bench.config.space import Params
from bench.execution.tasks import Task
from bench.search.objective import Objective
from bench.storage.fits import Evaluation
from bench.tuners.base import StepUnit


@dataclass
class RunningTrial:
    number: int
    params: Params
    step_unit: StepUnit | None
    """What it reports after. With None, it has one step and reports nothing."""
    step_count: int
    planned_epochs: int
    """Its cost in the space's fidelity, without that of a trial that it continues."""
    start_time: float = 0.0
    used_step_count: int = 0
    overhead_seconds: float = 0.0
    is_replay: bool = False
    intermediate_values: dict[int, float] = field(default_factory=dict)
    evaluation: Evaluation = field(default_factory=lambda: Evaluation(np.nan, 0.0))

    @property
    def used_fraction(self) -> float:
        return self.used_step_count / self.step_count

    @property
    def used_seconds(self) -> float:
        """The training time of its used steps. The evaluation may cover further ones."""
        covered_count = len(self._scores)
        return self.evaluation.seconds * min(1, self.used_step_count / max(covered_count, 1))

    def compute_next_time(self, objective: Objective) -> float:
        """Return the simulated time at which its next step ends."""
        fraction = (self.used_step_count + 1) / self.step_count
        return self.start_time + objective.simulate_seconds(self.params, fraction)

    def advance(self, objective: Objective) -> Task[tuple[int, float] | None]:
        """Take one step. Return it and its value, or None if the trial reports none or failed."""
        self.used_step_count = count = self.used_step_count + 1
        if self.step_unit and len(self._scores) < count and not self.evaluation.failure:
            is_by_epoch = self.step_unit == "epoch"
            evaluate = objective.evaluate_epochs if is_by_epoch else objective.evaluate_folds
            self.evaluation = yield from evaluate(self.params, count)
        if len(self._scores) < count:
            return None
        step = count if self.step_unit == "epoch" else count - 1
        self.intermediate_values[step] = float(
            np.fmin(self._scores[count - 1], objective.worst_score)
        )
        return step, self.intermediate_values[step]

    @property
    def _scores(self) -> tuple[float, ...]:
        if self.step_unit is None:
            return ()
        is_by_epoch = self.step_unit == "epoch"
        return self.evaluation.epoch_scores if is_by_epoch else self.evaluation.fold_scores
