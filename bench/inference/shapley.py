"""Estimate each feature's Shapley value by permutation sampling, against the training rows.

A path starts at a background row, and replaces its features by the explained row's, one at a time.
Each permutation is also used in reverse, which is exact for main effects and pairwise interactions.
Shapley values are linear in the model, so each component gets a number of paths in proportion to
its weight.
"""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.base import Predictor
from bench.models.estimators import FittedEstimator
from bench.models.model import Model
from bench.utils.process import use_one_blas_thread

_STEPS_PER_ROW = 4096
_MIN_BACKGROUND_ROWS, _MAX_BACKGROUND_ROWS = 16, 1024
_CELLS_PER_CALL = 2**19


def estimate_shapley_values(
    model: Predictor, data: FeatureArrays, training_data: FeatureArrays
) -> tuple[float, np.ndarray]:
    """Return the base value, and the Shapley values of `data` with shape (rows, features).

    The base value is the mean prediction for a sample of `training_data`. A row's values sum to its
    prediction minus the base value.
    """
    rng, feature_count = np.random.default_rng(0), len(data.schema.names)
    components = model.list_components() if isinstance(model, Model) else [(1.0, model)]
    is_slow = len(components) == 1 and isinstance(components[0][1], FittedEstimator)
    sample_size = _STEPS_PER_ROW // feature_count // (3 if is_slow else 1)
    sample_size = np.clip(sample_size, _MIN_BACKGROUND_ROWS, _MAX_BACKGROUND_ROWS)
    sample = rng.permutation(len(training_data.numeric))[:sample_size]
    # With few training rows, each one is used with several permutations.
    sample = np.tile(sample, sample_size // len(sample))
    row_count = len(data.numeric)
    base_value, values, offset = 0.0, np.zeros((row_count, feature_count)), 0
    with use_one_blas_thread(), ThreadPoolExecutor(joblib.cpu_count()) as pool:
        pending = []
        for weight, component in components:
            background_count = int(np.ceil(weight * len(sample)))
            background_indices = sample.take(offset + np.arange(background_count), mode="wrap")
            offset += background_count
            base_value += weight * component.predict(training_data, background_indices).mean()
            background = training_data.take(np.tile(background_indices, 2))
            permutations = rng.random((background_count, feature_count)).argsort()
            permutations = np.vstack([permutations, feature_count - 1 - permutations])
            chunk_size = max(1, _CELLS_PER_CALL // (len(permutations) * max(feature_count, 16)))
            for chunk in np.split(np.arange(row_count), range(chunk_size, row_count, chunk_size)):
                future = pool.submit(
                    _compute_mean_contributions, component, data, chunk, background, permutations
                )
                pending.append((weight, chunk, future))
        while pending:
            weight, chunk, future = pending.pop(0)
            values[chunk] += weight * future.result()
    return float(base_value), values


def _compute_mean_contributions(
    predictor: Predictor,
    data: FeatureArrays,
    row_indices: np.ndarray,
    background: FeatureArrays,
    permutations: np.ndarray,
) -> np.ndarray:
    """Return the marginal contributions, averaged over the paths, with shape (rows, features).

    Path `i` starts at row `i` of `background`, and replaces feature `j` at step
    `permutations[i, j]`.
    """
    path_count, feature_count = permutations.shape
    path_indices = np.tile(np.arange(path_count), len(row_indices))
    starts, ends = background.take(path_indices), data.take(np.repeat(row_indices, path_count))
    replacement_steps, all_indices = permutations[path_indices], np.arange(len(path_indices))
    predictions = [
        predictor.predict(starts.replace_features(ends, replacement_steps < step), all_indices)
        for step in range(feature_count + 1)
    ]
    contributions = np.take_along_axis(np.diff(predictions, axis=0).T, replacement_steps, axis=1)
    return contributions.reshape(len(row_indices), path_count, feature_count).mean(axis=1)
