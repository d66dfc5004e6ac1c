"""Remove `#` comments from delimited text, and keep a header or a row that starts with `#`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd

from bench.io.cells import MISSING_TOKENS, format_locations
from bench.io.column_names import normalize_column_name
from bench.io.files.delimited import SINGLE_COLUMN_SEPARATOR, sample_lines, split_line
from bench.io.files.layout import LayoutHints

_MAX_HEAD_LINES = 5_000
"""The number of leading lines that are searched for the first data row."""
_HASH_TO_LINE_END = re.compile(r"#(?<!\S#)[^\r\n]*")
_SPACED_HASH = re.compile(r"#+(?:\s|$)")
_NUMBER_START = re.compile(r"[^\w#]{0,3}\d")
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')


class _Comment(NamedTuple):
    start: int
    end: int
    is_inline: bool


def remove_comments(text: str, separator: str, hints: LayoutHints) -> tuple[str, list[str]]:
    """Return `text` without comments but with the same line numbers, and a note that lists them."""
    if "#" not in text or separator == SINGLE_COLUMN_SEPARATOR:
        return text, []
    text = text if "\n" in text else text.replace("\r", "\n")
    table = _DelimitedText(text, separator)
    comments = list(table.exclude_quoted(table.find_comments()))
    header, header_text = table.find_header(comments, hints)
    parts, line_numbers, position, line_number = [], [], 0, 1
    for comment in comments:
        parts += [text[position : comment.start], header_text if comment is header else ""]
        line_number += text.count("\n", position, comment.start)
        position = comment.end
        if comment is not header:
            line_numbers.append(line_number)
    note = f"Skipped the comments on {format_locations(pd.Index(line_numbers, name='line'))}."
    return "".join([*parts, text[position:]]), [note] if line_numbers else []


class _DelimitedText:
    """Distinguishes comments from rows by the shape of the table's other rows."""

    def __init__(self, text: str, separator: str) -> None:
        self._text, self._separator = text, separator
        rows = [split_line(line, separator) for line in sample_lines(text)] or [[]]
        self._column_count = Counter(map(len, rows[::-1])).most_common(1)[0][0]
        self._has_numbers = 2 * sum(_has_number(cells[1:]) for cells in rows) >= len(rows)
        self._head_lines, self._body_start = self._read_head()

    def find_comments(self) -> Iterator[_Comment]:
        indent = " " if self._separator == "\t" else " \t"
        for match in _HASH_TO_LINE_END.finditer(self._text):
            start = match.start()
            prefix = self._text[self._text.rfind("\n", 0, start) + 1 : start]
            if prefix.strip(indent):
                if self._follows_complete_row(prefix, match[0]):
                    yield _Comment(start, match.end(), is_inline=True)
            elif self._is_comment_line(match[0], start):
                yield _Comment(start, match.end(), is_inline=False)

    def exclude_quoted(self, comments: Iterator[_Comment]) -> Iterator[_Comment]:
        """Yield the comments that are not inside a quoted cell, which may span several lines."""
        boundary = re.escape("\n" + (" \t" if self._separator == " " else self._separator))
        opening_quote, position = re.compile(f'(?<![^{boundary}]) *(?=")'), 0
        for comment in comments:
            while self._text.find('"', position, comment.start) >= 0:
                match = opening_quote.search(self._text, position, comment.start)
                cell = match and _QUOTED_CELL.match(self._text, match.end())
                if not cell:
                    break
                position = cell.end()
            if position <= comment.start:
                position = comment.end
                yield comment

    def find_header(
        self, comments: list[_Comment], hints: LayoutHints
    ) -> tuple[_Comment | None, str]:
        """Return the comment that is the header, if any, and its text as a header."""
        positional_names = {str(number) for number in range(self._column_count + 1)}
        expected_names = set(map(normalize_column_name, hints.column_names)) - positional_names
        if hints.column_names and not expected_names:
            return None, ""

        def count_names(line: str) -> int:
            cells = split_line(line, self._separator)
            return len(expected_names.intersection(map(normalize_column_name, cells)))

        candidates = [
            (comment, line)
            for comment in comments
            if not comment.is_inline and comment.start < self._body_start
            if (line := self._format_header(self._text[comment.start : comment.end]))
        ]
        if not candidates:
            return None, ""
        comment, line = max(reversed(candidates), key=lambda pair: count_names(pair[1]))
        is_header = all(
            count_names(line) > count_names(head_line) for head_line in self._head_lines
        )
        return (comment, line) if is_header else (None, "")

    def _read_head(self) -> tuple[list[str], int]:
        """Return the uncommented lines above the first row of data, and that row's offset."""
        lines: list[str] = []
        for match in islice(re.finditer(r"[^\r\n]+", self._text), _MAX_HEAD_LINES):
            line = match[0].strip(" ")
            if _SPACED_HASH.match(line) or not line.strip():
                continue
            cells = split_line(line, self._separator)
            if self._is_row(cells) and _has_number(cells):
                return lines, match.start()
            if not line.startswith("#"):
                lines.append(line)
        return lines, len(self._text)

    def _is_row(self, cells: list[str]) -> bool:
        if len(cells) != self._column_count or cells[0].endswith(":"):
            return False
        if not self._has_numbers or _has_number(cells[1:]):
            return True
        return any(cell.strip().lower() in MISSING_TOKENS for cell in cells[1:])

    def _is_comment_line(self, line: str, start: int) -> bool:
        cells = split_line(line, self._separator)
        if _SPACED_HASH.match(line):  # A commented-out row, unless every row starts like it.
            has_other_rows = self._body_start < len(self._text)
            return has_other_rows or not (self._is_row(cells) and _has_number(cells))
        if self._is_row(cells) or (line.count('"') % 2 and f'{self._separator}"' in line):
            return False
        if start < self._body_start or not _has_number(cells[1:]):
            return True
        # A row with a wrong cell count stays, to be reported. Spaces also separate words.
        return self._separator == " " and not self._text.startswith("#", self._body_start)

    def _follows_complete_row(self, prefix: str, remainder: str) -> bool:
        """Return whether `remainder` follows a complete row, rather than continuing a cell."""
        cells = split_line(prefix, self._separator)
        if len(cells) < self._column_count or remainder[1:2].isdigit():
            return False
        return self._separator == " " or bool(re.fullmatch(r"[-+]?\d[\d.,eE+-]* +", cells[-1]))

    def _format_header(self, line: str) -> str:
        """Return `line` with one cell per column, or '' if it cannot be a header."""
        cells = split_line(line, self._separator)
        if len(cells) == self._column_count + 1 and not cells[0].strip(
            "# "
        ):  # As `numpy.savetxt` writes.
            return line.lstrip("#").lstrip()
        is_padded = (
            self._separator != " " and len(cells) > 1 and abs(len(cells) - self._column_count) == 1
        )
        return line if len(cells) == self._column_count or is_padded else ""


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER_START.match, cells))
