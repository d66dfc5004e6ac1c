"""Fit a family of linear models, and select or average them by cross-validation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bench.config.metrics import compute_losses
from bench.config.names import BEST_LINEAR
from bench.data.encoding import FeatureArrays
from bench.io.limits import MAX_CATEGORIES
from bench.models.linear import solvers
from bench.models.linear.design import DesignMatrix
from bench.models.linear.outliers import mark_outlier_rows
from bench.models.linear.predictor import LinearAverage, LinearModel
from bench.models.preprocessing import FeatureMap, TargetMap, fit_feature_map
from bench.models.workload import Workload
from bench.utils.clocks import get_cpu_time

# The limit for all categorical features together. The cost is cubic in the number of inputs.
_MAX_TOTAL_CATEGORIES = 1_000
_RIDGE_PENALTIES = np.logspace(-4, 5, 19)
_LASSO_PENALTY_FRACTIONS = np.geomspace(1, 1e-3, 25)
_HUBER_PENALTIES = np.array([0.01, 1, 30])
_CALIBRATION_EXPONENTS = np.linspace(0.3, 1.3, 11)
_CALIBRATION_ROWS = 20_000
_CHUNK_ROWS = 20_000
# `best_linear` weights a spec by exp(-t**2 / _TEMPERATURE), for its paired t statistic against the
# best spec. It omits specs below the minimum weight or above the maximum ratio to the best loss.
_TEMPERATURE, _MIN_WEIGHT, _MAX_LOSS_RATIO = 3.0, 0.2, 4.0

Solver = Literal["ols", "ridge", "lasso", "huber"]
_SOLVER_NAMES: dict[Solver, str] = {
    "ols": "ordinary least squares",
    "ridge": "ridge regression",
    "lasso": "lasso regression",
    "huber": "Huber regression",
}


class LinearSpec(NamedTuple):
    """The hyperparameters of one model of the family."""

    solver: Solver
    penalty: float
    log_target: bool
    clips_outliers: bool
    """Whether outlying feature values are clipped, in the training rows too."""

    def describe(self) -> str:
        target = " on the logarithm of the target" if self.log_target else ""
        inputs = ", with outlying feature values clipped" if self.clips_outliers else ""
        return f"{_SOLVER_NAMES[self.solver]}{target}{inputs}"


SPEC_FILTERS: dict[str, Callable[[LinearSpec], bool]] = {
    "ridge": lambda spec: spec.solver == "ridge" and not spec.log_target,
    "lasso": lambda spec: spec.solver == "lasso" and not spec.log_target,
    "log_linear": lambda spec: spec.log_target,
}
"""Selects the specs that each of these baselines chooses from."""


class LinearFamily:
    """Every `LinearSpec`, fitted on each fold's training rows and scored on its validation rows."""

    def __init__(
        self, workload: Workload, folds: Mapping[int, tuple[np.ndarray, np.ndarray]]
    ) -> None:
        start, data = get_cpu_time(), workload.data
        self._workload, self._data, self._metric = workload, data, workload.settings.metric
        self._models: dict[int, dict[LinearSpec, LinearModel]] = {}
        self._total_losses: dict[LinearSpec, float] = {}
        self._validation_indices: dict[int, np.ndarray] = {}
        self._chosen_specs: dict[str, LinearSpec] = {}
        row_indices = np.unique(
            np.concatenate([np.concatenate(fold_indices) for fold_indices in folds.values()])
        )
        self._log_options = (
            (False, True) if workload.fit_metric_target_map(row_indices, "log").log else (False,)
        )
        self._max_categories = _compute_max_categories(data, row_indices)
        # One mistyped value would shrink its column's coefficient and dominate the selection.
        outlier_indices = row_indices[mark_outlier_rows(data.numeric[row_indices])]
        row_indices = np.setdiff1d(row_indices, outlier_indices)
        unclipped, clipped = (
            self._fit_feature_map(data, row_indices, clips_outliers)
            for clips_outliers in (False, True)
        )
        clipping_options = (False,) if unclipped.digest == clipped.digest else (False, True)
        # As in glmnet: with more inputs than rows, the weakest penalties are slow and overfit.
        self._lasso_fractions = _LASSO_PENALTY_FRACTIONS[
            (unclipped.width < len(row_indices)) | (_LASSO_PENALTY_FRACTIONS > 0.009)
        ]
        for fold, fold_indices in folds.items():
            training, validation = (
                np.setdiff1d(indices, outlier_indices) for indices in fold_indices
            )
            training = training if len(training) else fold_indices[0]
            self._models[fold], self._validation_indices[fold] = {}, validation
            fold_data = workload.fit_encoders(fold_indices[0]).data
            for clips_outliers in clipping_options:
                models = dict(self._fit_models(fold_data, training, clips_outliers))
                self._accumulate_losses(models, validation)
                self._models[fold] |= models
        self.seconds = get_cpu_time() - start

    def get_model(self, name: str, fold: int) -> LinearModel | LinearAverage:
        """Return `best_linear`, or the best model that `SPEC_FILTERS[name]` allows, for `fold`."""
        models = self._models[fold]
        if name == BEST_LINEAR:
            return LinearAverage(
                tuple((weight, models[spec]) for spec, weight in self._spec_weights.items())
            )
        return models[self._choose_spec(name)]

    @cached_property
    def _spec_weights(self) -> dict[LinearSpec, float]:
        """The weights of the best penalty of each kind of spec, in descending order.

        On few or skewed rows, the lowest validation error is largely chance, so all specs that
        are not significantly worse are averaged.
        """
        best_by_kind: dict[LinearSpec, LinearSpec] = {}
        for spec in sorted(self._total_losses, key=self._total_losses.__getitem__):
            solver: Solver = "ridge" if spec.solver == "ols" else spec.solver
            best_by_kind.setdefault(spec._replace(solver=solver, penalty=0), spec)
        best, *others = best_by_kind.values()
        best_losses, weights = self._compute_validation_losses(best), {best: 1.0}
        for spec in others:
            if self._total_losses[spec] < _MAX_LOSS_RATIO * self._total_losses[best]:
                excess = self._compute_validation_losses(spec) - best_losses
                t_squared = len(excess) * excess.mean() ** 2 / (excess.var() or 1e-300)
                weights[spec] = float(np.exp(-t_squared / _TEMPERATURE))
        averaged_specs = sorted(
            (spec for spec in weights if weights[spec] >= _MIN_WEIGHT),
            key=lambda spec: -weights[spec],
        )
        return {
            spec: weights[spec] / sum(map(weights.__getitem__, averaged_specs))
            for spec in averaged_specs
        }

    def _choose_spec(self, name: str) -> LinearSpec:
        """Return the spec with the lowest loss that `name` allows, or the simplest of a tie.

        Clipping changes a few rows, in which the coefficients of collinear columns no longer
        cancel. A spec that clips must therefore be better by two standard errors.
        """
        if name not in self._chosen_specs:
            allowed = sorted(
                filter(SPEC_FILTERS[name], self._total_losses), key=self._total_losses.__getitem__
            )
            best = allowed[0]
            best_unclipped = next(spec for spec in allowed if not spec.clips_outliers)
            improvement = (
                self._compute_validation_losses(best_unclipped)
                - self._compute_validation_losses(best)
                if best.clips_outliers
                else np.zeros(1)
            )
            is_significant = improvement.mean() > 2 * improvement.std() / np.sqrt(len(improvement))
            self._chosen_specs[name] = best if is_significant else best_unclipped
        return self._chosen_specs[name]

    def _compute_validation_losses(self, spec: LinearSpec) -> np.ndarray:
        return np.concatenate(
            [
                self._compute_weighted_losses(
                    row_indices, self._models[fold][spec].predict(self._data, row_indices)
                )
                for fold, row_indices in self._validation_indices.items()
            ]
        )

    def _compute_weighted_losses(
        self, row_indices: np.ndarray, predicted: np.ndarray
    ) -> np.ndarray:
        target, weights = self._workload.target[row_indices], self._workload.weights[row_indices]
        return weights * compute_losses(self._metric, target, predicted)

    def _fit_feature_map(
        self, data: FeatureArrays, row_indices: np.ndarray, clips_outliers: bool
    ) -> FeatureMap:
        return fit_feature_map(
            data,
            row_indices,
            "standard",
            min_category_count=1,
            max_categories=self._max_categories,
            clipping="outliers" if clips_outliers else "beyond_training_range",
        )

    def _fit_models(
        self, data: FeatureArrays, row_indices: np.ndarray, clips_outliers: bool
    ) -> Iterator[tuple[LinearSpec, LinearModel]]:
        features = self._fit_feature_map(data, row_indices, clips_outliers)
        workload = self._workload
        target = workload.get_trend(row_indices).remove(
            workload.target[row_indices], self._data, row_indices
        )
        design = DesignMatrix(
            features, data, row_indices, workload.compute_training_weights(row_indices)
        )
        sample = slice(None, None, len(row_indices) // _CALIBRATION_ROWS + 1)
        sample_design = DesignMatrix(features, data, row_indices[sample])
        for log_target in self._log_options:
            base_map = (
                workload.fit_metric_target_map(row_indices, "log")
                if log_target
                else workload.fit_target_map(row_indices, "standard")
            )
            scaled = base_map.transform(target, np.float64)
            for solver, penalty, coefficients, mean_prediction in self._iter_solutions(
                design, scaled[:, None], clips_outliers
            ):
                intercept = base_map.center + base_map.scale * (
                    mean_prediction - design.means @ coefficients
                )
                target_map = replace(base_map, center=float(intercept))
                if log_target and self._metric == "rmse":
                    outputs = sample_design.multiply(coefficients)
                    target_map = _correct_log_bias(
                        target_map, outputs, target[sample], design.sample_weight[sample]
                    )
                spec = LinearSpec(solver, penalty, log_target, clips_outliers)
                yield spec, LinearModel(features, target_map, coefficients, spec.describe())

    def _iter_solutions(
        self, design: DesignMatrix, target: np.ndarray, clips_outliers: bool
    ) -> Iterator[tuple]:
        """Yield (solver, penalty, coefficients, prediction at the mean row) for each solution."""
        penalties = np.append(0, _RIDGE_PENALTIES)
        mean = np.average(target, 0, design.sample_weight)[0]
        path = solvers.solve_ridge(design, target - mean, penalties)
        for penalty, coefficients in zip(penalties, path.T, strict=True):
            yield "ridge" if penalty else "ols", penalty, coefficients, mean
        if not clips_outliers:
            path = solvers.solve_lasso(design, target - mean, self._lasso_fractions)
            for fraction, coefficients in zip(self._lasso_fractions, path.T, strict=True):
                yield "lasso", fraction, coefficients, mean
        path, mean_predictions = solvers.solve_huber(design, target, _HUBER_PENALTIES)
        for penalty, coefficients, mean_prediction in zip(
            _HUBER_PENALTIES, path.T, mean_predictions, strict=True
        ):
            yield "huber", penalty, coefficients, mean_prediction

    def _accumulate_losses(
        self, models: dict[LinearSpec, LinearModel], row_indices: np.ndarray
    ) -> None:
        """Add the losses on these rows to each spec's total. The `models` must share inputs."""
        coefficients = np.column_stack([model.weights for model in models.values()])
        features = next(iter(models.values())).features
        for chunk in np.split(row_indices, range(_CHUNK_ROWS, len(row_indices), _CHUNK_ROWS)):
            outputs = DesignMatrix(features, self._data, chunk).multiply(coefficients)
            for (spec, model), column in zip(models.items(), outputs.T, strict=True):
                predicted = model.target.inverse_transform(column, self._data, chunk)
                total = float(self._compute_weighted_losses(chunk, predicted).sum())
                self._total_losses[spec] = self._total_losses.get(spec, 0) + total


def _compute_max_categories(data: FeatureArrays, row_indices: np.ndarray) -> int:
    """Return the largest limit per feature that keeps the total within `_MAX_TOTAL_CATEGORIES`."""
    counts = np.array([len(np.unique(codes)) for codes in data.codes[row_indices].T])
    limits = range(MAX_CATEGORIES, _MAX_TOTAL_CATEGORIES + 1)
    feasible = (limit for limit in limits if counts.clip(max=limit).sum() <= _MAX_TOTAL_CATEGORIES)
    return max(feasible, default=MAX_CATEGORIES)


def _correct_log_bias(
    target_map: TargetMap, outputs: np.ndarray, target: np.ndarray, sample_weight: np.ndarray
) -> TargetMap:
    """Return a `target_map` that estimates the mean, whereas exp(fit) estimates the median.

    It predicts the least-squares a * exp(fit)^b. With b = 1 this is the standard retransformation
    correction; other exponents allow for heteroscedastic noise.
    """
    fitted = outputs * target_map.scale
    curves = np.exp(_CALIBRATION_EXPONENTS[:, None] * (fitted - fitted.max()))
    products, squares = curves @ (sample_weight * target), curves**2 @ sample_weight
    best = (products / np.sqrt(squares)).argmax()
    center = np.log(products[best] / squares[best]) - _CALIBRATION_EXPONENTS[best] * fitted.max()
    return replace(
        target_map,
        center=float(center),
        scale=float(_CALIBRATION_EXPONENTS[best] * target_map.scale),
    )
