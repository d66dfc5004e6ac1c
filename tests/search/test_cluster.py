"""A real scheduler and worker processes, on loopback only."""

import os
import signal
import time

import pandas as pd
import pytest
from optuna.samplers import RandomSampler
from sklearn.svm import SVR

import bench
from bench.tuners.optuna_tuners import Random
from tests.support import make_quadratic_table

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            scheduler_kwargs={"dashboard": False},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_context_is_removed(client):
    """Poll the plugins, because a run does not wait for a busy worker to release its context."""
    for _ in range(1200):
        plugins = [
            client.run(lambda dask_worker: [*dask_worker.plugins]),
            client.run_on_scheduler(
                lambda dask_scheduler: [*dask_scheduler.worker_plugins, *dask_scheduler.plugins]
            ),
        ]
        if "tunebench" not in str(plugins):
            return
        time.sleep(0.05)
    pytest.fail(f"Plugins that remain on the cluster: {plugins}")


def remove_all_workers(client, timeout_seconds=60):
    client.cluster.scale(0)
    deadline = time.monotonic() + timeout_seconds
    while client.nthreads():
        assert time.monotonic() < deadline, "The workers did not exit."
        time.sleep(0.05)


@pytest.mark.slow
def test_cluster_predictions_equal_local_ones_even_if_a_worker_dies(client, run, monkeypatch):
    monkeypatch.setattr("bench.execution.dask._CHUNK_BYTES", 4000)
    pids_to_kill = []

    class WorkerKillingTuner(Random):
        tell_count = 0

        def tell(self, params, score):
            super().tell(params, score)
            WorkerKillingTuner.tell_count += 1
            if pids_to_kill and WorkerKillingTuner.tell_count == 5:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

    options = {
        "tuners": [WorkerKillingTuner, "optuna-tpe"],
        "recipes": [{}],
        "models": {"svr": SVR()},
    }
    options |= {"trials": 3, "folds": 2, "outer_folds": 2}
    local = run(make_quadratic_table(), "y", **options)
    for scheduler, kill_count in ((client.scheduler.address, 0), (client, 1)):
        WorkerKillingTuner.tell_count = 0
        pids_to_kill += list(client.run(os.getpid).values())[:kill_count]
        remote = run(make_quadratic_table(), "y", scheduler=scheduler, **options)
        assert not pids_to_kill
        pd.testing.assert_frame_equal(remote.predictions, local.predictions, check_exact=True)
        pd.testing.assert_frame_equal(
            remote.predict(make_quadratic_table()), local.predict(make_quadratic_table())
        )
    assert_context_is_removed(client)


def test_cluster_arena_equals_the_local_arena(client, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.workflows.arena.runner.write_arena", lambda *_: None)
    options = {"tuners": ["random", lambda seed: RandomSampler(seed)], "seeds": 3, "trials": 3}
    local, remote = (
        bench.arena(
            make_quadratic_table(), "y", out=tmp_path / name, **options | executor_options
        ).curves
        for name, executor_options in (("local", {"jobs": 1}), ("remote", {"scheduler": client}))
    )
    pd.testing.assert_frame_equal(remote.drop(columns="seconds"), local.drop(columns="seconds"))


def test_worker_with_another_version_is_rejected(client, run, monkeypatch):
    monkeypatch.setattr("bench.execution.dask.VERSION", "0.0.0")
    with pytest.raises(bench.InputError, match="same version"):
        run(make_quadratic_table(), "y", scheduler=client)


def test_unreachable_scheduler_error_names_its_address(run, monkeypatch, closed_port):
    monkeypatch.setattr("bench.execution.dask._CONNECT_TIMEOUT_SECONDS", 0.3)
    with pytest.raises(bench.InputError, match=str(closed_port)):
        run(make_quadratic_table(), "y", scheduler=f"tcp://127.0.0.1:{closed_port}")


def test_worker_context_is_removed_after_the_driver_is_killed(client, python):
    code = (
        "import os; from bench.execution.dask import open_dask_executor\n"
        f"with open_dask_executor('rows', {client.scheduler.address!r}): os._exit(7)"
    )
    assert python("-c", code).returncode == 7
    assert_context_is_removed(client)


@pytest.mark.filterwarnings("ignore:.*time_limit")
def test_time_limit_ends_the_wait_for_workers(client, run, monkeypatch):
    monkeypatch.setattr("bench.search.budget._WORKER_RESTART_SECONDS", 0.1)
    remove_all_workers(client)
    with pytest.raises(bench.RunError, match="has no workers"):
        run(make_quadratic_table(), "y", scheduler=client, time_limit=0.2)


def test_late_worker_with_another_version_is_rejected(client, run, monkeypatch):
    remove_all_workers(client)
    monkeypatch.setattr("bench.execution.dask.VERSION", "0.0.0")
    monkeypatch.setattr(
        "bench.workflows.nested_cv.pipeline.Pipeline._log_forecast",
        lambda *_: client.cluster.scale(1),
    )
    with pytest.raises(bench.InputError, match="same version"):
        run(make_quadratic_table(), "y", scheduler=client)
