"""Measure the engine against the BLAS's peak, and the cost of each activation and optimizer."""

import timeit
from functools import partial
from typing import Any, get_args

import numpy as np
from scipy.linalg.blas import sgemm
from threadpoolctl import threadpool_limits

from bench.models.neural import numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.kernels.activations import ACTIVATIONS
from bench.models.neural.kernels.optimizers import Optimizer
from bench.models.neural.spec import NetworkSpec
from bench.workflows.provenance import describe_machine
from benchmarks.output import format_number, print_table

ROW_COUNT, FEATURE_COUNT, EPOCHS = 320, 9, 100


def time_fit(**options: Any) -> float:
    inputs = np.random.default_rng(0).normal(size=(ROW_COUNT, FEATURE_COUNT)).astype(np.float32)
    job = TrainingJob(
        NetworkSpec(epochs=EPOCHS, **options), inputs, inputs[:, 0] * inputs[:, 1], seed=0
    )
    return min(timeit.repeat(partial(numba_engine.train, job), number=1, repeat=10))


def count_flops(layers: tuple[int, ...]) -> int:
    """Count only matrix products: three per layer, or two for the first (no input gradient)."""
    sizes = np.array([FEATURE_COUNT, *layers, 1])
    products = 3 * sizes[:-1] @ sizes[1:] - sizes[0] * sizes[1]
    return 2 * int(products) * ROW_COUNT * EPOCHS


def main() -> None:
    square = np.ones((2048, 2048), np.float32, order="F")
    peak_flops = (
        2 * 2048**3 / min(timeit.repeat(lambda: sgemm(1, square, square), number=1, repeat=5))
    )
    print(f"{describe_machine()}; sgemm on one core: {peak_flops / 1e9:.0f} GFLOP/s")
    seconds_by_layers = {
        layers: time_fit(layers=layers) for layers in ((16,), (64, 64), (256, 256, 128))
    }
    print_table(
        ["Layers", "ms per fit", "Fraction of sgemm"],
        (
            [
                layers,
                format_number(1e3 * seconds),
                f"{count_flops(layers) / seconds / peak_flops:.0%}",
            ]
            for layers, seconds in seconds_by_layers.items()
        ),
    )
    variants = [("activation", name) for name in list(ACTIVATIONS)[1:]]
    variants += [("optimizer", name) for name in get_args(Optimizer)[1:]]
    print_table(
        ["At 64-64", "Over ReLU with Adam"],
        (
            [name, f"{time_fit(**{key: name}) / seconds_by_layers[64, 64]:.2f}x"]
            for key, name in variants
        ),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
