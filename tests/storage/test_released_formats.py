"""Stores that released versions wrote open whole and predict the same.

The fixtures stand for the files on users' disks, so they are never regenerated.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import bench
from tests.support import ROOT

FORMAT_2 = ROOT / "tests" / "fixtures" / "format-2"


@pytest.fixture
def format_2_directory(tmp_path):
    return shutil.copytree(FORMAT_2, tmp_path / "format-2")


def read_method_scores(run_directory):
    summary = json.loads((run_directory / "summary.json").read_text())
    return {method["name"]: method["rmse"] for method in summary["methods"]}


@pytest.mark.parametrize("name", ["cells", "timed"])
def test_format_2_run_predicts_the_same_with_every_method(name, format_2_directory):
    run = bench.open_run(format_2_directory / "suite" / name, {"custom": Ridge(3.0)})
    expected = pd.read_csv(FORMAT_2 / f"{name}-predictions.csv")
    assert set(expected) == set(run.leaderboard.index)
    for method in expected:
        actual = run.predict(FORMAT_2 / f"{name}-new.csv", method)["prediction"]
        np.testing.assert_allclose(actual, expected[method], rtol=1e-4, err_msg=method)


def test_format_2_suite_rebuilds_its_reports(cli, format_2_directory):
    suite_directory = format_2_directory / "suite"
    assert cli("report", suite_directory)[0] == 0
    assert list(bench.open_suite(suite_directory).runs) == ["cells", "timed"]
    for name in ("cells", "timed"):
        expected = read_method_scores(FORMAT_2 / "suite" / name)
        assert read_method_scores(suite_directory / name) == pytest.approx(expected)
        assert (suite_directory / name / "report.html").exists()


def test_format_2_arena_rebuilds_its_curves(cli, format_2_directory):
    assert cli("report", format_2_directory / "arena")[0] == 0
    expected = pd.read_csv(FORMAT_2 / "arena" / "curves.csv")
    actual = pd.read_csv(format_2_directory / "arena" / "curves.csv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
