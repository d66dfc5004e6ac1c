"""Fitted tree ensembles, stored as arrays."""

from dataclasses import dataclass

import numpy as np

from bench.models.array_predictor import ArrayPredictor
from bench.models.graph import Array, Tensor, operation, take
from bench.models.inputs import Inputs
from bench.models.preprocessing import FeatureMap, TargetMap
from bench.models.trees.inputs import assign_bins
from bench.utils.compiling import compile_cached


@dataclass(frozen=True)
class Boosted(ArrayPredictor):
    """The sum of symmetric trees, in which all nodes at one depth have the same split."""

    features: FeatureMap
    target: TargetMap
    level_means: np.ndarray
    """The result of `fit_category_means`."""
    edges: np.ndarray
    """(columns, bins - 1) ascending bin edges, padded with infinity."""
    questions: np.ndarray
    """(trees, depth, 2) int32: each split's column and index into that column's `edges`. Bit d of
    a row's leaf index is set if its input exceeds the edge of split d."""
    values: np.ndarray
    """(trees, 2^depth) float32 leaf values."""

    def compute_outputs(self, inputs: Inputs) -> Array:
        x = inputs.encode_categories(self.level_means)
        if isinstance(x, Tensor):
            return self._trace_outputs(x)
        outputs, leaves = np.zeros(len(x)), np.zeros(len(x), np.uint8)
        bins = assign_bins(x, self.edges)
        _sum_symmetric_trees(bins, self.questions, self.values, leaves, outputs)
        return outputs

    def _trace_outputs(self, x: Tensor) -> Tensor:
        """Compute `_sum_symmetric_trees` with array operations of shape (depth, trees, rows)."""
        columns, edge_indices = self.questions.T.astype(np.int64)
        edges = self.edges[columns, edge_indices][..., None]
        # A float32 input exceeds an edge exactly if it exceeds the edge rounded down to float32.
        rounded = edges.astype(np.float32)
        thresholds = np.where(rounded > edges, np.nextafter(rounded, -np.inf), rounded)
        bits = (take(x.T, columns, 0) > thresholds).astype(np.int32)
        leaves = (bits * 2 ** np.arange(len(columns))[:, None, None]).sum(0)
        offsets = np.arange(0, self.values.size, self.values.shape[1])[:, None]
        return take(self.values.ravel(), leaves + offsets, 0).astype(np.float64).sum(0)


@dataclass(frozen=True)
class Forest(ArrayPredictor):
    """The mean of binary trees. An input above the threshold selects the right child."""

    features: FeatureMap
    target: TargetMap
    level_means: np.ndarray
    """The result of `fit_category_means`."""
    roots: np.ndarray
    """(trees,) node indices."""
    links: np.ndarray
    """(nodes, 3) int32: a column, and the children as offsets from the root, or -1 at a leaf."""
    values: np.ndarray
    """(nodes,) float64: a threshold, or a leaf's prediction."""

    def compute_outputs(self, inputs: Inputs) -> Array:
        x = inputs.encode_categories(self.level_means)
        return sum_trees(x, self.roots, self.links, self.values) / len(self.roots)


@operation
def sum_trees(inputs: Array, roots: np.ndarray, links: np.ndarray, values: np.ndarray) -> Array:
    """Return the (rows,) float64 sum of the trees' leaf values. See `Forest` for the arrays."""
    outputs = np.zeros(len(inputs))
    _sum_trees(inputs, roots, links, values, outputs)
    return outputs


@compile_cached(error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
def _sum_symmetric_trees(
    bins: np.ndarray, splits: np.ndarray, values: np.ndarray, leaves: np.ndarray, out: np.ndarray
) -> None:
    for tree in range(len(values)):
        for depth in range(splits.shape[1]):
            column_bins, threshold = bins[splits[tree, depth, 0]], splits[tree, depth, 1]
            for row in range(len(leaves)):
                leaves[row] += (1 << depth) * (column_bins[row] > threshold)
        for row in range(len(leaves)):
            out[row] += values[tree, leaves[row]]
            leaves[row] = 0


@compile_cached()
def _sum_trees(
    inputs: np.ndarray, roots: np.ndarray, links: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for root in roots:
        for row in range(len(inputs)):
            node = root
            while links[node, 1] >= 0:
                node = root + links[node, 1 + (inputs[row, links[node, 0]] > values[node])]
            out[row] += values[node]
