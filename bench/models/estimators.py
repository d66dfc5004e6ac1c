"""A scikit-learn estimator as a learner."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from bench.config.settings import Metric
from bench.config.space import Params
from bench.data.encoding import FeatureArrays, to_frame
from bench.data.splitting.splits import Split
from bench.errors import InputError
from bench.io.limits import MAX_CATEGORIES, MIN_CATEGORY_COUNT
from bench.models.base import FitResult, Learner
from bench.models.linear.design import DesignMatrix
from bench.models.preprocessing import FeatureMap, TargetMap, fit_feature_map
from bench.models.workload import Workload
from bench.utils.clocks import get_cpu_time
from bench.utils.exceptions import describe_exception

_CHUNK_ROWS = 20_000
# An estimator's cost is unknown. This value makes each of its folds a task of its own.
_ASSUMED_SECONDS_PER_ROW = 1e-4


class PredictionError(InputError):
    """An estimator raised an exception, which is the cause, for the DataFrame to predict."""


class TrainingData(NamedTuple):
    inputs: Any
    """Standardized numeric features followed by one-hot categories, or a DataFrame."""
    target: np.ndarray
    weights: np.ndarray | None
    """None if all are 1."""
    numeric_count: int
    """The count of numeric features among the inputs."""
    folds: Callable[[], list[tuple[np.ndarray, np.ndarray]]]
    """The split's inner folds among these rows, for choosing a penalty."""
    seed: int
    metric: Metric
    params: Params
    report_epoch: Callable[[Any], bool] | None = None
    """If set, call it with the estimator after each epoch, and stop once it returns true."""


@dataclass(frozen=True)
class FittedEstimator:
    features: FeatureMap | None
    """None if the estimator takes a DataFrame."""
    target: TargetMap | None
    estimator: Any

    def predict(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        predicted = np.empty(len(row_indices))
        with _use_one_openmp_thread():
            for start in range(0, len(row_indices), _CHUNK_ROWS):
                inputs = _make_inputs(self.features, data, row_indices[start : start + _CHUNK_ROWS])
                outputs = np.reshape(self._predict_inputs(inputs), inputs.shape[0])
                predicted[start : start + _CHUNK_ROWS] = outputs
        return (
            self.target.inverse_transform(predicted, data, row_indices)
            if self.target
            else predicted
        )

    def _predict_inputs(self, inputs: Any) -> Any:
        try:
            return self.estimator.predict(inputs)
        except Exception as error:  # Such as for an unseen category or a missing column.
            message = f"The model cannot predict these rows: {describe_exception(error)}"
            raise PredictionError(message) from error


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    train: Callable[[TrainingData], Any]
    """Returns the fitted estimator."""
    min_category_count: int = MIN_CATEGORY_COUNT
    follows_metric: bool = True
    """Whether it gets RMSLE's logarithm, MAPE's weights and the detrended target."""
    takes_frame: bool = False

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        return _ASSUMED_SECONDS_PER_ROW * row_count

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        start, row_indices = get_cpu_time(), split.get_fold_indices(fold)[0]
        workload = workload if self.takes_frame else workload.fit_encoders(row_indices)
        data = workload.data
        features = None if self.takes_frame else self._get_feature_map(workload, split, fold)
        metric, target, target_map = workload.settings.metric, workload.target[row_indices], None
        if self.follows_metric and (metric == "rmsle" or workload.get_trend(row_indices)):
            target_map = workload.fit_metric_target_map(row_indices, "none")
            target = workload.scale_target(target_map, row_indices, np.float64)
        weights = (
            workload.compute_training_weights(row_indices)
            if self.follows_metric
            else workload.weights[row_indices]
        )
        curve: list[float] = []

        def report_epoch(estimator: Any) -> bool:
            validation = split.get_fold_indices(fold)[1]
            predicted = FittedEstimator(features, target_map, estimator).predict(data, validation)
            curve.append(workload.compute_error(validation, predicted))
            return len(curve) == self.stop_epoch

        training = TrainingData(
            _make_inputs(features, data, row_indices),
            target,
            None if (weights == 1).all() else weights,
            len(features.source_indices) if features else 0,
            lambda: _select_folds(row_indices, split),
            workload.settings.seed,
            metric,
            self._get_training_params(),
            report_epoch if self.curve_kind == "score" else None,
        )
        with _use_one_openmp_thread():
            estimator = self.train(training)
        if training.report_epoch:  # After early stopping, the error stays at its final value.
            report_epoch(estimator)
            epoch_count = self.stop_epoch or self.params["epochs"]
            curve = (curve + curve[-1:] * epoch_count)[:epoch_count]
        predictor = FittedEstimator(features, target_map, estimator)
        return FitResult(predictor, get_cpu_time() - start, validation_curve=np.array(curve))

    def _get_training_params(self) -> Params:
        return self.params

    def _get_feature_map(self, workload: Workload, split: Split, fold: int) -> FeatureMap:
        return workload.get_cached(
            (split.name, fold, "unlimited features", self.min_category_count),
            lambda: fit_feature_map(
                workload.data,
                split.get_fold_indices(fold)[0],
                "standard",
                min_category_count=self.min_category_count,
                max_categories=MAX_CATEGORIES,
                clipping="none",
            ),
        )


def _select_folds(row_indices: np.ndarray, split: Split) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = []
    for fold in split.inner_folds:
        training, validation = (
            np.flatnonzero(np.isin(row_indices, part)) for part in split.get_fold_indices(fold)
        )
        if len(training) and len(validation):
            folds.append((training, validation))
    return folds


def _make_inputs(features: FeatureMap | None, data: FeatureArrays, row_indices: np.ndarray) -> Any:
    """Return a DataFrame or a matrix, which is sparse if a column exceeds `MAX_CATEGORIES`."""
    if features is None:
        if data.source_frame is None:
            return to_frame(data, row_indices)
        return data.source_frame.iloc[row_indices].reset_index(drop=True)
    if all(
        len(np.unique(indices[indices >= 0])) <= MAX_CATEGORIES + 1
        for indices in features.one_hot_indices
    ):
        return features.transform(data, row_indices, np.float64)
    design = DesignMatrix(features, data, row_indices)
    return sparse.hstack([design.numeric, design.one_hot], format="csr")


@cache
def _get_openmp_controller() -> ThreadpoolController:
    """Return the controller. The search is slow, and must follow scikit-learn's import."""
    return ThreadpoolController().select(user_api="openmp")


def _use_one_openmp_thread() -> AbstractContextManager[Any]:
    return _get_openmp_controller().limit(limits=1)  # This limit is per thread.
