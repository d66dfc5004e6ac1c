"""Format numbers, durations and lists for display."""

import math
from collections.abc import Callable


def format_number(value: float, digits: int = 4, *, like: float | None = None) -> str:
    """Format `value` with about `digits` significant digits, or with the decimals of `like`."""
    if not math.isfinite(value):
        return "n/a"
    scale = abs(value if like is None else like)
    if not (1e-4 <= scale < 1e12 and abs(value) < 1e15):
        return f"{value:.{digits}g}"
    text = f"{value:z,.{max(0, digits - 1 - math.floor(math.log10(scale)))}f}"
    return text.rstrip("0").rstrip(".") if like is None and "." in text else text


def format_percent(fraction: float) -> str:
    if not math.isfinite(fraction):
        return "n/a"
    return f"{fraction:z,.0%}" if abs(fraction) >= 0.0995 else f"{fraction:z.1%}"


def format_gain(gain: float) -> str:
    """Format a relative reduction in error, or the ratio of the errors if it is above 10."""
    return f"{format_number(1 - gain, 2)}x worse" if gain < -9 else format_percent(gain)


def format_interval(format_bound: Callable[[float], str], low: float, high: float) -> str:
    """Return "LOW to HIGH", or one bound if both format to the same text."""
    if not math.isfinite(low):
        return "n/a"
    return " to ".join(dict.fromkeys([format_bound(low), format_bound(high)]))


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural `noun`, such as "3 rows"."""
    return f"{count:,} {pluralize(noun, count)}"


def pluralize(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def format_list(names: list[str], max_count: int | None = None) -> str:
    """Return "a, b and c". Names beyond `max_count` are replaced by their count."""
    if max_count and len(names) > max_count:
        names = [*names[:max_count], f"{len(names) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
