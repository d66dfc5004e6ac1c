"""Learned scales, lookups and whitening, which change how the first layer is trained."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench import Source
from bench.config.settings import Settings
from bench.data.encoding import to_arrays
from bench.data.loader import load_table
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.models.neural import keras_engine, numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.sparse_inputs import SparseInputs
from bench.models.neural.spec import NetworkSpec
from bench.models.preprocessing import fit_feature_map
from bench.models.workload import Workload
from tests.support import make_job, make_mixed_table


@pytest.mark.parametrize(("loss", "optimizer"), [("huber", "rmsprop"), ("rmse", "adam")])
def test_sample_weights_and_learned_scales_match_keras(loss, optimizer):
    unweighted = make_job(loss=loss, optimizer=optimizer, scale_rate=4, weight_decay=0.1)
    job = replace(
        unweighted, sample_weight=np.random.default_rng(0).exponential(size=75).astype("f4")
    )
    actual, expected = numba_engine.train(job), keras_engine.train(job)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-4, rtol=0)
    np.testing.assert_allclose(actual.training_loss, expected.training_loss, rtol=1e-4)
    assert np.abs(numba_engine.train(unweighted).weights - actual.weights).max() > 0.01


@pytest.mark.parametrize(
    "options", [{"layers": (40, 7), "scale_rate": 4}, {"layers": (16,), "batch_size": 33}]
)
def test_sparse_inputs_train_like_dense_inputs(options):
    table = load_table(Source(data=make_mixed_table(200), target="y"))
    data, row_indices = to_arrays(table.features), np.arange(200)
    features = fit_feature_map(data, row_indices[:150], "piecewise48")  # Others exceed its range.
    layout, target = SparseInputs.from_feature_map(features), (table.target - 12).astype("f4")
    config = NetworkSpec(**{"epochs": 3, "optimizer": "sgd", "learning_rate": 0.01} | options)
    dense_fit = numba_engine.train(
        TrainingJob(config, features.transform(data, row_indices), target, seed=1)
    )
    sparse_fit = numba_engine.train(
        TrainingJob(
            config, layout.transform(features, data, row_indices), target, 1, sparse_inputs=layout
        )
    )
    np.testing.assert_allclose(sparse_fit.weights, dense_fit.weights, atol=1e-5)


def test_whitening_learns_difference_of_collinear_features():
    rng = np.random.default_rng(0)
    common, signal = rng.normal(size=(2, 400))
    data = to_arrays(pd.DataFrame({"a": common, "b": common + signal / 50}))
    split = Split("0.0", 0, 0, np.arange(300), np.arange(300, 400), np.zeros(300, int), False)
    workload = Workload(data, signal, [split], Settings())

    def compute_test_error(**params):
        learner = NetworkLearner.create_learner(
            {"layers": [16], "epochs": 12, "learning_rate": 0.01} | params
        )
        fitted = learner.fit(workload, split, FULL_TRAINING_SET)
        return workload.compute_error(split.test, fitted.predictor.predict(data, split.test))

    assert compute_test_error(scaler="standard") > 0.8
    assert compute_test_error(scaler="whitened") < 0.15
    assert compute_test_error(scaler="whitened", restarts=[11], learning_rate=0.005) < 0.2
