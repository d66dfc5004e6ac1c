import json
import re
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import bench
from bench.analysis import suite
from bench.analysis.run import Analysis
from bench.models.baselines import BASELINES
from bench.report.data_files import write_data_files
from bench.report.outputs import write_suite
from bench.report.suite import (
    build_method_table,
    build_suite_document,
    describe_ranking,
    format_suite_verdict,
    list_overview_verdicts,
)
from bench.report.terminal import print_suite
from bench.report.verdict import format_verdict
from tests.report.inspection import capture_figures
from tests.support import TINY_OPTIONS, make_quadratic_table


@pytest.fixture(scope="module")
def small_suite(tmp_path_factory):
    """A suite of two runs and one missing table, without reports."""
    baselines = {name: BASELINES[name] for name in ("mean", "linear", "best_linear")}
    tables = [make_quadratic_table(60), make_quadratic_table(50, seed=1), "absent.csv"]
    options = TINY_OPTIONS | {"trials": 2, "target": "y", "export": False}
    with (
        patch("bench.workflows.nested_cv.pipeline.write_outputs"),
        patch("bench.workflows.nested_cv.runner.write_suite"),
        patch("bench.search.plan.Plan.has_blend", property(lambda _: False, lambda *_: None)),
        patch.dict(BASELINES, baselines, clear=True),
    ):
        return bench.run_suite(tables, out=tmp_path_factory.mktemp("suite"), **options)


def make_analysis(small_suite, residuals):
    """Return the first run's analysis, with a constant residual for each method in `residuals`."""
    results = small_suite.runs["table"].analysis.results
    target = results.predictions["target"]
    predictions = results.predictions.assign(
        **{method: target + residual for method, residual in residuals.items()}
    )
    return Analysis(replace(results, predictions=predictions))


@pytest.fixture(scope="module")
def analyses(small_suite):
    """Twelve datasets on which TPE beats random search, and the ensemble beats both."""
    rng = np.random.default_rng(0)
    scales = {"ensemble": 0.2, "optuna-tpe": 0.4, "random": 0.6}
    scales |= {"best_linear": 1, "linear": 1, "mean": 1}
    return {
        f"set{index}": make_analysis(
            small_suite, {method: scale * rng.uniform(0.9, 1.1) for method, scale in scales.items()}
        )
        for index in range(12)
    }


def select_first(analyses, count):
    return dict(list(analyses.items())[:count])


