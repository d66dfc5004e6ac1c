"""Errors and confidence intervals in a custom metric.

A run directory stores no code, so the metric is evaluated once, on each outer fold and on
bootstrap resamples, and those errors are stored. A metric such as the median absolute error has no
loss per row, so each resample calls it again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.analysis.statistics import _MIN_UNITS, Bootstrap
from bench.config.metrics import compute_error, compute_errors, is_custom
from bench.storage.results import Results

_RESAMPLE_COUNT = 500
# The value of `unit_kind` in the rows that hold fold errors.
_FOLDS = -1
# The `method` of the best constant for the test rows.
_BEST_CONSTANT = ""


def add_metric_errors(results: Results) -> Results:
    """Return `results` with `metric_errors`, if its metric is a custom one.

    Each row has the `error` of a `method` on a `sample`: an outer fold or, for one `unit_kind` of
    `Table.get_resampling_units` with `unit_count` units, the test rows (0) or a resample of them.
    """
    metric, predictions, table = results.info.settings.metric, results.predictions, results.table
    if not is_custom(metric):
        return results
    row_indices, y_true = predictions["row"].to_numpy(), predictions["target"].to_numpy()
    weights = np.ones(len(y_true)) if table.weights is None else table.weights[row_indices]
    constants = [np.average(y_true, weights=weights), *np.quantile(y_true, np.linspace(0, 1, 41))]
    constant = min(constants, key=lambda c: compute_error(metric, y_true, y_true * 0 + c, weights))
    names = [method.name for method in results.info.methods]
    y_pred = np.vstack([predictions[names].to_numpy().T, np.full(len(y_true), constant)])

    def tabulate(samples: Iterable[np.ndarray], unit_kind: int, unit_count: int) -> pd.DataFrame:
        errors = pd.DataFrame(
            [compute_errors(metric, y_true[s], y_pred[:, s], weights[s]) for s in samples],
            columns=pd.Index([*names, _BEST_CONSTANT], name="method"),
        )
        stacked = errors.rename_axis("sample").stack().rename("error").reset_index()
        return stacked.assign(unit_kind=unit_kind, unit_count=unit_count)

    frames = [tabulate(predictions.groupby(["repeat", "fold"]).indices.values(), _FOLDS, 0)]
    for unit_kind, unit_ids in enumerate(table.get_resampling_units(row_indices)):
        codes, units = pd.factorize(unit_ids)
        frames.append(tabulate(_draw_samples(codes), unit_kind, len(units)))
    return replace(results, metric_errors=pd.concat(frames, ignore_index=True))


def get_fold_errors(results: Results) -> pd.DataFrame:
    """Return the custom metric's errors, with a row per outer split and a column per method."""
    errors = _pivot_errors(results.metric_errors, _FOLDS).set_axis(results.splits["split"])
    return errors[[method.name for method in results.info.methods]].rename_axis(columns=None)


def load_bootstraps(
    results: Results, error_tolerance: float, pooled_constant: str | None = None
) -> list[Bootstrap]:
    """Return a bootstrap per kind of resampling unit, centered on the mean fold errors.

    With the name of the constant baseline as `pooled_constant`, they are of the pooled test rows.
    """
    stored, table, bootstraps = results.metric_errors, results.table, list[Bootstrap]()
    assert stored is not None
    unit_counts = stored[stored["unit_kind"] != _FOLDS].groupby("unit_kind")["unit_count"].first()
    for unit_kind, unit_count in unit_counts.items():
        errors = _pivot_errors(stored, unit_kind).clip(lower=error_tolerance)
        if pooled_constant is None:
            errors *= get_fold_errors(results).mean().clip(lower=error_tolerance) / errors.iloc[0]
        elif table.order is None and table.holdout is None:  # As for a built-in metric.
            errors[pooled_constant] = errors[_BEST_CONSTANT]
        is_cross_validated = pooled_constant is None and len(results.splits) > 1
        bootstraps.append(_StoredBootstrap(errors, unit_count, is_cross_validated))
    return bootstraps


class _StoredBootstrap(Bootstrap):
    def __init__(self, errors: pd.DataFrame, unit_count: int, is_cross_validated: bool) -> None:
        """`errors` has a column per method. Its first row is the original sample."""
        errors = errors.fillna(errors.iloc[0])  # The metric may be undefined on a resample.
        self._errors = {name: column.to_numpy() for name, column in errors.items()}
        self._unit_count, self._is_cross_validated = unit_count, is_cross_validated
        self.has_intervals = bool(unit_count >= _MIN_UNITS)

    def _has_constant_sign(self, method: str, baseline: str) -> bool:
        return False  # There is no loss per row to compare.


def _draw_samples(unit_codes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of all rows, and then those of each resample of their units."""
    rng, unit_count = np.random.default_rng(0), unit_codes.max() + 1
    yield (indices := np.arange(len(unit_codes)))
    for _ in range(_RESAMPLE_COUNT):
        draw_counts = np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)
        yield indices.repeat(draw_counts[unit_codes])


def _pivot_errors(stored: pd.DataFrame, unit_kind: int) -> pd.DataFrame:
    rows = stored[stored["unit_kind"] == unit_kind]
    return rows.pivot(index="sample", columns="method", values="error")
