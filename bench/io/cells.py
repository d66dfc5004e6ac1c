"""Patterns for text cells, in RE2 syntax, and functions that match cells and report errors."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.errors import InputError
from bench.utils.formatting import pluralize

UNIVERSAL_MISSING_TOKENS = ("", "?", "n/a", "nan", "null", "#n/a", "<na>", "nat", r"\n")
"""Missing values in any column. "NA" and "None" are excluded, because they can be categories."""
PANDAS_MISSING_TOKENS = (
    *("NA", "None", "#NA", "#N/A N/A", "-NaN", "-nan"),
    *("1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
"""Further tokens that `pandas.read_csv` converts to NaN. In a file, they can be categories."""
MISSING_TOKENS = (
    *UNIVERSAL_MISSING_TOKENS,
    *map(str.lower, PANDAS_MISSING_TOKENS),
    *("n.a.", "n/d", "nil", "missing", "unknown", "not available", "(blank)"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "??", "???"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
)
"""Missing values in a numeric or date column, in lowercase."""

CURRENCY_PATTERN = (
    r"(?:[A-Z]{0,3}[$¢-¥֏৳฿៛₠-₿﷼]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|AED|BRL|DKK|HKD|IDR|KRW|MXN"
    r"|NOK|NZD|PKR|PLN|RUB|SEK|SGD|ZAR|R[sp]\.?|kr\.?|zł)"
)
DIGIT_GROUPS_PATTERN = "\\d{1,3}(?:[ \xa0\u202f'’_]\\d{3})+"
_NUMBER_PATTERN = (
    rf"[-+(]? ?{CURRENCY_PATTERN}? ?[-(]?(?:{DIGIT_GROUPS_PATTERN}|[.,]?\d)[\d.,]*(?:[eE][-+]?\d+)?"
    r" ?(?:[\p{L}\p{Sc}%°‰/][^\s()]{0,11}(?: \p{L}{1,6})?)?[-)]?"
)
"""A number with at most a short unit, which distinguishes a data row from a header."""
MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
WEEKDAY_PATTERN = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
DATE_PATTERN = (
    rf"(?i:(?:{WEEKDAY_PATTERN})?"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](?:\d\d)?\d\d|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d\.\d\d\.\d\d|(?:19|20)\d\d(?:-0\d|-1[012]|[ -]?q[1-4])"
    rf"|\d\d?[ -]?{MONTH_PATTERN}[ ,-]*(?:\d\d)?\d\d"
    rf"|{MONTH_PATTERN}[ -](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}})"
    r"(?:[ T,]+\d\d?:\d\d.*)?|\d{8}(?:T\d{4,6}Z?|[ T]\d\d:\d\d[\d:]*))"
)
_AMOUNT_PATTERN = r"\d{1,9}(?:\.\d+)?"
DURATION_PATTERN = (
    rf"(?i:p?(?:(?P<w>{_AMOUNT_PATTERN}) ?w(?:eeks?|ks?)?,? ?)?"
    rf"(?:(?P<d>{_AMOUNT_PATTERN}) ?d(?:ays?)?,? ?)?t?"
    rf"(?:(?P<h>{_AMOUNT_PATTERN}) ?h(?:ours?|rs?)?\.?,? ?)?"
    rf"(?:(?P<m>{_AMOUNT_PATTERN}) ?m(?:in(?:ute)?s?)?\.?,? ?)?"
    rf"(?:(?P<s>{_AMOUNT_PATTERN}) ?s(?:ec(?:ond)?s?)?\.?)?)"
)
"""A duration with units, such as 2h 50m. The empty string also matches."""
CLOCK_TIME_PATTERN = (
    r"(?i:(?:(?P<days>\d{1,5}) days?,? )?(?P<first>\d{1,6})"
    r"(?:[:.h](?P<second>[0-5]\d)(?:[:.](?P<third>[0-5]\d))?(?P<fraction>\.\d+)?)?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?)"
)
"""A time or a duration such as 14:05, 18.00.00, 2 PM or 26:30:00. A bare number also matches."""


def match_tokens(text: pd.Series, tokens: Sequence[str]) -> pd.Series:
    """Return whether each cell, in lowercase, is one of `tokens`."""
    is_token = pc.is_in(pc.utf8_lower(to_arrow_strings(text)), to_arrow_strings(tokens))
    return pd.Series(is_token.to_numpy(zero_copy_only=False), text.index)


def match_pattern(text: pd.Series, pattern: str) -> pd.Series:
    """Return whether each cell fully matches `pattern`."""
    # `str.fullmatch` may delegate to `re`, which does not support Unicode classes.
    return pd.Series(match_arrow_pattern(to_arrow_strings(text), pattern), text.index)


def match_arrow_pattern(text: pa.Array, pattern: str) -> np.ndarray:
    """Return whether each string fully matches `pattern`. A null does not match."""
    is_match = pc.match_substring_regex(text, f"^(?:{pattern})$")
    return is_match.fill_null(False).to_numpy(zero_copy_only=False)


def to_arrow_strings(text: pd.Series | Sequence[str]) -> pa.Array:
    array = pa.array(text.array if isinstance(text, pd.Series) else text, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a column name in any case style, without digits."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_number_like(text: pd.Series) -> pd.Series:
    """Return whether each cell looks like a number, a date, a time or a duration."""
    pattern = f"(?:{_NUMBER_PATTERN})|{DATE_PATTERN}|{CLOCK_TIME_PATTERN}|{DURATION_PATTERN}"
    return match_pattern(text, pattern) & text.str.contains(r"\d")


def extract_groups(text: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column per named group of `pattern`, with '' where a cell does not fully match."""
    extracted = pc.extract_regex(to_arrow_strings(text), f"^(?:{pattern})$")
    groups = {
        field.name: pc.struct_field(extracted, field.name).fill_null("") for field in extracted.type
    }
    return pd.DataFrame(
        {name: pd.Series(cells, text.index, "str") for name, cells in groups.items()}
    )


def make_cell_error(cells: pd.Series, problem: str, parameter: str | None = None) -> InputError:
    """Return an error that locates the first of the invalid `cells`, indexed by line or row."""
    location = f"{str(cells.index.name).capitalize()} {cells.index[0]}, column {cells.name!r}"
    remainder = f" (and {len(cells) - 1:,} more)" if len(cells) > 1 else ""
    return InputError(f"{location}: {str(cells.iloc[0])[:60]!r}{remainder} {problem}", parameter)


def format_locations(index: pd.Index) -> str:
    """Return the line or row numbers in `index` as text, such as 'lines 3, 7 and 12 more'."""
    remainder = f" and {len(index) - 10:,} more" if len(index) > 10 else ""
    return f"{pluralize(str(index.name), len(index))} {', '.join(map(str, index[:10]))}{remainder}"
