"""Parse times of day and durations."""

import re

import numpy as np
import pandas as pd

from bench.io.cells import CLOCK_TIME_PATTERN, DURATION_PATTERN, extract_groups, split_words
from bench.io.columns.spec import ValueFormat

_SECONDS_PER_DAY = 86_400
_SECONDS_PER_UNIT = {"w": 7 * _SECONDS_PER_DAY, "d": _SECONDS_PER_DAY, "h": 3600, "m": 60, "s": 1}
_DURATION_NAME = re.compile(
    r"durat|dur[ée]e|dauer|elapsed|length|run ?time|\b(?:pace|laps?|laptime|split|minutes|mm ss)\b"
    r"|\b(?:race|chip|gun|net) time"
)
_HOURS_NAME = re.compile(
    r"\b(?:hours?|hrs?|hh?|sleep|shift|work(?:ed|ing)?|overtime|flight|marathon|movie|film)\b"
)
_MIN_MEDIAN_HOUR = 6
"""A column whose median is before this hour is more likely to hold durations than times of day."""


class TimeCells:
    """A text column without its missing values, split into the fields of times or durations."""

    def __init__(self, text: pd.Series) -> None:
        self._index, self._name = text.index, " ".join(split_words(str(text.name)))
        self._codes, unique_cells = text.factorize()
        cells = pd.Series(unique_cells, dtype="str").str.replace("[\xa0\u202f]", " ", regex=True)
        self._unit_amounts = _parse_groups(extract_groups(cells, DURATION_PATTERN))
        clock = extract_groups(cells, CLOCK_TIME_PATTERN)
        # The pattern also matches 7 and 14.05, which are not evidently times.
        has_marker = cells.str.contains(r"(?i)[:hap]|\..*\.")
        self._meridiem_hours = clock["meridiem"].str.lower().map({"a": 0, "p": 12}).astype(float)
        self._clock = _parse_groups(clock.drop(columns="meridiem")).where(has_marker, axis=0)

    def to_seconds(self, value_format: ValueFormat = "") -> pd.Series:
        """Return each cell in seconds, or NaN if it is neither a time nor a duration."""
        clock, meridiem_hours = self._clock, self._meridiem_hours
        hour = clock["first"].where(
            meridiem_hours.isna(),
            (clock["first"] % 12 + meridiem_hours).where(clock["first"] <= 12),
        )
        zero_filled = clock.fillna(0)
        seconds = 3600 * hour + 60 * zero_filled["second"] + zero_filled["third"]
        if value_format == "duration_mm_ss":
            seconds = seconds.where(clock["third"].notna(), seconds / 60)
        seconds += _SECONDS_PER_DAY * zero_filled["days"] + zero_filled["fraction"]
        durations = (self._unit_amounts * pd.Series(_SECONDS_PER_UNIT)).sum(axis=1, min_count=1)
        return pd.Series(seconds.fillna(durations).to_numpy()[self._codes], self._index)

    def infer_duration_format(self) -> ValueFormat:
        """Return the format of the durations, or "" if the cells are times of day."""
        if self._meridiem_hours.notna().any():
            return ""
        clock = self._clock.dropna(subset="first")
        two_field_times = clock[clock["third"].isna()]
        has_units = self._unit_amounts.notna().any(axis=None)
        has_fractions = two_field_times["fraction"].notna().any()
        seconds = self.to_seconds()
        fits_day = seconds.median() >= 3600 * _MIN_MEDIAN_HOUR and seconds.max() <= _SECONDS_PER_DAY
        if fits_day and not (has_units or has_fractions or _DURATION_NAME.search(self._name)):
            return ""
        if has_fractions or 0 < len(two_field_times) < len(clock):
            return "duration_mm_ss"
        has_hours = has_units or not len(two_field_times) or _HOURS_NAME.search(self._name)
        return "duration_hh_mm" if has_hours else "duration_mm_ss"

    @property
    def is_quantity(self) -> bool:
        """Whether the cells have a single unit, as in "90 min", or an "m" that may mean months."""
        units = set(self._unit_amounts.columns[self._unit_amounts.notna().any()])
        may_be_months = "m" in units and not units & {"h", "s"}
        return self._clock["first"].isna().all() and (len(units) < 2 or may_be_months)


def to_times_of_day(seconds: pd.Series) -> pd.Series:
    """Convert seconds since midnight to datetimes on 1970-01-01."""
    microseconds = (seconds * 1e6).round().to_numpy()
    with np.errstate(invalid="ignore"):
        return pd.Series(microseconds.astype("datetime64[us]"), seconds.index)


def is_time_of_day_column(dates: pd.Series) -> bool:
    """Return whether all `dates` are on 1970-01-01, as times of day are in `Table.features`."""
    return bool(dates.dropna().between("1970-01-01", "1970-01-02").all())


def _parse_groups(groups: pd.DataFrame) -> pd.DataFrame:
    """Convert the result of `extract_groups` to floats, with NaN for unmatched groups."""
    return groups.mask(groups == "").astype(float)
