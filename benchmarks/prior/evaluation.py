"""Measure the training that `portfolio` needs to match the other tuners' final regret."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.analysis.regret import BUDGET_GRID, estimate_budget_to_match
from bench.config.space import Space
from bench.execution.local import InlineExecutor
from bench.execution.tasks import run_task
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.spaces import load_space
from bench.search.evaluator import Evaluator
from bench.search.objective import CrossValidation, Objective
from bench.search.search import Search, SearchSettings, make_params_key
from bench.search.tuner_runner import TunerRunner
from bench.storage.fits import open_memory_cache
from bench.tuners.specs import parse_tuners
from bench.tuners.trial import TrialState
from bench.utils.seeds import derive_seed
from bench.workflows.arena.fcnet import FCNET, create_fcnet_tasks
from benchmarks.prior.tables import sample_table
from benchmarks.prior.tabulation import create_workload

# The prior's samples have the seed 0.
_SAMPLE_SEED = 1
_OTHER_TUNERS = (
    "optuna-tpe",
    "optuna-hyperband",
    "optuna-hyperband(n_startup_trials=10)",
    "optuna-asha",
    "optuna-median",
)


class Comparison(NamedTuple):
    row_count: int
    trial_count: int
    seed_count: int
    other_tuners: tuple[str, ...]


COMPARISONS = {
    "arena": Comparison(600, 50, 2, _OTHER_TUNERS),
    "default": Comparison(300, 20, 1, _OTHER_TUNERS),
    FCNET: Comparison(0, 50, 10, ("optuna-tpe", "optuna-tpe(n_startup_trials=10)")),
}


class Task(NamedTuple):
    name: str
    space: Space
    objective: Objective


def iterate_tasks(space_name: str, frames: dict[str, pd.DataFrame]) -> Iterator[Task]:
    """Yield tasks that train each network once, whichever searches propose it."""
    if space_name == FCNET:
        for task in create_fcnet_tasks(split_count=1, seed=0):
            with task.open_objective(task.splits[0]) as objective:
                yield Task(task.info.name, task.space, objective)
        return
    for name, frame in frames.items():
        table = sample_table(frame, COMPARISONS[space_name].row_count, _SAMPLE_SEED)
        space, workload = (
            load_space(space_name, table.training_row_count, table),
            create_workload(table),
        )
        if not (space.prior_key and space.prior_key.excluded_table == name):
            raise RuntimeError(
                f"The sample of {name} was not recognized, so the prior includes it."
            )
        (split,) = workload.splits.values()
        with open_memory_cache() as cache:
            evaluator = Evaluator(workload, InlineExecutor(workload), cache)
            yield Task(name, space, CrossValidation(evaluator, split, NetworkLearner, space))


def run_search(task: Task, tuner: str, seed: int, trial_count: int) -> pd.DataFrame:
    """Return one row per trial of a search under the arena's rules."""
    (spec,) = parse_tuners([tuner])
    settings = SearchSettings(
        seed=derive_seed(task.name, seed), trial_count=trial_count, refunds_pruning=True
    )
    search = Search(tuner, task.space, task.objective, settings)
    run_task(search.run(TunerRunner(spec)))
    if search.tuner_error:
        raise RuntimeError(f"{tuner} failed on {task.name}: {search.tuner_error}")
    return pd.DataFrame(
        {
            "task": task.name,
            "tuner": tuner,
            "seed": seed,
            "params": make_params_key(trial.params),
            "cost": trial.charged_epochs / (trial_count * task.space.mean_fidelity),
            "overhead_seconds": trial.overhead_seconds,
            "validation": trial.inner_score,
            "test": task.objective.compute_test_score(trial.params)
            if trial.state == TrialState.COMPLETE
            else np.nan,
        }
        for trial in search.trials
    )


def load_trials(
    space_name: str, tasks: Iterable[Task], tuners: Iterable[str], cache_directory: Path
) -> pd.DataFrame:
    """Return every search's trials, and run the searches that `cache_directory` lacks."""
    comparison, parts = COMPARISONS[space_name], []
    for task in tasks:
        for tuner in tuners:
            path = cache_directory / f"trials-{space_name}-{task.name}-{tuner}.csv"
            if not path.exists():
                seeds = range(comparison.seed_count)
                searches = [run_search(task, tuner, s, comparison.trial_count) for s in seeds]
                pd.concat(searches).to_csv(path, index=False)
            parts.append(pd.read_csv(path))
    return pd.concat(parts, ignore_index=True)


def summarize_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return each tuner's results at the full budget, and the fraction that `portfolio` needs.

    As in the arena, regret is 0 at a task's best evaluated configuration and 1 at its median one.
    """
    distinct = trials.drop_duplicates(["task", "params"]).groupby("task")["validation"]
    lowest, scale = distinct.min(), distinct.median() - distinct.min()
    curves, log_test_errors = {}, {}
    for key, search in trials.groupby(["tuner", "task", "seed"]):
        costs, task = search["cost"].cumsum().to_numpy(), search["task"].iloc[0]
        regrets = ((search["validation"] - lowest[task]) / scale[task]).cummin().ffill().fillna(1)
        ended_counts = np.searchsorted(costs, BUDGET_GRID * (1 + 1e-9), "right")
        curves[key] = np.append(max(1, regrets.iloc[0]), regrets)[ended_counts]
        best_index = search["validation"][costs <= 1 + 1e-9].idxmin()
        log_test_errors[key] = np.log(search["test"][best_index])
    # The independent unit is the task, or the search where tasks are too few for an interval.
    unit_levels = [0, 1] if len(lowest) > 4 else [0, 1, 2]
    regret_curves = pd.DataFrame(curves, BUDGET_GRID).T.groupby(level=unit_levels).mean()
    test_errors = pd.Series(log_test_errors).groupby(level=0).mean()
    rows = {}
    for tuner, tuner_trials in trials.groupby("tuner"):
        final_regrets = regret_curves.loc[tuner][1.0]
        match, low, high = estimate_budget_to_match(regret_curves.loc["portfolio"], final_regrets)
        rows[tuner] = {
            "validation regret": final_regrets.mean(),
            "portfolio's budget to match": match,
            "2.5%": low,
            "97.5%": high,
            "portfolio's test error ratio": np.exp(test_errors["portfolio"] - test_errors[tuner]),
            "overhead ms": 1000 * tuner_trials["overhead_seconds"].mean(),
        }
    return pd.DataFrame(rows).T.sort_values("validation regret")
