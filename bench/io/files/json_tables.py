"""Read a table from JSON lines or a JSON document."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from bench.errors import InputError
from bench.io.limits import MAX_COLUMNS, MAX_ROWS, check_limit

_NEXT_VALUE = re.compile(r"(?:\s|(?:#|//).*)*+(?=\S)")
"""Matches the whitespace and comment lines before a top-level value."""


def read_json(text: str) -> pd.DataFrame:
    """Return a frame of Python objects, in which integers of any length are exact.

    `pandas.read_json` and Arrow convert long integers, or those beside a null, to floats.
    """
    values = list(_decode_values(text))
    records = _extract_records(values[0]) if len(values) == 1 else values
    if isinstance(records, pd.DataFrame):
        return records
    check_limit(len(records), MAX_ROWS, "rows")
    if not all(isinstance(row, dict) for row in records):
        raise InputError(
            'The JSON is not a table. Expected one object per row, such as {"x": 1, "y": 2}, '
            "in an array or on separate lines."
        )
    return pd.DataFrame(dict(_flatten_records(records)), dtype=object)


def _decode_values(text: str) -> Iterator[Any]:
    """Yield the top-level values: one for a document, and one per line for JSON lines."""
    decoder, position, value_count = json.JSONDecoder(), 0, 0
    while match := _NEXT_VALUE.match(text, position):
        try:
            value, position = decoder.raw_decode(text, match.end())
        except (ValueError, RecursionError) as error:
            raise InputError(f"Cannot read the file as JSON: {error}.") from None
        value_count += 1
        check_limit(value_count, MAX_ROWS, "rows")
        yield value


def _extract_records(document: Any) -> list[Any] | pd.DataFrame:
    """Return the records of a document, or its frame where it is stored by columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    record_arrays = [
        value for value in values if isinstance(value, list) and value and type(value[0]) is dict
    ]
    try:
        if len(record_arrays) == 1:  # Such as {"count": 60, "results": [...]}.
            return record_arrays[0]
        if document.keys() - {"index"} == {"columns", "data"}:  # pandas's orient="split".
            return pd.DataFrame(document["data"], columns=document["columns"], dtype=object)
        if {type(value) for value in values} in ({list}, {dict}) and not record_arrays:
            check_limit(len(values), MAX_COLUMNS, "columns")
            return pd.DataFrame(document, dtype=object)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"The JSON is not a table: {error}.") from None
    return [document]


def _flatten_records(records: list[Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each column's name and values. A nested object's fields are named `outer.inner`."""
    keys = dict.fromkeys(chain.from_iterable(records))
    check_limit(len(keys), MAX_COLUMNS, "columns")
    for key in keys:
        values = [record.get(key) for record in records]
        if set(map(type, values)) - {type(None)} == {dict}:
            yield from _flatten_records([value or {} for value in values], f"{prefix}{key}.")
        else:
            yield prefix + key, values
