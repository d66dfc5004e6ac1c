"""Pair two runs' outer predictions of the same rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.analysis.run import Analysis
from bench.data.table import Table, hash_rows

# A smaller fraction of the smaller run's test rows would not represent either run.
_MIN_SHARED_FRACTION = 0.5
# The second sample needs at least this fraction of the shared rows.
_MIN_SUBSET_FRACTION = 0.2


class RowSample(NamedTuple):
    """The outer predictions on which two runs are compared.

    Both frames have the columns `row`, `repeat`, `fold`, `target`, `predicted` and `weight`.
    With an `adjustment`, `fold_pair` numbers the combinations of an old and a new fold.
    """

    old: pd.DataFrame
    new: pd.DataFrame
    is_paired: bool = True
    """Whether the frames hold the same rows, in the same order and with the old run's folds."""
    adjustment: str = ""
    """A description, for display, of how differing time-ordered folds were accounted for."""


def select_samples(old: Analysis, new: Analysis) -> list[RowSample]:
    """Return the samples to compare the recommended methods on. The first is the main one.

    Appended rows move the boundaries of time-ordered folds, so the two runs forecast a row from
    different cutoffs. Under drift, that alone changes the error far more than a retraining does.
    """
    old_keys, new_keys = _compute_row_keys(old.results.table, new.results.table)
    old_frame = _get_outer_predictions(old, old_keys)
    new_frame = _get_outer_predictions(new, new_keys)
    shared = old_frame.merge(new_frame, on=["key", "copy", "repeat"], suffixes=("", "_new"))
    min_count = _MIN_SHARED_FRACTION * min(old_frame["row"].nunique(), new_frame["row"].nunique())
    if shared["row"].nunique() < min_count:
        return [RowSample(old_frame, new_frame, is_paired=False)]
    extra_horizon = (shared["horizon_new"] - shared["horizon"]).fillna(0)
    if not extra_horizon.any():
        return [_make_sample(shared)]
    # A later cutoff mainly adds an offset to the forecasts, so the first sample removes the mean
    # difference within each pair of folds. The second sample still detects a biased model.
    differences = (shared["predicted_new"] - shared["predicted"]).where(extra_horizon != 0, 0)
    fold_pairs = shared.groupby(["repeat", "fold", "fold_new"]).ngroup()
    pooled = shared.assign(fold=0, fold_pair=fold_pairs)  # A fold may have few shared rows.
    offsets = differences.groupby(fold_pairs).transform("mean")
    aligned = pooled.assign(predicted_new=shared["predicted_new"] - offsets)
    samples = [_make_sample(aligned, "The mean offset between the runs' forecasts was removed.")]
    if (extra_horizon <= 0).mean() >= _MIN_SUBSET_FRACTION:
        adjustment = "Only rows that the new run forecast from an equal or later cutoff are used."
        samples.append(_make_sample(pooled[extra_horizon <= 0], adjustment))
    return samples


def _compute_row_keys(old: Table, new: Table) -> list[np.ndarray]:
    """Return keys that are equal for the same row, even if columns or the row order changed."""
    if np.array_equal(old.target, new.target):
        return [np.arange(old.row_count)] * 2
    names = [name for name in old.features if name in new.features]
    return [hash_rows(table.features[names], table.target) for table in (old, new)]


def _get_outer_predictions(run: Analysis, keys: np.ndarray) -> pd.DataFrame:
    """Return the outer predictions. `horizon` counts the time steps since the fold's start."""
    predictions, order = run.results.predictions, run.results.table.order
    frame = predictions[["row", "repeat", "fold", "target"]].assign(
        key=keys[predictions["row"]],
        predicted=predictions[run.recommended],
        weight=run.sample_weights,
        time=np.nan if order is None else order[predictions["row"]],
    )
    return frame.assign(
        copy=frame.groupby(["key", "repeat"]).cumcount(),
        horizon=frame["time"] - frame.groupby(["repeat", "fold"])["time"].transform("min"),
    )


def _make_sample(shared: pd.DataFrame, adjustment: str = "") -> RowSample:
    old = shared.assign(weight=shared["weight_new"])
    new = old.assign(row=old["row_new"], predicted=old["predicted_new"])
    return RowSample(old, new, adjustment=adjustment and f"The folds' cutoffs differ. {adjustment}")
