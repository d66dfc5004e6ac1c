"""Measure the false positive rate and the power of the verdict's interval, on simulated data.

Two least-squares models are cross-validated. Each lacks one feature that the other has, so the
true gain of one over the other is known. With groups, half of the variance of each feature and of
the noise is between groups.
"""

from collections import Counter

import numpy as np
import pandas as pd

from bench.analysis.statistics import Bootstrap
from benchmarks.output import print_table

_FOLD_COUNT = 5
_FEATURE_COUNT = 6


def measure_call_rates(
    row_count: int, gain: float, run_count: int, group_count: int = 0
) -> dict[str, float]:
    """Return the fraction of runs with each call, when the true gain is `gain`."""
    rng, unit_ids = (
        np.random.default_rng([row_count, group_count]),
        np.arange(row_count) % (group_count or row_count),
    )
    folds = unit_ids % _FOLD_COUNT
    # With noise 1, a model's squared error is 1 plus the squared weight of the feature it lacks.
    weights = np.ones(_FEATURE_COUNT + 1)
    weights[:2] = 0.5, np.sqrt(1.25 / (1 - gain) ** 2 - 1)
    calls: Counter[str] = Counter()
    for _ in range(run_count):
        individual, shared = rng.normal(size=(2, row_count, _FEATURE_COUNT + 1))
        draws = (individual + shared[unit_ids]) / np.sqrt(2)
        x, y = draws[:, :-1], draws @ weights
        residuals = {
            name: _compute_residuals(np.delete(x, i, 1), y, folds) for i, name in enumerate("ab")
        }
        bootstrap = Bootstrap(pd.DataFrame(residuals), unit_ids, folds, "rmse")
        calls[bootstrap.compute_gain("a", "b").call] += 1
    return {call: calls[call] / run_count for call in ("better", "undecided", "worse")}


def _compute_residuals(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    coefficients = np.array(
        [np.linalg.lstsq(x[folds != fold], y[folds != fold])[0] for fold in range(_FOLD_COUNT)]
    )
    return (x * coefficients[folds]).sum(axis=1) - y


def main() -> None:
    shapes = [(400, 0), (47, 0), (400, 5), (400, 7), (400, 10), (400, 20), (400, 40)]
    print_table(
        ["Rows", "Groups", "Equal methods called different", "A gain of 20% found"],
        (
            [
                row_count,
                group_count or "",
                f"{1 - measure_call_rates(row_count, 0.0, 2000, group_count)['undecided']:.1%}",
                f"{measure_call_rates(row_count, 0.2, 500, group_count)['better']:.0%}",
            ]
            for row_count, group_count in shapes
        ),
    )


if __name__ == "__main__":
    main()
