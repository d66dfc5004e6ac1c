"""The errors of one run's methods, and their gains over the reference baseline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench.analysis import custom_metric
from bench.analysis.statistics import Bootstrap, Gain, merge_intervals
from bench.config.metrics import (
    CONSTANT_BASELINE,
    METRICS_IN_TARGET_UNITS,
    compute_best_constant,
    compute_error,
    compute_r2,
    compute_residuals,
    is_custom,
)
from bench.config.names import LEAST_SQUARES
from bench.config.settings import Metric
from bench.storage.results import Results

# An error below this fraction of the target's standard deviation is rounding error.
_RELATIVE_ERROR_TOLERANCE = 1e-6


def compute_error_tolerance(metric: Metric, target: np.ndarray) -> float:
    """Return the largest error in a built-in `metric` that counts as an exact fit of `target`."""
    scale = target.std() if metric in METRICS_IN_TARGET_UNITS else 1
    return _RELATIVE_ERROR_TOLERANCE * float(scale)


@dataclass(frozen=True)
class Comparison:
    """The scores of one run's methods, each computed on first access."""

    results: Results

    @property
    def metric(self) -> Metric:
        return self.results.info.settings.metric

    @property
    def builtin_metric(self) -> Metric:
        """The run's metric, or RMSE in place of a custom one, whose code may be unavailable."""
        return "rmse" if is_custom(self.metric) else self.metric

    @property
    def method_names(self) -> list[str]:
        return [method.name for method in self.results.info.methods]

    def get_method_names(self, kind: str) -> list[str]:
        return self.results.info.get_method_names(kind)

    @property
    def reference(self) -> str:
        """The name of the baseline that gains are measured against."""
        return self.results.info.reference

    @property
    def constant_baseline(self) -> str:
        """The name of the baseline that predicts a constant."""
        name = CONSTANT_BASELINE[self.metric]
        return name if name in self.get_method_names("baseline") else "mean"

    @cached_property
    def sample_weights(self) -> pd.Series:
        """The weight of each row of `Results.predictions`."""
        weights, row_indices = self.results.table.weights, self.results.predictions["row"]
        return pd.Series(1.0 if weights is None else weights[row_indices], row_indices.index)

    @cached_property
    def fold_errors(self) -> dict[Metric, pd.DataFrame]:
        """The errors by metric, with a row per entry of `Results.splits`, a column per method."""
        folds = [fold for _, fold in self.results.predictions.groupby(["repeat", "fold"])]

        def tabulate_errors(metric: Metric) -> pd.DataFrame:
            if is_custom(metric):
                return custom_metric.get_fold_errors(self.results)
            errors = [
                [
                    compute_error(metric, *self._get_metric_inputs(fold, name))
                    for name in self.method_names
                ]
                for fold in folds
            ]
            return pd.DataFrame(errors, self.results.splits["split"], self.method_names)

        return {metric: tabulate_errors(metric) for metric in ("rmse", "mae", self.metric)}

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A table with one row per method, best first.

        `spread` is the standard deviation over the folds, and `gain` is relative to `reference`.
        """
        errors = self.fold_errors
        repeats = [repeat for _, repeat in self.results.predictions.groupby("repeat")]
        records = {}
        for method in self.results.info.methods:
            name, gain = method.name, self.compute_gain(method.name)
            r2_scores = [compute_r2(*self._get_metric_inputs(repeat, name)) for repeat in repeats]
            records[name] = {
                "kind": method.kind,
                **{str(metric): folds[name].mean() for metric, folds in errors.items()},
                "r2": np.mean(r2_scores),
                "spread": errors[self.metric][name].std(),
                "gain": self._mask_undefined_gain(gain.estimate, self.reference),
                "gain_low": self._mask_undefined_gain(gain.low, self.reference),
                "gain_high": self._mask_undefined_gain(gain.high, self.reference),
                "call": gain.call,
                "gain_over_linear": self._mask_undefined_gain(
                    self.compute_gain(name, LEAST_SQUARES).estimate, LEAST_SQUARES
                ),
                "seconds": method.seconds,
            }
        frame = pd.DataFrame.from_dict(records, orient="index").rename_axis("method")
        return frame.sort_values(self.metric, kind="stable")

    def get_error(self, method: str) -> float:
        """Return the mean error of `method` over the outer folds, in the run's metric."""
        return float(self.fold_errors[self.metric][method].mean())

    @property
    def best_method(self) -> str:
        """The name of the method with the lowest error."""
        return min(self.method_names, key=self.get_error)

    def is_exact(self, method: str) -> bool:
        """Return whether the error of `method` is at most `error_tolerance`."""
        return self.get_error(method) <= self.error_tolerance

    def compute_gain(self, method: str, baseline: str | None = None) -> Gain:
        """Return the gain of `method` over `baseline`, which defaults to `reference`."""
        baseline = baseline or self.reference
        return merge_intervals(
            [bootstrap.compute_gain(method, baseline) for bootstrap in self._bootstraps]
        )

    def compute_gain_over_constant(self, method: str) -> Gain:
        """Return the gain of `method` over a constant on the pooled test rows, as for R2."""
        # The constant is fitted on the test rows, which is conservative enough without `strict`.
        gains = [
            bootstrap.compute_gain(method, self.constant_baseline, strict=False)
            for bootstrap in self._pooled_bootstraps
        ]
        return merge_intervals(gains)

    @property
    def has_intervals(self) -> bool:
        """Whether there are enough resampling units for confidence intervals."""
        return any(bootstrap.has_intervals for bootstrap in self._bootstraps)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The outer-fold residuals on the metric's scale, with a column per method."""
        predictions = self.results.predictions
        y_true = predictions["target"].to_numpy()[:, None]
        return pd.DataFrame(
            compute_residuals(self.metric, y_true, predictions[self.method_names].to_numpy()),
            columns=self.method_names,
        )

    @cached_property
    def error_tolerance(self) -> float:
        """The largest error that counts as an exact fit."""
        if is_custom(self.metric):  # Its units are unknown, and may be squared ones.
            return _RELATIVE_ERROR_TOLERANCE**2 * self.get_error(self.constant_baseline)
        return compute_error_tolerance(self.metric, self.results.table.target)

    def _get_metric_inputs(
        self, predictions: pd.DataFrame, method: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `y_true`, `y_pred` and the weights of a subset of `Results.predictions`."""
        weights = self.sample_weights.to_numpy()[predictions.index]
        return predictions["target"].to_numpy(), predictions[method].to_numpy(), weights

    def _mask_undefined_gain(self, gain: float, baseline: str) -> float:
        """Return `gain`, or NaN if it is a fraction of a `baseline` error of zero."""
        return np.nan if self.is_exact(baseline) else gain

    @cached_property
    def _bootstraps(self) -> list[Bootstrap]:
        if is_custom(self.metric):
            return custom_metric.load_bootstraps(self.results, self.error_tolerance)
        folds = self.results.predictions.groupby(["repeat", "fold"]).ngroup().to_numpy()
        return self._make_bootstraps(self.residuals, folds)

    @cached_property
    def _pooled_bootstraps(self) -> list[Bootstrap]:
        """The bootstraps for `compute_gain_over_constant`, which treat all folds as one."""
        if is_custom(self.metric):
            constant = self.constant_baseline
            return custom_metric.load_bootstraps(self.results, self.error_tolerance, constant)
        table, y_true = self.results.table, self.results.predictions["target"]
        residuals = self.residuals
        # Under skewed noise, any robust estimate beats a training mean that an outlier has shifted,
        # so compare with the best constant for the test rows. Time-ordered and holdout rows are the
        # exception: their mean can differ from the training mean, and predicting it is a real gain.
        if table.order is None and table.holdout is None:
            weights = self.sample_weights.to_numpy()
            best_constant = np.array(compute_best_constant(self.metric, y_true.to_numpy(), weights))
            residuals = residuals.assign(
                **{self.constant_baseline: compute_residuals(self.metric, y_true, best_constant)}
            )
        return self._make_bootstraps(residuals, folds=np.zeros(len(y_true)))

    def _make_bootstraps(self, residuals: pd.DataFrame, folds: np.ndarray) -> list[Bootstrap]:
        """Return one bootstrap for each kind of resampling unit that the table has."""
        row_indices = self.results.predictions["row"].to_numpy()
        weights = self.sample_weights.to_numpy()
        return [
            Bootstrap(residuals, unit_ids, folds, self.metric, self.error_tolerance, weights)
            for unit_ids in self.results.table.get_resampling_units(row_indices)
        ]
