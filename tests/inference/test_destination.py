"""Tests of the output path and the file formats of `predict --out`."""

import io
import os
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bench import InputError
from bench.inference.file_formats import OUTPUT_FORMATS
from tests.support import ROOT, make_mixed_table

READERS = {
    ".csv": pd.read_csv,
    ".TSV": lambda path: pd.read_csv(path, sep="\t"),
    ".parquet": pd.read_parquet,
    ".xlsx": lambda path: pd.read_excel(path, engine="calamine"),
}
EXPECTED_PREDICTIONS = pd.read_csv(ROOT / "tests" / "fixtures" / "format-1" / "served.csv")[
    "ensemble"
]
COMMENTS = ["a,b", "a\tb", "=1+1", "{=A1}", "007", "http://127.0.0.1", "é", "x", "y", "z"]


@pytest.fixture
def predict_command(cli, tmp_path):
    """A function that runs `predict --out` with further arguments, on a stored run."""
    (tmp_path / "run").mkdir()
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "store.sqlite", tmp_path / "run")
    make_mixed_table(10, seed=1).assign(comment=COMMENTS).to_csv(tmp_path / "new.csv", index=False)
    return lambda *args: cli("predict", "run", "new.csv", "--method", "ensemble", "--out", *args)


def assert_expected_predictions(frame):
    np.testing.assert_allclose(frame["prediction"], EXPECTED_PREDICTIONS, rtol=1e-4)


@pytest.mark.parametrize("suffix", READERS)
def test_suffix_selects_the_format_and_only_predictions_are_overwritten(
    suffix, predict_command, tmp_path
):
    out = tmp_path / f"out{suffix}"
    with out.open("wb") as file:
        OUTPUT_FORMATS[suffix.lower()].write(pd.DataFrame({"prediction": [1.0]}), file)
    original_bytes = out.read_bytes()
    status, _, errors = predict_command(out)
    assert (status, "--force" in errors, out.read_bytes()) == (2, True, original_bytes)
    assert predict_command(out, "--force")[0] == 0
    assert predict_command(out)[0] == 0
    assert_expected_predictions(READERS[suffix](out))
    assert list(READERS[suffix](out)["comment"][:2]) == COMMENTS[:2]


def test_workbook_stores_formulas_and_links_as_text(predict_command, tmp_path):
    predict_command("out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    (cells,) = (column[1:] for column in sheet.columns if column[0].value == "comment")
    actual = [(cell.value, cell.data_type, cell.hyperlink) for cell in cells]
    assert actual == [(text, "s", None) for text in COMMENTS]


def test_workbook_converts_time_zones_and_rejects_oversized_tables():
    write, file = OUTPUT_FORMATS[".xlsx"].write, io.BytesIO()
    write(pd.DataFrame({"at": pd.to_datetime(["2024-01-05 10:00+02:00"])}), file)
    assert READERS[".xlsx"](file).at[0, "at"] == pd.Timestamp("2024-01-05 08:00")
    for frame in (pd.DataFrame({"a": ["x" * 40_000]}), pd.DataFrame({"a": np.zeros(2**20)})):
        with pytest.raises(InputError) as raised:
            write(frame, file)
        assert raised.value.parameter == "out"


@pytest.mark.parametrize("name", ["store.sqlite", "model.keras", "predictions.csv", "trials.csv"])
def test_run_files_are_not_overwritten_directly_or_through_a_symlink(
    name, predict_command, mixed_run, tmp_path
):
    copied_file = shutil.copy(mixed_run.directory / name, tmp_path / name)
    (tmp_path / "link.csv").symlink_to(copied_file)
    assert [predict_command(out)[0] for out in (copied_file, "link.csv")] == [2, 2]
    assert copied_file.read_bytes() == (mixed_run.directory / name).read_bytes()


def test_training_file_is_not_overwritten_even_if_it_is_a_prediction_file(
    predict_command, run, cli, tmp_path
):
    predict_command("out.csv")
    result = run(tmp_path / "out.csv", "y", trials=0, outer_folds=2, folds=2)
    status, _, errors = cli("predict", result.directory, "new.csv", "--out", "out.csv")
    assert (status, "training file" in errors) == (2, True)


def test_output_follows_a_symlink(predict_command, tmp_path):
    (tmp_path / "latest").symlink_to("run/dated.parquet")
    assert [predict_command("latest")[0] for _ in range(2)] == [0, 0]
    assert (tmp_path / "latest").is_symlink()
    assert_expected_predictions(pd.read_parquet(tmp_path / "run" / "dated.parquet"))


def test_output_can_be_a_pipe(predict_command):
    read_descriptor, write_descriptor = os.pipe()
    assert predict_command(f"/dev/fd/{write_descriptor}")[0] == 0
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as pipe:
        assert_expected_predictions(pd.read_csv(pipe))


def test_standard_output_contains_only_the_table(predict_command):
    status, output, errors = predict_command("/dev/stdout")
    assert (status, "10 predictions" in errors) == (0, True)
    assert_expected_predictions(pd.read_csv(io.StringIO(output)))
