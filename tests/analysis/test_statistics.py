import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from bench.analysis.profile import compute_variance_inflation
from bench.analysis.statistics import Bootstrap, apply_holm_correction, run_corrected_t_test
from benchmarks.false_calls import measure_call_rates
from tests.support import make_quadratic_table

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(2, 20))
def test_corrected_t_test_matches_scipy_with_an_inflated_standard_error(seed, fold_count):
    differences = np.random.default_rng(seed).normal(0.5, 1, fold_count)
    uncorrected, inflation = stats.ttest_1samp(differences, 0), np.sqrt(1 + fold_count * 0.25)
    actual = run_corrected_t_test(differences, 0.25)
    assert actual.p == pytest.approx(
        2 * stats.t.sf(abs(uncorrected.statistic) / inflation, fold_count - 1)
    )
    assert actual.margin == pytest.approx(inflation * np.ptp(uncorrected.confidence_interval()) / 2)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_correction_matches_the_step_down_procedure(p_values, alpha):
    rejected_count = 0
    for rank, p in enumerate(sorted(p_values)):
        if p * (len(p_values) - rank) > alpha:
            break
        rejected_count += 1
    assert (apply_holm_correction(np.array(p_values)) <= alpha).sum() == rejected_count


def test_bootstrap_interval_matches_scipy():
    a, noise = np.random.default_rng(0).normal(size=(2, 400))
    b = a + 0.6 * noise

    def compute_expected_gain(a, b, axis):
        return 1 - np.sqrt((a**2).mean(axis) / (b**2).mean(axis))

    options = {"paired": True, "confidence_level": 0.99, "method": "percentile", "rng": 0}
    expected = stats.bootstrap((a, b), compute_expected_gain, **options).confidence_interval
    bootstrap = Bootstrap(pd.DataFrame({"a": a, "b": b}), np.arange(400), np.zeros(400), "rmse")
    actual = bootstrap.compute_gain("a", "b")
    assert (actual.estimate, actual.low, actual.high) == pytest.approx(
        (compute_expected_gain(a, b, 0), *expected), abs=0.005
    )


def test_copies_within_a_unit_do_not_narrow_the_interval():
    residuals = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    copies = np.tile(np.arange(50), 10)
    once = Bootstrap(residuals, np.arange(50), np.zeros(50), "mae").compute_gain("a", "b")
    tenfold = Bootstrap(residuals.iloc[copies], copies, np.zeros(500), "mae").compute_gain("a", "b")
    assert vars(tenfold) == pytest.approx(vars(once))


def test_false_positives_are_rare_and_real_gains_are_detected():
    assert measure_call_rates(row_count=400, gain=0.0, run_count=100)["undecided"] >= 0.95
    assert measure_call_rates(row_count=400, gain=0.2, run_count=50)["better"] >= 0.9


@pytest.mark.parametrize("group_count", [5, 10])
def test_false_positives_are_rare_with_few_groups(group_count):
    rates = measure_call_rates(row_count=100, gain=0.0, run_count=400, group_count=group_count)
    assert rates["undecided"] >= 0.99


def test_leaderboard_matches_scikit_learn_metrics(mixed_run):
    predictions, scores = mixed_run.predictions, mixed_run.leaderboard.loc["ensemble"]
    folds = [(fold["target"], fold["ensemble"]) for _, fold in predictions.groupby("fold")]
    assert scores["rmse"] == pytest.approx(
        np.mean([metrics.root_mean_squared_error(*fold) for fold in folds])
    )
    assert scores["mae"] == pytest.approx(
        np.mean([metrics.mean_absolute_error(*fold) for fold in folds])
    )
    assert scores["r2"] == pytest.approx(
        metrics.r2_score(predictions["target"], predictions["ensemble"])
    )
    assert scores["gain"] == pytest.approx(
        1 - scores["rmse"] / mixed_run.leaderboard.at["best_linear", "rmse"]
    )


def test_variance_inflation_includes_an_intercept():
    frame = make_quadratic_table() + 100
    regressors = frame.drop(columns="a")
    r2 = LinearRegression().fit(regressors, frame["a"]).score(regressors, frame["a"])
    assert compute_variance_inflation(frame)["a"] == pytest.approx(1 / (1 - r2))
    assert compute_variance_inflation(frame.eval("d = a + b"))["d"] == np.inf


def test_interval_on_few_units_matches_student_t():
    a = np.array([1.0, 1.1, 1.2, 1.3, 1.4, 1.5])
    residuals = pd.DataFrame({"a": a, "b": 1.0})
    actual = Bootstrap(residuals, np.arange(6), np.zeros(6), "mae").compute_gain("a", "b")
    expected = stats.ttest_1samp(a / a.mean(), 0).confidence_interval(0.99)
    assert np.log((1 - actual.low) / (1 - actual.high)) == pytest.approx(np.ptp(expected), rel=0.03)


def test_method_that_is_worse_on_every_row_is_called_worse():
    """The reference is exact except for one row, so the log ratio of the errors is very skewed."""
    exact = np.r_[0.5, np.zeros(99)]
    residuals = pd.DataFrame({"mean": np.linspace(1, 2, 100), "exact": exact})
    bootstrap = Bootstrap(residuals, np.arange(100) // 5, np.arange(100) // 20, "rmse", 1e-6)
    assert bootstrap.compute_gain("mean", "exact").call == "worse"
    assert bootstrap.compute_gain("exact", "mean").call == "better"
