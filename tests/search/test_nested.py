"""Nested cross-validation end to end: leakage, determinism, refitting and ensembling."""

import warnings
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Lasso, LinearRegression

import bench
from bench.data.encoding import DATE_CYCLES, to_arrays
from bench.models.baselines import BASELINES
from bench.models.neural import numba_engine
from bench.search.ensemble import compute_ensemble_weights, compute_linear_weight, select_greedily
from bench.utils.process import use_single_threaded_libraries
from bench.workflows.forecast import forecast_run
from tests.support import MINIMAL_OPTIONS, TINY_ARGUMENTS, make_mixed_table, make_quadratic_table

TWO_FOLDS = {"folds": 2, "outer_folds": 2}
SEARCH_OPTIONS = TWO_FOLDS | {
    "tuners": ["optuna-tpe", "kt-hyperband", "random"],
    "recipes": [{"epochs": 5}],
    "trials": 4,
}


def get_first_fold_predictions(result):
    predictions = result.predictions
    return predictions[predictions["fold"] == 0].set_index("row")[result.analysis.method_names]


def test_held_out_rows_do_not_leak_into_predictions(run):
    frame = make_mixed_table()
    before = get_first_fold_predictions(run(frame, "y", trees=True, **SEARCH_OPTIONS))
    assert set(before) == {*BASELINES, *SEARCH_OPTIONS["tuners"], "custom", "ensemble", "blend"} - {
        "median",
        "log_mean",
    }

    changed_targets = frame.copy()
    changed_targets.loc[before.index, "y"] *= np.linspace(1, 50, len(before))
    pd.testing.assert_frame_equal(
        get_first_fold_predictions(run(changed_targets, "y", trees=True, **SEARCH_OPTIONS)),
        before,
        check_exact=True,
    )

    changed_features, row = frame.copy(), before.index[3]
    changed_features.loc[row, ["b", "kind", "day"]] = [
        1e6,
        "unseen category",
        pd.Timestamp("1990-01-01"),
    ]
    after = get_first_fold_predictions(run(changed_features, "y", trees=True, **SEARCH_OPTIONS))
    pd.testing.assert_frame_equal(after.drop(row), before.drop(row), check_exact=True)
    assert after.at[row, "ensemble"] != before.at[row, "ensemble"]


@pytest.mark.slow
def test_predictions_do_not_depend_on_the_process_or_job_count(run, python, tmp_path):
    make_quadratic_table().to_csv(tmp_path / "t.csv", index=False)
    command = ["-m", "bench", "run", "--data", "t.csv", "--target", "y", *TINY_ARGUMENTS]
    command += ["--trials", "4", "--folds", "2", "--outer-folds", "2"]
    process = python(*command, "--jobs", "3", "--out", "out", PYTHONHASHSEED="7")
    assert process.returncode == 0, process.stderr
    in_process = run(
        tmp_path / "t.csv", "y", jobs=1, tuners=None, trees=True, trials=4, **TWO_FOLDS
    )
    pd.testing.assert_frame_equal(
        bench.open_run(tmp_path / "out").predictions, in_process.predictions, check_exact=True
    )
    expected = ("t:", "Without stored", "Compiling")
    if version("tensorflow").startswith("2.19"):  # Its import messages cannot be disabled.
        expected += ("WARNING: All log messages", "E0000", "W0000")
    assert all(line.startswith(expected) for line in process.stderr.splitlines())


def test_forecast_grows_with_trials_and_shrinks_with_jobs(run, monkeypatch):
    forecasts = []

    def record_forecast(*args):
        forecasts.append(forecast_run(*args))
        return forecasts[-1]

    monkeypatch.setattr("bench.workflows.nested_cv.pipeline.forecast_run", record_forecast)
    space = {"width": {"low": 8, "high": 32}, "epochs": 2}
    for trials, jobs in ((1, 1), (12, 1), (12, 16)):
        options = MINIMAL_OPTIONS | {"trials": trials, "jobs": jobs}
        run(make_quadratic_table(), "y", space=space, **options)
    small_seconds, large_seconds, parallel_seconds = (forecast.seconds for forecast in forecasts)
    assert small_seconds < large_seconds
    assert large_seconds / 16 < parallel_seconds < large_seconds  # The reports use one core.


def test_tuner_seed_affects_only_the_searches(run):
    first, second = (
        run(make_quadratic_table(), "y", tuner_seed=seed, recipes=[{}], trials=3, **TWO_FOLDS)
        for seed in (0, 1)
    )
    is_equal = (first.predictions == second.predictions).all()
    assert set(is_equal.index[~is_equal]) == {"optuna-tpe", "random", "ensemble", "blend"}


