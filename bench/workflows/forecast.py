"""Estimate an experiment's time and disk space before it starts, as if tuners drew at random."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bench.config.space import Params, Space
from bench.models.custom.learner import CustomModel
from bench.models.neural.cost import estimate_input_width
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import count_weights
from bench.models.workload import Workload
from bench.search.ensemble import REPLICAS_PER_FOLD, SELECTION_STEPS
from bench.search.experiment import list_base_learners, list_fixed_methods
from bench.search.plan import Plan
from bench.workflows.startup import KERAS_IMPORT_SECONDS

_SAMPLE_SIZE = 30
_BYTES_PER_FIT = 500
# The fraction of the folds that racing trains, and a selected network's cost over a random one's.
_RACING_FRACTION, _SELECTED_COST_RATIO = 0.55, 1.5
_SECONDS_PER_FIT, _ENCODER_SECONDS_PER_ROW = 0.003, 3e-5
_LINEAR_SECONDS, _LINEAR_SECONDS_PER_ROW, _LINEAR_SECONDS_PER_CELL = 0.15, 1e-5, 4e-7
_SECONDS_PER_GRAM_PRODUCT = 5e-10
_REPORT_SECONDS, _REPORT_SECONDS_PER_CELL, _REPORT_SECONDS_PER_TEST_ROW = 3.0, 4e-7, 3e-5


@dataclass(frozen=True)
class Forecast:
    seconds: float
    disk_bytes: int
    keras_seconds: dict[str, float]
    """The additional time of each custom Keras model."""


@dataclass(frozen=True)
class SplitCost:
    """The CPU seconds of the work on one split."""

    fixed_seconds: float
    """The baselines, the recipes and the blend's base learners."""
    trial_seconds: float
    """One trial of every search of networks, on all folds."""
    replica_seconds: float
    """All replicas of the ensemble."""
    keras_trial_seconds: dict[str, float]
    """One trial of every search of a custom Keras model, by model name."""
    racing_fraction: float

    def get_total_seconds(self, trial_count: float) -> float:
        """Return the seconds of all built-in methods, with `trial_count` trials per search."""
        full_trial_count = 1 + self.racing_fraction * (trial_count - 1)
        return self.fixed_seconds + full_trial_count * self.trial_seconds + self.replica_seconds


def estimate_split_cost(plan: Plan, workload: Workload, row_count: int) -> SplitCost:
    """Estimate the cost of a split with `row_count` training rows."""
    fold_count, data = plan.settings.folds, workload.data
    fold_rows = max(
        1, min(row_count, plan.search_rows or row_count) * (fold_count - 1) // fold_count
    )
    trial_seconds, replica_seconds, keras_seconds, has_racing = (
        0.0,
        0.0,
        defaultdict[str, float](float),
        False,
    )
    for method in plan.searched.values():
        learners = [*map(method.family.create_learner, _sample_params(method.space))]
        fit_seconds = float(np.mean([x.estimate_seconds(workload, fold_rows) for x in learners]))
        if not isinstance(method.family, CustomModel):
            trial_seconds += fold_count * (fit_seconds + _SECONDS_PER_FIT)
            full_fit_seconds = _SELECTED_COST_RATIO * fit_seconds * row_count / fold_rows
            replica_seconds = REPLICAS_PER_FOLD * fold_count * full_fit_seconds
            has_racing = method.space.racing
        elif method.family.uses_keras:
            keras_seconds[method.model_name] += fold_count * fit_seconds

    width = estimate_input_width(data, "standard")
    seconds_per_row = _LINEAR_SECONDS_PER_ROW + _LINEAR_SECONDS_PER_CELL * width
    seconds_per_row += _SECONDS_PER_GRAM_PRODUCT * width * min(width, row_count)
    encoder_count = len(data.schema.texts) + len(workload.coordinate_pairs)
    seconds_per_row += _ENCODER_SECONDS_PER_ROW * encoder_count
    fixed_seconds = _LINEAR_SECONDS + (fold_count * fold_rows + row_count) * seconds_per_row
    if len(workload.splits) > 1:  # Without an outer split, only the blend's candidates are fitted.
        for fixed in list_fixed_methods(plan, workload).values():
            fit_count = max(1, fixed.replica_count)
            fixed_seconds += fit_count * fixed.learner.estimate_seconds(workload, row_count)
    for learner in list_base_learners(plan, workload):
        fixed_seconds += fold_count * learner.estimate_seconds(workload, fold_rows)
    racing_fraction = _RACING_FRACTION if has_racing else 1.0
    return SplitCost(
        fixed_seconds, trial_seconds, replica_seconds, dict(keras_seconds), racing_fraction
    )


def estimate_report_seconds(workload: Workload, test_row_count: int) -> float:
    """Estimate the time on one core for the analysis, the store and the reports."""
    cell_count = workload.data.numeric.size + workload.data.codes.size
    seconds = _REPORT_SECONDS_PER_CELL * cell_count + _REPORT_SECONDS_PER_TEST_ROW * test_row_count
    return _REPORT_SECONDS + seconds


def forecast_run(plan: Plan, workload: Workload, worker_count: int, needs_keras: bool) -> Forecast:
    """Estimate a whole run without stored fits."""
    splits, trial_count = workload.splits.values(), plan.settings.trials
    cost = estimate_split_cost(plan, workload, int(np.mean([len(s.train) for s in splits])))
    cpu_seconds = len(splits) * cost.get_total_seconds(trial_count)
    cpu_seconds += needs_keras * KERAS_IMPORT_SECONDS
    report_seconds = estimate_report_seconds(workload, sum(len(split.test) for split in splits))
    keras_trial_count = len(splits) * trial_count / worker_count
    return Forecast(
        report_seconds + cpu_seconds / worker_count,
        _estimate_disk_bytes(plan, workload),
        {name: keras_trial_count * seconds for name, seconds in cost.keras_trial_seconds.items()},
    )


def _estimate_disk_bytes(plan: Plan, workload: Workload) -> int:
    """Estimate the size of the run directory."""
    settings, data, row_count = plan.settings, workload.data, len(workload.target)
    spaces = [method.space for method in plan.searched.values() if not method.model_name]
    specs = [NetworkSpec.from_params(p) for space in spaces[:1] for p in _sample_params(space)]
    weight_counts = [count_weights(s, estimate_input_width(data, s.scaler)) for s in specs]
    model_bytes = 2 * 4 * np.mean(weight_counts or [0]) * SELECTION_STEPS * settings.folds
    fit_count = len(plan.searched) * settings.trials * settings.folds * len(workload.splits)
    fit_bytes = fit_count * (8 * row_count / settings.folds + _BYTES_PER_FIT)
    return int(fit_bytes + model_bytes + data.numeric.nbytes + 400 * row_count)


def _sample_params(space: Space) -> list[Params]:
    rng = np.random.default_rng(0)
    return [
        space.complete({name: d.from_unit(rng.random()) for name, d in space.searched.items()})
        for _ in range(_SAMPLE_SIZE)
    ]
