"""The options of a sweep. `--help` imports this module, so keep it light."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Any, Literal

from bench.config.option_fields import (
    Converted,
    define_option,
    make_options_dataclass,
    override_option,
)
from bench.config.settings import SpaceSpec
from bench.utils.conversion import as_list, to_builtin, to_strings
from bench.workflows.options import Options


def _to_assignments(vary: Any) -> tuple[str, ...]:
    """Return `vary` in the command line's syntax, `NAME=VALUE,VALUE`."""
    if not isinstance(vary, Mapping):
        return to_strings(vary)
    return tuple(
        f"{name}={','.join(map(format_value, to_builtin(as_list(values))))}"
        for name, values in vary.items()
    )


def format_value(value: Any) -> str:
    """Return a parameter's value as `--vary` accepts it."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else str(value)


@make_options_dataclass()
class SweepOptions(Options):
    """The options of a sweep."""

    vary: Converted[Mapping[str, Any] | str | Iterable[str] | None, tuple[str, ...]] = (
        define_option(
            (),
            "A parameter and its values, such as `depth=1,2,4`. Every combination is trained. A "
            "single value changes the base configuration.",
            python_help="It may also be a dict of lists.",
            default_text="depth, width, activation, optimizer, scaler and epochs, each in turn",
            convert=_to_assignments,
            metavar="NAME=VALUES",
        )
    )
    recipe: SpaceSpec | None = define_option(
        None,
        "The base configuration: a built-in recipe or a TOML file, such as a run's best.toml.",
        python_help="It may also be a dict.",
        default_text="two ReLU layers of 64 units, with Adam and standardized features",
        convert=to_builtin,
        metavar="NAME|FILE",
    )
    seeds: int = define_option(3, "The number of fits per combination and fold.", bounds=(1, 100))
    metric: Literal["rmse", "mae", "rmsle", "mape"] = define_option("rmse", "The error metric.")
    folds: int = override_option(
        Options, "folds", 5, help="The number of inner folds, which select the linear model."
    )
    outer_folds: int = override_option(
        Options, "outer_folds", 5, help="The number of folds that score each combination."
    )
    seed: int = override_option(
        Options, "seed", 0, help="The seed of the folds and the network weights."
    )
    # No search takes place.
    trials: int = field(default=1, init=False)
    tuner_seed: int = field(default=0, init=False)
    tuners: Any = field(default=None, init=False)
    space: SpaceSpec = field(default="default", init=False)
    models: Any = field(default=(), init=False)
