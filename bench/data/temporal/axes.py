"""List the columns that may be a table's time axis, without using the target."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from bench.data.encoding import to_epoch_days
from bench.io import name_patterns as patterns
from bench.io.name_patterns import match_name_pattern

AxisType: TypeAlias = Literal["date", "calendar", "wave", "counter", "duration", "row_number"]

MIN_SERIES_LENGTH = 12
# Columns are a key if this fraction of the rows is unique. Real files have a few duplicates.
MIN_UNIQUE_FRACTION = 0.95
# Distinct times that a sorted column with duplicates needs.
# Fewer may be a month's days or a factor.
_MIN_LOG_LENGTH = 32
_MAX_AXES_PER_TYPE = 3
_DAYS_PER_YEAR = 365.2425
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SUBDIVISIONS = {
    patterns.MONTH_NAME: (1, 12),
    patterns.WEEK_NAME: (0, 54),
    patterns.QUARTER_NAME: (1, 4),
    patterns.DAY_NAME: (1, 31),
    patterns.HOUR_NAME: (0, 25),
}
"""The first value and the number of values of each calendar unit."""
_COUNTER_TYPES: dict[str, AxisType] = {
    patterns.PANEL_PERIOD_NAME: "wave",
    patterns.COUNTER_NAME: "counter",
    patterns.DURATION_NAME: "duration",
}


@dataclass(frozen=True)
class TimeAxis:
    """One or more columns that give each row a time."""

    columns: tuple[str, ...]
    """The column names, with the coarsest unit first."""
    type: AxisType
    is_series: bool = False
    """Whether it orders single rows. Otherwise it can only be the period of a panel."""
    step: float = 1.0
    """A counter's increment."""

    def compute_times(self, features: pd.DataFrame) -> np.ndarray:
        """Return each row's time in days, or in steps of a counter; NaN where it is missing."""
        if self.type == "date":
            return to_epoch_days(features[self.columns[0]])
        if self.type != "calendar":
            return _parse_numbers(features[self.columns[0]]) / self.step
        days, unit_days = np.zeros(len(features)), _DAYS_PER_YEAR
        for name in self.columns:
            units = (unit for key, unit in _SUBDIVISIONS.items() if match_name_pattern(key, name))
            start, count = next(units, (0, 1))
            unit_days /= count
            days += (_parse_numbers(features[name]) - start) * unit_days
        return days


def find_time_axes(features: pd.DataFrame) -> list[TimeAxis]:
    """Return the candidates: dates first, then calendar columns, then counters."""
    columns = {
        str(name): column
        for name, column in features.items()
        if not match_name_pattern(patterns.ORIGIN_DATE_NAME, name)
    }
    non_date_columns = {
        name: column for name, column in columns.items() if column.dtype.kind != "M"
    }
    return [
        *_find_date_axes(features, list(columns)),
        *islice(_find_calendar_axes(features, non_date_columns), _MAX_AXES_PER_TYPE),
        *islice(_find_counter_axes(non_date_columns), _MAX_AXES_PER_TYPE),
    ]


def is_row_number(values: pd.Series) -> bool:
    """Return whether `values` count the rows from 0 or 1, with at most a tenth skipped."""
    if values.dtype.kind != "f" or not 0 <= values.iloc[0] <= 1:
        return False
    if not len(values) - 1 <= values.iloc[-1] <= 1.1 * len(values):
        return False
    return bool((np.diff(values) > 0).all() and (values % 1 == 0).all())


def _find_date_axes(features: pd.DataFrame, names: list[str]) -> Iterator[TimeAxis]:
    """Yield the dates that may be a row's timestamp, which excludes one years before another."""
    dates = {
        str(name): to_epoch_days(column)
        for name, column in features.select_dtypes("datetime").items()
        if column.notna().mean() > 0.5
    }
    # A time of day is stored as a time on day 0.
    dates = {name: days for name, days in dates.items() if np.nanmax(np.abs(days)) > 1}
    series = [name for name in dates if features[name].nunique() >= MIN_SERIES_LENGTH]
    latest = np.fmax.reduce([dates[name] for name in series]) if series else -np.inf
    for name, days in dates.items():
        if name in names and np.nanmedian(np.fmax(latest, days) - days) < 2 * 365:
            yield TimeAxis((name,), "date", is_series=name in series)


