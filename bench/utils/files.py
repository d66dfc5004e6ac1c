"""Write files atomically, format JSON and read TOML."""

import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success."""
    temporary_path = path.with_name(f".partial-{path.name}")
    temporary_path.unlink(missing_ok=True)  # A killed run may have left one.
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def format_json(value: Any) -> str:
    """Return `value` as indented ASCII JSON, with null for NaN and infinity."""
    from pydantic_core import to_json  # Imported lazily, since reading TOML does not need it.

    return json.dumps(json.loads(to_json(value, inf_nan_mode="null")), indent=2) + "\n"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
