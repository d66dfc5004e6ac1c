import ast
import json
import runpy

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import bench
from bench.data.encoding import Schema
from bench.data.loader import load_table
from bench.data.table import TableInfo
from bench.export.model_inputs import list_inputs, to_input_arrays
from bench.export.usage_code import generate_usage_code
from bench.models.neural.keras_engine import isolate_keras_session, keras
from bench.report.recipe_files import write_recipe_files
from bench.utils.seeds import derive_seed
from tests.support import (
    SPECIAL_CHARACTER_CATEGORY,
    SPECIAL_CHARACTER_COLUMN,
    make_mixed_table,
    make_quadratic_table,
)


def make_new_frame():
    frame = make_mixed_table(30, seed=1).drop(columns="y").astype({"code": "Int64"})
    frame.loc[0, ["kind", "code"]] = ["never seen", 77]
    frame.loc[1, ["b", "day"]] = [1e9, pd.NaT]
    return frame


def assert_matches_predict(result, frame, predictions):
    expected = result.predict(frame, result.analysis.results.info.exported)["prediction"]
    np.testing.assert_allclose(
        predictions, expected, rtol=0, atol=1e-4 * result.predictions["target"].std()
    )


def run_usage_code(result):
    """Run the report's code in the current directory, and return its variables."""
    results = result.analysis.results
    exec(generate_usage_code(results.schema, results.table.info), namespace := {})
    return namespace


def test_usage_snippet_runs_without_this_package(mixed_run, python, tmp_path):
    make_new_frame().to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "model.keras").write_bytes((mixed_run.directory / "model.keras").read_bytes())
    code = (mixed_run.directory / "report.md").read_text().split("```python\n")[1].split("```")[0]
    process = python(
        "-c", f"import sys; sys.modules['bench'] = None\n{code}\nprint(predictions.tolist())"
    )
    assert process.returncode == 0, process.stderr
    assert_matches_predict(mixed_run, tmp_path / "new.csv", json.loads(process.stdout))


@pytest.mark.parametrize(
    ("columns", "recipe"),
    [
        (["kind"], {"depth": 0}),
        (
            ["c"],
            {"scaler": "robust", "target_scaler": "minmax", "activation": "selu", "dropout": 0.2},
        ),
        (
            ["b", "code", "day"],
            {"scaler": "piecewise48", "target_scaler": "log", "activation": "gelu"},
        ),
    ],
)
def test_exported_model_matches_predict_for_all_network_types(columns, recipe, run, monkeypatch):
    result = run(make_mixed_table()[[*columns, "y"]], "y", trials=0, recipes=[recipe], export=True)
    monkeypatch.chdir(result.directory)
    make_new_frame().to_csv("new.csv", index=False)
    namespace = run_usage_code(result)
    assert_matches_predict(result, "new.csv", namespace["predictions"])
    assert all(type(layer).__module__.startswith("keras.") for layer in namespace["model"].layers)


def test_column_can_have_the_name_of_a_keras_operation(run):
    names = ["exp", "minimum", "add", "cast", "take", "where", "dense", "column 1", "a/b", "a_b"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 10)), columns=names)
    result = run(frame.assign(y=np.exp(frame["exp"] / 4 + frame["a/b"] / 9)), "y", export=True)
    assert result.analysis.results.models["ensemble"].linear_weight > 0
    model = keras.models.load_model(result.directory / "model.keras")
    columns = {name: frame[name].to_numpy() for name in reversed(names)}
    assert_matches_predict(result, frame, model.predict(columns, verbose=0)[:, 0])


def test_keras_predict_accepts_one_dimensional_columns(run):
    frame = make_quadratic_table().assign(kind=["u", "v"] * 60)
    result = run(frame, "y", export=True)
    model = keras.models.load_model(result.directory / "model.keras")
    columns = {tensor.name: frame[tensor.name].to_numpy() for tensor in model.inputs}
    assert_matches_predict(result, frame, model.predict(columns, verbose=0)[:, 0])


