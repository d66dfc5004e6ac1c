"""Custom models on the leaderboard."""

import os
import sqlite3
import threading
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

import bench
from bench.models.custom.fingerprint import compute_fingerprint
from bench.search import fitting
from tests.support import MINIMAL_OPTIONS, TINY_ARGUMENTS, make_quadratic_table

pytestmark = pytest.mark.usefixtures("no_trees")
SEARCHED = bench.Tunable(
    SVR(), {"C": {"low": 0.1, "high": 30, "log": True}, "epsilon": [0.05, 0.2]}
)


class FailingRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, failure=""):
        self.failure = failure

    def fit(self, X, y):
        while self.failure == "hangs":
            time.sleep(0.01)
        if self.failure == "exits":
            os._exit(7)
        if self.failure == "raises":
            raise ValueError("invalid input")
        return self

    def predict(self, X):
        return np.full(len(X), np.nan if self.failure == "nan" else 0.0)


def test_fixed_estimators_score_as_in_scikit_learn(run):
    frame = make_quadratic_table().assign(kind=[*"uvw"] * 40)
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"])), Ridge()
    )
    result = run(frame, "y", models={"svr": SVR(), "pipeline": pipeline}, trials=0)
    encode = make_column_transformer((StandardScaler(), [*"abc"]), (OneHotEncoder(), ["kind"]))
    for name, model in {"svr": make_pipeline(encode, SVR()), "pipeline": pipeline}.items():
        for folds in (result.folds, KFold(3, shuffle=True, random_state=0)):
            scores = cross_val_score(
                model,
                frame.drop(columns="y"),
                frame["y"],
                cv=folds,
                scoring="neg_root_mean_squared_error",
            )
            np.testing.assert_allclose(
                result.analysis.fold_errors["rmse"][name], -scores, rtol=1e-6
            )
    assert result.leaderboard.at["svr", "kind"] == "model"


def test_a_searched_model_is_reported_and_served_only_when_passed_again(tmp_path, cli):
    frame, options = (
        make_quadratic_table(),
        MINIMAL_OPTIONS | {"tuners": "optuna-tpe,random", "export": False},
    )
    space = {"depth": 0, "epochs": 1}  # So that the blend needs the user's model.
    result = bench.run(frame, "y", models={"svr": SEARCHED}, space=space, out=tmp_path, **options)
    trials = pd.read_csv(tmp_path / "trials.csv").query("tuner == 'svr/optuna-tpe'")
    assert len(trials) == 3 * 2
    assert trials["C"].between(0.1, 30).all()
    best = trials.query("split == 'final'").nsmallest(1, "inner_score")["C"].item()
    assert result.params_of("svr/optuna-tpe")["C"] == pytest.approx(best)
    assert "## Search for svr" in (tmp_path / "report.md").read_text()
    assert "svr/random" in (tmp_path / "figures" / "anytime-2.svg").read_text()

    expected = result.predict(frame, "blend")["prediction"]
    assert expected.corr(frame["y"]) > 0.9
    with pytest.raises(bench.InputError, match=r"blend needs your model svr.*ensemble"):
        bench.open_run(tmp_path).predict(frame, "blend")
    with pytest.raises(bench.InputError, match="not the one that was scored"):
        bench.open_run(tmp_path, {"svr": SVR(gamma=3)}).predict(frame, "blend")
    again = bench.open_run(tmp_path).predict(frame, "blend", models={"svr": SVR()})
    np.testing.assert_array_equal(again["prediction"], expected)
    frame.to_csv(tmp_path / "new.csv", index=False)
    assert (
        cli("predict", ".", "new.csv", "--method", "blend", "--model", "svr=sklearn.svm:SVR")[0]
        == 0
    )
    with sqlite3.connect(tmp_path / "store.sqlite") as store:
        assert not store.execute("SELECT 1 FROM records WHERE instr(arrays, 'sklearn')").fetchall()


def test_failure_of_one_model_affects_no_other(run, monkeypatch):
    monkeypatch.setattr("bench.workflows.planning.TIMEOUT_SECONDS", 3)
    monkeypatch.setattr("bench.workflows.planning._MAX_FIT_FRACTION", 1e-3)
    models = {failure: FailingRegressor(failure) for failure in ("raises", "nan", "hangs", "exits")}
    models |= {
        "searched": bench.Tunable(FailingRegressor(), {"failure": ["raises", "nan"]}),
        "svr": SVR(),
    }
    options = MINIMAL_OPTIONS | {"time_limit": 600, "jobs": 1}
    with pytest.warns(bench.MethodFailedWarning) as warned:
        result = run(make_quadratic_table(), "y", models=models, **options)
    failures = result.analysis.results.info.failures
    assert set(failures) == {"raises", "nan", "hangs", "exits", "searched/random"}
    for name in failures:
        assert name in repr(result)
        assert any(f"{name} failed" in str(w.message) for w in warned)
    states = result.trials.query("tuner == 'searched/random'")
    assert {(t.params["failure"], t.state) for t in states.itertuples()} == {
        ("raises", "failed"),
        ("nan", "diverged"),
    }
    assert "ValueError: invalid input" in failures["raises"]
    assert "NaN" in failures["nan"]
    assert "test_custom_models.py" in failures["hangs"]
    assert "status 7" in failures["exits"]
    assert {"svr", "blend"} < set(result.leaderboard.index)


