"""Read a table from a Stata .dta file."""

import io

import pandas as pd

from bench.errors import InputError, format_option
from bench.io.column_names import normalize_text
from bench.io.files.layout import LayoutHints
from bench.io.limits import MAX_ROWS, check_limit
from bench.utils.process import suppress_warnings

_MAX_EXACT_INTEGER = 2**53


def read_stata(content: bytes, hints: LayoutHints) -> tuple[pd.DataFrame, list[str]]:
    """Return the frame, and notes on the value labels that were not applied."""
    try:
        frame = _read_frame(content, convert_categoricals=False)
    except Exception as error:  # The parser raises many types for a malformed file.
        raise InputError(f"Cannot read the file as Stata data: {error}") from None
    check_limit(len(frame), MAX_ROWS, "rows")
    # Stata stores long IDs as doubles, and pandas converts integers beside a missing value.
    for name, column in frame.select_dtypes(float).items():
        values = column.dropna()
        if ((values % 1 == 0) & (values.abs() <= _MAX_EXACT_INTEGER)).all():
            frame[name] = column.astype("Int64")
    try:
        labeled = _read_frame(content, convert_categoricals=True).select_dtypes("category")
    except ValueError:
        return frame, ["Read the numeric codes, because some value labels are not unique."]
    notes = []
    for name, column in labeled.items():
        labels = [value for value in column.cat.categories if isinstance(value, str)]
        if _is_categorical(column, labels, hints):
            frame[name] = column
        elif 0 < len(labels) < len(column.cat.categories):
            codes = (f"{frame[name][column == label].iloc[0]} ({label})" for label in labels[:5])
            notes.append(
                f"Read {name!r} as numbers, including the labeled {', '.join(codes)}. Use "
                f"{format_option('missing')} for a code that means a missing value."
            )
    return frame, notes


def _read_frame(content: bytes, *, convert_categoricals: bool) -> pd.DataFrame:
    file = io.BytesIO(content)
    # The warnings concern chunked reading, or precede an error.
    with suppress_warnings(), pd.read_stata(file, iterator=True) as reader:
        try:
            return reader.read(MAX_ROWS + 1, convert_categoricals=convert_categoricals)
        except StopIteration:
            return pd.DataFrame()


def _is_categorical(column: pd.Series, labels: list[str], hints: LayoutHints) -> bool:
    """Return whether to use the labels: every value has one, and the column is not the target.

    New rows follow the training table, whichever values they contain.
    """
    if normalize_text(str(column.name)) not in map(normalize_text, hints.column_names):
        return len(labels) == len(column.cat.categories)
    return not set(map(normalize_text, labels)).isdisjoint(map(normalize_text, hints.categories))
