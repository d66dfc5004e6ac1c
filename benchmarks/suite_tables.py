"""A directory of tables for choosing and evaluating defaults: CSV files with a `target` column."""

import runpy
from pathlib import Path

import click
import numpy as np
import pandas as pd

DEVELOPMENT_TABLES = (
    *("permeability", "tecator_fat", "body_weight", "college_graduation", "fish_toxicity"),
    *("airfoil", "gas_sensors", "skillcraft", "doctor_visits", "seoul_temperature"),
    *("grid_stability", "deliveries", "naval", "pol", "cps88_wages", "protein"),
)
"""About every other table by size. The default space and the blend were chosen on these."""

directory_argument = click.argument("directory", type=click.Path(exists=True, path_type=Path))


def load_suite_tables(directory: Path, max_rows: int | None = None) -> dict[str, pd.DataFrame]:
    return {
        path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""], nrows=max_rows)
        for path in sorted(directory.glob("*.csv"))
    }


def compute_geometric_mean(ratios: object) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(ratios, float)))))


def make_splits(directory: Path, row_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return TabArena's first split (a third for testing), or its first three on small tables."""
    first_splits = list(
        runpy.run_path(str(directory / "tabarena_splits.py"))["splits"](row_count, repeats=1)
    )
    return first_splits if row_count < 600 else first_splits[:1]
