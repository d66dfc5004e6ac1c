"""Parse a column as categories."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pandas as pd

from bench.io.cells import PANDAS_MISSING_TOKENS, UNIVERSAL_MISSING_TOKENS
from bench.io.column_names import normalize_text
from bench.io.columns.spec import MISSING_CATEGORY
from bench.io.files.reading import to_stripped_text


def parse_categories(
    cells: pd.Series, training_categories: tuple[str, ...] = (), *, merge_unseen: bool = True
) -> tuple[pd.Series, int]:
    """Return the categorical values, and the number of alternative spellings that were merged.

    A spelling is merged into a training category or else, with `merge_unseen`, into its most
    frequent variant.
    """
    codes, unique_cells = to_stripped_text(cells).factorize()
    counts = np.bincount(codes, minlength=len(unique_cells)).tolist()
    categories, merged_count = match_categories(
        unique_cells.tolist(), counts, training_categories, merge_unseen=merge_unseen
    )
    values = pd.Categorical(pd.array(categories, dtype="str")).take(codes)
    return pd.Series(values, cells.index, name=cells.name), merged_count


def match_categories(
    texts: list[str], counts: list[int], training_categories: tuple[str, ...], *, merge_unseen: bool
) -> tuple[list[str | None], int]:
    """Do `parse_categories` for distinct `texts` that occur `counts` times. None is missing."""
    labels = [_clean_label(text) for text in texts]
    keys = [_make_spelling_key(label) for label in labels]
    by_key, by_value, nan_category = _index_categories(training_categories)
    other_by_key: dict[str, str] = {}
    # A spreadsheet or pandas converts the code 01234 to 1234, and True to 1.
    for label, key in zip(labels, keys, strict=True):
        if (value := _parse_label_value(label)) in by_value:
            other_by_key.setdefault(key, by_value[value])
    if merge_unseen:
        for _, label, key in sorted(zip([-n for n in counts], labels, keys, strict=True)):
            other_by_key.setdefault(key, label)
    categories = [
        nan_category
        if label.lower() in UNIVERSAL_MISSING_TOKENS
        # New rows must parse the same after pandas has converted these tokens to NaN.
        or (training_categories and label in PANDAS_MISSING_TOKENS and key not in by_key)
        else by_key.get(key, other_by_key.get(key, label))
        for label, key in zip(labels, keys, strict=True)
    ]
    merged_count = sum(
        category not in (None, label) for category, label in zip(categories, labels, strict=True)
    )
    return categories, merged_count


@lru_cache(maxsize=1024)
def _index_categories(
    categories: tuple[str, ...],
) -> tuple[dict[str, str], dict[float | str, str], str | None]:
    """Return `categories` by spelling key and by value, and the category for NaN."""
    return (
        {_make_spelling_key(category): category for category in categories},
        {_parse_label_value(category): category for category in categories},
        resolve_nan_category(categories) or None,
    )


def find_nan_categories(categories: Collection[str]) -> list[str]:
    """Return the `categories` that `pandas.read_csv` reads as NaN, including `MISSING_CATEGORY`."""
    nan_tokens = (MISSING_CATEGORY, *PANDAS_MISSING_TOKENS)
    return [category for category in categories if category in nan_tokens]


def resolve_nan_category(categories: Collection[str]) -> str:
    """Return the category for NaN in new rows: the only candidate, or else `MISSING_CATEGORY`."""
    candidates = find_nan_categories(categories)
    return candidates[0] if len(candidates) == 1 else MISSING_CATEGORY


def _clean_label(text: str) -> str:
    """Normalize whitespace and Unicode, and shorten 2.0 to 2, in case the column held floats."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def _parse_label_value(label: str) -> float | str:
    """Return a numeric or Boolean label as a float, and any other label unchanged."""
    if re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", label):
        return float(label)
    return {"true": 1.0, "false": 0.0}.get(label.lower(), label)


def _make_spelling_key(label: str) -> str:
    # Single letters keep their case, because 'a' and 'A' may be different codes.
    return label if len(label) == 1 else normalize_text(label).removesuffix(".")
