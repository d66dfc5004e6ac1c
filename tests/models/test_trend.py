"""Time-ordered runs extrapolate a trend, and flag what they clip."""

import numpy as np
import pandas as pd
import pytest

import bench
from bench.data.encoding import to_arrays
from bench.models.trend import fit_trend
from tests.support import MINIMAL_OPTIONS, TINY_SPACE, make_quadratic_table

START = pd.Timestamp("2022-01-01")
FUTURE_DAYS = np.array([330, 420, 660, 1030])


def make_series(slope, days=None):
    days = np.arange(300) if days is None else days
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(days))
    target = 250 + slope * (days - 150) + 8 * x**2 + 5 * rng.normal(size=len(days))
    return pd.DataFrame({"date": START + pd.to_timedelta(days, "D"), "x": x, "y": target})


def make_future_rows():
    return make_series(0, FUTURE_DAYS).assign(x=1.0).drop(columns="y")


def fit_counter_trend(target):
    data = to_arrays(pd.DataFrame({"t": np.arange(len(target), dtype=float)}))
    return fit_trend(data, target, np.arange(len(target)), 0)


@pytest.mark.parametrize("slope", [1, -1])
def test_every_builtin_model_follows_a_linear_trend(slope, run):
    result = run(make_series(slope), "y", trees=slope < 0, **MINIMAL_OPTIONS)
    expected = 258 + slope * (FUTURE_DAYS - 150)
    for method in result.leaderboard.index:
        predictions = result.predict(make_future_rows(), method)
        assert (
            predictions["prediction"]
            .between(predictions.prediction_low, predictions.prediction_high)
            .all()
        )
        if method not in ("mean", "linear"):
            np.testing.assert_allclose(predictions["prediction"], expected, atol=40, err_msg=method)
    predictions = bench.open_run(result.directory).predict(make_future_rows())
    assert (
        (predictions.prediction_low < expected) & (expected < predictions.prediction_high)
    ).all()
    assert (predictions.prediction_high - predictions.prediction_low).is_monotonic_increasing
    assert predictions["out_of_range_columns"][[0, 2, 3]].tolist() == ["", "date", "date"]


def test_estimator_and_its_keras_model_follow_a_trend_below_zero():
    frame = make_series(-1)
    with pytest.warns(UserWarning, match=r"'date'.*shuffle=True"):
        model = bench.TunedRegressor(2, space=TINY_SPACE).fit(frame[["date", "x"]], frame["y"])
    future = make_future_rows()
    predicted, bounds = model.predict(future), model.predict_interval(future)
    np.testing.assert_allclose(predicted, 408 - FUTURE_DAYS, atol=25)
    assert ((bounds[:, 0] < predicted) & (predicted < bounds[:, 1])).all()
    days = (future[["date"]] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    outputs = model.to_keras()({"date": days.to_numpy(), "x": future[["x"]].to_numpy()})
    np.testing.assert_allclose(np.ravel(outputs), predicted, atol=1e-2)


def test_exponential_growth_gets_a_rate_and_linear_growth_a_slope():
    times, noise = np.arange(200), np.random.default_rng(0).normal(size=200)
    assert fit_counter_trend(np.exp(0.01 * times + 0.05 * noise)).rate == pytest.approx(0.01, 0.05)
    trend = fit_counter_trend((50 + times) * (1 + 0.1 * noise))
    assert (trend.rate, trend.slope) == (0, pytest.approx(1, 0.05))


@pytest.mark.parametrize(("integrate", "max_count"), [(np.copy, 2), (np.cumsum, 25)])
def test_noise_and_random_walks_seldom_get_a_trend(integrate, max_count):
    draws = np.random.default_rng(0).normal(size=(100, 200))
    assert sum(bool(fit_counter_trend(integrate(draw))) for draw in draws) <= max_count


def test_clipped_prediction_is_flagged_although_its_inputs_are_in_range(run):
    frame = make_quadratic_table()[["a", "b"]]
    frame["y"] = (frame["a"] + frame["b"] + 2).clip(lower=0)
    new_rows = pd.DataFrame([frame[["a", "b"]].min(), frame[["a", "b"]].median()])
    predictions = run(frame, "y", trials=0).predict(new_rows, "best_linear")
    assert predictions["prediction"][0] == 0
    assert predictions["out_of_range_columns"].tolist() == ["y", ""]
