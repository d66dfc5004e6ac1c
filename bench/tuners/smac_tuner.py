"""SMAC's random forest, through ask and tell."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ConfigSpace as cs
from smac import HyperparameterOptimizationFacade as Facade
from smac import Scenario
from smac.main.exceptions import ConfigurationSpaceExhaustedException
from smac.model.random_forest import RandomForest
from smac.random_design import AbstractRandomDesign
from smac.runhistory import TrialValue

from bench.config.space import Choice, Params, Space
from bench.tuners.base import INITIAL_TRIAL_COUNT, RunningTrials, Tuner, is_startup_trial
from bench.utils.process import suppress_logger, suppress_warnings

# A tuner must not know its budget, so that a larger one continues the same search.
_UNLIMITED_TRIALS = 10**6


class _StartupDesign(AbstractRandomDesign):
    """Interleaves random configurations by `is_startup_trial`, where SMAC would do so by chance."""

    trial_number = -1

    def check(self, iteration: int) -> bool:
        return is_startup_trial(self.trial_number)


class Smac(Tuner):
    """Its keyword arguments go to SMAC's `get_config_selector`."""

    long_call_seconds = 20

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        super().__init__(space, seed)
        self._running = RunningTrials[Any]()
        self._directory = TemporaryDirectory()  # SMAC always writes its scenario.
        self._startup_design = _StartupDesign()
        scenario = Scenario(
            self._declare_space(),
            output_directory=Path(self._directory.name),
            deterministic=True,
            n_trials=_UNLIMITED_TRIALS,
            seed=seed,
        )
        with suppress_logger("smac", logging.ERROR), suppress_warnings():
            self._facade = Facade(
                scenario,
                lambda config, seed: 0.0,
                model=_create_forest(scenario),
                initial_design=Facade.get_initial_design(scenario, n_configs=INITIAL_TRIAL_COUNT),
                random_design=self._startup_design,
                acquisition_maximizer=_create_maximizer(scenario),
                # By default it takes eight points from each forest, which wastes a small budget.
                config_selector=Facade.get_config_selector(
                    scenario, **{"retrain_after": 1} | arguments
                ),
                logging_level=False,
            )

    def ask(self) -> Params | None:
        self._startup_design.trial_number += 1
        with suppress_logger("smac", logging.ERROR), suppress_warnings():
            try:
                trial = self._facade.ask()
            except (StopIteration, ConfigurationSpaceExhaustedException):
                return None
        sampled, params = dict(trial.config), {}
        for name, dimension in self.space.searched.items():
            if name in sampled:
                value = sampled[name]
                params[name] = (
                    dimension.sorted_values[value] if isinstance(dimension, Choice) else value
                )
        return self._running.add(self.space.complete(params), trial)

    def tell(self, params: Params, score: float) -> None:
        with suppress_logger("smac", logging.ERROR):
            self._facade.tell(self._running.pop(params), TrialValue(cost=score), save=False)

    def _declare_space(self) -> cs.ConfigurationSpace:
        declared = cs.ConfigurationSpace(seed=self.seed)
        declared.add(cs.Constant("placeholder", 0))
        for name, dimension in self.space.searched.items():
            if isinstance(dimension, Choice):  # By index, since it takes no lists.
                indices = list(range(len(dimension.values)))
                declared.add(cs.Categorical(name, indices, ordered=bool(dimension.ordinal_values)))
            else:
                declare: Any = cs.Integer if dimension.integer else cs.Float
                declared.add(declare(name, (dimension.low, dimension.high), log=dimension.log))
        for name, condition in self.space.conditions.items():
            if name in self.space.searched:
                parent, values = self.space.searched[condition.parent], list(condition.values)
                if isinstance(parent, Choice):
                    values = [parent.sorted_values.index(value) for value in values]
                declared.add(cs.InCondition(declared[name], declared[condition.parent], values))
        return declared


def _create_forest(scenario: Scenario) -> RandomForest:
    """Return the facade's default model, without a thread pool or a million leaves per tree."""
    return RandomForest(
        scenario.configspace,
        log_y=True,
        ratio_features=1.0,
        min_samples_split=2,
        min_samples_leaf=1,
        max_leaf_nodes=4096,
        n_jobs=1,
        seed=scenario.seed,
    )


def _create_maximizer(scenario: Scenario) -> Any:
    """Return the facade's default, with its start points sorted.

    SMAC lists them from a set, whose order depends on the process's hash seed.
    """
    maximizer: Any = Facade.get_acquisition_maximizer(scenario)
    get_points = maximizer._local_search._get_init_points_from_previous_configs
    maximizer._local_search._get_init_points_from_previous_configs = lambda *args: sorted(
        get_points(*args), key=lambda config: config.get_array().tobytes()
    )
    return maximizer