def find_integers(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


def test_tuners_are_ranked_separately_and_with_all_methods(analyses):
    rankings = suite.compute_rankings(analyses)
    assert rankings["tuners"].mean_ranks.to_dict() == {"optuna-tpe": 1, "random": 2}
    assert rankings["tuners"].pairs.to_dict("records") == [
        {"a": "optuna-tpe", "b": "random", "p": pytest.approx(2 / 2**12), "winner": "optuna-tpe"}
    ]
    methods = rankings["methods"]
    assert list(methods.mean_ranks[:3].index) == ["ensemble", "optuna-tpe", "random"]
    assert methods.pairs["p"].min() == pytest.approx(15 * 2 / 2**12)
    assert not methods.is_significant_pair("linear", "mean")
    assert "12 of 15" in describe_ranking("methods", methods)


def test_reported_minimum_dataset_count_is_exact(analyses):
    below_minimum, at_minimum = (
        describe_ranking("tuners", suite.compute_rankings(select_first(analyses, count))["tuners"])
        for count in (6, 7)
    )
    assert find_integers(below_minimum) == [2, 7, 6]  # Tuners, required and available datasets.
    assert find_integers(at_minimum) == [7, 1, 1]  # Datasets, significant pairs and all pairs.
    assert re.search("optuna-tpe .* beats random", at_minimum)


def test_exactly_fitted_dataset_is_excluded_from_rankings(small_suite, analyses):
    exact = {"exact": make_analysis(small_suite, {"best_linear": 0})}
    assert suite.compute_rankings(analyses | exact)["tuners"].unit_count == 12
    assert find_integers(describe_ranking("tuners", suite.compute_rankings(exact)["tuners"])) == [
        2,
        7,
        0,
    ]


def test_method_missing_from_one_dataset_is_excluded_from_rankings(analyses):
    results = analyses["set0"].results
    methods = tuple(method for method in results.info.methods if method.name != "random")
    info = results.info.model_copy(update={"methods": methods})
    rankings = suite.compute_rankings(analyses | {"set0": Analysis(replace(results, info=info))})
    assert list(rankings) == ["methods"]
    assert rankings["methods"].unit_count == 12
    assert "random" not in rankings["methods"].mean_ranks


def test_large_suite_has_one_row_per_dataset(analyses, tmp_path, capsys):
    write_suite(select_first(analyses, 8), {}, tmp_path)
    markdown = (tmp_path / "report.md").read_text()
    assert "| Method | Mean | Rank |" in markdown
    assert "| Dataset | ensemble | optuna-tpe | random |" in markdown
    assert re.search("6 methods .* 11 datasets", markdown)
    assert [path.name for path in tmp_path.glob("figures/*ranks*")] == ["suite-ranks-tuners.svg"]

    print_suite(analyses, {}, verbose=True)
    output = capsys.readouterr().out
    assert describe_ranking("tuners", suite.compute_rankings(analyses)["tuners"]) in output
    table_lines = [line for line in output.splitlines() if "  " in line]
    assert len(table_lines) == (1 + 12) + (1 + 6)
    assert max(map(len, table_lines)) <= 80


def test_most_recommended_method_is_highlighted(small_suite, analyses):
    linear_wins = make_analysis(small_suite, {"best_linear": 0.01, "ensemble": 0.2})
    mixed = {"a": linear_wins, "b": analyses["set0"], "c": linear_wins}
    assert build_method_table(mixed).highlighted_row == "best_linear"
    assert find_integers(format_suite_verdict(mixed)) == [2, 3]
    assert build_method_table(analyses).highlighted_row == "ensemble"


def test_tuner_curves_end_at_the_means_of_the_table(small_suite):
    exact = make_analysis(small_suite, {"linear": 0})
    analyses = small_suite.analyses | {"exact": exact}
    means = suite.summarize_methods(analyses)["mean"]
    curves = suite.compute_tuner_curves(analyses, "outer_score")
    ends = {tuner: curve["mean"].iloc[-1] for tuner, curve in curves.items()}
    assert ends == pytest.approx(dict(means[["optuna-tpe", "random"]]))
    assert means["linear"] > 0.5  # The exact fit would make it about 0.


def test_small_suite_omits_tests_that_cannot_be_significant(small_suite):
    with capture_figures():
        document = build_suite_document(small_suite.analyses, {}).drop_empty_parts()
    assert [section.title for section in document.sections] == ["Overview", "Datasets", "Tuners"]


def test_large_suite_overview_lists_only_leak_verdicts(analyses):
    results = analyses["set0"].results
    features = results.table.features.assign(copy=results.table.target)
    leaky = Analysis(replace(results, table=replace(results.table, features=features)))
    assert list_overview_verdicts(analyses | {"leaky": leaky}) == [
        f"leaky: {format_verdict(leaky)}"
    ]
    assert len(list_overview_verdicts(select_first(analyses, 6))) == 6


@pytest.mark.parametrize(
    ("tpe_residual", "p_value", "winner"),
    [(0.1, 0, "optuna-tpe"), (0.9, 0, "random"), (0.5, 1, None)],
)
def test_summary_json_lists_tuner_pairs(small_suite, tmp_path, tpe_residual, p_value, winner):
    write_data_files(
        make_analysis(small_suite, {"optuna-tpe": tpe_residual, "random": 0.5}), tmp_path
    )
    assert json.loads((tmp_path / "summary.json").read_text())["pairs"] == [
        {
            "a": "optuna-tpe",
            "b": "random",
            "on": "outer",
            "p": pytest.approx(p_value),
            "winner": winner,
        }
    ]


def test_open_suite_restores_trials_and_leaderboard(small_suite):
    loaded_suite = bench.open_suite(str(small_suite.directory))
    assert list(loaded_suite.missing) == ["absent"]
    assert list(loaded_suite.trials["dataset"]) == ["table"] * 16 + ["table-2"] * 16
    second_run_trials = loaded_suite.trials[16:].drop(columns="dataset").reset_index(drop=True)
    pd.testing.assert_frame_equal(second_run_trials, small_suite.runs["table-2"].trials)
    rmse_by_run = [run.leaderboard["rmse"] for run in small_suite.runs.values()]
    ratios = [rmse["random"] / rmse["best_linear"] for rmse in rmse_by_run]
    assert loaded_suite.leaderboard.at["random", "mean"] == pytest.approx(np.prod(ratios) ** 0.5)


def test_open_suite_reports_unreadable_runs(small_suite, tmp_path):
    directory = shutil.copytree(small_suite.directory, tmp_path / "copy")
    with pytest.raises(bench.InputError, match=r"copy.table.* a suite"):
        bench.open_suite(directory / "table")
    shutil.rmtree(directory / "table")
    loaded_suite = bench.open_suite(directory)
    assert (list(loaded_suite.runs), list(loaded_suite.missing)) == (
        ["table-2"],
        ["absent", "table"],
    )
    shutil.rmtree(directory / "table-2")
    with pytest.raises(bench.InputError, match=r"(?s)copy.* can be read"):
        bench.open_suite(directory)
