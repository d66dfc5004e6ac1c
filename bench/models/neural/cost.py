"""Estimate the cost of a fit, for batching, time forecasts and resource limits."""

import time
from functools import cache

import numpy as np

from bench.config.settings import EngineName
from bench.data.encoding import FeatureArrays
from bench.io.limits import MAX_CATEGORIES
from bench.models.neural import numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.sparse_inputs import LOOKUP_INPUTS
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import count_weights
from bench.models.preprocessing import count_piecewise_bins

# The unit of work is one weight applied to one row. These are the overheads per weight of an
# optimizer step, and per row.
_STEP_WORK = 8
_ROW_WORK = 500
_NOMINAL_SECONDS_PER_WORK = 8e-11
_KERAS_FIT_SECONDS = 1.0
_KERAS_EPOCH_SECONDS = 0.04
_KERAS_STEP_SECONDS = 0.001


def estimate_input_width(data: FeatureArrays, scaler: str) -> int:
    """Return an upper bound on the number of inputs that preprocessing gives a network."""
    numeric_count = data.numeric.shape[1]
    one_hot_count = sum(
        min(len(categories), MAX_CATEGORIES + 1) for categories in data.schema.categories.values()
    )
    return numeric_count * count_piecewise_bins(scaler, numeric_count) + one_hot_count


def estimate_fit_seconds(
    config: NetworkSpec, data: FeatureArrays, row_count: int, engine: EngineName
) -> float:
    """Estimate the seconds that `engine` takes to train `config` on `row_count` rows."""
    relative_speed = _NOMINAL_SECONDS_PER_WORK / _measure_seconds_per_work()
    seconds = estimate_nominal_fit_seconds(config, data, row_count) / relative_speed
    if engine == "keras":
        seconds += estimate_keras_overhead_seconds(config.epochs, row_count / config.batch_size)
    return seconds


def estimate_nominal_fit_seconds(config: NetworkSpec, data: FeatureArrays, row_count: int) -> float:
    """Estimate the seconds of the `numba` engine on a nominal core."""
    width = estimate_input_width(data, config.scaler)
    column_count = data.numeric.shape[1] + data.codes.shape[1]
    return _estimate_work(config, row_count, width, column_count) * _NOMINAL_SECONDS_PER_WORK


def estimate_keras_overhead_seconds(epochs: int, steps_per_epoch: float) -> float:
    """Estimate the overhead of `Model.fit`, which is independent of the network."""
    per_epoch = _KERAS_EPOCH_SECONDS + steps_per_epoch * _KERAS_STEP_SECONDS
    return _KERAS_FIT_SECONDS + epochs * per_epoch


def _estimate_work(config: NetworkSpec, row_count: int, width: int, column_count: int) -> float:
    per_row: float = count_weights(config, min(width, LOOKUP_INPUTS * column_count)) + _ROW_WORK
    per_row += count_weights(config, width) * _STEP_WORK / config.batch_size
    return config.epochs * row_count * per_row


@cache
def _measure_seconds_per_work() -> float:
    """Measure this machine's speed with a fit of a few milliseconds."""
    inputs = np.random.default_rng(0).normal(size=(320, 32)).astype(np.float32)
    job = TrainingJob(NetworkSpec(epochs=20), inputs, inputs[:, 0].copy(), seed=0)
    timings = []
    for _ in range(3):
        start = time.perf_counter()
        numba_engine.train(job)
        timings.append(time.perf_counter() - start)
    return min(timings) / _estimate_work(job.config, len(inputs), job.input_count, job.input_count)
