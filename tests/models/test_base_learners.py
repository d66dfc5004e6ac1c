"""The blend and its base learners."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bench
from bench.config.settings import Settings
from bench.data.encoding import to_arrays
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.models.base_learners import BASE_LEARNERS
from bench.models.workload import Workload
from tests.support import MINIMAL_OPTIONS, TINY_SPACE, make_quadratic_table

X, Y = make_friedman1(1500, 6, noise=1.0, random_state=0)
SPLIT = Split("0.0", 0, 0, np.arange(1000), np.arange(1000, 1500), np.arange(1000) % 2, False)
BOOSTING = HistGradientBoostingRegressor(random_state=0)
REFERENCES = [
    BOOSTING,
    BOOSTING,
    ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0),
    make_pipeline(PolynomialFeatures(), RidgeCV()),
]


def fit_and_predict(learner, target, weights=None):
    workload = Workload(to_arrays(pd.DataFrame(X)), target, [SPLIT], Settings(folds=2), weights)
    return learner.fit(workload, SPLIT, FULL_TRAINING_SET).predictor.predict(
        workload.data, SPLIT.test
    )


@pytest.mark.parametrize(
    ("learner", "reference"),
    [*zip(BASE_LEARNERS, REFERENCES, strict=True)],
    ids=[p.name for p in BASE_LEARNERS],
)
def test_base_learner_matches_scikit_learn_and_uses_sample_weights(learner, reference):
    reference_error = root_mean_squared_error(
        Y[1000:], reference.fit(X[:1000], Y[:1000]).predict(X[1000:])
    )
    assert root_mean_squared_error(Y[1000:], fit_and_predict(learner, Y)) < 1.08 * reference_error
    is_corrupted = np.arange(1500) % 4 == 0
    weighted = fit_and_predict(learner, Y + 20 * is_corrupted, np.where(is_corrupted, 1e-4, 1))
    assert abs(np.mean(weighted - Y[1000:])) < 1.5  # Unweighted, it would be 5.


def make_step_table(row_count, seed=0):
    """Return a step function, which trees fit much better than small networks do."""
    return make_quadratic_table(row_count, seed).assign(
        y=lambda t: np.sign(np.sin(4 * t["a"])) + t["y"] / 20
    )


def test_only_blend_includes_trees(run):
    result = run(make_step_table(400), "y", trees=True, **MINIMAL_OPTIONS)
    errors, models = result.leaderboard["rmse"], result.analysis.results.models
    assert errors["blend"] < 0.7 * errors["ensemble"]
    assert result.leaderboard.at["blend", "kind"] == "ensemble"
    assert {member.name for member in models["ensemble"].members} <= {"network", "best_linear"}
    assert sum(member.weight for member in models["blend"].members) == pytest.approx(1)


def test_estimator_blend_option():
    train, test = make_step_table(400), make_step_table(400, seed=1)
    ensemble, blended = (
        bench.TunedRegressor(2, space=TINY_SPACE, folds=2, blend=flag).fit(
            train[[*"abc"]], train["y"]
        )
        for flag in (False, True)
    )
    unexplained = [1 - model.score(test[[*"abc"]], test["y"]) for model in (blended, ensemble)]
    assert unexplained[0] < 0.6 * unexplained[1]
    with pytest.raises(ValueError, match="blend=False"):
        blended.to_keras()
    outputs = ensemble.to_keras()({name: test[[name]].to_numpy() for name in "abc"})
    np.testing.assert_allclose(np.ravel(outputs), ensemble.predict(test[[*"abc"]]), atol=1e-5)
