"""Print the results of a run, a suite or an arena."""

from collections.abc import Mapping

import click
from rich.console import Console
from rich.table import Table

from bench.analysis.arena import ArenaAnalysis
from bench.analysis.run import Analysis
from bench.analysis.suite import compute_rankings
from bench.report import arena, suite, sweep
from bench.report.arena_verdict import format_arena_verdict
from bench.report.blocks import TableBlock
from bench.report.sections.labels import describe_missing_datasets
from bench.report.sections.verdict import build_leaderboard_table, list_key_methods
from bench.report.verdict import format_verdict, list_notes
from bench.storage.sweep import SweepResults
from bench.utils.formatting import format_count


def print_run(analysis: Analysis, *, verbose: bool = False) -> None:
    """Print a run's verdict, key methods and notes; with `verbose`, every method."""
    click.secho(f"\n{format_verdict(analysis)}", bold=True)
    table = build_leaderboard_table(analysis, None if verbose else list_key_methods(analysis))
    print_table(table)
    for note in list_notes(analysis):
        click.echo(note)
    _print_omitted_count(len(analysis.method_names) - len(table.rows))


def print_suite(
    analyses: Mapping[str, Analysis], missing: Mapping[str, str], *, verbose: bool = False
) -> None:
    """Print a suite's results. `missing` maps each dataset that has no run to its error."""
    click.secho(f"\n{suite.format_suite_verdict(analyses)}", bold=True)
    click.echo("\nError relative to linear regression (the reference baseline):")
    if suite.is_large_suite(analyses):
        print_table(suite.build_recommendation_table(analyses))
    table = suite.build_method_table(analyses, key_methods_only=not verbose)
    print_table(table)
    for verdict in suite.list_overview_verdicts(analyses):
        click.echo(verdict)
    for dataset, analysis in analyses.items():
        for method, reason in analysis.results.info.failures.items():
            click.echo(f"{dataset}: {method} failed: {reason}.")
    for group, ranking in compute_rankings(analyses).items():
        if verbose or suite.has_enough_datasets(ranking):
            click.echo(suite.describe_ranking(group, ranking))
    methods = {method for analysis in analyses.values() for method in analysis.method_names}
    _print_omitted_count(len(methods) - len(table.rows))
    for message in describe_missing_datasets(missing):
        click.echo(f"Error: {message}", err=True)


def print_arena(analysis: ArenaAnalysis) -> None:
    """Print an arena's tuner table, failures and verdict."""
    print_table(arena.build_tuner_table(analysis))
    for message in arena.list_failure_messages(analysis):
        click.echo(message)
    click.secho(format_arena_verdict(analysis), bold=True)


def print_sweep(results: SweepResults) -> None:
    """Print a sweep's verdict, the error per value and the notes."""
    click.secho(f"\n{sweep.format_sweep_verdict(results)}", bold=True)
    print_table(sweep.build_value_table(results))
    for note in sweep.list_sweep_notes(results):
        click.echo(note)


def _print_omitted_count(method_count: int) -> None:
    if method_count:
        click.echo(f"The report and --verbose list {format_count(method_count, 'more method')}.")


def print_table(block: TableBlock) -> None:
    column_indices = [
        index for index, title in enumerate(block.header) if title not in block.report_only_columns
    ]
    table = Table(box=None, pad_edge=False, header_style="")
    for index in column_indices:
        is_numeric = block.numeric_column_mask[index]
        table.add_column(block.header[index], justify="right" if is_numeric else "left")
    for row in block.cells:
        style = "bold" if row[0].text == block.highlighted_row else ""
        table.add_row(*[row[index].text for index in column_indices], style=style)
    # Ignore the terminal's width, because a truncated number would be misread.
    Console(width=100_000, markup=False, emoji=False, highlight=False).print("", table, "")
