"""Exported models are compared with `predict`, in onnxruntime and in Keras."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import bench
from bench.analysis.run import Analysis
from bench.data.encoding import to_arrays
from bench.export.onnx_model import to_onnx
from bench.models.model import Member, Model
from bench.models.neural.kernels.activations import ACTIVATIONS
from bench.models.neural.predictor import Network
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import count_weights
from bench.models.preprocessing import fit_feature_map, fit_target_map
from tests.support import MINIMAL_OPTIONS, ROOT, TINY_SPACE, make_mixed_table, make_quadratic_table

OUTPUT_NAMES = ["prediction", "prediction_low", "prediction_high"]


def run_onnx(model, inputs):
    """Return the (rows, 3) outputs of a model or a file."""
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.column_stack(session.run(None, inputs))


def to_days(dates):
    return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def assert_estimator_matches(model, frame, inputs, target, level=0.9):
    expected = np.c_[model.predict(frame), model.predict_interval(frame, level)]
    actual = run_onnx(model.to_onnx(level=level), inputs)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.std(target))


def fit_estimator(features, target, **options):
    return bench.TunedRegressor(2, space=TINY_SPACE, folds=2, **options).fit(features, target)


def test_every_method_matches_predict(mixed_run, tmp_path):
    frame = make_mixed_table(515, seed=1).drop(columns="y").astype({"code": float})
    frame.loc[0, ["kind", "code"]] = ["never seen", 77]
    frame.loc[1, ["b", "c", "day"]] = [1e9, np.nan, pd.NaT]
    frame.loc[2, ["kind", "day"]] = ["N/A", pd.Timestamp("1960-02-03 04:05")]
    frame["kind"] = frame["kind"].fillna("")
    inputs = {name: frame[name].to_numpy() for name in frame} | {"day": to_days(frame["day"])}
    tolerance = 1e-5 * mixed_run.table["y"].std()
    for method in mixed_run.leaderboard.index:
        actual = run_onnx(mixed_run.export(tmp_path / "model.onnx", method, level=0.8), inputs)
        expected = mixed_run.predict(frame, method, level=0.8)[OUTPUT_NAMES]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=method)
    prepared = mixed_run.prepare_inputs(frame)
    np.testing.assert_array_equal(run_onnx(tmp_path / "model.onnx", prepared), actual)


def test_command_writes_the_recommended_method(mixed_run, cli, tmp_path):
    status, stdout, _ = cli("export", mixed_run.directory, "--out", "exported.onnx")
    assert status == 0
    model = onnx.load(tmp_path / "exported.onnx")
    names = list(mixed_run.table)[:-1]
    assert [value.name for value in model.graph.input] == names
    assert [value.name for value in model.graph.output] == OUTPUT_NAMES
    assert {opset.domain for opset in model.opset_import} == {"", "ai.onnx.ml"}
    assert all(name in stdout for name in names)
    frame = make_mixed_table(3).astype({"kind": object}).fillna({"kind": ""})
    inputs = mixed_run.prepare_inputs(frame)
    np.testing.assert_allclose(
        run_onnx(model, inputs), mixed_run.predict(frame)[OUTPUT_NAMES], 1e-5
    )
    assert run_onnx(model, {name: x[:0] for name, x in inputs.items()}).shape == (0, 3)
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(model, inputs | {"b": np.zeros(4)})


@pytest.mark.parametrize("name", ["table.csv", "missing/model.onnx"])
def test_invalid_path_is_rejected(name, mixed_run, write):
    existing = write("a,b")
    with pytest.raises(bench.InputError, match=name):
        mixed_run.export(existing.parent / name)
    assert existing.read_text() == "a,b"


def test_blend_with_a_custom_model_is_rejected(mixed_run, tmp_path):
    results = mixed_run.analysis.results
    blend = Model((*results.models["blend"].members, Member("mine", {}, 0.5, np.nan, ())))
    analysis = Analysis(replace(results, models=results.models | {"blend": blend}))
    with pytest.raises(bench.InputError, match=r"custom model mine.*ensemble"):
        bench.Run(mixed_run.directory, analysis).export(tmp_path / "model.onnx", "blend")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "path",
    [
        "format-2/suite/timed",
        pytest.param("format-2/suite/cells", marks=pytest.mark.slow),
        pytest.param("format-1", marks=pytest.mark.slow),
    ],
)
def test_released_run_is_exported(path, tmp_path):
    """Models of `timed` depend on the last bit of the weekdays' cosines."""
    result = bench.open_run(shutil.copytree(ROOT / "tests" / "fixtures" / path, tmp_path / "run"))
    inputs, tolerance = (
        result.prepare_inputs(result.table),
        1e-5 * result.predictions["target"].std(),
    )
    for method in result.leaderboard.index.difference(["custom"]):
        actual = run_onnx(result.export(tmp_path / "model.onnx", method), inputs)
        expected = result.predict(result.table, method)[OUTPUT_NAMES]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=method)


