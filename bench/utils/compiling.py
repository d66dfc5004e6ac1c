"""Compile functions with Numba, with an on-disk cache where possible."""

from collections.abc import Callable
from typing import Any

import numba


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit` decorator for kernels that Python calls. They release the GIL."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # No cache directory is writable.
            return numba.njit(nogil=True, **options)(function)

    return decorate
