import json
import re
import shutil
import tomllib
import xml.etree.ElementTree as ET
from dataclasses import replace

import jinja2
import numpy as np
import optuna
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from optuna.storages.journal import JournalFileBackend, JournalStorage

import bench
from bench.models.neural.spaces import load_recipe
from bench.report.blocks import Paragraph
from bench.report.figures.style import truncate_label
from bench.report.recipe_files import write_recipe_files
from bench.report.render import _ENVIRONMENT, escape_markdown
from bench.utils.formatting import format_number
from tests.support import (
    SPECIAL_CHARACTER_CATEGORY,
    SPECIAL_CHARACTER_COLUMN,
    TINY_OPTIONS,
    make_quadratic_table,
)


def test_summary_json_and_csv_files_are_consistent(mixed_run):
    summary = json.loads((mixed_run.directory / "summary.json").read_text())
    predictions = pd.read_csv(mixed_run.directory / "predictions.csv")
    trials = pd.read_csv(mixed_run.directory / "trials.csv")
    assert (summary["format"], summary["dataset"]["rows"]) == (3, 150)
    assert summary["reference"] == "best_linear"
    assert list(predictions)[:4] == ["row", "repeat", "fold", "target"]
    for method in summary["methods"]:
        squared_errors = (predictions[method["name"]] - predictions["target"]) ** 2
        assert method["fold_rmse"] == pytest.approx(
            list(squared_errors.groupby(predictions["fold"]).mean() ** 0.5)
        )
        assert method["rmse"] == pytest.approx(np.mean(method["fold_rmse"]))
    assert len(trials) == 2 * 4 * 6
    assert (trials["width"].isna() == (trials["depth"] == 0)).all()
    unique_trials = trials.drop_duplicates(["split", "inner_score"])
    refit_count = summary["fits"] - 3 * len(unique_trials)
    assert 4 * 4 <= refit_count <= 4 * 12  # There are about six refits per split.
    refit_epochs = summary["epochs"] - 3 * unique_trials["epochs"].sum()
    assert 0 < refit_epochs <= refit_count * trials["epochs"].max()


def test_optuna_loads_journal(mixed_run, tmp_path):
    storage = JournalStorage(
        JournalFileBackend(shutil.copy(mixed_run.directory / "trials.journal", tmp_path))
    )
    study = optuna.load_study(study_name="random, split final", storage=storage)
    assert (
        study.best_value
        == mixed_run.trials.query("tuner == 'random' and split == 'final'")["inner_score"].min()
    )


def test_report_command_rebuilds_identical_files_without_tensorflow(mixed_run, python, tmp_path):
    for name in ("store.sqlite", "model.keras"):
        shutil.copy(mixed_run.directory / name, tmp_path)
    code = "import sys; sys.modules['tensorflow'] = None; from bench.cli import main; main()"
    assert python("-c", code, "report", ".").stderr == ""
    for name in ("report.html", "report.md", "summary.json", "predictions.csv", "trials.csv"):
        assert (tmp_path / name).read_bytes() == (mixed_run.directory / name).read_bytes()


def test_best_toml_is_updated_until_user_edits_it(mixed_run, tmp_path):
    results, path = mixed_run.analysis.results, tmp_path / "best.toml"
    write_recipe_files(replace(results, models={"ensemble": results.models["random"]}), tmp_path)
    write_recipe_files(results, tmp_path)
    assert load_recipe(path).fixed == mixed_run.best_params
    path.write_text(f"{path.read_text()}name = 'edited'")
    write_recipe_files(results, tmp_path)
    assert tomllib.loads(path.read_text())["name"] == "edited"


def test_notebook_html_has_one_row_per_method(mixed_run):
    assert mixed_run._repr_html_().count("<tr") == 1 + len(mixed_run.leaderboard)


@pytest.mark.parametrize("source", ["{{ block.txet }}", "{% if block is Paragrahp %}{% endif %}"])
def test_undefined_name_in_template_raises(source):
    with pytest.raises(jinja2.TemplateError):
        _ENVIRONMENT.from_string(source).render(block=Paragraph("text"))


def test_markdown_report_links_figures_and_preserves_special_characters(mixed_run):
    html = (
        MarkdownIt("commonmark")
        .enable("table")
        .render((mixed_run.directory / "report.md").read_text())
    )
    page = ET.fromstring(f"<page>{html}</page>")
    assert SPECIAL_CHARACTER_COLUMN in [cell.text for cell in page.iter("td")]
    assert [title.text for title in page.iter("h2")] == [
        "Verdict",
        "Model",
        "Search",
        "Data",
        "Reproducibility",
    ]
    figures = [ET.parse(mixed_run.directory / image.get("src")) for image in page.iter("img")]
    labels = [text for figure in figures for text in figure.getroot().itertext()]
    assert len(figures) == len(list(mixed_run.directory.glob("figures/*"))) > 10
    assert truncate_label(SPECIAL_CHARACTER_CATEGORY, 14) in labels


@given(st.text("ab1 \\`*_[]()<>|$~#&;!-+=.:/", min_size=1).filter(str.strip))
@example("1.")
@example("2)")
def test_escaped_markdown_round_trips(text):
    for prefix in ("", "- "):
        html = (
            MarkdownIt("commonmark").enable("strikethrough").render(prefix + escape_markdown(text))
        )
        leaf = list(ET.fromstring(html).iter())[-1]
        assert (leaf.tag, leaf.text) == ("li" if prefix else "p", " ".join(text.split()))


@given(st.floats(1e-25, 1e25), st.sampled_from([1, -1]))
def test_format_number_keeps_four_significant_digits_at_any_scale(value, sign):
    text = format_number(sign * value)
    assert float(text.replace(",", "")) == pytest.approx(sign * value, rel=6e-4, abs=0)
    assert len(text) <= 17


_rng = np.random.default_rng(0)
EDGE_CASES = {
    "one category": (
        make_quadratic_table(47)[["y"]].assign(kind=_rng.choice(["u", "v"], 47)),
        {"tuners": "grid", "space": {"epochs": 2}},
    ),
    "wide": (
        pd.DataFrame(_rng.normal(size=(60, 300))).assign(y=1e-12 * _rng.normal(size=60)),
        {"trials": 1, "outer_folds": 2},
    ),
    "exact, without a search": (
        make_quadratic_table().eval("y = 2 * a"),
        {"trials": 0, "test": make_quadratic_table(1).eval("y = 2 * a")},
    ),
    "four groups, two tuners": (
        make_quadratic_table().assign(g=[*"pqrs"] * 30),
        {"group_by": "g", "folds": 2},
    ),
    "all diverged": (make_quadratic_table(), {"space": {"optimizer": "sgd", "learning_rate": 1e6}}),
}


@pytest.mark.filterwarnings("error", "ignore:.* failed and has no score")
@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_case_runs_produce_valid_reports(case, tmp_path, no_trees):
    frame, options = EDGE_CASES[case]
    bench.run(frame, "y", out=tmp_path, export=False, **TINY_OPTIONS | options)
    assert not re.search(
        r"\bnan\b|n/a to|model\.keras contains|,\d{3},\d{3}%", (tmp_path / "report.md").read_text()
    )
    assert (tmp_path / "report.html").stat().st_size < 3e6
    json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
