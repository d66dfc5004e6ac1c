"""Size limits for input tables."""

from bench.errors import InputError

MAX_ROWS = 2_000_000
MAX_FEATURES = 2_000
"""Counted after encoding: one per numeric column, seven per date column, and one per category."""
MIN_CATEGORY_COUNT = 5
"""Categories with fewer training rows are pooled into one encoded column."""
MAX_CATEGORIES = 100
"""A column keeps this many of its most frequent categories, and the others are pooled."""
MAX_COLUMNS = 2_500
MAX_FILE_BYTES = 4 * 10**9
MAX_MAGNITUDE = 1e30
"""Larger values risk overflow in float32, and a target range below the reciprocal underflow."""


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `unit` is a plural noun, such as "rows"."""
    if count > limit:
        raise InputError(f"The table has more than {limit:,} {unit}, which is the limit.")
