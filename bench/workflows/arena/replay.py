"""A tabulated benchmark as an arena's tasks."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from bench.config.space import Params, Space
from bench.execution.tasks import Task
from bench.models.base import FailureKind, FitFailure
from bench.search.objective import Objective
from bench.storage.fits import Evaluation
from bench.storage.tabulation import TabulatedTaskInfo, Tabulation, list_grid_values, list_values
from bench.workflows.arena.tasks import ArenaTask

# The indices of `OBJECTIVES`.
VALIDATION_ERROR, TEST_ERROR, ELAPSED_SECONDS, SIMULATED_MS, DIVERGED = range(5)
_START_EPOCH = "start_epoch"
_DIVERGENCE = FitFailure(FailureKind.DIVERGED, "training diverged")


class ReplayObjective:
    """Looks up a trial of k epochs as the first k epochs of its configuration's one fit."""

    fold_count = 1

    def __init__(self, space: Space, curves: np.ndarray, worst_score: float) -> None:
        """`curves` is (configurations, epochs, `OBJECTIVES`)."""
        self._space, self._curves, self.worst_score = space, curves, worst_score
        self._grid = list_grid_values(space)

    def get_curve(self, params: Params) -> np.ndarray:
        """Return (epochs, `OBJECTIVES`), up to the epochs of `params`."""
        index = 0
        for name, values in self._grid.items():
            index = index * len(values) + (values.index(params[name]) if name in params else 0)
        return self._curves[index, : self._space.get_fidelity(params)]

    def is_cached(self, params: Params) -> bool:
        return True

    def make_continuation(self, earlier: Params, later: Params) -> Params:
        return later | {_START_EPOCH: self._space.get_fidelity(earlier)}

    def evaluate(self, params: Params) -> Task[Evaluation]:
        yield from ()
        curve = self.get_curve(params)
        scores = tuple(curve[curve[:, DIVERGED] == 0, VALIDATION_ERROR].tolist())
        seconds = _get_duration(curve[: len(scores) + 1, ELAPSED_SECONDS], params)
        if len(scores) < len(curve):
            return Evaluation(np.nan, seconds, _DIVERGENCE, epoch_scores=scores)
        return Evaluation(scores[-1], seconds, None, scores[-1:], scores)

    def evaluate_folds(self, params: Params, count: int) -> Task[Evaluation]:
        return self.evaluate(params)

    evaluate_epochs = evaluate_folds

    def simulate_seconds(self, params: Params, fraction: float) -> float:
        return fraction * _get_duration(self.get_curve(params)[:, SIMULATED_MS], params) / 1000

    def compute_test_score(self, params: Params) -> float:
        return float(self.get_curve(params)[-1, TEST_ERROR])


class ReplayTask(ArenaTask):
    def __init__(self, description: TabulatedTaskInfo, evaluations: np.ndarray) -> None:
        """`evaluations` is (configurations, splits, epochs, `OBJECTIVES`)."""
        self._worst_scores, self._evaluations = description.worst_scores, evaluations
        self.info, self.space = description.info, description.space
        self.splits = tuple(description.worst_scores)
        self.identity = description.identity | {"tabulated_splits": len(self.splits)}

    def create_objective(self, split_name: str) -> ReplayObjective:
        curves = self._evaluations[:, self.splits.index(split_name)]
        return ReplayObjective(self.space, curves, self._worst_scores[split_name])

    def open_objective(self, split_name: str) -> AbstractContextManager[Objective]:
        return nullcontext(self.create_objective(split_name))

    def get_all_results(self, split_name: str) -> np.ndarray:
        epoch_indices = np.array(list_values(self.space, "epochs")) - 1
        curves = self._evaluations[:, self.splits.index(split_name), epoch_indices]
        results = np.concatenate(curves, dtype=float)
        results[results[:, DIVERGED] == 1, : TEST_ERROR + 1] = np.nan
        results[:, SIMULATED_MS] /= 1000
        return results[:, :DIVERGED]


def create_replay_tasks(tabulation: Tabulation) -> list[ReplayTask]:
    return [*map(ReplayTask, tabulation.info.tasks, tabulation.evaluations)]


def _get_duration(cumulative_seconds: np.ndarray, params: Params) -> float:
    """Return the time of the epochs that `params` adds to the trial that it continues."""
    earlier = cumulative_seconds[: params.get(_START_EPOCH, 0)]
    return float(cumulative_seconds[-1] - (earlier[-1] if len(earlier) else 0))
