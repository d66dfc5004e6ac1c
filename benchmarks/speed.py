"""Train one frozen list of networks through each peer, side by side.

Every peer gets one process per core, each with one BLAS thread, and takes the list's largest
networks first. Imports and one small warm-up fit of another shape are not timed. The fast peers
alternate for several rounds, and their medians are reported.
"""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from typing import Any

import click
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from bench.workflows.provenance import describe_machine
from benchmarks.output import format_number, print_table
from benchmarks.peers import Fold
from benchmarks.tables import AUTO_MPG_ROWS, compute_mean_rmse, make_folds

Layers = tuple[int, ...]

NETWORKS = [(width,) * depth for width in (128, 64, 32, 16) for depth in (4, 3, 2, 1)]
SAMPLE = [(16,) * 4, (32,) * 3, (64,) * 2, (128,)]
"""Stock Keras trains these on one fold, and its time is scaled up. Errors use only these."""
EPOCHS = {AUTO_MPG_ROWS: 100, 4000: 25, 20_000: 10}
FOLD_COUNT = 5


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    sampled: bool = False
    precompiled: bool = False
    rounds: int = 1


PEERS = [
    Peer("tunebench", "tunebench_engine", rounds=5),
    Peer("JAX loop, already compiled", "jax_loop", precompiled=True, rounds=3),
    Peer("JAX loop", "jax_loop", rounds=5),
    Peer("scikit-learn", "sklearn_mlp"),
    Peer("Keras, tuned", "keras_tuned"),
    Peer("Keras, stock (sample)", "keras_stock", sampled=True),
]


def _run_worker(
    peer: Peer, core: int, epochs: int, folds: list[Fold], shared: Any
) -> tuple[float, float, float, list[float]]:
    """Train networks from the queue. Return the start and end times, CPU seconds and errors."""
    queue, barrier = shared
    if hasattr(os, "sched_setaffinity"):  # XLA and TensorFlow size their thread pools by this.
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[core]})
    train = import_module(f"benchmarks.peers.{peer.module}").train
    threadpool_limits(1)
    train((3,), 1, folds[:1])
    for layers in NETWORKS if peer.precompiled else ():
        train(layers, epochs, folds)
    barrier.wait()
    start, cpu_start, errors = time.monotonic(), time.process_time(), []
    for layers in iter(queue.get, None):
        predictions = train(layers, epochs, folds)
        errors += [compute_mean_rmse(predictions[:1], folds)] if layers in SAMPLE else []
    return start, time.monotonic(), time.process_time() - cpu_start, errors


def measure_peer(
    peer: Peer, epochs: int, folds: list[Fold], core_count: int
) -> tuple[float, float, float]:
    """Return the wall and CPU seconds for all networks, and the error on `SAMPLE`."""
    networks, folds = (SAMPLE, folds[:1]) if peer.sampled else (NETWORKS, folds)
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(core_count, context) as pool:
        shared = manager.Queue(), manager.Barrier(core_count)
        for layers in [*networks, *[None] * core_count]:
            shared[0].put(layers)
        futures = [
            pool.submit(_run_worker, peer, core, epochs, folds, shared)
            for core in range(core_count)
        ]
        starts, ends, cpu, errors = zip(*(future.result() for future in futures), strict=True)
    scale = len(NETWORKS) * FOLD_COUNT / (len(networks) * len(folds))
    # A sample is too short to balance across the cores, so assume perfect load balancing.
    wall = np.mean(np.subtract(ends, starts)) if peer.sampled else max(ends) - min(starts)
    return scale * float(wall), scale * sum(cpu), float(np.concatenate(errors).mean())


def compare_peers(row_count: int, core_count: int) -> Iterator[list[str]]:
    folds = make_folds(row_count, FOLD_COUNT)
    timings: dict[Peer, list[tuple[float, float, float]]] = {peer: [] for peer in PEERS}
    for round_index in range(max(peer.rounds for peer in PEERS)):
        for peer in [peer for peer in PEERS if round_index < peer.rounds]:
            timings[peer].append(measure_peer(peer, EPOCHS[row_count], folds, core_count))
    tunebench_wall = np.median(timings[PEERS[0]], axis=0)[0]
    for peer, rounds in timings.items():
        wall, cpu, rmse = np.median(rounds, axis=0)
        wall_range = f" ({format_number(min(rounds)[0])} to {format_number(max(rounds)[0])})" * (
            peer.rounds > 1
        )
        ratio = f"{format_number(wall / tunebench_wall)}x"
        yield [
            peer.name,
            format_number(wall) + wall_range,
            format_number(cpu),
            f"{rmse:.3f}",
            ratio,
        ]


@click.command(help=__doc__)
@click.option("--rows", multiple=True, type=click.Choice(list(EPOCHS)), default=list(EPOCHS))
@click.option(
    "--cores", "core_count", default=min(joblib.cpu_count(), len(SAMPLE)), show_default=True
)
def main(rows: tuple[int, ...], core_count: int) -> None:
    print(describe_machine())
    for row_count in rows:
        title = f"{row_count:,} rows, {EPOCHS[row_count]} epochs"
        print_table(
            [title, "Wall s", "CPU s", "Error", "Ratio"], compare_peers(row_count, core_count)
        )


if __name__ == "__main__":
    main()
