import json
import re
from dataclasses import replace

import numpy as np
import pytest

from bench.analysis.run import Analysis
from bench.models.model import Model
from bench.report.blocks import TableBlock
from bench.report.outputs import build_run_document, write_outputs
from bench.report.terminal import print_run
from bench.report.verdict import format_verdict, list_notes
from benchmarks import verdicts
from tests.report.inspection import capture_figures, get_figures, to_frame
from tests.support import TINY_OPTIONS, make_quadratic_table


def make_analysis(result, **residuals):
    """Return the run's analysis with these residuals by method, and large ones for the others."""
    predictions = result.predictions.copy()
    for method in result.analysis.method_names:
        predictions[method] = predictions["target"] + residuals.get(method, 99)
    return Analysis(replace(result.analysis.results, predictions=predictions))


def sample_noise(seed):
    return np.random.default_rng(seed).normal(size=150)


def test_lowest_error_is_recommended_even_if_gain_is_not_significant(mixed_run):
    analysis = make_analysis(
        mixed_run, best_linear=0.5 * sample_noise(0), ensemble=0.45 * sample_noise(1)
    )
    assert (analysis.recommended, analysis.compute_gain("ensemble").call) == (
        "ensemble",
        "undecided",
    )
    assert re.search("lowest error.* not differ significantly", format_verdict(analysis))


@pytest.mark.parametrize("simpler_method", ["best_linear", "ensemble"])
def test_simpler_method_is_preferred_if_tied_with_best(simpler_method, mixed_run):
    varying = 0.5 * (1 + 0.2 * (-1) ** np.arange(150)) / np.sqrt(1.04)
    cases = (1.015 * varying, True), (1.03 * varying, False), (1.015 * 0.5, False)
    for residuals, is_tied in cases:
        analysis = make_analysis(mixed_run, extra_trees=0.5, **{simpler_method: residuals})
        assert analysis.recommended == (simpler_method if is_tied else "extra_trees")
        assert ("within 2%" in format_verdict(analysis)) == is_tied


def test_verdict_reports_gains_of_winning_baseline(mixed_run):
    analysis = make_analysis(mixed_run, linear=1, best_linear=0.4, ensemble=0.2, extra_trees=0.1)
    assert re.match(
        "Use extra_trees: .*linear regression by 75%.*ensemble by 50%", format_verdict(analysis)
    )
    assert re.search("extra_trees .*least squares.* 90%", list_notes(analysis)[0])


def test_linear_model_is_not_compared_with_linear_regression(mixed_run):
    analysis = make_analysis(
        mixed_run, best_linear=0.5 * sample_noise(0), linear=0.45 * sample_noise(1)
    )
    assert (analysis.recommended, analysis.compute_gain("linear").call) == ("linear", "undecided")
    assert "linear regression" not in format_verdict(analysis)
    assert "best_linear" in format_verdict(analysis)


def test_terminal_lists_only_key_methods_unless_verbose(mixed_run, capsys):
    analysis = make_analysis(mixed_run, best_linear=1, extra_trees=0.1)

    def list_printed_methods(**options):
        print_run(analysis, **options)
        lines = capsys.readouterr().out.splitlines()
        return {line.split()[0] for line in lines if "  " in line} - {"Method"}

    assert list_printed_methods() == {"extra_trees", "best_linear", "optuna-tpe", "random"}
    assert list_printed_methods(verbose=True) == set(analysis.method_names)


def test_time_ordered_leak_shows_no_gains_and_no_rounding_errors(run):
    frame = make_quadratic_table().assign(day=np.arange(120)).eval("y = 1000 * (a + b)")
    analysis = run(frame, "y", order_by="day", trials=2).analysis
    with capture_figures():
        blocks = build_run_document(analysis).drop_empty_parts().list_blocks()
    tables = [block for block in blocks if isinstance(block, TableBlock)]
    leaderboard = to_frame(tables[0]).set_index("Method")
    assert analysis.leaks
    assert list(leaderboard.loc[analysis.recommended]) == [0, 0, pytest.approx(1)]
    titles = {title for table in tables for title in table.header}
    assert not titles & {"Gain", "Residual", "Coverage", "p (Holm)"}
    assert not get_figures(blocks).keys() & {"gains", "predicted"}
    texts = [cell.text for table in tables for row in table.cells for cell in row]
    assert not [text for text in texts if re.search(r"\de-1\d|n/a", text)]


