"""Rebuild the reports in a directory from its store, without training or TensorFlow."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from bench.analysis.arena import ArenaAnalysis
from bench.analysis.run import Analysis
from bench.errors import InputError, make_unknown_name_error
from bench.report.arena import write_arena
from bench.report.outputs import write_outputs, write_suite
from bench.report.paper import PAPER_FORMATS, use_paper_formats
from bench.report.sweep import write_sweep
from bench.storage.arena import is_arena, load_arena
from bench.storage.directory import open_results, read_suite_members
from bench.storage.sweep import is_sweep, load_sweep

T = TypeVar("T")


def rebuild_reports(directory: Path, formats: Iterable[str] = ()) -> None:
    """Rewrite the reports and data files of the run, suite, sweep or arena in `directory`.

    Each of `formats` is a comma-separated list of `PAPER_FORMATS` to write as well.
    """
    names = [name for text in formats for name in text.lower().replace(",", " ").split()]
    if unknown_names := [name for name in names if name not in PAPER_FORMATS]:
        raise make_unknown_name_error("format", unknown_names[0], PAPER_FORMATS)
    with use_paper_formats(names):
        if is_arena(directory):
            write_arena(ArenaAnalysis(load_arena(directory)), directory)
        elif is_sweep(directory):
            write_sweep(load_sweep(directory), directory)
        elif read_suite_members(directory):
            write_suite(*read_suite(directory, _rebuild_run), directory)
        else:
            _rebuild_run(directory)


def read_suite(
    directory: Path, read_run: Callable[[Path], T]
) -> tuple[dict[str, T], dict[str, str]]:
    """Return the readable runs and the error messages of the others, both keyed by dataset."""
    members = read_suite_members(directory)
    if not members:
        raise InputError(f"The directory '{directory}' does not contain a suite.")
    runs, missing = {}, {dataset: reason for dataset, reason in members.items() if reason}
    for dataset in [dataset for dataset in members if dataset not in missing]:
        try:
            runs[dataset] = read_run(directory / dataset)
        except InputError as error:
            missing[dataset] = str(error)
    if not runs:
        first_error = missing[next(iter(members))]
        raise InputError(f"No run of the suite in '{directory}' can be read. {first_error}")
    return runs, missing


def _rebuild_run(directory: Path) -> Analysis:
    with open_results(directory) as results:
        analysis = Analysis(results)
        write_outputs(analysis, directory)
    return analysis
