"""One tuner's search of one objective, on one or more simulated workers."""

import heapq
import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from bench.config.space import Params, Space
from bench.execution.tasks import Task
from bench.models.base import FailureKind, FitFailure
from bench.search.objective import Objective
from bench.search.running_trial import RunningTrial
from bench.search.tuner_runner import TunerError, TunerRunner
from bench.search.tuner_session import TunerTraits
from bench.tuners.trial import TrialState


class StopReason(StrEnum):
    """Why a search ended. The values are stored, and appear in `summary.json`."""

    BUDGET_SPENT = "budget spent"
    SPACE_EXHAUSTED = "space exhausted"
    TIME_LIMIT = "time limit"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class TrialRecord:
    number: int
    params: Params
    state: TrialState
    inner_score: float
    """NaN unless it is complete."""
    value: float
    """The finite score that its tuner was told."""
    fold_scores: tuple[float, ...]
    intermediate_values: dict[int, float]
    failure: FitFailure | None
    charged_epochs: float
    """Its cost in the space's fidelity. A fraction of the folds costs that fraction."""
    seconds: float
    overhead_seconds: float
    """The tuner's own CPU time."""
    end_time: float
    """On the simulated clock."""
    budget_fraction: float
    """The fraction of the search's budget that was spent when it ended."""
    is_repeat: bool


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    seed: int
    trial_count: int
    """The budget. That of a multi-fidelity tuner is the epochs of this many random trials."""
    worker_count: int = 1
    refunds_pruning: bool = False
    """Whether a tuner that prunes also has a budget of epochs, and so gets more trials."""
    uses_racing: bool = False
    """Whether `Racing` prunes the trials of a tuner that has no pruner."""


def _start_at_once(search: "Search") -> Task[None]:
    yield from ()


