"""The document model of a report. All text is unescaped: the templates escape it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.utils.formatting import format_gain, format_interval, format_number, format_percent


@dataclass(frozen=True)
class Cell:
    text: str
    sort_value: float | None = None
    """The number that the cell sorts by, or None to sort by `text`."""
    link: str = ""
    """The subdirectory whose report the cell links to."""
    is_text: bool = False
    """Whether the cell is aligned as text even though it has a `sort_value`."""


def make_number_cell(value: float, digits: int = 4, like: float | None = None) -> Cell:
    """Return a cell with `digits` significant digits, or with the decimal places of `like`."""
    return Cell(format_number(value, digits, like=like), float(value))


def make_optional_cell(value: float, digits: int = 4, like: float | None = None) -> Cell:
    """Return a number cell, or an empty cell if `value` is NaN."""
    return Cell("", value) if math.isnan(value) else make_number_cell(value, digits, like)


def make_count_cell(count: float) -> Cell:
    return Cell(f"{count:,.0f}", float(count))


def make_percent_cell(fraction: float) -> Cell:
    return Cell(format_percent(fraction), float(fraction))


def make_gain_cell(gain: float) -> Cell:
    """Return a gain's cell, which is empty if it is NaN."""
    return Cell("" if math.isnan(gain) else format_gain(gain), float(gain))


def make_gain_interval_cell(low: float, high: float) -> Cell:
    return Cell("" if math.isnan(low) else format_interval(format_gain, low, high), float(low))


@dataclass(frozen=True)
class Verdict:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class CodeBlock:
    language: str
    text: str


@dataclass(frozen=True)
class TableBlock:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    """A value that is not a `Cell` is shown as text."""
    highlighted_row: str | None = None
    """The text of the first cell of the row to highlight."""
    linked_columns: Collection[str] = ()
    """The column titles that name a subdirectory and link to its report."""
    report_only_columns: Collection[str] = ()
    """The titles of the columns that terminal output omits."""

    @property
    def cells(self) -> list[list[Cell]]:
        return [
            [cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row]
            for row in self.rows
        ]

    @property
    def numeric_column_mask(self) -> list[bool]:
        return [
            any(cell.sort_value is not None and not cell.is_text for cell in column)
            for column in zip(*self.cells, strict=True)
        ]


def make_table(columns: Mapping[str, Sequence[Cell | str]], **kwargs: Any) -> TableBlock:
    """Return a table of the `columns` that have any text. `kwargs` are those of `TableBlock`."""
    columns = {
        title: cells
        for title, cells in columns.items()
        if any(cell.text if isinstance(cell, Cell) else cell for cell in cells)
    }
    return TableBlock(list(columns), list(zip(*columns.values(), strict=True)), **kwargs)


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of the SVG file's name, which must be unique within a document."""
    svg: bytes
    alt_text: str
    caption: str
    narrow_svg: bytes | None = None
    """A variant for phone screens. Without one, a wide `svg` scrolls."""


@dataclass(frozen=True)
class Collapsible:
    title: str
    blocks: Sequence["Block"]


Block = Verdict | Paragraph | Heading | BulletList | CodeBlock | TableBlock | Figure | Collapsible


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
    is_in_suite: bool = False

    def drop_empty_parts(self) -> "Document":
        """Return this document without the blocks and sections that have no content."""
        sections = [replace(part, blocks=_drop_empty_blocks(part.blocks)) for part in self.sections]
        return replace(self, sections=[section for section in sections if section.blocks])

    def list_blocks(self) -> list[Block]:
        """Return the blocks of all sections, followed by the children of collapsible blocks."""
        blocks = [block for section in self.sections for block in section.blocks]
        return blocks + [
            child for block in blocks if isinstance(block, Collapsible) for child in block.blocks
        ]


def _drop_empty_blocks(blocks: Sequence[Block]) -> list[Block]:
    remaining: list[Block] = []
    for block in blocks:
        match block:
            case Collapsible(title, children):
                if children := _drop_empty_blocks(children):
                    remaining.append(Collapsible(title, children))
            case BulletList(items=[]) | TableBlock(rows=[]) | Paragraph(text=""):
                pass
            case _:
                remaining.append(block)
    return remaining