def test_verdict_names_influential_row(mixed_run):
    residuals = np.where(np.arange(150) == 9, 4.0, 0.5)
    verdict = format_verdict(make_analysis(mixed_run, best_linear=residuals, ensemble=0.4))
    assert re.search(r"row 9\b.* 20%", verdict)


def test_target_outlier_is_named_and_mean_is_recommended(run, write):
    frame = make_quadratic_table(200)
    frame.loc[50, "y"] *= 100
    result = run(write(frame.to_csv(index=False)), "y")
    assert re.match(r"One row .*row 50 \(line 52\b", result.verdict)
    assert result.recommended == "mean"


@pytest.mark.parametrize("noise_kind", [*verdicts.NOISE_GENERATORS, verdicts.GROUPED_NOISE])
def test_mean_is_recommended_for_pure_noise(noise_kind):
    assert verdicts.recommend_on_noise(noise_kind, 0, **TINY_OPTIONS) == "mean"


def test_gain_is_robust_to_feature_outlier(no_trees):
    frame = make_quadratic_table(400).eval("a = a + 5")
    # Without more noise, the outlier row would account for a third of any model's squared error.
    frame["y"] += np.random.default_rng(1).normal(scale=0.7, size=len(frame))
    with_outlier = frame.assign(a=frame["a"].mask(frame.index == 5, 100 * frame["a"]))
    expected = verdicts.compute_ensemble_gain(frame, "y", **TINY_OPTIONS)
    assert verdicts.compute_ensemble_gain(with_outlier, "y", **TINY_OPTIONS) == pytest.approx(
        expected, abs=0.05
    )


def test_recommended_method_is_near_best_on_new_rows():
    frame = make_quadratic_table(450).eval("target = y - 0.85 * b ** 2").drop(columns="y")
    assert verdicts.compute_recommendation_regret(frame, **TINY_OPTIONS)[2] < 1.02


def test_gains_are_nan_if_reference_fits_exactly(run):
    frame = make_quadratic_table(40).eval("y = a + b + c")
    result = run(frame.assign(kind=["u", "v"] * 20, y=frame["y"] + np.arange(40) % 2), "y")
    assert re.fullmatch(r"Use linear regression: it fits exactly\D*", result.verdict)
    assert result.leaderboard["gain"].isna().all()
    assert list(result.leaderboard.loc[["linear", "mean"], "call"]) == ["undecided", "worse"]


def test_lowest_error_is_recommended_if_too_few_groups_for_interval(run):
    frame = make_quadratic_table().assign(g=[*"pqrs"] * 30)
    result = run(frame, "y", group_by="g", trials=0, folds=2, trees=True)
    assert result.recommended == "quadratic"
    assert "too few" in result.verdict


def test_verdict_reports_large_linear_weight_of_ensemble(mixed_run, monkeypatch):
    monkeypatch.setattr(Model, "linear_weight", 0.95)
    verdict = format_verdict(make_analysis(mixed_run, best_linear=0.2, ensemble=0.1))
    assert re.search("linear model.* 95%", verdict)


def make_leaky_frame():
    return make_quadratic_table().eval("y = 2 * a").rename(columns={"a": "a b"})


def test_leak_warning_spells_drop_as_keyword_in_python_and_as_flag_in_files(
    run, tmp_path, monkeypatch
):
    result = run(make_leaky_frame()[["a b", "c", "y"]], "y", trials=0)
    assert result.verdict.endswith("drop=['a b'].")
    monkeypatch.setattr("bench.report.outputs.build_run_document", lambda *_: None)
    monkeypatch.setattr("bench.report.outputs.write_document", lambda *_: None)
    write_outputs(result.analysis, tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["verdict"].endswith("--drop 'a b'.")


def test_leak_warning_does_not_suggest_dropping_the_only_feature(run):
    result = run(make_leaky_frame()[["a b", "y"]], "y", trials=0)
    assert result.verdict.startswith("a b ")
    assert "no usable features" in result.verdict
    assert "drop" not in result.verdict


def test_median_is_recommended_for_skewed_noise_with_mae(run):
    result = run(verdicts.make_noise_table("lognormal", 0), "y", metric="mae", trials=0)
    assert result.recommended == "median"
    assert re.match("Nothing was learned .* the median", result.verdict)
    assert result.analysis.get_error("median") < 0.8 * result.analysis.get_error("mean")
