"""Parse dates, without guessing the order of day, month and year."""

import pandas as pd

from bench.config.source import DateOrder
from bench.errors import format_option
from bench.io.cells import (
    DATE_PATTERN,
    MONTH_PATTERN,
    WEEKDAY_PATTERN,
    make_cell_error,
    match_arrow_pattern,
    to_arrow_strings,
)

_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[-+\d:.Z]*)?"
_THREE_NUMBERS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
_DAY_FIRST = r"(?:1[3-9]|[23]\d)[-/.]\d\d?[-/.]"
_MONTH_FIRST = r"\d\d?[-/.](?:1[3-9]|[23]\d)[-/.]"
_YEAR_AT_EITHER_END = r"\d\d-(?:0\d|1[012])-(?:[012]\d|3[01])\b"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_DOTTED = r"\d\.\d\d?\."
_DAY_EQUALS_MONTH = "(?:" + "|".join(f"0?{n}[-/.]0?{n}" for n in range(1, 13)) + ")[-/.]"
_ISO_REPLACEMENT_BY_ORDER: dict[DateOrder, str] = {
    "day-first": r"\3-\2-\1",
    "month-first": r"\3-\1-\2",
    "year-first": r"\1-\2-\3",
}
_SUBSTITUTIONS = (
    # Two-digit years run from 1969 to 2068, as in `strptime`.
    (rf"(?i)^(\d\d?[ -]?{MONTH_PATTERN}[ ,-]*|)(69|[7-9]\d)(-\d\d?-|$| \d\d?:)", r"\g<1>19\2\3"),
    (rf"(?i)^(\d\d?[ -]?{MONTH_PATTERN}[ ,-]*|)(\d\d)(-\d\d?-|$| \d\d?:)", r"\g<1>20\2\3"),
    (r" ?(?:GMT|UTC)([-+]\d[\d:]*).*", r"\1"),  # The general parser would flip its sign.
    *((f"[ -]?[Qq]{quarter + 1}$", f"-{3 * quarter + 1:02}-01") for quarter in range(4)),
)


def is_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(DATE_PATTERN)


def is_iso_date_column(text: pd.Series) -> bool:
    """Return whether every cell is year-month-day with an optional time, which is unambiguous."""
    return bool(match_arrow_pattern(to_arrow_strings(text), _ISO_DATE).all())


def detect_date_order(text: pd.Series) -> DateOrder | None:
    """Return the order that the days above 12 imply, or None if there are none."""
    if is_iso_date_column(text):
        return None
    text = _strip_weekday(text)
    if text.str.match(_YEAR_AT_EITHER_END).all():
        return None  # As in 24-01-15.
    day_first_count = text.str.match(_DAY_FIRST).sum()
    month_first_count = text.str.match(_MONTH_FIRST).sum()
    if day_first_count or month_first_count:
        return "day-first" if day_first_count >= month_first_count else "month-first"
    return None


def get_default_date_order(text: pd.Series) -> DateOrder | None:
    """Return the order for a column in which none was detected, or None if no cell needs one.

    Dotted dates are day-first. Any other ambiguous date raises `InputError`.
    """
    if is_iso_date_column(text):
        return None
    ambiguous_cells = text[_strip_weekday(text).str.match(_THREE_NUMBERS)]
    if not ambiguous_cells.str.contains(_DOTTED).all():
        raise make_cell_error(
            ambiguous_cells,
            f"has an ambiguous date order. Specify it with {format_option('date_order')}.",
            parameter="date_order",
        )
    return "day-first" if len(ambiguous_cells) else None


def choose_new_date_order(
    text: pd.Series, training_order: DateOrder | None, detected_order: DateOrder | None
) -> DateOrder | None:
    """Return the order for ambiguous dates in new rows, such as 01/02/2024.

    `training_order` takes precedence. If `detected_order` contradicts it, either choice would be a
    silent error for some caller, so the file is rejected.
    """
    cells = _strip_weekday(text)
    is_ambiguous = cells.str.match(_THREE_NUMBERS) & ~_has_unambiguous_order(cells)
    if training_order == "year-first":
        if not cells[is_ambiguous].str.match(_YEAR_LAST).any():
            return training_order
        training_order = None
    if not is_ambiguous.any():
        return detected_order or training_order
    is_dotted = cells[is_ambiguous].str.contains(_DOTTED).any()
    if not training_order and not (is_dotted and detected_order):
        return detected_order or get_default_date_order(text[is_ambiguous])
    order = training_order or "day-first"
    is_conflicting = is_ambiguous & ~cells.str.match(_DAY_EQUALS_MONTH)
    if detected_order not in (None, order) and is_conflicting.any():
        raise make_cell_error(
            text[is_conflicting],
            f"is ambiguous: other cells are {detected_order}, but the model parses such dates "
            f"as {order}. Specify the order with {format_option('date_order')}.",
            parameter="date_order",
        )
    return order


def parse_dates(text: pd.Series, order: DateOrder | None) -> pd.Series:
    """Return naive datetimes, with time zones converted to UTC and NaT for unparseable cells."""
    codes, unique_cells = text.factorize()
    cells = pd.Series(unique_cells, dtype="str")
    if is_iso_date_column(cells) and not (dates := _parse_iso_dates(cells)).hasnans:
        return pd.Series(dates.to_numpy()[codes], text.index)
    dates = _parse_date_cells(_strip_weekday(cells.where(is_date(cells))), order)
    return pd.Series(dates.to_numpy()[codes], text.index)


def _strip_weekday(text: pd.Series) -> pd.Series:
    return text.str.replace(f"(?i)^{WEEKDAY_PATTERN}", "", regex=True)


def _has_unambiguous_order(text: pd.Series) -> pd.Series:
    """Return whether each cell has a day above 12 that cannot be a year."""
    has_day = text.str.match(_DAY_FIRST) | text.str.match(_MONTH_FIRST)
    return has_day & ~(text.str.match(_YEAR_AT_EITHER_END) & text.str.match(_DAY_FIRST))


def _parse_date_cells(cells: pd.Series, order: DateOrder | None) -> pd.Series:
    if (has_three_numbers := cells.str.match(_THREE_NUMBERS)).any():
        orders = pd.Series(order, cells.index, object)
        is_unambiguous = _has_unambiguous_order(cells)
        if order == "year-first":
            is_unambiguous &= cells.str.match(_YEAR_LAST)
        orders[is_unambiguous] = "month-first"
        orders[is_unambiguous & cells.str.match(_DAY_FIRST)] = "day-first"
        for cell_order in orders[has_three_numbers].dropna().unique():
            reordered = cells.str.replace(
                _THREE_NUMBERS, _ISO_REPLACEMENT_BY_ORDER[cell_order], regex=True
            )
            cells = cells.mask(orders == cell_order, reordered)
    if not cells.str.fullmatch(r"\d{4}-[-+\d:. TZ]*").all():
        for pattern, replacement in _SUBSTITUTIONS:
            cells = cells.str.replace(pattern, replacement, regex=True)
    dates = _parse_iso_dates(cells)
    # The general parser is slow, and would swap a month above 12 with its day.
    is_unparsed = dates.isna() & ~cells.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")
    dates[is_unparsed] = to_naive_utc(
        pd.to_datetime(cells[is_unparsed], format="mixed", errors="coerce", utc=True)
    )
    return dates


def _parse_iso_dates(cells: pd.Series) -> pd.Series:
    return to_naive_utc(pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True))


def to_naive_utc(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_convert(None).dt.as_unit("us")
