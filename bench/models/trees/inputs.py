"""The inputs of tree models: the scaled numeric features, then the target-encoded categories."""

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.inputs import Inputs
from bench.models.preprocessing import FeatureMap

_PRIOR_ROW_COUNT = 10


def fit_category_means(
    features: FeatureMap, data: FeatureArrays, row_indices: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return the mean of the centered `target` for each one-hot index, shrunk towards 0.

    The result has `features.width + 1` values. The last one is for the index -1.
    """
    one_hot_indices, size = features.get_one_hot_indices(data, row_indices), features.width + 1
    indices = one_hot_indices.ravel() % size
    sums = np.bincount(indices, np.repeat(target, one_hot_indices.shape[1]), size)
    return sums / (np.bincount(indices, minlength=size) + _PRIOR_ROW_COUNT)


def compute_tree_inputs(
    features: FeatureMap, category_means: np.ndarray, data: FeatureArrays, row_indices: np.ndarray
) -> np.ndarray:
    """Return a (rows, columns) float32 matrix with at least one column."""
    return Inputs(features, data, row_indices).encode_categories(category_means)


def assign_bins(inputs: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return a (columns, rows) uint8 matrix: the number of `edges` below each input."""
    pairs = zip(edges, inputs.T, strict=True)
    return np.array([np.searchsorted(*pair) for pair in pairs], np.uint8)
