"""The commands that compare tuners."""

from pathlib import Path
from typing import Any

import click

from bench.cli.options import PATH, add_options, add_table_options, parse_sources, print_report_path
from bench.workflows.arena.options import ArenaOptions, TabulationOptions


@click.command()
@add_table_options
@add_options(ArenaOptions)
def arena(**arguments: Any) -> int:
    """Compare tuners over many seeds and tables.

    `--data` also takes a directory that `tabulate` wrote, and `--dataset fcnet` the FCNet tables.
    """
    from bench.report.terminal import print_arena
    from bench.workflows.arena.runner import run_arena

    options = ArenaOptions.from_arguments(arguments | {"progress": True})
    result = run_arena(parse_sources(arguments), options)
    print_arena(result.analysis)
    print_report_path(result.directory)
    return 2 if result.analysis.results.info.missing else 0


@click.command()
@click.argument("directories", nargs=-1, required=True, type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIRECTORY", help="The output directory.")
def merge(directories: tuple[Path, ...], out: Path) -> None:
    """Pool the arenas in DIRECTORIES, which must have the same tasks, without training."""
    from bench.report.terminal import print_arena
    from bench.workflows.arena import merging

    result = merging.merge(directories, out)
    print_arena(result.analysis)
    print_report_path(result.directory)


@click.command()
@add_table_options
@add_options(TabulationOptions)
def tabulate(**arguments: Any) -> None:
    """Train every configuration of a finite space, and write a tabulated benchmark."""
    from bench.workflows.arena.benchmark import describe_size
    from bench.workflows.arena.tabulation import run_tabulation

    options = TabulationOptions.from_arguments(arguments | {"progress": True})
    benchmark = run_tabulation(parse_sources(arguments), options)
    click.echo(f"Benchmark: {benchmark.directory} ({describe_size(benchmark.tabulation)})")
