"""Detect the separator of delimited text, and split the text into a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.errors import InputError
from bench.io.cells import is_number_like
from bench.io.limits import MAX_COLUMNS, MAX_ROWS, check_limit
from bench.utils.process import make_shared_context

_SEPARATORS = ("\t", ";", "|", ",", " ")
"""The candidates for detection. The first wins a tie."""
SINGLE_COLUMN_SEPARATOR = "\x1f"
"""A separator that no file uses. With it, a blank line is a row with a missing value."""
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 500_000
_CHUNK_ROWS = 2_000
_MAX_NON_DATA_LINES = 1_000
"""The allowance for titles and similar lines, which do not count towards `MAX_ROWS`."""
_PROBABLE_COMMENT = re.compile(r"\s*#(?:#*(?:\s|$)|[A-Za-z]+[:= ]|\D*$)")
_PROBABLE_INLINE_COMMENT = re.compile(r"(?<=\d) +# (?!.*[,;|\t]\d).*")


def sample_lines(text: str) -> list[str]:
    """Return the first non-blank lines, without the text that is probably a comment."""
    lines = [line for line in text[:_SAMPLE_CHARACTERS].splitlines() if line.strip()]
    if len(lines) > 2 and len(text) > _SAMPLE_CHARACTERS:
        lines.pop()  # It may be truncated.
    uncommented = (line for line in lines if not _PROBABLE_COMMENT.match(line))
    sample = list(islice(uncommented, _SAMPLE_LINES)) or lines[:_SAMPLE_LINES]
    return [_PROBABLE_INLINE_COMMENT.sub("", line) for line in sample]


def is_delimited(text: str) -> bool:
    """Return whether most lines have the same number of cells and a digit, unlike prose."""
    separator, lines = detect_separator(text), sample_lines(text)
    widths = Counter(len(split_line(line, separator)) for line in lines if re.search(r"\d", line))
    return any(width > 1 and count > max(1, len(lines) / 2) for width, count in widths.items())


def detect_separator(text: str) -> str:
    """Return the separator with the highest score, or a comma if none splits the lines."""
    lines = sample_lines(text)
    scores = {separator: _score_separator(lines, separator) for separator in _SEPARATORS if lines}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _score_separator(lines: list[str], separator: str) -> float:
    """Return a score that rises with the fractions of equally wide rows and number-like cells."""
    # Each line is split separately, so that an unbalanced quote affects only that line.
    rows = [split_line(line, separator) for line in lines]
    width, matching_row_count = Counter(map(len, rows)).most_common(1)[0]
    if width == 1:
        return 0.0
    if separator == " " and any(
        _is_consistent_separator(lines, candidate) for candidate in _SEPARATORS if candidate != " "
    ):
        return 0.0
    cells = pd.Series(list(islice(chain(*reversed(rows)), 5000)), dtype="str").str.strip()
    number_fraction = is_number_like(cells[cells != ""]).sum() / len(cells)
    # Spaces also separate the words within a cell, so they need a clearly higher score.
    weight = 0.95 if separator == " " else 1.0
    return weight * matching_row_count / len(rows) * (1 + number_fraction)


def _is_consistent_separator(lines: list[str], separator: str) -> bool:
    """Return whether `separator` splits nearly all `lines`, and a header, into equal widths.

    The header distinguishes a comma as the separator from a decimal comma.
    """
    widths = [len(split_line(line, separator)) for line in lines]
    width, matching_row_count = Counter(widths).most_common(1)[0]
    first_row = pd.Series(split_line(lines[widths.index(width)], separator), dtype="str")
    is_consistent = width > 1 and matching_row_count >= 0.9 * len(lines)
    return is_consistent and not first_row.str.contains(r"^\W*\d").any()


def split_text(text: str, separator: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the stripped cells, indexed by line and padded with '', and each row's cell count."""
    is_unquoted = '"' not in text and separator not in (" ", SINGLE_COLUMN_SEPARATOR)
    rows, line_numbers = (_split_with_arrow if is_unquoted else _split_with_csv)(text, separator)
    cell_counts = pc.list_value_length(rows).to_numpy()
    flat_cells = pc.utf8_trim_whitespace(pc.list_flatten(rows)).combine_chunks()
    offsets = np.cumsum(cell_counts) - cell_counts
    columns = {
        index: flat_cells.take(pa.array(offsets + index, mask=cell_counts <= index)).fill_null("")
        for index in range(cell_counts.max(initial=0))
    }
    return pd.DataFrame(columns, pd.Index(line_numbers, name="line"), dtype="str"), cell_counts


def _split_with_arrow(text: str, separator: str) -> tuple[pa.ChunkedArray, Any]:
    """Split unquoted text, in which every line is a row, several times as fast as `csv` does."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_limit(text.count("\n") - text.count("\n\n") - _MAX_NON_DATA_LINES, MAX_ROWS, "rows")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    separator_counts = pc.count_substring(lines, separator).to_numpy()
    check_limit(separator_counts.max() + 1, MAX_COLUMNS, "columns")
    has_text = pc.binary_length(pc.utf8_trim_whitespace(lines)).to_numpy() > 0
    is_row = (separator_counts > 0) | has_text
    rows = pc.split_pattern(lines.filter(is_row), separator)
    return pa.chunked_array([rows]), np.flatnonzero(is_row) + 1


def _split_with_csv(text: str, separator: str) -> tuple[pa.ChunkedArray, Any]:
    line_numbers: list[int] = []
    records, chunks = _iter_records(_strip_padding(text, separator), separator, line_numbers), []
    with _disable_field_size_limit():
        while chunk := list(islice(records, _CHUNK_ROWS)):
            chunks.append(pa.array(chunk, pa.list_(pa.large_string())))
            check_limit(len(line_numbers) - _MAX_NON_DATA_LINES, MAX_ROWS, "rows")
            check_limit(max(map(len, chunk)), MAX_COLUMNS, "columns")
    return pa.chunked_array(chunks, pa.list_(pa.large_string())), line_numbers


@make_shared_context
def _disable_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(2**31 - 1)
    yield
    csv.field_size_limit(previous_limit)


def split_line(line: str, separator: str) -> list[str]:
    line = _strip_padding(line[: csv.field_size_limit()], separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _strip_padding(text: str, separator: str) -> str:
    """Remove the whitespace that `csv` cannot skip."""
    if separator == SINGLE_COLUMN_SEPARATOR:
        return text.rstrip()
    if separator == " ":
        return "\n".join(line.strip() for line in text.replace("\t", " ").splitlines())
    return re.sub(rf'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text) if '" ' in text else text


def _iter_records(text: str, separator: str, line_numbers: list[int]) -> Iterator[list[str]]:
    """Yield the non-blank records, and append each one's first line number to `line_numbers`."""
    file = io.StringIO(text, newline="")
    # Without `strict`, an unclosed quote would make the rest of the file one cell.
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for record in reader:
            if len(record) > 1 or "".join(record).strip() or separator == SINGLE_COLUMN_SEPARATOR:
                line_numbers.append(line_number)
                yield record or [""]
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line_number} has an unclosed quote, or text after a closing quote ({error})."
        ) from None
