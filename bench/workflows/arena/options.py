"""The options of arenas and tabulations. `--help` imports this module, so keep it light."""

from dataclasses import field
from typing import Any

from bench.config.option_fields import define_option, make_options_dataclass, override_option
from bench.config.settings import ARENA_TUNERS, EngineName, SpaceSpec
from bench.workflows.options import Options, RunOptions, TunersOption

_SEED_COUNT_BOUNDS = (1, 10_000)


@make_options_dataclass()
class TaskOptions(Options):
    """The options that turn a table into a task."""

    folds: int = override_option(Options, "folds", 3)
    outer_folds: int = override_option(
        Options, "outer_folds", 5, help="The number of outer splits, which the seeds take in turn."
    )
    space: SpaceSpec = override_option(Options, "space", "arena")
    rows: int = define_option(
        1000, "The maximum row count. A larger table is subsampled.", bounds=(20, None)
    )
    # These settings are not options here.
    repeats: int = field(default=1, init=False)
    engine: EngineName = field(default="numba", init=False)


@make_options_dataclass()
class ArenaOptions(TaskOptions):
    """The options of an arena."""

    trials: int = override_option(Options, "trials", 50)
    tuners: TunersOption = override_option(
        Options, "tuners", None, default_text=", ".join(ARENA_TUNERS)
    )
    jobs: int | None = override_option(
        Options, "jobs", None, help="The number of search processes."
    )
    seeds: int = define_option(
        50, "The number of searches per tuner and table.", bounds=_SEED_COUNT_BOUNDS
    )
    slow_seeds: int | None = define_option(
        None,
        "Replaces {seeds} for the slow tuners: kt-bayesian, optuna-gp and smac.",
        bounds=_SEED_COUNT_BOUNDS,
    )
    workers: int | None = define_option(
        None,
        "Simulate this many asynchronous workers per search, on a clock from a cost model.",
        default_text="one worker, with measured times",
        bounds=(1, 1024),
    )
    strict: bool = override_option(
        RunOptions,
        "strict",
        False,
        help="End with an error if any tuner or table failed, after writing all outputs.",
    )


@make_options_dataclass()
class TabulationOptions(TaskOptions):
    """The options of `tabulate`."""

    seeds: int = define_option(
        1, "The number of outer splits on which each configuration is trained.", bounds=(1, 100)
    )
    # No search takes place.
    trials: int = field(default=1, init=False)
    tuner_seed: int = field(default=0, init=False)
    tuners: Any = field(default=None, init=False)
    models: Any = field(default=(), init=False)
