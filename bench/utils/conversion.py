"""Convert the values that users pass to built-in types."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def to_builtin(value: Any) -> Any:
    """Convert NumPy scalars to Python scalars, and arrays and tuples to lists, at any depth."""
    if isinstance(value, Mapping):
        return {key: to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def as_list(value: Any) -> list[Any]:
    """Return the items of an iterable, or a list that contains the single `value`.

    A string, a mapping, a table and an estimator are single values, although they are iterable.
    """
    is_single = (
        isinstance(value, str | Mapping) or hasattr(value, "columns") or hasattr(value, "fit")
    )
    return list(value) if isinstance(value, Iterable) and not is_single else [value]


def to_strings(value: Any) -> tuple[str, ...]:
    """Convert one value, or an iterable of values, to a tuple of strings."""
    return tuple(map(str, as_list(value)))


def to_path(value: Any) -> Path:
    """Convert a string or a path-like object to a `Path`, or raise `ValueError`."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError("it should be a path")
    return Path(value)