def _find_calendar_axes(
    features: pd.DataFrame, columns: dict[str, pd.Series]
) -> Iterator[TimeAxis]:
    """Yield each year with its subdivisions and alone. A month with a day needs no year."""
    month, week, quarter, day, hour = (
        _find_subdivision(columns, pattern) for pattern in _SUBDIVISIONS
    )
    subdivisions = month + day + hour if month and day else month or week or quarter
    by_name = sorted(columns, key=lambda name: not match_name_pattern(patterns.YEAR_NAME, name))
    years = list(islice((name for name in by_name if _is_year(columns[name])), _MAX_AXES_PER_TYPE))
    keys = [key for year in years for key in ((year, *subdivisions), (year,))]
    for key in dict.fromkeys(keys or ([subdivisions] if month and day else [])):
        times = TimeAxis(key, "calendar").compute_times(features)
        is_date = len(key) >= 3 and pd.Series(times).nunique() >= MIN_SERIES_LENGTH
        # Cross-sections are often sorted by a year, such as that of a car's model.
        yield TimeAxis(key, "calendar", is_date or _is_series(times, allow_duplicates=len(key) > 1))


def _find_subdivision(columns: dict[str, pd.Series], pattern: str) -> tuple[str, ...]:
    start, count = _SUBDIVISIONS[pattern]
    for name, column in columns.items():
        if match_name_pattern(pattern, name) and _is_within(column, start, start + count - 1):
            return (name,)
    return ()


def _is_year(column: pd.Series) -> bool:
    if match_name_pattern(patterns.YEAR_NAME, column.name):
        return _is_within(column, 0, 2200)
    if match_name_pattern(patterns.QUALIFIED_YEAR_NAME, column.name):
        return _is_within(column, 1000, 2200)
    # Under any other name, such as one in another language, the values must be recent years.
    if column.dtype.kind != "f" or not 1850 <= column.iloc[0] <= 2100:
        return False
    return _is_within(column, 1850, 2100) and _compute_step(column.to_numpy()) <= 5


def _find_counter_axes(columns: dict[str, pd.Series]) -> Iterator[TimeAxis]:
    for name, column in columns.items():
        types = (type for key, type in _COUNTER_TYPES.items() if match_name_pattern(key, name))
        if axis_type := next(types, None):
            times = _parse_numbers(column)
            step, is_duration = _compute_step(times), axis_type == "duration"
            # Elapsed time starts at 0 or at one step. A sweep of a setting starts anywhere.
            if np.isfinite(step) and not (is_duration and np.nanmin(times) > 1.01 * step):
                is_series = _is_series(times, allow_duplicates=not is_duration)
                yield TimeAxis((name,), axis_type, is_series, step)
        elif is_row_number(column) and not match_name_pattern(patterns.RANK_NAME, name):
            yield TimeAxis((name,), "row_number", is_series=len(column) >= MIN_SERIES_LENGTH)


def _is_series(times: np.ndarray, *, allow_duplicates: bool) -> bool:
    """Return whether `times` fill half of a regular grid, and are unique or a sorted log."""
    times = times[~np.isnan(times)]
    distinct = np.unique(times)
    if len(distinct) < MIN_SERIES_LENGTH:
        return False
    if len(distinct) * _compute_step(distinct) < np.ptp(distinct) / 2:
        return False
    is_log = allow_duplicates and len(distinct) >= _MIN_LOG_LENGTH and is_monotonic(times)
    return is_log or len(distinct) >= MIN_UNIQUE_FRACTION * len(times)


def is_monotonic(values: np.ndarray) -> bool:
    differences = np.diff(values)
    return bool((differences >= 0).all() or (differences <= 0).all())


def is_contiguous(values: np.ndarray) -> bool:
    """Return whether the rows of each distinct value are adjacent, with two or more on average."""
    run_count = np.count_nonzero(np.diff(values)) + 1
    return bool(1 < run_count <= len(values) / 2 and run_count == len(pd.unique(values)))


def _compute_step(times: np.ndarray) -> float:
    """Return the smallest difference between distinct `times`, or infinity if there is none."""
    return float(np.diff(np.unique(times[~np.isnan(times)])).min(initial=np.inf))


def _is_within(column: pd.Series, low: float, high: float) -> bool:
    numbers = _parse_numbers(column)
    numbers = numbers[~np.isnan(numbers)]
    return len(numbers) > len(column) / 2 and low <= numbers.min() and numbers.max() <= high


def _parse_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype != "category":
        return column.to_numpy(np.float64)
    numbers = [_parse_label(str(label)) for label in column.cat.categories]
    return np.array([*numbers, np.nan])[column.cat.codes]


def _parse_label(label: str) -> float:
    """Return a number that sorts labels such as "Mar", "Q3", "2019/20" or "2019-W05"."""
    if match := re.fullmatch(r"\D{0,8}(\d{1,9})(?:\D{1,3}(\d{1,4}))?", label):
        return int(match[1]) + int(match[2] or 0) / 10_000
    prefix = label[:3].lower()
    return _MONTHS.index(prefix) + 1 if prefix in _MONTHS else np.nan
