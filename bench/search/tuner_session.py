"""One tuner instance and its running trials, behind calls that take only plain values."""

from typing import NamedTuple

import numpy as np

from bench.config.space import Params, Space
from bench.tuners.base import StepUnit
from bench.tuners.racing import Racing
from bench.tuners.specs import TunerSpec
from bench.tuners.trial import Trial, TrialState


class TunerTraits(NamedTuple):
    multi_fidelity: bool = False
    step_unit: StepUnit | None = None
    has_pruner: bool = False
    """Whether the tuner itself prunes, rather than the search's racing."""


class TunerSession:
    def initialize(
        self, spec: TunerSpec, space: Space, seed: int, uses_racing: bool, refunds_pruning: bool
    ) -> TunerTraits:
        self._tuner = tuner = spec.load()(space, seed)
        if refunds_pruning:
            tuner.enable_refunds()
        if tuner.report_by == "epoch" and not space.has_learning_curves:
            raise ValueError("it needs scores by epoch, which this model does not report")
        if tuner.report_by not in (None, "epoch", "fold"):
            raise ValueError(f"report_by must be 'epoch', 'fold' or None, not {tuner.report_by!r}")
        self._space, self._trials = space, dict[int, Trial]()
        self._racing = Racing() if uses_racing and not tuner.report_by else None
        step_unit = "fold" if self._racing else tuner.report_by
        return TunerTraits(tuner.multi_fidelity, step_unit, has_pruner=bool(tuner.report_by))

    def ask(self, number: int) -> Params | None:
        if (proposal := self._tuner.ask()) is None:
            return None
        self._trials[number] = Trial(number, proposal)
        return self._space.validate_params(proposal, any_fidelity=self._tuner.multi_fidelity)

    def report(self, number: int, step_count: int, step: int, value: float) -> bool:
        """Return whether to prune the trial."""
        trial = self._trials[number]
        trial.step_count, trial.intermediate_values[step] = step_count, value
        if self._racing:
            return self._racing.should_prune(trial, self._get_rung(trial))
        return bool(self._tuner.should_prune(trial))

    def end(self, number: int, state: TrialState, score: float, worst_score: float) -> float:
        """Return the value that the tuner was told."""
        trial = self._trials.pop(number)
        if state == TrialState.PRUNED:
            values = list(trial.intermediate_values.values())
            estimate = values[-1] if self._tuner.report_by == "epoch" else np.mean(values)
            score = float(estimate if np.isnan(trial.value) else trial.value)
        trial.state, trial.value = state, float(np.fmin(score, worst_score))
        if self._racing:
            self._racing.record(trial, self._get_rung(trial))
        self._tuner.end_trial(trial)
        return trial.value

    def _get_rung(self, trial: Trial) -> int | None:
        """A Hyperband's trials race only against those of the same fidelity."""
        return self._space.get_fidelity(trial.params) if self._tuner.multi_fidelity else None
