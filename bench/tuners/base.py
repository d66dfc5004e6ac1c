"""The interface that every tuner has."""

from abc import ABC, abstractmethod
from functools import partialmethod
from typing import Any, ClassVar, Generic, Literal, TypeVar

from bench.config.space import Params, Space
from bench.tuners.trial import Trial

T = TypeVar("T")
StepUnit = Literal["epoch", "fold"]

MIN_TRIAL_COUNT = 4
"""From this budget up, models propose half of the trials and a Hyperband finishes a bracket."""
STARTUP_TRIAL_COUNT = 10
"""The number of trials that a model-based tuner draws without its model."""
INITIAL_TRIAL_COUNT = MIN_TRIAL_COUNT // 2
"""The number of startup trials that precede the model's first."""


def is_startup_trial(number: int, startup_count: int = STARTUP_TRIAL_COUNT) -> bool:
    """Return whether the trial `number`, from 0, is drawn without the tuner's model.

    These are 0, 1, 5, 7, 9 and so on. A tuner does not know its budget, so they alternate with
    the model's trials, which are then at least half of any budget from `MIN_TRIAL_COUNT` up.
    """
    is_alternate = MIN_TRIAL_COUNT < number < 2 * startup_count and number % 2 == 1
    return number < INITIAL_TRIAL_COUNT or is_alternate


class Tuner(ABC):
    """The base class of tuners, which propose configurations and learn from their scores.

    A tuner must be a pure function of its space, its seed and the scores that it is told, because
    a resumed run replays stored scores through a new instance. It does not know its budget, so a
    larger budget continues the same search. With several `workers`, `ask` is called while earlier
    trials are running, and they end in any order.

    Args:
        space: The search space.
        seed: The seed of all its random choices.

    Attributes:
        multi_fidelity: Whether it sets the space's fidelity, such as the epochs, itself. Its
            budget is then counted in that unit.
        report_by: "epoch" or "fold" to have `should_prune` called after each; by default None.
        long_call_seconds: How long a normal call may take, so that a time limit does not stop it.
    """

    multi_fidelity: ClassVar[bool] = False
    long_call_seconds: ClassVar[float] = 0
    report_by: StepUnit | None = None

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.seed = seed

    @classmethod
    def with_arguments(cls, arguments: dict[str, Any]) -> type["Tuner"]:
        """Bind keyword arguments of `__init__`.

        Args:
            arguments: The values by name.

        Returns:
            A subclass that passes them.
        """
        return type(cls.__name__, (cls,), {"__init__": partialmethod(cls.__init__, **arguments)})

    @abstractmethod
    def ask(self) -> Params | None:
        """Propose a configuration.

        Returns:
            A value for each active parameter, or None if there is nothing to try. After None, it
            is asked again whenever a running trial ends.
        """

    @abstractmethod
    def tell(self, params: Params, score: float) -> None:
        """Learn the score of a configuration.

        Args:
            params: The dict that `ask` returned.
            score: Its validation error, which is finite: a failed trial gets a penalty.
        """

    def enable_refunds(self) -> None:  # noqa: B027  (It is optional.)
        """Learn, before the first `ask`, that pruning leaves budget for further trials.

        That is so in an arena. A tuner may set `report_by` here, to prune only then.
        """

    def should_prune(self, trial: Trial) -> bool:
        """Decide whether to stop a trial that has just reported a value.

        Args:
            trial: The running trial.

        Returns:
            True to stop it. It is then charged only for the steps that it used.
        """
        return False

    def end_trial(self, trial: Trial) -> None:
        """Learn the result of a trial. By default, this calls `tell`.

        Args:
            trial: The trial, with its final state and value.
        """
        self.tell(trial.params, trial.value)


class RunningTrials(Generic[T]):
    """A library's trial object for each proposal that has not been told its score."""

    def __init__(self) -> None:
        self._entries: list[tuple[Params, T]] = []

    def add(self, params: Params, library_trial: T) -> Params:
        self._entries.append((params, library_trial))
        return params

    def get(self, params: Params) -> T:
        return self._entries[self._find(params)][1]

    def pop(self, params: Params) -> T:
        return self._entries.pop(self._find(params))[1]

    def _find(self, params: Params) -> int:
        """Equal configurations can run at once. A wrapping tuner may pass an edited copy."""

        def rank(index: int) -> tuple[bool, bool, int]:
            proposal = self._entries[index][0]
            return proposal is params, proposal == params, index

        return max(range(len(self._entries)), key=rank)
