"""Convert a scikit-learn scorer or a function to a metric."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn import metrics as sklearn_metrics

from bench.errors import InputError, make_unknown_name_error
from bench.utils.exceptions import describe_exception
from bench.utils.imports import import_object

_BUILTIN_EQUIVALENTS: dict[Any, str] = {
    sklearn_metrics.root_mean_squared_error: "rmse",
    sklearn_metrics.mean_absolute_error: "mae",
    sklearn_metrics.root_mean_squared_log_error: "rmsle",
    sklearn_metrics.mean_absolute_percentage_error: "mape",
}
# A metric's name is a column of the leaderboard, beside these.
_RESERVED_NAMES = {"kind", "r2", "spread", "gain", "call", "seconds", "method", "rows", "notes"}
_RESERVED_NAMES |= {"coverage", "promised", *_BUILTIN_EQUIVALENTS.values()}


class CustomMetric(str):
    """The name of a custom metric, with its function. A stored run has only the name.

    Its error is the distance of the function's value from that of a perfect prediction.
    """

    function: Callable[..., float]
    best_value: float
    is_maximized: bool
    spec: Any
    """What the user passed."""

    @property
    def takes_weights(self) -> bool:
        parameters = inspect.signature(self.function).parameters.values()
        return any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)

    def compute_error(
        self, y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """Return the error, or NaN if the function is undefined for these predictions."""
        is_weighted = weights is not None and np.ptp(weights) > 0
        function = partial(self.function, sample_weight=weights) if is_weighted else self.function
        with _skip_validation():
            try:
                value = float(function(y_true, y_pred))
            except ValueError:
                value = np.nan
            if not np.isfinite(value) and np.isfinite(y_pred).all():
                if self.is_maximized and not np.ptp(y_pred):  # A constant has no correlation.
                    value = 0.0
                else:  # A deviance or a logarithm rejects predictions that are not positive.
                    value = float(function(y_true, y_pred.clip(1e-6 * np.abs(y_true).mean())))
        return max(self.best_value - value if self.is_maximized else value - self.best_value, 0.0)


def parse_custom_metric(spec: Any, builtin_names: tuple[str, ...]) -> str:
    """Return a `CustomMetric`, or the name of an equivalent built-in metric."""
    if isinstance(spec, CustomMetric):
        return spec
    function = _load_function(spec, builtin_names)
    if function in _BUILTIN_EQUIVALENTS:
        return _BUILTIN_EQUIVALENTS[function]
    best_value, is_maximized = _infer_optimum(function)
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    name = re.sub(r"\W", "", name).strip("_").lower()
    if is_maximized:
        name = f"one_minus_{name}" if best_value == 1 else f"negative_{name}"
    is_usable = name not in _RESERVED_NAMES and name[:1].isalpha() and name != "lambda"
    metric = CustomMetric(name if is_usable else f"custom_{name.replace('lambda', 'metric')}")
    metric.function, metric.spec = function, spec
    metric.best_value, metric.is_maximized = best_value, is_maximized
    return metric


def _load_function(spec: Any, builtin_names: tuple[str, ...]) -> Callable[..., float]:
    """Return the function of `y_true` and `y_pred` that `spec` names, wraps or is."""
    if isinstance(spec, str) and ":" in spec:
        spec = import_object(spec, "the metric")
    elif isinstance(spec, str):
        scorer_names = [
            name
            for name in sklearn_metrics.get_scorer_names()
            if sklearn_metrics.get_scorer(name)._score_func.__module__.endswith("_regression")
        ]
        if spec not in scorer_names:
            choices = [*builtin_names, "module:name", *scorer_names]
            raise InputError(str(make_unknown_name_error("metric", spec, choices)), "metric")
        spec = sklearn_metrics.get_scorer(spec)
    if hasattr(spec, "_score_func"):
        return partial(spec._score_func, **spec._kwargs) if spec._kwargs else spec._score_func
    if not callable(spec):
        raise ValueError("it should be a name, a scikit-learn scorer or a function")
    return spec


def _infer_optimum(function: Callable[..., float]) -> tuple[float, bool]:
    """Return the function's value for a perfect prediction, and whether that is its maximum."""
    rng = np.random.default_rng(0)
    y_true = rng.uniform(0.2, 0.6, 50)
    predictions = [rng.permutation(y_true), y_true * 1.5, y_true / 3, y_true * 1000]
    try:
        with _skip_validation():
            best_values = [float(function(y, y.copy())) for y in (y_true, y_true[:20] * 1.5)]
            excesses = np.array([float(function(y_true, y)) for y in predictions]) - best_values[0]
    except Exception as error:  # The user's function can raise anything.
        raise ValueError(
            "it should be a scorer from `make_scorer`, or return a number for the arrays "
            f"`y_true` and `y_pred` ({describe_exception(error)})"
        ) from None
    signs = set(np.sign(excesses[np.abs(excesses) > 1e-9]))
    if len(signs) != 1 or not np.isclose(best_values[0], best_values[1], atol=1e-6):
        raise ValueError(
            "every perfect prediction should give it the same value, which is its minimum or its "
            "maximum"
        )
    return round(best_values[0], 6), signs == {-1}


@contextmanager
def _skip_validation() -> Iterator[None]:
    """Skip scikit-learn's checks, which take longer than a metric on a thousand rows."""
    with (
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        np.errstate(all="ignore"),
    ):
        yield
