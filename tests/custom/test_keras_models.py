"""Custom Keras models. Workers import a model's module, so only these tests import Keras."""

import pandas as pd
import pytest
from sklearn.svm import SVR

import bench
from bench.models.custom.hypermodels import keras, kt
from bench.models.custom.keras_space import discover_space
from tests.support import MINIMAL_OPTIONS, make_mixed_table, make_quadratic_table


def build_model(hp):
    model = keras.Sequential()
    for layer in range(hp.Int("layers", 1, 2)):
        model.add(keras.layers.Dense(hp.Choice(f"units_{layer}", [4, 8]), activation="relu"))
        model.add(keras.layers.BatchNormalization())
    model.add(keras.layers.Dense(1))
    model.compile(keras.optimizers.SGD(hp.Float("rate", 0.01, 0.05, sampling="log")), "mse")
    return model


@pytest.mark.slow
def test_test_rows_affect_no_kind_of_custom_model(run):
    frame = make_mixed_table(60)
    models = {
        "svr": SVR(),
        "tuned": bench.Tunable(SVR(), {"C": [1, 9]}),
        "net": bench.Tunable(build_model, {"epochs": 1}),
    }
    options = MINIMAL_OPTIONS | {"models": models, "trials": 1}
    training, test = frame[:45], frame[45:]
    changed = test.assign(y=test["y"] * 50, b=test["b"].mask(test.index == 50, 1e6))
    before, after = (
        run(training, "y", test=test_rows, **options)
        .predictions.set_index("row")
        .drop(columns="target")
        for test_rows in (test, changed)
    )
    assert {"svr", "tuned/random", "net/random", "blend"} < set(before)
    pd.testing.assert_frame_equal(after.drop(50), before.drop(50), check_exact=True)
    assert (after.loc[50] != before.loc[50])[["svr", "tuned/random", "net/random"]].all()


def test_conditions_are_found_in_loops_and_in_scopes():
    def build_scoped(hp):
        kind = hp.Choice("kind", ["line", "deep"])
        with hp.conditional_scope("kind", ["deep"]):
            hidden = [keras.layers.Dense(hp.Int("units", 2, 64))] if kind == "deep" else []
        return keras.Sequential([*hidden, keras.layers.Dense(1)])

    class ChoosesBatchSize(kt.HyperModel):
        def build(self, hp):
            return build_scoped(hp)

        def fit(self, hp, model, *args, **options):
            return model.fit(*args, batch_size=hp.Choice("batch", [8, 16]), **options)

    looped, in_scope = (
        discover_space(bench.Tunable(source), make_quadratic_table(), 100).space
        for source in (build_model, ChoosesBatchSize())
    )
    assert {n: (c.parent, c.values) for n, c in looped.conditions.items()} == {
        "units_1": ("layers", (2,))
    }
    assert in_scope.conditions["units"].values == ("deep",)
    assert set(in_scope.searched) == {"kind", "units", "batch", "epochs"}


def test_function_that_builds_no_keras_model_is_rejected(run):
    with pytest.raises(bench.InputError, match="should build a Keras model"):
        run(make_quadratic_table(), "y", models={"model": lambda hp: "text"})