def test_strict_exits_with_an_error_after_a_failure(cli, write, no_reports, tmp_path):
    path = write(make_quadratic_table().to_csv(index=False))
    command = [
        "run",
        "--data",
        path,
        "--target",
        "y",
        *TINY_ARGUMENTS,
        "--trials",
        "0",
        "--out",
        "o",
    ]
    command += ["--model", "sklearn.svm:SVC"]
    assert cli(*command)[0] == 0
    status, _, errors = cli(*command, "--strict")
    assert (status, "SVC failed: ValueError" in errors) == (1, True)


def test_resuming_reuses_fits_until_the_model_is_edited(run, tmp_path, monkeypatch):
    calls, call_in_process = [], fitting.call_in_process
    monkeypatch.setattr(
        fitting, "call_in_process", lambda *a, **kw: calls.append(1) or call_in_process(*a, **kw)
    )

    def run_and_count_fits(model):
        calls.clear()
        result = run(
            make_quadratic_table(),
            "y",
            models={"m": model},
            out=tmp_path,
            **MINIMAL_OPTIONS | {"trials": 0},
        )
        return result.leaderboard.at["m", "rmse"], len(calls)

    first, again, edited = (run_and_count_fits(SVR(C=c)) for c in (5, 5, 4))
    assert (again[0], first[1] - again[1]) == (first[0], 2)  # Its explanation is fitted anew.
    assert edited[0] != first[0]


def test_a_fingerprint_follows_the_code_that_a_model_names():
    def fingerprint_source(source):
        names = {"__name__": "mine"}
        exec(f"{source}\ndef build(hp):\n    return helper()", names)
        return compute_fingerprint(names["build"])

    digests = [
        fingerprint_source(f"SIZE = {size}\ndef helper():\n    return SIZE{more}")
        for size, more in ((1, ""), (1, "  # Why."), (2, ""), (1, " + 1"))
    ]
    assert (digests[0], len(set(digests))) == (digests[1], 3)


def test_builtin_booster_is_an_arena_task(tmp_path, monkeypatch):
    pytest.importorskip("lightgbm")
    monkeypatch.setattr("bench.workflows.arena.runner.write_arena", lambda *_: None)
    options = {"tuners": "portfolio,random", "seeds": 1, "trials": 2, "folds": 2, "jobs": 1}
    trials = bench.arena(
        make_quadratic_table(), "y", models="lightgbm", out=tmp_path, **options
    ).trials
    assert set(trials["task"]) == {"table/lightgbm"}
    assert trials.at[0, "params"]["n_estimators"] == 500  # The portfolio starts from its settings.
    assert trials["outer_score"].min() < 0.7 * make_quadratic_table()["y"].std()


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"m": 3}, "should be a scikit-learn regressor"),
        ({"m": bench.Tunable(SVR(), {"D": [1, 2]})}, "Invalid parameter 'D'"),
        ({"lasso": SVR()}, "'lasso' is taken"),
        ("catbost", "Did you mean 'catboost'"),
        ("nowhere:model", "No module named 'nowhere'"),
    ],
)
def test_invalid_model_is_rejected(models, message, run):
    with pytest.raises(bench.InputError, match=message):
        run(make_quadratic_table(), "y", models=models)


def test_models_run_in_processes_unless_they_cannot_be_pickled(run):
    options = MINIMAL_OPTIONS | {"trials": 0, "jobs": 2}
    reference = run(make_quadratic_table(), "y", models={"svr": SVR()}, **options).predictions
    lock = threading.Lock()
    models = {
        "svr": SVR(),
        "picklable": TransformedTargetRegressor(
            SVR(), func=np.abs, inverse_func=lambda y: y * 0 + os.getpid(), check_inverse=False
        ),
        "unpicklable": TransformedTargetRegressor(
            SVR(), func=np.abs, inverse_func=lambda y: y * bool(lock), check_inverse=False
        ),
    }
    predictions = run(make_quadratic_table(), "y", models=models, **options).predictions
    assert list(predictions["svr"]) == list(predictions["unpicklable"]) == list(reference["svr"])
    assert os.getpid() not in set(predictions["picklable"].round())
