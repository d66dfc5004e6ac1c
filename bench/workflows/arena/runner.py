"""An arena from end to end: tables, tasks, searches, store, report."""

import time
from collections.abc import Iterable, Sequence

import joblib

from bench.analysis.arena import ArenaAnalysis
from bench.config.settings import ARENA_TUNERS
from bench.config.source import Source
from bench.errors import InputError, RunError, format_option
from bench.execution.factory import open_executor
from bench.models.neural.compilation import load_engine
from bench.report.arena import list_failure_messages, write_arena
from bench.storage.arena import ArenaIndex, ArenaInfo, lock_arena_directory
from bench.storage.directory import get_default_directory
from bench.tuners.specs import TunerSpec, parse_tuners
from bench.utils.formatting import format_list
from bench.utils.keras_import import check_backend
from bench.utils.progress import Reporter
from bench.workflows.arena.loading import load_tasks, resolve_settings
from bench.workflows.arena.options import ArenaOptions
from bench.workflows.arena.result import Arena
from bench.workflows.arena.scheduler import SearchScheduler
from bench.workflows.arena.search_job import ArenaContext
from bench.workflows.arena.tasks import ArenaTask
from bench.workflows.command import format_command_line
from bench.workflows.provenance import describe_machine, get_versions

_MAX_SERIAL_REPLAY_COUNT = 200


def run_arena(sources: Sequence[Source], options: ArenaOptions) -> Arena:
    start_time, reporter = time.monotonic(), Reporter(quiet=not options.progress)
    seed_counts = _get_seed_counts(options)
    tasks, missing = load_tasks(sources, options, reporter)
    settings = resolve_settings(sources, [*tasks.values()], options)
    identities = {name: task.identity for name, task in tasks.items()}
    directory = options.out or get_default_directory("arena", identities)
    if options.tuners is not None:
        _check_tuners(list(seed_counts), tasks)

    with lock_arena_directory(directory, identities) as store:
        scheduler = SearchScheduler(tasks, seed_counts, settings, options.workers or 1, store)
        if not scheduler.is_complete:
            if any(task.needs_training for task in tasks.values()):
                load_engine(reporter.log_compilation)
            context = ArenaContext(tasks)
            jobs = options.jobs or _choose_job_count(tasks.values(), len(scheduler.search_ids))
            with (
                open_executor(context, jobs, options.scheduler, holds_gil=True) as executor,
                reporter.show_progress("arena") as report_progress,
            ):
                scheduler.run_searches(executor, report_progress)
        failures = _describe_failures(scheduler.failures)
        if not scheduler.search_ids:
            raise InputError(" ".join(failures))
        info = ArenaInfo(
            settings=settings,
            tasks=tuple(task.info for task in tasks.values()),
            tuners=tuple(tuner.name for tuner in seed_counts),
            space=format_list(list(dict.fromkeys(task.space.name for task in tasks.values()))),
            missing=missing,
            failures=tuple(failures),
            trained=scheduler.trained_count,
            seconds=time.monotonic() - start_time,
            command=format_command_line("arena", sources, options),
            versions=get_versions(),
            machine=describe_machine(),
            workers=options.workers,
        )
        store.put_index(ArenaIndex(info, scheduler.search_ids, scheduler.reference_ids))
        analysis = ArenaAnalysis(store.load_results())
        write_arena(analysis, directory)
    if (trials := analysis.results.trials)["state"].isin(["diverged", "failed"]).all():
        raise InputError(f"Every trial failed, the first with: {trials['cause'].iloc[0]}.")
    # A default tuner that cannot search a task is skipped, which is no failure.
    has_failure = scheduler.has_tuner_error or (failures and options.tuners is not None)
    if options.strict and (has_failure or missing):
        raise RunError(
            f"{' '.join(list_failure_messages(analysis))} The other results are in '{directory}'."
        )
    return Arena(directory, analysis)


def _get_seed_counts(options: ArenaOptions) -> dict[TunerSpec, int]:
    tuners = parse_tuners(ARENA_TUNERS if options.tuners is None else options.tuners)
    if not tuners:
        raise InputError("No tuner is named.", "tuners")
    option = format_option("tuners")
    check_backend([f"the tuner {t.name} (see {option})" for t in tuners if t.needs_keras])
    slow_seed_count = options.slow_seeds or options.seeds
    return {tuner: slow_seed_count if tuner.is_slow else options.seeds for tuner in tuners}


def _choose_job_count(tasks: Iterable[ArenaTask], search_count: int) -> int:
    """Use every core, except for a replay that takes less time than starting processes."""
    is_short = search_count <= _MAX_SERIAL_REPLAY_COUNT and not any(t.needs_training for t in tasks)
    return 1 if is_short else joblib.cpu_count()


def _check_tuners(tuners: list[TunerSpec], tasks: dict[str, ArenaTask]) -> None:
    """A tuner skips a task that it cannot search, but one that was named must have some task."""
    spaces = [task.space for task in tasks.values()]
    for tuner in tuners:
        if all(tuner.get_incompatibility_reason(space) for space in spaces):
            tuner.check_space(spaces[0])
        tuner.check_arguments(min(spaces, key=lambda s: bool(tuner.get_incompatibility_reason(s))))


def _describe_failures(failures: dict[tuple[str, str], str]) -> list[str]:
    task_names: dict[tuple[str, str], list[str]] = {}
    for (task, tuner), reason in failures.items():
        task_names.setdefault((tuner, reason), []).append(task)
    return [
        f"{tuner} has no results on {format_list(names)}: {reason}."
        for (tuner, reason), names in task_names.items()
    ]
