"""Recognize the identifiers of people and animals, by a column's name and its values."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bench.data.temporal.axes import is_contiguous
from bench.data.temporal.drift import ALPHA
from bench.io import name_patterns as patterns
from bench.io.cells import MISSING_TOKENS, match_pattern, match_tokens
from bench.io.name_patterns import match_name_pattern

_MIN_GROUPS = 5
# Up to this many distinct words or small integers may be customer types or numbers of children.
_MAX_TYPES = 7
_MAX_TOPICS = 20
_MIN_SERIAL_GROUPS = 20
# With more rows per value, its effect can be estimated, so the column is a feature (a store).
_MAX_ROWS_PER_SERIAL_GROUP = 30
_CODE_PATTERN = r"\p{L}+[-_ .#]?\d[-\w]*|\p{L}{1,2}|[0-9a-f]{8}[-0-9a-f]*"
_HASH_PATTERN = r"(?i:[0-9a-f]{8}[-0-9a-f]*)"


def is_named_group_id(name: str, values: pd.Series, target: pd.Series | None = None) -> bool:
    """Return whether `name` denotes an individual and `values` are neither counts nor types."""
    is_ambiguous = match_name_pattern(patterns.AMBIGUOUS_GROUP_NAME, name)
    if not (is_ambiguous or match_name_pattern(patterns.GROUP_NAME, name)):
        return False
    values = _parse_labels(values)
    labels = values.drop_duplicates()
    if len(labels) < _MIN_GROUPS:
        return False
    if values.dtype.kind == "f":
        return bool((labels % 1 == 0).all()) and not (is_ambiguous and _is_count(values, target))
    if match_pattern(labels, _CODE_PATTERN).all():
        return True
    if match_name_pattern(patterns.TOPIC_NAME, name):
        return len(labels) > _MAX_TOPICS
    return not is_ambiguous or len(labels) > _MAX_TYPES


def is_serial_group_id(name: str, values: pd.Series, target: pd.Series | None = None) -> bool:
    """Return whether a generic `name` holds serial numbers or codes with a few rows each.

    Given `target`, each value must also have an effect that is unrelated to its neighbours'."""
    if not match_name_pattern(patterns.GENERIC_NAME, name) or not _has_serial_range(values):
        return False
    values = _parse_labels(values)
    labels = values.drop_duplicates()
    row_range = range(2 * len(labels), _MAX_ROWS_PER_SERIAL_GROUP * len(labels) + 1)
    if len(labels) <= _MIN_SERIAL_GROUPS or len(values) not in row_range:
        return False
    if values.dtype.kind == "f":
        is_serial = _is_contiguous_or_balanced(values) and _is_serial(labels)
    else:
        has_one_prefix = labels.str.replace(r"\d+$", "", regex=True).nunique() == 1
        is_serial = has_one_prefix or bool(match_pattern(labels, _HASH_PATTERN).all())
    return is_serial and (target is None or _has_nominal_effect(values, target))


def _has_serial_range(values: pd.Series) -> bool:
    """Reject most columns of a large table without hashing their values."""
    min_count = max(_MIN_SERIAL_GROUPS, values.count() / _MAX_ROWS_PER_SERIAL_GROUP)
    if values.dtype == "category":
        return len(values.cat.categories) >= min_count
    return values.dtype.kind != "f" or min_count <= values.max() - values.min() + 1 <= len(values)


def _parse_labels(values: pd.Series) -> pd.Series:
    """Return the non-missing values as floats if all are numbers, and otherwise as text."""
    values = values.dropna()
    if values.dtype.kind in "iuf":
        return values.astype(np.float64)
    text = values.astype("str")
    text = text[~match_tokens(text, MISSING_TOKENS)]
    return text.astype(np.float64) if match_pattern(text, r"\d{1,15}(?:\.0)?").all() else text


def _is_serial(labels: pd.Series) -> bool:
    """Return whether `labels` count up from a start such as 0, 1, 101 or 1000, with few skipped."""
    starts = [0, 1, *(10**power + offset for power in range(2, 10) for offset in (0, 1))]
    is_dense = np.ptp(labels) < 2 * len(labels) and (labels % 1 == 0).all()
    return bool(is_dense and labels.min() in starts)


def _is_contiguous_or_balanced(values: pd.Series) -> bool:
    """Return whether each value's rows are adjacent, or all values have equally many rows."""
    numbers = values.to_numpy()
    return is_contiguous(numbers) or not np.ptp(np.unique(numbers, return_counts=True)[1])


def _is_count(values: pd.Series, target: pd.Series | None) -> bool:
    """Return whether `values` are a quantity: close values have similar frequencies or targets."""
    counts = values.value_counts().sort_index()
    if len(counts) > len(values) / 2:
        return True
    if _is_contiguous_or_balanced(values):
        return False
    if values.max() <= _MAX_TYPES or _is_smooth(counts):
        return True
    return target is not None and _is_smooth(target.rank().groupby(values).mean())


def _is_smooth(sequence: pd.Series) -> bool:
    """Return whether successive elements are correlated, by von Neumann's ratio."""
    min_correlation = max(0.3, 2.3 / np.sqrt(len(sequence) + 2))
    return bool(np.mean(np.diff(sequence) ** 2) < 2 * (1 - min_correlation) * sequence.var())


def _has_nominal_effect(values: pd.Series, target: pd.Series) -> bool:
    """Return whether successive `values` differ in `target` and follow no smooth curve."""
    ranks = target.rank().loc[values.index]
    grouped = ranks.groupby(values)
    means, counts = grouped.mean(), grouped.size().to_numpy()
    within_df, pair_count = len(ranks) - len(counts), len(counts) // 2
    within_variance = np.square(ranks - grouped.transform("mean")).sum() / within_df
    # An F test on the disjoint pairs (1st, 2nd), (3rd, 4th) and so on.
    between_variance = np.mean((np.diff(means) ** 2 / (1 / counts[1:] + 1 / counts[:-1]))[::2])
    is_significant = (
        fdtrc(pair_count, within_df, between_variance / max(within_variance, 1e-12)) < ALPHA
    )
    return bool(is_significant and not _is_smooth(means))
