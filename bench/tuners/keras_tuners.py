"""KerasTuner's oracles, without a Keras model and without files."""

import math
import weakref
from abc import abstractmethod
from itertools import count
from typing import Any

from bench.config.space import Choice, Params, Space
from bench.tuners.base import INITIAL_TRIAL_COUNT, RunningTrials, Tuner, is_startup_trial
from bench.tuners.rungs import REDUCTION_FACTOR, compute_first_bracket_sizes, compute_rungs
from bench.utils.keras_import import import_keras

import_keras()

import keras_tuner as kt  # noqa: E402  (It is silent only after `import_keras`.)
from keras_tuner.engine.hyperparameters import Int  # noqa: E402
from keras_tuner.src.engine.oracle import LOCKS, THREADS  # noqa: E402

# Draws of tried configurations before a space counts as exhausted. KerasTuner's 20 stop early.
_MAX_COLLISIONS = 500
_BELOW_ONE = 1 - 1e-12


class _OracleTuner(Tuner):
    """Its keyword arguments go to the oracle."""

    def __init__(self, space: Space, seed: int, **arguments: Any) -> None:
        super().__init__(space, seed)
        self._searched = {
            name: dimension
            for name, dimension in space.searched.items()
            if not (self.multi_fidelity and name == space.fidelity)
        }
        self._running = RunningTrials[Any]()
        self._tuner_ids = map(str, count())  # An oracle runs one trial per tuner ID.
        self._oracle = self._create_oracle(
            objective=kt.Objective("error", "min"),
            hyperparameters=self._declare_hyperparameters(),
            seed=seed,
            **arguments,
        )
        self._oracle.save = self._oracle._save_trial = lambda *_: None  # They write files.
        self._oracle.verbose = 0
        self._oracle._max_collisions = _MAX_COLLISIONS
        for registry in (LOCKS, THREADS):  # They would keep every oracle alive.
            weakref.finalize(self, registry.pop, self._oracle, None)

    def ask(self) -> Params | None:
        trial = self._create_trial()
        if trial.status != "RUNNING":
            return None
        return self._running.add(self.space.complete(self._decode_params(trial)), trial)

    def tell(self, params: Params, score: float) -> None:
        trial = self._running.pop(params)
        self._oracle.update_trial(trial.trial_id, {"error": score})
        trial.status = "COMPLETED"
        self._oracle.end_trial(trial)

    @abstractmethod
    def _create_oracle(self, **arguments: Any) -> Any: ...

    def _create_trial(self) -> Any:
        return self._oracle.create_trial(next(self._tuner_ids))

    def _decode_params(self, trial: Any) -> Params:
        values = trial.hyperparameters.values
        return {
            name: d.sorted_values[values[name]] if isinstance(d, Choice) else values[name]
            for name, d in self._searched.items()
            if name in values
        }

    def _declare_hyperparameters(self) -> Any:
        declared = kt.HyperParameters()
        declared.Fixed("placeholder", 0)  # An oracle stops at a configuration with no values.
        for name, dimension in self._searched.items():
            condition = self._get_condition_arguments(name)
            if isinstance(dimension, Choice):  # By index, since KerasTuner takes no lists.
                declared.Choice(name, list(range(len(dimension.values))), **condition)
            else:
                declare = declared.Int if dimension.integer else declared.Float
                sampling = "log" if dimension.log else "linear"
                declare(name, dimension.low, dimension.high, sampling=sampling, **condition)
        return declared

    def _get_condition_arguments(self, name: str) -> dict[str, Any]:
        if (condition := self.space.conditions.get(name)) is None:
            return {}
        parent, values = self._searched[condition.parent], list(condition.values)
        if isinstance(parent, Choice):
            values = [parent.sorted_values.index(value) for value in values]
        return {"parent_name": condition.parent, "parent_values": values}


class Random(_OracleTuner):
    def _create_oracle(self, **arguments: Any) -> Any:
        return kt.oracles.RandomSearchOracle(max_trials=None, **arguments)


class _BayesianOracle(kt.oracles.BayesianOptimizationOracle):
    def _vector_to_values(self, vector: Any) -> dict[str, Any]:
        """It searches [0, 1], but integers are laid out on [0, 1): 1 is past the last one."""
        clipped = [
            min(fraction, _BELOW_ONE) if isinstance(dimension, Int) else fraction
            for fraction, dimension in zip(vector, self._nonfixed_space(), strict=True)
        ]
        return super()._vector_to_values(clipped)


class Bayesian(_OracleTuner):
    long_call_seconds = 20  # Its random trials take milliseconds, and give no warning of that.

    def _create_oracle(self, **arguments: Any) -> Any:
        self._has_own_schedule = "num_initial_points" in arguments
        return _BayesianOracle(max_trials=None, **arguments)

    def _create_trial(self) -> Any:
        if not self._has_own_schedule:
            is_startup = is_startup_trial(len(self._oracle.trials))
            self._oracle.num_initial_points = math.inf if is_startup else INITIAL_TRIAL_COUNT
        return super()._create_trial()


class _HyperbandOracle(kt.oracles.HyperbandOracle):
    """Its first bracket may be smaller than KerasTuner's, so that a small budget finishes it."""

    def __init__(self, first_bracket_sizes: list[int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._first_bracket, self._first_bracket_sizes = self._brackets[0], first_bracket_sizes

    def _get_size(self, bracket_num: int, round_num: int) -> int:
        size = super()._get_size(bracket_num, round_num)
        is_first_running = self._brackets and self._brackets[0] is self._first_bracket
        if is_first_running and bracket_num == self._first_bracket["bracket_num"]:
            return min(size, self._first_bracket_sizes[round_num])
        return size


class Hyperband(_OracleTuner):
    multi_fidelity = True

    def _create_oracle(self, **arguments: Any) -> Any:
        self._rungs = compute_rungs(self.space)
        return _HyperbandOracle(
            compute_first_bracket_sizes(self.space),
            max_epochs=max(self._rungs),
            factor=REDUCTION_FACTOR,
            hyperband_iterations=None,
            **arguments,
        )

    def _create_trial(self) -> Any:
        trial = super()._create_trial()
        if trial.status == "STOPPED":  # A small space runs out before a bracket is full.
            self._oracle._tried_so_far.clear()
            trial = super()._create_trial()
        return trial

    def _decode_params(self, trial: Any) -> Params:
        epochs = self._rungs[trial.hyperparameters.values["tuner/epochs"]]
        return super()._decode_params(trial) | {str(self.space.fidelity): epochs}
