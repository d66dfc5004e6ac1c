"""The calls that a worker runs. A split is passed by name, since the workload has it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.execution.processes import WorkerError, call_in_process
from bench.models.base import FailureKind, FitError, FitFailure, FitResult, Learner
from bench.models.custom.learner import CustomLearner
from bench.models.estimators import PredictionError
from bench.models.workload import Workload
from bench.storage.fits import FoldResult
from bench.utils.clocks import get_cpu_time
from bench.utils.exceptions import describe_exception

T = TypeVar("T")

# Each process holds a copy of the table. Custom models are fitted on threads above this size.
_MAX_BYTES_PER_PROCESS = 2**28


def fit_fold(workload: Workload, learner: Learner, split_name: str, fold: int) -> FitResult:
    """Return the fitted predictor, or raise `FitError`."""
    result = _call_isolated(workload, _fit, learner, workload.splits[split_name], fold)
    if result.failure:
        raise FitError(result.failure)
    return result


def evaluate_folds(
    workload: Workload, learner: Learner, split_name: str, folds: tuple[int, ...]
) -> list[FoldResult]:
    """Fit each of `folds`, and predict its validation rows and the split's test rows."""
    results = []
    for fold in folds:
        try:
            split = workload.splits[split_name]
            results.append(_call_isolated(workload, _evaluate_fold, learner, split, fold))
        except FitError as error:
            results.append(FoldResult(failure=error.failure))
    return results


def predict_split(workload: Workload, learner: Learner, split: Split) -> np.ndarray:
    """Fit on a split that the workload lacks. Return its test predictions, or NaN on failure."""
    try:
        result = _call_isolated(workload, _fit, learner, split, FULL_TRAINING_SET)
        if not result.failure:
            return result.predictor.predict(workload.data, split.test)
    except FitError:
        pass
    return np.full(len(split.test), np.nan)


def _call_isolated(
    workload: Workload, function: Callable[..., T], learner: Learner, *args: Any
) -> T:
    """Call `function`, in a worker process if `learner` runs the user's code."""
    if not isinstance(learner, CustomLearner):
        return function(workload, learner, *args)
    aborts: list[FitFailure] = workload.get_cached((learner.name, "aborts"), list)
    if aborts:
        raise FitError(aborts[0])
    if workload.data.numeric.nbytes > _MAX_BYTES_PER_PROCESS:
        return _call_guarded(workload, function, learner, *args)
    model = learner.model
    try:
        return call_in_process(
            workload,
            _call_guarded,
            function,
            learner,
            *args,
            timeout=model.fit_timeout_seconds,
            needs_keras=model.uses_keras,
        )
    except WorkerError as error:
        aborts.append(FitFailure(FailureKind.ABORTED, str(error)))
        raise FitError(aborts[0]) from error


def _call_guarded(workload: Workload, function: Callable[..., T], *args: Any) -> T:
    try:
        return function(workload, *args)
    except (Exception, SystemExit) as error:
        cause = error.__cause__ if isinstance(error, PredictionError) else None
        message = describe_exception(cause or error)
        raise FitError(FitFailure(FailureKind.EXCEPTION, message)) from None


def _fit(workload: Workload, learner: Learner, split: Split, fold: int) -> FitResult:
    result, rows = learner.fit(workload, split, fold), split.validation_indices
    if result.failure or learner.max_training_error == math.inf:
        return result
    error = workload.compute_error(rows, result.predictor.predict(workload.data, rows))
    if error <= learner.max_training_error:
        return result
    message = f"training error {error:.3g} exceeds the limit of {learner.max_training_error:.3g}"
    return replace(result, failure=FitFailure(FailureKind.DIVERGED, message))


def _evaluate_fold(workload: Workload, learner: Learner, split: Split, fold: int) -> FoldResult:
    fit = _fit(workload, learner, split, fold)
    result = FoldResult(seconds=fit.seconds, epochs=fit.epochs, failure=fit.failure)
    result = replace(result, curve=tuple(fit.validation_curve.tolist()))
    if fit.failure or learner.stop_epoch:
        return result
    start, center = get_cpu_time(), workload.center[split.name]
    rows = split.get_fold_indices(fold)[1]
    # Two calls, so that no test row can change even the rounding of a validation row.
    validation, test = (
        (fit.predictor.predict(workload.data, indices) - center).astype(learner.precision)
        for indices in (rows, split.test)
    )
    result = replace(result, seconds=fit.seconds + get_cpu_time() - start)
    if not (np.isfinite(validation).all() and np.isfinite(test).all()):
        failure = FitFailure(FailureKind.DIVERGED, "it predicted NaN or infinity")
        return replace(result, failure=failure)
    predicted = validation.astype(np.float64) + center
    score = workload.compute_error(rows, predicted) if len(rows) else np.nan
    if len(rows) and np.isnan(score):
        message = f"{workload.settings.metric} is undefined for its predictions"
        return replace(result, failure=FitFailure(FailureKind.DIVERGED, message))
    curve = (*result.curve[:-1], score) if result.curve else ()  # Equal but for rounding.
    return replace(result, score=score, curve=curve, validation=validation, test=test)
