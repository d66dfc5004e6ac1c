"""Benchmarks for `python -m benchmarks.compare`. The test suite runs each once, untimed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVR

import bench
from bench import Source
from bench.analysis.run import Analysis
from bench.data.encoding import to_arrays
from bench.data.loader import load_table
from bench.models.neural import numba_engine
from bench.models.neural.job import TrainingJob
from bench.models.neural.spaces import load_space
from bench.models.neural.sparse_inputs import SparseInputs
from bench.models.neural.spec import NetworkSpec
from bench.models.preprocessing import fit_feature_map
from bench.report.outputs import write_outputs
from bench.report.verdict import format_verdict
from bench.tuners.registry import TUNERS
from bench.tuners.specs import TunerSpec
from tests.support import TINY_OPTIONS, make_mixed_table, make_quadratic_table

pytestmark = pytest.mark.benchmark(min_rounds=3, max_time=0.5)


@pytest.mark.parametrize("decimal", [".", ","])
def test_load(benchmark, write, decimal):
    path = write(make_mixed_table(20_000).to_csv(sep=";", decimal=decimal))
    assert benchmark(load_table, Source(data=path, target="y")).row_count == 20_000


@pytest.mark.parametrize(("scaler", "width"), [("standard", 4), ("piecewise16", 64)])
def test_preprocess(benchmark, scaler, width):
    data, row_indices = to_arrays(make_quadratic_table(50_000)), np.arange(50_000)
    assert (
        benchmark(
            lambda: fit_feature_map(data, row_indices, scaler).transform(data, row_indices)
        ).shape[1]
        == width
    )


@pytest.mark.parametrize("layers", [(16,), (64, 64), (256, 256, 128)], ids=str)
def test_engine(benchmark, layers):
    inputs = np.random.default_rng(0).normal(size=(320, 9)).astype(np.float32)
    fit = benchmark(
        numba_engine.train,
        TrainingJob(NetworkSpec(layers=layers), inputs, inputs[:, 0].copy(), seed=0),
    )
    assert fit.training_loss[-1] < 0.1 * fit.training_loss[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, tuner in TUNERS.items() if not tuner.extra])
def test_tuner(benchmark, name):
    space, tuner_class = load_space("lists", row_count=1), TunerSpec(name, name).load()

    def run_search():
        tuner, proposals = tuner_class(space, 1), []
        for _ in range(11 if name == "kt-bayesian" else 40):
            tuner.tell(params := tuner.ask(), params["learning_rate"])
            proposals.append(params)
        return proposals

    proposals = benchmark(run_search)
    assert len({str(params) for params in proposals}) > 5
    for params in proposals:
        assert params["learning_rate"] in space.searched["learning_rate"].values


@pytest.mark.slow
def test_analysis(benchmark, mixed_run):
    results = mixed_run.analysis.results
    verdict = benchmark(lambda: format_verdict(Analysis(results)))
    squared_errors = (
        results.predictions[mixed_run.recommended] - results.predictions["target"]
    ) ** 2
    rmse = np.sqrt(squared_errors.groupby(results.predictions["fold"]).mean()).mean()
    assert f"{rmse:#.4g}" in verdict


def test_report(benchmark, mixed_run, tmp_path):
    benchmark(write_outputs, mixed_run.analysis, tmp_path)
    assert {"report.html", "report.md", "summary.json"} <= {
        path.name for path in tmp_path.iterdir()
    }


def test_predict(benchmark, mixed_run):
    assert len(benchmark(mixed_run.predict, make_mixed_table(50_000), "ensemble")) == 50_000


def test_small_run(benchmark, run):
    assert benchmark(run, make_quadratic_table(), "y").leaderboard.at["ensemble", "r2"] > 0.5


def test_engine_on_many_bins(benchmark):
    data, row_indices = to_arrays(make_quadratic_table(2000)), np.arange(2000)
    feature_map = fit_feature_map(data, row_indices, "piecewise48")
    sparse_inputs, spec = (
        SparseInputs.from_feature_map(feature_map),
        NetworkSpec(epochs=10, batch_size=128, scale_rate=6),
    )
    target = data.numeric[:, 0].astype(np.float32)
    fit = benchmark(
        numba_engine.train,
        TrainingJob(
            spec,
            sparse_inputs.transform(feature_map, data, row_indices),
            target,
            0,
            sparse_inputs=sparse_inputs,
        ),
    )
    assert fit.training_loss[-1] < 0.1 * fit.training_loss[0]


def test_blend(benchmark):
    table, model = (
        make_quadratic_table(1000),
        bench.TunedRegressor(2, space=TINY_OPTIONS["space"], blend=True, n_jobs=1),
    )
    inputs, target = table.drop(columns="y"), table["y"]
    assert benchmark(model.fit, inputs, target).score(inputs, target) > 0.8


def test_explain(benchmark, mixed_run):
    assert "explain_base" in benchmark(mixed_run.predict, make_mixed_table(20), explain=True)


def test_wide_run(benchmark, run):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 150))).add_prefix("x")
    assert len(benchmark(run, make_quadratic_table().join(noise), "y", trials=2).importance) == 40


@pytest.mark.slow
def test_custom_model(benchmark, run):
    models = {"svr": bench.Tunable(SVR(), {"C": [0.1, 1, 10]})}
    result = benchmark(
        run, make_quadratic_table(), "y", models=models, tuners="grid", space={"epochs": 1}
    )
    assert "svr/grid" in result.leaderboard.index


def test_arena(benchmark, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("bench.workflows.arena.runner.write_arena", lambda *_: None)
    options = {"tuners": "random,optuna-tpe", "seeds": 3, "trials": 10, "jobs": 1}

    def run_arena():
        return bench.arena(
            make_quadratic_table(), "y", out=tmp_path_factory.mktemp("a"), **options
        ).pairs

    assert len(benchmark(run_arena)) == 2
