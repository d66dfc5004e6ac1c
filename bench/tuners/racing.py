"""Racing: stop a trial whose first folds are behind the best trial's on the same folds."""

from collections.abc import Hashable

import numpy as np

from bench.tuners.trial import Trial, TrialState

DEFAULT_TOLERANCE = 0.01


class Racing:
    """A pruning rule for trials that report by fold. Only trials of one `group` are compared."""

    def __init__(self, tolerance: float = DEFAULT_TOLERANCE) -> None:
        self._tolerance = tolerance
        self._best_scores: dict[Hashable, np.ndarray] = {}

    def should_prune(self, trial: Trial, group: Hashable = None) -> bool:
        """On pruning, set `trial.value` to the best score times the ratio on the folds so far."""
        scores, best = list(trial.intermediate_values.values()), self._best_scores.get(group)
        if best is None or len(scores) == trial.step_count:
            return False
        best_sum = best[: len(scores)].sum()
        if sum(scores) <= (1 + self._tolerance) * best_sum:
            return False
        trial.value = float(best.mean() * sum(scores) / best_sum if best_sum else np.mean(scores))
        return True

    def record(self, trial: Trial, group: Hashable = None) -> None:
        best = self._best_scores.get(group)
        if trial.state == TrialState.COMPLETE and trial.intermediate_values:
            scores = np.array(list(trial.intermediate_values.values()))
            self._best_scores[group] = scores if best is None or scores.sum() < best.sum() else best
