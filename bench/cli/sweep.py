"""The command that measures the effects of hyperparameters."""

from typing import Any

import click

from bench.cli.options import add_options, add_table_options, parse_sources, print_report_path
from bench.errors import InputError
from bench.workflows.sweep.options import SweepOptions


@click.command()
@add_table_options
@add_options(SweepOptions)
def sweep(**arguments: Any) -> None:
    """Show what each hyperparameter does, by training chosen values on the same folds."""
    from bench.report.terminal import print_sweep
    from bench.workflows.sweep.runner import run_sweep

    options = SweepOptions.from_arguments(arguments | {"progress": True})
    if len(sources := parse_sources(arguments)) > 1:
        raise InputError(f"A sweep takes one table and one target, not {len(sources)}.", "data")
    result = run_sweep(sources[0], options)
    print_sweep(result.results)
    print_report_path(result.directory)
