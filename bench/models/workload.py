"""What a worker needs to do any fit of a run."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from threading import Event, Lock
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from bench.config import metrics
from bench.config.settings import Settings
from bench.data.encoding import FeatureArrays, Schema, to_arrays
from bench.data.splitting.splits import Split
from bench.data.table import Table
from bench.models.encoders.fitting import EncoderFitter
from bench.models.preprocessing import TargetMap, TargetScaler, fit_target_map, infer_target_bounds
from bench.models.trend import NO_TREND, Trend, find_time_column_index, fit_trend

T = TypeVar("T")

_CELLS_PER_CHUNK = 2**18


class Workload:
    def __init__(
        self,
        data: FeatureArrays,
        target: np.ndarray,
        splits: list[Split],
        settings: Settings,
        weights: np.ndarray | None = None,
        time_column_index: int | None = None,
        groups: np.ndarray | None = None,
        order: np.ndarray | None = None,
        coordinate_pairs: tuple[tuple[int, int], ...] = (),
    ) -> None:
        """`groups` and `order` are those that the folds for cross-fitting must respect.

        `coordinate_pairs` has the indices in `data.numeric` of each latitude and its longitude.
        """
        self.coordinate_pairs = coordinate_pairs
        self.groups = np.arange(len(target)) if groups is None else groups
        self.order = order
        self.time_column_index = time_column_index
        self.data, self.target, self.settings = data, target, settings
        self.weights = np.ones(len(target)) if weights is None else weights
        self.splits = {split.name: split for split in splits}
        self.center = {split.name: float(target[split.train].mean()) for split in splits}
        self.cancelled = Event()
        self._shared: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    @classmethod
    def from_table(
        cls, table: Table, splits: list[Split], settings: Settings, schema: Schema | None = None
    ) -> Self:
        metrics.check_target(settings.metric, table.target)
        metrics.check_custom_metric(settings.metric, table.target, table.weights)
        data = to_arrays(table.features, schema or Schema.from_table(table))
        data = replace(data, source_frame=table.source_frame)
        time_column_index = find_time_column_index(table, data.schema)
        groups, get_index = table.groups, data.schema.numeric.index
        pairs = tuple(
            (get_index(column.name), get_index(column.longitude))
            for column in table.info.columns
            if column.longitude
        )
        if groups is None and (data.schema.texts or pairs):
            groups = table.find_first_duplicates()
        arguments = (data, table.target, splits, settings, table.weights)
        return cls(*arguments, time_column_index, groups, table.order, pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        splits = list(self.splits.values())
        arguments = (self.data, self.target, splits, self.settings, self.weights)
        structure = (self.time_column_index, self.groups, self.order, self.coordinate_pairs)
        return Workload, (*arguments, *structure)

    def compute_error(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        return metrics.compute_error(
            self.settings.metric, self.target[rows], predicted, self.weights[rows]
        )

    def compute_errors_by_epoch(
        self, target_map: TargetMap, rows: np.ndarray, outputs: np.ndarray
    ) -> np.ndarray:
        """Return the error on `rows` for each row of a model's (epochs, rows) `outputs`."""
        metric, weights = self.settings.metric, self.weights[rows]
        step, errors = max(1, _CELLS_PER_CHUNK // len(rows)), []
        for start in range(0, len(outputs), step):
            chunk = outputs[start : start + step].astype(float)
            predicted = target_map.inverse_transform(chunk, self.data, rows)
            errors.append(metrics.compute_errors(metric, self.target[rows], predicted, weights))
        return np.concatenate(errors)

    def compute_training_weights(self, rows: np.ndarray) -> np.ndarray:
        return metrics.compute_training_weights(
            self.settings.metric, self.target[rows], self.weights[rows]
        )

    def fit_metric_target_map(self, rows: np.ndarray, scaler: TargetScaler) -> TargetMap:
        """For RMSLE, whatever the scaler, it is of the logarithm that is scored."""
        if self.settings.metric == "rmsle":
            return self.fit_target_map(rows, "log", shift=1.0)
        return self.fit_target_map(rows, scaler)

    def fit_target_map(self, rows: np.ndarray, scaler: TargetScaler, shift: float = 0) -> TargetMap:
        """Fit `scaler` to the detrended target of `rows`, whatever the metric."""
        trend = self.get_trend(rows)
        detrended = trend.remove(self.target[rows], self.data, rows)
        return replace(fit_target_map(detrended, scaler, shift), trend=trend)

    def scale_target(
        self, target_map: TargetMap, rows: np.ndarray, dtype: DTypeLike = np.float32
    ) -> np.ndarray:
        """Return the target of `rows` as a model learns it."""
        detrended = target_map.trend.remove(self.target[rows], self.data, rows)
        return target_map.transform(detrended, dtype)

    def fit_encoders(self, rows: np.ndarray) -> Self:
        """Return the workload for training on `rows`: its `data` has their encoders.

        In that `data`, the encoded features of `rows` are cross-fitted.
        """
        if not (self.data.schema.texts or self.coordinate_pairs):
            return self
        fitter = self.get_cached(
            "encoder fitter", lambda: EncoderFitter(self.data, self.coordinate_pairs)
        )

        def fit() -> FeatureArrays:
            target = self.get_trend(rows).remove(self.target[rows], self.data, rows)
            order = None if self.order is None else self.order[rows]
            return fitter.fit(rows, target, self.weights[rows], self.groups[rows], order)

        workload = object.__new__(type(self))  # `copy` would call `__reduce__` and lose the cache.
        vars(workload).update(vars(self))
        workload.data = self.get_cached(("encoders", hashlib.sha1(rows.tobytes()).digest()), fit)
        return workload

    def get_trend(self, rows: np.ndarray) -> Trend:
        """Return the trend of these training rows, which is fitted once."""
        if (column_index := self.time_column_index) is None:
            return NO_TREND

        def fit() -> Trend:
            low, high = infer_target_bounds(self.target[rows])
            trend = fit_trend(self.data, self.target, rows, column_index)
            return replace(trend, low=low, high=high) if trend else trend

        return self.get_cached(("trend", hashlib.sha1(rows.tobytes()).digest()), fit)

    def get_cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """What many fits need, such as a fold's scaler, is made once on each worker."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._shared:
                self._shared[key] = make()
            return self._shared[key]
