"""Optuna's samplers and pruners, through ask and tell."""

import logging
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, ClassVar

import numpy as np
import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler

from bench.config.space import Choice, Params, Range, Space
from bench.tuners.base import INITIAL_TRIAL_COUNT, RunningTrials, StepUnit, Tuner, is_startup_trial
from bench.tuners.rungs import REDUCTION_FACTOR, compute_rungs
from bench.tuners.trial import Trial, TrialState
from bench.utils.process import suppress_logger, suppress_warnings
from bench.utils.seeds import derive_seed

_PRUNED = optuna.trial.TrialState.PRUNED


class _StudyTuner(Tuner):
    """Drives a study as `Study.optimize` does. Its keyword arguments go to the sampler."""

    samples_inactive: ClassVar[bool] = False
    """Set for a sampler that models only the parameters that all trials have."""

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        super().__init__(space, seed)
        self._running = RunningTrials[optuna.Trial]()
        self._is_stopped = False
        # `HyperbandPruner` hashes the study's name, which would otherwise be random.
        with suppress_logger("optuna", logging.WARNING), suppress_warnings():
            sampler, pruner = self._create_sampler(**arguments), self._create_pruner()
            self._study = optuna.create_study(study_name=str(seed), sampler=sampler, pruner=pruner)
        # An exhaustive sampler stops its study, which raises outside `optimize`.
        self._study.stop = self._stop  # type: ignore[method-assign]

    def ask(self) -> Params | None:
        if self._is_stopped:
            return None
        trial, params = self._study.ask(), dict(self.space.fixed)
        for name, dimension in self.space.searched.items():
            is_set_by_tuner = self.multi_fidelity and name == self.space.fidelity
            if not is_set_by_tuner and (
                self.samples_inactive or self.space.is_active(name, params)
            ):
                params[name] = self._suggest(trial, name, dimension)
        return self._running.add(self.space.complete(params), trial)

    def tell(self, params: Params, score: float) -> None:
        self._study.tell(self._running.pop(params), score)

    def should_prune(self, trial: Trial) -> bool:
        study_trial = self._running.get(trial.params)
        study_trial.report(trial.intermediate_values[trial.last_step], trial.last_step)
        return study_trial.should_prune()

    def end_trial(self, trial: Trial) -> None:
        if trial.state == TrialState.PRUNED and self.report_by:
            self._study.tell(self._running.pop(trial.params), state=_PRUNED)
        else:
            super().end_trial(trial)

    @abstractmethod
    def _create_sampler(self, **arguments: Any) -> BaseSampler: ...

    def _create_pruner(self) -> BasePruner:
        return optuna.pruners.NopPruner()

    def _stop(self) -> None:
        self._is_stopped = True

    def _suggest(self, trial: optuna.Trial, name: str, dimension: Choice | Range) -> Any:
        if isinstance(dimension, Choice):
            return self._suggest_choice(trial, name, dimension)
        if dimension.integer:
            return trial.suggest_int(
                name, int(dimension.low), int(dimension.high), log=dimension.log
            )
        return trial.suggest_float(name, dimension.low, dimension.high, log=dimension.log)

    def _suggest_choice(self, trial: optuna.Trial, name: str, choice: Choice) -> Any:
        """Suggest an index, since Optuna's categories have no order."""
        if values := choice.ordinal_values:
            return values[trial.suggest_int(name, 0, len(values) - 1)]
        return choice.values[trial.suggest_categorical(name, range(len(choice.values)))]


class Random(Tuner):
    """Optuna's random sampler, without a study, whose storage would triple the cost of a trial."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        sampler: Any = optuna.samplers.RandomSampler(seed)
        self._sample = partial(sampler.sample_independent, None, None)
        self._distributions = {name: _make_distribution(d) for name, d in space.searched.items()}

    def ask(self) -> Params:
        params = dict(self.space.fixed)
        for name, dimension in self.space.searched.items():
            if self.space.is_active(name, params):
                value = self._sample(name, self._distributions[name])
                params[name] = (
                    dimension.sorted_values[value] if isinstance(dimension, Choice) else value
                )
        return self.space.complete(params)

    def tell(self, params: Params, score: float) -> None:
        pass


def _make_distribution(dimension: Choice | Range) -> optuna.distributions.BaseDistribution:
    """Return the distribution that `_StudyTuner` suggests from."""
    distributions = optuna.distributions
    if isinstance(dimension, Choice):
        if dimension.ordinal_values:
            return distributions.IntDistribution(0, len(dimension.values) - 1)
        return distributions.CategoricalDistribution(range(len(dimension.values)))
    if dimension.integer:
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


class _ModelBasedTuner(_StudyTuner):
    """Follows `is_startup_trial`, unless `n_startup_trials` asks for Optuna's own schedule."""

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        super().__init__(space, seed, **arguments)
        self._trial_numbers = count()
        self._model_sampler = self._startup_sampler = self._study.sampler
        if "n_startup_trials" not in arguments:
            # With the same seed, it would repeat the model's own random draws.
            self._startup_sampler = optuna.samplers.RandomSampler(derive_seed(seed, "startup"))

    def ask(self) -> Params | None:
        is_startup = is_startup_trial(next(self._trial_numbers))
        self._study.sampler = self._startup_sampler if is_startup else self._model_sampler
        return super().ask()


class Tpe(_ModelBasedTuner):
    def _create_sampler(self, **arguments: Any) -> BaseSampler:
        # Explicit, because the defaults change between Optuna's versions.
        multivariate = arguments.get("multivariate", True)
        defaults = {
            "n_startup_trials": INITIAL_TRIAL_COUNT,
            "multivariate": multivariate,
            "group": multivariate,
            "constant_liar": True,
        }
        return optuna.samplers.TPESampler(seed=self.seed, **defaults | arguments)


