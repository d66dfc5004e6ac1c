import json
import shutil
from unittest.mock import patch

import numpy as np
import optuna
import pandas as pd
import pytest

import bench
from bench import open_benchmark, tabulate
from bench.models.neural import numba_engine
from bench.storage.tabulation import OBJECTIVES
from bench.workflows.arena import tabulation
from tests.support import make_quadratic_table

SPACE = {
    "layers": [[4], [8, 4]],
    "optimizer": ["adam", "sgd"],
    "momentum": [0, 0.9],  # Only SGD has one, so 24 rows are 18 configurations.
    "learning_rate": [0.003, 0.03, 30],
    "schedule": "constant",
    "epochs": 9,
}
OPTIONS = {"space": SPACE, "folds": 2, "outer_folds": 2, "seeds": 2, "jobs": 1}
TABLES = [make_quadratic_table(60, seed) for seed in range(2)]


@pytest.fixture(autouse=True)
def _no_arena_reports(monkeypatch):
    monkeypatch.setattr("bench.workflows.arena.runner.write_arena", lambda *_: None)


@pytest.fixture(scope="module")
def tabulated(tmp_path_factory):
    return tabulate(TABLES, "y", out=tmp_path_factory.mktemp("benchmark"), **OPTIONS)


def load_errors(directory):
    return np.load(directory / "objectives_evaluations.npy")[..., :2]


def test_files_have_a_row_per_combination_and_finite_curves(tabulated):
    configurations = pd.read_parquet(tabulated.directory / "hyperparameters.parquet")
    evaluations = np.load(tabulated.directory / "objectives_evaluations.npy")
    assert (evaluations.shape, evaluations.dtype) == ((2, 24, 2, 9, 5), np.float32)
    assert len(configurations.drop_duplicates()) == 24
    assert np.isfinite(evaluations).all()
    assert (np.diff(evaluations[..., 2:4], axis=3) > 0).all()
    diverged = configurations[evaluations[..., -1, OBJECTIVES.index("diverged")].any(axis=(0, 2))]
    assert set(diverged["learning_rate"]) == {30}


def test_replay_equals_training(tabulated, tmp_path):
    options = {"tuners": "random,optuna-median", "trials": 8, "seeds": 2, "workers": 1}
    trained = bench.arena(TABLES, "y", out=tmp_path / "trained", **OPTIONS | options).trials
    with patch.object(numba_engine, "start_training", side_effect=AssertionError):
        replayed = bench.arena(tabulated.directory, out=tmp_path / "replayed", **options).trials
    assert set(replayed["state"]) == {"complete", "pruned", "diverged"}
    columns = ["task", "params", "state", "inner_score", "outer_score", "added_epochs", "end_time"]
    pd.testing.assert_frame_equal(replayed[columns], trained[columns], rtol=1e-4)


@pytest.mark.slow
def test_a_promotion_is_charged_for_its_added_epochs(tmp_path):
    options = OPTIONS | {"space": SPACE | {"epochs": [1, 9], "layers": [4]}, "seeds": 1}
    directory = tabulate(TABLES[0], "y", out=tmp_path / "benchmark", **options).directory
    arena = bench.arena(
        directory, tuners="optuna-hyperband", seeds=1, workers=1, out=tmp_path / "a"
    )
    trials = arena.trials.query("state == 'complete'")
    assert {2, 6} <= set(trials["added_epochs"])  # From 1 to 3 epochs, and from 3 to 9.
    durations = arena.trials["end_time"].diff().fillna(arena.trials["end_time"])
    seconds_per_epoch = (durations / trials["added_epochs"]).dropna()
    assert seconds_per_epoch.max() == pytest.approx(seconds_per_epoch.min(), rel=1e-3)


def test_an_interrupted_tabulation_resumes(tabulated, tmp_path):
    def interrupt(database, entries):
        put(database, entries)
        if len(database.keys("curves/")) == 3:
            raise KeyboardInterrupt

    put = tabulation.Database.put
    with patch.object(tabulation.Database, "put", interrupt), pytest.raises(KeyboardInterrupt):
        tabulate(TABLES, "y", out=tmp_path, **OPTIONS)
    with pytest.raises(bench.InputError, match="incomplete"):
        open_benchmark(tmp_path)
    with patch.object(tabulation, "_run_job", wraps=tabulation._run_job) as run_job:
        tabulate(TABLES, "y", out=tmp_path, **OPTIONS)
    assert run_job.call_count == 2 * 2 * 2 - 3
    np.testing.assert_array_equal(load_errors(tmp_path), load_errors(tabulated.directory))
    with pytest.raises(bench.InputError, match="`folds` was 2 and is now 3"):
        tabulate(TABLES, "y", out=tmp_path, **OPTIONS | {"folds": 3})


def test_optuna_objective_reports_the_stored_curve(tabulated):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    with pytest.warns(UserWarning, match="categorical"):  # Optuna cannot store a list of layers.
        study.optimize(open_benchmark(tabulated.directory).create_objective("table-2", 1), 20)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    configurations = pd.read_parquet(tabulated.directory / "hyperparameters.parquet")
    errors = load_errors(tabulated.directory)[1, :, 1]
    for trial in study.trials:
        params = pd.Series(trial.params | {"layers": json.dumps(trial.params["layers"])})
        index = (configurations[params.index] == params).all(axis=1).argmax()
        curve = errors[index, : trial.last_step]
        assert trial.intermediate_values == dict(enumerate(curve[:, 0], 1))
        assert trial.user_attrs["test_error"] == curve[-1, 1]


@pytest.mark.parametrize(
    "space",
    [
        {"learning_rate": {"low": 0.001, "high": 0.1}},
        {"epochs": [3, 9]},
        {"width": {"low": 1, "high": 2000}, "batch_size": {"low": 1, "high": 2000}},
    ],
)
def test_an_unsuitable_space_is_rejected_before_training(tmp_path, space):
    with pytest.raises(bench.InputError) as raised:
        tabulate(TABLES[0], "y", space=space, out=tmp_path / "out")
    assert raised.value.parameter == "space"
    assert not (tmp_path / "out").exists()


def test_replay_rejects_another_metric_and_damaged_files(tabulated, tmp_path):
    directory = shutil.copytree(tabulated.directory, tmp_path / "copy")
    with pytest.raises(bench.InputError) as raised:
        bench.arena(directory, tuners="random", metric="mae", out=tmp_path / "out")
    assert raised.value.parameter == "metric"
    np.save(directory / "objectives_evaluations.npy", tabulated.tabulation.evaluations + 1)
    with pytest.raises(bench.InputError, match="damaged"):
        bench.arena(directory, tuners="random", out=tmp_path / "out")


@pytest.mark.slow
def test_a_cluster_gives_the_same_errors(tabulated, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, processes=True, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        tabulate(TABLES, "y", out=tmp_path, scheduler=cluster.scheduler_address, **OPTIONS)
    np.testing.assert_array_equal(load_errors(tmp_path), load_errors(tabulated.directory))
