"""Train a sweep's configurations, and record their learning curves."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.analysis.sweep import Design, SweepScores
from bench.config.metrics import CONSTANT_BASELINE, compute_errors
from bench.config.names import BEST_LINEAR, LEAST_SQUARES
from bench.config.settings import Settings
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.data.table import Table
from bench.errors import RunError
from bench.execution.tasks import Task, run_tasks, wait_for
from bench.models.neural.learner import NetworkLearner
from bench.models.workload import Workload
from bench.search.experiment import Experiment
from bench.search.plan import FixedMethod, Plan

# A curve has the errors of at most this many training rows, and of as many validation rows.
_MAX_CURVE_ROWS = 200
_MAX_CURVE_POINTS = 100


def make_plan(design: Design, settings: Settings, seed_count: int) -> Plan:
    """Return a plan with a fixed method for each configuration and seed, in that order."""
    learners = map(NetworkLearner.create_learner, design.configurations)
    fixed = {
        f"{index} #{seed}": FixedMethod("recipe", replace(learner, replica=seed), "")
        for index, learner in enumerate(learners)
        for seed in range(seed_count)
    }
    return Plan(settings, {}, fixed, has_blend=False)


def train_design(
    experiment: Experiment, table: Table, design: Design, report_progress: Callable[[float], None]
) -> tuple[SweepScores, pd.DataFrame]:
    """Return the test predictions of the plan's methods, and the curves of each factor's values."""
    splits, metric = experiment.outer_splits, experiment.plan.settings.metric
    baselines = [BEST_LINEAR, LEAST_SQUARES, CONSTANT_BASELINE[metric]]
    names = [*baselines, *experiment.plan.fixed]
    curve_indices = sorted({index for factor in design.factors for index in factor.curve_indices})
    tasks = [_predict_test_rows(experiment, name, split) for name in names for split in splits]
    tasks += [
        _record_curve(experiment, NetworkLearner.create_learner(design.configurations[i]), split)
        for i in curve_indices
        for split in splits
    ]
    results = _run_with_progress(tasks, report_progress)
    predictions = np.array([np.concatenate([next(results) for _ in splits]) for _ in names])
    if not np.isfinite(predictions[: len(baselines)]).all():
        raise RunError(f"A baseline could not be fitted to {table.info.name}.")
    curves = {index: _average_curves([next(results) for _ in splits]) for index in curve_indices}
    scores = SweepScores(
        table,
        metric,
        row_indices=np.concatenate([split.test for split in splits]),
        folds=np.repeat(np.arange(len(splits)), [len(split.test) for split in splits]),
        predictions=predictions[len(baselines) :].reshape(
            len(design.configurations), -1, predictions.shape[1]
        ),
        baseline_predictions=dict(zip(baselines, predictions, strict=False)),
    )
    labeled_curves = [
        curves[index].assign(parameter=factor.name, value=label)
        for factor in design.factors
        for label, index in zip(factor.labels, factor.curve_indices, strict=True)
    ]
    columns = ["parameter", "value", "epoch", "training", "validation"]
    return scores, pd.concat(labeled_curves, ignore_index=True)[columns]


def _run_with_progress(
    tasks: list[Task[np.ndarray]], report_progress: Callable[[float], None]
) -> Iterator[np.ndarray]:
    completed_count = 0

    def count_completion(task: Task[np.ndarray]) -> Task[np.ndarray]:
        nonlocal completed_count
        result = yield from task
        completed_count += 1
        report_progress(completed_count / len(tasks))
        return result

    return iter(run_tasks(map(count_completion, tasks)))


def _predict_test_rows(experiment: Experiment, name: str, split: Split) -> Task[np.ndarray]:
    """Return a fixed method's test predictions, which are NaN if its fit fails."""
    learner = experiment.fixed[name].learner
    evaluation = yield from experiment.evaluator.evaluate(split, learner, (FULL_TRAINING_SET,))
    if evaluation.failure:
        return np.full(len(split.test), np.nan)
    return experiment.predict_test_rows(name, split)


def _record_curve(
    experiment: Experiment, learner: NetworkLearner, split: Split
) -> Task[np.ndarray]:
    yield from wait_for(experiment.evaluator.get_prerequisite(learner.name))
    future = experiment.evaluator.executor.submit(_compute_curve, learner, split.name)
    return (yield from wait_for(future))


def _compute_curve(workload: Workload, learner: NetworkLearner, split_name: str) -> np.ndarray:
    """Return the (completed epochs, 2) errors on samples of the training and the test rows."""
    split, rng = workload.splits[split_name], np.random.default_rng(0)
    samples = [rng.permutation(rows)[:_MAX_CURVE_ROWS] for rows in (split.train, split.test)]
    with np.errstate(all="ignore"):  # The last epochs before a divergence overflow.
        predictions, _ = learner.predict_by_epoch(
            workload, split, FULL_TRAINING_SET, np.concatenate(samples)
        )
        errors = [
            compute_errors(
                workload.settings.metric, workload.target[rows], y_pred, workload.weights[rows]
            )
            for rows, y_pred in zip(samples, np.hsplit(predictions, [len(samples[0])]), strict=True)
        ]
    return np.transpose(errors)


def _average_curves(curves: list[np.ndarray]) -> pd.DataFrame:
    """Return the mean over the folds, up to the first divergence, at log-spaced epochs."""
    epoch_count = min(map(len, curves))
    means = np.mean([curve[:epoch_count] for curve in curves], axis=0)
    epochs = np.unique(np.geomspace(1, max(epoch_count, 1), _MAX_CURVE_POINTS).round().astype(int))
    frame = pd.DataFrame(means, columns=["training", "validation"])
    frame = frame.assign(epoch=frame.index + 1)
    return frame[frame["epoch"].isin(epochs) & np.isfinite(means).all(axis=1)]
