"""A held-out row's target affects no prediction for it, under groups, time order or a test file."""

import numpy as np
import pandas as pd
import pytest

from bench import Source
from bench.config.settings import Settings
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.models.neural.learner import NetworkLearner
from bench.models.workload import Workload
from tests.support import MINIMAL_OPTIONS, make_quadratic_table

ROW_INDICES = np.arange(240)
STRUCTURES = {
    "groups": {"group_by": "g"},
    "order": {"order_by": "t"},
    "both": {"group_by": "g", "order_by": "t"},
}


def make_panel():
    """Return a panel in which a text column has a strong effect."""
    frame, rng = make_quadratic_table(len(ROW_INDICES)), np.random.default_rng(1)
    is_premium = rng.random(len(frame)) < 0.5
    names = [
        f"{'premium' if flag else 'basic'} model{rng.integers(200)} size{rng.integers(5)}"
        for flag in is_premium
    ]
    frame["y"] += 12 * is_premium
    return frame.assign(name=names, g=ROW_INDICES % 12, t=ROW_INDICES // 12 * 1.5)


PANEL = make_panel()


def get_first_fold_predictions(result):
    predictions = result.predictions
    return predictions[predictions["fold"] == 0].set_index("row")[result.analysis.method_names]


def mark_forbidden_rows(test_indices, options):
    """Mark the test rows, the rows of their groups, and every row that is not earlier."""
    is_forbidden = PANEL.index.isin(test_indices)
    if "group_by" in options:
        is_forbidden |= PANEL["g"].isin(PANEL["g"][test_indices])
    if "order_by" in options:
        is_forbidden |= PANEL["t"] >= PANEL["t"][test_indices].min()
    return np.asarray(is_forbidden)


def perturb_rows(frame, target_mask, feature_mask):
    """Change the target in `target_mask`, and a number and the text in `feature_mask`."""
    return frame.assign(
        y=frame["y"] + target_mask * (50 + ROW_INDICES),
        b=frame["b"] + feature_mask * 1e3,
        name=frame["name"].mask(feature_mask, frame["name"] + " basic refurbished"),
    )


def create_workload(frame, options):
    table, settings = load_table(Source(data=frame, target="y", **options)), Settings(folds=3)
    split = Splitter(table, settings).make_outer_splits()[-1]
    return Workload.from_table(table, [split], settings), split


@pytest.mark.parametrize(
    "structure",
    ["both", *(pytest.param(name, marks=pytest.mark.slow) for name in ("groups", "order"))],
)
def test_outer_fold_ignores_its_groups_and_its_future(structure, run):
    options = STRUCTURES[structure] | MINIMAL_OPTIONS | {"trees": True}
    result = run(PANEL, "y", **options)
    expected = get_first_fold_predictions(result)
    assert {"blend", "best_linear", "extra_trees", "gradient_boosting"} <= set(expected)
    # Without the text, which explains a standard deviation of 6, no model would be this close.
    assert (expected["best_linear"] - PANEL["y"][expected.index]).std() < 4.5
    is_forbidden = mark_forbidden_rows(expected.index, options)
    perturbed = perturb_rows(PANEL, is_forbidden, is_forbidden & ~PANEL.index.isin(expected.index))
    actual = get_first_fold_predictions(run(perturbed, "y", **options))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_test_file_affects_no_other_prediction_and_no_model(run):
    frame, options = PANEL.assign(g=ROW_INDICES // 8), STRUCTURES["both"] | MINIMAL_OPTIONS
    results = [
        run(rows[:192], "y", test=rows[192:], trees=True, **options)
        for rows in (frame, perturb_rows(frame, ROW_INDICES >= 192, ROW_INDICES == 200))
    ]
    expected, actual = map(get_first_fold_predictions, results)
    assert {"blend", "extra_trees", "gradient_boosting"} <= set(expected)
    pd.testing.assert_frame_equal(actual.drop(200), expected.drop(200), check_exact=True)
    assert actual.at[200, "ensemble"] != expected.at[200, "ensemble"]
    np.testing.assert_array_equal(*(r.predict(frame, "blend")["prediction"] for r in results))


@pytest.mark.parametrize("options", [{}, *STRUCTURES.values()], ids=["shuffled", *STRUCTURES])
def test_inner_validation_rows_do_not_affect_their_folds_network(options):
    learner = NetworkLearner.create_learner({"width": 8, "depth": 1, "epochs": 20})
    _, split = create_workload(PANEL, options)

    def fit_and_predict(offsets, fold):
        workload, _ = create_workload(PANEL, options)
        workload.target = workload.target + offsets
        return learner.fit(workload, split, fold).predictor.predict(workload.data, ROW_INDICES)

    for fold in split.inner_folds:
        is_forbidden = mark_forbidden_rows(split.get_fold_indices(fold)[1], options)
        expected = fit_and_predict(0, fold)
        np.testing.assert_array_equal(fit_and_predict(50 * is_forbidden, fold), expected)
        assert (fit_and_predict(50 * ~is_forbidden, fold) != expected).all()


@pytest.mark.parametrize("options", [{}, *STRUCTURES.values()], ids=["shuffled", *STRUCTURES])
def test_training_rows_scores_are_cross_fitted(options, monkeypatch):
    """The penalty and the target's scale depend on every training row, so they are fixed here."""
    monkeypatch.setattr("bench.models.encoders.regression._PENALTIES", np.array([0.1]))
    monkeypatch.setattr("bench.models.encoders.regression._MIN_T_STATISTIC", -np.inf)
    monkeypatch.setattr("bench.models.encoders.fitting._standardize_target", lambda target: target)
    points = np.random.default_rng(2).normal(size=(2, len(PANEL)))
    frame, row_index = PANEL.assign(lat=points[0], lon=points[1]), 150

    def compute_scores(offsets):
        workload, _ = create_workload(frame, options)
        workload.target, workload.time_column_index = workload.target + offsets, None
        data = workload.fit_encoders(ROW_INDICES).data
        return [encoder.transform(data, ROW_INDICES)[row_index, 0] for encoder in data.encoders]

    monkeypatch.setattr("bench.models.encoders.regression._JOINT_PENALTIES", np.array([1.0]))
    is_forbidden = mark_forbidden_rows([row_index], options)
    offsets, expected = np.random.default_rng(3).normal(0, 50, len(PANEL)), compute_scores(0)
    assert len(expected) == 2
    assert compute_scores(offsets * is_forbidden) == expected
    assert np.not_equal(compute_scores(offsets * ~is_forbidden), expected).all()
