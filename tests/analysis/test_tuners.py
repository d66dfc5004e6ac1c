from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bench.analysis import tuners
from bench.analysis.run import Analysis
from bench.analysis.statistics import run_corrected_t_test
from tests.analysis.synthetic import make_analysis


def test_curves_decrease_and_end_at_the_leaderboard_error(mixed_run):
    analysis = mixed_run.analysis
    for tuner, row in tuners.summarize_tuners(analysis).iterrows():
        assert row["at_end"] == pytest.approx(analysis.get_error(tuner))
    history = tuners.compute_incumbent_history(analysis)
    for curve in tuners.compute_anytime_curves(history, "epochs", "inner_score").values():
        assert curve["mean"].is_monotonic_decreasing


def test_incumbent_is_selected_by_inner_score_only(mixed_run):
    columns = ["tuner", "epochs", "inner_score", "outer_score"]
    records = [
        ("random", 10, 5.0, 9.0),
        ("random", 10, 3.0, 8.0),
        ("optuna-tpe", 5, np.nan, np.nan),
        ("optuna-tpe", 10, 3.0, 7.0),
        ("optuna-tpe", 5, 4.0, 1.0),
        ("optuna-tpe", 50, 2.0, 6.0),
    ]
    trials = pd.DataFrame(records, columns=columns).assign(
        split="0.0", added_epochs=lambda t: t["epochs"], seconds=1.0, thinking_seconds=0.0
    )
    summary = tuners.summarize_tuners(Analysis(replace(mixed_run.analysis.results, trials=trials)))
    result_columns = ["at_end", "at_equal_epochs", "to_match_random"]
    assert summary.loc[["optuna-tpe", "random"], result_columns].to_numpy().tolist() == [
        [6, 7, 15],
        [8, 8, 20],
    ]


def test_pairwise_winner_has_the_lower_error_after_holm_correction():
    noise = np.random.default_rng(0).normal(0, 0.1, (10, 3))
    errors = pd.DataFrame(noise + np.array([2, 1, 2]), columns=[*"abc"])
    analysis = SimpleNamespace(
        metric="rmse",
        fold_errors={"rmse": errors},
        results=SimpleNamespace(
            splits=pd.DataFrame({"test_rows": [1], "train_rows": [4]}),
            get_custom_model_name=lambda _: "",
        ),
        get_method_names=lambda kind: list(errors),
    )
    pairs = tuners.compare_tuner_pairs(analysis)
    assert list(pairs["winner"]) == ["b", "undecided", "b"]
    raw_p_values = [
        run_corrected_t_test((errors[a] - errors[b]).to_numpy(), 0.25).p for a, b in ("ab", "bc")
    ]
    assert pairs["p"].min() == pytest.approx(3 * min(raw_p_values), rel=1e-6, abs=0)


def test_anytime_curve_uses_finished_trials_and_normalizes_splits():
    """The second split's scores are three times those of the first."""
    trials = pd.DataFrame(
        {"split": ["0.0", "0.0", "0.1", "0.1"], "inner_score": [2.0, 1.0, 6.0, 3.0]}
    ).assign(tuner="a", outer_score=1.0, added_epochs=10, seconds=1.0, thinking_seconds=0.5)
    history = tuners.compute_incumbent_history(make_analysis({"a": np.ones(5)}, trials=trials))
    curve = tuners.compute_anytime_curves(history, "seconds", "inner_score")["a"]
    assert (curve.index[0], curve.index[-1]) == (1.5, 3)
    for column in ("low", "mean", "high"):
        assert list(curve[column]) == pytest.approx([4] * (len(curve) - 1) + [2])


def test_curve_has_no_cliff_where_searches_of_different_lengths_end():
    """The last trial of each split improves on the first, after 10, 20 or 30 more epochs."""
    trials = pd.DataFrame(
        {
            "split": np.repeat(["0.0", "0.1", "0.2"], 2),
            "added_epochs": [5, 10, 5, 20, 5, 30],
            "inner_score": [4.0, 1.0] * 3,
        }
    ).assign(tuner="a", outer_score=1.0, seconds=1.0, thinking_seconds=0.0)
    history = tuners.compute_incumbent_history(make_analysis({"a": np.ones(5)}, trials=trials))
    curve = tuners.compute_anytime_curves(history, "epochs", "inner_score")["a"]
    assert curve["mean"].to_dict() == {5: 4, 15: 3, 25: 2, 35: 1}
