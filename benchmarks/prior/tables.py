"""The tables that the prior is learned from: row samples of real tables, and simulated ones."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from bench.config.source import Source
from bench.data.loader import parse_features
from bench.data.table import Table, TableInfo
from benchmarks.suite_tables import DEVELOPMENT_TABLES

_MAX_FEATURE_COUNT = 100
_MAX_TEST_ROW_COUNT = 1500
_SIMULATED_PREFIX = "simulated_"


def _simulate_prices(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Many categorical columns with rare categories, and a right-skewed target."""
    quality, columns = rng.normal(size=row_count), {}
    signal = 0.5 * quality
    for index in range(rng.integers(15, 40)):
        category_count = int(rng.choice([2, 3, 5, 8, 15, 25]))
        latent = rng.uniform(0, 0.7) * quality + rng.normal(size=row_count)
        edges = np.quantile(latent, np.cumsum(rng.dirichlet(np.full(category_count, 0.6)))[:-1])
        codes = np.searchsorted(edges, latent)
        signal += rng.exponential(0.1) * rng.normal(size=category_count)[codes]
        columns[f"category{index}"] = np.array([f"c{code}" for code in codes])
    for index in range(rng.integers(4, 25)):
        latent = rng.uniform(0, 0.7) * quality + rng.normal(size=row_count)
        signal += rng.exponential(0.1) * np.tanh(latent / 2) * 2
        columns[f"size{index}"] = np.exp(0.5 * latent) * (rng.random(row_count) > 0.3 * (index % 2))
    noisy = signal / signal.std() + rng.uniform(0.15, 0.35) * rng.standard_t(5, row_count)
    return pd.DataFrame(columns | {"target": np.exp(11 + rng.uniform(0.4, 0.9) * noisy)})


def _simulate_experiment(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """A smooth, nearly noiseless response to a few inputs, some of them on a grid."""
    inputs = rng.uniform(-1, 1, (row_count, rng.integers(3, 9)))
    inputs[:, ::2] = np.round(inputs[:, ::2] * 4) / 4
    weights = rng.normal(size=(inputs.shape[1], 4)) * rng.exponential(0.7, (inputs.shape[1], 1))
    hidden = np.sin(inputs @ weights + rng.uniform(0, 6, 4))
    signal = hidden[:, 0] * hidden[:, 1] + hidden[:, 2] + 0.5 * hidden[:, 3]
    signal /= signal.std()
    target = np.exp(0.8 * signal) if rng.random() < 0.5 else signal
    target += 0.01 * target.std() * rng.normal(size=row_count)
    return pd.DataFrame(inputs).add_prefix("x").assign(target=target)


def _simulate_tariff(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Thresholds and their interactions, with outliers in the target."""
    inputs = rng.normal(size=(row_count, rng.integers(5, 12)))
    target = 0.3 * inputs[:, 0] + 0.15 * rng.standard_t(3, row_count)
    for _ in range(6):
        first, second = inputs[:, rng.choice(5, 2, replace=False)].T
        target += rng.normal() * (first > rng.normal(0, 0.6)) * (second > rng.normal(-0.7, 0.6))
    return pd.DataFrame(inputs).add_prefix("x").assign(target=target)


_SIMULATIONS: dict[str, tuple[Callable[[np.random.Generator, int], pd.DataFrame], list[int]]] = {
    "prices": (_simulate_prices, [1500, 1500, 6000, 6000]),
    "experiment": (_simulate_experiment, [200, 300, 450, 6000]),
    "tariff": (_simulate_tariff, [1500, 6000]),
}


def is_simulated(name: str) -> bool:
    return name.startswith(_SIMULATED_PREFIX)


def is_development_table(name: str) -> bool:
    """Return whether the tuner's settings were chosen on this table. The others judge it."""
    return is_simulated(name) or name in DEVELOPMENT_TABLES


def load_frames(directory: Path) -> dict[str, pd.DataFrame]:
    """Return the CSV files of `directory` and the simulated tables. The target is `target`."""
    frames = {
        path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""])
        for path in sorted(directory.glob("*.csv"))
    }
    for kind, (simulate, row_counts) in _SIMULATIONS.items():
        for index, row_count in enumerate(row_counts):
            name = f"{_SIMULATED_PREFIX}{kind}{index}"
            frames[name] = simulate(np.random.default_rng(zlib.crc32(name.encode())), row_count)
    return frames


def parse_table(frame: pd.DataFrame, training_row_count: int | None = None) -> Table:
    """Return `frame` as a table whose rows after the first `training_row_count` are test rows."""
    target, source = frame["target"].to_numpy(float), Source(missing=("none",))
    typed, _ = parse_features(frame.drop(columns="target"), target, np.ones(len(target)), source)
    info = TableInfo(name="", target="", columns=tuple(typed.columns.values()))
    holdout = None if training_row_count is None else np.arange(len(frame)) >= training_row_count
    return Table(info, typed.frame, target, holdout=holdout)


def sample_table(frame: pd.DataFrame, max_training_row_count: int, seed: int = 0) -> Table:
    """Return random training rows, at most 70% of `frame`, and other rows for testing."""
    rng = np.random.default_rng(seed)
    training_row_count = min(max_training_row_count, int(0.7 * len(frame)))
    rows = rng.permutation(len(frame))[: training_row_count + _MAX_TEST_ROW_COUNT]
    features = np.sort(rng.permutation(frame.shape[1] - 1)[:_MAX_FEATURE_COUNT])
    sample = frame.iloc[rows, [*features, -1]].reset_index(drop=True)
    return parse_table(sample, training_row_count)
