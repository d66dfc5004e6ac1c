import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import bench
from tests.support import MINIMAL_OPTIONS, TINY_ARGUMENTS, TINY_SPACE, make_quadratic_table

pytestmark = pytest.mark.usefixtures("no_trees")
REFERENCE_METRICS = {
    "rmsle": metrics.root_mean_squared_log_error,
    "mape": metrics.mean_absolute_percentage_error,
}


def make_skewed_table(row_count=600):
    """Return a table whose optimal prediction is the median for RMSLE, and lower for MAPE."""
    frame = make_quadratic_table(row_count)
    return frame.assign(
        y=100 * np.exp(frame["a"] / 2 + np.random.default_rng(1).normal(size=row_count))
    )


@pytest.mark.parametrize(("metric", "expected_ratio"), [("rmsle", 1.0), ("mape", np.exp(-1))])
def test_metric_matches_scikit_learn_and_determines_the_loss(metric, expected_ratio, run):
    frame = make_skewed_table()
    space = {"depth": 1, "width": 8, "epochs": 40, "learning_rate": 0.01, "schedule": "cosine"}
    result = run(frame, "y", metric=metric, space=space, **MINIMAL_OPTIONS)
    for name in ("ensemble", "best_linear"):
        folds = result.predictions.groupby("fold")
        scores = [REFERENCE_METRICS[metric](fold["target"], fold[name]) for _, fold in folds]
        assert result.leaderboard.at[name, metric] == pytest.approx(np.mean(scores))
        ratio = (result.predictions[name] / (100 * np.exp(frame["a"] / 2))).median()
        assert ratio == pytest.approx(expected_ratio, rel=0.25), name
    assert result.leaderboard[metric].is_monotonic_increasing
    assert result.leaderboard.at["mean", "call"] == "worse"


@pytest.mark.parametrize(("metric", "value"), [("rmsle", -2.0), ("mape", 0.0)])
def test_target_outside_the_metrics_domain_is_rejected(metric, value, run):
    frame = make_quadratic_table()
    frame.loc[3, "y"] = value
    with pytest.raises(bench.InputError, match=f"{metric.upper()}.* 1 row") as raised:
        run(frame, "y", metric=metric)
    assert raised.value.parameter == "metric"


def make_weighted_table():
    """Return a table whose low-weight rows have the opposite slope, with no feature to show it."""
    frame = make_quadratic_table(300).assign(w=np.resize([20.0, 0.2, 0.2], 300))
    return frame.assign(y=np.where(frame["w"] > 1, 3, -3) * frame["a"] + 0.1 * frame["c"] ** 3)


def test_weights_apply_to_training_baselines_scores_and_intervals(run):
    frame = make_weighted_table()
    result = run(frame, "y", weight="w")
    x, y, w = frame[[*"abc"]], frame["y"], frame["w"]
    errors = []
    for train, test in result.folds:
        y_pred = LinearRegression().fit(x.iloc[train], y[train], w[train]).predict(x.iloc[test])
        errors.append(metrics.root_mean_squared_error(y[test], y_pred, sample_weight=w[test]))
    np.testing.assert_allclose(result.analysis.fold_errors["rmse"]["linear"], errors)
    for name in ("random", "ensemble", "best_linear", "ridge", "lasso"):
        assert result.predictions[name].corr(frame["a"]) > 0.8, name
    assert result.leaderboard.at["mean", "gain_high"] < -0.5  # Unweighted, the mean would win.
    assert list(result.table) == [*"abcyw"]


def test_zero_weight_is_equivalent_to_removing_the_row():
    frame = make_weighted_table()
    x, y, is_heavy = frame[[*"abc"]], frame["y"], frame["w"] > 1
    model = bench.TunedRegressor(2, space=TINY_SPACE)
    expected = model.fit(x[is_heavy], y[is_heavy]).predict(x)
    with pytest.warns(UserWarning, match="200 rows of weight 0"):
        np.testing.assert_array_equal(model.fit(x, y, sample_weight=is_heavy).predict(x), expected)
    assert np.corrcoef(model.fit(x, y, sample_weight=frame["w"]).predict(x), x["a"])[0, 1] > 0.8


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_invalid_weight_error_names_the_row_and_column(weight, run):
    frame = make_weighted_table()
    frame.loc[7, "w"] = weight
    with pytest.raises(bench.InputError, match=r"Row 7, column 'w'.*weight"):
        run(frame, "y", weight="w")


def test_several_targets_create_a_suite_and_are_not_features(cli, write, no_reports, tmp_path):
    path = write(make_quadratic_table().eval("z = 2 * y").to_csv(index=False))
    targets = ["--target", "y", "--target", "z"]
    assert (
        cli("run", "--data", path, *targets, *TINY_ARGUMENTS, "--trials", "0", "--out", "s")[0] == 0
    )
    runs = bench.open_suite(tmp_path / "s").runs
    assert {name: list(run.table) for name, run in runs.items()} == {"y": [*"abcy"], "z": [*"abcz"]}
    pd.testing.assert_series_equal(
        runs["z"].leaderboard["rmse"]["linear":"linear"],
        2 * runs["y"].leaderboard["rmse"]["linear":"linear"],
    )
