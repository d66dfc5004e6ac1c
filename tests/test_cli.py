import json
import re
import subprocess
import sys
import zipfile
from unittest.mock import Mock

import pytest

from bench import InputError
from bench.workflows.nested_cv.keras_export import KerasExporter
from tests.support import ROOT, TINY_ARGUMENTS, make_mixed_table, make_quadratic_table

HEAVY_MODULES = {
    "numpy",
    "pandas",
    "sklearn",
    "numba",
    "optuna",
    "matplotlib",
    "keras",
    "tensorflow",
}


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["list"]])
def test_help_and_list_import_no_heavy_modules(arguments, python):
    process = python("-X", "importtime", "-m", "bench", *arguments)
    assert process.returncode == 0
    assert not HEAVY_MODULES & {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run", "--dataset auto_mpg"),
        ("run --dataset auto-mpg", "'auto_mpg'"),
        ("run --data none.csv --target y", "none.csv: No such file"),
        ("run --dataset auto_mpg --tuner tpe", "'tpe'"),
        ("run --dataset auto_mpg --tuner nowhere:Mine", "nowhere:Mine"),
        ("run --dataset auto_mpg --folds 1", "--folds cannot be 1"),
        ("run --dataset auto_mpg --time-limit soon", "--time-limit cannot be 'soon'"),
        ("run --dataset auto_mpg --drop wieght", "'weight'"),
        ("run --dataset auto_mpg --separator ab", "--separator cannot be 'ab'"),
        ("compare . . --fail-if-worse 2", "--fail-if-worse cannot be '2'"),
        ("report .", "store.sqlite"),
        ("predict . a.csv --out a.csv", "overwrite"),
        ("predict . a.csv --out b.json", ".json"),
        ("predict . a.csv --out nowhere/b.csv", "nowhere"),
        ("reproduce nothing", "'nothing'"),
    ],
)
def test_bad_input_gets_one_message_and_creates_no_directory(arguments, expected, cli, tmp_path):
    status, _, stderr = cli(*arguments.split())
    assert (status, len(stderr.splitlines())) == (2, 1)
    assert expected in stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "dependent"),
    [
        ("--tuner random", "--no-export"),
        ("--no-export", "kt-hyperband"),
        ("--no-export --tuner random --engine keras", "--engine keras"),
    ],
)
def test_missing_backend_is_rejected_before_training(
    arguments, dependent, cli, monkeypatch, tmp_path
):
    monkeypatch.setenv("KERAS_BACKEND", "absent")
    status, _, stderr = cli("run", "--dataset", "auto_mpg", "--trials", "1", *arguments.split())
    assert (status, len(stderr.splitlines())) == (2, 1)
    assert "'absent'" in stderr
    assert dependent in stderr
    assert not list(tmp_path.iterdir())


def test_missing_backend_is_an_error_only_if_keras_is_needed(run, write, monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(write('{"backend": "absent"}', "keras.json").parent))
    with pytest.raises(InputError, match=r"keras\.json"):
        run(make_quadratic_table(), "y", export=True)
    assert "linear" in run(make_quadratic_table(), "y", export=True, trials=0).leaderboard.index


def test_failed_export_does_not_prevent_reports_or_other_tables(
    cli, write, monkeypatch, tmp_path, no_trees
):
    report_directories = []
    monkeypatch.setattr(KerasExporter, "_call", Mock(side_effect=ModuleNotFoundError("keras")))
    monkeypatch.setattr(
        "bench.workflows.nested_cv.pipeline.write_outputs",
        lambda _, directory: report_directories.append(directory.name),
    )
    monkeypatch.setattr(
        "bench.workflows.nested_cv.runner.write_suite",
        lambda *args: report_directories.append(args[-1].name),
    )
    a, b = (write(make_quadratic_table().to_csv(index=False), name) for name in ("a.csv", "b.csv"))
    options = ["--target", "y", *TINY_ARGUMENTS, "--trials", "1", "--tuner", "random"]
    status, _, stderr = cli("run", "--data", a, "--data", b, *options, "--out", "both")
    # After a failed export, the reports are rewritten so that they do not link to the model file.
    assert (status, report_directories) == (1, ["a", "a", "b", "b", "both"])
    assert "both/b/model.keras" in stderr
    assert "ModuleNotFoundError" in stderr
    assert cli("run", "--data", a, *options, "--out", "both/a")[0] == 1
    assert cli("predict", "both/a", b, "--method", "ensemble")[0] == 0


def test_inspect_reports_column_roles(cli, write):
    path = write(make_mixed_table()[["b", "kind", "day", "y"]].to_csv())
    result = json.loads(cli("inspect", "--data", path, "--target", "Y", "--json")[1])
    assert result["columns"] == {
        "1": "dropped",
        "b": "numeric",
        "kind": "categorical",
        "day": "date",
    }
    assert result["target"] == {"name": "y", "mean": pytest.approx(make_mixed_table()["y"].mean())}
    assert re.search("'1'.*index", cli("inspect", "--data", path, "--target", "y")[1])


def test_suite_finishes_without_an_unavailable_dataset(cli, write, tmp_path, no_trees):
    dataset_config = write('file = "gone.csv"\ntarget = "y"', "gone.toml")
    data_file = write(make_quadratic_table().to_csv(index=False), "mine.csv")
    tables = ["--dataset", f"auto_mpg,{dataset_config}", "--data", data_file, "--target", "y"]
    options = [*TINY_ARGUMENTS, "--trials", "2", "--folds", "2", "--outer-folds", "2"]
    status, stdout, stderr = cli(
        "run", *tables, *options, "--tuner", "random,grid", "--no-export", "--no-tutorials"
    )
    (directory,) = (tmp_path / "reports" / "runs").iterdir()
    page = (directory / "report.md").read_text()
    assert status == 2
    assert re.search(r"gone\b.*gone\.csv", stderr)
    assert "2 datasets" in stdout
    assert "(auto_mpg/report.md)" in page
    assert (directory / "mine" / "report.html").exists()
    status, _, stderr = cli("predict", directory, data_file)
    assert (status, "suite" in stderr, "auto_mpg" in stderr) == (2, True, True)


def test_reproduced_range_contains_published_boston_score(cli):
    status, stdout, _ = cli("reproduce", "boston", "--trials", "0")
    rows = {
        line.split("  ")[1]: line.split() for line in stdout.splitlines() if line.startswith("  ")
    }
    published, _, low, _, high = rows["boston-15-7-3"][1:]
    assert status == 0
    assert float(low) <= float(published) == 13.07 <= float(high)
    assert rows["least squares, all columns"][-1] == "23.38"


def test_wheel_contains_data_files_and_type_marker(python, tmp_path):
    command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        tmp_path,
    ]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = (
        "from bench import cli; from bench.utils import resources; print(resources.PORTFOLIO_PATH)"
    )
    code += "; cli.main()"
    process = python("-c", code, "list")
    stdout = process.stdout
    assert process.returncode == 0, process.stderr
    assert stdout.startswith(str(tmp_path))
    assert all(name in stdout for name in ("auto_mpg", "thorough", "boston-15"))
    assert (tmp_path / "bench" / "report" / "templates" / "report.css").exists()
    assert (tmp_path / "bench" / "py.typed").exists()
