"""Convert a run's search space and trials to Optuna objects."""

import logging
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from bench.config.space import Choice, Params, Space
from bench.utils.conversion import to_builtin
from bench.utils.process import suppress_logger


def create_study(**kwargs: Any) -> optuna.Study:
    """Call `optuna.create_study` without the message that it logs for every study."""
    with suppress_logger("optuna", logging.WARNING):
        return optuna.create_study(**kwargs)


def build_distributions(space: Space, trials: pd.DataFrame) -> dict[str, BaseDistribution]:
    """Return an Optuna distribution per searched parameter, which contains every trial's value."""
    by_name: dict[str, BaseDistribution] = {}
    for name, dimension in space.searched.items():
        if isinstance(dimension, Choice):
            # Hyperband's rungs may lie between the listed epochs.
            rungs = sorted(set(trials["epochs"].tolist())) if name == space.fidelity else []
            choices = dict.fromkeys([*map(_to_scalar, dimension.values), *rungs])
            by_name[name] = CategoricalDistribution(list(choices))
        elif dimension.integer:
            by_name[name] = IntDistribution(*space.get_bounds(name), log=dimension.log)
        else:  # A `Range` tolerates rounding errors at its bounds, and Optuna does not.
            low = dimension.low - 1e-8 * abs(dimension.low)
            high = dimension.high + 1e-8 * abs(dimension.high)
            by_name[name] = FloatDistribution(low, high, log=dimension.log)
    return by_name


def create_frozen_trial(
    params: Params,
    score: float | None,
    search_space: dict[str, BaseDistribution],
    **attributes: Any,
) -> FrozenTrial:
    """Return a complete Optuna trial, or a failed one if `score` is None.

    `attributes` go to `optuna.trial.create_trial`, and may override the state.
    """
    attributes.setdefault("state", TrialState.FAIL if score is None else TrialState.COMPLETE)
    return optuna.trial.create_trial(
        value=score,
        params={name: _to_scalar(params[name]) for name in search_space if name in params},
        distributions={name: search_space[name] for name in search_space if name in params},
        **attributes,
    )


def _to_scalar(value: Any) -> Any:
    return str(to_builtin(value)) if isinstance(value, list | tuple | dict) else value
