"""Syne Tune itself reads and simulates a tabulated benchmark."""

import numpy as np
import pandas as pd
import pytest

import bench
from bench.storage.tabulation import OBJECTIVES
from bench.workflows.arena.tabulation import tabulate
from tests.support import make_quadratic_table

pytestmark = pytest.mark.slow

SPACE = {
    "depth": [1, 2],
    "width": [8, 32, 64],
    "optimizer": ["adam", "sgd"],
    "learning_rate": [0.003, 0.03, 30],
    "epochs": 9,
}
WORKER_COUNT = 4


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    pytest.importorskip("syne_tune")
    out = tmp_path_factory.mktemp("benchmark")
    return tabulate(make_quadratic_table(600), "y", space=SPACE, out=out, jobs=1).directory


@pytest.fixture
def blackbox(directory, tmp_path, monkeypatch):
    from syne_tune.blackbox_repository.blackbox_tabular import deserialize

    monkeypatch.setenv("SYNETUNE_FOLDER", str(tmp_path))
    return deserialize(directory)["table"]


def simulate(blackbox, scheduler, trial_count, sleep_time):
    """Return every result that Syne Tune's simulator reports, without its default delays."""
    from syne_tune import StoppingCriterion, Tuner
    from syne_tune.backend.simulator_backend.simulator_backend import SimulatorConfig
    from syne_tune.backend.simulator_backend.simulator_callback import SimulatorCallback
    from syne_tune.blackbox_repository import UserBlackboxBackend

    backend = UserBlackboxBackend(
        blackbox,
        "simulated_ms",
        simulator_config=SimulatorConfig(0, 0, 0, 0, 0),
        tuner_sleep_time=sleep_time,
    )
    callback = SimulatorCallback()
    Tuner(
        backend,
        scheduler,
        StoppingCriterion(max_num_trials_finished=trial_count),
        WORKER_COUNT,
        sleep_time=0,
        callbacks=[callback],
        save_tuner=False,
    ).run()
    return pd.DataFrame(callback.results)


def test_syne_tune_runs_asha_on_the_export(blackbox):
    from syne_tune.optimizer.baselines import ASHA

    scheduler = ASHA(blackbox.configuration_space, "validation_error", "epoch", 9, random_seed=0)
    results = simulate(blackbox, scheduler, 30, sleep_time=0.02)
    epochs = results.groupby("trial_id")["epoch"].max()
    assert (epochs.min(), epochs.max()) == (1, 9)
    best_errors = blackbox.objectives_evaluations[:, 0, -1, 0]
    assert results["validation_error"].min() <= np.quantile(best_errors, 0.25)


def test_simulated_clock_agrees_with_syne_tune(blackbox, directory, tmp_path):
    from syne_tune.optimizer.baselines import RandomSearch

    options = {"tuners": "grid", "seeds": 1, "trials": 20, "workers": WORKER_COUNT}
    trials = bench.arena(directory, out=tmp_path / "arena", **options).trials.sort_values("number")
    # Syne Tune adds its own CPU seconds to the clock, which this scale makes negligible.
    scale = 1000
    blackbox.objectives_evaluations[..., OBJECTIVES.index("simulated_ms")] *= scale
    configurations = [
        {name: p[name] for name in blackbox.configuration_space} for p in trials["params"]
    ]
    scheduler = RandomSearch(
        blackbox.configuration_space, ["validation_error"], points_to_evaluate=configurations
    )
    results = simulate(blackbox, scheduler, 32, sleep_time=2)
    end_times = results.groupby("trial_id")["st_tuner_time"].max()[:20] / scale / 1000
    np.testing.assert_allclose(end_times, trials["end_time"], rtol=0.01)
