"""Regression tests of speed and accuracy that count work instead of measuring time."""

from unittest.mock import patch

import pytest

from bench.models.neural import learner, numba_engine
from bench.models.neural.kernels import loops
from tests.support import make_quadratic_table


def test_fit_compilation_and_preprocessing_counts(run):
    space = {"depth": [1, 2], "scaler": ["standard", "robust"], "epochs": 7}
    with (
        patch.object(learner, "fit_feature_map", wraps=learner.fit_feature_map) as preprocess_spy,
        patch.object(
            numba_engine, "start_training", wraps=numba_engine.start_training
        ) as train_spy,
    ):
        result = run(make_quadratic_table(), "y", space=space, tuners="grid,random", trials=10)
    fold_count, fit_count = 4 * 3, result.analysis.results.info.fits
    assert (
        2 * fold_count < preprocess_spy.call_count <= 2 * (fold_count + 4)
    )  # Once per scaler, fold and refit.
    assert 4 * fold_count < fit_count <= 4 * fold_count + 4 * 8
    loss_curve_fit_count = 3
    assert (
        sum(call.args[0].config.epochs == 7 for call in train_spy.call_args_list)
        == fit_count + loss_curve_fit_count
    )
    assert len(loops.train_steps.signatures) == len(loops.predict_rows.signatures) == 1


def test_default_space_accuracy_does_not_regress(run):
    """The tolerance is for other CPUs, whose rounding changes the search's path."""
    options = {"space": "default", "tuners": "random", "trials": 10, "folds": 5, "outer_folds": 5}
    scores = run("auto_mpg", tutorials=False, **options).leaderboard["rmse"]
    assert scores["ensemble"] == pytest.approx(2.52, rel=0.03)


def test_extra_trees_accuracy_does_not_regress(run):
    result = run("auto_mpg", tutorials=False, trees=True, trials=0, outer_folds=5)
    assert result.leaderboard.at["extra_trees", "rmse"] == pytest.approx(2.616, rel=0.01)
