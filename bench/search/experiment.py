"""Every method on every outer split, and one final search on all rows for the models."""

from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd

from bench.config.names import BLEND, ENSEMBLE, FINAL_SPLIT, LEAST_SQUARES
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.execution.tasks import Task, run_task, run_tasks, wait_for
from bench.models.base import Learner
from bench.models.base_learners import BASE_LEARNERS
from bench.models.baselines import BASELINES
from bench.models.model import Model
from bench.models.preprocessing import infer_target_bounds
from bench.models.workload import Workload
from bench.search.budget import BudgetScheduler
from bench.search.ensemble import (
    REPLICAS_PER_FOLD,
    EnsembleMembers,
    WeightedLearner,
    add_replicas,
    select_blend,
    select_ensemble,
)
from bench.search.evaluator import Evaluator
from bench.search.objective import CrossValidation
from bench.search.plan import FixedMethod, Plan
from bench.search.refit import Refitter
from bench.search.search import Search, SearchSettings, TrialRecord
from bench.search.trial_table import tabulate_trials
from bench.search.tuner_runner import create_tuner_runner
from bench.storage.fits import Evaluation
from bench.storage.results import TRIAL_COLUMNS
from bench.tuners.trial import TrialState
from bench.utils.seeds import derive_seed

# On the progress bar, a fit that needs no search counts as this fraction of a search.
_FIXED_TASK_WEIGHT = 0.02
# Racing can leave a single search with so few complete trials that its ensemble gains little.
# The best pruned trials are then completed, up to this many candidates.
_MIN_CANDIDATE_COUNT = 6
_FULL_FIT: tuple[int, ...] = (FULL_TRAINING_SET,)


def list_fixed_methods(plan: Plan, workload: Workload) -> dict[str, FixedMethod]:
    """Return the applicable baselines and the plan's other methods without a search, by name."""
    return {
        name: FixedMethod("baseline", b.learner, b.description, b.replica_count)
        for name, b in BASELINES.items()
        if b.is_applicable(workload)
    } | plan.fixed


def list_base_learners(plan: Plan, workload: Workload) -> list[Learner]:
    """Return the blend's candidates that need no search."""
    if not (plan.has_blend and plan.searched):
        return []
    custom = [method.learner for method in plan.fixed.values() if method.kind == "model"]
    return [*(learner for learner in BASE_LEARNERS if learner.is_applicable(workload)), *custom]


