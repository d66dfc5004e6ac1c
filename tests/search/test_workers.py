"""Simulated asynchronous workers."""

import heapq
from importlib.util import find_spec

import pytest

from bench.models.neural.spaces import load_space
from bench.tuners.registry import TUNERS
from tests.search.synthetic_objective import FINITE_DIMENSIONS, run_search

SPACE = load_space(FINITE_DIMENSIONS | {"epochs": [1, 3, 9]}, 1)
INSTALLED = [name for name, t in TUNERS.items() if not t.extra or find_spec(t.extra[1])]


@pytest.mark.parametrize("worker_count", [1, 3])
def test_clock_follows_list_scheduling(worker_count):
    search = run_search("random", worker_count=worker_count)
    free_times, expected = [0.0] * worker_count, []
    trials = sorted(search.trials, key=lambda trial: trial.number)
    for trial in trials:
        expected.append(heapq.heappop(free_times) + trial.params["width"])
        heapq.heappush(free_times, expected[-1])
    assert [trial.end_time for trial in trials] == expected
    assert [trial.end_time for trial in search.trials] == sorted(expected)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow) if n == "kt-bayesian" else n for n in INSTALLED],
)
def test_every_tuner_keeps_several_workers_busy_within_its_budget(name):
    options = {"worker_count": 4, "trial_count": 12, "refunds_pruning": True}
    search, repeated = (run_search(name, SPACE, **options) for _ in range(2))
    assert [(t.params, t.end_time) for t in search.trials] == [
        (t.params, t.end_time) for t in repeated.trials
    ]
    assert 0.7 < search.trials[-1].budget_fraction <= 1
    work = sum(t.params["width"] * t.charged_epochs / t.params["epochs"] for t in search.trials)
    assert search.trials[-1].end_time < work / 1.5
