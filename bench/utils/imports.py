"""Import an object that a user specifies by name."""

from importlib import import_module
from typing import Any

from bench.errors import InputError


def import_object(location: str, description: str) -> Any:
    """Import `location`, a `module:name`. `description` precedes it in the error message."""
    module, _, name = location.rpartition(":")
    try:
        return getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:  # A user's module can raise anything.
        raise InputError(
            f"Cannot load {description} {location}: {type(error).__name__}: {error}"
        ) from error
