"""A stored fit is reused while the revision is the same, so the same revision must predict alike.

After raising `REVISION`, record its predictions with `python -m tests.storage.test_revision`.
"""

import tempfile

import numpy as np
import pandas as pd

import bench
from bench.config.version import REVISION
from tests.support import ROOT, make_mixed_table

GOLDEN_FILE = ROOT / "tests" / "fixtures" / f"revision-{REVISION}.csv"
SMOOTH_PARAMS = {"activation": "silu", "epochs": 3, "learning_rate": 0.01}
"""Smooth, short training does not amplify the rounding differences between CPUs."""
RECIPES = [
    SMOOTH_PARAMS | {"name": "piecewise", "scaler": "piecewise16", "target_scaler": "log"},
    SMOOTH_PARAMS | {"name": "robust", "scaler": "robust", "dropout": 0.2, "loss": "huber"},
    SMOOTH_PARAMS
    | {"name": "minmax", "scaler": "minmax", "optimizer": "rmsprop", "schedule": "cosine"},
]


def compute_predictions(output_directory):
    """Return predictions for a table with missing values, rare categories, dates and an outlier."""
    frame, space = make_mixed_table(), SMOOTH_PARAMS | {"depth": [1, 2]}
    frame.loc[4, "b"] = 40
    options = {"space": space, "tuners": "grid", "recipes": RECIPES, "folds": 2, "outer_folds": 2}
    result = bench.run(frame, "y", out=output_directory, export=False, **options)
    return result.predictions[:20].drop(columns=["extra_trees", "gradient_boosting"])


def test_predictions_change_only_with_the_revision(tmp_path, no_reports):
    expected, actual = pd.read_csv(GOLDEN_FILE), compute_predictions(tmp_path)
    np.testing.assert_allclose(actual[expected.columns], expected, atol=2e-4)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        GOLDEN_FILE.open("x") as file,
    ):  # Never overwritten.
        compute_predictions(directory).round(5).to_csv(file, index=False)
