"""The `keras` engine, which trains a `NetworkSpec` with `Model.fit`."""

import gc
import random
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import numpy as np

from bench.models.neural.job import TrainedWeights, TrainingJob, detect_divergence
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import (
    initialize_scales,
    merge_scales,
    pack_weights,
    unpack_weights,
)
from bench.utils.keras_import import (
    KERAS_LOCK,
    import_keras,
    isolate_keras_state,
    suppress_tensorflow_logs,
)

keras = import_keras()
with suppress_tensorflow_logs():
    import tensorflow as tf
    from tensorflow.python.eager.context import context as eager_context


def train(job: TrainingJob) -> TrainedWeights:
    with KERAS_LOCK, isolate_keras_session():
        return _fit(job)


@contextmanager
def isolate_keras_session(seed: int | None = None) -> Iterator[None]:
    """Isolate Keras's global state and seed in the block. The caller must hold `KERAS_LOCK`."""
    with isolate_keras_state(), _override_global_seed(seed):
        try:
            yield
        finally:
            # Free the model's graphs as `clear_session` does, without resetting the caller's state.
            eager_context().clear_kernel_cache()
            gc.collect()


@contextmanager
def _override_global_seed(seed: int | None) -> Iterator[None]:
    """Replace TensorFlow's global seed, which it would combine with the job's seeds.

    `tf.random.set_seed` would also restart the caller's random stream.
    """
    context = eager_context()
    previous_state = context._seed, getattr(context, "_rng", None)
    context._seed, context._rng = seed, random.Random(seed)
    try:
        yield
    finally:
        context._seed, context._rng = previous_state


def _build_layers(config: NetworkSpec, input_count: int, seed: int) -> list[Any]:
    """Return zero-initialized layers: Keras's random initializers consume Python's `random`."""
    layers = []
    if config.scale_rate:
        scale = keras.layers.EinsumDense("rf,f->rf", input_count, kernel_initializer="zeros")
        layers += [scale, keras.layers.Rescaling(config.scale_rate)]
    for layer_index, units in enumerate(config.layers):
        layers.append(keras.layers.Dense(units, config.activation, kernel_initializer="zeros"))
        if config.dropout:
            layers.append(keras.layers.Dropout(config.dropout, seed=seed + layer_index))
    return [*layers, keras.layers.Dense(1, kernel_initializer="zeros")]


def _fit(job: TrainingJob) -> TrainedWeights:
    config, input_count = job.config, job.inputs.shape[1]
    model = keras.Sequential(
        [keras.Input((input_count,)), *_build_layers(config, input_count, job.seed)]
    )
    scales = initialize_scales(config, input_count)
    dense_weights = unpack_weights(config, input_count, job.get_initial_weights())
    model.set_weights([scales, *dense_weights] if len(scales) else dense_weights)
    model.compile(
        optimizer=_build_optimizer(config, config.epochs * job.steps_per_epoch),
        loss=_compute_rmse_loss if config.loss == "rmse" else config.loss,
    )
    dataset = tf.data.Dataset.from_tensor_slices(
        _make_keras_data(config, job.inputs, job.target, job.sample_weight)
    )
    if job.shuffle:  # The shuffling in `fit` could be seeded only through global state.
        dataset = dataset.shuffle(len(job.target), seed=job.seed)
    max_loss, validation_outputs = job.compute_max_loss(), []

    def check_cancelled(batch: int, logs: dict[str, float]) -> None:
        if job.cancelled.is_set():
            raise CancelledError

    def end_epoch(epoch: int, logs: dict[str, float]) -> None:
        model.stop_training = not logs["loss"] <= max_loss
        if job.validation_inputs is not None and not model.stop_training:
            validation_outputs.append(model.predict_on_batch(job.validation_inputs)[:, 0])

    history = model.fit(
        dataset.batch(job.batch_size),
        epochs=config.epochs,
        shuffle=False,
        callbacks=[
            keras.callbacks.LambdaCallback(
                on_train_batch_begin=check_cancelled, on_epoch_end=end_epoch
            )
        ],
        verbose=0,
    ).history
    scales, weights = np.split(pack_weights(model.get_weights()), [len(scales)])
    weights, losses = merge_scales(config, weights, scales), np.array(history["loss"])
    divergence = detect_divergence(weights, losses[-1], max_loss)
    return TrainedWeights(weights, losses, np.array(validation_outputs), divergence)


def _make_keras_data(
    config: NetworkSpec, inputs: np.ndarray, target: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    if config.loss == "rmse":  # It is not a sum over rows, so Keras cannot weight it.
        return inputs, np.c_[
            target, np.ones_like(target) if sample_weight is None else sample_weight
        ]
    return (
        (inputs, target[:, None])
        if sample_weight is None
        else (inputs, target[:, None], sample_weight)
    )


def _build_optimizer(config: NetworkSpec, step_count: int) -> Any:
    learning_rate = config.learning_rate
    if config.schedule == "cosine":
        learning_rate = keras.optimizers.schedules.CosineDecay(learning_rate, step_count)
    specific_options = {"adam": {"beta_2": config.beta_2}, "sgd": {"momentum": config.momentum}}
    options = {"learning_rate": learning_rate, "weight_decay": config.weight_decay or None}
    return keras.optimizers.get(
        {
            "class_name": config.optimizer,
            "config": options | specific_options.get(config.optimizer, {}),
        }
    )


def _compute_rmse_loss(target_and_weights: Any, outputs: Any) -> Any:
    target, sample_weight = target_and_weights[:, :1], target_and_weights[:, 1:]
    return keras.ops.sqrt(keras.ops.mean(sample_weight * keras.ops.square(outputs - target)))
