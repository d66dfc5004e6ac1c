import json
import shutil
import subprocess

import pytest
from pypdf import PdfReader

import bench
from bench.report.blocks import TableBlock
from bench.report.paper import format_latex_table
from tests.support import ROOT, make_quadratic_table

SPECIAL_LABEL = r"[a_b] & 5% $x$ \y"


@pytest.fixture(scope="module")
def tied_arena(tmp_path_factory):
    """Two labels for an exhaustive search of two configurations."""
    return bench.arena(
        make_quadratic_table(),
        "y",
        tuners={"z": "grid", SPECIAL_LABEL: "grid"},
        space={"width": [4, 8], "epochs": 2},
        trials=2,
        seeds=2,
        jobs=1,
        out=tmp_path_factory.mktemp("arena"),
    )


def test_a_tie_names_no_leader_and_omits_the_pairs(tied_arena):
    assert tied_arena.tuners["mean_rank"].tolist() == [1.5, 1.5]
    assert "ranks first" not in tied_arena.verdict
    figure = (tied_arena.directory / "figures" / "ranks.svg").read_text()
    assert tied_arena.tuners.index[0] == "z"
    assert figure.index(">z<") < figure.index(">[a_b]")
    assert "p (Holm)" not in (tied_arena.directory / "report.md").read_text()
    assert len(json.loads((tied_arena.directory / "arena.json").read_text())["pairs"]) == 2


def test_paper_formats_keep_labels_as_text(tied_arena, cli, tmp_path):
    directory = shutil.copytree(tied_arena.directory, tmp_path / "arena")
    assert cli("report", directory, "--format", "pdf,png")[0] == 2
    assert cli("report", directory, "--format", "pdf,latex")[0] == 0
    assert (directory / "report.md").read_text() == (tied_arena.directory / "report.md").read_text()
    for name in ("ranks", "regret"):
        assert (
            SPECIAL_LABEL in PdfReader(directory / "paper" / f"{name}.pdf").pages[0].extract_text()
        )
    table = (directory / "paper" / "verdict.tex").read_text()
    assert r"{[}a\_b] \& 5\% \$x\$ \textbackslash{}y & 2 & 1.50" in table


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_typesets_special_characters(tmp_path):
    labels = ["[1]a", "*b", "c--d", "#1&{x}", "5%", "<b>|", r"\input", "$x$"]
    table = format_latex_table(TableBlock(["Name"], [[label] for label in labels]))
    preamble = r"\documentclass{article}\usepackage{booktabs}\pagestyle{empty}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}{table}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    text = PdfReader(tmp_path / "paper.pdf").pages[0].extract_text()
    assert text.replace(" ", "").split() == ["Name", *labels]


def test_format_2_arenas_merge_with_each_other_only(tied_arena, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.workflows.arena.merging.write_arena", lambda *_: None)
    fixture = ROOT / "tests" / "fixtures" / "format-2" / "arena"
    copies = [shutil.copytree(fixture, tmp_path / name) for name in "ab"]
    assert bench.merge(copies, tmp_path / "c").curves.equals(bench.open_arena(copies[0]).curves)
    with pytest.raises(bench.InputError, match=r"0\.2"):
        bench.merge([copies[0], tied_arena], tmp_path / "d")
