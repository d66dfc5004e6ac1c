"""The baselines of formats 1 and 2, whose stores hold their scores but not their weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from bench.data.splitting.splits import Split
from bench.models.base import Learner
from bench.models.baselines import BASELINES
from bench.models.estimators import EstimatorLearner, TrainingData
from bench.models.workload import Workload
from bench.storage.results import Results

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
_MAX_UNLIMITED_ROWS, _MAX_LEAVES = 20_000, 4096


def _fit_least_squares(rows: TrainingData) -> Any:
    return LinearRegression().fit(rows.inputs, rows.target)


def _fit_ridge(rows: TrainingData) -> Any:
    squares = np.zeros(len(_RIDGE_PENALTIES))
    weights = np.ones(len(rows.target)) if rows.weights is None else rows.weights
    for train, validation in rows.folds():
        # One copy of the target per penalty: scikit-learn then shares the Gram matrix.
        copies = np.tile(rows.target[train, None], len(_RIDGE_PENALTIES))
        path = Ridge(_RIDGE_PENALTIES, copy_X=False).fit(rows.inputs[train], copies, weights[train])
        residuals = path.predict(rows.inputs[validation]).T - rows.target[validation]
        squares += residuals**2 @ weights[validation]
    return Ridge(_RIDGE_PENALTIES[squares.argmin()]).fit(rows.inputs, rows.target, rows.weights)


def _fit_quadratic(rows: TrainingData) -> Any:
    products = PolynomialFeatures(2, include_bias=False)
    expand = ColumnTransformer(
        [("", products, list(range(rows.numeric_count)))], remainder="passthrough"
    )
    return make_pipeline(
        expand, _fit_ridge(rows._replace(inputs=expand.fit_transform(rows.inputs)))
    )


def _fit_extra_trees(rows: TrainingData) -> Any:
    leaves = _MAX_LEAVES if len(rows.target) > _MAX_UNLIMITED_ROWS else None
    trees = ExtraTreesRegressor(200, max_leaf_nodes=leaves, random_state=rows.seed)
    # Trees stop splitting where the variance is tiny, or lost in the mean's rounding.
    if rows.target.std() <= 1e-4 * max(1, abs(rows.target.mean())):
        trees = TransformedTargetRegressor(trees, transformer=StandardScaler(), check_inverse=False)
    return trees.fit(rows.inputs, rows.target, sample_weight=rows.weights)


def _fit_gradient_boosting(rows: TrainingData) -> Any:
    boosting = HistGradientBoostingRegressor(random_state=rows.seed)
    return boosting.fit(rows.inputs, rows.target, rows.weights)


def _fit_log_linear(rows: TrainingData) -> Any:
    ceiling = np.log(1000 * rows.target.max())  # A row far outside the data must not overflow.
    logarithm = FunctionTransformer(np.log, lambda values: np.exp(np.minimum(values, ceiling)))
    model = TransformedTargetRegressor(
        LinearRegression(), transformer=logarithm, check_inverse=False
    )
    return model.fit(rows.inputs, rows.target)


def _fit_lasso(rows: TrainingData) -> Any:
    return LassoCV(alphas=30, cv=rows.folds()).fit(rows.inputs, rows.target)


_FORMAT_2_BASELINES = {
    learner.name: learner
    for learner in (
        EstimatorLearner("quadratic", _fit_quadratic),
        EstimatorLearner("extra_trees", _fit_extra_trees),
        EstimatorLearner("gradient_boosting", _fit_gradient_boosting),
    )
}
_FORMAT_1_BASELINES = {
    learner.name: learner
    for learner in (
        EstimatorLearner("linear", _fit_least_squares, min_category_count=1),
        EstimatorLearner("ridge", _fit_ridge),
        EstimatorLearner("lasso", _fit_lasso),
        EstimatorLearner("log_linear", _fit_log_linear, min_category_count=1),
    )
}


def prepare_baseline_refit(
    results: Results, name: str, splits: list[Split]
) -> tuple[Learner, Workload]:
    """Return the learner and the data that reproduce the baseline `name` of a stored run."""
    info, schema = results.info, results.schema
    learner = _FORMAT_2_BASELINES.get(name, BASELINES[name].learner)
    if info.format == 1:
        learner = _FORMAT_1_BASELINES.get(name, learner)
        schema = replace(schema, missing_indicators=())
    workload = Workload.from_table(results.table, splits, info.settings, schema)
    workload.time_column_index = None  # These formats' models were not detrended.
    return learner, workload
