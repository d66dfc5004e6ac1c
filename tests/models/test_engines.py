"""The `numba` engine, compared with Keras, scikit-learn and theory."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import cycle, product
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.neural_network import MLPRegressor

from bench.errors import InputError
from bench.models.neural import keras_engine, numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.keras_engine import keras, tf
from bench.models.neural.kernels import activations
from bench.models.neural.kernels.activations import ACTIVATIONS
from bench.models.neural.kernels.loops import train_steps
from bench.models.neural.kernels.losses import Loss
from bench.models.neural.kernels.optimizers import Optimizer
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import (
    count_weights,
    initialize_weights,
    pack_weights,
    unpack_weights,
)
from tests.support import make_job

parametrize_engines = pytest.mark.parametrize(
    "engine", [numba_engine, keras_engine], ids=["numba", "keras"]
)


@pytest.fixture
def eager_keras():
    """Skips tracing, which takes longer than a few eager steps."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


# 20 steps each, every fifth on a partial batch.
PARITY_CASES = [
    *(
        {"optimizer": optimizer, "loss": loss, "activation": activation}
        for (optimizer, loss), activation in zip(
            product(get_args(Optimizer), get_args(Loss)), cycle(ACTIVATIONS)
        )
    ),
    *(
        {"optimizer": name, "momentum": 0.9, "weight_decay": 0.5, "schedule": "cosine"}
        for name in get_args(Optimizer)
    ),
    {"layers": (), "beta_2": 0.95},
    {"layers": (9, 8, 7, 6, 5), "first_initializer": "normal"},
    {"batch_size": 1, "row_count": 20, "epochs": 1},
    {"batch_size": 1000, "epochs": 20},
    {"layers": (16, 32, 15), "feature_count": 16, "batch_size": 33, "row_count": 150},
    {"layers": (300, 260), "feature_count": 250, "optimizer": "sgd", "learning_rate": 0.003},
]


@pytest.mark.parametrize(
    "options", PARITY_CASES, ids=lambda case: "-".join(map(str, case.values()))
)
def test_weights_and_losses_match_keras_after_20_steps(options, eager_keras):
    job = make_job(validate="loss" in options and options["optimizer"] == "sgd", **options)
    assert job.config.epochs * job.steps_per_epoch == 20
    actual, expected = numba_engine.train(job), keras_engine.train(job)
    start = initialize_weights(job.config, job.inputs.shape[1], job.seed)
    assert np.abs(expected.weights - start).max() > 0.005
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-4, rtol=0)
    np.testing.assert_allclose(actual.training_loss, expected.training_loss, rtol=1e-4)
    outputs = [fit.validation_outputs.ravel() for fit in (actual, expected)]
    np.testing.assert_allclose(*outputs, atol=1e-3)
    validated_count = 0 if job.validation_inputs is None else job.config.epochs
    assert len(actual.validation_outputs) == validated_count


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_matches_keras_at_extreme_inputs(activation):
    z = np.r_[np.linspace(-12, 12, 2001), -1e6, -200, 200, 1e6].astype(np.float32)
    config = NetworkSpec(layers=(1,), activation=activation)
    outputs = numba_engine.predict(config, pack_weights([1, 0, 1, 0]), z[:, None].copy())
    expected = keras.activations.get(activation)(keras.ops.convert_to_tensor(z, "float64"))
    np.testing.assert_allclose(outputs, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("function", [lambda z: z, lambda z: (z,), lambda z: (z, None)])
def test_activation_without_derivative_is_rejected(function):
    with pytest.raises(TypeError, match=r"'linear' must return \(value, derivative\)"):
        activations.register_activation("linear")(function)
    assert "linear" not in ACTIVATIONS


@pytest.mark.parametrize("unknown", ["rellu", 3])
def test_unknown_activation_error_lists_choices(unknown, run):
    with pytest.raises(InputError, match=f"activation.*{unknown!r}") as raised:
        run("auto_mpg", space={"activation": ["relu", unknown]})
    assert all(repr(name) in str(raised.value) for name in ACTIVATIONS)


@pytest.mark.parametrize("initializer", ["glorot_uniform", "normal"])
def test_initial_weights_are_distributed_as_in_keras(initializer):
    config = NetworkSpec(layers=(200, 50), first_initializer=initializer)
    arrays = unpack_weights(config, 80, initialize_weights(config, 80, seed=0))
    for name, kernel in zip([initializer, "glorot_uniform"], arrays[:4:2], strict=True):
        expected = type(keras.initializers.get(name))(seed=0)(kernel.shape)
        assert stats.ks_2samp(kernel.ravel(), np.ravel(expected)).pvalue > 0.01
        assert kernel.std() == pytest.approx(np.std(expected), rel=0.02)
    assert not pack_weights(arrays[1::2]).any()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 70), max_size=5), st.integers(1, 40), st.integers(0, 100))
