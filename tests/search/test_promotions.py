"""A promoted network continues from its earlier weights, and is charged the added epochs."""

from unittest.mock import patch

import numpy as np
import pytest

import bench
from bench.models.neural import numba_engine
from tests.support import make_quadratic_table

SPACE = {"depth": 1, "width": 8, "epochs": {"low": 2, "high": 18}, "learning_rate": 0.003}


class AlwaysPromote(bench.Tuner):
    multi_fidelity = True

    def __init__(self, space, seed):
        self.rungs = iter([2, 6, 18])

    def ask(self):
        return {"epochs": epochs} if (epochs := next(self.rungs, None)) else None

    def tell(self, params, score):
        pass


@pytest.fixture
def run_promotions(run):
    options = {"space": SPACE, "tuners": AlwaysPromote, "trials": 3, "folds": 2}
    return lambda: run(make_quadratic_table(), "y", **options)


def test_every_epoch_is_trained_and_charged_once(run_promotions):
    with patch.object(numba_engine, "start_training", wraps=numba_engine.start_training) as spy:
        result = run_promotions()
    final = result.trials[result.trials["split"] == "final"]
    assert list(final["epochs"]) == [2, 6, 18]
    assert list(final["added_epochs"]) == [2, 4, 12]
    assert final["params"].iloc[-1]["restarts"] == [2, 6]
    assert set(result.searches["epochs"]) == {18}
    jobs = [call.args[0] for call in spy.call_args_list if call.args[0].config.layers == (8,)]
    epoch_count = sum(job.config.epochs for job in jobs if job.validation_inputs is None)
    # On each of four splits, two folds and the ensemble's one fit on all the rows.
    assert epoch_count == result.analysis.results.info.epochs == 18 * 3 * 4
    assert list(result.analysis.results.loss_curves["epoch"].unique()) == list(range(1, 19))


def test_promotion_starts_from_the_earlier_weights(run_promotions):
    losses = run_promotions().analysis.results.loss_curves.groupby("epoch")["training"].mean()
    assert losses.is_monotonic_decreasing


def test_evicted_network_is_retrained_to_the_same_weights(run_promotions, monkeypatch):
    expected = run_promotions().predictions
    monkeypatch.setattr("bench.models.neural.fit_cache._MAX_BYTES", 0)
    np.testing.assert_array_equal(run_promotions().predictions, expected)