class Search:
    def __init__(
        self, name: str, space: Space, objective: Objective, settings: SearchSettings
    ) -> None:
        self.name, self.space, self.objective, self._settings = name, space, objective, settings
        self.trials: list[TrialRecord] = []
        """In the order in which they ended."""
        self.traits = TunerTraits()
        self.stop_reason: StopReason | None = None
        self.has_trained = False
        """Whether it has gone beyond replaying cached trials."""
        self.replay_seconds = 0.0
        self._error_message = ""
        self._unassigned_overhead_seconds = 0.0
        self._spent = self._reserved = 0.0
        """The budget that ended trials used, and that running trials may use."""
        self._tried_keys: set[str] = set()
        self._latest_params: dict[str, Params] = {}
        """By configuration without its fidelity: how it was last evaluated."""

    @property
    def budget_fraction(self) -> float:
        if self.stop_reason not in (None, StopReason.TIME_LIMIT):
            return 1.0
        return self.trials[-1].budget_fraction if self.trials else 0.0

    @property
    def seconds(self) -> float:
        """The training time. A repeated or cached trial is charged in full."""
        return sum(trial.seconds for trial in self.trials)

    @property
    def complete_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.state == TrialState.COMPLETE]

    @property
    def best_trial(self) -> TrialRecord:
        return min(self.complete_trials, key=lambda trial: trial.inner_score)

    @property
    def tuner_error(self) -> str:
        """Why the tuner itself failed, or an empty string."""
        return self._error_message or ("" if self.trials else "it proposed no trial")

    @property
    def failure_reason(self) -> str:
        """Why the search has no best trial, or an empty string if it has one."""
        if self.tuner_error or self.complete_trials:
            return self.tuner_error
        failed = next((trial for trial in self.trials if trial.failure), None)
        if failed is None or failed.failure is None:
            return "every trial was pruned"
        return f"every trial {failed.state}, the first with: {failed.failure.message}"

    def run(
        self, tuner: TunerRunner, wait_for_turn: Callable[["Search"], Task[None]] = _start_at_once
    ) -> Task[None]:
        """Search until the budget is spent. `wait_for_turn` is called before each trial."""
        self._tuner, settings = tuner, self._settings
        try:
            self.traits = yield from self._call_tuner(
                "initialize",
                tuner.spec,
                self.space,
                settings.seed,
                settings.uses_racing,
                settings.refunds_pruning,
            )
            self.stop_reason = yield from self._run_trials(wait_for_turn)
        except TunerError as error:
            self.stop_reason, self._error_message = StopReason.FAILED, str(error)

    def truncate(self, budget_fraction: float) -> None:
        """Keep the first trial, and the others that ended within this fraction of the budget."""
        kept = self.trials[:1] + [
            t for t in self.trials[1:] if t.budget_fraction <= budget_fraction
        ]
        if not self._error_message and (not self.stop_reason or len(kept) < len(self.trials)):
            self.trials, self.stop_reason = kept, StopReason.TIME_LIMIT

    @property
    def _counts_epochs(self) -> bool:
        is_refunded = self._settings.refunds_pruning and self.traits.has_pruner
        return self.traits.multi_fidelity or is_refunded

    @property
    def _budget(self) -> float:
        return self._settings.trial_count * (self.space.mean_fidelity if self._counts_epochs else 1)

    def _get_cost(self, trial: RunningTrial) -> float:
        return trial.planned_epochs if self._counts_epochs else 1

    def _run_trials(self, wait_for_turn: Callable[["Search"], Task[None]]) -> Task[StopReason]:
        """Simulate the workers as discrete events, each the end of one step of a trial."""
        events: list[tuple[float, int, RunningTrial]] = []
        now, started_count, proposed = 0.0, 0, None
        while True:
            stop_reason = StopReason.BUDGET_SPENT
            while len(events) < self._settings.worker_count:
                available = self._budget - self._spent - self._reserved + 1e-9
                if proposed is None and available > 1e-6:
                    yield from wait_for_turn(self)
                    if (proposed := (yield from self._ask(started_count))) is None:
                        stop_reason = StopReason.SPACE_EXHAUSTED
                # A proposal that exceeds the budget waits, since pruning may free some.
                if proposed is None or (started_count and self._get_cost(proposed) > available):
                    break
                self._reserved += self._get_cost(proposed)
                proposed.start_time = now
                heapq.heappush(events, self._make_event(proposed))
                started_count, proposed = started_count + 1, None
            if not events:
                return stop_reason
            while True:
                now, _, trial = heapq.heappop(events)
                if state := (yield from self._take_step(trial)):
                    break
                heapq.heappush(events, self._make_event(trial))
            yield from self._end_trial(trial, state, now)

    def _make_event(self, trial: RunningTrial) -> tuple[float, int, RunningTrial]:
        return trial.compute_next_time(self.objective), trial.number, trial

    def _ask(self, number: int) -> Task[RunningTrial | None]:
        if (params := (yield from self._call_tuner("ask", number))) is None:
            return None
        params, epochs = self._resolve_promotion(params)
        unit = self.traits.step_unit
        step_count = {"epoch": epochs, "fold": self.objective.fold_count, None: 1}[unit]
        trial = RunningTrial(number, params, unit, step_count, epochs)
        trial.is_replay = not self.has_trained and self.objective.is_cached(params)
        trial.overhead_seconds, self._unassigned_overhead_seconds = (
            self._unassigned_overhead_seconds,
            0,
        )
        return trial

    def _take_step(self, trial: RunningTrial) -> Task[TrialState | None]:
        """Return the trial's final state, or None if it goes on."""
        if report := (yield from trial.advance(self.objective)):
            if (yield from self._call_tuner("report", trial.number, trial.step_count, *report)):
                return TrialState.PRUNED
            if trial.used_step_count < trial.step_count:
                return None
        if report or not trial.evaluation.failure:
            trial.evaluation = yield from self.objective.evaluate(trial.params)
        if (failure := trial.evaluation.failure) is None:
            return TrialState.COMPLETE
        if failure.kind == FailureKind.ABORTED:
            raise TunerError(failure.message)
        return TrialState.DIVERGED if failure.kind == FailureKind.DIVERGED else TrialState.FAILED

    def _end_trial(self, trial: RunningTrial, state: TrialState, now: float) -> Task[None]:
        evaluation, is_pruned = trial.evaluation, state == TrialState.PRUNED
        inner_score = evaluation.inner_score if state == TrialState.COMPLETE else np.nan
        worst_score = self.objective.worst_score
        value = yield from self._call_tuner("end", trial.number, state, inner_score, worst_score)
        cost = self._get_cost(trial)
        self._reserved -= cost
        self._spent += cost * (
            trial.used_fraction if self._counts_epochs and self.traits.has_pruner else 1
        )
        overhead_seconds = trial.overhead_seconds + self._unassigned_overhead_seconds
        key, self._unassigned_overhead_seconds = make_params_key(trial.params), 0.0
        self.trials.append(
            TrialRecord(
                number=trial.number,
                params=trial.params,
                state=state,
                inner_score=inner_score,
                value=value,
                fold_scores=evaluation.fold_scores[: trial.used_step_count if is_pruned else None],
                intermediate_values=trial.intermediate_values,
                failure=None if is_pruned else evaluation.failure,
                charged_epochs=trial.planned_epochs * trial.used_step_count / trial.step_count,
                seconds=trial.used_seconds if is_pruned else evaluation.seconds,
                overhead_seconds=overhead_seconds,
                end_time=now,
                budget_fraction=self._spent / self._budget,
                is_repeat=key in self._tried_keys,
            )
        )
        self._tried_keys.add(key)
        self.has_trained = not trial.is_replay
        self.replay_seconds += overhead_seconds if trial.is_replay else 0.0

    def _resolve_promotion(self, params: Params) -> tuple[Params, int]:
        """Return the configuration to evaluate and the epochs that it adds.

        A multi-fidelity tuner promotes a configuration by proposing it again with more epochs.
        """
        space, epochs = self.space, self.space.get_fidelity(params)
        if not self.traits.multi_fidelity or self.traits.step_unit == "epoch":
            return params, epochs
        key = make_params_key(params | {str(space.fidelity): None})
        earlier = self._latest_params.get(key)
        if earlier and (added_epochs := epochs - space.get_fidelity(earlier)) > 0:
            continuation = self.objective.make_continuation(earlier, params)
            params, epochs = (continuation, added_epochs) if continuation else (params, epochs)
        self._latest_params[key] = params
        return params, epochs

    def _call_tuner(self, method: str, *args: Any) -> Task[Any]:
        result, seconds = yield from self._tuner.call(id(self), method, *args)
        self._unassigned_overhead_seconds += seconds
        return result


def make_params_key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)
