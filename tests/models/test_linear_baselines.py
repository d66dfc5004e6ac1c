"""The linear baselines are as accurate as a well-tuned linear model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from bench.report.verdict import list_notes
from benchmarks.suite_tables import load_suite_tables
from benchmarks.verdicts import compute_reference_ratio

pytestmark = pytest.mark.usefixtures("no_trees")


def make_normal_table(row_count, column_count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x"), rng


def test_linear_baseline_encodes_every_category(run):
    frame, rng = make_normal_table(1500, 1)
    towns = rng.integers(250, size=1500)
    frame["town"] = [f"town {chr(97 + town // 26)}{chr(97 + town % 26)}" for town in towns]
    frame["y"] = frame["x0"] + 3 * rng.normal(size=250)[towns] + 0.5 * rng.normal(size=1500)
    result = run(frame, "y", trials=0, shuffle=True)
    x = pd.get_dummies(frame[["x0", "town"]], dtype=float)
    folds = KFold(3, shuffle=True, random_state=0)
    expected = cross_val_predict(LinearRegression(), x, frame["y"], cv=folds)
    np.testing.assert_allclose(result.predictions["linear"], expected, atol=1e-5)
    assert result.analysis.get_error("best_linear") < 1.02 * result.analysis.get_error("linear") < 1


@pytest.mark.parametrize(
    ("column_count", "make_target", "keyword", "min_gain"),
    [
        (60, lambda x, rng: x["x0"] + rng.normal(size=len(x)), "lasso", 0.15),
        (3, lambda x, rng: np.exp(x["x0"] + 0.1 * rng.normal(size=len(x))), "logarithm", 0.5),
        (15, lambda x, rng: x.sum(axis=1) + rng.standard_t(1.5, len(x)), "Huber", 0.02),
    ],
)
def test_best_linear_selects_suitable_model(column_count, make_target, keyword, min_gain, run):
    frame, rng = make_normal_table(180, column_count)
    result = run(frame.assign(y=make_target(frame, rng)), "y", trials=0)
    assert keyword in list_notes(result.analysis)[0]
    assert result.leaderboard.at["best_linear", "gain_over_linear"] > min_gain


def test_log_linear_predicts_mean_rather_than_median(run):
    frame, rng = make_normal_table(4000, 1)
    frame["y"] = np.exp(0.5 * frame["x0"] + rng.normal(size=4000))
    predictions = run(frame, "y", trials=0).predict(
        pd.DataFrame({"x0": [-1.0, 0, 1]}), "log_linear"
    )
    np.testing.assert_allclose(predictions["prediction"], np.exp([0, 0.5, 1]), rtol=0.12)


def test_tuned_linear_baselines_are_robust_to_feature_outlier(run):
    frame, rng = make_normal_table(200, 2)
    frame["y"] = frame["x0"] + frame["x1"] + 0.5 * rng.normal(size=200)
    frame.loc[7, "x0"] = 1e4
    errors = run(frame, "y", trials=0).leaderboard["rmse"]
    assert errors[["best_linear", "ridge", "lasso"]].max() < 0.65
    assert errors["linear"] > 100


@pytest.mark.slow
def test_best_linear_is_close_to_best_single_model_on_public_tables(shared_data):
    tables = load_suite_tables(shared_data / "suite", max_rows=600)
    for name in ("tecator_fat", "kbb_cars", "cpu_performance", "forest_fires"):
        assert compute_reference_ratio(tables[name])[0] < 1.15


def test_best_linear_averages_statistically_tied_models(run):
    frame, rng = make_normal_table(80, 3)
    frame["y"] = 20 + frame["x0"] + 3 * rng.normal(size=80)
    model = run(frame, "y", trials=0).analysis.results.models["best_linear"]
    weights, components = zip(*model.list_components(), strict=True)
    assert sum(weights) == pytest.approx(1)
    assert {component.target.log for component in components} == {True, False}


def test_best_linear_fits_noiseless_table_exactly(run):
    frame, _ = make_normal_table(80, 2)
    frame = frame.clip(-1, 1)
    result = run(frame.assign(y=20 + frame["x0"] - frame["x1"]), "y", trials=0)
    assert result.analysis.is_exact("best_linear")
