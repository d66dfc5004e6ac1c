"""Tests of the `evaluate` and `compare` commands."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import bench
from bench.analysis.target_scale import check_same_scale
from bench.data.loader import load_table
from benchmarks import retraining
from tests.support import make_mixed_table, make_quadratic_table

LINEAR_TABLE = make_quadratic_table(200).eval("y = y - b ** 2 + b")


def test_evaluate_reports_new_and_cross_validated_scores(mixed_run, cli, write):
    frame = make_mixed_table(60, seed=1)
    path = write(frame.to_csv(index=False))
    status, output, _ = cli("evaluate", mixed_run.directory, path, "--json", "--level", "0.8")
    scores, predictions = json.loads(output), mixed_run.predict(path, level=0.8)
    references = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, reference in references.items():
        assert scores[name] == pytest.approx(reference(frame["y"], predictions["prediction"]))
        assert scores["promised"][name] == mixed_run.leaderboard.at[mixed_run.recommended, name]
    covered = (
        frame["y"].between(predictions["prediction_low"], predictions["prediction_high"]).mean()
    )
    assert (status, scores["coverage"], scores["promised"]["coverage"]) == (0, covered, 0.8)
    assert "training data" not in str(scores["notes"])
    _, output, _ = cli("evaluate", mixed_run.directory, write(make_mixed_table().to_csv()))
    assert re.search(r"150 rows.*training data", output)
    status, _, errors = cli(
        "evaluate", mixed_run.directory, write(frame.drop(columns="y").to_csv())
    )
    assert (status, "'y'" in errors) == (2, True)


def test_compare_fails_on_a_regression_and_lists_differences(run, cli):
    old, new = (run(LINEAR_TABLE, "y", trials=0, drop=drop) for drop in ([], "b"))
    status, output, _ = cli("compare", old.directory, new.directory, "--fail-if-worse", "2%")
    assert status == 3
    assert re.search(r"\bb\b.*numeric.*dropped", output)
    assert "200 shared rows" in output
    assert cli("compare", new.directory, old.directory, "--fail-if-worse", "0%")[0] == 0
    assert cli("compare", old.directory, old.directory, "--fail-if-worse", "0")[0] == 0
    assert cli("compare", old.directory, new.directory, "--fail-if-worse", "900 %")[0] == 0
    assert cli("compare", old.directory, new.directory, "--fail-if-worse", "2")[0] == 2
    change = json.loads(cli("compare", old.directory, new.directory, "--json")[1])
    errors = [result.leaderboard.at[result.recommended, "rmse"] for result in (old, new)]
    assert change["worse_by"] == pytest.approx(errors[1] / errors[0] - 1)
    assert 0 < change["low"] < change["worse_by"] < change["high"]


def test_compare_pairs_rows_regardless_of_order(run):
    old = run(LINEAR_TABLE[:150], "y", trials=0)
    paired = bench.compare(old, run(LINEAR_TABLE[::-1], "y", trials=0))
    assert paired.shared_rows == 150
    assert paired.low < 0 < paired.high < 0.15  # Unpaired, the interval would be far wider.
    assert any(re.search(r"\b150\b.*\b200\b", text) for text in paired.differences)
    unpaired = bench.compare(old, run(LINEAR_TABLE[150:], "y", trials=0))
    assert (unpaired.shared_rows, unpaired.low < 0 < unpaired.high) == (0, True)
    with pytest.raises(bench.InputError, match=r"'y'.*'a'"):
        bench.compare(old, run(LINEAR_TABLE, "a", trials=0))


def test_unpaired_interval_matches_scipy_and_finds_a_regression(run):
    frame = make_quadratic_table(1000, seed=3).eval("y = y - b ** 2 + b / 4")
    runs = run(frame[:500], "y", trials=0), run(frame[500:], "y", trials=0, drop="b")
    change = bench.compare(*runs)
    squared_errors = [
        (result.predictions[result.recommended] - result.predictions["target"]) ** 2
        for result in runs
    ]
    expected = stats.bootstrap(
        squared_errors,
        lambda old, new, axis: np.sqrt(new.mean(axis) / old.mean(axis)) - 1,
        confidence_level=0.99,
        n_resamples=2000,
        rng=0,
    ).confidence_interval
    assert (change.shared_rows, change.is_regression(0.02)) == (0, True)
    assert (change.low, change.high) == pytest.approx(expected, abs=0.03)


def test_compare_has_an_interval_with_few_groups(run):
    frame = LINEAR_TABLE.assign(site=np.arange(200) % 4)
    options = {"trials": 0, "group_by": "site", "outer_folds": 2, "folds": 2}
    change = bench.compare(*(run(frame, "y", drop=drop, **options) for drop in ([], "b")))
    assert 0 < change.low < change.worse_by < change.high


@pytest.mark.parametrize("name", ["linear", "random walk"])
def test_retrained_model_passes_and_dropped_feature_fails(name):
    outcome = retraining.compare_sample(name, 400, seed=0, trials=0)
    assert (outcome.retraining_fails, outcome.lost_feature_fails) == (False, True)


def make_trend_table(row_count):
    frame = make_quadratic_table(row_count).eval("y = y - b ** 2")
    return frame.assign(day=pd.date_range("2024-01-01", periods=row_count))


def test_shifted_time_folds_neither_hide_bias_nor_cause_a_regression(run, cli):
    frame = make_trend_table(190)
    # Rows 135 to 142 are forecast from row 135 in the old run, and from row 95 in the new one.
    frame["y"] += 8 * frame.index.isin(range(100, 143))
    old, new = (run(data, "y", trials=0, order_by="day") for data in (frame[:180], frame))
    assert cli("compare", old.directory, new.directory, "--fail-if-worse", "2%")[0] == 0
    assert abs(bench.compare(old, new).worse_by) < 0.01
    new.predictions[new.recommended] -= 30
    assert bench.compare(old, new).is_regression(0.02)


def test_change_explained_by_the_validation_scheme_is_rejected(run):
    frame = make_trend_table(150)
    runs = run(frame, "y", trials=0, shuffle=True), run(frame, "y", trials=0, order_by="day")
    runs[1].predictions[runs[1].recommended] += 5
    for old, new in (runs, runs[::-1]):
        with pytest.raises(bench.InputError, match="'day'") as raised:
            bench.compare(old, new)
        assert raised.value.parameter == "order_by"


def test_changed_unit_is_an_error(run, cli):
    old, new = (
        run(LINEAR_TABLE, "y", trials=0),
        run(LINEAR_TABLE.eval("y = y / 1000"), "y", trials=0, drop="a"),
    )
    status, _, errors = cli("compare", old.directory, new.directory, "--fail-if-worse", "2%")
    assert (status, "different scales" in errors) == (2, True)


def load_prices(seed=0, transform=lambda y: y, row_count=200):
    frame = make_quadratic_table(500, seed)[:row_count]
    return load_table(bench.Source(data=frame.assign(y=transform(30 * frame["y"])), target="y"))


@pytest.mark.parametrize(
    ("transform", "needs_same_rows"),
    [
        (lambda y: (y / 1000).round(2), False),
        (np.log, False),
        (lambda y: y + 1e4, False),
        (lambda y: 1 / y, False),
        (lambda y: 0.92 * y, True),
        (lambda y: y - 273.15, True),
    ],
)
def test_transformed_target_is_detected(transform, needs_same_rows):
    for seed in [0] if needs_same_rows else [0, 1]:
        with pytest.raises(bench.InputError, match="different scales"):
            check_same_scale(load_prices(), load_prices(seed, transform))


@pytest.mark.parametrize(
    ("seed", "transform"),
    [
        (0, lambda y: y.round(-1)),
        (0, lambda y: y.astype("float32")),
        (0, lambda y: y.clip(upper=400)),
        (0, lambda y: y.where(y.index < 200, 20 * y)),
        (0, lambda y: 1.2 * y + np.random.default_rng(1).normal(0, 3, len(y))),
        (1, lambda y: 2 * y),
        (1, lambda y: y + 300),
    ],
    ids=["rounded", "float32", "clipped", "appended growth", "next period", "growth", "drift"],
)
def test_rounding_drift_and_growth_are_not_a_change_of_scale(seed, transform):
    assert check_same_scale(load_prices(), load_prices(seed, transform, row_count=500)) is None
