"""Normalize column names, and match the names that users type against them."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial

from bench.errors import InputError, call_all, make_unknown_name_error


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores letter case, extra whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalize_column_name(name: str) -> str:
    """Return the `normalize_text` key without the `#` of a header that is written as a comment."""
    return normalize_text(name).lstrip("# ") or name


def make_unique_names(raw_names: Iterable[object]) -> list[str]:
    """Return unique names. An empty name becomes its 1-based position, and a second `x` `x (2)`."""
    names: dict[str, None] = {}
    for position, raw_name in enumerate(raw_names, 1):
        stem = name = " ".join(unicodedata.normalize("NFC", str(raw_name)).split()) or str(position)
        occurrence = 1
        while name in names:
            occurrence += 1
            name = f"{stem} ({occurrence})"
        names[name] = None
    return list(names)


def match_name(requested: str, names: Sequence[str]) -> str | None:
    """Return the name that equals `requested`, exactly or else after normalization, or None."""
    if requested in names:
        return requested
    key = normalize_text(requested)
    matches = [name for name in names if normalize_text(name) == key]
    matches = matches or [name for name in names if normalize_column_name(name) == key]
    if len(matches) > 1:
        raise InputError(
            f"{requested!r} is ambiguous: it matches {' and '.join(map(repr, matches))}. "
            "Use the exact name."
        )
    return matches[0] if matches else None


def resolve_name(requested: str, names: Sequence[str], kind: str) -> str:
    """Return the name that matches `requested`, or raise an error about an unknown `kind`."""
    if (name := match_name(requested, names)) is None:
        raise make_unknown_name_error(kind, requested, names)
    return name


def resolve_names(requested: Iterable[str], names: Sequence[str], kind: str) -> list[str]:
    """Resolve each entry of `requested` as one name or, failing that, a comma-separated list."""
    return call_all(
        partial(resolve_name, part, names, kind)
        for entry in ([requested] if isinstance(requested, str) else requested)
        for part in ([entry] if match_name(entry, names) else entry.split(","))
        if part.strip()
    )