def test_predictions_match_numpy_for_any_shape(layers, input_count, row_count):
    rng = np.random.default_rng(row_count)
    config = NetworkSpec(layers=layers, activation="tanh")
    weights = rng.normal(0, 0.2, count_weights(config, input_count)).astype(np.float32)
    inputs = values = rng.normal(size=(row_count, input_count)).astype(np.float32)
    arrays = unpack_weights(config, input_count, weights)
    for kernel, bias in zip(arrays[:-2:2], arrays[1:-2:2], strict=True):
        values = np.tanh(values @ kernel + bias)
    expected = (values @ arrays[-2] + arrays[-1])[:, 0]
    np.testing.assert_allclose(numba_engine.predict(config, weights, inputs), expected, atol=2e-5)


@given(
    st.lists(st.integers(1, 70), max_size=3),
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 70),
)
def test_sgd_matches_sklearn_for_any_shape(layers, input_count, row_count, batch_size):
    options = {"activation": "tanh", "optimizer": "sgd", "batch_size": batch_size, "epochs": 1}
    job = make_job(row_count, input_count, layers=layers, learning_rate=0.002, **options)
    # scikit-learn's squared error has a factor of one half.
    reference = MLPRegressor(hidden_layer_sizes=layers, activation="tanh", learning_rate_init=0.004)
    reference.set_params(
        solver="sgd", alpha=0, momentum=0, batch_size=job.batch_size, shuffle=False
    )
    reference.partial_fit(job.inputs, job.target)
    start = unpack_weights(
        job.config, input_count, initialize_weights(job.config, input_count, job.seed)
    )
    reference.coefs_, reference.intercepts_ = start[::2], start[1::2]
    reference.partial_fit(job.inputs, job.target)
    np.testing.assert_allclose(numba_engine.train(job).weights, pack_weights(start), atol=2e-6)


@pytest.mark.slow
def test_tile_shape_does_not_change_weights(python, tmp_path):
    """The tile is smaller without AVX-512, whichever CPU runs this test."""
    options = {"layers": (45, 19), "feature_count": 21, "batch_size": 40, "scale_rate": 4}
    script = (
        "from bench.models.neural.kernels import simd\n"
        "simd.TILE_ROWS, simd.TILE_PANELS = 4, 1\n"
        "from bench.models.neural import numba_engine\n"
        "from tests.support import make_job\n"
        f"numba_engine.train(make_job(**{options})).weights.tofile('w')"
    )
    # The kernel compiles a third faster without optimization.
    process = python("-c", script, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_OPT="0")
    assert process.returncode == 0, process.stderr
    actual = numba_engine.train(make_job(**options)).weights
    np.testing.assert_allclose(np.fromfile(tmp_path / "w", np.float32), actual, atol=1e-6)


def test_dropout_variance_matches_theory():
    job = make_job(row_count=2000, layers=(32,), dropout=0.25, learning_rate=1e-12, epochs=20)
    kernel, _, output_kernel, _ = unpack_weights(
        job.config, 5, initialize_weights(job.config, 5, job.seed)
    )
    terms = np.maximum(job.inputs @ kernel, 0) * output_kernel[:, 0]
    job.target[:] = terms.sum(axis=1)
    variance = (terms**2).sum(axis=1).mean() * 0.25 / 0.75
    assert numba_engine.train(job).training_loss.mean() == pytest.approx(variance, rel=0.03)


@parametrize_engines
def test_dropout_step_follows_masked_network_gradient(engine, eager_keras):
    options = {"activation": "tanh", "optimizer": "sgd", "learning_rate": 0.1, "epochs": 1}
    job = make_job(row_count=1, layers=(24, 24), dropout=0.4, **options)
    start = unpack_weights(job.config, 5, initialize_weights(job.config, 5, job.seed))
    end = unpack_weights(job.config, 5, engine.train(job).weights)
    # The outgoing weights of a dropped unit do not change.
    keep_masks = [(end[kernel] != start[kernel]).any(axis=1) for kernel in (2, 4)]
    assert all(6 < mask.sum() < 22 for mask in keep_masks)
    assert not np.array_equal(*keep_masks)
    weights = [tf.Variable(array) for array in start]
    with tf.GradientTape() as tape:
        values = job.inputs
        for kernel, bias, mask in zip(weights[:4:2], weights[1:4:2], keep_masks, strict=True):
            values = tf.tanh(values @ kernel + bias) * mask / 0.6
        loss = (values @ weights[4] + weights[5] - job.target) ** 2
    expected = pack_weights(start) - 0.1 * pack_weights(tape.gradient(loss, weights))
    np.testing.assert_allclose(pack_weights(end), expected, atol=1e-5)


