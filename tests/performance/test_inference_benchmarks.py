"""Benchmarks of deployed models, for `python -m benchmarks.compare`."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import bench
from tests.support import MINIMAL_OPTIONS, TINY_SPACE

pytestmark = pytest.mark.benchmark(min_rounds=3, max_time=0.5)


def make_features(row_count):
    """Return 20 columns: numbers with missing values, categories, a flag, a date and a unit."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 12))).add_prefix("x")
    for index in range(5):
        frame[f"c{index}"] = rng.choice([*"uvwxyz"], row_count)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D")
    return frame.assign(
        x0=frame["x0"].mask(rng.random(row_count) < 0.1),
        flag=rng.random(row_count) < 0.5,
        day=days.strftime("%d/%m/%Y"),
        mass=[f"{mass} kg" for mass in rng.integers(1, 300, row_count)],
    )


@pytest.fixture(scope="module")
def deployed_run(tmp_path_factory):
    frame = make_features(150)
    frame["y"] = frame["x1"] + np.sign(frame["x2"])
    options = MINIMAL_OPTIONS | {"space": TINY_SPACE, "export": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.workflows.nested_cv.pipeline.write_outputs", lambda *_: None)
        run = bench.run(frame, "y", out=tmp_path_factory.mktemp("deployed"), **options)
    run.predict(frame, "blend")  # Loading the model would leave a benchmark time for few rounds.
    return run


def test_predict_one_row(benchmark, deployed_run):
    assert len(benchmark(deployed_run.predict, make_features(1), "blend")) == 1


def test_predict_one_dict(benchmark, deployed_run):
    assert len(benchmark(deployed_run.predict, make_features(1).iloc[0].to_dict(), "blend")) == 1


def test_predict_a_million_rows(benchmark, deployed_run):
    frame = pd.concat([make_features(1000)] * (2 if benchmark.disabled else 1000))
    assert len(benchmark(deployed_run.predict, frame, "blend")) == len(frame)


def test_onnx_one_row(benchmark, deployed_run, tmp_path):
    session = onnxruntime.InferenceSession(deployed_run.export(tmp_path / "model.onnx", "blend"))
    prediction, low, high = benchmark(
        session.run, None, deployed_run.prepare_inputs(make_features(1))
    )
    assert low < prediction < high
