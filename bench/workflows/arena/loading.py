"""Create tasks from the tables, tabulated benchmarks and collections that a user specifies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.config.settings import Settings
from bench.config.source import Source
from bench.data.loader import load_table
from bench.errors import InputError, format_option
from bench.io.datasets import load_builtin_datasets
from bench.models.custom.parsing import prepare_models
from bench.models.neural.spaces import load_space
from bench.storage.identity import Identity
from bench.storage.tabulation import read_tabulation
from bench.utils.formatting import format_count
from bench.utils.progress import Reporter
from bench.workflows.arena.fcnet import FCNET, create_fcnet_tasks
from bench.workflows.arena.options import ArenaOptions, TaskOptions
from bench.workflows.arena.replay import create_replay_tasks
from bench.workflows.arena.tasks import ArenaTask, TableTask, sample_rows
from bench.workflows.planning import extract_settings
from bench.workflows.sources import make_short_names

# A tabulated benchmark has its own values for these options.
_TABULATED_OPTIONS = ("space", "models", "metric", "folds", "outer_folds", "rows")


def load_tasks(
    sources: Sequence[Source], options: ArenaOptions, reporter: Reporter
) -> tuple[dict[str, ArenaTask], dict[str, str]]:
    """Return the tasks by name, and the error of each source that could not be loaded."""
    tasks: dict[str, ArenaTask] = {}
    missing: dict[str, str] = {}
    load_space(options.space, 0)  # An error in it concerns no single table.
    for name, source in zip(make_short_names(sources), sources, strict=True):
        source_tasks: Sequence[ArenaTask]
        try:
            if source.dataset == FCNET:
                source_tasks = create_fcnet_tasks(options.outer_folds, options.seed)
            elif directory := _get_benchmark_directory(source):
                source_tasks = create_replay_tasks(read_tabulation(directory))
            else:
                settings = extract_settings(options)
                source_tasks = load_table_tasks(name, source, options, settings, reporter)
        except InputError as error:
            missing[name] = str(error)
            continue
        for task in source_tasks:
            while task.info.name in tasks:  # A benchmark's tasks have their tables' names.
                task.info = task.info.model_copy(update={"name": f"{task.info.name}/{name}"})
            tasks[task.info.name] = task
    if not tasks:
        raise InputError("\n".join(dict.fromkeys(missing.values())) or "An arena needs a table.")
    return tasks, missing


def load_table_tasks(
    name: str, source: Source, options: TaskOptions, settings: Settings, reporter: Reporter
) -> list[TableTask]:
    """Return a task for each custom model or, without any, one for the networks."""
    full_table = load_table(source)
    table, tasks = sample_rows(full_table, options.rows, options.seed), []
    table, models = prepare_models(options.models, table, source, options.metric)
    for model in models:
        if model.space is None:
            message = f"The model {model.name} has no space to search: use bench.Tunable."
            raise InputError(message, "models")
        tasks.append(TableTask(f"{name}/{model.name}", table, model.space, settings, model))
    # A small sample may be too little to recognize a table that the portfolio was learned on.
    space = load_space(options.space, table.training_row_count, full_table)
    tasks = tasks or [TableTask(name, table, space, settings)]
    features = format_count(table.features.shape[1], "feature")
    reporter.log(f"{name}: {table.row_count:,} rows, {features}, target {table.info.target}")
    for note in table.info.notes:
        reporter.log(f"  {note}")
    return tasks


def resolve_settings(
    sources: Sequence[Source], tasks: Sequence[ArenaTask], options: ArenaOptions
) -> Settings:
    """Return the settings to report. If every source is a benchmark, its own values apply."""
    settings = extract_settings(options)
    if not all(map(_get_benchmark_directory, sources)):
        return settings
    stored: Identity = tasks[0].identity | {"space": tasks[0].space.name}
    defaults = ArenaOptions()
    for name in _TABULATED_OPTIONS:
        value = getattr(options, name)
        if value not in (getattr(defaults, name), stored.get(name)):
            raise InputError(
                f"{format_option(name)} cannot change a tabulated benchmark. Omit it, or tabulate "
                "again with it.",
                name,
            )
    return replace(settings, **{name: stored[name] for name in ("metric", "folds", "outer_folds")})


def _get_benchmark_directory(source: Source) -> Path | None:
    location = source.dataset or source.data
    if not isinstance(location, str | Path) or source.dataset in (FCNET, *load_builtin_datasets()):
        return None
    return Path(location) if Path(location).is_dir() else None
