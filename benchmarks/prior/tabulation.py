"""Train the same configurations, the anchors, on samples of every table."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import qmc

from bench.config.settings import Settings
from bench.config.space import Params, Space
from bench.data.splitting.splits import Splitter
from bench.data.table import Table
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.spaces import load_space
from bench.models.workload import Workload
from bench.search.fitting import evaluate_folds
from bench.tuners.unit_cube import UnitCube
from bench.utils.process import use_one_blas_thread
from benchmarks.prior.tables import sample_table

FOLD_COUNT = 3


# Of 56 rows of a Latin hypercube, those that most lowered the ensemble's test error per second on
# the benchmark tables at their full size, which is too slow to repeat for every anchor.
_PRESELECTED_INDICES = [3, 9, 12, 13, 19, 22, 23, 24, 27, 32, 35, 36, 43, 52]
# The fractions of `default` that do best on low-noise tables. Uniform anchors are rare there.
_FOCUS_BOUNDS = {
    "depth": (0.25, 1),
    "optimizer": (0, 0.5),
    "activation": (0.34, 1),
    "dropout": (0, 0.33),
    "loss": (0, 0.66),
    "epochs": (0.25, 0.9),
}


class Design(NamedTuple):
    space_name: str
    row_count: int
    """The maximum number of training rows."""
    min_table_row_count: int
    anchor_count: int
    trained_fold_count: int
    """On thousands of rows, one fold ranks the anchors reliably."""
    is_focused: bool = False
    """Whether the anchors are promising configurations, rather than spread over the space."""


DESIGNS = (
    Design("arena", 600, 0, 256, FOLD_COUNT),
    Design("default", 400, 0, 40, FOLD_COUNT, is_focused=True),
    Design("default", 400, 0, 128, FOLD_COUNT),
    Design("default", 3000, 3900, 40, 1, is_focused=True),
)


class Tabulation(NamedTuple):
    """Errors are RMSE, and a diverged fit predicts the mean."""

    row_count: int
    fold_errors: np.ndarray
    """(anchors, trained folds)."""
    validation_products: np.ndarray
    test_products: np.ndarray
    """(anchors, anchors): the mean products of residuals, which give any ensemble's error."""
    seconds: np.ndarray


def create_anchors(space: Space, design: Design) -> list[Params]:
    """Return the design's configurations, which have the same unit coordinates at every size."""
    fractions = qmc.Sobol(len(space.searched), rng=0).random(512)
    if design.is_focused:
        low, high = np.array([_FOCUS_BOUNDS.get(name, (0, 1)) for name in space.searched]).T
        preselected = _create_latin_hypercube(len(space.searched))[_PRESELECTED_INDICES]
        fractions = np.vstack([preselected, low + (high - low) * fractions[256:]])
    return [*map(UnitCube(space).to_params, fractions[: design.anchor_count])]


@cache
def _create_latin_hypercube(dimension_count: int) -> np.ndarray:
    return qmc.LatinHypercube(dimension_count, optimization="random-cd", rng=0).random(56)


def create_workload(table: Table, fold_count: int = FOLD_COUNT) -> Workload:
    settings = Settings(folds=fold_count)
    return Workload.from_table(table, Splitter(table, settings).make_outer_splits(), settings)


def tabulate(frame: pd.DataFrame, design: Design) -> Tabulation:
    workload = create_workload(table := sample_table(frame, design.row_count))
    (split,) = workload.splits.values()
    folds = split.inner_folds[: design.trained_fold_count]
    target = workload.target - workload.center[split.name]
    fold_targets = [target[split.get_fold_indices(fold)[1]] for fold in folds]
    space = load_space(design.space_name, table.training_row_count)
    fold_errors, validation, test, seconds = [], [], [], []
    for params in create_anchors(space, design):
        with use_one_blas_thread():
            fits = evaluate_folds(
                workload, NetworkLearner.create_learner(params), split.name, folds
            )
        has_failed = any(fit.failure for fit in fits)
        residuals = [
            (0 if has_failed else fit.validation) - fold_target
            for fit, fold_target in zip(fits, fold_targets, strict=True)
        ]
        fold_errors.append([np.sqrt(np.mean(part**2)) for part in residuals])
        validation.append(np.concatenate(residuals))
        test.append((0 if has_failed else np.mean([f.test for f in fits], 0)) - target[split.test])
        seconds.append(sum(fit.seconds for fit in fits))
    products = [part @ part.T / part.shape[1] for part in map(np.array, (validation, test))]
    row_count, errors = table.training_row_count, np.array(fold_errors)
    return Tabulation(row_count, errors, products[0], products[1], np.array(seconds))


def load_tabulations(
    frames: dict[str, pd.DataFrame], design: Design, cache_directory: Path
) -> Iterator[tuple[str, Tabulation]]:
    """Yield each table's tabulation, and compute those that `cache_directory` lacks."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        if len(frame) >= design.min_table_row_count:
            anchors = "focused" * design.is_focused
            path = cache_directory / f"{design.space_name}{anchors}-{design.row_count}-{name}.npz"
            if not path.exists():
                np.savez(path, **tabulate(frame, design)._asdict())
            with np.load(path) as arrays:
                yield name, Tabulation(**arrays)
