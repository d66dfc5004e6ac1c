"""Build and evaluate the prior of the `portfolio` tuner. DIRECTORY has the benchmark tables."""

from pathlib import Path

import click

from bench.utils.process import use_one_blas_thread
from benchmarks.output import print_table
from benchmarks.prior.construction import write_files
from benchmarks.prior.evaluation import COMPARISONS, iterate_tasks, load_trials, summarize_trials
from benchmarks.prior.tables import is_development_table, load_frames
from benchmarks.prior.tabulation import DESIGNS, load_tabulations
from benchmarks.suite_tables import directory_argument

cache_option = click.option(
    "--cache",
    "cache_directory",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="A directory that keeps the results of each table, so that the command can resume.",
)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("build")
@directory_argument
@cache_option
def build_prior(directory: Path, cache_directory: Path) -> None:
    """Write portfolio.json, prior.npz and fingerprints.npz to search_spaces/."""
    frames = load_frames(directory)
    write_files(frames, {d: dict(load_tabulations(frames, d, cache_directory)) for d in DESIGNS})


@main.command("compare")
@directory_argument
@cache_option
@click.option("--space", "space_name", type=click.Choice(list(COMPARISONS)), required=True)
def compare_tuners(directory: Path, cache_directory: Path, space_name: str) -> None:
    """Compare it with other tuners, on the tables that did not choose its settings."""
    frames = {n: f for n, f in load_frames(directory).items() if not is_development_table(n)}
    tuners = ["portfolio", *COMPARISONS[space_name].other_tuners]
    cache_directory.mkdir(parents=True, exist_ok=True)
    with use_one_blas_thread():
        trials = load_trials(space_name, iterate_tasks(space_name, frames), tuners, cache_directory)
    summary = summarize_trials(trials)
    rows = [[str(tuner), *(f"{value:.3f}" for value in row)] for tuner, row in summary.iterrows()]
    print_table(["Tuner", *summary.columns], rows)


if __name__ == "__main__":
    main()
