"""The functions of the Python API."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

from bench.analysis.arena import ArenaAnalysis
from bench.analysis.change import Change, compare_runs
from bench.analysis.run import Analysis
from bench.config.option_fields import make_options_dataclass
from bench.config.signatures import use_signature
from bench.config.source import TableOptions
from bench.report.rebuild import read_suite
from bench.storage.arena import load_arena
from bench.storage.directory import load_results
from bench.utils.conversion import as_list
from bench.workflows.arena.options import ArenaOptions
from bench.workflows.arena.result import Arena
from bench.workflows.arena.runner import run_arena
from bench.workflows.failure_warnings import warn_about_failures
from bench.workflows.nested_cv import runner
from bench.workflows.options import RunOptions
from bench.workflows.results import Run, Suite
from bench.workflows.sources import TableArgument, make_source, make_sources, split_by_target


@make_options_dataclass(kw_only=False)
class _RunParameters(RunOptions, TableOptions):
    data: TableArgument
    target: str | int | None = None


@use_signature(_RunParameters)
def run(data: TableArgument, **options: Any) -> Run:
    """Benchmark tuners and baselines on one table with nested cross-validation.

    The results, reports and model are written to the directory `out`. Repeating a call resumes
    the run in that directory. For any option, None selects the default.

    Args:
        data: A built-in dataset's name, a file path, a DataFrame or a `Source`.
        target: The column to predict. A built-in dataset has a default.

    Returns:
        The finished run.

    Raises:
        InputError: An option or the table is invalid, or `out` contains an incompatible run.
        RunError: The disk, the cluster or the export failed or, with `strict`, a method failed.
    """
    result = runner.run_one(make_source(data, options), RunOptions.from_arguments(options))
    warn_about_failures(result.analysis.results)
    return result


@make_options_dataclass(kw_only=False)
class _SuiteParameters(RunOptions, TableOptions):
    tables: TableArgument | Iterable[TableArgument]
    _: KW_ONLY
    target: str | int | Sequence[str] | None = None


@use_signature(_SuiteParameters)
def run_suite(tables: TableArgument | Iterable[TableArgument], **options: Any) -> Suite:
    """Call `run` on several tables, and write a report that compares the methods across them.

    Args:
        tables: Tables as `run` accepts them, or the collections `"all"` and `"broad"`. Use a
            `Source` to set options for one table.
        target: The column to predict. With a list, each table is run once per target, and no
            target is a feature of another.

    Returns:
        The finished suite. Tables that could not be run are in its `missing`.

    Raises:
        InputError: An option is invalid, no table can be run, or `out` contains an incompatible
            suite.
        RunError: The disk, the cluster or an export failed or, with `strict`, a method failed.
    """
    sources = make_sources(tables, options)
    if isinstance(targets := options.get("target"), list | tuple):
        sources = [split for source in sources for split in split_by_target(source, targets)]
    suite = runner.run_suite(sources, RunOptions.from_arguments(options))
    for analysis in suite.analyses.values():
        warn_about_failures(analysis.results)
    return suite


@make_options_dataclass(kw_only=False)
class _ArenaParameters(ArenaOptions, TableOptions):
    tables: TableArgument | Iterable[TableArgument]
    target: str | int | None = None


@use_signature(_ArenaParameters)
def arena(tables: TableArgument | Iterable[TableArgument], **options: Any) -> Arena:
    """Compare tuners over many seeds and tables.

    The results and reports are written to the directory `out`. Repeating a call resumes the arena
    in that directory. For any option, None selects the default.

    Args:
        tables: One or more tables as `run` accepts them, the collections `"all"`, `"broad"`
            and `"fcnet"`, or the directory of a tabulated benchmark.
        target: The column to predict. A built-in dataset has a default.

    Returns:
        The finished arena.

    Raises:
        InputError: An option is invalid, no table can be loaded, every tuner failed, or `out`
            contains an incompatible arena.
        RunError: The disk or the cluster failed or, with `strict`, a tuner or a table failed.
    """
    return run_arena(make_sources(tables, options), ArenaOptions.from_arguments(options))


def open_run(directory: str | os.PathLike[str], models: Any = ()) -> Run:
    """Load a finished run. Its input file is not needed.

    Args:
        directory: The run's output directory.
        models: The custom models that were passed to `run`. They are needed only to predict with
            them, because the directory stores no code.

    Returns:
        The run.

    Raises:
        InputError: `directory` contains no finished run, or its store is damaged.
    """
    path = Path(directory)
    return Run(path, Analysis(load_results(path)), tuple(as_list(models)))


def open_suite(directory: str | os.PathLike[str]) -> Suite:
    """Load a suite.

    Args:
        directory: The suite's output directory.

    Returns:
        The suite. Runs that cannot be read are in its `missing`.

    Raises:
        InputError: `directory` contains no suite, or none of its runs can be read.
    """
    path = Path(directory)
    return Suite(path, *read_suite(path, open_run))


def open_arena(directory: str | os.PathLike[str]) -> Arena:
    """Load a finished arena.

    Args:
        directory: The arena's output directory.

    Returns:
        The arena.

    Raises:
        InputError: `directory` contains no finished arena, or its store is damaged.
    """
    path = Path(directory)
    return Arena(path, ArenaAnalysis(load_arena(path)))


def compare(old: Run | str | os.PathLike[str], new: Run | str | os.PathLike[str]) -> Change:
    """Compare the errors of two runs' recommended methods, in the new run's metric.

    Args:
        old: The reference run, or its directory.
        new: The run to compare with it, or its directory.

    Returns:
        The comparison, with the attributes `old_error`, `new_error`, `worse_by` (the increase as
        a fraction of the old error), `low` and `high` (its 99% confidence interval),
        `shared_rows`, `differences` and `adjustment`. Its method `is_regression(max_increase)`
        returns whether the error rose significantly and by more than that fraction.

    Raises:
        InputError: A directory contains no finished run, or the runs are not comparable, for
            example because their targets differ.
    """
    old_run, new_run = (item if isinstance(item, Run) else open_run(item) for item in (old, new))
    return compare_runs(old_run.analysis, new_run.analysis)
