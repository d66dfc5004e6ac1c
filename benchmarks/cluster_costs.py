"""Measure a trial's CPU time on the driver and on Dask workers, whose ratio limits scaling.

The scheduler runs in the driver's process here, so its work counts as the driver's.
"""

import tempfile
import time
from importlib import import_module
from typing import Any
from unittest.mock import patch

import pandas as pd
from distributed import Client, LocalCluster
from sklearn.datasets import make_friedman1

import bench
from bench.models.baselines import BASELINES
from bench.search.experiment import Experiment
from benchmarks.output import format_number, print_table

CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "400 rows, the default": (400, {}),
    "400 rows, 30 TPE trials": (400, {"tuners": "optuna-tpe", "trials": 30}),
    "20,000 rows, 2 TPE trials": (20_000, {"tuners": "optuna-tpe", "trials": 2}),
}


def measure_trial_costs(client: Client, row_count: int, options: dict[str, Any]) -> list[str]:
    inputs, target = make_friedman1(row_count, noise=1.0, random_state=0)
    frame = pd.DataFrame(inputs).add_prefix("x").assign(y=target)
    run_searches, cpu_times = Experiment.run_searches, []

    def run_timed_searches(*args: Any, **kwargs: Any) -> None:
        cpu_times.append(time.process_time())
        run_searches(*args, **kwargs)
        cpu_times.append(time.process_time())

    with (
        patch.object(Experiment, "run_searches", run_timed_searches),
        patch.dict(BASELINES, {name: BASELINES[name] for name in ("mean", "linear")}, clear=True),
        tempfile.TemporaryDirectory() as out,
    ):
        run = bench.run(frame, "y", out=out, scheduler=client, export=False, **options)
    driver_seconds, training_seconds = (
        (cpu_times[1] - cpu_times[0]) / len(run.trials),
        run.trials["seconds"].mean(),
    )
    return [
        format_number(1e3 * driver_seconds),
        format_number(1e3 * training_seconds),
        f"{training_seconds / driver_seconds:.0f}",
    ]


def main() -> None:
    import_module("bench.tuners.keras_tuners")  # Exclude this one-time cost from the trials.
    loopback: dict[str, Any] = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
    }
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    )
    with cluster, Client(cluster) as client:
        rows = ([name, *measure_trial_costs(client, *case)] for name, case in CASES.items())
        print_table(
            ["Run", "Driver ms per trial", "Training ms per trial", "Workers kept busy"], rows
        )


if __name__ == "__main__":
    main()