def test_repeats_use_new_folds(run):
    folds = run(make_quadratic_table(), "y", repeats=2, trials=0).predictions.pivot(
        index="row", columns="repeat", values="fold"
    )
    assert folds.shape == (120, 2)
    assert (folds[0] != folds[1]).any()


def test_mean_is_recommended_for_a_noise_target(run):
    result = run(
        make_quadratic_table(400).assign(y=np.random.default_rng(1).normal(size=400)),
        "y",
        trials=15,
    )
    assert result.leaderboard["r2"].max() < 0.03
    assert result.recommended == "mean"
    assert "Nothing was learned" in result.verdict


def test_linear_regression_is_recommended_for_a_linear_target(run):
    frame = make_quadratic_table(200).eval("y = y - b ** 2")
    assert run(frame, "y").recommended == "best_linear"


def test_holdout_predictions_match_scikit_learn(run):
    train, test = make_quadratic_table(), make_quadratic_table(40, seed=1)
    result = run(train, "y", test=test[["y", "c", "b", "a"]], trials=0)
    x, test_inputs = train.drop(columns="y"), test.drop(columns="y")
    expected = LinearRegression().fit(x, train["y"]).predict(test_inputs)
    assert list(result.predictions["row"]) == list(range(120, 160))
    np.testing.assert_allclose(result.predictions["linear"], expected, rtol=1e-5)


def test_final_model_of_an_ordered_table_trains_on_the_latest_rows(run):
    result = run(make_quadratic_table().assign(t=np.arange(120)[::-1] * 2.5), "y", order_by="t")
    assert result.predictions["row"].max() == 89  # The earliest quarter is never tested.
    for _, network in result.analysis.results.models["random"].list_components():
        assert network.target.high == pytest.approx(
            2 * make_quadratic_table()["y"].max() - make_quadratic_table()["y"].min()
        )


def test_ensemble_is_refitted_on_all_rows_with_several_seeds(run):
    frame, space = make_quadratic_table(), {"depth": 1, "epochs": 30, "learning_rate": 0.02}
    options = MINIMAL_OPTIONS | {"space": space, "tuners": "grid"}
    (member,) = run(frame, "y", **options).analysis.results.models["ensemble"].networks
    assert [predictor.target.center for predictor in member.predictors] == pytest.approx(
        [frame["y"].mean()] * 4
    )
    assert len({predictor.weights.tobytes() for predictor in member.predictors}) == 4


def wrap_refits(monkeypatch, modify):
    """Apply `modify` to the result of every network fit on all 120 rows."""
    start_training = numba_engine.start_training

    def start_modified_training(job):
        train_until = start_training(job)
        if len(job.target) < 120:
            return train_until
        return lambda epoch_count: modify(train_until(epoch_count))

    monkeypatch.setattr(numba_engine, "start_training", start_modified_training)


def test_member_keeps_its_inner_fold_networks_if_the_refit_diverges(run, monkeypatch):
    wrap_refits(monkeypatch, lambda trained: replace(trained, divergence="diverged"))
    result = run(
        make_quadratic_table(),
        "y",
        test=make_quadratic_table(seed=1),
        **MINIMAL_OPTIONS | {"trials": 1},
    )
    assert result.leaderboard.at["ensemble", "r2"] > 0
    assert [
        len(member.predictors) for member in result.analysis.results.models["ensemble"].networks
    ] == [2]


def test_degenerate_refit_is_excluded_from_scores_and_the_final_model(run, monkeypatch):
    refits = []

    def zero_every_other_refit(trained):
        refits.append(trained)
        return replace(trained, weights=0 * trained.weights) if len(refits) % 2 else trained

    wrap_refits(monkeypatch, zero_every_other_refit)
    space = {"depth": 1, "epochs": 60, "learning_rate": 0.02}
    result = run(
        make_quadratic_table(),
        "y",
        test=make_quadratic_table(seed=1),
        space=space,
        jobs=1,
        **MINIMAL_OPTIONS | {"tuners": "grid"},
    )
    (member,) = result.analysis.results.models["ensemble"].networks
    assert (len(refits), len(member.predictors)) == (8, 2)
    assert result.leaderboard.at["ensemble", "r2"] > 0.9


def test_keras_engine_runs_a_search(run, monkeypatch):
    # Every Keras fit takes a second to trace, so refit one seed instead of four.
    monkeypatch.setattr("bench.search.experiment.REPLICAS_PER_FOLD", 0.5)
    space = {"width": 16, "depth": 1, "epochs": 6, "learning_rate": 0.05}
    options = {"space": space, "tuners": "grid", "folds": 2, "test": make_quadratic_table(seed=1)}
    leaderboard = run(make_quadratic_table(), "y", engine="keras", **options).leaderboard
    assert leaderboard.at["ensemble", "rmse"] < 0.9 * leaderboard.at["mean", "rmse"]


