"""Score a sweep's combinations and values, with paired confidence intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bench.analysis.comparison import compute_error_tolerance
from bench.analysis.statistics import CONFIDENCE, Bootstrap, Gain, merge_intervals
from bench.config.metrics import CONSTANT_BASELINE, compute_errors, compute_residuals
from bench.config.names import BEST_LINEAR
from bench.config.settings import Metric
from bench.config.space import Params
from bench.data.table import Table


@dataclass(frozen=True)
class Factor:
    """A varied parameter. Each list has one item per value."""

    name: str
    labels: list[str]
    reference_index: int
    """The index of the value that the others are compared with."""
    configuration_indices: list[list[int]]
    """Between values, the configurations at equal positions differ in this parameter only."""
    curve_indices: list[int]
    """The configuration in which the other parameters have their reference values."""


@dataclass(frozen=True)
class Design:
    """The configurations that a sweep trains."""

    base: Params
    configurations: list[Params]
    columns: dict[str, list[Any]]
    """Each parameter's effective value in each configuration."""
    factors: list[Factor]
    is_grid: bool


@dataclass(frozen=True)
class SweepScores:
    """The test predictions of a sweep. Their last axis follows `row_indices` and `folds`."""

    table: Table
    metric: Metric
    row_indices: np.ndarray
    folds: np.ndarray
    predictions: np.ndarray
    """(configurations, seeds, predictions), with NaN for a fit that diverged."""
    baseline_predictions: Mapping[str, np.ndarray]
    """They include the reference baseline and the metric's best constant."""

    def summarize_baselines(self) -> dict[str, float]:
        """Return each baseline's mean error over the folds, which is 0 for an exact fit."""
        errors = self._compute_fold_errors(np.array([*self.baseline_predictions.values()]))
        means = np.where(errors.mean(axis=1) > self._tolerance, errors.mean(axis=1), 0)
        return dict(zip(self.baseline_predictions, means.tolist(), strict=True))

    def summarize_combinations(self, design: Design) -> pd.DataFrame:
        """Return a row per configuration: its parameters, errors and `diverged` fraction."""
        errors = {
            metric: self._compute_fold_errors(self._penalized, metric).mean(axis=(1, 2))
            for metric in ("rmse", "mae", self.metric)
        }
        diverged = self._has_diverged.mean(axis=(1, 2))
        gains = self._compute_gains([[index] for index in range(len(diverged))])[1]
        return pd.DataFrame(
            design.columns | errors | {"diverged": diverged} | _to_columns("linear_gain", gains)
        )

    def summarize_values(self, factor: Factor) -> pd.DataFrame:
        """Return a row per value, with means over its configurations."""
        errors, groups = self._fit_errors, factor.configuration_indices
        gains, linear_gains = self._compute_gains(groups, factor.reference_index)
        return pd.DataFrame(
            {
                "parameter": factor.name,
                "value": factor.labels,
                "is_reference": np.arange(len(groups)) == factor.reference_index,
                self.metric: [errors[group].mean() for group in groups],
                "diverged": [self._has_diverged[group].mean() for group in groups],
                **_to_columns("gain", gains),
                "call": [gain.call for gain in gains],
                **_to_columns("linear_gain", linear_gains),
            }
        )

    @cached_property
    def _tolerance(self) -> float:
        return compute_error_tolerance(self.metric, self.table.target)

    @cached_property
    def _fold_masks(self) -> list[np.ndarray]:
        return [self.folds == fold for fold in np.unique(self.folds)]

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.table.weights
        return np.ones(len(self.folds)) if weights is None else weights[self.row_indices]

    @cached_property
    def _has_diverged(self) -> np.ndarray:
        """(configurations, seeds, folds) bool."""
        return np.isnan(self.predictions[..., [mask.argmax() for mask in self._fold_masks]])

    @cached_property
    def _penalized(self) -> np.ndarray:
        """The predictions, in which a diverged fit has those of the worst fit on its fold.

        The best constant counts as a fit, so that diverging is never better than learning nothing.
        """
        penalized = self.predictions.copy()
        fits = penalized.reshape(-1, len(self.folds))
        candidates = np.vstack([self.baseline_predictions[CONSTANT_BASELINE[self.metric]], fits])
        worst_indices = np.nanargmax(self._compute_fold_errors(candidates), axis=0)
        for mask, worst_index in zip(self._fold_masks, worst_indices, strict=True):
            np.copyto(fits, candidates[worst_index], where=np.isnan(fits) & mask)
        return penalized

    @cached_property
    def _fit_errors(self) -> np.ndarray:
        """(configurations, seeds, folds)."""
        return self._compute_fold_errors(self._penalized)

    def _compute_seed_margin(self, group: Sequence[int]) -> float:
        """Return the margin of error of a group's log mean error that is due to its seeds."""
        errors = self._fit_errors[list(group)]
        if (seed_count := errors.shape[1]) == 1 or not errors.any():
            return 0.0
        degrees_of_freedom = errors.size // seed_count * (seed_count - 1)
        standard_error = np.sqrt(errors.var(axis=1, ddof=1).mean() / errors.size) / errors.mean()
        return standard_error * special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)

    def _compute_fold_errors(self, predictions: np.ndarray, metric: Metric = "") -> np.ndarray:
        """Return the errors, with the last axis of `predictions` replaced by the folds."""
        y_true, weights = self.table.target[self.row_indices], self._weights
        errors = [
            compute_errors(metric or self.metric, y_true[m], predictions[..., m], weights[m])
            for m in self._fold_masks
        ]
        return np.stack(errors, axis=-1)

    def _compute_gains(
        self, groups: Sequence[Sequence[int]], reference_index: int = 0
    ) -> tuple[list[Gain], list[Gain]]:
        """Return the gains of groups of configurations over one of them, and over the baseline.

        Each fit is a fold of the bootstrap, so its estimate is the ratio of the mean errors. It
        resamples only rows, so the intervals are widened by the variation between seeds.
        """
        fit_count = len(groups[0]) * self.predictions.shape[1]
        y_true = self.table.target[self.row_indices]
        predictions = {str(i): self._penalized[list(group)] for i, group in enumerate(groups)}
        predictions[BEST_LINEAR] = np.tile(self.baseline_predictions[BEST_LINEAR], (fit_count, 1))
        residuals = pd.DataFrame(
            {
                name: compute_residuals(self.metric, y_true, y_pred).ravel()
                for name, y_pred in predictions.items()
            }
        )
        folds = (self.folds * fit_count + np.arange(fit_count)[:, None]).ravel()
        weights = np.tile(self._weights, fit_count)
        bootstraps = [
            Bootstrap(
                residuals, np.tile(ids, fit_count), folds, self.metric, self._tolerance, weights
            )
            for ids in self.table.get_resampling_units(self.row_indices)
        ]

        margins = {str(i): self._compute_seed_margin(group) for i, group in enumerate(groups)}

        def compare(name: str, baseline: str) -> Gain:
            gain = merge_intervals([b.compute_gain(name, baseline) for b in bootstraps])
            margin = np.hypot(margins[name], margins.get(baseline, 0))
            return gain if name == baseline else _widen_interval(gain, margin)

        gains = [compare(name, str(reference_index)) for name in margins]
        if not self.summarize_baselines()[BEST_LINEAR]:  # A gain over an exact fit is undefined.
            return gains, [Gain(np.nan, np.nan, np.nan)] * len(groups)
        return gains, [compare(name, BEST_LINEAR) for name in margins]


def _widen_interval(gain: Gain, margin: float) -> Gain:
    """Return `gain` with an independent `margin` of its log error ratio added in quadrature."""
    center, upper, lower = np.log1p(-np.array([gain.estimate, gain.low, gain.high]))
    low, high = -np.expm1(center + np.hypot([upper - center, center - lower], margin) * [1, -1])
    return Gain(gain.estimate, float(low), float(high)) if margin else gain


def _to_columns(name: str, gains: Sequence[Gain]) -> dict[str, list[float]]:
    return {
        name: [gain.estimate for gain in gains],
        f"{name}_low": [gain.low for gain in gains],
        f"{name}_high": [gain.high for gain in gains],
    }
