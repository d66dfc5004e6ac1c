from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bench.analysis import hyperparameters
from bench.models.neural.spaces import load_space


def score_trials(params, inner_scores, **columns):
    """Return the scored trials. By default, those with a NaN score have diverged."""
    defaults = {
        "params": params,
        "inner_score": inner_scores,
        "reported_score": 99.0,
        "state": np.where(np.isnan(inner_scores), "diverged", "complete"),
        "intermediate_values": [{}] * len(params),
        "tuner": "random",
        "split": "final",
        "repeated": False,
    }
    return hyperparameters.score_trials(SimpleNamespace(trials=pd.DataFrame(defaults | columns)))


def summarize(trials, **dimensions):
    return hyperparameters.summarize_values(trials, load_space(dimensions, 1)).set_index("label")


def test_failed_trials_count_as_the_worst():
    params = [{"optimizer": name} for name in ["adam"] * 4 + ["sgd"] * 4]
    trials = score_trials(params, [3, 3, 3, 3, 2, 2, np.nan, np.nan])
    summary = summarize(trials, optimizer=["adam", "sgd"])
    assert summary[["error", "failed", "won"]].to_dict("index") == {
        "adam": {"error": 3, "failed": 0, "won": 0},
        "sgd": {"error": np.inf, "failed": 0.5, "won": 1},
    }


def test_racing_does_not_change_the_ratio_between_values():
    """The first fold is the easiest, and most trials with `mae` are pruned after it."""
    rng = np.random.default_rng(0)
    losses = np.tile(["mse", "mae"], 200)
    levels = np.where(losses == "mae", 1.1, 1) * rng.lognormal(0, 0.05, 400)
    fold_scores = levels[:, None] * [1, 2, 3] * rng.lognormal(0, 0.03, (400, 3))
    is_pruned = fold_scores[:, 0] > 1.02
    trials = score_trials(
        [{"loss": loss} for loss in losses],
        np.where(is_pruned, np.nan, fold_scores.mean(axis=1)),
        state=np.where(is_pruned, "pruned", "complete"),
        intermediate_values=[
            dict(enumerate(scores[: 1 if pruned else 3]))
            for scores, pruned in zip(fold_scores, is_pruned, strict=True)
        ],
    )
    summary = summarize(trials, loss=["mse", "mae"])
    assert summary.loc[["mse", "mae"], "error"].tolist() == pytest.approx([2, 2.2], rel=0.025)
    assert summary.at["mae", "error"] / summary.at["mse", "error"] == pytest.approx(1.1, abs=0.015)
    assert summary["failed"].sum() == 0


@pytest.mark.parametrize(("other_tuner", "errors"), [("random", [3]), ("asha", [2, 99, 3])])
def test_tuner_that_prunes_by_epoch_is_omitted_unless_it_is_the_only_one(other_tuner, errors):
    trials = score_trials(
        [{}] * 3,
        [2, np.nan, 3],
        state=["complete", "pruned", "complete"],
        intermediate_values=[{1: 9, 2: 2}, {1: 99}, {}],
        tuner=["asha", "asha", other_tuner],
    )
    assert list(trials["error"]) == errors


def test_important_parameter_its_trend_and_its_boundary_optimum_are_detected():
    dimensions = {"dropout": {"low": 0, "high": 0.5}, "loss": ["mse", "mae"]}
    space, rng = load_space(dimensions, 1), np.random.default_rng(0)
    dropouts, splits = rng.uniform(0, 0.5, 300), np.arange(300) % 5
    params = [{"dropout": value, "loss": str(rng.choice(["mse", "mae"]))} for value in dropouts]
    trials = score_trials(params, (1 - dropouts) * (1 + splits), split=splits)
    assert hyperparameters.estimate_parameter_importance(trials, space)["dropout"] > 0.8
    assert hyperparameters.find_boundary_optima(trials, space) == [("dropout", "high", 0.5)]
    bins = summarize(trials, **dimensions).query("is_binned")
    assert list(bins["error"]) == pytest.approx(list(3 * (1 - bins["value"])), rel=0.05)
    assert list(bins["won"]) == [0, 0, 0, 5]


def test_parameter_importance_stays_high_after_tuner_converges():
    rng = np.random.default_rng(0)
    scalers = rng.choice(["standard", "none"], 400, p=[0.93, 0.07])
    params = pd.DataFrame({"scaler": scalers, "depth": rng.choice([1, 2], 400)})
    scores = 1 + (scalers == "none") + 0.02 * params["depth"] + rng.normal(0, 0.03, 400)
    trials = score_trials(params.to_dict("records"), scores)
    space = load_space({"scaler": ["standard", "none"], "depth": [1, 2]}, 1)
    assert hyperparameters.estimate_parameter_importance(trials, space)["scaler"] > 0.75
