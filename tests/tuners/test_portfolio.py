"""The `portfolio` tuner: its starts, its prior, its surrogate and its racing."""

import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from bench.config.space import Choice, Range, Space
from bench.models.neural.spaces import load_space
from bench.tuners import portfolio, prior
from bench.tuners.gaussian_process import GaussianProcess, Inputs
from bench.tuners.portfolio import Portfolio
from bench.tuners.trial import TrialState
from bench.tuners.unit_cube import UnitCube
from bench.utils.resources import PORTFOLIO_PATH
from tests.search import synthetic_objective

TIERS = json.loads(PORTFOLIO_PATH.read_text())


def run_search(space, score, trial_count, seed=1, **arguments):
    tuner, proposals = Portfolio(space, seed, **arguments), []
    while len(proposals) < trial_count and (params := tuner.ask()):
        tuner.tell(params, score(params))
        proposals.append(params)
    return proposals


def count_distinct(proposals):
    return len({json.dumps(params) for params in proposals})


@pytest.mark.parametrize("name", TIERS)
def test_starts_are_the_learned_configurations_of_the_table_size(name):
    for tier in TIERS[name]:
        space, order = load_space(name, tier["from_rows"]), tier["orders"][""]
        proposals = run_search(space, lambda _: 1.0, len(order), starts=len(order))
        assert proposals == [tier["configurations"][index] for index in order]


@pytest.mark.parametrize("name", TIERS)
def test_prior_has_the_dimensions_of_its_space(name):
    """If this fails, rebuild the prior with `python -m benchmarks.portfolio build`."""
    anchors = prior.load_prior_data(name).anchors
    for tier in TIERS[name]:
        space = load_space(name, tier["from_rows"])
        for dimension, fractions in zip(space.searched.values(), anchors.T, strict=True):
            if isinstance(dimension, Choice):
                assert len(set(fractions)) == len(dimension.values)


def test_first_trials_cover_three_scalers_whatever_the_scores():
    for sign in (1, -1):
        proposals = run_search(load_space("default", 400), lambda p, s=sign: p["width"] ** s, 4)
        assert len({params["scaler"] for params in proposals}) >= 3


def test_foreign_space_starts_at_the_nearest_configurations_and_is_exhausted():
    entries = {"width": [2, 100, 5000], "scaler": ["none", "piecewise48"], "epochs": [1, 2, 3]}
    space = load_space(entries, 100)
    assert space.prior_key is None
    start = {"width": 70, "scaler": "piecewise4", "epochs": 90}
    (first,) = run_search(space.model_copy(update={"initial_params": (start,)}), lambda _: 1.0, 1)
    assert first == {"width": 100, "scaler": "piecewise48", "epochs": 3}
    proposals = run_search(space, lambda _: 1.0, 99)
    assert len(proposals) == count_distinct(proposals) == 3 * 2 * 3


def test_equal_choices_of_different_types_are_distinct():
    values = (1, 1.0, True, None, [1], "sqrt")
    space = Space(name="", searched={"a": Choice(values=values)}, initial_params=({"a": 1.0},))
    proposals = [repr(params["a"]) for params in run_search(space, lambda _: 1.0, 9)]
    assert proposals[0] == "1.0"
    assert sorted(proposals) == sorted(map(repr, values))


def test_surrogate_finds_the_minimum_without_a_prior():
    space = Space(name="", searched={name: Range(low=0, high=1) for name in "abcd"})

    def compute_distance(params):
        return sum(abs(value - 0.7) for value in params.values())

    guided, unguided = (run_search(space, compute_distance, 40, starts=n) for n in (None, 40))
    assert min(map(compute_distance, guided)) < 0.5 * min(map(compute_distance, unguided))


def test_scores_override_the_prior():
    space = load_space("default", 400)
    for optimizer in space.searched["optimizer"].values:
        proposals = run_search(space, lambda p, best=optimizer: 2.0 - (p["optimizer"] == best), 20)
        assert sum(params["optimizer"] == optimizer for params in proposals[10:]) >= 7


def test_prior_leaves_out_the_excluded_table_alone():
    space, data = load_space("default", 400), prior.load_prior_data("default")
    cube = UnitCube(space)

    def predict(excluded_table):
        learned = prior.Prior(data, cube, 400, excluded_table)
        inputs, log_seconds = learned.predict(cube.encode(data.anchors[:9]))
        return np.column_stack([*inputs, log_seconds])

    expected = {name: predict(name) for name in ("airfoil", "")}
    scores = np.where((data.table_names == "airfoil")[:, None], -data.scores, data.scores)
    data = data._replace(scores=scores)
    assert np.array_equal(predict("airfoil"), expected["airfoil"])
    assert not np.allclose(predict(""), expected[""])


def test_trials_in_flight_are_distinct_and_end_in_any_order():
    tuner, rng = Portfolio(load_space("arena", 400), 1), np.random.default_rng(0)
    proposals = [tuner.ask() for _ in range(12)]
    running = list(proposals)
    for _ in range(20):
        tuner.tell(running.pop(rng.integers(len(running))), rng.uniform(1, 2))
        running.append(tuner.ask())
        proposals.append(running[-1])
    assert count_distinct(proposals) == 32


def test_it_races_only_where_pruning_is_refunded():
    raced, plain = (
        synthetic_objective.run_search(
            "portfolio", step_unit="fold", trial_count=8, refunds_pruning=is_refunded
        )
        for is_refunded in (True, False)
    )
    assert [trial.state for trial in plain.trials] == [TrialState.COMPLETE] * 8
    assert len(raced.trials) > 8
    assert sum(t.charged_epochs for t in raced.trials) <= sum(
        t.charged_epochs for t in plain.trials
    )


def test_short_trials_screen_uncertain_candidates(monkeypatch):
    def compute_mean_epochs(space):
        tuner, proposals = Portfolio(space, 1), []
        tuner.enable_refunds()
        for _ in range(25):
            proposals.append(params := tuner.ask())
            tuner.tell(params, 1 + params["learning_rate"] + 1 / params["epochs"] ** 2)
        return np.mean([params["epochs"] for params in proposals])

    space = load_space("arena", 400).model_copy(update={"prior_key": None})
    screened = compute_mean_epochs(space)
    monkeypatch.setattr(portfolio, "_SCREENING_STD_RATIO", np.inf)
    assert screened < 0.8 * compute_mean_epochs(space)


def test_gaussian_process_agrees_with_scikit_learn():
    rng, length_scales = np.random.default_rng(0), np.array([0.4, 1.5])
    features, values = rng.random((20, 2)), rng.normal(size=15)

    def make_inputs(rows):
        return Inputs(rows, np.zeros(len(rows)), np.empty((len(rows), 0)))

    model = GaussianProcess(np.arange(2), length_scales, 0.7, 0.1)
    model.condition(make_inputs(features[:15]), values)
    kernel = ConstantKernel(0.7) * Matern(length_scales, nu=2.5) + WhiteKernel(0.1)
    reference = GaussianProcessRegressor(kernel + ConstantKernel(1, "fixed"), optimizer=None)
    expected = reference.fit(features[:15], values).predict(features[15:], return_std=True)
    assert np.allclose(model.predict(make_inputs(features[15:])), expected, atol=1e-3)

    gradient = model._compute_gradient(make_inputs(features[:15]), values[:, None])
    expected = approx_fprime(reference.kernel_.theta, reference.log_marginal_likelihood)
    assert gradient[[2, 0, 1, 4]] == pytest.approx(expected, rel=1e-2)
