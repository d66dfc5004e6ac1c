"""The decorators that compile the kernels."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

from bench.models.neural.kernels import simd
from bench.utils.compiling import compile_cached

_OPTIONS = {
    # Not `fastmath=True`: LLVM would assume away the NaNs that signal divergence.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # No kernel allocates, so slices need no reference counts, which cost more than a small layer.
    "_nrt": False,
}
_SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

compile_kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    no_cpython_wrapper=True, forceinline=True, **_OPTIONS
)
"""Compiles a function that only other kernels call. LLVM inlines it, because passing a
`NetworkBuffers` costs as much as a small layer."""
compile_scalar: Callable[[Callable[..., Any]], Any] = register_jitable(forceinline=True, **_OPTIONS)
"""Compiles a scalar function for the kernels. Python can also call it, uncompiled."""
compile_inline: Callable[[Callable[..., Any]], Any] = numba.njit(inline="always", **_OPTIONS)
"""Makes Numba inline a kernel, as it can neither cache one passed by address nor return a slice.

Also use it for a kernel that calls large ones, which LLVM would optimize again at each call depth.
"""


def compile_entry_point(function: Callable[..., Any]) -> Any:
    """Compile a kernel that Python calls. It releases the GIL and is cached on disk."""
    # Numba detects edits only to the function's file, and names its cache after the function.
    # Python sizes the buffers by the tile shape, so code for another shape must never be loaded.
    function.__qualname__ += f"_{_SOURCE_HASH}_{simd.TILE_ROWS}x{simd.TILE_PANELS}"
    return compile_cached(**_OPTIONS)(function)
