import inspect
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import bench
from bench.storage import shapes
from bench.tuners.optuna_tuners import Random
from bench.utils.files import write_atomically
from tests.support import ROOT, TINY_OPTIONS, make_mixed_table, make_quadratic_table

FORMAT_1_DIRECTORY = ROOT / "tests" / "fixtures" / "format-1"


@pytest.fixture
def run_directory(run, tmp_path):
    run(make_quadratic_table(), "y", out=tmp_path / "run", trials=2)
    return tmp_path / "run"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (make_quadratic_table(), {"seed": 1}, "`seed` was 0 and is now 1"),
        (make_quadratic_table(), {"trials": 1}, "`trials` was 2 and is now 1"),
        (make_quadratic_table(), {"drop": "c"}, "columns"),
        (make_quadratic_table(), {"space": {"depth": 1}}, "depth"),
        (make_quadratic_table(seed=1), {}, "checksum"),
    ],
)
def test_resume_error_names_the_conflicting_change(frame, options, message, run_directory, run):
    before = bench.open_run(run_directory).predictions
    with pytest.raises(bench.InputError, match=message) as raised:
        run(frame, "y", out=run_directory, **{"trials": 2} | options)
    assert raised.value.parameter == "out"
    assert bench.open_run(run_directory).predictions.equals(before)


@pytest.mark.parametrize("name", ["thesis.txt", "report.html", "store.sqlite"])
def test_directory_with_unrelated_files_is_not_modified(name, run, tmp_path):
    (tmp_path / name).write_text("user content, too long for an empty database")
    before = read_files(tmp_path)
    with pytest.raises(bench.InputError):
        run(make_quadratic_table(), "y", out=tmp_path)
    assert read_files(tmp_path) == before


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:30_000])


def make_sql_mutation(statement):
    def mutate(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return mutate


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (truncate_file, "corrupt"),
        (make_sql_mutation("UPDATE records SET fields = replace(fields, '1', '2')"), "corrupt"),
        (make_sql_mutation("PRAGMA user_version = 99"), "format 99"),
    ],
)
def test_corrupt_or_newer_store_is_not_modified(mutate, message, run_directory, run):
    mutate(run_directory / "store.sqlite")
    before = read_files(run_directory)
    with pytest.raises(bench.InputError, match=message):
        bench.open_run(run_directory)
    with pytest.raises(bench.InputError, match=message):
        run(make_quadratic_table(), "y", out=run_directory, trials=2)
    assert read_files(run_directory) == before


def test_failed_atomic_write_preserves_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with (
        pytest.raises(OSError, match="full"),
        write_atomically(tmp_path / "a.txt") as temporary_path,
    ):
        temporary_path.write_text("ne")
        raise OSError("full")
    assert read_files(tmp_path) == {"a.txt": b"old"}


def test_format_1_run_keeps_its_scores_and_predictions(cli, tmp_path):
    """The fixture is never regenerated: it represents the runs that users have stored."""
    shutil.copy(FORMAT_1_DIRECTORY / "store.sqlite", tmp_path)
    assert cli("report", tmp_path)[0] == 0
    old_summary, new_summary = (
        json.loads((directory / "summary.json").read_text())
        for directory in (FORMAT_1_DIRECTORY, tmp_path)
    )
    scores = [
        {method["name"]: method["rmse"] for method in summary["methods"]}
        for summary in (old_summary, new_summary)
    ]
    assert scores[1] == pytest.approx(scores[0])
    expected = pd.read_csv(FORMAT_1_DIRECTORY / "served.csv")
    for method in expected:
        predicted = bench.open_run(tmp_path).predict(make_mixed_table(10, seed=1), method)[
            "prediction"
        ]
        np.testing.assert_allclose(predicted, expected[method], rtol=1e-4)


class BrokenTuner(bench.Tuner):
    def ask(self):
        raise SystemExit

    def tell(self, params, score):
        pass


def test_only_finished_searches_constrain_a_resumed_run(run_directory, run):
    before = bench.open_run(run_directory).predictions
    with pytest.raises(bench.InputError, match="Cannot reach"):
        run(make_quadratic_table(), "y", out=run_directory, trials=300, scheduler="nonsense://")
    failed = run(
        make_quadratic_table(),
        "y",
        out=run_directory,
        trials=2,
        tuners=[*TINY_OPTIONS["tuners"], BrokenTuner],
    )
    assert "SystemExit" in failed.analysis.results.info.failures["BrokenTuner"]
    assert run(make_quadratic_table(), "y", out=run_directory, trials=2).predictions.equals(before)
    with pytest.raises(bench.InputError, match="`tuners` was"):
        run(make_quadratic_table(), "y", out=run_directory, trials=2, tuners="random")


def ask_with_typo(self):
    return self.spase


