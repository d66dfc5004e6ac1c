"""A choice among the linear family as a learner."""

from dataclasses import dataclass

from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.models.base import FitResult, Learner
from bench.models.linear.family import LinearFamily
from bench.models.workload import Workload


@dataclass(frozen=True)
class LinearLearner(Learner):
    """Its name is `best_linear` or a key of `family.CHOICES`."""

    is_storable = True

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        return 0.0  # All folds come from one family, so they are best fitted together.

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        def fit_family() -> LinearFamily:
            folds = {
                fold_index: split.get_fold_indices(fold_index)
                for fold_index in (*split.inner_folds, FULL_TRAINING_SET)
            }
            return LinearFamily(workload, folds)

        family = workload.get_cached((split.name, "linear family"), fit_family)
        return FitResult(
            family.get_model(self.name, fold), family.seconds if fold == FULL_TRAINING_SET else 0.0
        )
