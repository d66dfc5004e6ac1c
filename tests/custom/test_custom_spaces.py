"""The search spaces of scikit-learn regressors and boosters."""

import numpy as np
import pytest
from optuna import distributions
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import ElasticNet
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import bench
from bench.config.space import Choice, Range
from bench.models.custom.regressor_space import read_regressor_space
from bench.models.neural.spaces import load_space


def read_dimension(model, name, entry):
    return read_regressor_space(model, {name: entry}, 100)[0].searched[name]


@pytest.mark.parametrize(
    ("model", "name", "high", "is_integer"),
    [
        (ElasticNet(), "l1_ratio", 1, False),
        (make_pipeline(SVR(epsilon=1)), "svr__epsilon", 10, False),
        (RandomForestRegressor(), "max_features", 1, False),
        (RandomForestRegressor(), "max_features", 5, True),
        (RandomForestRegressor(), "max_depth", 1, True),
        (SVR(), "degree", 4, True),
    ],
)
def test_integer_bounds_follow_the_parameter_type(model, name, high, is_integer):
    assert read_dimension(model, name, {"low": 0, "high": high}).integer == is_integer


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.uniform(1, 4), Range(low=1, high=5)),
        (stats.loguniform(1, 100), Range(low=1, high=100, log=True)),
        (stats.randint(1, 5), Range(low=1, high=4, integer=True)),
        (distributions.FloatDistribution(1, 9, log=True), Range(low=1, high=9, log=True)),
        (distributions.IntDistribution(1, 9), Range(low=1, high=9, integer=True)),
        (distributions.IntDistribution(1, 9, step=4), Choice(values=(1, 5, 9))),
        (distributions.FloatDistribution(0.1, 0.3, step=0.1), Choice(values=(0.1, 0.2, 0.3))),
        (distributions.CategoricalDistribution([2, 0.5]), Choice(values=(2, 0.5))),
    ],
)
def test_distributions_become_dimensions(distribution, expected):
    assert read_dimension(SVR(), "C", distribution) == expected


def test_other_distributions_keep_their_shape():
    values = read_dimension(SVR(), "C", stats.expon(scale=100)).values
    assert stats.kstest(values, stats.expon(scale=100).cdf).statistic < 0.01
    space = load_space({"learning_rate": stats.loguniform(1e-3, 0.1)}, 100)
    assert space.searched["learning_rate"] == Range(low=1e-3, high=0.1, log=True)


def test_tuples_and_lists_are_restored_as_given():
    sizes = [(np.int64(8),), (8, 4), [4]]
    space, _ = read_regressor_space(MLPRegressor(), {"hidden_layer_sizes": sizes}, 100)
    restored = [
        space.restore_tuples({"hidden_layer_sizes": value})["hidden_layer_sizes"]
        for value in space.searched["hidden_layer_sizes"].values
    ]
    assert repr(restored) == "[(8,), (8, 4), [4]]"


@pytest.mark.parametrize(
    ("library", "params", "name", "message"),
    [
        ("lightgbm", {}, "num_leafs", "Did you mean .*'num_leaves'"),
        ("lightgbm", {}, "eta", "alias of learning_rate"),
        ("lightgbm", {"feature_fraction": 0.5}, "colsample_bytree", "alias of feature_fraction"),
        ("lightgbm", {}, "subsample", "subsample_freq"),
        ("lightgbm", {"subsample_freq": 1}, "subsample", None),
        ("lightgbm", {}, "feature_fraction", None),
        ("lightgbm", {}, "path_smooth", None),
        ("xgboost", {}, "max_dept", "Did you mean 'max_depth'"),
        ("xgboost", {}, "eta", "alias of learning_rate"),
        ("xgboost", {}, "huber_slope", None),
        ("xgboost", {}, "reg_alpha", None),
        ("catboost", {}, "l2_leaf_regg", "Did you mean 'l2_leaf_reg'"),
        ("catboost", {}, "l2_leaf_reg", None),
    ],
)
def test_booster_parameters_without_effect_are_rejected(library, params, name, message):
    class_name = {"lightgbm": "LGBM", "xgboost": "XGB", "catboost": "CatBoost"}[library]
    booster = getattr(pytest.importorskip(library), f"{class_name}Regressor")(**params)
    pipeline = make_pipeline(booster)
    for model, key in ((booster, name), (pipeline, f"{pipeline.steps[0][0]}__{name}")):
        if message is None:
            assert read_dimension(model, key, {"low": 0, "high": 1}) == Range(low=0, high=1)
        else:
            with pytest.raises(bench.InputError, match=message):
                read_dimension(model, key, [0.5, 0.9])
