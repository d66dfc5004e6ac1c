import statistics

import numpy as np
import pytest
from scipy import stats

from bench.analysis import suite
from bench.analysis.influence import find_dominant_row, find_influential_row
from tests.analysis.synthetic import make_analysis


def compute_fold_errors(residuals, exponent, excluded_row):
    folds = [[i for i in range(fold, len(residuals), 5) if i != excluded_row] for fold in range(5)]
    return [np.mean(np.abs(residuals[indices]) ** exponent) ** (1 / exponent) for indices in folds]


def compute_log_width(gain):
    return np.log((1 - gain.low) / (1 - gain.high))


@pytest.mark.parametrize("unit", ["group", "time block", "repeated row"])
def test_dependent_rows_are_resampled_as_one_unit(unit):
    """With 40 units of 40 equal residuals, expect SciPy's interval for 40 values, inflated."""
    a, b = np.random.default_rng(0).uniform(1, 2, size=(2, 40))
    unit_ids = np.arange(1600) // 40
    table_fields = {
        "group": {"groups": unit_ids},
        "time block": {"order": np.arange(1600)},
        "repeated row": {"x": unit_ids.astype(float), "target": unit_ids.astype(float)},
    }
    residuals = {"a": a[unit_ids], "best_linear": b[unit_ids]}
    actual = make_analysis(residuals, metric="mae", **table_fields[unit]).compute_gain("a")
    expected = stats.ttest_rel(a / a.mean(), b / b.mean()).confidence_interval(0.99)
    assert compute_log_width(actual) == pytest.approx(
        np.ptp(expected) * np.sqrt(1 + 15 / 40), rel=0.06
    )


def test_folds_of_unequal_size_have_equal_weight():
    residuals = np.array([5.0, 1, 1, 1, 1, 5, 1])
    analysis = make_analysis({"a": residuals, "best_linear": np.full(7, 2.0)})
    assert analysis.compute_gain("a").estimate == pytest.approx(1 - 1.8 / 2)
    assert analysis.leaderboard.at["a", "spread"] == pytest.approx(
        statistics.stdev([5, 1, 1, 1, 1])
    )


@pytest.mark.parametrize(
    ("table_fields", "expected"),
    [({}, "mean"), ({"order": np.arange(100)}, "a"), ({"holdout": np.ones(100, bool)}, "a")],
)
def test_predicting_the_test_mean_is_a_gain_only_with_time_order_or_holdout(table_fields, expected):
    target = 5 + np.random.default_rng(0).normal(size=100)
    assert make_analysis({"a": 5 - target}, target=target, **table_fields).recommended == expected


@pytest.mark.parametrize(("gain", "expected"), [(0.008, "mean"), (0.012, "a")])
def test_significant_gain_below_one_percent_recommends_the_constant(gain, expected):
    target = (-1.0) ** np.arange(100)
    analysis = make_analysis({"a": (gain - 1) * target}, target=target)
    assert analysis.compute_gain_over_constant("a").call == "better"
    assert analysis.recommended == expected


def test_reference_baseline_is_preferred_to_a_tied_ensemble():
    residuals = np.random.default_rng(0).normal(size=100)
    tied = {"ensemble": residuals, "best_linear": 1.01 * np.roll(residuals, 5)}
    assert make_analysis(tied).recommended == "best_linear"


@pytest.mark.parametrize(("metric", "exponent"), [("rmse", 2), ("mae", 1)])
def test_influential_row_gain_equals_the_leave_one_out_gain(metric, exponent):
    method, reference = np.random.default_rng(0).normal(size=(2, 42))
    reference[7] = 15
    actual = find_influential_row(
        make_analysis({"a": method, "best_linear": reference}, metric=metric), "a"
    )
    errors = [
        np.mean(compute_fold_errors(residuals, exponent, 7)) for residuals in (method, reference)
    ]
    assert (actual.row_index, actual.gain_without_row) == (
        7,
        pytest.approx(1 - errors[0] / errors[1]),
    )


def test_dominant_row_needs_over_half_of_the_loss():
    def analyze_outlier(residual):  # The other rows' squared residuals sum to 49.
        return make_analysis({"a": np.where(np.arange(50) == 3, residual, 1)})

    assert find_dominant_row(analyze_outlier(6.9), "a") is None
    actual = find_dominant_row(analyze_outlier(7.1), "a")
    assert (actual.row_index, actual.loss_fraction) == (3, pytest.approx(7.1**2 / (49 + 7.1**2)))


def test_suite_mean_of_relative_errors_is_geometric():
    ones = np.ones(50)
    analyses = {
        name: make_analysis({"a": ratio * ones, "best_linear": ones})
        for name, ratio in (("half", 0.5), ("twice", 2))
    }
    row = suite.summarize_methods(analyses).loc["a"]
    assert list(row[["mean", "rank", "better", "worse"]]) == pytest.approx([1, 1.5, 1, 1])


def test_groups_do_not_narrow_the_time_block_interval():
    a, b = np.random.default_rng(0).uniform(1, 2, size=(2, 20))[:, np.arange(400) // 20]
    residuals, order = {"a": a, "best_linear": b}, np.arange(400)
    time_only = make_analysis(residuals, order=order).compute_gain("a")
    time_and_groups = make_analysis(residuals, order=order, groups=order // 2).compute_gain("a")
    assert vars(time_and_groups) == pytest.approx(vars(time_only))
