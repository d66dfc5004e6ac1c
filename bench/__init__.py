"""A hyperparameter-search benchmark harness for tabular regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.config.version import VERSION as __version__

if TYPE_CHECKING:
    from bench.api import arena, compare, open_arena, open_run, open_suite, run, run_suite
    from bench.config.source import Source
    from bench.config.tunable import Tunable
    from bench.errors import InputError, RunError
    from bench.estimator import TunedRegressor
    from bench.tuners.base import Tuner
    from bench.tuners.optuna_spec import OptunaTuner
    from bench.tuners.trial import Trial
    from bench.workflows.arena.benchmark import Benchmark, open_benchmark
    from bench.workflows.arena.merging import merge
    from bench.workflows.arena.result import Arena
    from bench.workflows.arena.tabulation import tabulate
    from bench.workflows.failure_warnings import MethodFailedWarning
    from bench.workflows.results import Run, Suite
    from bench.workflows.sweep.runner import Sweep, sweep

__all__ = [
    "Arena",
    "Benchmark",
    "InputError",
    "MethodFailedWarning",
    "OptunaTuner",
    "Run",
    "RunError",
    "Source",
    "Suite",
    "Sweep",
    "Trial",
    "Tunable",
    "TunedRegressor",
    "Tuner",
    "__version__",
    "arena",
    "compare",
    "merge",
    "open_arena",
    "open_benchmark",
    "open_run",
    "open_suite",
    "run",
    "run_suite",
    "sweep",
    "tabulate",
]

_MODULES_BY_NAME = {
    "Arena": "workflows.arena.result",
    "Benchmark": "workflows.arena.benchmark",
    "InputError": "errors",
    "MethodFailedWarning": "workflows.failure_warnings",
    "OptunaTuner": "tuners.optuna_spec",
    "Run": "workflows.results",
    "RunError": "errors",
    "Source": "config.source",
    "Suite": "workflows.results",
    "Sweep": "workflows.sweep.runner",
    "Trial": "tuners.trial",
    "Tunable": "config.tunable",
    "TunedRegressor": "estimator",
    "Tuner": "tuners.base",
    "arena": "api",
    "compare": "api",
    "merge": "workflows.arena.merging",
    "open_arena": "api",
    "open_benchmark": "workflows.arena.benchmark",
    "open_run": "api",
    "open_suite": "api",
    "run": "api",
    "run_suite": "api",
    "sweep": "workflows.sweep.runner",
    "tabulate": "workflows.arena.tabulation",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Type checkers would accept any attribute name.

    def __getattr__(name: str) -> Any:
        """Import a public name on first use, so that `--help` imports no heavy library."""
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        return getattr(import_module(f"bench.{_MODULES_BY_NAME[name]}"), name)
