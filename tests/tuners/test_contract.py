"""The contract of every tuner, and the pitfalls of the libraries behind them."""

import math
import tomllib
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

from bench import InputError
from bench.config.space import Choice, Condition, Space
from bench.config.space_files import read_descriptions
from bench.execution.tasks import run_task
from bench.models.neural.spaces import load_space
from bench.models.neural.spec import NetworkSpec
from bench.search.search import Search, SearchSettings
from bench.search.tuner_runner import TunerRunner
from bench.tuners.registry import TUNERS
from bench.tuners.specs import TunerSpec, parse_tuners
from bench.utils.resources import SEARCH_SPACES_DIRECTORY
from tests.search.synthetic_objective import SyntheticObjective

SPACE = load_space(
    {
        "depth": {"low": 0, "high": 2},
        "width": [8, 16, 32],
        "activation": ["relu", "tanh"],
        "optimizer": ["adam", "sgd"],
        "momentum": [0.5, 0.9],
        "learning_rate": [0.001, 0.01, 0.1],
        "epochs": {"low": 10, "high": 90, "log": True},
        "loss": "huber",
    },
    row_count=1,
)
HYPERBANDS = ["optuna-hyperband", "kt-hyperband"]
EPOCH_PRUNERS = ["optuna-asha", "optuna-median"]
MODEL_BASED = ["portfolio", "optuna-tpe", "optuna-gp", "smac"]
INSTALLED = [name for name, t in TUNERS.items() if not t.extra or find_spec(t.extra[1])]
parametrize_tuners = pytest.mark.parametrize("name", INSTALLED)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def _limit_optimizer_iterations(monkeypatch):
    """KerasTuner's Gaussian process runs 50 local optimizations for each suggestion."""
    monkeypatch.setattr(optimize, "minimize", partial(optimize.minimize, options={"maxiter": 2}))


def load_tuner_class(name):
    return parse_tuners([name])[0].load()


def check_tuner(name, space):
    TunerSpec(name, name).check_space(space)


def find_best_score(name, seed, trials):
    """Return the lowest squared distance from learning_rate=0.003 and dropout=0.2."""

    def compute_distance(params):
        return (
            math.log10(params["learning_rate"] / 0.003) ** 2 + 25 * (params["dropout"] - 0.2) ** 2
        )

    ranges = {
        "learning_rate": {"low": 1e-5, "high": 1.0, "log": True},
        "dropout": {"low": 0.0, "high": 0.9},
    }
    return min(
        map(
            compute_distance,
            run_search(name, trials, load_space(ranges, 1), seed, compute_distance),
        )
    )


def score_learning_rate(params):
    return params.get("learning_rate", 0) + 1 / params["epochs"]


def run_search(name, trials, space=SPACE, seed=1, score=score_learning_rate):
    tuner, proposals = load_tuner_class(name)(space, seed), []
    while len(proposals) < trials and (params := tuner.ask()) is not None:
        proposals.append(space.validate_params(params, any_fidelity=tuner.multi_fidelity))
        tuner.tell(params, score(params))
    return proposals


def get_trial_count(name):
    return 4 if TUNERS[name].is_slow else 40


@parametrize_tuners
def test_fixed_and_conditional_parameters(name):
    proposals = run_search(name, get_trial_count(name))
    assert len(proposals) == get_trial_count(name)
    is_exploring = name != "portfolio" and not TUNERS[name].is_slow
    assert not is_exploring or {params["depth"] > 0 for params in proposals} == {True, False}
    for params in proposals:
        assert params["loss"] == "huber"
        assert ("width" in params) == ("activation" in params) == (params["depth"] > 0)
        assert ("momentum" in params) == (params["optimizer"] == "sgd")


@parametrize_tuners
def test_replay_is_exact_and_seeds_matter(name):
    proposals = run_search(name, get_trial_count(name))
    assert run_search(name, get_trial_count(name)) == proposals
    assert run_search(name, 4, seed=12345) != proposals[:4]


@parametrize_tuners
def test_consecutive_diverged_trials_do_not_end_the_search(name):
    assert len(
        run_search(name, get_trial_count(name), score=lambda params: 2.0)
    ) == get_trial_count(name)


