"""A scikit-learn scorer or a function as the metric."""

import json
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import QuantileRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import bench
from bench.config.metrics import compute_error
from bench.config.settings import parse_metric
from tests.support import MINIMAL_OPTIONS, make_quadratic_table

PINBALL_SCORER = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)


def compute_absolute_error(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


@pytest.mark.parametrize(
    ("spec", "name", "reference"),
    [
        ("neg_mean_absolute_error", "mae", metrics.mean_absolute_error),
        (metrics.root_mean_squared_error, "rmse", metrics.root_mean_squared_error),
        ("r2", "one_minus_r2_score", lambda *arrays: 1 - metrics.r2_score(*arrays)),
        ("sklearn.metrics:max_error", "max_error", metrics.max_error),
        (PINBALL_SCORER, "mean_pinball_loss", partial(metrics.mean_pinball_loss, alpha=0.9)),
        (lambda y, p: np.ptp(y - p), "custom_metric", lambda y, p: np.ptp(y - p)),
    ],
)
def test_metric_becomes_an_error(spec, name, reference):
    y_true, y_pred = np.random.default_rng(0).uniform(1, 2, (2, 30))
    assert (metric := parse_metric(spec)) == name
    assert compute_error(metric, y_true, y_pred) == pytest.approx(reference(y_true, y_pred))


def test_predictions_outside_the_domain_get_a_finite_error():
    y_true = np.array([1.0, 2, 3])
    deviance = parse_metric("neg_mean_poisson_deviance")
    assert 1 < compute_error(deviance, y_true, np.array([-1.0, 2, 3])) < 100
    correlation = parse_metric(lambda y, p: np.corrcoef(y, p)[0, 1])
    assert compute_error(correlation, y_true, np.ones(3)) == 1


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("accuracy", {}, "Unknown metric"),
        (3, {}, "scorer or a function"),
        (lambda estimator, X, y: 0, {}, "make_scorer"),
        (lambda y, p: np.mean(p - y), {}, "minimum or its maximum"),
        (compute_absolute_error, {"weight": "w"}, "sample_weight"),
        ("neg_mean_gamma_deviance", {}, "cannot score this target"),
    ],
)
def test_unusable_metric_is_rejected(spec, options, message, run):
    frame = make_quadratic_table().assign(w=[1, 2] * 60)
    with pytest.raises(bench.InputError, match=message) as raised:
        run(frame, "a", metric=spec, **options)
    assert raised.value.parameter == "metric"


def test_scorer_drives_the_search_and_survives_reopening(run):
    frame, model = make_quadratic_table(), make_pipeline(QuantileRegressor(quantile=0.9, alpha=0))
    models = {
        "fixed": model,
        "tuned": bench.Tunable(model, {"quantileregressor__quantile": [0.5, 0.9]}),
    }
    options = MINIMAL_OPTIONS | {"tuners": "grid", "networks": False, "jobs": 1}
    result = run(frame, "y", metric=PINBALL_SCORER, models=models, **options)
    scores = cross_val_score(
        model, frame[[*"abc"]], frame["y"], cv=result.folds, scoring=PINBALL_SCORER
    )
    assert result.leaderboard.at["fixed", "mean_pinball_loss"] == pytest.approx(-scores.mean())
    assert result.params_of("tuned/grid") == {"quantileregressor__quantile": 0.9}
    reopened = bench.open_run(result.directory)
    assert reopened.leaderboard.equals(result.leaderboard)
    assert reopened.verdict == result.verdict


@pytest.mark.slow
def test_intervals_match_those_of_the_equal_builtin_metric(run):
    frame = make_quadratic_table(300)
    frame["y"] += 2 * frame["a"]
    actual, expected = (
        run(frame, "y", metric=metric, trials=0).analysis.compute_gain("linear", "mean")
        for metric in (compute_absolute_error, "mae")
    )
    assert actual.estimate == pytest.approx(expected.estimate)
    tolerance = 0.15 * (expected.high - expected.low)
    assert (actual.low, actual.high) == pytest.approx((expected.low, expected.high), abs=tolerance)


@pytest.mark.slow
def test_edited_function_cannot_resume_a_run(run, tmp_path):
    def run_with(power):
        options = {"metric": lambda y, p: np.mean(np.abs(y - p) ** power), "out": tmp_path}
        return run(make_quadratic_table(), "y", **MINIMAL_OPTIONS | options)

    first = run_with(1)
    assert run_with(1).leaderboard.equals(first.leaderboard)
    assert bench.compare(tmp_path, tmp_path).metric == "rmse"
    assert "custom_metric" in first.evaluate(make_quadratic_table(seed=1))
    assert "rmse" in bench.open_run(tmp_path).evaluate(make_quadratic_table(seed=1))
    with pytest.raises(bench.InputError, match="fingerprint"):
        run_with(3)


@pytest.mark.slow
def test_command_line_searches_a_model_alone_with_a_scorer(
    cli, write, tmp_path, monkeypatch, no_trees
):
    write(make_quadratic_table().to_csv(index=False))
    lines = [
        "import bench",
        "from sklearn.svm import SVR",
        "svr = bench.Tunable(SVR(), {'C': [1, 9]})",
    ]
    write("\n".join(lines), "searched_alone.py")
    monkeypatch.syspath_prepend(tmp_path)
    arguments = "run --data table.csv --target y --model searched_alone:svr --no-networks --out out"
    arguments += " --metric neg_median_absolute_error --tuner random,grid --trials 2 --folds 2"
    status, output, _ = cli(*arguments.split())
    assert (status, "MEDIAN_ABSOLUTE_ERROR" in output) == (0, True)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    searches = {method["name"] for method in summary["methods"] if method["kind"] == "search"}
    assert (searches, summary["fits"]) == ({"svr/random", "svr/grid"}, 0)
    assert "--metric neg_median_absolute_error" in (tmp_path / "out" / "report.md").read_text()
