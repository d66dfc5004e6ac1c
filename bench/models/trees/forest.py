"""Train scikit-learn's extra trees, and copy them into arrays."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from bench.models.array_learner import ArrayLearner, Fold
from bench.models.trees.inputs import compute_tree_inputs, fit_category_means
from bench.models.trees.predictor import Forest

_TREE_COUNT = 24
_MAX_ROWS = 30_000
# The minimum leaf size is 1 below this many training rows, and then grows with their square root,
# which bounds the stored size.
_MAX_ROWS_FOR_FULL_TREES = 2_000


@dataclass(frozen=True)
class ExtraTrees(ArrayLearner):
    def _estimate_seconds(self, row_count: int, column_count: int) -> float:
        return 0.02 + 3e-6 * min(row_count, _MAX_ROWS) * min(column_count, 60)

    def _train(self, fold: Fold) -> Forest:
        from sklearn.ensemble import ExtraTreesRegressor  # Serving need not wait for this import.

        data = fold.workload.data
        category_means = fit_category_means(fold.features, data, fold.rows, fold.target)
        inputs = compute_tree_inputs(fold.features, category_means, data, fold.rows)
        is_large = len(inputs) > _MAX_ROWS
        leaf_size = 1 + isqrt(min(len(inputs), _MAX_ROWS) // _MAX_ROWS_FOR_FULL_TREES)
        forest = ExtraTreesRegressor(
            _TREE_COUNT,
            max_features=min(int(np.ceil(0.7 * inputs.shape[1])), 40),
            # A leaf of one row would ignore that row's weight.
            min_samples_leaf=max(leaf_size, 2) if np.ptp(fold.weights) else leaf_size,
            bootstrap=is_large,
            max_samples=_MAX_ROWS if is_large else None,
            random_state=fold.seed,
        ).fit(inputs, fold.target, fold.weights)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        links = [np.c_[t.feature, t.children_left, t.children_right] for t in trees]
        values = [np.where(t.children_left < 0, t.value.ravel(), t.threshold) for t in trees]
        return Forest(
            fold.features,
            fold.target_map,
            category_means,
            roots=np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
            links=np.concatenate(links, dtype=np.int32),
            values=np.concatenate(values),
        )
