"""Choose the time axis along which the target is dependent, if there is one."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from bench.data.temporal.axes import (
    MIN_SERIES_LENGTH,
    TimeAxis,
    find_time_axes,
    is_contiguous,
    is_monotonic,
)
from bench.data.temporal.drift import find_drift
from bench.data.temporal.panels import (
    encode_entities,
    find_entity_columns,
    is_autocorrelated,
    is_panel,
    subtract_means,
)

_MAX_PANEL_AXES = 6
# A column with at most this many values may be a factor of a designed experiment.
_MAX_FACTOR_LEVELS = 10
# The target is sorted if this fraction of its changes has one sign. It is below 1 to cover a
# file that is sorted in sections.
_MIN_SORTED_FRACTION = 0.9


@dataclass(frozen=True)
class TimeOrder:
    """A time axis along which the target is dependent."""

    axis: TimeAxis
    entity_columns: tuple[str, ...] = ()
    """The columns that identify a panel's series. Empty for a single series."""


def detect_time_order(
    features: pd.DataFrame, target: np.ndarray, groups: np.ndarray | None = None
) -> TimeOrder | None:
    """Return the axis along which `target` drifts or, without `groups`, that of a panel.

    Keeping `groups` in one fold already separates each entity's series from its own future."""
    axes = find_time_axes(features)
    series_axes = [axis for axis in axes if _is_drift_candidate(axis, features, target, groups)]
    for _, same_type_axes in groupby(series_axes, lambda axis: axis.type):
        if drifting_axis := find_drift(features, target, groups, list(same_type_axes)):
            return TimeOrder(drifting_axis)
    if groups is not None:
        return None
    time_columns = {name for axis in axes for name in axis.columns}
    for axis in [axis for axis in axes if axis.type != "row_number"][:_MAX_PANEL_AXES]:
        # The hour can be an entity beside a date, but the year cannot be one beside a month.
        excluded = axis.columns if axis.type in ("date", "calendar") else time_columns
        if entity_columns := _detect_panel(features, target, axis, list(excluded)):
            return TimeOrder(axis, entity_columns)
    return None


def _is_drift_candidate(
    axis: TimeAxis, features: pd.DataFrame, target: np.ndarray, groups: np.ndarray | None
) -> bool:
    if axis.type == "row_number":
        return axis.is_series and not _is_sorted(features.drop(columns=[*axis.columns]), target)
    if axis.type == "calendar" and not axis.is_series and groups is not None:
        row_indices, periods = _encode_periods(axis, features)
        return periods.max(initial=0) + 1 >= MIN_SERIES_LENGTH and is_panel(
            groups[row_indices], periods
        )
    return axis.is_series


def _is_sorted(features: pd.DataFrame, target: np.ndarray) -> bool:
    """Return whether the rows are sorted by the target or a feature.

    A noisy series rises and falls between rows; a sorted column does not."""
    signs = np.sign(np.diff(target))
    if max(np.sum(signs > 0), np.sum(signs < 0)) >= _MIN_SORTED_FRACTION * np.count_nonzero(signs):
        return True
    return any(_is_sort_key(column.dropna()) for _, column in features.items())


def _is_sort_key(column: pd.Series) -> bool:
    if column.dtype == "category":
        return is_contiguous(column.cat.codes.to_numpy())
    values = column.to_numpy().astype(np.float64)
    is_varying = len(values) > 1 and values[0] != values[-1]
    return is_varying and (is_monotonic(values) or is_contiguous(values))


def _encode_periods(axis: TimeAxis, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows that have a time, and the dense ranks of those times."""
    periods = pd.factorize(axis.compute_times(features), sort=True)[0]
    row_indices = np.flatnonzero(periods >= 0)
    return row_indices, periods[row_indices]


def _detect_panel(
    features: pd.DataFrame, target: np.ndarray, axis: TimeAxis, excluded: list[str]
) -> tuple[str, ...]:
    """Return the entity columns of a panel along `axis` whose series are dependent, or none."""
    row_indices, periods = _encode_periods(axis, features)
    if len(row_indices) < len(target):
        features, target = features.iloc[row_indices], target[row_indices]
    other_features = features.drop(columns=excluded)
    if not (entity_columns := find_entity_columns(other_features, periods)):
        return ()
    entities = encode_entities(features, entity_columns)
    if axis.type in ("counter", "duration") and periods.max() < _MAX_FACTOR_LEVELS:
        is_factorial = len(entity_columns) > 1 or entities.max() < _MAX_FACTOR_LEVELS
        if is_factorial or axis.step != 1:
            return ()
    deviations = subtract_means(target, entities)
    if deviations.std() <= 1e-9 * target.std():
        return ()
    is_dependent = is_autocorrelated(other_features, deviations, entities, periods) or find_drift(
        features, deviations, None, [axis]
    )
    return entity_columns if is_dependent else ()
