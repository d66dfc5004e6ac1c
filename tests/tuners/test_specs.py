from functools import partial

import optuna
import pytest
from optuna.samplers import RandomSampler, TPESampler

from bench import InputError
from bench.models.neural.spaces import load_space
from bench.tuners.specs import parse_tuners

SPACE = load_space({"learning_rate": {"low": 0.001, "high": 0.1}}, 1)


def propose_learning_rates(spec):
    (tuner_spec,) = parse_tuners([spec])
    tuner, proposed = tuner_spec.load()(SPACE, 7), []
    for _ in range(8):
        tuner.tell(params := tuner.ask(), params["learning_rate"])
        proposed.append(params["learning_rate"])
    return proposed


@pytest.mark.parametrize(
    "spec",
    [
        "optuna.samplers:TPESampler(n_startup_trials=3)",
        partial(TPESampler, n_startup_trials=3),
        lambda seed: TPESampler(seed=seed, n_startup_trials=3),
        {"early": "optuna.samplers:TPESampler(n_startup_trials=3)"},
    ],
)
def test_any_sampler_searches_as_optuna_would(spec):
    study = optuna.create_study(sampler=TPESampler(seed=7, n_startup_trials=3))
    study.optimize(lambda trial: trial.suggest_float("learning_rate", 0.001, 0.1), 8)
    assert propose_learning_rates(spec) == [trial.value for trial in study.trials]


def test_builtin_tuner_takes_arguments():
    actual = propose_learning_rates("optuna-tpe(n_startup_trials=3)")
    random_rates = propose_learning_rates(RandomSampler)
    assert actual[:3] == random_rates[:3]
    assert actual[3:] != random_rates[3:]


def test_labels_and_lists():
    text = (
        "random, a = optuna-tpe(multivariate=False, n_ei_candidates=4),optuna.samplers:QMCSampler,"
    )
    tuners = parse_tuners([text, "random", {"b": RandomSampler}])
    assert [tuner.name for tuner in tuners] == ["random", "a", "QMCSampler", "b"]
    assert tuners[1].arguments == {"multivariate": False, "n_ei_candidates": 4}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("a=random,a=grid", "Two tuners are called 'a'"),
        ("random=optuna-tpe", "name of the built-in 'random'"),
        ("optuna-tpe(3)", "Python literal"),
        ("optuna-tpe(seed=open('x'))", "Python literal"),
        ("optuna-tpe(a=1", "is written as"),
        ("math:pi", "not a subclass"),
        (RandomSampler(), "not a subclass"),
    ],
)
def test_invalid_spec_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        parse_tuners([spec])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("bench.tuners.specs.find_spec", lambda name: None)
    with pytest.raises(InputError, match="`gp` extra"):
        parse_tuners(["optuna-gp"])
