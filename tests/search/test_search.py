"""Budgets, failures and the time limit."""

import itertools
import os
import threading
import time

import numpy as np
import pandas as pd
import pytest

import bench
from bench.models.neural.spaces import load_space
from bench.search import tuner_runner
from tests.support import TINY_SPACE, make_quadratic_table


def test_tuners_get_equal_budgets(run):
    searches = run(
        make_quadratic_table(), "y", tuners="random,optuna-hyperband", trials=10
    ).searches
    by_tuner = dict(list(searches.groupby("tuner")))
    budget = 10 * load_space(TINY_SPACE, 1).mean_fidelity
    assert set(by_tuner["random"]["trials"]) == {10}
    assert by_tuner["optuna-hyperband"]["epochs"].between(budget - 72, budget).all()
    assert set(searches["stop"]) == {"budget spent"}


def test_repeated_configuration_is_trained_once_and_charged_in_full(run):
    result, grid_only = (
        run(
            make_quadratic_table(),
            "y",
            space={"depth": [0, 1], "epochs": 3},
            tuners=tuners,
            trials=9,
        )
        for tuners in ("random,grid", "grid")
    )
    assert result.analysis.results.info.fits == grid_only.analysis.results.info.fits
    searches = result.searches.set_index("tuner")[
        ["trials", "repeated", "epochs", "stop"]
    ].drop_duplicates()
    assert searches.to_numpy().tolist() == [
        [9, 7, 27, "budget spent"],
        [2, 0, 6, "space exhausted"],
    ]


def test_diverged_trial_gets_a_bounded_penalty_and_the_search_continues(run):
    scores, seeds = [], []

    class AlternatingTuner(bench.Tuner):
        def __init__(self, space, seed):
            seeds.append(seed)
            self.rates = itertools.cycle([1e3, 0.01])

        def ask(self):
            return {"learning_rate": next(self.rates)}

        def tell(self, params, score):
            scores.append(score)

    space = {"optimizer": "sgd", "learning_rate": [0.01, 1e3], "epochs": 20}
    result = run(make_quadratic_table(), "y", space=space, tuners=AlternatingTuner, trials=2)
    assert list(result.trials["state"]) == ["diverged", "complete"] * 4
    assert np.max(scores) < 3 * make_quadratic_table()["y"].std()
    assert np.diff(sorted([0, *seeds])).min() > 10_000  # KerasTuner's nearby seeds share a stream.


class RaisingTuner(bench.Tuner):
    def ask(self):
        raise RuntimeError("error in ask")

    def tell(self, params, score):
        pass


class OutOfSpaceTuner(RaisingTuner):
    def ask(self):
        return {"depth": 9}


def test_failed_tuner_is_reported_and_has_no_score(run):
    result = run(make_quadratic_table(), "y", tuners=[RaisingTuner, OutOfSpaceTuner, "random"])
    failures = result.analysis.results.info.failures
    assert "error in ask" in failures["RaisingTuner"]
    assert "not in the space" in failures["OutOfSpaceTuner"]
    assert result.analysis.get_method_names("search") == ["random"]


class SlowTuner(bench.Tuner):
    """Random search whose `ask` sleeps for `delay_seconds`."""

    @property
    def delay_seconds(self):
        return float(os.environ.get("SLOW_TUNER_SECONDS", 0))

    def __init__(self, space, seed):
        super().__init__(space, seed)
        self.rng = np.random.default_rng(seed)

    def ask(self):
        time.sleep(self.delay_seconds)
        return {"epochs": self.rng.integers(1, 6)}

    def tell(self, params, score):
        pass


@pytest.mark.filterwarnings("ignore:.*time_limit")
def test_time_limit_reduces_all_budgets_equally_and_the_run_resumes(run, tmp_path, monkeypatch):
    options = {
        "space": {"epochs": {"low": 1, "high": 5}, "depth": 0},
        "tuners": [SlowTuner, "random"],
        "trials": 40,
        "folds": 2,
        "outer_folds": 2,
    }
    with monkeypatch.context() as patcher:
        patcher.setenv("SLOW_TUNER_SECONDS", "0.05")
        limited = run(make_quadratic_table(), "y", out=tmp_path, time_limit="1s", **options)
    fraction = limited.analysis.results.info.budget_fraction
    assert 0 < fraction < 1
    assert set(limited.searches["trials"]) == {round(40 * fraction)}
    assert set(limited.searches["stop"]) == {"time limit"}
    assert "ensemble" in limited.analysis.results.models
    resumed, uninterrupted = (
        run(make_quadratic_table(), "y", out=out, **options)
        for out in (tmp_path, tmp_path / ".new")
    )
    pd.testing.assert_frame_equal(resumed.predictions, uninterrupted.predictions, check_exact=True)


QUICK_OPTIONS = {
    "space": {"epochs": {"low": 1, "high": 5}, "depth": 0},
    "trials": 5,
    "outer_folds": 2,
}


class HangsInInit(SlowTuner):
    def __init__(self, space, seed):
        threading.Event().wait()


class SpinsInTell(SlowTuner):
    def tell(self, params, score):
        while True:
            pass


def test_hanging_tuners_time_out_without_affecting_others(run, monkeypatch):
    monkeypatch.setattr(tuner_runner, "STALL_SECONDS", 0.05)
    monkeypatch.setattr(tuner_runner, "TIMEOUT_SECONDS", 2)
    tuners = [HangsInInit, SpinsInTell, "random"]
    limited = run(make_quadratic_table(), "y", tuners=tuners, time_limit=3, **QUICK_OPTIONS)
    failures = limited.analysis.results.info.failures
    assert failures.keys() == {"HangsInInit", "SpinsInTell"}
    assert "test_search.py" in failures["SpinsInTell"]
    assert "random" in limited.leaderboard.index


def test_tuner_in_a_process_proposes_as_in_the_driver(run):
    limited, unlimited = (
        run(
            make_quadratic_table(),
            "y",
            tuners=[SlowTuner, "optuna-tpe"],
            time_limit=limit,
            **QUICK_OPTIONS,
        )
        for limit in ("1h", None)
    )
    pd.testing.assert_frame_equal(limited.predictions, unlimited.predictions, check_exact=True)


@pytest.mark.filterwarnings("ignore:.*time_limit")
def test_tuner_timeout_scales_with_its_declared_longest_call(run, monkeypatch):
    class LongCallTuner(SlowTuner):
        long_call_seconds, delay_seconds = 60, 0.3

    monkeypatch.setattr(tuner_runner, "TIMEOUT_SECONDS", 0.1)
    result = run(
        make_quadratic_table(), "y", tuners=LongCallTuner, time_limit=0.001, **QUICK_OPTIONS
    )
    assert set(result.searches["stop"]) <= {"time limit", "budget spent"}


def test_hyperband_is_skipped_for_fixed_epochs_unless_requested(run):
    result = run(make_quadratic_table(), "y", space={"epochs": 2}, tuners=None, trials=1)
    assert result.analysis.get_method_names("search") == ["portfolio", "optuna-tpe", "random"]
    with pytest.raises(bench.InputError, match="fixes them"):
        run(make_quadratic_table(), "y", space={"epochs": 2}, tuners="kt-hyperband")


def test_custom_tuner_cannot_use_a_builtin_name(run):
    with pytest.raises(bench.InputError, match="Rename its class"):
        run(make_quadratic_table(), "y", tuners="tests.support:random")