def ask_only_once(self):
    self.ask_count = getattr(self, "ask_count", 0) + 1
    return Random.ask(self) if self.ask_count == 1 else None


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (ask_with_typo, "EditedTuner failed: AttributeError.*spase"),
        (ask_only_once, "after 1 trial, and had 3"),
    ],
)
def test_bug_in_edited_tuner_preserves_stored_results(ask, message, run, tmp_path, monkeypatch):
    class EditedTuner(Random):
        pass

    options = {"out": tmp_path, "tuners": [EditedTuner, "random"], "trials": 3}
    first = run(make_quadratic_table(), "y", **options)
    (tmp_path / "model.keras").write_text("the model")
    monkeypatch.setattr(EditedTuner, "ask", ask)
    with pytest.raises(bench.InputError, match=message):
        run(make_quadratic_table(), "y", **options)
    assert bench.open_run(tmp_path).predictions.equals(first.predictions)
    assert (tmp_path / "model.keras").read_text() == "the model"


def test_time_limited_run_does_not_replace_results_of_a_larger_budget(run, tmp_path):
    first = run(make_quadratic_table(), "y", out=tmp_path, tuners="random", trials=30)
    (tmp_path / "model.keras").write_text("the model")
    with pytest.warns(UserWarning, match="time_limit"):
        limited = run(
            make_quadratic_table(), "y", out=tmp_path, trials=30, time_limit=0.001, jobs=1
        )
    assert limited.predictions.equals(first.predictions)
    assert bench.open_run(tmp_path).predictions.equals(first.predictions)
    assert (tmp_path / "model.keras").exists()


def test_model_file_is_deleted_only_when_results_change(run_directory, run):
    (run_directory / "model.keras").write_text("the model")
    run(
        make_quadratic_table(),
        "y",
        out=run_directory,
        trials=2,
        tuners=[*TINY_OPTIONS["tuners"], BrokenTuner],
    )
    assert (run_directory / "model.keras").exists()
    before = bench.open_run(run_directory).predict(make_quadratic_table(), "ensemble")["prediction"]
    larger = run(make_quadratic_table(), "y", out=run_directory, trials=30)
    assert not larger.predict(make_quadratic_table(), "ensemble")["prediction"].equals(before)
    assert not (run_directory / "model.keras").exists()


def test_conflicting_suite_is_not_modified(tmp_path, no_reports, monkeypatch):
    monkeypatch.setattr("bench.workflows.nested_cv.runner.write_suite", lambda *_: None)
    options = TINY_OPTIONS | {"out": tmp_path, "target": "y", "export": False, "trials": 1}
    bench.run_suite([make_quadratic_table(), make_quadratic_table(seed=1)], **options)
    before = (tmp_path / "suite.json").read_text()
    with pytest.raises(bench.InputError, match="different run"):
        bench.run_suite(
            [make_quadratic_table(), make_quadratic_table(seed=2), "no.csv"],
            **options | {"trials": 2},
        )
    assert (tmp_path / "suite.json").read_text() == before
    assert bench.open_run(tmp_path / "table").analysis.results.info.settings.trials == 1


def test_format_1_run_cannot_be_resumed_and_is_not_modified(run, tmp_path):
    shutil.copy(FORMAT_1_DIRECTORY / "store.sqlite", tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(bench.InputError, match="read but not resumed"):
        run(make_mixed_table(), "y", out=tmp_path)
    assert read_files(tmp_path) == before


def test_results_round_trip_through_the_store(run):
    result = run(
        make_mixed_table(), "y", space={"depth": [0, 1], "width": 4, "epochs": 3}, trials=2
    )
    reopened = bench.open_run(result.directory)
    written, read = result.analysis.results, reopened.analysis.results
    assert (read.info, read.table.info, read.space) == (
        written.info,
        written.table.info,
        written.space.model_copy(
            update={"initial_params": (), "has_learning_curves": False, "prior_key": None}
        ),
    )
    for name in written.models:
        assert reopened.predict(make_mixed_table(), name).equals(
            result.predict(make_mixed_table(), name)
        )


def test_shapes_cover_every_attribute():
    # The codec stores these itself.
    exempt_names = {"settings", "methods", "format", "columns", "searched", "conditions", "trend"}
    exempt_names |= {"predictors", "info", "features", "width", "ids", "target_column"}
    exempt_names |= {"tuple_literals", "source_frame", "encoders"}
    # Only a search uses these.
    exempt_names |= {"initial_params", "has_learning_curves", "racing", "search_rows", "prior_key"}
    for shape in [value for value in vars(shapes).values() if isinstance(value, shapes.Shape)]:
        attributes = set(inspect.signature(shape.kind).parameters)
        attributes -= {"trials", "folds"} if shape is shapes.SPACE else set()  # See its settings.
        assert attributes - exempt_names == set(shape.attributes.values()), shape.kind
