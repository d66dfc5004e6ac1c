"""`OptunaTuner`: any Optuna sampler and pruner as a tuner."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from bench.errors import InputError
from bench.tuners.base import StepUnit, Tuner


@dataclass(frozen=True)
class OptunaTuner:
    """An Optuna sampler and pruner, to pass in `tuners`. It searches as `Study.optimize` would.

    A list in the space is suggested as a categorical parameter, and a range as an integer or a
    float. Only active parameters are suggested.

    Args:
        sampler: A sampler's class, a `functools.partial` of one, or a function from a seed to a
            sampler. By default, `TPESampler`.
        pruner: A pruner, which each search copies; or its class, or a function that returns one.
        report_by: Whether trials report by "epoch" (steps from 1) or by "fold" (steps from 0). By
            default by epoch, except to `WilcoxonPruner` and for models without learning curves.

    Raises:
        InputError: An argument is none of these.
    """

    sampler: Callable[..., Any] | None = None
    pruner: Any = None
    report_by: StepUnit | None = None

    def __post_init__(self) -> None:
        from optuna.pruners import BasePruner
        from optuna.samplers import BaseSampler

        function = self.sampler.func if isinstance(self.sampler, partial) else self.sampler
        is_other_class = isinstance(function, type) and not issubclass(function, BaseSampler)
        if is_other_class or not (self.sampler is None or callable(self.sampler)):
            raise InputError(
                "sampler must be an Optuna sampler's class or a function from a seed to a sampler, "
                f"so that each search has its own seed, and is {self.sampler!r}.",
                "sampler",
            )
        if not (
            self.pruner is None or isinstance(self.pruner, BasePruner) or callable(self.pruner)
        ):
            raise InputError(f"pruner must be an Optuna pruner, and is {self.pruner!r}.", "pruner")
        if self.report_by not in (None, *get_args(StepUnit)):
            message = f"report_by must be 'epoch' or 'fold', not {self.report_by!r}."
            raise InputError(message, "report_by")

    @property
    def __name__(self) -> str:
        """Its default label, such as `TPESampler+MedianPruner`."""
        names = [get_default_label(self.sampler) if self.sampler else "TPESampler"]
        return "+".join([*names, get_default_label(self.pruner)] if self.pruner else names)

    def _create_tuner_class(self) -> type[Tuner]:
        from bench.tuners.optuna_tuners import CustomStudy

        pruner = self.pruner
        create_pruner = pruner if pruner is None or callable(pruner) else partial(deepcopy, pruner)
        return CustomStudy.with_arguments(
            {
                "create_sampler": self._create_sampler,
                "create_pruner": create_pruner,
                "report_by": self.report_by,
            }
        )

    def _create_sampler(self, seed: int) -> Any:
        from optuna.samplers import TPESampler

        sampler: Any = self.sampler or TPESampler
        function, keywords = (
            (sampler.func, sampler.keywords) if isinstance(sampler, partial) else (sampler, {})
        )
        if not isinstance(function, type):
            return sampler(seed)
        takes_seed = "seed" in inspect.signature(function).parameters and "seed" not in keywords
        return sampler(seed=seed) if takes_seed else sampler()


def get_default_label(source: Any) -> str:
    source = source.func if isinstance(source, partial) else source
    name = getattr(source, "__name__", type(source).__name__)
    return "sampler" if name.startswith("<") else name