class Experiment:
    """After `run_searches`, each method's members on a split give its predictions or its model."""

    def __init__(self, evaluator: Evaluator, plan: Plan) -> None:
        self.evaluator, self.plan = evaluator, plan
        workload = evaluator.workload
        self.final_split = workload.splits[FINAL_SPLIT]
        self.outer_splits = [s for s in workload.splits.values() if s is not self.final_split]
        self.fixed = list_fixed_methods(plan, workload)
        self.searches = {
            (name, split.name): self._create_search(name, split)
            for name in plan.searched
            for split in workload.splits.values()
        }
        """By method name and split name."""
        self.failures: dict[str, str] = {}
        """The reason why each method without a score has none."""
        self.budget_fraction = 1.0
        self.replica_count = REPLICAS_PER_FOLD * len(self.final_split.inner_folds)
        """The replicas of each ensemble in all; each member has one at least. With 0, the fits of
        the inner folds predict instead."""
        self.refitter = Refitter(evaluator.executor, self.final_split)
        self.base_learners = list_base_learners(plan, workload)
        # These are by fit key and split name.
        self._completion_seconds: dict[tuple[str, str], float] = {}
        self._full_fits: dict[tuple[str, str], Evaluation] = {}
        self._base_evaluations: dict[tuple[str, str], Evaluation] = {}
        self._ensembles: dict[tuple[str, str], EnsembleMembers] = {}

    @property
    def search_names(self) -> list[str]:
        """The searched methods that have not failed."""
        return [name for name in self.plan.searched if name not in self.failures]

    @property
    def ensemble_names(self) -> list[str]:
        """The methods of kind `ensemble`."""
        names = [ENSEMBLE] if self._ensemble_search_names else []
        return [*names, BLEND] if self.plan.has_blend and self.search_names else names

    @property
    def _ensemble_search_names(self) -> list[str]:
        return [name for name in self.search_names if not self.plan.searched[name].model_name]

    def run_searches(
        self,
        deadline: float | None = None,
        report_progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """Run the searches until `deadline`, and all fits that need no search to their end."""
        splits, workload = self.evaluator.workload.splits, self.evaluator.workload
        fixed_tasks = [
            self._evaluate_fixed(name, learner, split)
            for name in self.fixed
            for split in self.outer_splits
            for learner in self._list_fixed_learners(name)
        ]
        fixed_tasks += [
            self._evaluate_base_learner(learner, split)
            for learner in self.base_learners
            for split in splits.values()
        ]
        if self.outer_splits:  # Otherwise no fixed method is scored or stored.
            fixed_tasks += [self._fit_fixed_model(name) for name in self.fixed]
        completed: list[Task[None]] = []

        def count_completion(task: Task[None]) -> Task[None]:
            yield from task
            completed.append(task)

        def should_stop() -> bool:
            progress = sum(search.budget_fraction for search in runners)
            progress += _FIXED_TASK_WEIGHT * len(completed)
            report_progress(progress / (len(runners) + _FIXED_TASK_WEIGHT * len(fixed_tasks)))
            scheduler.poll()
            return len(completed) == len(fixed_tasks) and scheduler.is_expired()

        with ExitStack() as stack:
            tuners = {
                spec: stack.enter_context(closing(create_tuner_runner(spec, workload, deadline)))
                for spec in dict.fromkeys(method.tuner for method in self.plan.searched.values())
            }
            runners = {s: tuners[self.plan.searched[s.name].tuner] for s in self.searches.values()}
            scheduler = BudgetScheduler(runners, deadline, self.evaluator.executor)
            search_tasks = [s.run(tuner, scheduler.wait_for_turn) for s, tuner in runners.items()]
            run_tasks([*map(count_completion, fixed_tasks), *search_tasks], should_stop)
        self.evaluator.cancel_pending()
        self.budget_fraction = scheduler.budget_fraction
        for (name, split_name), search in self.searches.items():
            search.truncate(self.budget_fraction)
            if reason := search.failure_reason:
                self.failures.setdefault(name, f"{reason}, {splits[split_name].location}")

    def get_members(self, name: str, split: Split) -> EnsembleMembers:
        """Return an ensemble's members, a search's best trial or a fixed method's learner."""
        if name in self.fixed:
            member, count = (
                WeightedLearner(self.fixed[name].learner),
                self.fixed[name].replica_count,
            )
            return [add_replicas(member, count) if count else member]
        if name in self.plan.searched:
            best = self._create_candidate(name, self.searches[name, split.name].best_trial)
            needs_refit = split.has_inner_sample and self.replica_count
            return [add_replicas(best, 1) if needs_refit else best]
        members = self._get_selection(name, split)
        if not self.replica_count:
            return members
        # The blend reuses the ensemble's replicas.
        ensemble = self._get_selection(ENSEMBLE, split) if self._ensemble_search_names else []
        weights = {member.learner.key: member.weight for member in [*members, *ensemble]}
        return [
            add_replicas(m, max(1, round(weights[m.learner.key] * self.replica_count)))
            for m in members
        ]

    def evaluate_replicas(self) -> None:
        """Fit the replicas of every search and ensemble on every outer split, concurrently."""
        run_tasks(
            self._fit_full_training_set(replica, split)
            for split in self.outer_splits
            for replica in self._list_replicas(split)
        )

    def estimate_replica_seconds(self) -> float:
        """Estimate the CPU time of the replicas of all searches and ensembles, on all splits."""
        workload = self.evaluator.workload
        return sum(
            replica.estimate_seconds(workload, len(split.train))
            for split in workload.splits.values()
            for replica in self._list_replicas(split)
            if (replica.fit_key, split.name) not in self._full_fits
        )

    def predict_test_rows(self, name: str, split: Split) -> np.ndarray:
        """Return a method's predictions on an outer split, after `evaluate_replicas`."""
        evaluator, members, parts = self.evaluator, self.get_members(name, split), []
        for member in members:
            replicas = [r for r in member.replicas if not self._get_full_fit(r, split).failure]
            fits = [(replica, _FULL_FIT) for replica in replicas]
            for learner, folds in fits or [(member.learner, member.get_folds(split))]:
                weight = member.weight / max(len(fits), 1)
                parts.append(weight * evaluator.get_test_predictions(split, learner, folds))
        predicted, workload = np.sum(parts, axis=0), evaluator.workload
        is_custom = name not in self.ensemble_names and not members[0].learner.is_storable
        if is_custom or name == LEAST_SQUARES:
            return predicted
        # Rounding, or a custom model in the blend, may exceed the bounds.
        bounds = infer_target_bounds(workload.target[split.train])
        trend = workload.get_trend(split.train)
        return predicted.clip(*trend.extend_bounds(bounds, workload.data, split.test))

    def get_training_seconds(self, name: str, split: Split) -> float:
        """Return a method's training time on an outer split, its searches included."""
        if name in self.fixed:
            learners = self._list_fixed_learners(name)
            return sum(self._get_full_fit(learner, split).seconds for learner in learners)
        names = {ENSEMBLE: self._ensemble_search_names, BLEND: self.search_names}.get(name, [name])
        members = self.get_members(name, split)
        evaluations = [self._get_full_fit(r, split) for member in members for r in member.replicas]
        if name == BLEND:
            evaluations += [self._base_evaluations[b.key, split.name] for b in self.base_learners]
        search_seconds = sum(self.searches[search, split.name].seconds for search in names)
        if name in self.ensemble_names:
            completions = self._completion_seconds.items()
            search_seconds += sum(seconds for (_, key), seconds in completions if key == split.name)
        return search_seconds + sum(evaluation.seconds for evaluation in evaluations)

    def fit_model(self, name: str) -> Model:
        """Return a method's model from all rows, as it is stored, or raise `FitError`."""
        return self.refitter.fit_model(self.get_members(name, self.final_split), only_storable=True)

    def tabulate_trials(self) -> pd.DataFrame:
        """Return the table of `Results.trials`."""
        tables = [
            tabulate_trials(search).assign(tuner=name, split=split_name)
            for (name, split_name), search in self.searches.items()
            if search.trials
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        return table.reindex(columns=TRIAL_COLUMNS)

    def _create_search(self, name: str, split: Split) -> Search:
        settings, method = self.plan.settings, self.plan.searched[name]
        search_count = len(self.plan.searched) * len(self.evaluator.workload.splits)
        lookahead = max(0, self.evaluator.executor.worker_count // search_count - 1)
        objective = CrossValidation(self.evaluator, split, method.family, method.space, lookahead)
        search_settings = SearchSettings(
            seed=derive_seed(settings.seed, settings.tuner_seed, name, split.name),
            trial_count=settings.trials,
            uses_racing=method.space.racing,
        )
        return Search(name, method.space, objective, search_settings)

    def _create_candidate(self, name: str, trial: TrialRecord) -> WeightedLearner:
        learner = self.plan.searched[name].family.create_learner(trial.params)
        return WeightedLearner(learner, trial.inner_score)

    def _list_replicas(self, split: Split) -> list[Learner]:
        names = self.search_names + self.ensemble_names
        members = [member for name in names for member in self.get_members(name, split)]
        return list({r.fit_key: r for member in members for r in member.replicas}.values())

    def _list_fixed_learners(self, name: str) -> tuple[Learner, ...]:
        (member,) = self.get_members(name, self.final_split)
        return member.replicas or (member.learner,)

    def _get_selection(self, name: str, split: Split) -> EnsembleMembers:
        if (name, split.name) not in self._ensembles:
            self._ensembles[name, split.name] = run_task(self._select_members(name, split))
        return self._ensembles[name, split.name]

    def _get_full_fit(self, learner: Learner, split: Split) -> Evaluation:
        return self._full_fits[learner.fit_key, split.name]

    def _fit_full_training_set(self, learner: Learner, split: Split) -> Task[Evaluation]:
        evaluation = yield from self.evaluator.evaluate(split, learner, _FULL_FIT)
        self._full_fits[learner.fit_key, split.name] = evaluation
        return evaluation

    def _evaluate_fixed(self, name: str, learner: Learner, split: Split) -> Task[None]:
        evaluation = yield from self._fit_full_training_set(learner, split)
        if evaluation.failure:
            self.failures.setdefault(name, evaluation.failure.message)

    def _fit_fixed_model(self, name: str) -> Task[None]:
        """Do the fits of `fit_model` early, so that a time limit need not reserve time for them."""
        yield from wait_for(self.evaluator.get_prerequisite(self.fixed[name].learner.name))
        members = self.get_members(name, self.final_split)
        (futures,) = self.refitter.submit_members(members, only_storable=True)
        yield from futures

    def _evaluate_base_learner(self, learner: Learner, split: Split) -> Task[None]:
        evaluation = yield from self.evaluator.cross_validate(split, learner)
        self._base_evaluations[learner.key, split.name] = evaluation

    def _list_candidates(self, split: Split) -> Task[EnsembleMembers]:
        """Return the distinct networks that the ensemble selects from."""
        complete, pruned = {}, []
        for name in self._ensemble_search_names:
            is_raced = self.plan.searched[name].space.racing and self.budget_fraction == 1
            for trial in self.searches[name, split.name].trials:
                if trial.state == TrialState.COMPLETE:
                    candidate = self._create_candidate(name, trial)
                    complete[candidate.learner.key] = candidate
                elif is_raced and trial.state == TrialState.PRUNED:
                    pruned.append((trial.value, self._create_candidate(name, trial).learner))
        for _, learner in sorted(pruned, key=lambda pair: (pair[0], pair[1].key)):
            if len(complete) < _MIN_CANDIDATE_COUNT and learner.key not in complete:
                evaluation = yield from self.evaluator.cross_validate(split, learner)
                self._completion_seconds[learner.key, split.name] = evaluation.seconds
                if not evaluation.failure:
                    complete[learner.key] = WeightedLearner(learner, evaluation.inner_score)
        # Sorted, so that ties do not depend on the order in which the tuners were named.
        return [complete[key] for key in sorted(complete)]

    def _select_members(self, name: str, split: Split) -> Task[EnsembleMembers]:
        trials = yield from self._list_candidates(split)
        if name == ENSEMBLE:
            return (yield from select_ensemble(self.evaluator, split, trials))
        others = {}
        for learner in self.base_learners:
            evaluation = self._base_evaluations[learner.key, split.name]
            if not evaluation.failure and learner.name not in self.failures:
                others[learner.key] = WeightedLearner(learner, evaluation.inner_score)
        for search_name in self.search_names:
            if self.plan.searched[search_name].model_name:
                (best,) = self.get_members(search_name, split)
                others[best.learner.key] = best
        ensemble = self._get_selection(ENSEMBLE, split) if trials else []
        candidates = [*others.values()]
        return (yield from select_blend(self.evaluator, split, ensemble, candidates, len(trials)))