@pytest.mark.filterwarnings("ignore:The folds go forward")
@pytest.mark.parametrize("is_exponential", [False, True])
def test_trend_is_extrapolated_with_wider_intervals(is_exponential):
    rng, days = np.random.default_rng(0), np.arange(400)
    frame = pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=400), "x": rng.normal(size=400)}
    )
    target = days / 100 + 0.1 * frame["x"] + 0.05 * rng.normal(size=400)
    target = np.exp(target) if is_exponential else target
    model = fit_estimator(frame[:150], target[:150])
    assert bool(model.model_.trend.rate) == is_exponential != bool(model.model_.trend.slope)
    frame.loc[0, "date"] = pd.NaT
    inputs = {"date": to_days(frame["date"]), "x": frame["x"].to_numpy()}
    assert_estimator_matches(model, frame, inputs, target)


def test_column_names_sentinels_and_flags_need_no_preparation():
    frame = make_quadratic_table().rename(columns={"a": "prediction", "b": "_constant0"})
    frame["c"] = frame["c"].abs().mask(frame["c"] > 1, -9999)
    frame["tick"] = [1, np.nan] * 60
    target = frame.pop("y") + frame["tick"].fillna(0)
    with pytest.warns(UserWarning, match="9999"):
        model = fit_estimator(frame, target)
    assert_estimator_matches(model, frame, {name: frame[name].to_numpy() for name in frame}, target)


def test_table_without_numeric_features():
    frame = pd.DataFrame({"kind": ["u", "v", "w"] * 40})
    target = np.arange(120) % 3 + np.random.default_rng(0).normal(size=120)
    model = fit_estimator(frame, target, blend=True)
    assert_estimator_matches(model, frame, {"kind": frame["kind"].to_numpy(object)}, target)


def test_every_activation():
    frame = make_quadratic_table()
    target, data = frame.pop("y").to_numpy(), to_arrays(frame)
    model = fit_estimator(frame, target)._model
    maps = fit_feature_map(data, np.arange(120), "standard"), fit_target_map(target, "log")
    inputs = {name: frame[name].to_numpy() for name in frame}
    for activation in ACTIVATIONS:
        spec = NetworkSpec(layers=(5, 4), activation=activation)
        weights = np.random.default_rng(0).normal(0, 0.5, count_weights(spec, 3)).astype(np.float32)
        model = replace(model, predictor=Network(spec, *maps, weights))
        actual = run_onnx(to_onnx(model, data.schema, (), frame, 0.9), inputs)[:, 0]
        np.testing.assert_allclose(actual, model.predict(data), atol=1e-5, err_msg=activation)


@pytest.mark.slow
def test_text_matches_predict_in_onnx_and_keras(run, tmp_path):
    from bench.export.keras_model import keras

    rng = np.random.default_rng(0)
    words = np.array(
        ["red", "Oak", "table", "STEEL", "Über", "слон", "辛いラーメン", "4x4", "new", "old"]
    )
    effects, indices = rng.normal(size=len(words)), rng.integers(len(words), size=(400, 5))
    titles = [rng.choice([" ", ", ", "-", " | "]).join(words[row]) for row in indices]
    unrelated = [" ".join(rng.choice(words, 5)) for _ in range(400)]
    frame = pd.DataFrame({"title": titles, "note": unrelated, "x": rng.normal(size=400)})
    target = effects[indices].sum(axis=1) + frame["x"]
    options = MINIMAL_OPTIONS | {"text": ["title", "note"], "export": True}
    result = run(frame.assign(y=target)[:300], "y", **options)
    assert result.leaderboard.at["ensemble", "r2"] > 0.8
    frame.loc[:5, "title"] = ["", "X", " -- ", "ÜBER СЛОН x red", "a" * 40 + " oak", "とても辛い"]
    inputs = {name: frame[name].to_numpy() for name in frame}
    expected, tolerance = result.predict(frame, "ensemble"), 1e-5 * target.std()
    assert not expected["out_of_range_columns"].str.contains("title").any()
    actual = run_onnx(result.export(tmp_path / "model.onnx", "ensemble"), inputs)
    np.testing.assert_allclose(actual, expected[OUTPUT_NAMES], rtol=0, atol=tolerance)
    outputs = keras.models.load_model(result.directory / "model.keras")(inputs)
    np.testing.assert_allclose(np.ravel(outputs), expected["prediction"], rtol=0, atol=tolerance)