class CmaEs(_StudyTuner):
    samples_inactive = True

    def _create_sampler(self, **arguments: Any) -> BaseSampler:
        defaults: dict[str, Any] = {
            "sigma0": 0.3,  # Optuna's 1/6 seldom leaves the center within a small budget.
            "with_margin": not arguments.get("lr_adapt"),  # Without it, integers stop changing.
            "warn_independent_sampling": False,
        }
        return optuna.samplers.CmaEsSampler(seed=self.seed, **defaults | arguments)

    def _suggest_choice(self, trial: optuna.Trial, name: str, choice: Choice) -> Any:
        """Take the largest of one number per category: on one axis, the middle one is favored."""
        if values := choice.ordinal_values or (len(choice.values) == 2 and choice.values):
            return values[trial.suggest_int(name, 0, len(values) - 1)]
        logits = [trial.suggest_float(f"{name}[{i}]", 0, 1) for i in range(len(choice.values))]
        return choice.values[np.argmax(logits)]


class GaussianProcess(_ModelBasedTuner):
    samples_inactive = True
    long_call_seconds = 20  # Its first model imports PyTorch.

    def _create_sampler(self, **arguments: Any) -> BaseSampler:
        defaults: dict[str, Any] = {"n_startup_trials": INITIAL_TRIAL_COUNT}
        return optuna.samplers.GPSampler(seed=self.seed, **defaults | arguments)


class _EpochPruningTuner(Tpe):
    """TPE over trials that all start with the most epochs, and are pruned along their curves."""

    multi_fidelity = True
    report_by = "epoch"

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        low, self._max_epochs = space.get_bounds("epochs")
        self._min_epochs = low if low < self._max_epochs else max(1, low // REDUCTION_FACTOR**2)
        super().__init__(space, seed, **arguments)

    def ask(self) -> Params | None:
        if (params := super().ask()) is not None:
            params["epochs"] = self._max_epochs
        return params


class Asha(_EpochPruningTuner):
    def _create_pruner(self) -> BasePruner:
        return optuna.pruners.SuccessiveHalvingPruner(self._min_epochs, REDUCTION_FACTOR)


class Median(_EpochPruningTuner):
    def _create_pruner(self) -> BasePruner:
        return optuna.pruners.MedianPruner(n_warmup_steps=self._min_epochs)


class Hyperband(Tpe):
    """One Optuna trial spans several proposals: one for each rung that it reaches."""

    multi_fidelity = True

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        self._rungs = compute_rungs(space)
        self._pruner = optuna.pruners.HyperbandPruner(1, max(self._rungs), REDUCTION_FACTOR)
        self._resources: dict[int, int] = {}
        """By Optuna's trial number."""
        self._promoted: deque[tuple[Params, optuna.Trial]] = deque()
        super().__init__(space, seed, **arguments)

    def ask(self) -> Params | None:
        if self._promoted:
            params, trial = self._promoted.popleft()
        else:
            params = super().ask() or {}
            trial = self._running.pop(params)
            # The pruner never looks at the rungs below the first of the trial's bracket.
            frozen = self._study.get_trials(deepcopy=False)[trial.number]
            bracket = self._pruner._get_bracket_id(self._study, frozen)
            self._resources[trial.number] = REDUCTION_FACTOR**bracket
        epochs = self._rungs[self._resources[trial.number]]
        return self._running.add(params | {str(self.space.fidelity): epochs}, trial)

    def tell(self, params: Params, score: float) -> None:
        trial = self._running.pop(params)
        trial.report(score, resource := self._resources[trial.number])
        if resource == max(self._rungs):
            self._study.tell(trial, score)
        elif trial.should_prune():
            self._study.tell(trial, state=_PRUNED)
        else:
            self._resources[trial.number] *= REDUCTION_FACTOR
            self._promoted.append((params, trial))

    def _create_pruner(self) -> BasePruner:
        return self._pruner


class CustomStudy(_StudyTuner):
    """The tuner behind `OptunaTuner`. Its sampler sees the space's own values."""

    def __init__(
        self,
        space: Space,
        seed: int,
        *,
        create_sampler: Callable[[int], Any],
        create_pruner: Callable[[], Any] | None,
        report_by: StepUnit | None,
    ) -> None:
        with suppress_warnings():  # An experimental class would warn once per search.
            self._sampler, self._pruner = create_sampler(seed), create_pruner and create_pruner()
        if not isinstance(self._sampler, BaseSampler):
            raise TypeError(f"it should make an Optuna sampler, and made {self._sampler!r}")
        if self._pruner is not None:
            if not isinstance(self._pruner, BasePruner):
                raise TypeError(f"it should make an Optuna pruner, and made {self._pruner!r}")
            inner_pruner = getattr(self._pruner, "_wrapped_pruner", self._pruner)
            needs_folds = isinstance(inner_pruner, optuna.pruners.WilcoxonPruner)
            has_epochs = space.has_learning_curves and not needs_folds
            self.report_by = report_by or ("epoch" if has_epochs else "fold")
        super().__init__(space, seed)

    def _create_sampler(self, **arguments: Any) -> BaseSampler:
        return self._sampler

    def _create_pruner(self) -> BasePruner:
        return self._pruner or super()._create_pruner()

    def _suggest_choice(self, trial: optuna.Trial, name: str, choice: Choice) -> Any:
        if all(isinstance(value, str | int | float | None) for value in choice.values):
            return trial.suggest_categorical(name, choice.values)
        with suppress_warnings():  # Optuna warns that it could not store such values.
            return trial.suggest_categorical(name, choice.values)
