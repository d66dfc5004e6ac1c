"""Export a report's figures as PDF and its tables as LaTeX."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
import matplotlib.figure

from bench.report.blocks import Collapsible, Document, Figure, Heading, TableBlock
from bench.utils.files import write_atomically, write_text

PAPER_DIRECTORY = "paper"
PAPER_FORMATS = ("pdf", "latex")

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would be arguments of the previous line break.
        "[": "{[}",
        "*": "{*}",
        "−": "$-$",
        "×": r"$\times$",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
    }
)


@dataclass(frozen=True)
class _Export:
    formats: Collection[str] = ()
    pdf_by_svg: dict[bytes, bytes] = field(default_factory=dict)


_export: ContextVar[_Export] = ContextVar("export", default=_Export())  # noqa: B039


@contextmanager
def use_paper_formats(formats: Collection[str]) -> Iterator[None]:
    """Within the block, every report is also written in `formats`: "pdf" and "latex"."""
    token = _export.set(_Export(formats))
    try:
        yield
    finally:
        _export.reset(token)


def record_figure(figure: matplotlib.figure.Figure, svg: bytes) -> None:
    """Keep the PDF of a figure that was rendered as `svg`, if that format is requested."""
    if "pdf" in (export := _export.get()).formats:
        buffer = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # Publishers reject Type 3 fonts.
            figure.savefig(buffer, format="pdf", dpi=300, metadata={"CreationDate": None})
        export.pdf_by_svg[svg] = buffer.getvalue()


def write_paper_files(document: Document, output_directory: Path) -> None:
    """Write the requested formats to the subdirectory `PAPER_DIRECTORY`."""
    export, directory = _export.get(), output_directory / PAPER_DIRECTORY
    if export.formats:
        directory.mkdir(exist_ok=True)
    for block in document.list_blocks():
        if isinstance(block, Figure) and block.svg in export.pdf_by_svg:
            with write_atomically(directory / f"{block.name}.pdf") as temporary_path:
                temporary_path.write_bytes(export.pdf_by_svg[block.svg])
    if "latex" in export.formats:
        for name, table in _collect_named_tables(document).items():
            write_text(directory / f"{name}.tex", format_latex_table(table))


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally, without dash ligatures."""
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX_ESCAPES))


def format_latex_table(table: TableBlock) -> str:
    """Return a `tabular` environment, which needs the package booktabs."""
    alignments = "".join("r" if is_numeric else "l" for is_numeric in table.numeric_column_mask)
    rows = []
    for row in table.cells:
        texts = [escape_latex(cell.text) for cell in row]
        if row[0].text == table.highlighted_row:
            texts[0] = rf"\textbf{{{texts[0]}}}"
        rows.append(" & ".join(texts) + r" \\")
    header = " & ".join(map(escape_latex, table.header)) + r" \\"
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _collect_named_tables(document: Document) -> dict[str, TableBlock]:
    """Return the tables that have rows, by a file name made from the nearest title."""
    tables: dict[str, TableBlock] = {}

    def add_tables(title: str, blocks: Collection[object]) -> None:
        for block in blocks:
            if isinstance(block, Heading):
                title = block.text
            elif isinstance(block, Collapsible):
                add_tables(block.title, block.blocks)
            elif isinstance(block, TableBlock) and block.rows:
                stem = "-".join(re.findall("[a-z0-9]+", title.lower()))[:60] or "table"
                tables[f"{stem}-{len(tables) + 1}" if stem in tables else stem] = block

    for section in document.sections:
        add_tables(section.title, section.blocks)
    return tables