@pytest.mark.parametrize(("column", "cell"), [("b", "7,603"), ("day", "02/03/2021")])
def test_usage_snippet_raises_on_unparseable_values(column, cell, mixed_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_new_frame().assign(**{column: cell}).to_csv("new.csv", index=False)
    monkeypatch.setattr(keras.models, "load_model", lambda path: None)
    with pytest.raises(ValueError, match=cell):
        run_usage_code(mixed_run)


@given(st.lists(st.text("a \"'\\", min_size=1, max_size=120), min_size=1, unique=True))
@example(["a long question " * 8, "b"])
def test_usage_snippet_quotes_arbitrary_column_names(names):
    info = TableInfo(name="table", target="y", columns=())
    code = generate_usage_code(Schema.from_frame(pd.DataFrame(0.0, [0], names)), info)
    (loop,) = (node for node in ast.parse(code).body if isinstance(node, ast.For))
    assert ast.literal_eval(loop.iter) == names


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ({"scaler": "piecewise4", "scale_rate": 4, "loss": "rmse", "restarts": [3]}, {}),
        (
            {"scaler": "whitened", "optimizer": "sgd", "momentum": 0.9, "target_scaler": "log"},
            {"weight": "w", "order_by": "day"},
        ),
    ],
    ids=["CSV file", "weighted and time-ordered"],
)
def test_training_script_reproduces_the_last_fold_error(
    recipe, options, run, write, monkeypatch, capsys
):
    path = write(make_mixed_table(900).assign(w=np.arange(900) % 3 + 1).to_csv(index=False))
    base_recipe = {
        "depth": 1,
        "width": 32,
        "epochs": 10,
        "learning_rate": 0.02,
        "schedule": "cosine",
    }
    result = run(path, "y", trials=0, recipes=[base_recipe | recipe], **options)
    write_recipe_files(result.analysis.results, result.directory)
    monkeypatch.setattr("sys.argv", ["train.py"])
    monkeypatch.setattr(keras.utils, "set_random_seed", lambda seed: None)
    with isolate_keras_session(1):
        namespace = runpy.run_path(str(result.directory / "train.py"))
    assert ("bench" in namespace) == bool(options)
    np.testing.assert_array_equal(namespace["test"], result.folds[-1][1])
    error = float(capsys.readouterr().out.split()[-1])
    assert error == pytest.approx(result.analysis.fold_errors["rmse"]["custom"].iloc[-1], rel=0.35)


def test_usage_snippet_parses_times_durations_flags_and_sentinels_like_predict(
    run, write, monkeypatch
):
    frame = make_quadratic_table().assign(
        at=[f"{row * 7 % 24}:{row % 60:02}" for row in range(120)],
        took=[f"{row % 5}h {row * 3 % 60}m" for row in range(120)],
        tick=[1, None] * 60,
        a=lambda data: data["a"].abs().mask(data["c"] > 1, -9999),
    )
    result = run(
        write(frame.to_csv(index=False), "new.csv"),
        "y",
        trials=0,
        recipes=[{"epochs": 3}],
        export=True,
    )
    monkeypatch.chdir(result.directory)
    frame.to_csv("new.csv", index=False)
    assert_matches_predict(result, "new.csv", run_usage_code(result)["predictions"])


@pytest.mark.parametrize(
    ("header", "cells", "needs_package"),
    [
        ('"Floor\n  area"', ["1.5", " 7", "-", "", "1e2"], False),
        ("Cafe\u0301", ["a  b", " c", "NA"], False),
        ("day", ["2021-03-04", "2021-05-06T07:00+02:00", "2022-01-01 ", ""], False),
        ("day", ["4 March 2021", "7 May 2022"], True),
        ("took", ["1 hr 5 mins", "PT2H", "3h"], True),
        ("views", ["12K", "1.5M", "800"], True),
        ("sex", ["Male", "male", "Female"], True),
        ("x", ["1", "2", "4.5"], True),
    ],
)
def test_usage_snippet_reads_the_training_file(header, cells, needs_package, write, monkeypatch):
    lines = [f"{i * i % 17},{cells[i % len(cells)]},{i * 7 % 11}" for i in range(60)]
    path = write("\n".join([f"x,{header},y", *lines]), "new.csv")
    table = load_table(bench.Source(data=path, target="y"))
    schema = Schema.from_table(table)
    code = generate_usage_code(schema, table.info)
    assert ("import bench" in code) == needs_package
    if not needs_package:
        monkeypatch.chdir(path.parent)
        monkeypatch.setattr(keras.models, "load_model", lambda path: None)
        exec(code[: code.index("predictions = ")], namespace := {})
        expected = to_input_arrays(table.features, list_inputs(schema, table.info.columns))
        for name, tensor in namespace["inputs"].items():
            actual = [x.decode() if isinstance(x, bytes) else x for x in tensor.numpy()]
            np.testing.assert_array_equal(actual, expected.pop(name))
        assert not expected


