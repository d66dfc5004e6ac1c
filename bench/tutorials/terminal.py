"""Print each tutorial's reproduced scores as soon as they are available."""

from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from bench.config.settings import EngineName
from bench.errors import InputError, make_unknown_name_error
from bench.models.neural.compilation import load_engine
from bench.tutorials.reproduction import MethodScores, reproduce_tutorial
from bench.tutorials.setups import TUTORIALS, TutorialSetup
from bench.utils.formatting import format_count
from bench.utils.progress import Reporter

_METHODOLOGY_NOTE = (
    "These scores differ from those of `run`. Each is the test score of one split, on the "
    "tutorial's rows and columns, so a few rows can change it by more than the methods differ. "
    "`run` uses the dataset's validated rows, tests every row once, and averages five folds."
)


def print_reproductions(
    name: str | None,
    *,
    seeds: int | None,
    trials: int | None,
    engine: EngineName,
    data_dir: Path | None,
) -> bool:
    """Reproduce the tutorial `name`, or all of them, and return whether every dataset loaded."""
    if name not in (None, "all", *TUTORIALS):
        raise make_unknown_name_error("tutorial", str(name), TUTORIALS)
    seed_count = seeds or (20 if engine == "numba" else 1)
    console, reporter = Console(markup=False, highlight=False), Reporter(quiet=False)
    load_engine(reporter.log_compilation)
    is_complete = True
    for dataset in [name] if name in TUTORIALS else TUTORIALS:
        try:
            setups = TUTORIALS[dataset](data_dir)
        except InputError as error:
            reporter.log(f"Error: {error}")
            is_complete = False
            continue
        for setup in setups:
            console.print(setup.title, style="bold")
            console.print(setup.note)
            results = reproduce_tutorial(setup, seed_count=seed_count, trials=trials, engine=engine)
            console.print(_build_score_table(setup, results, seed_count))
    console.print(_METHODOLOGY_NOTE)
    return is_complete


def _build_score_table(setup: TutorialSetup, results: list[MethodScores], seed_count: int) -> Table:
    table = Table(f"Test {setup.metric}", box=box.SIMPLE_HEAD)
    for heading in ("Published", "Median", f"Range of {format_count(seed_count, 'seed')}"):
        table.add_column(heading, justify="right")
    for name, scores, published_score in results:
        published = "" if published_score is None else _format_score(published_score)
        median = _format_score(np.median(scores)) if scores else "diverged"
        score_range = ""
        if len(scores) > 1:
            score_range = f"{_format_score(min(scores))} to {_format_score(max(scores))}"
        table.add_row(name, published, median, score_range)
    return table


def _format_score(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}"
