"""A tabulated benchmark, as the Python API returns it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config.space import Params, Range, Space
from bench.errors import InputError, make_unknown_name_error
from bench.storage.tabulation import Tabulation, read_tabulation
from bench.utils.formatting import format_count
from bench.workflows.arena.replay import (
    ELAPSED_SECONDS,
    TEST_ERROR,
    VALIDATION_ERROR,
    create_replay_tasks,
)


@dataclass(frozen=True)
class Benchmark:
    """A tabulated benchmark, as `tabulate` and `open_benchmark` return it.

    Attributes:
        directory: The output directory. Pass it to `arena` as a table to replay it.
        tabulation: The stored results. Its interface is internal.
    """

    directory: Path
    tabulation: Tabulation

    @property
    def tasks(self) -> list[str]:
        """The names of its tables."""
        return [task.info.name for task in self.tabulation.info.tasks]

    def create_objective(self, task: str | None = None, seed: int = 0) -> Callable[[Any], float]:
        """Return an objective for Optuna's `Study.optimize`, which looks up its results.

        It suggests every active parameter except the epochs, reports the validation error after
        each epoch from step 1, stops if the study's pruner says so, and returns the last error.
        The user attributes `test_error` and `elapsed_seconds` are those of the last reported epoch.

        Args:
            task: One of `tasks`. It may be omitted if there is only one.
            seed: The index of a tabulated split.

        Returns:
            A function from an Optuna trial to its validation error, to minimize.

        Raises:
            InputError: The benchmark has no such task or seed.
        """
        from optuna import TrialPruned

        if task is None and len(self.tasks) > 1:
            raise InputError(f"Specify `task`: one of {', '.join(self.tasks)}.", "task")
        if task is not None and task not in self.tasks:
            raise make_unknown_name_error("task", str(task), self.tasks)
        replay = create_replay_tasks(self.tabulation)[self.tasks.index(task) if task else 0]
        if seed not in range(len(replay.splits)):
            message = f"`seed` must be from 0 to {len(replay.splits) - 1}, not {seed!r}."
            raise InputError(message, "seed")
        objective = replay.create_objective(replay.splits[int(seed)])

        def evaluate_trial(trial: Any) -> float:
            curve = objective.get_curve(_suggest_params(trial, replay.space)).tolist()
            for epoch, values in enumerate(curve, 1):
                trial.report(values[VALIDATION_ERROR], epoch)
                if is_pruned := trial.should_prune():
                    break
            trial.set_user_attr("test_error", values[TEST_ERROR])
            trial.set_user_attr("elapsed_seconds", values[ELAPSED_SECONDS])
            if is_pruned:
                raise TrialPruned
            return values[VALIDATION_ERROR]

        return evaluate_trial

    def __repr__(self) -> str:
        return f"<Benchmark in {self.directory}: {describe_size(self.tabulation)}>"


def open_benchmark(directory: str | os.PathLike[str]) -> Benchmark:
    """Load a tabulated benchmark.

    Args:
        directory: The output directory of `tabulate`.

    Returns:
        The benchmark.

    Raises:
        InputError: `directory` contains no finished benchmark, or its files are damaged.
    """
    return Benchmark(Path(directory), read_tabulation(Path(directory)))


def describe_size(tabulation: Tabulation) -> str:
    nouns = ("table", "configuration", "seed", "epoch")
    return ", ".join(map(format_count, tabulation.evaluations.shape, nouns))


def _suggest_params(trial: Any, space: Space) -> Params:
    params = space.fixed | {"epochs": space.get_bounds("epochs")[1]}
    for name, dimension in space.searched.items():
        if name == "epochs" or not space.is_active(name, params):
            continue
        if isinstance(dimension, Range):
            params[name] = trial.suggest_int(name, dimension.low, dimension.high, log=dimension.log)
        else:
            params[name] = trial.suggest_categorical(name, dimension.values)
    return params
