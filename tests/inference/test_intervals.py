import numpy as np
import pytest

import bench
from bench.analysis.calibration import Calibration, compute_coverage_by_bin, is_covered
from tests.support import MINIMAL_OPTIONS, TINY_SPACE, make_quadratic_table

UNBOUNDED = (-np.inf, np.inf)


def simulate_prices(rng, row_count):
    predicted = np.exp(rng.normal(size=row_count))
    return predicted * rng.lognormal(-0.125, 0.5, row_count), predicted


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_skewed_target_is_covered_in_all_quintiles_with_equal_tails(level):
    rng = np.random.default_rng(0)
    calibration = Calibration.from_predictions(
        *simulate_prices(rng, 4000), np.arange(4000), (0, np.inf)
    )
    target, predicted = simulate_prices(rng, 50_000)
    bounds = calibration.predict_interval(predicted, level)
    quintile_coverages = is_covered(target, bounds)[predicted.argsort()].reshape(5, -1).mean(axis=1)
    np.testing.assert_allclose(quintile_coverages, level, atol=0.03 + (1 - level) / 10)
    for is_in_tail in (target < bounds[:, 0], target > bounds[:, 1]):
        assert is_in_tail.mean() == pytest.approx((1 - level) / 2, abs=0.015)
    assert bounds.min() >= 0


@pytest.mark.parametrize(("row_count", "group_count"), [(39, 39), (300, 300), (400, 20)])
def test_mean_coverage_holds_with_few_rows_or_groups(row_count, group_count):
    rng, unit_ids, coverages = np.random.default_rng(0), np.arange(row_count) % group_count, []
    for _ in range(200):
        predicted = rng.normal(size=row_count)
        target = (
            predicted
            + 0.95 * rng.normal(size=group_count)[unit_ids]
            + 0.3 * rng.normal(size=row_count)
        )
        new_predictions = rng.normal(size=500)
        bounds = Calibration.from_predictions(
            target, predicted, unit_ids, UNBOUNDED
        ).predict_interval(new_predictions, 0.9)
        coverages.append(is_covered(new_predictions + rng.normal(size=500), bounds).mean())
    assert 0.89 < np.mean(coverages) < 0.94


def test_reported_coverage_is_out_of_sample():
    unit_ids = np.arange(200) // 40
    target = np.random.default_rng(0).normal(size=200) + 100 * (unit_ids == 0)
    bins = compute_coverage_by_bin(target, np.zeros(200), unit_ids, UNBOUNDED)
    assert bins["rows"].sum() == 200
    assert 0.7 < bins["covered"].item() <= 0.8  # The other units cannot cover the first.


def test_fractional_target_predictions_stay_within_0_and_1(run):
    frame = make_quadratic_table().assign(y=lambda data: (0.5 + data["a"]).clip(0, 1))
    result = run(frame, "y", trees=True, **MINIMAL_OPTIONS)
    assert result.predictions["linear"].min() < 0
    outliers = frame.assign(a=3 * frame["a"])
    columns = ["prediction_low", "prediction", "prediction_high"]
    for name in ("random", "ensemble", "blend", "best_linear"):
        output = result.predict(outliers, name, level=0.99)[columns]
        assert (np.diff(output) >= 0).all()
        for values in (output.to_numpy(), result.predictions[name]):
            assert 0 <= values.min() < values.max() <= 1


def test_estimator_intervals_cover_new_rows():
    train, test = make_quadratic_table(500), make_quadratic_table(2000, seed=1)
    model = bench.TunedRegressor(3, space=TINY_SPACE).fit(train[[*"abc"]], train["y"])
    for level in (0.6, 0.9):
        bounds = model.predict_interval(test[[*"abc"]], level)
        assert is_covered(test["y"], bounds).mean() == pytest.approx(level + 0.04, abs=0.07)
    with pytest.raises(bench.InputError, match=r"\b90\b(?!%)") as raised:
        model.predict_interval(test[[*"abc"]], 90)
    assert raised.value.parameter == "level"
