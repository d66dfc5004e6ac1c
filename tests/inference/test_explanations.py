from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from bench.config.source import FileFormat
from bench.data.encoding import to_arrays
from bench.data.new_rows import read_new_rows
from bench.inference.destination import Destination
from bench.inference.shapley import estimate_shapley_values
from bench.models.effects import compute_effect_curves
from bench.models.estimators import FittedEstimator
from tests.support import MINIMAL_OPTIONS, make_mixed_table, make_quadratic_table


class FunctionPredictor:
    def __init__(self, function):
        self.function = function

    def predict(self, data, row_indices):
        return self.function(*data.numeric[row_indices].T)


def compute_exact_shapley_values(predict, row, background):
    """Return the Shapley values of `row` by enumerating all coalitions and background rows."""
    names, feature_count = list(background), background.shape[1]

    def evaluate_coalition(coalition):
        return predict(background.assign(**row[list(coalition)])).mean()

    return [
        sum(
            (evaluate_coalition((*coalition, name)) - evaluate_coalition(coalition))
            / (feature_count * comb(feature_count - 1, size))
            for size in range(feature_count)
            for coalition in combinations([other for other in names if other != name], size)
        )
        for name in names
    ]


@pytest.mark.parametrize(
    ("function", "tolerance"),
    [(lambda a, b, c: a * b + np.sin(c) * a, 1e-12), (lambda a, b, c: np.tanh(a * b * c), 0.04)],
    ids=["pairwise interactions", "three-way interaction"],
)
def test_estimates_match_exact_shapley_values(function, tolerance):
    frame = make_quadratic_table(200)[[*"abc"]]
    _, values = estimate_shapley_values(
        FunctionPredictor(function), to_arrays(frame[:3]), to_arrays(frame)
    )
    expected = [
        compute_exact_shapley_values(lambda x: function(*x.to_numpy().T), frame.loc[i], frame)
        for i in range(3)
    ]
    np.testing.assert_allclose(values, expected, atol=tolerance)


def test_ensemble_explanations_are_close_to_exact_shapley_values(run):
    frame = make_quadratic_table(300)
    result, x = run(frame, "y", **MINIMAL_OPTIONS), frame[[*"abc"]]
    output = result.predict(x[:2], "ensemble", explain=True)
    expected = [
        compute_exact_shapley_values(
            lambda data: result.predict(data, "ensemble")["prediction"], x.loc[i], x
        )
        for i in range(2)
    ]
    np.testing.assert_allclose(output[[f"explain_{name}" for name in x]], expected, atol=0.05)


@pytest.mark.parametrize("method", ["blend", "linear"])
def test_explain_writes_additive_shapley_values_and_keep_selects_columns(
    method, mixed_run, cli, tmp_path
):
    make_mixed_table(4, seed=1).assign(Id=[*"pqrs"]).to_csv(tmp_path / "new.csv", index=False)
    options = ["--explain", "--keep", "id", "--method", method]
    assert cli("predict", mixed_run.directory, "new.csv", *options)[0] == 0
    Destination(tmp_path / "new-predictions.csv", tmp_path / "new.csv").check_overwrite_is_safe("")
    output = pd.read_csv(tmp_path / "new-predictions.csv")
    explanations = output.filter(like="explain_")
    assert (list(output)[:2], list(output["Id"])) == (["Id", "prediction"], [*"pqrs"])
    assert list(explanations) == [
        f"explain_{name}" for name in ("base", *list(mixed_run.table)[:-1])
    ]

    # `predict` forces its columns to sum to the prediction, so test additivity on the raw values.
    results = mixed_run.analysis.results
    model = results.models[method]
    parsed = read_new_rows(tmp_path / "new.csv", results.table.info, results.schema, FileFormat())
    data = to_arrays(parsed.values, results.schema)
    base, values = estimate_shapley_values(model, data, to_arrays(results.table.features))
    expected = model.predict(data, np.arange(4))
    np.testing.assert_allclose(base + values.sum(axis=1), expected, rtol=1e-5)
    np.testing.assert_allclose(explanations, np.insert(values, 0, base, axis=1), atol=1e-4)
    np.testing.assert_allclose(output["prediction"], expected, rtol=1e-5)


def test_effect_curve_stays_within_the_data_distribution():
    """`b` is close to `a` in the data, and the model has outliers where the two differ."""
    frame = make_quadratic_table(600).eval("b = a + c / 20")[["a", "b"]]
    model = FunctionPredictor(lambda a, b: 3 * a + b + 1000 * (abs(a - b) > 2.5))
    importances = pd.Series({"a": 1.0, "b": 0.0})
    curve = compute_effect_curves(model, to_arrays(frame), np.arange(600), importances)
    assert set(curve["feature"]) == {"a"}
    np.testing.assert_allclose(np.diff(curve["prediction"]) / np.diff(curve["value"]), 3)
    assert frame["a"].min() <= curve["value"].min() < curve["value"].max() <= frame["a"].max()


def test_importance_uses_the_recommended_method_on_a_wide_table(run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 150))).add_prefix("x")
    result = run(
        frame.eval("y = 3 * x7 - 2 * x120 + x33 ** 3 / 99"), "y", **MINIMAL_OPTIONS | {"trials": 0}
    )
    assert result.analysis.results.info.explained == result.recommended
    assert list(result.importance.index[:2]) == ["x7", "x120"]
    assert len(result.importance) < 150


def test_forest_shapley_values_sum_to_its_prediction():
    frame = make_quadratic_table(60)
    data = to_arrays(frame[[*"abc"]])
    forest = FittedEstimator(None, None, ExtraTreesRegressor(50).fit(frame[[*"abc"]], frame["y"]))
    base, values = estimate_shapley_values(forest, data.take(np.arange(2)), data)
    np.testing.assert_allclose(base + values.sum(axis=1), forest.predict(data, np.arange(2)))
