"""Convert the refitted scikit-learn baselines of formats 1 and 2 to exportable predictors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from bench.models.array_predictor import ArrayPredictor
from bench.models.base import Predictor
from bench.models.estimators import FittedEstimator
from bench.models.graph import Array
from bench.models.inputs import Inputs
from bench.models.linear.predictor import LinearModel, Quadratic
from bench.models.model import Member, Model
from bench.models.preprocessing import FeatureMap, TargetMap
from bench.models.trees.predictor import sum_trees

_IDENTITY = TargetMap(log=False, center=0.0, scale=1.0, low=-np.inf, high=np.inf)
# Explanations sample each component of a model separately, which is faster for small ones.
_SUBFOREST_COUNT = 20

_Tree = tuple[np.ndarray, np.ndarray]
"""One tree's `links` and `values`, as in `Forest`."""


@dataclass(frozen=True)
class _OneHotTrees(ArrayPredictor):
    """A sum of trees that split on one-hot inputs, unlike those of `Forest`."""

    features: FeatureMap
    target: TargetMap
    roots: np.ndarray
    links: np.ndarray
    values: np.ndarray
    is_float64: bool

    @property
    def cells_per_row(self) -> int:
        return self.features.width

    def compute_outputs(self, inputs: Inputs) -> Array:
        x, numeric_count = inputs.dense, len(self.features.source_indices)
        if self.is_float64 and numeric_count:
            one_hot = x[:, np.arange(numeric_count, self.features.width)].astype(np.float64)
            x = np.concatenate([inputs.numeric, one_hot], axis=1)
        return sum_trees(x, self.roots, self.links, self.values)


def convert_baseline(fitted: Predictor) -> Predictor:
    """Return a predictor of arrays that predicts what `fitted` does."""
    if not isinstance(fitted, FittedEstimator) or fitted.features is None:
        return fitted
    features, target, estimator = fitted.features, fitted.target or _IDENTITY, fitted.estimator
    if isinstance(estimator, TransformedTargetRegressor):
        if isinstance(scaler := estimator.transformer_, StandardScaler):
            target = _compose_target_map(target, scaler.scale_[0], scaler.mean_[0])
        else:  # The exponential of format 1's `log_linear`, which has an upper limit.
            target = replace(target, log=True, high=float(scaler.inverse_func(np.inf)))
        estimator = estimator.regressor_
    if isinstance(estimator, ExtraTreesRegressor):
        return _convert_forest(estimator, features, target)
    if isinstance(estimator, HistGradientBoostingRegressor):
        trees = [_convert_boosted_tree(tree.nodes) for (tree,) in estimator._predictors]
        target = _compose_target_map(target, 1, estimator._baseline_prediction.item())
        return _join_trees(trees, features, target, is_float64=True)
    if isinstance(estimator, Pipeline):
        count = len(features.source_indices)
        linear, products, one_hot = np.split(estimator[-1].coef_, [count, count * (count + 3) // 2])
        return Quadratic(
            features, target, np.r_[linear, one_hot, products, estimator[-1].intercept_]
        )
    if hasattr(estimator, "coef_"):
        return LinearModel(
            features, _compose_target_map(target, 1, estimator.intercept_), estimator.coef_, ""
        )
    return fitted


def _compose_target_map(target: TargetMap, scale: float, offset: float) -> TargetMap:
    """Return the map that applies `target` to `outputs * scale + offset`."""
    center = float(target.center + offset * target.scale)
    return replace(target, center=center, scale=float(target.scale * scale))


def _convert_forest(forest: Any, features: FeatureMap, target: TargetMap) -> Model:
    trees = [
        (
            np.c_[tree.feature, tree.children_left, tree.children_right],
            np.where(tree.children_left < 0, tree.value.ravel(), tree.threshold),
        )
        for tree in (estimator.tree_ for estimator in forest.estimators_)
    ]
    group_count, members = 1 if target.log else min(_SUBFOREST_COUNT, len(trees)), []
    for group in (trees[start::group_count] for start in range(group_count)):
        mean = _join_trees(
            group, features, _compose_target_map(target, 1 / len(group), 0), is_float64=False
        )
        members.append(Member("extra_trees", {}, len(group) / len(trees), np.nan, (mean,)))
    return Model(tuple(members))


def _convert_boosted_tree(nodes: np.ndarray) -> _Tree:
    is_leaf = nodes["is_leaf"].astype(bool)
    links = np.c_[nodes["feature_idx"], nodes["left"], nodes["right"]].astype(np.int32)
    links[is_leaf] = -1
    return links, np.where(is_leaf, nodes["value"], nodes["num_threshold"])


def _join_trees(
    trees: list[_Tree], features: FeatureMap, target: TargetMap, *, is_float64: bool
) -> _OneHotTrees:
    links, values = zip(*trees, strict=True)
    roots = np.cumsum([0, *map(len, values[:-1])])
    all_links = np.concatenate(links, dtype=np.int32)
    return _OneHotTrees(features, target, roots, all_links, np.concatenate(values), is_float64)
