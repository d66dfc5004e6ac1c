"""pandas reads "NA" and "None" as NaN. Rows must parse the same from a file and its DataFrame."""

import numpy as np
import pandas as pd
import pytest
from pandas._libs.parsers import STR_NA_VALUES

from bench import InputError, Source, TunedRegressor
from bench.data.loader import load_table
from tests.support import TINY_SPACE


def make_pool_csv(*categories):
    """Return a CSV table in which the first category adds 100 to the target."""
    pool = np.resize(categories, 60)
    x = np.random.default_rng(0).normal(size=60).round(3)
    return pd.DataFrame({"pool": pool, "x": x, "y": x + 100 * (pool == categories[0])}).to_csv(
        index=False
    )


def parse_test_categories(train, test):
    table = load_table(Source(data=train, target="y", test=test))
    return table.features["pool"][table.holdout].astype("str").fillna("").tolist()


@pytest.mark.parametrize(("token", "load_training_data"), [("NA", str), ("None", pd.read_csv)])
def test_file_and_its_dataframe_have_equal_predictions(token, load_training_data, run, write):
    finished_run = run(
        load_training_data(write(make_pool_csv(token, "big", "small"))),
        "y",
        trials=0,
        outer_folds=2,
    )
    new_path = write(f"pool,x\n{token},0\nbig,0\n,0", "new.csv")
    for data in (new_path, pd.read_csv(new_path)):
        predictions = finished_run.predict(data, "linear")
        np.testing.assert_allclose(predictions["prediction"], [100, 0, 100], atol=1e-3)
        assert not predictions["out_of_range"].any()


@pytest.mark.parametrize(("training_category", "category"), [("NA", "NA"), ("", ""), ("none", "")])
def test_all_pandas_missing_tokens_map_to_one_category(training_category, category, write):
    tokens = sorted(STR_NA_VALUES - {"None"})
    test = write("pool,x,y\n" + "".join(f"{token},{token},1\n" for token in tokens), "test.csv")
    train = write(make_pool_csv(training_category, "big"))
    for data in (test, pd.read_csv(test)):
        assert parse_test_categories(train, data) == [category] * len(tokens)


def test_nan_that_matches_two_categories_is_rejected(write):
    train, test = (
        write(make_pool_csv("None", "", "big")),
        write("pool,x,y\nbig,0,1\nNone,0,2\n,0,3", "t"),
    )
    with pytest.raises(InputError, match=r"Row 1, column 'pool'.*'None'.*keep_default_na"):
        parse_test_categories(train, pd.read_csv(test))
    literal_frame = pd.read_csv(test, keep_default_na=False)
    for data in (test, literal_frame):
        assert parse_test_categories(train, data) == ["big", "None", ""]
    with pytest.raises(InputError):
        parse_test_categories(train, literal_frame.replace("", np.nan))


def test_nan_is_missing_after_training_on_nan_and_the_token(write):
    train = pd.read_csv(write(make_pool_csv("None", "", "big")), keep_default_na=False).replace(
        "", np.nan
    )
    assert parse_test_categories(train, train.iloc[[1]]) == [""]


def test_estimator_predictions_are_independent_of_keep_default_na(write):
    path = write(make_pool_csv("NA", "big"))
    frames = [pd.read_csv(path), pd.read_csv(path, keep_default_na=False)]
    for train in frames:
        model = TunedRegressor(1, tuner="random", space=TINY_SPACE, folds=2)
        model.fit(train[["pool", "x"]], train["y"])
        np.testing.assert_array_equal(*(model.predict(data[["pool", "x"]]) for data in frames))
