"""Matrices stored in panels of LANES columns, so that a product reads memory sequentially."""

from typing import NamedTuple

import numpy as np

from bench.models.neural.kernels.jit import compile_inline, compile_kernel
from bench.models.neural.kernels.simd import (
    LANES,
    TILE_PANELS,
    TILE_ROWS,
    multiply_tile,
    transpose_square,
)

TILE_COLUMNS = TILE_PANELS * LANES
"""The number of columns in a register tile."""
_LANE_INDICES = np.arange(LANES)


class Matrix(NamedTuple):
    """Element (r, c) is `data[(c // LANES * height + r) * LANES + c % LANES]`."""

    data: np.ndarray
    height: int


@compile_kernel
def count_panels(column_count: int) -> int:
    return (column_count + LANES - 1) // LANES


@compile_inline
def get_panel(matrix: Matrix, panel_index: int, row_count: int) -> np.ndarray:
    """Return a flat view of the first `row_count` rows of a panel."""
    start = panel_index * matrix.height * LANES
    return matrix.data[start : start + row_count * LANES]


@compile_kernel
def get_submatrix(matrix: Matrix, row: int, column: int) -> Matrix:
    """Return the view of `matrix` whose top left element is (row, column)."""
    start = (column // LANES * matrix.height + row) * LANES + column % LANES
    return Matrix(matrix.data[np.uint64(start) :], matrix.height)


@compile_kernel
def multiply_matrices(
    shape: tuple[int, int, int], transposed: bool, left: Matrix, right: Matrix, out: Matrix
) -> None:
    """Compute out = left @ right, or left^T @ right; `shape` is (rows, columns, inner size)."""
    row_count, column_count, depth = shape
    for column in range(0, column_count, TILE_COLUMNS):
        panel_count = min(TILE_PANELS, count_panels(column_count - column))
        for row in range(0, row_count, TILE_ROWS):
            tile = (min(TILE_ROWS, row_count - row), panel_count, depth)
            factor, result = get_submatrix(right, 0, column), get_submatrix(out, row, column)
            if transposed:
                multiply_tile(tile, True, get_submatrix(left, 0, row), factor, result)
            else:
                multiply_tile(tile, False, get_submatrix(left, row, 0), factor, result)


@compile_kernel
def transpose(shape: tuple[int, int], source: Matrix, out: Matrix) -> None:
    """Write source^T to `out`. `shape` is the source's; both are padded to multiples of LANES."""
    for row in range(0, shape[0], LANES):
        for column in range(0, shape[1], LANES):
            transpose_square(
                get_submatrix(source, row, column).data,
                LANES,
                _LANE_INDICES,
                get_submatrix(out, column, row).data,
            )
