"""Print the results of the `evaluate` and `compare` commands."""

from typing import Any

import click

from bench.analysis.change import Change
from bench.utils.formatting import format_count, format_number


def print_evaluation(scores: dict[str, Any]) -> None:
    """Print the scores on new data next to the run's estimates of them."""
    click.echo(f"{scores['method']} on {format_count(scores['rows'], 'row')}:")
    click.echo(f"{'':10}{'Actual':>14}{'Expected':>14}")
    for metric, expected in scores["promised"].items():
        values = scores[metric], expected
        if metric == "coverage":
            cells = [f"{value:.1%}" for value in values]
        else:
            scale = 1 if metric == "r2" else expected
            cells = [format_number(value, like=scale) for value in values]
        click.echo(f"{metric:10}{cells[0]:>14}{cells[1]:>14}")
    for note in scores["notes"]:
        click.echo(note)


def print_change(change: Change) -> None:
    """Print how two runs differ in data, settings and error."""
    click.echo("Differences:" if change.differences else "The data and the settings are the same.")
    for difference in change.differences:
        click.echo(f"  {difference}")
    click.secho(str(change), bold=True)
