"""The first layer for piecewise and one-hot inputs, at a cost per column instead of per input.

The inputs that encode one column are a segment. In a row, the input at the segment's `offset` is
`minimum + value`, those before it are `minimum + span`, and those after it are `minimum`. The
product of a segment and its weights is therefore a lookup in their prefix sums. A batch holds the
segments' values, then their offsets.
"""

from typing import NamedTuple

import numpy as np

from bench.models.neural.kernels.jit import compile_kernel
from bench.models.neural.kernels.matrices import (
    Matrix,
    count_panels,
    get_panel,
    get_submatrix,
    transpose,
)
from bench.models.neural.kernels.scales import InputScales, get_scale
from bench.models.neural.kernels.simd import (
    LANES,
    load,
    make_zero_vector,
    multiply_add,
    multiply_vector,
    store,
)


class SparseLayer(NamedTuple):
    """The arrays of a `SparseInputs`, and the first layer's buffers."""

    starts: np.ndarray
    """Each segment's first input, then the number of inputs; empty for dense inputs."""
    minimums: np.ndarray
    spans: np.ndarray
    scales: InputScales
    table: np.ndarray
    """A buffer of two vectors per input."""
    sums: np.ndarray
    """A buffer of a vector per row of a batch."""


@compile_kernel
def _read_segment(
    sparse_layer: SparseLayer, inputs: Matrix, segment: int, row: int
) -> tuple[np.int64, np.float32]:
    """Return the index in the table of a row's pair of vectors, and the row's value."""
    lane = row & (LANES - 1)
    start = np.uint64((row - lane) * inputs.height + segment * LANES + lane)
    offset = inputs.data[start + np.uint64((len(sparse_layer.starts) - 1) * LANES)]
    return 2 * np.int64(offset), inputs.data[start]


@compile_kernel
def multiply_sparse(
    sparse_layer: SparseLayer, shape: tuple[int, int], weights: Matrix, inputs: Matrix, out: Matrix
) -> None:
    """Compute out = weights^T @ dense inputs, where `shape` is (units, batch size)."""
    (units, batch_size), table, sums = shape, sparse_layer.table, sparse_layer.sums
    for panel_index in range(count_panels(units)):
        weight_panel = get_panel(weights, panel_index, weights.height)
        constant_term = load(weight_panel, weights.height - 1)
        for row in range(batch_size):
            store(sums, row, make_zero_vector())
        for segment in range(len(sparse_layer.starts) - 1):
            first, prefix_sum = sparse_layer.starts[segment], make_zero_vector()
            for j in range(np.uint64(first), np.uint64(sparse_layer.starts[segment + 1])):
                weight = multiply_vector(get_scale(sparse_layer.scales, j), load(weight_panel, j))
                store(table, 2 * (np.int64(j) - first), prefix_sum)
                store(table, 2 * (np.int64(j) - first) + 1, weight)
                prefix_sum = multiply_add(prefix_sum, sparse_layer.spans[j], weight)
                constant_term = multiply_add(constant_term, sparse_layer.minimums[j], weight)
            for row in range(batch_size):
                table_index, value = _read_segment(sparse_layer, inputs, segment, row)
                product = multiply_add(
                    load(table, table_index), value, load(table, table_index + 1)
                )
                store(sums, row, multiply_add(load(sums, row), 1, product))
        for row in range(batch_size):
            store(sums, row, multiply_add(load(sums, row), 1, constant_term))
        transpose(
            (batch_size, LANES),
            Matrix(sums, batch_size),
            get_submatrix(out, panel_index * LANES, 0),
        )


@compile_kernel
def compute_sparse_gradient(
    sparse_layer: SparseLayer,
    shape: tuple[int, int],
    inputs: Matrix,
    errors: Matrix,
    gradient: Matrix,
) -> None:
    """Compute gradient = dense inputs @ errors, where `errors` is (batch size, units)."""
    (units, batch_size), table = shape, sparse_layer.table
    for panel_index in range(count_panels(units)):
        error_panel = get_panel(errors, panel_index, batch_size)
        out = get_panel(gradient, panel_index, gradient.height)
        total = make_zero_vector()
        for row in range(batch_size):
            total = multiply_add(total, 1, load(error_panel, row))
        store(out, gradient.height - 1, total)
        for segment in range(len(sparse_layer.starts) - 1):
            first = sparse_layer.starts[segment]
            count = sparse_layer.starts[segment + 1] - sparse_layer.starts[segment]
            for table_index in range(2 * count):
                store(table, table_index, make_zero_vector())
            for row in range(batch_size):
                table_index, value = _read_segment(sparse_layer, inputs, segment, row)
                error = load(error_panel, row)
                store(table, table_index, multiply_add(load(table, table_index), 1, error))
                store(
                    table, table_index + 1, multiply_add(load(table, table_index + 1), value, error)
                )
            suffix_sum = make_zero_vector()
            for offset in range(count - 1, -1, -1):
                j = np.uint64(first + offset)
                weight_gradient = multiply_add(
                    load(table, 2 * offset + 1), sparse_layer.minimums[j], total
                )
                weight_gradient = multiply_add(weight_gradient, sparse_layer.spans[j], suffix_sum)
                store(out, j, multiply_vector(get_scale(sparse_layer.scales, j), weight_gradient))
                suffix_sum = multiply_add(suffix_sum, 1, load(table, 2 * offset))
