"""Find the rows with a value so extreme that it is probably a data entry error."""

import numpy as np

_MIN_ROW_COUNT = 30
# A larger fraction of extreme rows is a heavy tail rather than errors.
_MAX_OUTLIER_FRACTION = 0.02


def mark_outlier_rows(numeric: np.ndarray) -> np.ndarray:
    """Return a mask of the outlier rows of the (rows, p) array `numeric`, which may contain NaN.

    A column's tail extends from its median to its third most extreme value. An outlier's distance
    beyond that end, divided by the tail's length, exceeds that length divided by the distance from
    the median to the quartile.
    """
    is_outlier = np.zeros(len(numeric), bool)
    for column in numeric.T:
        for values in (column, -column):
            non_missing = values[~np.isnan(values)]
            if len(non_missing) < _MIN_ROW_COUNT:
                continue
            ranks = [len(non_missing) // 2, 3 * len(non_missing) // 4, len(non_missing) - 3]
            median, quartile, tail_end = np.partition(non_missing, ranks)[ranks]
            if quartile > median:
                is_outlier |= values > tail_end + (tail_end - median) ** 2 / (quartile - median)
    return (
        is_outlier
        if is_outlier.sum() <= max(1, _MAX_OUTLIER_FRACTION * len(is_outlier))
        else np.zeros_like(is_outlier)
    )
