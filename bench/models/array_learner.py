"""What the partners share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bench.data.splitting.splits import Split
from bench.models.base import BaggedLearner, FitResult, Predictor
from bench.models.preprocessing import FeatureMap, TargetMap, fit_feature_map
from bench.models.workload import Workload
from bench.utils.clocks import get_cpu_time
from bench.utils.seeds import derive_seed


@dataclass(frozen=True)
class Fold:
    """One fit's rows, and what was learned from them beforehand."""

    workload: Workload
    rows: np.ndarray
    features: FeatureMap
    target_map: TargetMap
    target: np.ndarray
    """Standardised, float32."""
    seed: int

    @property
    def weights(self) -> np.ndarray:
        return self.workload.compute_training_weights(self.rows)


@dataclass(frozen=True)
class ArrayLearner(BaggedLearner):
    is_storable = True

    def is_applicable(self, workload: Workload) -> bool:
        return True

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        data = workload.data
        return self._estimate_seconds(row_count, data.numeric.shape[1] + data.codes.shape[1])

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        start, rows = get_cpu_time(), split.get_fold_indices(fold)[0]
        workload = workload.fit_encoders(rows)
        features = workload.get_cached(
            (split.name, fold, "features", "standard"),
            lambda: fit_feature_map(workload.data, rows, "standard"),
        )
        target_map = workload.fit_metric_target_map(rows, "standard")
        target = workload.scale_target(target_map, rows)
        seed = derive_seed(workload.settings.seed, split.name, fold, self.fit_key)
        predictor = self._train(Fold(workload, rows, features, target_map, target, seed))
        return FitResult(predictor, get_cpu_time() - start)

    @abstractmethod
    def _estimate_seconds(self, row_count: int, column_count: int) -> float: ...

    @abstractmethod
    def _train(self, fold: Fold) -> Predictor: ...
