"""Send an arena's searches to the workers, each with the evaluations that are known by then."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from itertools import product
from queue import SimpleQueue
from typing import Any

from bench.config.settings import Settings
from bench.execution.base import Executor
from bench.storage.arena import ArenaStore, Evaluations, ReferenceId, SearchId, TrialColumns
from bench.tuners.specs import TunerSpec
from bench.utils.seeds import derive_seed
from bench.workflows.arena.reference import make_reference_id
from bench.workflows.arena.search_job import SearchJob, evaluate_reference, run_search_job
from bench.workflows.arena.tasks import ArenaTask

TaskSplitKey = tuple[str, str]
"""A task's name and a split's. Searches with the same key share their evaluations."""

_JOBS_PER_WORKER = 2


class _ProgressEstimator:
    """Weights searches by their tuner's mean cost so far, which can differ fiftyfold."""

    def __init__(self, planned_counts: Counter[str]) -> None:
        self._planned_counts, self._completed_counts = planned_counts, Counter[str]()
        self._seconds: dict[str, float] = defaultdict(float)

    def add_search(self, tuner: str, trials: TrialColumns) -> float:
        """Return the fraction of the work that is done."""
        self._completed_counts[tuner] += 1
        self._seconds[tuner] += sum(trials["thinking_seconds"]) + sum(trials["seconds"])
        total = sum(
            self._seconds[name] / count * self._planned_counts[name]
            for name, count in self._completed_counts.items()
        )
        return sum(self._seconds.values()) / total if total else 0.0


class SearchScheduler:
    def __init__(
        self,
        tasks: Mapping[str, ArenaTask],
        seed_counts: Mapping[TunerSpec, int],
        settings: Settings,
        worker_count: int,
        store: ArenaStore,
    ) -> None:
        """With a `worker_count` above 1, each search also runs on one simulated worker."""
        self._tasks, self._store = tasks, store
        self.failures: dict[tuple[str, str], str] = {}
        """By task and tuner: why the tuner has no results there."""
        self.has_tuner_error = False
        self.trained_count = 0
        """The number of configurations that had to be evaluated."""
        self._jobs = list(self._create_jobs(seed_counts, settings, worker_count))
        self.reference_ids = [
            make_reference_id(*key, settings)
            for key in dict.fromkeys(_get_key(job.id) for job in self._jobs)
        ]
        self._queues: dict[TaskSplitKey, deque[SearchJob | ReferenceId]] = defaultdict(deque)
        for reference_id in self.reference_ids:
            if not store.has_final_result(reference_id):
                self._queues[_get_key(reference_id)].append(reference_id)
        for job in self._jobs:
            # Only a replay can tell whether a custom tuner has been edited.
            if job.tuner.cache_key is None or not store.has_final_result(job.id):
                self._queues[_get_key(job.id)].append(job)
        self._evaluations: dict[TaskSplitKey, Evaluations] = {}

    @property
    def is_complete(self) -> bool:
        return not self._queues

    @property
    def search_ids(self) -> list[SearchId]:
        """The searches that have results."""
        return [job.id for job in self._jobs if not self._has_failed(job)]

    def run_searches(self, executor: Executor, report_progress: Callable[[float], None]) -> None:
        jobs = [job for queue in self._queues.values() for job in queue]
        progress = _ProgressEstimator(Counter(j.id.tuner for j in jobs if isinstance(j, SearchJob)))
        completed: SimpleQueue[Future[Any]] = SimpleQueue()
        running: dict[Future[Any], SearchId | ReferenceId] = {}
        while self._queues or running:
            if self._queues and len(running) < _JOBS_PER_WORKER * max(executor.worker_count, 1):
                job = self._pop_job([*map(_get_key, running.values())])
                if isinstance(job, SearchJob) and self._has_failed(job):
                    continue
                job_id = job.id if isinstance(job, SearchJob) else job
                function: Any = run_search_job if isinstance(job, SearchJob) else evaluate_reference
                future = executor.submit(function, job, self._select_evaluations(job_id))
                running[future] = job_id
                future.add_done_callback(completed.put)
                continue
            future = completed.get()
            job_id, result = running.pop(future), future.result()
            self._record_evaluations(job_id, result.new_evaluations)
            if isinstance(job_id, ReferenceId):
                self._store.put_reference(job_id, result.values, has_exception=result.has_exception)
            elif result.failure_reason:
                reason = f"it failed with seed {job_id.number}: {result.failure_reason}"
                self.failures.setdefault((job_id.task, job_id.tuner), reason)
                self.has_tuner_error = True
            else:
                self._store.put_search(job_id, result.trials)
                report_progress(progress.add_search(job_id.tuner, result.trials))

    def _create_jobs(
        self, seed_counts: Mapping[TunerSpec, int], settings: Settings, worker_count: int
    ) -> Iterator[SearchJob]:
        for name, task in self._tasks.items():
            for tuner in seed_counts:
                if reason := tuner.get_incompatibility_reason(task.space):
                    self.failures[name, tuner.name] = reason
            numbers = range(max(seed_counts.values()))
            for number, tuner, workers in product(numbers, seed_counts, sorted({1, worker_count})):
                if number < seed_counts[tuner] and (name, tuner.name) not in self.failures:
                    search_id = SearchId(
                        task=name,
                        split=task.splits[number % len(task.splits)],
                        tuner=tuner.name,
                        tuner_key=tuner.cache_key,
                        number=number,
                        # Hashed, since KerasTuner's nearby seeds share a stream.
                        seed=derive_seed(
                            settings.seed, settings.tuner_seed, tuner.name, name, number
                        ),
                        trials=settings.trials,
                        workers=workers,
                    )
                    yield SearchJob(search_id, tuner)

    def _has_failed(self, job: SearchJob) -> bool:
        return (job.id.task, job.tuner.name) in self.failures

    def _pop_job(self, busy_keys: list[TaskSplitKey]) -> SearchJob | ReferenceId:
        """Prefer an idle split, since two concurrent searches may train the same network."""
        key = min(self._queues, key=busy_keys.count)
        job = self._queues[key].popleft()
        if not self._queues[key]:
            del self._queues[key]
        return job

    def _select_evaluations(self, job_id: SearchId | ReferenceId) -> Evaluations:
        # In a continuous space, a search can only meet the configurations of its own earlier runs.
        if not self._tasks[job_id.task].space.is_finite:
            return self._store.load_evaluations(*_get_key(job_id), job_id.seed)
        if (key := _get_key(job_id)) not in self._evaluations:
            self._evaluations[key] = self._store.load_evaluations(*key)
        return dict(self._evaluations[key])

    def _record_evaluations(self, job_id: SearchId | ReferenceId, evaluations: Evaluations) -> None:
        cache = self._evaluations.get(_get_key(job_id), {})
        self.trained_count += len(evaluations.keys() - cache.keys())
        cache |= evaluations
        self._store.put_evaluations(job_id, evaluations)


def _get_key(job_id: SearchId | ReferenceId) -> TaskSplitKey:
    return job_id.task, job_id.split