def test_network_above_the_weight_limit_is_rejected(run):
    with pytest.raises(bench.InputError, match="weights; the limit"):
        run(make_quadratic_table(), "y", space={"width": [8, 100_000], "epochs": 1})


def test_greedy_selection_cancels_opposite_errors():
    residuals = np.array([[1.0, 2, -1], [-1, -2, 1], [3, 3, 3]])
    assert list(select_greedily(residuals, "rmse")) == [0.5, 0.5, 0]


def test_poor_candidate_gets_no_weight_for_cancelling_one_residual():
    residuals = np.array([[3.0, 1, -1, 0], [3, -1, 1, 0], [-30, 0, 0, 5]])
    assert select_greedily(residuals, "rmse")[2] > 0
    assert list(compute_ensemble_weights(residuals, "rmse")) == [0.5, 0.5, 0]


def test_linear_weight_is_positive_only_for_a_small_gain_on_few_rows():
    assert compute_linear_weight(1.1, 1.0, row_count=40, candidate_count=4) == 0.4
    assert compute_linear_weight(1.1, 1.0, row_count=40, candidate_count=64) == 0.65
    assert (
        compute_linear_weight(1.1, 1.0, row_count=4000, candidate_count=64)
        == compute_linear_weight(3.0, 1.0, 40, 64)
        == 0
    )


def test_slightly_better_linear_model_dominates_only_on_many_rows():
    assert compute_linear_weight(0.95, 1.0, row_count=40, candidate_count=4) == 0.7
    assert compute_linear_weight(0.95, 1.0, row_count=400, candidate_count=4) == 0.95


def test_scikit_learn_warnings_stay_suppressed_after_filters_are_reset():
    with pytest.warns(UserWarning) as records, use_single_threaded_libraries():
        warnings.resetwarnings()
        Lasso(alpha=1e-9, max_iter=1).fit(make_quadratic_table(), make_quadratic_table(seed=1)["y"])
        warnings.warn("from a user's tuner", stacklevel=1)
    assert [str(warning.message) for warning in records] == ["from a user's tuner"]


@pytest.mark.parametrize(("scales", "offset"), [((1e-10, 1e10), 0), ((1,), 1e9)])
def test_scores_are_invariant_to_target_scale_and_offset(scales, offset, run):
    frame = make_quadratic_table()
    # Log models depend on the offset. A large one in both runs hides that from the ensemble.
    log_methods = ["log_linear", "best_linear"] if offset else []
    frame["y"] += 1e4 if offset else 0
    tables = [frame, *(frame.assign(y=frame["y"] * scale + offset) for scale in scales)]
    expected_r2, *transformed_r2 = (
        run(table, "y", trees=True, **MINIMAL_OPTIONS).leaderboard["r2"].drop(log_methods)
        for table in tables
    )
    for actual_r2 in transformed_r2:
        np.testing.assert_allclose(actual_r2[expected_r2.index], expected_r2, atol=0.03)


def test_extra_trees_match_scikit_learn_up_to_sampling_error(run):
    frame = make_quadratic_table()
    predictions = run(frame, "y", trials=0, trees=True, **TWO_FOLDS).predictions
    is_test = predictions["fold"] == 0
    x, y = frame.drop(columns="y"), frame["y"]
    forest = ExtraTreesRegressor(200, random_state=0)
    expected = forest.fit(x[~is_test], y[~is_test]).predict(x[is_test])
    assert (predictions["extra_trees"][is_test] - expected).abs().mean() < 0.1 * y.std()


@pytest.mark.parametrize(
    ("step", "expected_cycles"),
    [("5min", set()), ("1h", {"day"}), ("1D", {"week"}), ("73h", {"year", "week", "day"})],
)
def test_partial_date_cycle_is_excluded_from_the_linear_baseline(step, expected_cycles, run):
    frame = make_quadratic_table().eval("y = y - b ** 2")
    frame["when"] = pd.date_range("2021-03-01", periods=len(frame), freq=step)
    result = run(frame, "y", order_by="when", trials=0)
    data = to_arrays(result.table[["when"]])
    cycle_usage = zip(
        DATE_CYCLES, data.schema.find_informative_columns(data.numeric)[1:], strict=True
    )
    assert {cycle.name.split()[0] for cycle, is_used in cycle_usage if is_used} >= expected_cycles
    assert data.schema.find_informative_columns(data.numeric).sum() == 1 + 2 * len(expected_cycles)
    assert (
        result.leaderboard.at["linear", "rmse"] < 2 * 0.2
    )  # Twice the noise's standard deviation.
