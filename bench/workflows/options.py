"""The options of runs and inference, for the command line and the Python API.

To add an option, add a field. `--help` imports this module, so keep it light.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Any

from bench.config.option_fields import (
    Converted,
    OptionGroup,
    define_option,
    make_options_dataclass,
    override_option,
)
from bench.config.settings import (
    DEFAULT_INTERVAL_LEVEL,
    DEFAULT_TUNERS,
    TRIAL_BOUNDS,
    Settings,
    SpaceSpec,
)
from bench.config.source import OptionalPath, define_columns_option
from bench.utils.conversion import as_list, to_builtin, to_path

TunerArgument = str | Callable[..., Any] | Mapping[str, Any]
TunersOption = Converted[TunerArgument | Iterable[TunerArgument] | None, tuple[Any, ...] | None]

_UNIT_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_UNIT_PATTERN = "|".join(sorted(_UNIT_SECONDS, key=len, reverse=True))
_DURATION_TERM_PATTERN = rf"\s*(\d+(?:\.\d+)?)\s*({_UNIT_PATTERN})\s*"


def parse_duration(duration: str | float) -> float:
    """Return the seconds in `duration`: a number of seconds, or text such as `10m` or `1h30m`."""
    if isinstance(duration, float) and 0 < duration < math.inf:
        return float(duration)
    text = re.sub(r"^([\d.]+)$", r"\1s", str(duration).strip().lower())
    if re.fullmatch(f"(?:{_DURATION_TERM_PATTERN})+", text):
        terms = re.findall(_DURATION_TERM_PATTERN, text)
        if seconds := sum(float(count) * _UNIT_SECONDS[unit] for count, unit in terms):
            return seconds
    raise ValueError("it should be a duration such as 90s, 10m or 1h30m")


def _to_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(as_list(to_builtin(value)))


@make_options_dataclass()
class Options(Settings, OptionGroup):
    """The options that runs and arenas share. Those of a table are in `Source`."""

    metric: Converted[str | Callable[..., float], str] = override_option(Settings, "metric", "rmse")
    tuners: TunersOption = define_option(
        None,
        "The tuners to compare, separated by commas. Each is `NAME` or `module:name`, optionally "
        "with a label and arguments: `LABEL=NAME(argument=value)`.",
        python_help="A tuner may also be a `Tuner` subclass, an Optuna sampler class, a function "
        "from a seed to a sampler, or a dict of those by label.",
        # A default tuner that cannot search the space is skipped.
        default_text=", ".join(DEFAULT_TUNERS),
        convert=_to_tuple,
        metavar="TUNERS",
    )
    space: SpaceSpec = define_option(
        "default",
        "The search space: a built-in name or a TOML file.",
        python_help="It may also be a dict.",
        convert=to_builtin,
        metavar="NAME|FILE",
    )
    models: Converted[Any, tuple[Any, ...]] = define_option(
        (),
        "Custom models: `[LABEL=]module:name`, `catboost`, `lightgbm` or `xgboost`.",
        python_help="A model may also be a scikit-learn regressor, a KerasTuner function or "
        "`HyperModel`, a `Tunable`, or a dict of those by label.",
        convert=_to_tuple,
        metavar="MODEL",
    )
    jobs: int | None = define_option(
        None,
        "The number of training threads.",
        default_text="one per core",
        bounds=(1, 4096),
        in_reported_command=False,
    )
    scheduler: Any = define_option(
        None,
        "The address of a Dask scheduler to send the work to.",
        python_help="It may also be a `distributed.Client`.",
        metavar="ADDRESS",
        in_reported_command=False,
    )
    out: OptionalPath = define_option(
        None,
        "The output directory.",
        default_text="a directory in reports/runs, named after the data and settings",
        convert=to_path,
        metavar="DIRECTORY",
        in_reported_command=False,
    )
    progress: bool = define_option(
        False,
        "Print progress to standard error. The logger `bench` receives it at INFO either way.",
        on_command_line=False,
        in_reported_command=False,
    )


@make_options_dataclass()
class RunOptions(Options):
    """The options of a run or a suite."""

    trials: int | None = define_option(  # type: ignore[assignment]
        None,
        "The trial budget of each search. 0 skips the searches.",
        default_text="set by the space",
        bounds=(0, TRIAL_BOUNDS[1]),
    )
    folds: int | None = override_option(  # type: ignore[assignment]
        Options, "folds", None, default_text="set by the space"
    )
    recipes: Converted[SpaceSpec | Iterable[SpaceSpec] | None, tuple[Any, ...]] = define_option(
        (),
        "Fixed network configurations to score as well: built-in names or TOML files.",
        python_help="A recipe may also be a dict.",
        convert=_to_tuple,
        metavar="NAME|FILE",
    )
    networks: bool = define_option(
        True, "Search the built-in networks. Without them, the tuners search only {models}."
    )
    tutorials: bool | None = define_option(
        None,
        "Score the tutorial networks of a built-in dataset.",
        default_text="enabled, except without networks or on the slow Keras engine",
    )
    time_limit: Converted[str | float | None, float | None] = define_option(
        None,
        "Finish within this duration, with fewer trials, outer folds and rows if necessary: "
        "seconds, or text such as `90s`, `10m` or `1h30m`.",
        convert=parse_duration,
        metavar="DURATION",
        in_reported_command=False,
    )
    export: bool = define_option(True, "Write model.keras.", in_reported_command=False)
    strict: bool = define_option(
        False,
        "End with an error if any method failed, after writing all outputs.",
        in_reported_command=False,
    )


@make_options_dataclass(kw_only=False)
class InferenceOptions(OptionGroup):
    """The options that `predict` and `evaluate` share, besides those of `FileFormat`."""

    method: str | None = define_option(
        None, "The name of a method of the run.", default_text="the recommended method"
    )
    _: KW_ONLY
    level: float = define_option(
        DEFAULT_INTERVAL_LEVEL, "The fraction of rows that the prediction intervals should cover."
    )
    models: Converted[Any, tuple[Any, ...] | None] = override_option(
        Options,
        "models",
        None,
        help="The run's custom models, specified as for the run. Its directory stores no code.",
        python_help="By default, those that were passed to `run` or `open_run`.",
    )


@make_options_dataclass()
class PredictOptions(InferenceOptions):
    """The options of `predict`, besides those of `FileFormat`."""

    keep: Converted[str | int | Iterable[str | int] | None, tuple[str, ...] | None] = (
        define_columns_option("Include only these input columns in the output.", default=None)
    )
    explain: bool = define_option(False, "Add each feature's Shapley value for each prediction.")
