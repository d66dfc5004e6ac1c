"""Optuna's samplers and pruners behave as under `Study.optimize`, and pruning is charged fairly."""

from copy import deepcopy
from functools import partial

import numpy as np
import optuna
import pytest
from optuna import pruners, samplers
from optuna.storages.journal import JournalFileBackend, JournalStorage

import bench
from bench.config.space import Choice
from bench.models.neural import numba_engine
from bench.report.data_files import write_data_files
from tests.search.synthetic_objective import FINITE_SPACE, SPACE, compute_scores, run_search
from tests.support import make_quadratic_table

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

GRID = {"width": [8, 16, 32, 64], "activation": ["relu", "tanh", "elu"], "depth": [1, 2]}
SAMPLERS = {
    "random": samplers.RandomSampler,
    "tpe": samplers.TPESampler,
    "cmaes": partial(samplers.CmaEsSampler, warn_independent_sampling=False),
    "qmc": partial(samplers.QMCSampler, scramble=True, warn_independent_sampling=False),
    "grid": partial(samplers.GridSampler, GRID),
    "brute_force": samplers.BruteForceSampler,
}
PRUNERS = {
    "median": pruners.MedianPruner(),
    "asha": pruners.SuccessiveHalvingPruner(),
    "hyperband": pruners.HyperbandPruner(1, 9),
    "wilcoxon": pruners.WilcoxonPruner(),
}


def optimize(space, sampler, pruner, step_unit):
    def objective(trial):
        params = dict(space.fixed)
        for name, dimension in space.searched.items():
            if isinstance(dimension, Choice):
                params[name] = trial.suggest_categorical(name, dimension.values)
            else:
                suggest = trial.suggest_int if dimension.integer else trial.suggest_float
                params[name] = suggest(name, dimension.low, dimension.high, log=dimension.log)
        scores = compute_scores(params, step_unit)
        for step, score in enumerate(scores, step_unit == "epoch"):
            trial.report(score, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(tuple(scores)) if step_unit == "fold" else scores[-1]

    study = optuna.create_study(study_name="7", sampler=sampler(seed=7), pruner=deepcopy(pruner))
    study.optimize(objective, n_trials=30)
    return study.trials


@pytest.mark.parametrize("pruner", PRUNERS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_adapter_proposes_and_prunes_as_study_optimize(sampler, pruner):
    space = FINITE_SPACE if sampler in ("grid", "brute_force") else SPACE
    step_unit = "fold" if pruner == "wilcoxon" else "epoch"
    expected = optimize(space, SAMPLERS[sampler], PRUNERS[pruner], step_unit)
    search = run_search(bench.OptunaTuner(SAMPLERS[sampler], PRUNERS[pruner]), space, step_unit)
    assert [(t.params, t.state.name, t.intermediate_values) for t in search.trials] == [
        (space.fixed | t.params, t.state.name, t.intermediate_values) for t in expected
    ]
    assert {trial.state for trial in search.trials} == {"complete", "pruned"}
    assert search.stop_reason == ("space exhausted" if sampler == "grid" else "budget spent")


@pytest.mark.parametrize("tuner", ["optuna-asha", "optuna-median"])
def test_pruned_trials_free_their_unused_epochs(tuner):
    search = run_search(tuner, trial_count=20)
    assert [t.charged_epochs for t in search.trials] == [
        len(t.intermediate_values) for t in search.trials
    ]
    assert len(search.trials) > 20
    assert 19 * 9 < sum(trial.charged_epochs for trial in search.trials) <= 20 * 9


def test_racing_prunes_only_trials_that_are_behind_the_best():
    search, best = run_search("random", step_unit="fold", uses_racing=True), None
    for trial in search.trials:
        scores = compute_scores(trial.params, "fold")
        is_behind = best is not None and (scores.cumsum() > 1.01 * best.cumsum())[:-1].any()
        assert (trial.state == "pruned") == is_behind
        if not is_behind and (best is None or scores.sum() < best.sum()):
            best = scores
    assert len(search.trials) == 30 > 2 * len(search.complete_trials)


def test_run_stops_training_pruned_trials_and_records_their_curves(run, monkeypatch):
    steps, train_steps = [], numba_engine.train_steps
    monkeypatch.setattr(
        numba_engine, "train_steps", lambda *a: steps.append(a[4] - a[3]) or train_steps(*a)
    )
    space = {
        "epochs": 27,
        "batch_size": 1000,
        "learning_rate": {"low": 1e-4, "high": 0.03, "log": True},
    }
    options = {"space": space, "trials": 30, "outer_folds": 2}
    tuner = bench.OptunaTuner(samplers.RandomSampler, pruners.SuccessiveHalvingPruner(3, 3))
    finished = run(make_quadratic_table(), "y", tuners={"asha": tuner}, **options)
    trials = finished.trials
    assert sum(steps) < 0.8 * 3 * trials["epochs"].sum()
    complete, pruned = (trials[trials["state"] == state] for state in ("complete", "pruned"))
    assert [values[27] for values in complete["intermediate_values"]] == pytest.approx(
        list(complete["inner_score"])
    )
    assert list(pruned["added_epochs"]) == [max(v) for v in pruned["intermediate_values"]]
    assert pruned["inner_score"].isna().all()

    write_data_files(bench.open_run(finished.directory).analysis, finished.directory)
    storage = JournalStorage(JournalFileBackend(str(finished.directory / "trials.journal")))
    study = optuna.load_study(study_name="asha, split final", storage=storage)
    expected = trials.query("split == 'final'")
    assert [t.intermediate_values for t in study.trials] == list(expected["intermediate_values"])
    assert [t.state.name.lower() for t in study.trials] == list(expected["state"])


@pytest.mark.parametrize("scaler", ["whitened", "piecewise16"])
def test_curve_of_an_unchanging_network_is_its_score(scaler):
    """Recording uses the training kernels, and must skip their dropout."""
    frame = make_quadratic_table()
    space = {"epochs": 9, "scaler": scaler, "scale_rate": 4, "dropout": 0.2, "learning_rate": 1e-9}
    pruner = bench.OptunaTuner(pruner=pruners.NopPruner())
    recorded, plain = (
        bench.TunedRegressor(1, tuner=tuner, space=space).fit(frame[[*"abc"]], frame["y"]).trials_
        for tuner in (pruner, "random")
    )
    assert recorded.at[0, "inner_score"] == plain.at[0, "inner_score"]
    curve = recorded.at[0, "intermediate_values"]
    assert curve == pytest.approx(dict.fromkeys(range(1, 10), plain.at[0, "inner_score"]), 1e-4)


def test_samplers_see_the_values_of_the_space():
    def fix_width(seed):
        return samplers.PartialFixedSampler({"width": 8}, samplers.RandomSampler(seed))

    assert {trial.params["width"] for trial in run_search(fix_width).trials} == {8}


def test_sampler_instance_is_rejected_since_it_ignores_the_seed():
    with pytest.raises(bench.InputError) as raised:
        bench.OptunaTuner(samplers.TPESampler())
    assert raised.value.parameter == "sampler"
