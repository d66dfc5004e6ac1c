"""Run one table, or several as a suite, through their pipelines."""

import time
from collections.abc import Iterable, Mapping, Sequence

from bench.config.source import Source
from bench.errors import InputError
from bench.report.outputs import write_suite
from bench.storage.directory import get_default_directory, lock_run_directory, lock_suite_directory
from bench.workflows.nested_cv.pipeline import Pipeline
from bench.workflows.options import RunOptions
from bench.workflows.results import Run, Suite
from bench.workflows.sources import make_short_names
from bench.workflows.startup import preload_keras


def run_one(source: Source, options: RunOptions, start_time: float | None = None) -> Run:
    """The time limit counts from `start_time`, on the clock of `time.monotonic`, or from now."""
    start_time = start_time or time.monotonic()
    preload_keras(options)
    pipeline = Pipeline(source, options)
    directory = options.out or get_default_directory(pipeline.table.info.name, pipeline.identity)
    with lock_run_directory(directory, pipeline.identity) as store:
        analysis = pipeline.run(store, _compute_deadline(options, start_time, table_count=1))
    _raise_deferred_errors([pipeline], {})
    return Run(directory, analysis, pipeline.plan.models)


def run_suite(
    sources: Sequence[Source], options: RunOptions, start_time: float | None = None
) -> Suite:
    if not sources:
        raise InputError("A suite needs at least one table.")
    start_time, names = start_time or time.monotonic(), make_short_names(sources)
    preload_keras(options)
    pipelines: dict[str, Pipeline] = {}
    missing: dict[str, str] = {}
    for name, source in zip(names, sources, strict=True):
        try:
            pipelines[name] = Pipeline(source, options)
        except InputError as error:
            missing[name] = str(error)
    if not pipelines:
        raise InputError("\n".join(dict.fromkeys(missing.values())))

    identities = {name: pipeline.identity for name, pipeline in pipelines.items()}
    directory = options.out or get_default_directory("suite", identities)
    runs: dict[str, Run] = {}
    with lock_suite_directory(directory, dict.fromkeys(names, "") | missing, identities) as stores:
        for name, pipeline in pipelines.items():
            deadline = _compute_deadline(options, start_time, len(pipelines) - len(runs))
            analysis = pipeline.run(stores[name], deadline)
            runs[name] = Run(directory / name, analysis, pipeline.plan.models)
    suite = Suite(directory, runs, missing)
    write_suite(suite.analyses, missing, directory)
    _raise_deferred_errors(pipelines.values(), missing)
    return suite


def _compute_deadline(options: RunOptions, start_time: float, table_count: int) -> float | None:
    """Give each of the `table_count` remaining tables an equal part of the remaining time."""
    if options.time_limit is None:
        return None
    now = time.monotonic()
    return now + (start_time + options.time_limit - now) / table_count


def _raise_deferred_errors(pipelines: Iterable[Pipeline], missing: Mapping[str, str]) -> None:
    """Raise last, so that an error prevents no report and no other table's run."""
    if errors := [pipeline.deferred_error for pipeline in pipelines if pipeline.deferred_error]:
        messages = [*map(str, errors), *(f"{n} could not be run. {e}" for n, e in missing.items())]
        raise type(errors[0])("\n".join(messages)) from errors[0].__cause__
