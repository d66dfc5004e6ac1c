"""The manual's examples run, its commands parse, its links resolve and its API page is current."""

import re
import shlex
import tomllib

import pytest

from bench.cli import cli
from bench.models.neural.spaces import load_space
from scripts import generate_api_docs
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def parametrize_pages_with(language):
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if find_code_blocks(page, language)],
        ids=lambda page: page.name,
    )


@parametrize_pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch, no_reports, no_trees, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(find_code_blocks(page, "python")), {})
    assert re.search("rmse|mean_rank", capsys.readouterr().out)


@parametrize_pages_with("toml")
def test_spaces_load(page):
    assert all(
        load_space(tomllib.loads(text), row_count=100).searched
        for text in find_code_blocks(page, "toml")
    )


def test_commands_parse():
    commands = re.findall(
        r"python -m bench (.*)",
        "".join(block for page in PAGES for block in find_code_blocks(page, "sh")),
    )
    assert len(commands) > 10
    for command in commands:
        name, *arguments = shlex.split(command, comments=True)
        cli.commands[name].make_context(name, arguments)


def test_api_page_is_current():
    actual = generate_api_docs.OUTPUT_PATH.read_text("utf-8")
    assert actual == generate_api_docs.generate_page(), "docs/api.md is stale: run `make docs`."


def list_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    repeat_counts = [slugs[:index].count(slug) for index, slug in enumerate(slugs)]
    return [f"{s}-{count}" if count else s for s, count in zip(slugs, repeat_counts, strict=True)]


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_links_resolve():
    broken_links = [
        (page.name, link)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
        if not is_valid_link(page, link)
    ]
    assert broken_links == []
