"""Train boosted trees. scikit-learn's hold the GIL, are slower, and keep their trees private."""

from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from bench.config.metrics import LOSS_EXPONENT
from bench.models.array_learner import ArrayLearner, Fold
from bench.models.trees.boosting_kernels import BIN_COUNT, BoostingState, grow_trees
from bench.models.trees.inputs import assign_bins, compute_tree_inputs, fit_category_means
from bench.models.trees.predictor import Boosted

_TREES_PER_CALL = 20
# Each split is selected on a sample of the rows and of the columns.
_ROW_FRACTION, _MAX_ROWS = 0.7, 20_000
_COLUMN_FRACTION, _MAX_COLUMNS = 0.5, 24
# The amplitude of the noise that is added to each split's gain, in mean squared residuals.
_GAIN_NOISE = 50
_HUBER_QUANTILE = 0.7


@dataclass(frozen=True)
class Boosting(ArrayLearner):
    trees: int
    depth: int
    """The maximum depth. It is reduced so that a leaf has at least four rows on average."""

    def _estimate_seconds(self, row_count: int, column_count: int) -> float:
        sample_size = min(_ROW_FRACTION * row_count, _MAX_ROWS)
        candidate_count = min(_COLUMN_FRACTION * column_count, _MAX_COLUMNS)
        level_seconds = 2.5e-9 * candidate_count * (sample_size + 1000) + 3e-9 * row_count
        return self.trees * self.depth * level_seconds

    def _train(self, fold: Fold) -> Boosted:
        data, rng = fold.workload.data, np.random.default_rng(fold.seed)
        category_means = fit_category_means(fold.features, data, fold.rows, fold.target)
        inputs = compute_tree_inputs(fold.features, category_means, data, fold.rows)
        row_count, column_count = inputs.shape
        edges = np.array([_compute_bin_edges(column) for column in inputs.T])
        depth = int(np.clip(np.log2(row_count) - 2, 1, self.depth))
        state = BoostingState(
            bins=assign_bins(inputs, edges),
            edge_counts=np.isfinite(edges).sum(axis=1),
            residuals=fold.target.copy(),
            weights=fold.weights.astype(np.float32),
            learning_rate=float(np.clip(0.06 * (row_count / 1000) ** 0.2, 0.04, 0.2)),
            huber_delta=np.inf,
            leaves=np.zeros(row_count, np.uint8),
            histogram=np.zeros((BIN_COUNT, 2, 2 ** (depth - 1)), np.float32),
            leaf_sums=np.zeros((2, 2**depth)),
        )
        splits = np.zeros((self.trees, depth, 2), np.int32)
        values = np.zeros((self.trees, 2**depth), np.float32)
        sample_size = min(int(np.ceil(_ROW_FRACTION * row_count)), _MAX_ROWS)
        candidate_count = min(int(np.ceil(_COLUMN_FRACTION * column_count)), _MAX_COLUMNS)
        for start in range(0, self.trees, _TREES_PER_CALL):
            if fold.workload.cancelled.is_set():
                raise CancelledError
            if LOSS_EXPONENT[fold.workload.settings.metric] == 1:  # Huber's loss approximates it.
                huber_delta = np.quantile(np.abs(state.residuals), _HUBER_QUANTILE)
                state = state._replace(huber_delta=float(huber_delta))
            order = rng.permutation(row_count).astype(np.uint32)
            samples = np.stack(
                [_sample_window(order, sample_size, rng) for _ in range(_TREES_PER_CALL)]
            )
            column_order = rng.random((_TREES_PER_CALL, depth, column_count)).argsort()
            candidates = column_order[..., :candidate_count].copy()
            noise = rng.random((*candidates.shape, BIN_COUNT), np.float32)
            noise *= _GAIN_NOISE * np.mean(state.residuals**2)
            batch = slice(start, start + _TREES_PER_CALL)
            grow_trees(state, samples, candidates, noise, splits[batch], values[batch])
        return Boosted(fold.features, fold.target_map, category_means, edges, splits, values)


def _sample_window(order: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random window of the permutation `order`, which is faster than another shuffle."""
    return np.roll(order, rng.integers(len(order)))[:size]


def _compute_bin_edges(column: np.ndarray) -> np.ndarray:
    """Return the midpoints between adjacent values, or only those at quantiles if too many."""
    sorted_values = np.sort(column)
    distinct = lower = np.unique(sorted_values)
    if len(distinct) > BIN_COUNT:
        lower = np.unique(sorted_values[np.arange(1, BIN_COUNT) * len(column) // BIN_COUNT])
    lower = lower[lower < distinct[-1]].astype(float)
    edges = (lower + distinct[np.searchsorted(distinct, lower, "right")]) / 2
    return np.pad(edges, (0, BIN_COUNT - 1 - len(edges)), constant_values=np.inf)
