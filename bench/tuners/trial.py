"""A trial, as a tuner sees it."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from bench.config.space import Params


class TrialState(StrEnum):
    """The state of a trial. The values appear in `trials.csv`."""

    RUNNING = "running"
    COMPLETE = "complete"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    """Its loss or its predictions were not usable."""
    FAILED = "failed"
    """Its model raised an exception."""


@dataclass
class Trial:
    """One evaluation of a configuration. Several can be running at once.

    Attributes:
        number: Its position among the search's trials in order of their start, from 0.
        params: The dict that `Tuner.ask` returned.
        step_count: The number of epochs or folds that it reports unless it is pruned.
        intermediate_values: The validation error by step. A step is an epoch, from 1, with the
            mean error over the folds; or a fold, from 0, with that fold's error.
        state: "running", "complete", "pruned", "diverged" or "failed".
        value: Its score once it has ended: always finite, and lower is better. That of a pruned
            trial is an estimate, and that of a failed trial a penalty.
    """

    number: int
    params: Params
    step_count: int = 0
    intermediate_values: dict[int, float] = field(default_factory=dict)
    state: TrialState = TrialState.RUNNING
    value: float = math.nan

    @property
    def last_step(self) -> int:
        """The step of the latest intermediate value."""
        return next(reversed(self.intermediate_values))
