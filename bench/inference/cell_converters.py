"""Convert one cell that is typed, or is written as its training column was, without pandas.

Each converter gives the value that `TableParser` does, or raises `ValueError` to defer to it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bench.io.columns.parsing import parse_numeric_sentinels
from bench.io.columns.spec import DURATION_FORMATS, Column
from bench.io.limits import MAX_MAGNITUDE

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_ISO_DATE = re.compile(
    r"(?:19|20)\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?"
)
_NUMERIC_DATE = re.compile(
    r"(\d\d?)([-/.])(\d\d?)\2((?:19|20)\d\d)(?: (\d\d?):(\d\d)(?::(\d\d))?)?"
)
_MONTH_NAME_FORMATS = ("%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%b %d, %Y")
_CLOCK_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?")
_DURATION = re.compile(r"(\d{1,4})h(?: (\d\d?)m(?:in)?(?: (\d\d?)s)?)?")
_INTEGER = r"-?(?:0|[1-9]\d{0,14})"


def is_null(cell: Any) -> bool:
    """Return whether `cell` is None, NaN, NA or NaT."""
    return (
        cell is None
        or cell is pd.NA
        or cell is pd.NaT
        or (isinstance(cell, float) and cell != cell)
    )


def make_cell_converter(column: Column) -> Callable[[Any], float]:
    """Return a function from a cell of a numeric, date or time `column` to a number or days."""
    sentinels = set(parse_numeric_sentinels(column.sentinels))
    if column.role == "numeric":
        convert = partial(_convert_number, column, _compile_number_pattern(column))
    else:
        convert = (
            partial(_convert_date, column) if column.role == "date" else partial(_convert_time)
        )

    def convert_cell(cell: Any) -> float:
        is_text = isinstance(cell, str)
        if is_text and cell in column.sentinels:
            raise ValueError(cell)
        value = np.nan if is_null(cell) or (is_text and not cell) else convert(cell)
        value = np.nan if column.role == "numeric" and value in sentinels else value
        return 0.0 if column.value_format == "tick" and np.isnan(value) else value

    return convert_cell


def _compile_number_pattern(column: Column) -> re.Pattern[str]:
    """Return a pattern whose group `number` is a number with the training column's separators."""
    if column.decimal == "comma":  # With three decimals, the comma may separate thousands.
        number = rf"{_INTEGER}(?:,(?!\d{{3}}(?!\d))\d{{1,15}})?"
    elif column.decimal == "point" and not column.rules_out_thousands:
        number = rf"(?:{_INTEGER}|-?[1-9]\d{{0,2}}(?:,\d{{3}}){{1,4}})(?:\.\d{{1,15}})?"
    else:
        number = rf"{_INTEGER}(?:\.\d{{1,15}})?"
    unit = re.escape(column.unit or "") if column.base_unit in ("", column.unit) else ""
    if column.unit in ("$", "€", "£"):
        return re.compile(rf"{unit}?(?P<number>{number})")
    return re.compile(rf"(?P<number>{number})(?: ?{unit}){'' if unit == '%' else '?'}")


def _convert_number(column: Column, pattern: re.Pattern[str], cell: Any) -> float:
    if isinstance(cell, int | float | np.integer | np.floating) and not isinstance(cell, bool):
        magnitude: Any = abs(cell)
        if magnitude > MAX_MAGNITUDE or (column.unit == "%" and 0 < magnitude < 1):
            raise ValueError(cell)
        return float(cell)
    if column.value_format in DURATION_FORMATS and column.unit == "seconds":
        return _convert_duration(column, cell)
    if column.value_format or not isinstance(cell, str) or not (match := pattern.fullmatch(cell)):
        raise ValueError(cell)
    return float(match["number"].replace(",", "." if column.decimal == "comma" else ""))


def _convert_duration(column: Column, cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if not isinstance(cell, str) or not (
        match := _CLOCK_TIME.fullmatch(cell) or _DURATION.fullmatch(cell)
    ):
        raise ValueError(cell)
    hours, minutes, seconds = map(float, match.groups(0))
    if ":" in cell and match[3] is None and column.value_format == "duration_mm_ss":
        hours, minutes, seconds = 0, hours, minutes
    return 3600 * hours + 60 * minutes + seconds


def _convert_time(cell: Any) -> float:
    text = cell.isoformat() if isinstance(cell, time) else cell
    if not isinstance(text, str) or not (match := _CLOCK_TIME.fullmatch(text)):
        raise ValueError(cell)
    hour, minute, second = map(int, match.groups(0))
    return (datetime(1970, 1, 1, hour, minute, second) - _EPOCH) / _DAY


def _convert_date(column: Column, cell: Any) -> float:
    if type(cell) is date:
        cell = cell.isoformat()
    if isinstance(cell, str):
        cell = _parse_date(column, cell)
    elif isinstance(cell, pd.Timestamp) and not cell.nanosecond:
        cell = cell.to_pydatetime()
    if type(cell) is not datetime:
        raise ValueError(cell)
    return (cell.replace(tzinfo=None) - _EPOCH - (cell.utcoffset() or timedelta())) / _DAY


def _parse_date(column: Column, text: str) -> datetime:
    if _ISO_DATE.fullmatch(text):
        return datetime.fromisoformat(text)
    if column.date_order in ("day-first", "month-first") and (
        match := _NUMERIC_DATE.fullmatch(text)
    ):
        first, _, second, year, *clock = match.groups("0")
        month, day = (second, first) if column.date_order == "day-first" else (first, second)
        return datetime(*map(int, (year, month, day, *clock)))  # type: ignore[arg-type]
    for date_format in _MONTH_NAME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, date_format)
    raise ValueError(text)
