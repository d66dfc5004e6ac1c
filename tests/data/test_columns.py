"""Column roles, and the preprocessing of features and targets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from bench import Source
from bench.data.encoding import to_arrays
from bench.data.feature_selection import DropReason
from bench.data.loader import load_table
from bench.models.preprocessing import fit_feature_map, fit_target_map
from tests.support import make_quadratic_table

ROW_INDICES = np.arange(120)


def load_column(name, values, **options):
    table = load_table(
        Source(data=make_quadratic_table().assign(**{name: values}), target="y", **options)
    )
    return next(column for column in table.info.columns if column.name == name), table


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("instant", ROW_INDICES + 1, DropReason.ROW_NUMBER),
        ("customer_id", ROW_INDICES * 37 + 1000, DropReason.ID),
        ("patientId", ROW_INDICES // 4, DropReason.REPEATED_ID),
        ("comment", [f"note number {i}" for i in ROW_INDICES], DropReason.FREE_TEXT),
        ("country", "USA", DropReason.CONSTANT),
        ("blank", np.nan, DropReason.EMPTY),
    ],
)
def test_uninformative_column_is_dropped_with_reason(name, values, reason):
    column, table = load_column(name, values)
    assert (column.role, column.reason) == ("dropped", reason.value)
    assert any(name in note and reason.value in note for note in table.info.notes)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("year", ROW_INDICES + 1900, "numeric"),
        ("acid", ROW_INDICES * 37, "numeric"),
        ("heat index", ROW_INDICES * 0.37, "numeric"),
        ("class", ["1st", "2nd", "3rd"] * 40, "categorical"),
        ("zip", ["WA 98133", "WA 98119"] * 60, "categorical"),
        ("flag", [True, False] * 60, "categorical"),
    ],
)
def test_feature_resembling_identifier_is_kept(name, values, role):
    assert load_column(name, values)[0].role == role


def test_categorical_option_overrides_numeric_inference():
    doors = ["2", "3", "4", "4", "2", "5 or more"] * 20
    assert load_column("doors", doors)[0].role == "numeric"
    assert load_column("doors", doors, categorical=("doors",))[0].role == "categorical"


def test_category_spellings_are_merged():
    _, table = load_column("sex", ["male", "female", "male", "Male ", "NA", "?"] * 20)
    assert table.features["sex"].value_counts().to_dict() == {"male": 60, "female": 20, "NA": 20}


@pytest.mark.parametrize(
    ("name", "scaler"),
    [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)],
)
def test_scaler_matches_sklearn_fitted_on_training_rows(name, scaler):
    frame, train, test = make_quadratic_table(), ROW_INDICES[:100], ROW_INDICES[100:]
    frame.loc[::7, "a"] = np.nan
    imputed = frame.fillna(frame.iloc[train].median()).to_numpy()
    expected = scaler().fit(imputed[train]).transform(imputed[test])
    data = to_arrays(frame)
    np.testing.assert_allclose(
        fit_feature_map(data, train, name).transform(data, test)[:, :4], expected, atol=1e-5
    )
    target = fit_target_map(imputed[train, -1], name)
    np.testing.assert_allclose(target.transform(imputed[test, -1]), expected[:, -1], atol=1e-5)
    np.testing.assert_allclose(
        target.inverse_transform(expected[:, -1], data, test), imputed[test, -1]
    )


def test_piecewise_inputs_are_centered_and_sum_to_feature():
    data = to_arrays(make_quadratic_table()[["a"]])
    features = fit_feature_map(data, ROW_INDICES, "piecewise4")
    bin_inputs = features.transform(data, ROW_INDICES, np.float64)
    assert bin_inputs.shape == (120, 4)
    np.testing.assert_allclose(bin_inputs.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(
        bin_inputs @ features.scale, data.numeric[:, 0] - data.numeric.mean()
    )


def test_rare_and_unseen_categories_share_one_input():
    data = to_arrays(
        pd.DataFrame({"c": ["a"] * 6 + ["b"] * 6 + ["rare", "unseen"]}, dtype="category")
    )
    inputs = fit_feature_map(data, np.arange(13), "standard").transform(
        data, np.array([0, 6, 12, 13])
    )
    assert inputs.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0], [1, 0, 0]]
