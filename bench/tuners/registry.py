"""The built-in tuners by name."""

from collections.abc import Callable
from typing import NamedTuple

from bench.config.space import Range, Space


def _accept_any_space(space: Space) -> str:
    return ""


def _require_fidelity_range(space: Space) -> str:
    if space.fidelity is None:
        return "it allocates epochs, and the space has none"
    low, high = space.get_bounds(space.fidelity)
    if low == high:
        return f"it sets the {space.fidelity} itself, and the space fixes them at {low}"
    return ""


def _require_learning_curves(space: Space) -> str:
    return "" if space.has_learning_curves else "it prunes by epoch, and this model reports none"


def _require_finite_space(space: Space) -> str:
    ranges = [n for n, d in space.searched.items() if isinstance(d, Range) and not d.integer]
    return f"{ranges[0]} is a continuous range; list its values instead" if ranges else ""


class BuiltinTuner(NamedTuple):
    location: str
    """Its class, as `module:name` within this package."""
    description: str
    get_incompatibility_reason: Callable[[Space], str] = _accept_any_space
    """Returns why it cannot search a space, or an empty string."""
    is_slow: bool = False
    """Whether a suggestion takes far longer than training a small network."""
    extra: tuple[str, str] | None = None
    """The optional extra that it needs, and a module that the extra installs."""


TUNERS = {
    "portfolio": BuiltinTuner(
        "portfolio:Portfolio", "A Gaussian process with a prior learned on other tables"
    ),
    "random": BuiltinTuner("optuna_tuners:Random", "Random search, by Optuna's sampler"),
    "grid": BuiltinTuner(
        "grid:Grid",
        "Every configuration of a finite space, in scattered order",
        _require_finite_space,
    ),
    "optuna-tpe": BuiltinTuner("optuna_tuners:Tpe", "Optuna's tree-structured Parzen estimator"),
    "optuna-hyperband": BuiltinTuner(
        "optuna_tuners:Hyperband", "Optuna's Hyperband pruner over TPE", _require_fidelity_range
    ),
    "optuna-asha": BuiltinTuner(
        "optuna_tuners:Asha",
        "Optuna's asynchronous successive halving over TPE, by epoch",
        _require_learning_curves,
    ),
    "optuna-median": BuiltinTuner(
        "optuna_tuners:Median",
        "Optuna's median pruner over TPE, by epoch",
        _require_learning_curves,
    ),
    "optuna-cmaes": BuiltinTuner("optuna_tuners:CmaEs", "Optuna's CMA-ES, an evolution strategy"),
    "optuna-gp": BuiltinTuner(
        "optuna_tuners:GaussianProcess",
        "Optuna's Gaussian process; needs the `gp` extra",
        is_slow=True,
        extra=("gp", "torch"),
    ),
    "kt-random": BuiltinTuner("keras_tuners:Random", "KerasTuner's random search"),
    "kt-bayesian": BuiltinTuner(
        "keras_tuners:Bayesian",
        "KerasTuner's Gaussian process; seconds per suggestion",
        is_slow=True,
    ),
    "kt-hyperband": BuiltinTuner(
        "keras_tuners:Hyperband", "KerasTuner's Hyperband", _require_fidelity_range
    ),
    "smac": BuiltinTuner(
        "smac_tuner:Smac",
        "SMAC's random forest; needs the `smac` extra",
        is_slow=True,
        extra=("smac", "smac"),
    ),
}
