"""The verdict also scores unseen values of a feature that may identify subjects."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_score

import bench
from tests.support import MINIMAL_OPTIONS


def make_district_table(effect_scale, label):
    rng = np.random.default_rng(0)
    districts, x = rng.integers(15, size=400), rng.normal(size=400)
    target = 3 * x + effect_scale * rng.normal(size=15)[districts] + 0.5 * rng.normal(size=400)
    return pd.DataFrame({"district": [label(index) for index in districts], "x": x, "y": target})


def format_district(index):
    return f"{'ABCDEFGHIJKLMNO'[index]}shire"


@pytest.mark.parametrize("label", [format_district, int])
def test_error_for_unseen_values_is_that_of_grouped_folds(label, run):
    frame = make_district_table(2, label)
    result = bench.open_run(run(frame, "y", trees=label is int, **MINIMAL_OPTIONS).directory)
    score = result.analysis.results.info.unseen_value_score
    expected = -cross_val_score(
        LinearRegression(),
        frame[["x"]],
        frame["y"],
        groups=frame["district"],
        cv=GroupKFold(3),
        scoring="neg_root_mean_squared_error",
    ).mean()
    assert score.column == "district"
    assert 0.75 * expected < score.error < 1.6 * expected
    assert f"{score.error:.4g}" in result.verdict


def test_label_without_effect_and_integer_quantity_get_no_second_score(run):
    frame = make_district_table(0, format_district)
    frame["rooms"] = np.arange(400) * 7 % 15
    frame["y"] += frame["rooms"]
    assert run(frame, "y", **MINIMAL_OPTIONS).analysis.results.info.unseen_value_score is None