@parametrize_tuners
def test_a_space_smaller_than_the_budget_is_covered(name):
    space = load_space({"layers": [[], [4], [4, 2]], "epochs": [3, 9]}, row_count=1)
    proposals = run_search(name, 12 if TUNERS[name].is_slow else 40, space)
    assert {NetworkSpec.from_params(params).layers for params in proposals} == {(), (4,), (4, 2)}
    assert {params["epochs"] for params in proposals} == ({9} if name in EPOCH_PRUNERS else {3, 9})


@pytest.mark.parametrize("name", [name for name in INSTALLED if name not in HYPERBANDS])
def test_a_space_of_one_point(name):
    assert run_search(name, 2, load_space({"epochs": 3}, row_count=1))[0] == {"epochs": 3}


@parametrize_tuners
def test_tuners_are_silent_and_write_no_files(name, tmp_path, monkeypatch, capfd):
    load_tuner_class(name)
    capfd.readouterr()
    monkeypatch.chdir(tmp_path)
    run_search(name, 3)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["grid", "kt-random"])
def test_a_small_space_is_exhausted_without_repeats(name):
    space = load_space({"depth": [0, 1, 2], "width": [1, 2, 3, 4, 5], "epochs": [1, 2, 3, 4]}, 1)
    configs = [NetworkSpec.from_params(params) for params in run_search(name, 100, space)]
    assert len(configs) == len(set(configs)) == (1 + 2 * 5) * 4


@pytest.mark.parametrize("name", HYPERBANDS)
def test_hyperband_starts_at_the_lowest_epochs_and_promotes_the_better(name):
    proposals = run_search(name, 120)  # More than one pass over the brackets.
    assert len(proposals) == 120
    assert {params["epochs"] for params in proposals} == {10, 30, 90}
    starts = [params | {"epochs": 30} for params in proposals if params["epochs"] == 10]
    promoted = [params["learning_rate"] for params in starts if params in proposals]
    assert np.mean(promoted) < np.mean([params["learning_rate"] for params in starts])


@pytest.mark.parametrize("name", HYPERBANDS)
def test_hyperband_rejects_fixed_epochs(name):
    with pytest.raises(InputError, match="fixes them at 7"):
        check_tuner(name, load_space({"epochs": 7}, row_count=1))


def list_builtin_spaces():
    for name in read_descriptions(SEARCH_SPACES_DIRECTORY):
        tiers = tomllib.loads((SEARCH_SPACES_DIRECTORY / f"{name}.toml").read_text()).get(
            "larger", []
        )
        for rows in (1, *(tier["from_rows"] for tier in tiers)):
            yield pytest.param(load_space(name, rows), id=f"{name}-{rows}")


@parametrize_tuners
@pytest.mark.parametrize("space", list(list_builtin_spaces()))
def test_every_tuner_stays_within_every_builtin_space(name, space):
    if name == "grid" and not space.is_finite:
        with pytest.raises(InputError, match="continuous range"):
            check_tuner(name, space)
    else:
        check_tuner(name, space)
        trials = 2 if TUNERS[name].is_slow else 8
        assert len(run_search(name, trials, space)) == trials


@pytest.mark.parametrize("name", HYPERBANDS)
@pytest.mark.parametrize("space", list(list_builtin_spaces()))
def test_hyperband_finishes_a_bracket_within_four_trials(name, space):
    objective, defaults = SyntheticObjective(), {"width": 8, "depth": 1, "activation": "relu"}
    objective.simulate_seconds = lambda params, fraction: fraction
    objective.evaluate = lambda params: SyntheticObjective().evaluate(defaults | params)
    objective.make_continuation = lambda earlier, later: later
    search = Search(name, space, objective, SearchSettings(seed=1, trial_count=4))
    run_task(search.run(TunerRunner(TunerSpec(name, name))))
    assert max(trial.params["epochs"] for trial in search.trials) == space.get_bounds("epochs")[1]


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize(
    "space",
    [
        *list_builtin_spaces(),
        load_space({"depth": {"low": 1, "high": 3, "log": True}, "width": 8}, 1),
    ],
)
def test_gaussian_process_may_choose_the_bounds(space, end, monkeypatch):
    """It often does, after seconds of optimization, which this test skips."""
    tuner = load_tuner_class("kt-bayesian")(space, 1, num_initial_points=1)
    tuner.tell(tuner.ask(), 1.0)
    monkeypatch.setattr(
        "scipy.optimize.minimize",
        lambda function, x0, **_: SimpleNamespace(x=np.full_like(x0, end), fun=0.0),
    )
    monkeypatch.setattr(tuner._oracle.gpr, "fit", lambda x, y: None)
    params = space.validate_params(tuner.ask())
    for name in {"depth", "width", "epochs", "learning_rate"} & params.keys():
        if name in space.searched:
            assert params[name] == pytest.approx(space.get_bounds(name)[end])


