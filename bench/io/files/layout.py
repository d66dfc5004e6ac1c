"""Locate the table in a grid of cells: its header, and the rows that are not data."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.io.cells import MISSING_TOKENS, format_locations, is_number_like, match_tokens
from bench.io.column_names import normalize_text
from bench.io.files.header import GridSample

_TOTAL_LABEL = (
    r"(?i)(?:(?:grand |column |sub-?)?totals?|sums?|summe|gesamt|totale?|totaal|average|mean)"
    r"(?: \(.*\))?:?"
)
# After a number, these words are part of its value, and not an annotation.
_UNIT = (
    r"(?i:[kcm]?[gml]|k|bn|mn|thousands?|[mb]illions?|lakhs?|crores?|%|[ap]m|lbs?|oz|ft|mi"
    r"|s|sec|min|h|hrs?|(?:second|minute|hour|day|week|month|year)s?)"
)


class _SkipReason(Enum):
    PREAMBLE = auto()
    UNITS = auto()
    REPEATED_HEADER = auto()
    ANNOTATION = auto()
    TOTALS = auto()


_SKIP_DESCRIPTIONS = {
    _SkipReason.PREAMBLE: "above the table",
    _SkipReason.UNITS: "as units below the header",
    _SkipReason.REPEATED_HEADER: "as a repeated header",
    _SkipReason.ANNOTATION: "as a title or an annotation",
    _SkipReason.TOTALS: "as totals",
}


@dataclass(frozen=True)
class LayoutHints:
    """What is known about a table before it is read."""

    column_names: Collection[str] = ()
    """The column names that the header is expected to contain."""
    categories: Collection[str] = ()
    """Words that are data, and therefore not units, annotations or the label of a totals row."""
    has_all_columns: bool = False
    """Whether `column_names` lists every column that the caller needs."""
    keep_all_rows: bool = False
    """Whether every row needs a prediction, so that none may be skipped as units or totals."""


@dataclass(frozen=True)
class Layout:
    """The location of a table within its grid."""

    names: list[str] | None
    """The column names, or None if there is no header."""
    is_data_row: np.ndarray
    notes: list[str]
    column_count: int
    """The grid's columns past this count hold only annotations."""


def find_layout(grid: pd.DataFrame, cell_counts: np.ndarray, hints: LayoutHints) -> Layout:
    """Return the layout of the text `grid`. `cell_counts` are its row lengths before padding."""
    is_filled = (grid != "").to_numpy()
    is_nonempty_row = is_filled.any(axis=1)
    sample = GridSample(grid[is_nonempty_row])
    expected_names = set(map(normalize_text, hints.column_names))
    categories = set(map(normalize_text, hints.categories))
    # Both headers are row indices of `sample`, whereas `start` is a row index of `grid`.
    header = sample.find_header(expected_names)
    upper_header = None if header is None else sample.find_two_row_header(header, expected_names)
    header = header if upper_header is None else upper_header + 1
    if header is not None:
        start = grid.index.get_loc(sample.line_numbers[header])
    elif hints.keep_all_rows:
        start = 0
    else:
        start = grid.index.get_loc(sample.line_numbers[sample.find_first_data_row()])
    names = None if header is None else list(grid.iloc[start])
    row_indices = np.arange(len(grid))
    skipped = {_SkipReason.PREAMBLE: row_indices < start}
    if upper_header is not None:
        names = sample.join_header_rows(upper_header)
        skipped[_SkipReason.PREAMBLE] &= grid.index != sample.line_numbers[upper_header]
    is_data = row_indices >= start + (header is not None)
    if header is not None:
        if not hints.keep_all_rows and sample.is_units_row(header + 1, categories):
            skipped[_SkipReason.UNITS] = grid.index == sample.line_numbers[header + 1]
        equals_header = np.logical_and.reduce(
            [grid[column] == name for column, name in zip(grid, names or [], strict=True)]
        )
        skipped[_SkipReason.REPEATED_HEADER] = is_data & equals_header
    is_annotation = _find_annotation_rows(grid, is_filled, sample, categories)
    if hints.keep_all_rows or not sample.is_number_like_column[0]:
        is_annotation &= cell_counts == 1  # A line with separators may be a row of missing values.
    skipped[_SkipReason.ANNOTATION] = is_data & is_annotation
    for is_skipped in skipped.values():
        is_data &= ~is_skipped
    if not hints.keep_all_rows:
        skipped[_SkipReason.TOTALS] = _find_totals_rows(grid, is_data & is_nonempty_row, categories)
        is_data &= ~skipped[_SkipReason.TOTALS]
    if names is not None and _has_unnamed_index(
        grid[is_data], cell_counts[is_data], cell_counts[start]
    ):
        names = ["", *names[:-1]]
    width, is_ragged = _find_ragged_rows(cell_counts, is_filled, is_data, names)
    column_count, trailing_notes = grid.shape[1], []
    if is_ragged.any():
        is_numeric = sample.find_numeric_columns()[:width]
        is_prose = _find_prose_rows(grid, is_ragged, is_data, is_numeric)
        skipped[_SkipReason.ANNOTATION] |= is_prose
        is_data, is_ragged = is_data & ~is_prose, is_ragged & ~is_prose
        column_count = max(width, cell_counts[is_data].max(initial=0))
        is_long = is_data & is_filled[:, width:].any(axis=1)
        if (is_ragged & is_long).any():
            is_annotated = _find_trailing_annotations(grid, is_long, is_numeric)
            is_ragged = (is_ragged | is_long) & ~is_annotated if is_annotated.any() else is_ragged
            column_count = width
            trailing_notes = [
                f"Skipped trailing annotations on {format_locations(grid.index[is_annotated])}."
            ]
        _check_cell_counts(grid.index, cell_counts, is_ragged, width)
    notes = [
        f"Skipped {format_locations(line_numbers)} {_SKIP_DESCRIPTIONS[reason]}."
        for reason, is_skipped in skipped.items()
        if len(line_numbers := grid.index[is_skipped & is_nonempty_row])
    ]
    return Layout(names and names[:column_count], is_data, notes + trailing_notes, column_count)


