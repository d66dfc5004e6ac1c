"""Detect that two tables hold the same target on different scales."""

import numpy as np
import pandas as pd

from bench.data.table import Table, hash_rows
from bench.errors import InputError
from bench.utils.formatting import format_number

_MIN_MATCHED_ROWS = 10
_MIN_RANK_CORRELATION = 0.95
# A few corrected rows may invert this fraction of adjacent values; noise inverts far more.
_MAX_INVERSION_FRACTION = 0.05
# Differences up to this fraction of the target's standard deviation count as rounding.
_MAX_ROUNDING_FRACTION = 0.01
# Without matched rows, only the distributions can be compared. Over time they may drift far.
_MAX_SCALE_RATIO = 3
_MAX_SCALE_RATIO_OVER_TIME = 8


def check_same_scale(old: Table, new: Table) -> None:
    """Raise `InputError` if the target was rescaled, shifted or transformed between the tables."""
    pairs = _match_targets(old, new)
    distinct_pairs = pairs.drop_duplicates()
    if len(pairs) >= _MIN_MATCHED_ROWS and len(distinct_pairs) > 2:
        if distinct_pairs["old"].eq(distinct_pairs["new"]).mean() >= 0.5:
            return
        if _is_monotonic(pairs):
            if _is_rounding(distinct_pairs):
                return
            old_values, new_values = pairs["old"].to_numpy(), pairs["new"].to_numpy()
            raise _make_scale_error(old_values, new_values, "the matched rows")
    is_ordered = old.order is not None or new.order is not None
    max_ratio = _MAX_SCALE_RATIO_OVER_TIME if is_ordered else _MAX_SCALE_RATIO
    if _has_distribution_mismatch(old.target, new.target, max_ratio):
        raise _make_scale_error(old.target, new.target, "all rows")


def _match_targets(old: Table, new: Table) -> pd.DataFrame:
    """Return the `old` and `new` target of each row whose common features are equal."""
    names = [name for name in old.features if name in new.features]
    if not names:
        return pd.DataFrame({"old": [], "new": []})
    frames = []
    for label, table in (("old", old), ("new", new)):
        keys = pd.Series(hash_rows(table.features[names], np.zeros(table.row_count)))
        copies = keys.groupby(keys).cumcount()
        frames.append(pd.DataFrame({"key": keys, "copy": copies, label: table.target}))
    return frames[0].merge(frames[1], on=["key", "copy"])[["old", "new"]]


def _is_monotonic(pairs: pd.DataFrame) -> bool:
    """Return whether `new` is a monotonic function of `old`, unlike another period's values."""
    correlation = pairs.corr("spearman").iloc[0, 1]
    if not abs(correlation) >= _MIN_RANK_CORRELATION:
        return False
    oriented = pairs.assign(new=pairs["new"] * np.sign(correlation)).drop_duplicates()
    steps = np.diff(oriented.sort_values(["old", "new"])["new"])
    return bool((steps < 0).mean() <= _MAX_INVERSION_FRACTION)


def _is_rounding(pairs: pd.DataFrame) -> bool:
    coarse, fine = sorted((np.unique(values) for _, values in pairs.items()), key=len)
    step = np.median(np.diff(coarse)) if len(coarse) < len(fine) else 0
    tolerance = max(step, _MAX_ROUNDING_FRACTION * pairs["old"].std())
    return bool((pairs["new"] - pairs["old"]).abs().quantile(0.9) <= tolerance)


def _has_distribution_mismatch(old: np.ndarray, new: np.ndarray, max_ratio: float) -> bool:
    """Return whether both magnitude and dispersion differ, or the ranges are far apart."""
    magnitude_ratio = _compute_magnitude(new) / _compute_magnitude(old)
    dispersions = [_compute_magnitude(values - np.median(values)) for values in (old, new)]
    ratios = np.array([magnitude_ratio, dispersions[1] / dispersions[0]])
    distance = max(old.min(), new.min()) - min(old.max(), new.max())
    is_shifted = distance > max_ratio * max(np.ptp(old), np.ptp(new))
    return bool(is_shifted or (ratios > max_ratio).all() or (ratios < 1 / max_ratio).all())


def _compute_magnitude(values: np.ndarray) -> float:
    """Return the median absolute value without the zeros, which may be the majority."""
    return float(np.median(np.abs(values[values != 0])))


def _make_scale_error(old: np.ndarray, new: np.ndarray, sample_label: str) -> InputError:
    return InputError(
        "The targets are on different scales, so the errors cannot be compared. On "
        f"{sample_label}, the target ranges from {_format_range(old)} in the old run and from "
        f"{_format_range(new)} in the new run. Convert one table to the other's unit and rerun it."
    )


def _format_range(values: np.ndarray) -> str:
    low, high, median = map(format_number, (values.min(), values.max(), np.median(values)))
    return f"{low} to {high} (median {median})"