def test_grid_rejects_a_continuous_range():
    with pytest.raises(InputError, match="learning_rate is a continuous range"):
        check_tuner("grid", load_space("default", row_count=1))


@pytest.mark.parametrize("name", [name for name in MODEL_BASED if name in INSTALLED])
def test_scores_decide_half_of_the_trials_at_every_budget(name):
    trial_count = 6 if TUNERS[name].is_slow else 22
    space = load_space("default", 400)
    ascending, descending = (
        run_search(name, trial_count, space, score=lambda p, e=e: score_learning_rate(p) ** e)
        for e in (1, -1)
    )
    counts = np.cumsum(
        [first != second for first, second in zip(ascending, descending, strict=True)]
    )
    assert all(counts[budget - 1] >= budget / 2 for budget in range(4, trial_count + 1))


def test_keras_tuner_fits_its_model_for_half_of_the_trials_at_every_budget(monkeypatch):
    """On a few trials its Gaussian process is often flat, so that scores change no proposal."""
    tuner, fits = load_tuner_class("kt-bayesian")(SPACE, 1), []
    monkeypatch.setattr(tuner._oracle.gpr, "fit", lambda x, y: fits.append(len(y)))
    monkeypatch.setattr(optimize, "minimize", lambda _, x0, **__: SimpleNamespace(x=x0, fun=0.0))
    for budget in range(1, 23):
        tuner.tell(tuner.ask(), 1.0)
        assert budget < 4 or len(fits) >= budget / 2


def test_explicit_startup_count_restores_the_schedule_of_optuna():
    name, scores = "optuna-tpe(n_startup_trials=7)", (score_learning_rate, lambda p: -p["epochs"])
    first, second = (run_search(name, 8, score=score) for score in scores)
    assert first[:7] == second[:7]
    assert first[7] != second[7]


@pytest.mark.parametrize(
    ("name", "seeds", "trials"),
    [
        ("optuna-tpe", 10, 40),
        ("optuna-cmaes", 10, 60),
        pytest.param("kt-bayesian", 3, 15, marks=pytest.mark.slow),
    ],
)
def test_scores_guide_the_search(name, seeds, trials):
    guided, unguided = (
        [find_best_score(n, 1000 * s + 1, trials) for s in range(seeds)] for n in (name, "random")
    )
    assert np.median(guided) < np.median(unguided) / 2


@pytest.mark.parametrize("name", [n for n in INSTALLED if n not in HYPERBANDS + EPOCH_PRUNERS])
def test_space_without_network_parameters_is_supported(name):
    space = Space(
        name="",
        searched={"kernel": Choice(values=("rbf", "poly")), "degree": Choice(values=(2, 3))},
        conditions={"degree": Condition(parent="kernel", values=("poly",))},
    )
    proposals = run_search(name, 10, space, score=len)
    assert {tuple(params) for params in proposals} == {("kernel",), ("kernel", "degree")}
    assert all(("degree" in params) == (params["kernel"] == "poly") for params in proposals)


def test_listed_numbers_are_searched_as_a_range_of_their_indices():
    listed, ranged = (
        run_search(
            "optuna-tpe", 20, load_space({"width": width}, 1), score=lambda p: abs(p["width"] - 7)
        )
        for width in (np.random.default_rng(0).permutation(30) + 1, {"low": 1, "high": 30})
    )
    assert listed == ranged