def test_dropout_masks_are_independent_across_rows_and_steps():
    options = {"activation": "sigmoid", "optimizer": "sgd", "loss": "mae", "learning_rate": 1e-3}
    job = make_job(row_count=64, layers=(2000,), dropout=0.25, batch_size=32, epochs=1, **options)
    job.inputs[:], job.target[:] = 0, 1000
    weight_change = numba_engine.train(job).weights - initialize_weights(job.config, 5, job.seed)
    # Each row that keeps a unit, whose value is 1/2, adds the same amount to its output weight.
    keep_counts = unpack_weights(job.config, 5, weight_change)[2] / (1e-3 * 0.5 / 0.75 / 32)
    assert keep_counts.mean() == pytest.approx(64 * 0.75, rel=0.01)
    assert keep_counts.var() == pytest.approx(64 * 0.75 * 0.25, rel=0.1)


def infer_last_epoch_order(engine, row_count, epochs, seed):
    """Return the row order, from the weights: only row i raises weight i, which then decays."""
    options = {"optimizer": "sgd", "loss": "mae", "learning_rate": 100, "weight_decay": 0.005}
    config = NetworkSpec(layers=(), batch_size=1, epochs=epochs, **options)
    job = TrainingJob(
        config, np.eye(row_count, dtype=np.float32), np.full(row_count, 1e6, np.float32), seed
    )
    return tuple(np.argsort(engine.train(job).weights[:row_count]))


@parametrize_engines
def test_rows_are_reshuffled_every_epoch(engine, eager_keras):
    first, second = (infer_last_epoch_order(engine, 8, epochs, seed=1) for epochs in (1, 2))
    assert len({tuple(range(8)), first, second}) == 3


def test_epoch_permutations_are_uniform_and_independent():
    pairs = Counter(
        tuple(infer_last_epoch_order(numba_engine, 3, epochs, seed) for epochs in (1, 2))
        for seed in range(0, 6000, 10)
    )
    assert len(pairs) == 6 * 6
    assert stats.chisquare(list(pairs.values())).pvalue > 0.01


def test_engine_losses_agree_with_dropout_and_shuffling():
    job = make_job(row_count=400, layers=(64, 64), dropout=0.3, shuffle=True, epochs=12)
    actual, expected = numba_engine.train(job).training_loss, keras_engine.train(job).training_loss
    assert actual[-6:].mean() == pytest.approx(expected[-6:].mean(), rel=0.25)


def test_shuffling_visits_every_row_once_per_epoch():
    job = make_job(shuffle=True, learning_rate=1e-12)
    in_order = numba_engine.train(make_job(learning_rate=1e-12)).training_loss
    np.testing.assert_allclose(numba_engine.train(job).training_loss, in_order, rtol=1e-5)


@parametrize_engines
def test_seed_determines_fit(engine):
    first, repeated, other = (
        engine.train(make_job(seed=seed, shuffle=True, dropout=0.2)).weights for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other)


def test_validation_does_not_change_weights():
    unvalidated, validated = (
        numba_engine.train(make_job(shuffle=True, dropout=0.2, validate=flag))
        for flag in (False, True)
    )
    assert np.array_equal(unvalidated.weights, validated.weights)


@parametrize_engines
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 50.0), ("adam", 1e4)])
def test_diverging_fit_stops_early(engine, optimizer, rate, eager_keras):
    fit = engine.train(make_job(optimizer=optimizer, learning_rate=rate, epochs=500))
    assert fit.divergence
    assert len(fit.training_loss) < 5


def test_result_is_independent_of_steps_per_kernel_call(monkeypatch):
    job = make_job(shuffle=True, dropout=0.2, validate=True)
    expected = numba_engine.train(job)
    monkeypatch.setattr(numba_engine, "_WORK_PER_CALL", 1)
    np.testing.assert_equal(vars(numba_engine.train(job)), vars(expected))


def test_diverging_epoch_has_a_training_loss_and_no_validation_outputs():
    fit = numba_engine.train(make_job(optimizer="sgd", learning_rate=50.0, validate=True))
    assert (len(fit.training_loss), len(fit.validation_outputs)) == (1, 0)


def test_large_unscaled_target_is_not_divergence():
    job = make_job()
    job.target[:] = 1e6 * (job.target + 5)
    assert not numba_engine.train(job).divergence


@parametrize_engines
def test_cancelled_fit_raises(engine):
    job = make_job(epochs=10**6)
    job.cancelled.set()
    with pytest.raises(CancelledError):
        engine.train(job)


def test_kernel_compiles_once_for_all_shapes_and_processes():
    for options in PARITY_CASES:
        numba_engine.train(make_job(**options))
    assert len(train_steps.signatures) == 1
    script = "from bench.models.neural.compilation import *; load_engine(lambda: print('compile'))"
    command = [sys.executable, "-c", script]
    # The first process may have to fill the cache.
    assert any(subprocess.check_output(command, text=True) == "" for _ in range(2))


def test_engines_resume_from_initial_weights():
    first = numba_engine.train(make_job())
    job = replace(make_job(schedule="cosine"), initial_weights=first.weights.copy())
    actual, expected = numba_engine.train(job), keras_engine.train(job)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-4)
    np.testing.assert_array_equal(job.initial_weights, first.weights)
    assert actual.training_loss[0] < first.training_loss[-1]
