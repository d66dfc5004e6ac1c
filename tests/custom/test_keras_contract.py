"""Each KerasTuner model has the space that KerasTuner finds, and its error within seed noise."""

import numpy as np
import optuna
import pandas as pd
import pytest

import bench
from bench.config.space import Choice
from bench.data.splitting.splits import Splitter
from bench.models.custom.hypermodels import create_hypermodel, keras, kt
from bench.models.custom.keras_space import discover_space

pytestmark = pytest.mark.slow
layers, EPOCHS = keras.layers, 15
_rng = np.random.default_rng(0)
SCALED = pd.DataFrame(_rng.normal(size=(400, 2)), columns=["a", "b"])
SCALED["y"] = 0.8 * SCALED["a"] - 0.5 * SCALED["b"] + 0.3 * _rng.normal(size=400)
RAW = SCALED * [100, 10, 5] + [500, 40, 20]
WITH_TEXT = SCALED.assign(kind=_rng.choice(["u", "v"], 400))
WITH_TEXT["y"] += 2 * (WITH_TEXT["kind"] == "u")
POSITIVE = SCALED.assign(y=20 + 5 * SCALED["y"])


def compile_model(*hidden, loss="mse", rate=0.05):
    model = keras.Sequential([*hidden, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(rate), loss)
    return model


def build_adapted(hp):
    normalization = layers.Normalization()
    normalization.adapt(RAW[["a", "b"]].to_numpy())
    return compile_model(normalization, rate=hp.Float("rate", 0.04, 0.1))


def build_with_column_inputs(hp):
    inputs = {name: keras.Input((1,), name=name) for name in "ab"}
    inputs["kind"] = keras.Input((1,), name="kind", dtype="string")
    kind = layers.StringLookup(vocabulary=["u", "v"], output_mode="multi_hot")(inputs["kind"])
    features = layers.concatenate([inputs["a"], inputs["b"], keras.ops.cast(kind, "float32")])
    model = keras.Model(inputs, layers.Dense(1)(features))
    model.compile(keras.optimizers.SGD(hp.Choice("rate", [0.05, 0.1])), "mse")
    return model


def compute_relative_loss(y_true, y_pred):
    return 400 * keras.ops.square((y_true - y_pred) / y_true)


def build_with_custom_loss(hp):
    return compile_model(loss=compute_relative_loss, rate=hp.Choice("rate", [0.04, 0.06]))


def build_with_steps(hp):
    units = hp.Int("units", 2, 16, step=2, sampling="log")
    decay = hp.Float("decay", 0.5, 0.9, step=0.2) * hp.Float(
        "keep", 0.9, 0.999, sampling="reverse_log"
    )
    return compile_model(layers.Dense(units), rate=0.05 * decay)


def build_with_loop(hp):
    depth = hp.Int("depth", 1, 3)
    return compile_model(
        *[layers.Dense(hp.Choice(f"units_{i}", [4, 8])) for i in range(depth)], rate=0.03
    )


def build_with_scopes(hp):
    kind, hidden = hp.Choice("kind", ["linear", "wide", "deep"]), []
    with hp.conditional_scope("kind", ["wide", "deep"]):
        if kind != "linear":
            hidden.append(layers.Dense(hp.Int("units", 4, 40)))
    units = hp.Int("deep_units", 4, 8, parent_name="kind", parent_values=["deep"])
    hidden += [layers.Dense(units)] if units else []
    return compile_model(*hidden, rate=0.03)


def build_with_shared_conditions(hp):
    first, second = hp.Boolean("first"), hp.Boolean("second")
    rate = hp.Float("either", 0.04, 0.06) if first or second else 0.05
    return compile_model(
        *[layers.Dense(hp.Int("both", 4, 6))] if first and second else [], rate=rate
    )


def build_with_dependent_bound(hp):
    width = hp.Int("width", 2, 20)
    return compile_model(layers.Dense(width), layers.Dense(hp.Int("narrower", 2, width)), rate=0.03)


class Linear(kt.HyperModel):
    def build(self, hp):
        return compile_model()


class AdaptsInFit(kt.HyperModel):
    def build(self, hp):
        return compile_model(keras.Input((2,)), layers.Normalization())

    def fit(self, hp, model, x, y, **kwargs):
        model.layers[0].adapt(x)
        return model.fit(x, y, shuffle=hp.Boolean("shuffle"), **kwargs)


class SetsEpochs(Linear):
    def fit(self, hp, model, *args, **kwargs):
        return model.fit(*args, epochs=hp.Int("epochs", 10, 15), verbose=0, **kwargs)


class AddsCallback(Linear):
    def fit(self, hp, model, *args, **kwargs):
        kwargs["callbacks"].append(keras.callbacks.EarlyStopping(patience=hp.Int("patience", 2, 4)))
        return model.fit(*args, **kwargs)


class DeclaresLate(Linear):
    def fit(self, hp, model, x, y, validation_data, epochs, **kwargs):
        batch_size = hp.Choice("batch_size", [16, 32])
        history = model.fit(x, y, batch_size, epochs, validation_data=validation_data, **kwargs)
        assert history.history["val_loss"]
        return model.fit(
            x, y, epochs=hp.Int("extra_epochs", 1, 2), validation_data=validation_data, **kwargs
        )


class DeclaresEarly(kt.HyperModel):
    def declare_hyperparameters(self, hp):
        hp.Float("rate", 0.03, 0.1, sampling="log")

    def build(self, hp):
        return compile_model(rate=hp.get("rate"))


class HasTrainingLoop(Linear):
    def fit(self, hp, model, x, y, validation_data, callbacks=None, **kwargs):
        for _ in range(hp.Int("steps", 40, 60)):
            model.train_on_batch(x, y)
        return model.evaluate(*validation_data, verbose=0)


CASES = {
    "adapted": (build_adapted, RAW),
    "adapts_in_fit": (AdaptsInFit(), RAW),
    "column_inputs": (build_with_column_inputs, WITH_TEXT),
    "custom_loss": (build_with_custom_loss, POSITIVE),
    "steps": (build_with_steps, SCALED),
    "loop": (build_with_loop, SCALED),
    "scopes": (build_with_scopes, SCALED),
    "shared_conditions": (build_with_shared_conditions, SCALED),
    "dependent_bound": (build_with_dependent_bound, SCALED),
    "sets_epochs": (SetsEpochs(), SCALED),
    "adds_callback": (AddsCallback(), SCALED),
    "declares_late": (DeclaresLate(), SCALED),
    "declares_early": (DeclaresEarly(), SCALED),
    "training_loop": (HasTrainingLoop(), SCALED),
}
CONTROLS_EPOCHS = ("sets_epochs", "training_loop")
VALIDATES = ("adds_callback", "declares_late", "training_loop")


def convert_inputs(frame):
    features = frame.drop(columns="y")
    if "kind" not in features:
        return features.to_numpy("float32")
    return {
        name: keras.ops.convert_to_tensor(features[[name]].to_numpy().tolist()) for name in features
    }


def call_fit(name, hypermodel, hp, model, frame):
    """Call `fit` with what a user of this model would pass to `Tuner.search`."""
    kwargs = {} if name in CONTROLS_EPOCHS else {"epochs": EPOCHS, "verbose": 0}
    if name in VALIDATES:
        frame, validation = frame[len(frame) // 5 :], frame[: len(frame) // 5]
        kwargs["validation_data"] = convert_inputs(validation), validation["y"].to_numpy()
    hypermodel.fit(hp, model, convert_inputs(frame), frame["y"].to_numpy(), callbacks=[], **kwargs)


def find_keras_tuner_space(name, directory):
    """Return the hyperparameters that a random search meets, with training left out."""
    source, frame = CASES[name]

    class Explorer(kt.RandomSearch):
        def run_trial(self, trial, **kwargs):
            hp, history = trial.hyperparameters, keras.callbacks.History()
            history.history = {"val_loss": [1.0]}
            model = self.hypermodel.build(hp)
            model.fit = model.train_on_batch = model.evaluate = lambda *args, **kwargs: history
            call_fit(name, self.hypermodel, hp, model, frame)
            return 0.0

    tuner = Explorer(source, max_trials=20, seed=1, directory=directory)
    tuner.search(verbose=0)
    return tuner.oracle.get_space().space


@pytest.mark.parametrize("name", CASES)
def test_space_matches_keras_tuner(name, tmp_path):
    source, frame = CASES[name]
    space = discover_space(bench.Tunable(source), frame.drop(columns="y"), len(frame)).space
    expected = find_keras_tuner_space(name, tmp_path)
    assert set(space.searched) - {"epochs"} == {hp.name for hp in expected} - {"epochs"}
    for hp in expected:
        if hp.name == "narrower":  # KerasTuner keeps the bounds of its first build, 2 to 2.
            assert space.get_bounds(hp.name) == (2, 20)
        elif getattr(hp, "step", 1) is None:
            assert space.get_bounds(hp.name) == (hp.min_value, hp.max_value)
            median = space.searched[hp.name].from_unit(0.5)
            assert median == pytest.approx(hp.prob_to_value(0.5), rel=0.01)
        elif isinstance(dimension := space.searched[hp.name], Choice):
            assert sorted(dimension.values) == sorted(hp.values)
        else:
            assert list(range(dimension.low, dimension.high + 1)) == list(hp.values)


@pytest.mark.parametrize("name", CASES)
def test_error_matches_keras_tuner(name, run):
    source, frame = CASES[name]
    model = source if name in CONTROLS_EPOCHS else bench.Tunable(source, {"epochs": EPOCHS})
    options = {"tuners": "random", "trials": 1, "folds": 2, "networks": False, "jobs": 1}
    result = run(frame[:380], "y", test=frame[380:], models={"model": model}, **options)
    results = result.analysis.results
    assert not results.info.failures
    (trial,) = result.trials.query("split == 'final'").itertuples()
    split = Splitter(results.table, results.info.settings).make_final_split()

    def compute_error(seed, fold):
        keras.utils.set_random_seed(seed)
        training, validation = (frame.iloc[rows] for rows in split.get_fold_indices(fold))
        hp, hypermodel = kt.HyperParameters(), create_hypermodel(source)
        hp.values = dict(trial.params)
        hypermodel.declare_hyperparameters(hp)
        call_fit(name, hypermodel, hp, model := hypermodel.build(hp), training)
        predicted = np.ravel(model(convert_inputs(validation)))
        return np.sqrt(np.mean((predicted - validation["y"]) ** 2))

    errors = [np.mean([compute_error(seed, fold) for fold in (0, 1)]) for seed in (1, 2, 3)]
    print(f"{name}: {trial.inner_score:.4f} versus {np.round(errors, 4)}")
    assert np.mean(errors) < 0.5 * frame["y"].std()  # The reference has learned something.
    tolerance = max(4 * np.std(errors, ddof=1), 0.05 * np.mean(errors))
    assert trial.inner_score == pytest.approx(np.mean(errors), abs=tolerance)
    assert trial.epochs == trial.params.get("epochs", 1)


def test_every_declared_hyperparameter_is_active():
    space = discover_space(bench.Tunable(build_with_shared_conditions), SCALED, 400).space
    for first, second in ((True, False), (False, True), (True, True)):
        assert space.is_active("either", {"first": first, "second": second})
    assert space.is_active("both", {"first": True, "second": True})
    conditions = discover_space(bench.Tunable(build_with_loop), SCALED, 400).space.conditions
    assert {name: condition.values for name, condition in conditions.items()} == {
        "units_1": (2, 3),
        "units_2": (3,),
    }


def test_space_that_fit_overrides_is_rejected():
    class FixesEpochs(Linear):
        def fit(self, hp, model, *args, **kwargs):
            return model.fit(*args, **kwargs | {"epochs": 5})

    assert discover_space(bench.Tunable(FixesEpochs), SCALED, 400).space.fixed == {"epochs": 5}
    with pytest.raises(bench.InputError, match="epochs"):
        discover_space(bench.Tunable(FixesEpochs, {"epochs": 9}), SCALED, 400)


def test_epochs_are_reported_to_a_pruner(run):
    def build(hp):
        return compile_model(rate=hp.Choice("rate", [0.05, 1e-5]))

    class PruneSlowTrials(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return trial.params["rate"] < 0.01

    tuner = bench.OptunaTuner(lambda seed: optuna.samplers.BruteForceSampler(), PruneSlowTrials)
    options = {"tuners": {"pruning": tuner}, "trials": 2, "folds": 2, "networks": False, "jobs": 1}
    models = {"model": bench.Tunable(build, {"epochs": 9})}
    trials = run(SCALED[:380], "y", test=SCALED[380:], models=models, **options).trials
    trials = trials.query("split == 'final'").set_index("state")
    assert list(trials.at["pruned", "intermediate_values"]) == [1]
    curve = trials.at["complete", "intermediate_values"]
    assert list(curve) == list(range(1, 10))
    assert curve[1] > curve[9] == pytest.approx(trials.at["complete", "inner_score"])


def test_declared_input_width_selects_the_columns():
    def build(hp):
        return compile_model(keras.Input((3,)))

    frame = SCALED.drop(columns="y").assign(constant=1)
    assert discover_space(bench.Tunable(build), frame, 400, encoded_width=2).takes_frame
    assert not discover_space(bench.Tunable(build), frame, 400, encoded_width=3).takes_frame


def test_fit_with_unknown_arguments_is_rejected():
    class TakesValidationArrays(Linear):
        def fit(self, hp, model, x, y, x_validation, y_validation, **kwargs):
            raise NotImplementedError

    with pytest.raises(bench.InputError, match="x_validation"):
        discover_space(bench.Tunable(TakesValidationArrays), SCALED, 400)
