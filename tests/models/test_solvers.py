"""The linear solvers, compared with scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.linear_model import Lasso, LinearRegression, Ridge

from bench.data.encoding import to_arrays
from bench.models.linear import solvers
from bench.models.linear.design import DesignMatrix
from bench.models.linear.outliers import mark_outlier_rows
from bench.models.preprocessing import fit_feature_map

seeds = st.integers(0, 1000)
shapes = st.sampled_from([(60, 3), (15, 30)])


def make_problem(seed, row_count, numeric_count):
    """Return a design matrix, its dense equivalent, and a centered target."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, numeric_count))).add_prefix("x")
    data = to_arrays(frame.assign(kind=pd.Categorical(rng.choice([*"pqrs"], row_count))))
    features = fit_feature_map(data, np.arange(row_count), "standard", min_category_count=1)
    dense = features.transform(data, np.arange(row_count), np.float64)
    target = dense @ rng.normal(size=features.width) + rng.standard_t(2, row_count)
    return DesignMatrix(features, data, np.arange(row_count)), dense, target - target.mean()


@given(seeds, shapes)
def test_ridge_and_ols_match_sklearn(seed, shape):
    design, dense, target = make_problem(seed, *shape)
    actual = solvers.solve_ridge(design, target[:, None], np.array([0, 3.0]))
    expected = [model.fit(dense, target).coef_ for model in (LinearRegression(), Ridge(3.0))]
    np.testing.assert_allclose(actual.T, expected, atol=1e-8)


@given(seeds, shapes)
def test_lasso_matches_sklearn(seed, shape):
    design, dense, target = make_problem(seed, *shape)
    null_coefficients, actual = solvers.solve_lasso(design, target[:, None], np.array([1, 0.2])).T
    penalty = 0.2 * np.abs(dense.T @ target).max() / len(target)
    expected = Lasso(penalty, tol=1e-10, max_iter=10**5).fit(dense, target).coef_
    np.testing.assert_allclose(null_coefficients, 0, atol=1e-9)
    np.testing.assert_allclose(
        (dense - design.means) @ (actual - expected), 0, atol=0.02 * target.std()
    )


def test_huber_solver_minimizes_huber_loss():
    design, dense, target = make_problem(0, 200, 3)
    target[:5] += 300
    weights, intercept = solvers.solve_huber(design, target[:, None], np.array([1e-6]))
    centred = dense - design.means
    actual = centred @ weights[:, 0] + intercept
    huber_delta = 1.345 * np.median(np.abs(target - actual)) / special.ndtri(0.75)
    expected = optimize.least_squares(
        lambda w: centred @ w[1:] + w[0] - target,
        np.zeros(1 + len(weights)),
        loss="huber",
        f_scale=huber_delta,
    )
    np.testing.assert_allclose(actual, expected.fun + target, atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_mistyped_value_is_outlier_but_heavy_tail_is_not(sign):
    rng = np.random.default_rng(0)
    numeric = np.column_stack(
        [rng.normal(30, 5, 400), rng.lognormal(0, 1.5, 400), rng.random(400) < 0.005]
    )
    numeric[::7, 0] = np.nan
    assert not mark_outlier_rows(sign * numeric).any()
    numeric[3, 0] *= 10
    assert list(np.flatnonzero(mark_outlier_rows(sign * numeric))) == [3]
