"""Gradient boosting of symmetric trees, after CatBoost (Prokhorenkova et al. 2018).

All nodes at one depth have the same split, `bins[column] > threshold`, so a tree is `depth` splits,
whose results are the bits of the leaf index.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy import float32 as f32

from bench.utils.compiling import compile_cached

BIN_COUNT = 64
# Each leaf is shrunk as if it had this many more rows with a residual of 0.
_L2_PENALTY = f32(3)
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp"}}


class BoostingState(NamedTuple):
    """The training rows, their current residuals, and the kernels' buffers."""

    bins: np.ndarray
    """(columns, rows) uint8."""
    edge_counts: np.ndarray
    """The number of bin edges of each column."""
    residuals: np.ndarray
    weights: np.ndarray
    learning_rate: float
    huber_delta: float
    """Residuals are clipped to this magnitude in the leaf values."""
    leaves: np.ndarray
    """A buffer for each row's leaf index."""
    histogram: np.ndarray
    """A (BIN_COUNT, 2, leaves / 2) buffer: the sums of residuals and of weights by bin and node."""
    leaf_sums: np.ndarray
    """A (2, leaves) buffer: the same sums by leaf."""


@numba.njit(**_OPTIONS)
def _find_best_threshold(
    state: BoostingState, sample: np.ndarray, column: int, node_count: int, noise: np.ndarray
) -> tuple[f32, int]:
    """Return the largest reduction of the squared error plus `noise`, and its threshold."""
    sums, column_bins, last = state.histogram, state.bins[column], state.edge_counts[column]
    for threshold in range(last + 1):
        for node in range(node_count):
            sums[threshold, 0, node] = sums[threshold, 1, node] = 0
    for row in sample:
        sums[column_bins[row], 0, state.leaves[row]] += state.weights[row] * state.residuals[row]
        sums[column_bins[row], 1, state.leaves[row]] += state.weights[row]
    for threshold in range(last):
        for node in range(node_count):
            sums[threshold + 1, 0, node] += sums[threshold, 0, node]
            sums[threshold + 1, 1, node] += sums[threshold, 1, node]
    best = f32(-1), 0
    for threshold in range(last):
        gain = noise[threshold]
        for node in range(node_count):
            left, left_weight = sums[threshold, 0, node], sums[threshold, 1, node]
            right, right_weight = sums[last, 0, node] - left, sums[last, 1, node] - left_weight
            gain += left * left / (left_weight + _L2_PENALTY)
            gain += right * right / (right_weight + _L2_PENALTY)
        if gain > best[0]:
            best = gain, threshold
    return best


@compile_cached(**_OPTIONS)
def grow_trees(
    state: BoostingState,
    samples: np.ndarray,
    candidates: np.ndarray,
    noise: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write a batch of trees to `splits` and `values`, and subtract them from the residuals.

    A split is the best on the rows `samples[tree]`, among the columns `candidates[tree, depth]`,
    with `noise[tree, depth]` (columns, BIN_COUNT) added to the gains. `splits` has the shape
    (trees, depth, 2), for a column and a threshold, and `values` has (trees, 2^depth).
    """
    leaves, sums = state.leaves, state.leaf_sums
    for tree in range(len(values)):
        for depth in range(splits.shape[1]):
            best_gain, split = f32(-1), splits[tree, depth]
            for index, column in enumerate(candidates[tree, depth]):
                gain, threshold = _find_best_threshold(
                    state, samples[tree], column, 1 << depth, noise[tree, depth, index]
                )
                if gain > best_gain:
                    best_gain, split[0], split[1] = gain, column, threshold
            column_bins, threshold = state.bins[split[0]], split[1]
            for row in range(len(leaves)):
                leaves[row] += (1 << depth) * (column_bins[row] > threshold)
        for row, leaf in enumerate(leaves):
            clipped = min(max(state.residuals[row], -state.huber_delta), state.huber_delta)
            sums[0, leaf] += state.weights[row] * clipped
            sums[1, leaf] += state.weights[row]
        for leaf in range(values.shape[1]):
            values[tree, leaf] = state.learning_rate * sums[0, leaf] / (sums[1, leaf] + _L2_PENALTY)
            sums[0, leaf] = sums[1, leaf] = 0
        for row in range(len(leaves)):
            state.residuals[row] -= values[tree, leaves[row]]
            leaves[row] = 0
