"""Parse dates that are written as numbers: 20220101, Unix times and spreadsheet serials."""

import numpy as np

from bench.io.cells import split_words
from bench.io.columns.spec import ValueFormat

EPOCH_FORMATS: dict[ValueFormat, tuple[int, int]] = {
    "spreadsheet_serial": (25_569, 1),
    "unix_s": (0, 86_400),
    "unix_ms": (0, 86_400 * 10**3),
    "unix_us": (0, 86_400 * 10**6),
    "unix_ns": (0, 86_400 * 10**9),
}
"""Each format's value on 1970-01-01, and its increment per day."""
_DATE_FORMATS: tuple[ValueFormat, ...] = ("yyyymmdd", *EPOCH_FORMATS)
_PLAUSIBLE_YEARS = {"yyyymmdd": (1800, 2100), "spreadsheet_serial": (1927, 2060)}
_PLAUSIBLE_UNIX_YEARS = (1980, 2050)
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "dob", "birthdate", "birthday"}
_PERIOD_NAMES = {"day", "week", "month", "period", "yyyymm"}
_TIME_WORDS = {"time", "t", "ts", "dt", "epoch", "unix", "unixtime", "utc", "zeit", "data", "when"}
_TIME_WORDS |= {"created", "updated", "modified", "published", "posted", "launched", "deadline"}
_RELATION_WORDS = {"per", "to", "since", "until", "at", "on", "by"}
_QUANTITY_WORDS = {"count", "num", "total", "sum", "amount", "price", "cost", "sales", "value"}
_QUANTITY_WORDS |= {"balance", "rate", "bytes", "size", "duration", "elapsed", "spent", "cpu"}
_MIN_VALID_FRACTION = 0.98
_MIN_UNIQUE_DAYS = 5
_MIN_UNIQUE_VALUES = 13
"""Both apply if the column name implies no date: fewer values could be valid dates by chance."""


def infer_numeric_date_format(values: np.ndarray, name: str, has_id_name: bool) -> ValueFormat:
    """Return the format in which `values` are dates, or "" for ordinary numbers."""
    values = values[(values > 0) & (values != 99_999_999)]
    if not len(values) or np.median(values) < 10_000:
        return ""
    values, words = np.unique(values), split_words(name) or [""]
    # "sales_date" is a date, while "sales_to_date" and "date_count" are quantities.
    is_quantity = _RELATION_WORDS.intersection(words[:-1]) or (
        _QUANTITY_WORDS.intersection(words) and words[-1] not in _DATE_WORDS
    )
    has_date_name = not is_quantity and bool(
        _DATE_WORDS.intersection(words) or "".join(words) in _PERIOD_NAMES
    )
    has_time_name = has_date_name or bool(
        not is_quantity and (_TIME_WORDS.intersection(words) or words[-1] in ("at", "on"))
    )
    unique_count = 0 if has_id_name else len(values)
    for date_format in _DATE_FORMATS:
        if date_format == "yyyymmdd":
            min_count = _MIN_UNIQUE_DAYS if values[0] > 1e7 else _MIN_UNIQUE_VALUES
            has_evidence = has_time_name or unique_count >= min_count
        elif date_format == "spreadsheet_serial":  # Prices and counts have the same range.
            has_evidence = has_date_name
        elif date_format == "unix_s" and words[-1] in ("ms", "us", "ns"):
            has_evidence = False  # The name indicates a duration of that size.
        else:
            has_enough_values = unique_count >= _MIN_UNIQUE_VALUES
            is_regular = has_enough_values and _has_integer_minute_steps(values, date_format)
            has_evidence = has_time_name or is_regular
        if not has_evidence:
            continue
        if _is_plausible(_to_dates(values, date_format), date_format).mean() >= _MIN_VALID_FRACTION:
            return date_format
    return ""


def parse_numeric_dates(values: np.ndarray, date_format: ValueFormat) -> np.ndarray:
    """Return datetime64 values in `date_format`, or else in any format with a plausible date."""
    dates = np.full(len(values), np.datetime64("NaT", "us"))
    for candidate in (date_format, *_DATE_FORMATS) if date_format else _DATE_FORMATS:
        if (is_unparsed := np.isnat(dates) & (values > 0)).any():
            parsed = _to_dates(values[is_unparsed], candidate)
            dates[is_unparsed] = np.where(
                _is_plausible(parsed, candidate), parsed, dates[is_unparsed]
            )
    if date_format and (is_unparsed := np.isnat(dates) & (values > 0)).any():
        dates[is_unparsed] = _to_dates(values[is_unparsed], date_format)
    return dates


def _has_integer_minute_steps(values: np.ndarray, date_format: ValueFormat) -> bool:
    """Return whether all differences are whole minutes, unlike those of round amounts of money."""
    minutes = np.diff(values) / (EPOCH_FORMATS[date_format][1] / 1440)
    return bool((minutes % 1 == 0).all())


def _is_plausible(dates: np.ndarray, date_format: ValueFormat) -> np.ndarray:
    first_year, last_year = _PLAUSIBLE_YEARS.get(date_format, _PLAUSIBLE_UNIX_YEARS)
    return (dates >= np.datetime64(str(first_year))) & (dates < np.datetime64(str(last_year + 1)))


def _to_dates(values: np.ndarray, date_format: ValueFormat) -> np.ndarray:
    if date_format == "yyyymmdd":
        return _parse_compact_dates(values)
    origin, step = EPOCH_FORMATS[date_format]
    days = (values - origin) / step
    milliseconds = np.where((days > -25_569) & (days < 84_000), days * 86_400_000, np.nan).round()
    with np.errstate(invalid="ignore"):
        return milliseconds.astype("datetime64[ms]").astype("datetime64[us]")


def _parse_compact_dates(values: np.ndarray) -> np.ndarray:
    """Parse yyyymm, yyyymmdd, and the latter with hh, hhmm or hhmmss after it."""
    is_valid = (values >= 1e5) & (values < 1e14)
    numbers = np.where(is_valid, values, 1e5).astype(np.int64)
    is_valid &= numbers == values
    numbers = np.where(numbers < 10**6, 100 * numbers + 1, numbers)
    for _ in range(3):
        numbers = np.where(numbers < 10**12, 100 * numbers, numbers)
    month, day, hour, minute, second = (numbers // 100**power % 100 for power in (4, 3, 2, 1, 0))
    year = numbers // 10**10
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    seconds = 86_400 * (day - 1) + 3600 * hour + 60 * minute + second
    dates = months.astype("datetime64[us]") + seconds.astype("timedelta64[s]")
    is_valid &= (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12)
    is_valid &= (dates.astype("datetime64[M]") == months) & (hour < 24) & (minute < 60)
    return np.where(is_valid & (second < 60), dates, np.datetime64("NaT", "us"))
