"""Render a document as HTML and as Markdown."""

import base64
import re
from pathlib import Path
from typing import get_args
from urllib.parse import quote

import jinja2

from bench.report.blocks import Block, Document, Figure
from bench.report.paper import write_paper_files
from bench.storage.directory import REPORT_FILES
from bench.utils.files import write_atomically, write_text

_FIGURE_DIRECTORY = "figures"


def escape_markdown(text: str) -> str:
    """Escape the syntax of Markdown and of GitHub's table and math extensions in `text`."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is not emphasis, so it stays unescaped for readability.
    text = re.sub(
        r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[-+#=](?=[-+#=]|\s|$)|:(?=//|\w+:)",
        r"\\\g<0>",
        text,
    )
    return re.sub(r"^(\d+)([.)](?: |$))", r"\1\\\2", text)


def _make_code_fence(code: str) -> str:
    """Return a Markdown code fence that is longer than any backtick sequence in `code`."""
    return "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", code))])


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or "", "templates"),
    autoescape=jinja2.select_autoescape(["html"]),
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.filters |= {
    "base64": lambda data: base64.b64encode(data).decode(),
    "escape_markdown": escape_markdown,
    "code_fence": _make_code_fence,
    "quote_url": quote,
}
# Templates dispatch with `block is Paragraph`, so an unknown class name raises an error.
_ENVIRONMENT.tests |= {
    block_type.__name__: lambda block, block_type=block_type: isinstance(block, block_type)
    for block_type in get_args(Block)
}


def render_html_fragment(blocks: list[Block]) -> str:
    return _ENVIRONMENT.get_template("notebook.html").render(blocks=blocks)


def write_document(document: Document, output_directory: Path) -> None:
    """Write report.html, report.md and the SVG files that report.md references."""
    document = document.drop_empty_parts()
    figure_directory = output_directory / _FIGURE_DIRECTORY
    figure_directory.mkdir(exist_ok=True)
    for block in document.list_blocks():
        if isinstance(block, Figure):
            with write_atomically(figure_directory / f"{block.name}.svg") as temporary_path:
                temporary_path.write_bytes(block.svg)
    for file_name in REPORT_FILES:
        template = _ENVIRONMENT.get_template(file_name)
        text = template.render(document=document, figure_directory=_FIGURE_DIRECTORY)
        write_text(output_directory / file_name, text)
    write_paper_files(document, output_directory)
