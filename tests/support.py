"""Tables and options that many tests share."""

from pathlib import Path

import numpy as np
import pandas as pd

from bench.models.neural.job import TrainingJob
from bench.models.neural.spec import NetworkSpec

ROOT = Path(__file__).parents[1]
TINY_SPACE = str(ROOT / "tests" / "fixtures" / "tiny.toml")
TINY_OPTIONS = {
    "space": TINY_SPACE,
    "tuners": ["optuna-tpe", "random"],
    "trials": 6,
    "folds": 3,
    "outer_folds": 3,
}
MINIMAL_OPTIONS = {"tuners": "random", "trials": 2, "folds": 2, "outer_folds": 2}
TINY_ARGUMENTS = ["--space", TINY_SPACE, "--trials", "6", "--folds", "3", "--outer-folds", "3"]

# A column name and a category with special characters of HTML, Markdown, LaTeX and spreadsheets.
SPECIAL_CHARACTER_COLUMN = "<b>size</b> | $x$ `m/s` 面积"
SPECIAL_CHARACTER_CATEGORY = "=1+1 <i>Ω</i> |$y$"


def make_quadratic_table(row_count=120, seed=0):
    """Return numeric features `a`, `b` and `c`, and a target `y` that is quadratic in `b`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    return frame.assign(y=10 + frame["a"] + frame["b"] ** 2 + 0.2 * rng.normal(size=row_count))


def make_mixed_table(row_count=150, seed=0):
    """Return a table with missing values, a large offset, text and integer categories and dates."""
    rng = np.random.default_rng(seed)
    frame = make_quadratic_table(row_count, seed).rename(columns={"a": SPECIAL_CHARACTER_COLUMN})
    frame["b"] = frame["b"].mask(rng.random(row_count) < 0.1)
    frame["c"] += 1.7e9
    frame["kind"] = rng.choice(
        ["plain", "None", SPECIAL_CHARACTER_CATEGORY, "rare", None],
        row_count,
        p=[0.4, 0.25, 0.25, 0.02, 0.08],
    )
    frame["code"] = pd.Categorical(rng.choice([1, 2, 30, np.nan], row_count))
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(0, 900, row_count), "D"
    )
    frame["y"] += 2 * (frame["kind"] == "plain") + (frame["code"] == 30)
    return frame


def make_job(row_count=75, feature_count=5, seed=1, shuffle=False, validate=False, **overrides):
    """Return a training job for a small network on random data. `overrides` are spec fields."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(row_count + 40, feature_count)).astype(np.float32)
    target = 2 * np.sin(inputs[:, 0]) + inputs[:, -1] ** 2
    validation = inputs[row_count:] if validate else None
    defaults = {"layers": (12, 7), "batch_size": 16, "epochs": 4, "learning_rate": 0.01}
    spec = NetworkSpec(**defaults | overrides)
    return TrainingJob(
        spec, inputs[:row_count], target[:row_count], seed, validation, shuffle=shuffle
    )
