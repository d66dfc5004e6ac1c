"""Tables for the speed measurements, which need no download."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from bench.config.source import Source
from bench.data.encoding import to_arrays
from bench.data.loader import load_table
from bench.models.preprocessing import fit_feature_map, fit_target_map
from benchmarks.peers import Fold

AUTO_MPG_ROWS = 392


def make_folds(row_count: int, fold_count: int = 5) -> list[Fold]:
    """Return folds of Auto MPG for `AUTO_MPG_ROWS`, or else of Friedman #1 with 10 features."""
    if row_count == AUTO_MPG_ROWS:
        table = load_table(Source(dataset="auto_mpg"))
        features, target = table.features, table.target
    else:
        inputs, target = make_friedman1(row_count, noise=1.0, random_state=0)
        features = pd.DataFrame(inputs).add_prefix("x")
    data = to_arrays(features)
    parts = (
        np.random.default_rng(0)
        .permutation(row_count)[: row_count // fold_count * fold_count]
        .reshape(fold_count, -1)
    )
    folds = []
    for fold, test in enumerate(parts):
        train = np.delete(parts, fold, axis=0).ravel()
        x, y = fit_feature_map(data, train, "standard"), fit_target_map(target[train], "standard")
        pairs = [(x.transform(data, part), y.transform(target[part])) for part in (train, test)]
        folds.append(Fold(*pairs[0], *pairs[1]))
    return folds


def compute_mean_rmse(predictions: list[np.ndarray], folds: list[Fold]) -> float:
    """Return the mean RMSE, in standard deviations of the target."""
    pairs = zip(predictions, folds, strict=False)
    return float(
        np.mean([np.sqrt(np.mean((y_pred - fold.test_target) ** 2)) for y_pred, fold in pairs])
    )
