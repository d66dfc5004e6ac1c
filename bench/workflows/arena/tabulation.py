"""Train every configuration of a finite space, and record its results after each epoch."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, cast

import joblib
import numpy as np

from bench.config import metrics
from bench.config.option_fields import make_options_dataclass
from bench.config.signatures import use_signature
from bench.config.source import Source, TableOptions
from bench.config.space import Params, Range, Space
from bench.errors import InputError
from bench.execution.base import Executor
from bench.execution.factory import open_executor
from bench.models.neural.compilation import load_engine
from bench.models.neural.learner import NetworkLearner
from bench.search.search import make_params_key
from bench.storage.database import Database, Entry
from bench.storage.directory import get_default_directory
from bench.storage.tabulation import (
    OBJECTIVES,
    TabulatedTaskInfo,
    Tabulation,
    TabulationInfo,
    list_grid_values,
    lock_tabulation_directory,
    write_tabulation,
)
from bench.utils.progress import Reporter
from bench.utils.seeds import hash_json
from bench.workflows.arena.benchmark import Benchmark
from bench.workflows.arena.loading import load_table_tasks
from bench.workflows.arena.options import TabulationOptions
from bench.workflows.arena.search_job import ArenaContext
from bench.workflows.arena.tasks import TableTask
from bench.workflows.command import format_command_line
from bench.workflows.planning import extract_settings
from bench.workflows.provenance import describe_machine, get_versions
from bench.workflows.sources import TableArgument, make_short_names, make_sources

_MAX_BYTES = 2**31
_MAX_CONFIGURATION_COUNT = 10**6
_CONFIGURATIONS_PER_JOB = 16
_JOBS_PER_WORKER = 4


class _Job(NamedTuple):
    task: str
    split: str
    configurations: list[Params]

    @property
    def key(self) -> str:
        return f"curves/{self.task}/{self.split}/{hash_json(self.configurations)[:16]}"


@make_options_dataclass(kw_only=False)
class _TabulationParameters(TabulationOptions, TableOptions):
    tables: TableArgument | Iterable[TableArgument]
    target: str | int | None = None


@use_signature(_TabulationParameters)
def tabulate(tables: TableArgument | Iterable[TableArgument], **options: Any) -> Benchmark:
    """Train every configuration of a finite space, and write a benchmark in Syne Tune's format.

    Repeating a call resumes the benchmark in the directory `out`.

    Args:
        tables: One or more tables as `run` accepts them, or the collections `"all"` and `"broad"`.
        target: The column to predict. A built-in dataset has a default.

    Returns:
        The finished benchmark.

    Raises:
        InputError: An option or a table is invalid, the space is not finite or too large, or `out`
            contains a different benchmark.
        RunError: The disk or the cluster failed.
    """
    return run_tabulation(make_sources(tables, options), TabulationOptions.from_arguments(options))


def run_tabulation(sources: Sequence[Source], options: TabulationOptions) -> Benchmark:
    reporter = Reporter(quiet=not options.progress)
    # Each repetition has at least one split, so there is one for every seed.
    settings = replace(extract_settings(options), repeats=options.seeds)
    tasks = {
        task.info.name: task
        for name, source in zip(make_short_names(sources), sources, strict=True)
        for task in load_table_tasks(name, source, options, settings, reporter)
    }
    _check_spaces(tasks, options.seeds)
    identities = {name: task.identity for name, task in tasks.items()}
    directory: Path = options.out or get_default_directory("benchmark", identities)
    grids = {name: _list_configurations(task.space) for name, task in tasks.items()}
    jobs = {
        (name, split): _create_jobs(name, split, grids[name][0])
        for name, task in tasks.items()
        for split in task.splits[: options.seeds]
    }
    with lock_tabulation_directory(directory, identities) as database:
        pending = [job for group in jobs.values() for job in group if job.key not in database]
        if pending:
            load_engine(reporter.log_compilation)
            context, worker_count = ArenaContext(tasks), options.jobs or joblib.cpu_count()
            with (
                open_executor(context, worker_count, options.scheduler) as executor,
                reporter.show_progress("tabulate") as report_progress,
            ):
                _run_jobs(pending, executor, database, report_progress)
        evaluations = np.empty(_get_shape(tasks, options.seeds), np.float32)
        for task_evaluations, (name, task) in zip(evaluations, tasks.items(), strict=True):
            for index, split in enumerate(task.splits[: options.seeds]):
                curves = [database.get(job.key).arrays["curves"] for job in jobs[name, split]]
                task_evaluations[:, index] = np.concatenate(curves)[grids[name][1]]
        info = TabulationInfo(
            tasks=tuple(_describe_task(task, options.seeds) for task in tasks.values()),
            command=format_command_line("tabulate", sources, options),
            versions=get_versions(),
            machine=describe_machine(),
        )
        write_tabulation(tabulation := Tabulation(info, evaluations), directory)
    return Benchmark(directory, tabulation)


def _get_shape(tasks: Mapping[str, TableTask], seed_count: int) -> tuple[int, ...]:
    space = next(iter(tasks.values())).space
    configuration_count = math.prod(map(len, list_grid_values(space).values()))
    epoch_count = space.get_bounds("epochs")[1]
    return len(tasks), configuration_count, seed_count, epoch_count, len(OBJECTIVES)


def _check_spaces(tasks: Mapping[str, TableTask], seed_count: int) -> None:
    if not tasks:
        raise InputError("A benchmark needs a table.", "tables")
    first_name, first_space = next((name, task.space) for name, task in tasks.items())

    def make_error(reason: str) -> InputError:
        return InputError(f"Cannot tabulate the space {first_space.name!r}: {reason}.", "space")

    for name, task in tasks.items():
        space = task.space
        for key, dimension in space.searched.items():
            if isinstance(dimension, Range) and not dimension.integer:
                raise make_error(f"{key} is a continuous range; list its values instead")
        if "restarts" in space.fixed | space.searched:
            raise make_error("it sets restarts, and a curve is that of one uninterrupted fit")
        if (list_grid_values(space), space.get_bounds("epochs")[1]) != (
            list_grid_values(first_space),
            first_space.get_bounds("epochs")[1],
        ):
            raise make_error(f"its values differ between the tables {first_name} and {name}")
    if not list_grid_values(first_space):
        raise make_error("it needs several values for a parameter other than epochs")
    shape = _get_shape(tasks, seed_count)
    byte_count = math.prod(shape) * np.dtype(np.float32).itemsize
    if shape[1] > _MAX_CONFIGURATION_COUNT or byte_count > _MAX_BYTES:
        raise make_error(
            f"its {shape[1]:,} configurations need {byte_count / 2**30:,.1f} GiB, and the limits "
            f"are {_MAX_CONFIGURATION_COUNT:,} and {_MAX_BYTES / 2**30:g} GiB"
        )


def _list_configurations(space: Space) -> tuple[list[Params], list[int]]:
    """Return the distinct configurations, and the index among them of each row of the grid.

    Rows that differ only in inactive parameters are one configuration.
    """
    grid, epochs = list_grid_values(space), space.get_bounds("epochs")[1]
    configurations, row_indices, index_by_key = list[Params](), [], dict[str, int]()
    for values in product(*grid.values()):
        params = space.complete(dict(zip(grid, values, strict=True))) | {"epochs": epochs}
        row_indices.append(index_by_key.setdefault(make_params_key(params), len(configurations)))
        if row_indices[-1] == len(configurations):
            configurations.append(params)
    return configurations, row_indices


def _create_jobs(task: str, split: str, configurations: list[Params]) -> list[_Job]:
    starts = range(0, len(configurations), _CONFIGURATIONS_PER_JOB)
    return [_Job(task, split, configurations[i : i + _CONFIGURATIONS_PER_JOB]) for i in starts]


def _run_jobs(
    jobs: Sequence[_Job],
    executor: Executor,
    database: Database,
    report_progress: Callable[[float], None],
) -> None:
    # A grid is ordered by size, so in that order the forecast would be far too low.
    queue: Iterator[_Job] = iter(sorted(jobs, key=lambda job: job.key.rpartition("/")[2]))
    running: dict[Future[np.ndarray], _Job] = {}
    completed: SimpleQueue[Future[np.ndarray]] = SimpleQueue()
    for completed_count in range(1, len(jobs) + 1):
        capacity = _JOBS_PER_WORKER * max(executor.worker_count, 1) - len(running)
        for job in islice(queue, max(capacity, 0)):
            running[future := executor.submit(_run_job, job)] = job
            future.add_done_callback(completed.put)
        future = completed.get()
        database.put({running.pop(future).key: Entry({}, {"curves": future.result()})})
        report_progress(completed_count / len(jobs))


def _run_job(context: ArenaContext, job: _Job) -> np.ndarray:
    """Return (configurations, epochs, `OBJECTIVES`) float32."""
    task, curves = cast(TableTask, context.tasks[job.task]), []
    with task.open_objective(job.split) as objective:
        for params in job.configurations:
            if context.cancelled.is_set():
                raise CancelledError
            errors, seconds_per_epoch = _record_errors(task, job.split, params)
            epochs = np.arange(params["epochs"]) + 1
            is_diverged = np.logical_or.accumulate(~np.isfinite(errors).all(axis=1))
            errors[is_diverged] = objective.worst_score
            simulated_ms = 1000 * objective.simulate_seconds(params, 1) * epochs / epochs[-1]
            columns = [errors, seconds_per_epoch * epochs, simulated_ms, is_diverged]
            curves.append(np.column_stack(columns))
    return np.array(curves, np.float32)


def _record_errors(task: TableTask, split_name: str, params: Params) -> tuple[np.ndarray, float]:
    """Return the (epochs, 2) validation and test errors, and the mean seconds of an epoch.

    As in a search, the first is the mean over the inner folds, and the second is the error of the
    mean prediction. Both are NaN once any fit has diverged.
    """
    workload, learner = task.workload, NetworkLearner.create_learner(params)
    split, epoch_count = workload.splits[split_name], params["epochs"]

    def compute_errors(rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        target, weights = workload.target[rows], workload.weights[rows]
        return metrics.compute_errors(workload.settings.metric, target, predictions, weights)

    prediction_folds = learner.get_prediction_folds(split)
    errors, test_sums = np.zeros((epoch_count, 2)), np.zeros((epoch_count, len(split.test)))
    valid_count, seconds_per_epoch = epoch_count, 0.0
    for fold in dict.fromkeys(split.inner_folds + prediction_folds):
        validation_rows = split.get_fold_indices(fold)[1]
        rows = np.append(
            validation_rows, split.test if fold in prediction_folds else split.test[:0]
        )
        predictions, seconds = learner.predict_by_epoch(workload, split, fold, rows)
        seconds_per_epoch += seconds / min(len(predictions) + 1, epoch_count)
        is_finite = np.logical_and.accumulate(np.isfinite(predictions).all(axis=1))
        valid_count = min(valid_count, int(is_finite.sum()))
        validation, test = np.hsplit(predictions[:valid_count], [len(validation_rows)])
        if fold in split.inner_folds:
            errors[:valid_count, 0] += compute_errors(validation_rows, validation)
        if fold in prediction_folds:
            test_sums[:valid_count] += test
    errors[:, 0] /= len(split.inner_folds)
    test_predictions = test_sums[:valid_count] / len(prediction_folds)
    errors[:valid_count, 1] = compute_errors(split.test, test_predictions)
    errors[valid_count:] = np.nan
    return errors, seconds_per_epoch


def _describe_task(task: TableTask, seed_count: int) -> TabulatedTaskInfo:
    worst_scores = {}
    for split in task.splits[:seed_count]:
        with task.open_objective(split) as objective:
            worst_scores[split] = objective.worst_score
    return TabulatedTaskInfo(
        info=task.info, identity=task.identity, space=task.space, worst_scores=worst_scores
    )
