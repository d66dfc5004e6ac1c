"""The baselines that every run scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.config.metrics import CONSTANT_BASELINE
from bench.config.names import BEST_LINEAR, LEAST_SQUARES
from bench.models.base import Learner
from bench.models.base_learners import EXTRA_TREES, GRADIENT_BOOSTING, QUADRATIC
from bench.models.linear.learner import LinearLearner
from bench.models.linear.plain import Constant, LeastSquares
from bench.models.linear.quadratic import MAX_NUMERIC_FEATURES
from bench.models.neural.cost import estimate_input_width
from bench.models.workload import Workload

# The cost of `quadratic` is cubic in its inputs.
_MAX_QUADRATIC_INPUTS = 1_000


@dataclass(frozen=True)
class Baseline:
    learner: Learner
    description: str
    is_applicable: Callable[[Workload], bool] = lambda workload: True
    replica_count: int = 0
    """If positive, the baseline is the mean of this many seeds, which the blend's share."""


def _has_quadratic(workload: Workload) -> bool:
    is_narrow = estimate_input_width(workload.data, "standard") <= _MAX_QUADRATIC_INPUTS
    return is_narrow and 0 < workload.data.numeric.shape[1] <= MAX_NUMERIC_FEATURES


_BASELINES = (
    Baseline(Constant("mean", "rmse"), "the mean of the training rows"),
    Baseline(
        Constant("median"),
        "the best constant for MAE or, with each row weighted by 1 / target, for MAPE",
        is_applicable=lambda workload: CONSTANT_BASELINE[workload.settings.metric] == "median",
    ),
    Baseline(
        Constant("log_mean"),
        "the mean of log(1 + target), which is the best constant for RMSLE",
        is_applicable=lambda workload: CONSTANT_BASELINE[workload.settings.metric] == "log_mean",
    ),
    Baseline(LeastSquares(LEAST_SQUARES), "ordinary least squares, with an input per category"),
    Baseline(
        LinearLearner(BEST_LINEAR),
        "linear regression at its best: least squares, ridge, the lasso or a robust fit, of the "
        "target or its logarithm, averaged over those that do best on the inner folds",
    ),
    Baseline(LinearLearner("ridge"), "least squares with a penalty on the squares of the weights"),
    Baseline(LinearLearner("lasso"), "least squares with a penalty that sets weak weights to zero"),
    Baseline(QUADRATIC, "ridge regression on products of the numeric columns", _has_quadratic),
    Baseline(
        LinearLearner("log_linear"),
        "the best linear model of the target's logarithm, corrected for its bias",
        is_applicable=lambda workload: (
            workload.fit_metric_target_map(np.arange(len(workload.target)), "log").log
        ),
    ),
    Baseline(EXTRA_TREES, "a forest of extremely randomized trees", replica_count=4),
    Baseline(GRADIENT_BOOSTING, f"{GRADIENT_BOOSTING.trees} gradient-boosted trees"),
)
BASELINES = {baseline.learner.name: baseline for baseline in _BASELINES}
