"""One sweep from end to end: table, design, fits, store and report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bench.analysis.leaks import find_leaking_columns
from bench.analysis.sweep import Design, SweepScores
from bench.config.option_fields import make_options_dataclass
from bench.config.signatures import use_signature
from bench.config.source import Source, TableOptions
from bench.config.space import Params, Space
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.data.table import Table
from bench.errors import format_option
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.spec import NetworkSpec
from bench.report.sweep import format_sweep_verdict, render_sweep_html, write_sweep
from bench.search.plan import Plan
from bench.search.setup import Setup
from bench.storage.directory import get_default_directory
from bench.storage.identity import Identity, compute_identity
from bench.storage.sweep import SweepInfo, SweepResults, lock_sweep_directory
from bench.utils.formatting import format_count
from bench.utils.keras_import import check_backend
from bench.utils.process import use_single_threaded_libraries
from bench.utils.progress import Reporter
from bench.workflows.command import format_command_line
from bench.workflows.planning import extract_settings
from bench.workflows.sources import TableArgument, make_source
from bench.workflows.sweep.design import make_design
from bench.workflows.sweep.options import SweepOptions
from bench.workflows.sweep.training import make_plan, train_design


@dataclass(frozen=True)
class Sweep:
    """A finished sweep, as `sweep` returns it.

    Attributes:
        directory: The output directory.
        results: The stored results. Their interface is internal.
    """

    directory: Path
    results: SweepResults

    @property
    def verdict(self) -> str:
        """The conclusion as text: which parameters matter, and how the best network compares."""
        return format_sweep_verdict(self.results)

    @property
    def combinations(self) -> pd.DataFrame:
        """One row per combination, with its parameters and errors, as in sweep.csv."""
        return self.results.combinations.copy()

    @property
    def values(self) -> pd.DataFrame:
        """One row per value of each parameter, with paired intervals, as in values.csv."""
        return self.results.values.copy()

    @property
    def curves(self) -> pd.DataFrame:
        """The training and validation error of each value by epoch, as in curves.csv."""
        return self.results.curves.copy()

    @property
    def best_params(self) -> Params:
        """The configuration with the lowest error, which is valid as a recipe."""
        return dict(self.results.info.best)

    def __repr__(self) -> str:
        return f"<Sweep in {self.directory}: {self.verdict}>"

    def _repr_html_(self) -> str:
        return render_sweep_html(self.results)


@make_options_dataclass(kw_only=False)
class _SweepParameters(SweepOptions, TableOptions):
    data: TableArgument
    target: str | int | None = None


@use_signature(_SweepParameters)
def sweep(data: TableArgument, **options: Any) -> Sweep:
    """Measure the effects of hyperparameters by training chosen values on the same folds.

    The results and reports are written to the directory `out`. Repeating a call resumes the sweep
    in that directory. For any option, None selects the default.

    Args:
        data: A built-in dataset's name, a file path, a DataFrame or a `Source`.
        target: The column to predict. A built-in dataset has a default.

    Returns:
        The finished sweep.

    Raises:
        InputError: An option or the table is invalid, or `out` contains anything but this sweep.
        RunError: The disk or the cluster failed.
    """
    return run_sweep(make_source(data, options), SweepOptions.from_arguments(options))


def run_sweep(source: Source, options: SweepOptions) -> Sweep:
    """Raise `InputError` for invalid input before any directory is touched."""
    table, reporter = load_table(source), Reporter(quiet=not options.progress)
    design = make_design(options.vary, options.recipe, table.training_row_count)
    plan = make_plan(design, extract_settings(options), options.seeds)
    check_backend([format_option("engine", "keras")] if options.engine == "keras" else [])
    splitter = Splitter(table, plan.settings)
    splits = splitter.make_outer_splits()
    setup = Setup(
        table, plan, [*splits, splitter.make_final_split()], options.jobs, options.scheduler
    )
    for params in design.configurations:
        spec = NetworkSpec.from_params(params).model_dump(mode="json")
        setup.check_memory(NetworkLearner, Space(name="sweep", fixed=spec), retained_count=1)
    identity = _compute_identity(table, plan, design, options.seeds)
    name = table.info.name
    directory = options.out or get_default_directory(f"{name}-sweep", identity)
    with lock_sweep_directory(directory, identity) as store:
        reporter.log(
            f"{name}: {table.row_count:,} rows, target {table.info.target}; "
            f"{len(design.configurations):,} combinations, {format_count(len(splits), 'fold')}, "
            f"{format_count(options.seeds, 'seed')}"
        )
        for note in table.info.notes:
            reporter.log(f"  {note}")
        if (results := store.read()) is None:
            with (
                setup.open_experiment(store.fits, reporter.log_compilation) as experiment,
                reporter.show_progress(name) as report_progress,
            ):
                scores, curves = train_design(experiment, table, design, report_progress)
            with use_single_threaded_libraries():
                command = format_command_line("sweep", [source], options)
                store.write(results := _collect_results(scores, curves, design, command))
        write_sweep(results, directory)
    return Sweep(directory, results)


def _compute_identity(table: Table, plan: Plan, design: Design, seed_count: int) -> Identity:
    return compute_identity(table, plan.settings, (), Space(name=""), ()) | {
        "seed_count": seed_count,
        **{f"base_value_of.{name}": value for name, value in design.base.items()},
        "varied_parameters": [factor.name for factor in design.factors],
        **{f"list_of_values_of.{factor.name}": factor.labels for factor in design.factors},
    }


def _collect_results(
    scores: SweepScores, curves: pd.DataFrame, design: Design, command: str
) -> SweepResults:
    table, combinations = scores.table, scores.summarize_combinations(design)
    # A configuration that diverged can tie with the worst one that did not.
    best_index = combinations.sort_values([scores.metric, "diverged"]).index[0]
    info = SweepInfo(
        dataset=table.info.name,
        target=table.info.target,
        row_count=table.row_count,
        notes=tuple(table.info.notes),
        leaks=tuple(find_leaking_columns(table)),
        metric=scores.metric,
        fold_count=scores.folds.max() + 1,
        seed_count=scores.predictions.shape[1],
        is_grid=design.is_grid,
        base=design.base,
        best=design.configurations[best_index],
        best_index=best_index,
        baseline_errors=scores.summarize_baselines(),
        command=command,
    )
    values = pd.concat(map(scores.summarize_values, design.factors), ignore_index=True)
    return SweepResults(info, combinations, values, curves)
