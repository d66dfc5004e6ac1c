"""What a method relies on: the permutation importance of the features, and their effects."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bench.config.names import FINAL_SPLIT
from bench.data.encoding import FeatureArrays
from bench.models.base import FitError
from bench.models.effects import compute_effect_curves
from bench.models.model import Model
from bench.models.workload import Workload
from bench.search.experiment import Experiment
from bench.storage.results import IMPORTANCE_COLUMNS, Results
from bench.utils.seeds import derive_seed

# Each fold permutes about this many rows times features, within the bounds on rows.
_CELLS_PER_FOLD, _ROW_COUNT_BOUNDS = 10_000, (100, 500)
# A wider table is screened for the features to measure.
_MAX_UNSCREENED_FEATURES = 100
_SCREENED_FEATURE_COUNT, _SCREENING_ROW_COUNT, _SCREENING_FRACTION = 40, 4000, 0.1


def add_importance(results: Results, experiment: Experiment, method: str) -> Results:
    """Return `results` with the feature importance and the effect curves of `method`."""
    members = experiment.get_members(method, experiment.final_split)
    folds, refitter = experiment.final_split.inner_folds, experiment.refitter
    refitter.submit_members(members)
    try:
        fold_models, model = refitter.fit_model(members, folds), refitter.fit_model(members)
    except FitError:
        return results
    executor = experiment.evaluator.executor
    features = executor.submit(_screen_features, fold_models.select_fold(0)).result()
    futures = [
        executor.submit(_measure_importance, fold, fold_models.select_fold(fold), features)
        for fold in folds
    ]
    rows = [row for future in futures for row in future.result()]
    importance = pd.DataFrame(rows, columns=IMPORTANCE_COLUMNS)
    means = importance.groupby("feature")["increase"].mean()
    effects = executor.submit(_compute_effects, model, means).result()
    info = results.info.model_copy(update={"explained": method})
    return replace(results, info=info, importance=importance, effects=effects)


def _compute_effects(workload: Workload, model: Model, importance: pd.Series) -> pd.DataFrame:
    return compute_effect_curves(
        model, workload.data, workload.splits[FINAL_SPLIT].train, importance
    )


def _measure_importance(
    workload: Workload, fold: int, model: Model, features: list[int]
) -> list[tuple[str, int, float]]:
    """Return how much permuting each feature raises the error on the fold's validation rows."""
    data, names = workload.data, workload.data.schema.names
    row_count = int(np.clip(_CELLS_PER_FOLD // max(len(features), 1), *_ROW_COUNT_BOUNDS))
    rows, donors = _sample_row_pairs(workload, fold, row_count)

    def compute_error(feature: int) -> float:
        is_permuted = np.arange(len(names)) == feature
        return workload.compute_error(
            rows, _predict_permuted(model, data, rows, donors, is_permuted)
        )

    baseline = compute_error(-1)
    return [(names[feature], fold, compute_error(feature) - baseline) for feature in features]


def _screen_features(workload: Workload, model: Model) -> list[int]:
    """Return the features whose permutation moves the predictions most.

    Each row has a random tenth of them permuted at once, so the cost is not quadratic.
    """
    data, feature_count = workload.data, len(workload.data.schema.names)
    if feature_count <= _MAX_UNSCREENED_FEATURES:
        return list(range(feature_count))
    rows, donors = _sample_row_pairs(workload, 0, _SCREENING_ROW_COUNT)
    is_permuted = np.random.default_rng(0).random((len(rows), feature_count)) < _SCREENING_FRACTION
    permuted = _predict_permuted(model, data, rows, donors, is_permuted)
    changes = np.abs(permuted - model.predict(data, rows))
    ranking = np.argsort((changes.mean() - changes) @ is_permuted)
    return sorted(ranking[:_SCREENED_FEATURE_COUNT].tolist())


def _sample_row_pairs(workload: Workload, fold: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return validation rows and the rows that donate their values. A small fold's rows repeat."""
    rng = np.random.default_rng(derive_seed(workload.settings.seed, "importance", fold))
    validation = workload.splits[FINAL_SPLIT].get_fold_indices(fold)[1]
    rows = np.resize(rng.permutation(validation), count)
    return rows, rng.permutation(rows)


def _predict_permuted(
    model: Model, data: FeatureArrays, rows: np.ndarray, donors: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    permuted = data.take(rows).replace_features(data.take(donors), mask)
    return model.predict(permuted, np.arange(len(rows)))
