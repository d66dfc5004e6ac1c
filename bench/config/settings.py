"""The settings that determine a run's results. `--help` imports this module, so keep it light."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from bench.config.option_fields import define_option, make_options_dataclass

BUILTIN_METRICS = ("rmse", "mae", "rmsle", "mape")
Metric = str
"""One of `BUILTIN_METRICS`, or a `CustomMetric`."""
EngineName = Literal["numba", "keras"]
SpaceSpec = str | Path | Mapping[str, Any]
"""A built-in space's name, the path of a TOML file, or the contents of such a file."""

DEFAULT_INTERVAL_LEVEL = 0.9
"""The default coverage of a prediction interval."""
DEFAULT_TUNERS = ("portfolio", "optuna-tpe", "kt-hyperband", "random")
ARENA_TUNERS = ("optuna-tpe", "optuna-hyperband", "kt-hyperband", "optuna-cmaes", "random")
TRIAL_BOUNDS = (1, 100_000)
FOLD_BOUNDS = (2, 100)
_SEED_BOUNDS = (0, 2**32 - 1)


def parse_metric(spec: Any) -> Metric:
    """Return the metric for a name, a scikit-learn scorer or a function."""
    if isinstance(spec, str) and spec in BUILTIN_METRICS:
        return spec
    from bench.config.custom_metrics import parse_custom_metric  # It imports scikit-learn.

    return parse_custom_metric(spec, BUILTIN_METRICS)


@make_options_dataclass()
class Settings:
    """The resolved settings that are stored with a run or an arena."""

    trials: int = define_option(40, "The trial budget of each search.", bounds=TRIAL_BOUNDS)
    metric: Metric = define_option(
        "rmse",
        "The error metric to minimize: `rmse`, `mae`, `rmsle`, `mape`, the name of a scikit-learn "
        "regression scorer, or `module:name`.",
        python_help="It may also be a scorer, or a function of `y_true` and `y_pred`.",
        convert=parse_metric,
        metavar="METRIC",
    )
    folds: int = define_option(
        5, "The number of inner folds, which score the trials.", bounds=FOLD_BOUNDS
    )
    outer_folds: int = define_option(
        5, "The number of outer folds, which score the methods.", bounds=(2, 1000)
    )
    repeats: int = define_option(
        1, "The number of repetitions, each with new folds and seeds.", bounds=(1, 100)
    )
    seed: int = define_option(
        0, "The seed of the folds, the network weights and the tuners.", bounds=_SEED_BOUNDS
    )
    tuner_seed: int = define_option(
        0, "An additional seed that affects only the tuners.", bounds=_SEED_BOUNDS
    )
    engine: EngineName = define_option("numba", "The implementation that trains the networks.")

    def count_trials_within(self, budget_fraction: float) -> int:
        """Return the number of trials that this fraction of the budget allows."""
        return round(budget_fraction * self.trials)
