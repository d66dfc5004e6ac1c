"""One whole search as a worker's call, since tuners hold the GIL and trials are short."""

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from bench.config.space import Params
from bench.execution.tasks import Task, run_task
from bench.models.base import FailureKind
from bench.search.objective import Objective
from bench.search.search import Search, SearchSettings, make_params_key
from bench.search.trial_table import tabulate_trials
from bench.search.tuner_runner import TunerRunner
from bench.storage.arena import (
    CachedEvaluation,
    Evaluations,
    ReferenceId,
    SearchId,
    TrialColumns,
    encode_trials,
)
from bench.storage.fits import Evaluation
from bench.tuners.specs import TunerSpec
from bench.workflows.arena.reference import sample_configurations
from bench.workflows.arena.tasks import ArenaTask


class ArenaContext:
    """The `WorkerContext` of an arena."""

    def __init__(self, tasks: Mapping[str, ArenaTask]) -> None:
        self.tasks, self.cancelled = tasks, Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return ArenaContext, (self.tasks,)


@dataclass(frozen=True)
class SearchJob:
    id: SearchId
    tuner: TunerSpec


@dataclass(frozen=True)
class SearchResult:
    trials: TrialColumns
    new_evaluations: Evaluations
    failure_reason: str
    """Why the tuner failed, or an empty string."""


@dataclass(frozen=True)
class ReferenceResult:
    values: np.ndarray
    """A row per configuration, with `REFERENCE_COLUMNS`."""
    new_evaluations: Evaluations
    has_exception: bool = False


class _CachedObjective:
    """Evaluates a configuration only as far as no earlier search has."""

    def __init__(self, objective: Objective, cached: Evaluations, cancelled: Event) -> None:
        self._objective, self._cached, self._cancelled = objective, cached, cancelled
        self.worst_score, self.fold_count = objective.worst_score, objective.fold_count
        self.new_evaluations: Evaluations = {}

    def get_storable_evaluations(self) -> Evaluations:
        """Return the new evaluations, except those with an exception, which may not recur."""
        return {
            key: cached
            for key, cached in self.new_evaluations.items()
            if (failure := cached.evaluation.failure) is None
            or failure.kind == FailureKind.DIVERGED
        }

    def is_cached(self, params: Params) -> bool:
        return False  # Only a time limit needs to know.

    def make_continuation(self, earlier: Params, later: Params) -> Params | None:
        return self._objective.make_continuation(earlier, later)

    def simulate_seconds(self, params: Params, fraction: float) -> float:
        return self._objective.simulate_seconds(params, fraction)

    def evaluate(self, params: Params) -> Task[Evaluation]:
        key = make_params_key(params)
        cached = self._look_up(key)
        if cached and (cached.evaluation.failure or cached.test_score is not None):
            return cached.evaluation
        evaluation = yield from self._objective.evaluate(params)
        test_score = None if evaluation.failure else self._objective.compute_test_score(params)
        self.new_evaluations[key] = CachedEvaluation(evaluation, test_score)
        return evaluation

    def evaluate_folds(self, params: Params, count: int) -> Task[Evaluation]:
        task = partial(self._objective.evaluate_folds, params, count)
        return self._evaluate_steps(make_params_key(params), "fold_scores", count, task)

    def evaluate_epochs(self, params: Params, count: int) -> Task[Evaluation]:
        task = partial(self._objective.evaluate_epochs, params, count)
        return self._evaluate_steps(f"{make_params_key(params)} curve", "epoch_scores", count, task)

    def compute_test_score(self, params: Params) -> float:
        cached = self._look_up(make_params_key(params))
        assert cached and cached.test_score is not None
        return cached.test_score

    def _evaluate_steps(
        self, key: str, field: str, count: int, evaluate: Callable[[], Task[Evaluation]]
    ) -> Task[Evaluation]:
        if cached := self._look_up(key):
            evaluation = cached.evaluation
            if evaluation.failure or len(getattr(evaluation, field)) >= count:
                return evaluation
        self.new_evaluations[key] = CachedEvaluation((yield from evaluate()), None)
        return self.new_evaluations[key].evaluation

    def _look_up(self, key: str) -> CachedEvaluation | None:
        if self._cancelled.is_set():
            raise CancelledError
        return self.new_evaluations.get(key) or self._cached.get(key)


def run_search_job(context: ArenaContext, job: SearchJob, cached: Evaluations) -> SearchResult:
    task, search_id = context.tasks[job.id.task], job.id
    settings = SearchSettings(
        seed=search_id.seed,
        trial_count=search_id.trials,
        worker_count=search_id.workers,
        refunds_pruning=True,
    )
    with task.open_objective(search_id.split) as uncached:
        objective = _CachedObjective(uncached, cached, context.cancelled)
        search = Search(job.tuner.name, task.space, objective, settings)
        run_task(search.run(TunerRunner(job.tuner)))
        trials = {} if search.tuner_error else encode_trials(tabulate_trials(search))
    evaluations = objective.get_storable_evaluations() if task.needs_training else {}
    return SearchResult(trials, evaluations, search.tuner_error)


def evaluate_reference(
    context: ArenaContext, reference_id: ReferenceId, cached: Evaluations
) -> ReferenceResult:
    task, rows = context.tasks[reference_id.task], []
    if (values := task.get_all_results(reference_id.split)) is not None:
        return ReferenceResult(values, {})
    with task.open_objective(reference_id.split) as uncached:
        objective = _CachedObjective(uncached, cached, context.cancelled)
        for params in sample_configurations(task.space, reference_id.size, reference_id.seed):
            evaluation = run_task(objective.evaluate(params))
            test_score = np.nan if evaluation.failure else objective.compute_test_score(params)
            simulated_seconds = objective.simulate_seconds(params, 1)
            rows.append((evaluation.inner_score, test_score, evaluation.seconds, simulated_seconds))
    evaluations = objective.get_storable_evaluations()
    has_exception = len(evaluations) < len(objective.new_evaluations)
    return ReferenceResult(
        np.array(rows), evaluations if task.needs_training else {}, has_exception
    )
