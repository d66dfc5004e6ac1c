"""The commands that train and report. They call the same workflows as the Python API."""

import json
import time
from pathlib import Path
from typing import Any

import click

from bench.cli.options import (
    PATH,
    add_json_option,
    add_options,
    add_table_options,
    parse_sources,
    print_report_path,
)
from bench.config.source import TableOptions
from bench.workflows.options import RunOptions


@click.command()
@add_table_options
@add_options(RunOptions)
@click.option(
    "--verbose",
    is_flag=True,
    help="Print every method, not only the recommendation, the tuners and the reference.",
)
def run(verbose: bool, **arguments: Any) -> int:
    """Run the searches, score them against baselines, and write the reports and the model."""
    from bench.workflows.startup import preload_keras

    start_time = time.monotonic()
    options = RunOptions.from_arguments(arguments | {"progress": True})
    preload_keras(options)  # It runs beside the following imports.
    from bench.report.terminal import print_run, print_suite
    from bench.workflows.nested_cv import runner

    sources = parse_sources(arguments)
    if len(sources) == 1:
        result = runner.run_one(sources[0], options, start_time)
        print_run(result.analysis, verbose=verbose)
        print_report_path(result.directory)
        return 0
    suite = runner.run_suite(sources, options, start_time)
    print_suite(suite.analyses, suite.missing, verbose=verbose)
    print_report_path(suite.directory)
    return 2 if suite.missing else 0


@click.command()
@click.argument("directory", type=PATH)
@click.option(
    "--format",
    "formats",
    multiple=True,
    metavar="pdf,latex",
    help="Also write the figures as PDF and the tables as LaTeX, to the subdirectory `paper`.",
)
def report(directory: Path, formats: tuple[str, ...]) -> None:
    """Rebuild the reports of the run, suite or arena in DIRECTORY from its store."""
    from bench.report.rebuild import rebuild_reports

    rebuild_reports(directory, formats)
    print_report_path(directory)


@click.command()
@add_table_options
@add_json_option
def inspect(as_json: bool, **arguments: Any) -> None:
    """Show how a table is read, without training."""
    from bench.data.loader import load_table
    from bench.report import inspection

    for table in map(load_table, parse_sources(arguments)):
        click.echo(
            json.dumps(inspection.summarize_table(table))
            if as_json
            else inspection.format_table_summary(table)
        )


@click.command()
@click.argument("name", required=False)
@click.option(
    "--seeds",
    type=click.IntRange(1, 1000),
    help="The number of fits per network.  [default: 20; 1 on the Keras engine]",
)
@click.option(
    "--trials",
    type=click.IntRange(0),
    help="The trial budget of the tuned model. 0 skips it.  [default: as in TunedRegressor]",
)
@add_options(RunOptions, "engine")
@add_options(TableOptions, "data_dir")
def reproduce(name: str | None, data_dir: str | None, **arguments: Any) -> int:
    """Reproduce the experiments of all tutorials, or of the tutorials on the dataset NAME."""
    from bench.tutorials.terminal import print_reproductions

    directory = TableOptions(data_dir=data_dir).data_dir
    return 0 if print_reproductions(name, data_dir=directory, **arguments) else 2


@click.command("list")
def list_names() -> None:
    """List the built-in datasets, spaces, recipes, models and tuners."""
    from bench.config.space_files import read_descriptions
    from bench.io.datasets import load_collections
    from bench.tuners.registry import TUNERS
    from bench.utils.resources import (
        MODEL_SPACES_DIRECTORY,
        RECIPES_DIRECTORY,
        SEARCH_SPACES_DIRECTORY,
    )

    sections = {
        "Datasets (--dataset)": {
            name: config.description for name, config in load_collections()["all"].items()
        },
        "Collections (--dataset, with the name of a collection or a member)": {
            name: ", ".join(members) for name, members in load_collections().items()
        },
        "Spaces (--space)": read_descriptions(SEARCH_SPACES_DIRECTORY),
        "Recipes (--recipe)": read_descriptions(RECIPES_DIRECTORY),
        "Models (--model)": read_descriptions(MODEL_SPACES_DIRECTORY),
        "Tuners (--tuner)": {name: tuner.description for name, tuner in TUNERS.items()},
    }
    formatter = click.HelpFormatter(max_width=100)
    for title, descriptions in sections.items():
        with formatter.section(title):
            formatter.write_dl(list(descriptions.items()))
    click.echo(formatter.getvalue(), nl=False)