def _find_annotation_rows(
    grid: pd.DataFrame, is_filled: np.ndarray, sample: GridSample, categories: set[str]
) -> np.ndarray:
    """Return which rows have only a first cell, with words that are not one of `categories`."""
    is_annotation = is_filled[:, 0] & (is_filled.sum(axis=1) == 1)
    is_annotation &= sample.median_filled_count > 1
    cells = grid.iloc[is_annotation, 0]
    is_category = cells.map(normalize_text).isin(categories)
    is_annotation[is_annotation] = ~(
        is_number_like(cells) | match_tokens(cells, MISSING_TOKENS) | is_category
    )
    return is_annotation


def _find_totals_rows(grid: pd.DataFrame, is_data: np.ndarray, categories: set[str]) -> np.ndarray:
    """Return which final rows start with a label such as "Total" that is unique in its column."""
    is_totals = np.zeros(len(grid), bool)
    for row_index in np.flatnonzero(is_data)[:0:-1]:
        cells = grid.iloc[row_index]
        labels = cells[cells != ""].iloc[:1]
        if not any(
            (grid[column] == label).sum() == 1 and normalize_text(label) not in categories
            for column, label in labels[labels.str.fullmatch(_TOTAL_LABEL)].items()
        ):
            break
        is_totals[row_index] = True
    return is_totals


def _has_unnamed_index(data_rows: pd.DataFrame, cell_counts: np.ndarray, header_width: int) -> bool:
    """Return whether the first column holds row names without a header cell, as R writes them."""
    if not len(data_rows) or (cell_counts != header_width + 1).any():
        return False
    if (data_rows.iloc[:, -1] == "").all():
        return False
    row_names = data_rows.iloc[:, 0]
    return row_names.is_unique and (row_names.iloc[0] == "1" or not is_number_like(row_names).any())


def _find_ragged_rows(
    cell_counts: np.ndarray, is_filled: np.ndarray, is_data: np.ndarray, names: list[str] | None
) -> tuple[int, np.ndarray]:
    """Return the table's width, and which data rows have too few or too many cells."""
    if not is_data.any():
        return 0, is_data
    modal_count = int(np.bincount(cell_counts[is_data]).argmax())
    width = modal_count if names is None else max(i for i, name in enumerate(names, 1) if name)
    is_short = (cell_counts < width) & is_filled.any(axis=1)
    is_long = is_filled[:, width:].any(axis=1) & (cell_counts != modal_count)
    return width, is_data & (is_short | is_long)


def _find_prose_rows(
    grid: pd.DataFrame, is_ragged: np.ndarray, is_data: np.ndarray, is_numeric: np.ndarray
) -> np.ndarray:
    """Return which ragged rows are sentences or units, which the separator split into cells.

    They have words and no number in the numeric columns, or follow the last regular row and start
    with a word in a numeric column.
    """
    cells = grid.iloc[is_ragged, np.flatnonzero(is_numeric)]
    is_prose = np.zeros(len(grid), bool)
    if cells.empty:
        return is_prose
    has_digit = cells.apply(lambda column: column.str.contains(r"\d")).to_numpy()
    is_word = ~has_digit & ~cells.apply(match_tokens, tokens=MISSING_TOKENS).to_numpy()
    is_footer = np.flatnonzero(is_ragged) > np.flatnonzero(is_data & ~is_ragged).max(initial=0)
    is_prose[is_ragged] = is_word.any(axis=1) & ~has_digit.any(axis=1)
    is_prose[is_ragged] |= is_footer & is_numeric[0] & is_word[:, 0]
    return is_prose


def _find_trailing_annotations(
    grid: pd.DataFrame, is_long: np.ndarray, is_numeric: np.ndarray
) -> np.ndarray:
    """Return which long rows end in text that an extra separator cannot explain.

    `is_numeric` has an element per column. An extra separator would shift text into a numeric
    column, or a value past the last one. In a last column of text, it cannot be detected.
    """
    width, long_rows = len(is_numeric), grid[is_long]
    first_extra = long_rows.iloc[:, width:].replace("", None).bfill(axis="columns").iloc[:, 0]
    is_value = is_number_like(first_extra) | match_tokens(first_extra, MISSING_TOKENS)
    is_annotation = ~(is_value | first_extra.str.fullmatch(_UNIT))
    if not is_numeric[-1]:
        is_annotation &= first_extra.str.startswith("#")
    for _, cells in long_rows.iloc[:, np.flatnonzero(is_numeric)].items():
        is_annotation &= cells.str.contains(r"\d") | match_tokens(cells, MISSING_TOKENS)
    is_annotated = is_long.copy()
    is_annotated[is_long] = is_annotation
    return is_annotated


def _check_cell_counts(
    line_numbers: pd.Index, cell_counts: np.ndarray, is_ragged: np.ndarray, width: int
) -> None:
    """Reject ragged rows, because their cells cannot be matched to the columns."""
    if is_ragged.any():
        raise InputError(
            f"The table has {width} columns, but {format_locations(line_numbers[is_ragged])} "
            f"{'has' if is_ragged.sum() == 1 else 'have'} a different number of cells (the first "
            f"has {cell_counts[is_ragged][0]}). Check for a missing or extra separator."
        )
