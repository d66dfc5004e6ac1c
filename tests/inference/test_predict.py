import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import ExtraTreeRegressor

import bench
from bench.storage import legacy_baselines
from tests.support import ROOT, make_quadratic_table


@pytest.fixture
def skewed_run(run):
    """A run with skewed noise, its training frame, and 99 test rows of which one is an outlier."""
    frame = make_quadratic_table(199)
    frame["y"] = frame["a"] + np.random.default_rng(1).exponential(size=199)
    frame.loc[198, "c"] = 8
    return run(frame[:100], "y", test=frame[100:], trials=0), frame[:100], frame[100:]


def test_interval_has_equal_tails_on_the_test_rows(skewed_run):
    result, _, test = skewed_run
    output = result.predict(test, "linear")
    below, above = output["y"] < output["prediction_low"], output["y"] > output["prediction_high"]
    assert {below.sum(), above.sum()} <= {3, 4, 5}
    offsets = output[["prediction_low", "prediction_high"]].sub(output["prediction"], axis=0).mean()
    assert offsets["prediction_high"] > -1.3 * offsets["prediction_low"] > 0


def test_out_of_range_uses_the_training_minimum_and_maximum(skewed_run):
    result, training, _ = skewed_run
    low, high = training["c"].min(), training["c"].max()
    output = result.predict(pd.DataFrame({"a": 0, "b": 0, "c": [low - 0.1, low, high, high + 0.1]}))
    assert list(output["out_of_range"]) == [True, False, False, True]
    assert list(output["out_of_range_columns"]) == ["c", "", "", "c"]
    (note,) = output.attrs["notes"]
    assert note.startswith("2 rows")
    assert "out_of_range" in note


def test_chunked_prediction_preserves_row_order(skewed_run):
    result, training, _ = skewed_run
    expected = np.tile(result.predict(training, "best_linear")["prediction"], 400)
    actual = result.predict(pd.concat([training] * 400), "best_linear")["prediction"]
    np.testing.assert_allclose(actual, expected)


def test_later_date_is_in_range_for_a_time_ordered_run(run):
    frame = make_quadratic_table().assign(day=pd.date_range("2020-01-01", periods=120))
    result = run(frame, "y", order_by="day", trials=0)
    new_frame = frame[:3].assign(day=pd.to_datetime(["2021-01-01", "2019-01-01", "2019-01-01"]))
    new_frame.loc[2, "a"] = 99
    assert list(result.predict(new_frame)["out_of_range_columns"]) == ["", "day", "a, day"]


@pytest.fixture
def released_run(tmp_path):
    """A run of format 2, which stores no weights for its scikit-learn baselines."""
    directory = ROOT / "tests" / "fixtures" / "format-2" / "suite" / "timed"
    return bench.open_run(shutil.copytree(directory, tmp_path / "run"))


def test_baseline_is_refitted_only_once(released_run, monkeypatch):
    first = released_run.predict(released_run.table, "linear")
    monkeypatch.delattr("bench.inference.refitting.refit_baseline")
    pd.testing.assert_frame_equal(released_run.predict(released_run.table, "linear"), first)


def test_refitted_baseline_that_differs_from_the_scored_one_is_rejected(released_run, monkeypatch):
    monkeypatch.setattr(
        legacy_baselines, "ExtraTreesRegressor", lambda *_, **__: ExtraTreeRegressor()
    )
    with pytest.raises(bench.InputError, match=r"extra_trees.*scikit-learn"):
        released_run.predict(released_run.table, "extra_trees")
