import numpy as np
import pandas as pd
import pytest

from bench import Source
from bench.analysis.leaks import find_leaking_columns
from bench.data.loader import load_table
from tests.support import make_quadratic_table

ROW_COUNT = 300
START_DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROW_COUNT) * 37 % 900, "D")
CASES = {
    "sum": (lambda t: t.eval("d = y - a"), ["a", "d"]),
    "increasing": (lambda t: t.eval("d = exp(y)"), ["d"]),
    "decreasing": (lambda t: t.eval("d = 1 / y"), ["d"]),
    "product": (lambda t: t.eval("d = exp(c)\ne = y / d"), ["d", "e"]),
    "difference of collinear columns": (lambda t: t.eval("d = 50 * c + y\nc = 50 * c"), ["c", "d"]),
    "label": (lambda t: t.assign(y=t["y"].round(), d=t["y"].round().map("no {}".format)), ["d"]),
    "bins": (lambda t: t.assign(d=pd.qcut(t["y"], 3, ["low", "middle", "high"])), ["d"]),
    "dates": (
        lambda t: t.assign(d=START_DATES, e=START_DATES + pd.to_timedelta(t["y"], "D")),
        ["d", "e"],
    ),
    "strong predictor": (lambda t: t.eval("d = y + c / 3\nc = c * c"), []),
    "distinct populations": (
        lambda t: t.assign(d=["mouse", "cat", "horse"] * 100, y=t["y"] + [0, 30, 60] * 100),
        [],
    ),
    "mostly zeros": (
        lambda t: t.assign(y=t["y"] * (t.index % 100 == 0), d=t["a"] * (t.index % 100 == 1)),
        [],
    ),
}


def add_target_outliers(frame):
    frame.loc[[5, 50, 100], "y"] = [0, -3, 1e6]
    return frame


def add_sentinel_rows(frame):
    frame.loc[[5, 50], frame.select_dtypes("number").columns] = -9999
    return frame


def add_missing_values(frame):
    is_missing = np.random.default_rng(0).random(frame.shape) < 0.15
    return frame.mask(is_missing & (frame.columns != "y"))


@pytest.mark.parametrize(
    "corrupt", [lambda t: t, add_target_outliers, add_sentinel_rows, add_missing_values]
)
@pytest.mark.parametrize("name", CASES)
def test_exactly_the_leaking_columns_are_detected(name, corrupt):
    transform, expected = CASES[name]
    frame = corrupt(transform(make_quadratic_table(ROW_COUNT)))
    assert find_leaking_columns(load_table(Source(data=frame, target="y"))) == expected


def test_verdict_starts_with_the_leaking_columns(shared_data, run):
    result = run(shared_data / "tables" / "bike_day.csv", "cnt", trials=0, outer_folds=2)
    assert result.verdict.startswith("casual and registered ")
