"""Which models receive the user's columns, and how those are stored."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import bench
from bench.data.loader import load_table
from bench.models.custom.inputs import takes_frame
from bench.models.custom.source_frame import add_source_frame, dump_source_frame, load_source_frame
from tests.support import make_quadratic_table


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (SVR(), []),
        (RandomForestRegressor(), ["numbers", "missing"]),
        (make_pipeline(StandardScaler(), SVR()), ["numbers"]),
        (make_pipeline(SimpleImputer(), SVR()), ["numbers", "missing"]),
        (make_pipeline(OneHotEncoder(), Ridge()), ["numbers", "missing", "text"]),
    ],
)
def test_model_takes_the_frame_only_if_it_can_handle_it(model, expected):
    columns = {"numbers": [1, 2], "missing": [1, np.nan], "text": ["u", "v"]}
    assert [k for k, v in columns.items() if takes_frame(model, pd.DataFrame({"x": v}))] == expected


def test_labels_and_dtypes_survive_parquet():
    frame = pd.DataFrame(
        {
            7: [2**60 + 1, 2],
            " text ": pd.Series(["u", None], dtype=object),
            "lists": [["u"], []],
            "mixed": [1, "u"],
            "nullable": pd.array([1, None], "Int32"),
            "ordered": pd.Categorical([3, None], [3, 1], ordered=True),
            "zoned": pd.to_datetime(["2020-01-01", None]).tz_localize("Asia/Tokyo"),
            "dates": [datetime.date(2020, 1, 1), None],
        }
    )
    stored = pd.read_parquet(io.BytesIO(dump_source_frame(frame).to_parquet(index=False)))
    pd.testing.assert_frame_equal(load_source_frame(stored), frame)


def test_frame_has_the_scored_rows_without_the_withheld_columns():
    frame = make_quadratic_table(60).assign(w=1.0, flag=[True, False] * 30, constant="u")
    frame.loc[[3, 55], "y"] = np.nan
    frame = frame.set_axis(frame.index[::-1])
    source = bench.Source(data=frame[:50], target="y", test=frame[50:], drop="b", weight="w")
    expected = frame.dropna().drop(columns=["y", "b", "w"]).reset_index(drop=True)
    actual = add_source_frame(load_table(source), source, lambda name: True).source_frame
    pd.testing.assert_frame_equal(actual, expected)


def test_withheld_column_is_rejected_before_training(run):
    model = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), Ridge())
    with pytest.raises(bench.InputError, match="column 'b'"):
        run(make_quadratic_table(), "y", drop="b", models={"model": model})


@pytest.mark.slow
def test_changed_source_column_invalidates_stored_fits(run, tmp_path):
    model = make_pipeline(make_column_transformer(("passthrough", ["row_id"])), Ridge())
    frame = make_quadratic_table()
    first, second = (
        run(frame.assign(row_id=ids), "y", models={"model": model}, trials=0, out=tmp_path)
        for ids in (np.random.default_rng(seed).permutation(120) for seed in (0, 1))
    )
    assert "row_id" not in first.table
    assert not first.predictions["model"].equals(second.predictions["model"])


@pytest.mark.slow
def test_frame_model_is_explained_and_evaluated(run):
    frame = make_quadratic_table().assign(kind=[*"uvw"] * 40, unused="constant")
    frame["y"] = frame["a"] * (frame["kind"] == "u") * 9 + frame["c"] / 5
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"]))
    model = make_pipeline(encoder, RandomForestRegressor(10))
    result = run(frame, "y", models={"model": model}, trials=0)
    assert result.recommended == "model"
    assert result.importance[["a", "kind"]].min() > 1
    assert (result.importance[["b", "c"]] == 0).all()
    assert set(result.analysis.results.effects["feature"]) == {"a", "kind"}
    explained = result.predict(frame[:3].drop(columns="unused"), explain=True)
    np.testing.assert_allclose(explained["explain_b"], 0, atol=1e-9)
    assert result.evaluate(frame)["rmse"] < result.leaderboard.at["model", "rmse"]
    with pytest.raises(bench.InputError, match="unknown categories"):
        result.predict(frame.assign(kind="unseen"))


def test_row_identifier_reaches_no_model_that_does_not_select_it(run):
    frame = make_quadratic_table().sort_values("y", ignore_index=True)
    errors = [
        run(
            table,
            "y",
            models={"tree": DecisionTreeRegressor(random_state=0)},
            trials=0,
            shuffle=True,
        ).leaderboard.at["tree", "rmse"]
        for table in (frame, frame.assign(id=frame.index + 1))
    ]
    assert errors[0] == errors[1]