@pytest.mark.parametrize("options", [{}, {"order_by": "t"}], ids=["shuffled", "time-ordered"])
def test_predict_reproduces_the_scored_predictions(options, run, monkeypatch):
    """With a holdout set and equal seeds, the final search is identical to the outer one."""

    def derive_outer_split_seed(*parts):
        return derive_seed(*("0.0" if part == "final" else part for part in parts))

    learners = ("models.neural.learner", "models.array_learner")
    for module in ("data.splitting.splits", "search.experiment", *learners):
        monkeypatch.setattr(f"bench.{module}.derive_seed", derive_outer_split_seed)
    frame = make_mixed_table(130).assign(t=np.arange(130) * 1.5)
    tuners = ["optuna-hyperband", "random"]
    result = run(
        frame[:90],
        "y",
        test=frame[90:],
        trees=True,
        tuners=tuners,
        recipes=[{"epochs": 9}],
        **options,
    )
    reopened = bench.open_run(result.directory)
    assert len(reopened.analysis.results.models["ensemble"].members) > 1
    for method in result.leaderboard.index:
        output = reopened.predict(frame[90:], method)["prediction"]
        np.testing.assert_allclose(output, result.predictions[method], atol=1e-5, err_msg=method)


def test_predict_preserves_rows_and_columns_without_tensorflow_or_sklearn(
    mixed_run, python, tmp_path
):
    frame = (
        make_new_frame().iloc[:, ::-1].assign(prediction="=cmd()").rename(columns={"kind": " KIND"})
    )
    frame.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    code = "import sys; sys.modules.update(tensorflow=None, sklearn=None); import bench.__main__"
    process = python(
        "-c",
        code,
        "predict",
        mixed_run.directory,
        "new.csv",
        "--out",
        "out.csv",
        "--method",
        "ensemble",
    )
    assert process.returncode == 0, process.stderr
    out = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(
        out["prediction"], mixed_run.predict(make_new_frame(), "ensemble")["prediction"]
    )
    assert (out["prediction_low"] < out["prediction"]).all()
    assert list(out["out_of_range"][:2]) == [True, True]
    assert not out["out_of_range"].all()
    assert set(out["prediction (input)"]) == {"'=cmd()"}
    assert f"'{SPECIAL_CHARACTER_CATEGORY}" in set(out["KIND"])


def test_missing_column_error_names_the_column(mixed_run):
    with pytest.raises(bench.InputError, match="'day'"):
        mixed_run.predict(make_new_frame().drop(columns="day"))


def test_unparseable_cells_are_flagged(mixed_run):
    output = mixed_run.predict(make_new_frame().assign(**{SPECIAL_CHARACTER_COLUMN: "big"}))
    assert output["out_of_range_columns"].str.contains(SPECIAL_CHARACTER_COLUMN, regex=False).all()


def test_new_rows_are_parsed_with_the_training_file_format(run, write):
    lines = [
        f"{13 + i % 15}/03/2021;{i}.{i * 37 % 900 + 100},5;{i * i % 31} kg;{i % 9}"
        for i in range(1, 60)
    ]
    result = run(write("\n".join(["day;x;mass;y", *lines])), "y", trials=0)
    typed = pd.DataFrame({"day": [pd.Timestamp("2021-03-02")], "x": 1234.0, "mass": 3})
    ambiguous = write("day;x;mass\n02/03/2021;1.234;3 kg", "new.csv")
    assert (
        result.predict(ambiguous, "linear").at[0, "prediction"]
        == result.predict(typed, "linear").at[0, "prediction"]
    )
    with pytest.raises(bench.InputError, match="'kg'"):
        result.predict(write("day;x;mass\n02/03/2021;1;3 km", "new.csv"))


def test_headerless_file_can_omit_the_target(run, write):
    frame = make_quadratic_table()[["y", "a", "b"]]
    result = run(write(frame.to_csv(header=False, index=False)), "1", trials=0)
    with_target = write(frame.to_csv(header=False, index=False), "a")
    without_target = write(frame[["a", "b"]].to_csv(header=False, index=False), "b")
    expected = list(result.predict(with_target)["prediction"])
    assert list(result.predict(without_target)["prediction"]) == expected


def test_exported_model_clips_predictions(run):
    x = np.random.default_rng(0).uniform(size=(80, 6))
    frame = pd.DataFrame(x, columns=[*"abcdef"]).assign(y=x.sum(axis=1) - 3)
    recipe = {"depth": 0, "learning_rate": 0.03}
    result = run(frame, "y", trials=0, recipes=[recipe], export=True)
    outliers = {name: np.array([-9.0, 9.0]) for name in "abcdef"}
    low, high = frame["y"].min(), frame["y"].max()
    predicted = keras.models.load_model(result.directory / "model.keras").predict(
        outliers, verbose=0
    )
    np.testing.assert_allclose(predicted[:, 0], [2 * low - high, 2 * high - low], rtol=1e-6)
