"""Detect sentinels: numbers that encode a missing value, such as -9999 among positive values."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.errors import format_option
from bench.io.cells import make_cell_error
from bench.io.columns.parsing import ParsedColumn
from bench.utils.formatting import format_count, format_list

NO_SENTINELS = "none"
"""The value of the `missing` option that disables the detection of sentinels."""
_ALL_NINES = re.compile(r"-?9{2,}(?:\.9+)?")
_MIN_SENTINEL_COUNT = 3
_MIN_UNIQUE_COUNT = 8
"""Among fewer unique values, only a number such as 999 or -99 can be an outlier."""


class _ValueRange(NamedTuple):
    """A summary of a column's values without the sentinel candidates."""

    low: float
    high: float
    step: float
    """The median difference between consecutive unique values."""
    unique_count: int
    ends_in_nine: bool
    """Whether most values end in 9, like the prices 49 and 19.99. Then 999 is a regular value."""

    @property
    def width(self) -> float:
        return self.high - self.low

    def compute_distance(self, value: float) -> float:
        """Return how far `value` is outside the range, or a negative number if it is inside."""
        return max(self.low - value, value - self.high)


def mask_sentinels(
    parsed: Mapping[str, ParsedColumn], target: str
) -> tuple[dict[str, ParsedColumn], list[str]]:
    """Return the columns with their sentinels masked and recorded, and a note on each sentinel."""
    numeric_columns = {
        name: result.values.to_numpy()
        for name, result in parsed.items()
        if result.column.role == "numeric"
    }
    target_values = numeric_columns.pop(target)
    sentinels = _find_sentinels(numeric_columns)
    feature_sentinels = sorted({value for values in sentinels.values() for value in values})
    sentinels[target] = _select_sentinels(target_values, feature_sentinels)
    masked, counts_by_sentinel = dict(parsed), dict[float, dict[str, int]]()
    for name, values in sentinels.items():
        if not values:
            continue
        column, series = parsed[name].column, parsed[name].values
        for value in values:
            counts_by_sentinel.setdefault(value, {})[name] = int((series == value).sum())
        column_sentinels = (*column.sentinels, *(f"{value:.15g}" for value in values))
        column = column.model_copy(update={"sentinels": column_sentinels})
        masked[name] = replace(parsed[name], column=column, values=series.mask(series.isin(values)))
    _reject_suspected_sentinel(masked[target])
    return masked, [
        f"Treated {value:.15g} as a missing value, because it is a repeated outlier: "
        f"{format_count(sum(counts.values()), 'cell')} in {format_list([*map(repr, counts)], 10)}. "
        f"Keep it with {format_option('missing', NO_SENTINELS)}."
        for value, counts in counts_by_sentinel.items()
    ]


def _reject_suspected_sentinel(target: ParsedColumn) -> None:
    """Raise for a target such as -9999 that no feature confirms, since only the user can decide."""
    values = target.values.to_numpy()
    for extreme in (np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)):
        if not _is_all_nines(extreme) or np.count_nonzero(values == extreme) < _MIN_SENTINEL_COUNT:
            continue
        value_range = _compute_range(values, [extreme])
        if not value_range or not _is_outlier(extreme, value_range):
            continue
        if extreme <= -999 or value_range.compute_distance(extreme) > 10 * value_range.width:
            raise make_cell_error(
                target.values[values == extreme].map("{:.15g}".format),
                f"may be a sentinel, because the other targets are between {value_range.low:g} and "
                f"{value_range.high:g}. Pass {format_option('missing', f'{extreme:.15g}')} to drop "
                f"these rows, or {format_option('missing', NO_SENTINELS)} to keep them.",
                parameter="missing",
            )


def _select_sentinels(values: np.ndarray, candidates: list[float]) -> list[float]:
    """Return the `candidates` that occur in `values`, well outside the range of the others."""
    occurring = [float(candidate) for candidate in candidates if (values == candidate).any()]
    value_range = _compute_range(values, occurring) if occurring else None
    return [value for value in occurring if value_range and _is_outside_range(value, value_range)]


def _find_sentinels(columns: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Return each column's sentinels.

    A sentinel that is detected in one column also applies to each column whose range it is well
    outside.
    """
    cell_counts: Counter[float] = Counter()
    column_counts: Counter[float] = Counter()
    certain_sentinels = set()
    for values in columns.values():
        for extreme in {
            np.fmin.reduce(values, initial=np.inf),
            np.fmax.reduce(values, initial=-np.inf),
        }:
            is_candidate = extreme < 0 or _is_all_nines(extreme)
            if not is_candidate or (count := np.count_nonzero(values == extreme)) < 2:
                continue
            value_range = _compute_range(values, [extreme])
            if not value_range or not _is_outlier(extreme, value_range):
                continue
            cell_counts[extreme] += int(count)
            column_counts[extreme] += 1
            if _is_all_nines(extreme) or (
                value_range.low >= 0 and value_range.compute_distance(extreme) > value_range.width
            ):
                certain_sentinels.add(extreme)
    sentinels = [
        value
        for value in sorted(cell_counts)
        if cell_counts[value] >= _MIN_SENTINEL_COUNT
        and (value in certain_sentinels or column_counts[value] > 1)
    ]
    return {name: _select_sentinels(values, sentinels) for name, values in columns.items()}


def _compute_range(values: np.ndarray, excluded: list[float]) -> _ValueRange | None:
    """Summarize `values` without `excluded`. Return None if under two unique values remain."""
    unique_values = np.unique(values[~np.isnan(values) & ~np.isin(values, excluded)])
    if len(unique_values) < 2:
        return None
    step = float(np.median(np.diff(unique_values)))
    sample = unique_values[:: len(unique_values) // 50 + 1]
    ends_in_nine = sum(f"{value:.12g}".endswith("9") for value in sample) > len(sample) / 2
    return _ValueRange(unique_values[0], unique_values[-1], step, len(unique_values), ends_in_nine)


def _is_all_nines(value: float) -> bool:
    return bool(_ALL_NINES.fullmatch(f"{value:.12g}"))


def _is_outlier(value: float, value_range: _ValueRange) -> bool:
    """Return whether `value` is far enough from `value_range` to be a sentinel candidate."""
    if value > 0 and value_range.ends_in_nine:
        return False
    distance = value_range.compute_distance(value)
    if _is_all_nines(value):
        is_only_negative = value < 0 <= value_range.low
        return distance > (10 * value_range.step if is_only_negative else 3 * value_range.width)
    width_fraction = 0.1 if value_range.low >= 0 else 1
    min_distance = max(width_fraction * value_range.width, 20 * value_range.step)
    is_integer = value % 1 == 0
    return value_range.unique_count >= _MIN_UNIQUE_COUNT and is_integer and distance > min_distance


def _is_outside_range(sentinel: float, value_range: _ValueRange) -> bool:
    """Return whether a detected `sentinel` applies to a column with this `value_range`.

    A positive one, such as 999, must be an outlier, because near other values it may be real.
    """
    return (
        _is_outlier(sentinel, value_range)
        or (sentinel < 0 and value_range.compute_distance(sentinel) > 10 * value_range.step)
        or sentinel < -1 < 0 <= value_range.low
    )
