"""Detect a table's header from the first rows of its grid."""

import numpy as np
import pandas as pd

from bench.io.cells import MISSING_TOKENS, is_number_like, match_tokens
from bench.io.column_names import normalize_text

_MAX_HEADER_SEARCH_ROWS = 50
_SAMPLE_ROW_COUNT = 300


class GridSample:
    """A grid's first non-empty rows, with each cell classified as number-like, word or missing.

    The methods take and return row indices within the sample, and expect normalized names.
    """

    def __init__(self, nonempty_rows: pd.DataFrame) -> None:
        frame = nonempty_rows.iloc[:_SAMPLE_ROW_COUNT]
        self.line_numbers, self._cells = frame.index, frame.to_numpy()
        flat_cells = pd.Series(self._cells.ravel(), dtype="str")
        is_missing = match_tokens(flat_cells, MISSING_TOKENS).to_numpy().reshape(frame.shape)
        self._is_number_like = is_number_like(flat_cells).to_numpy().reshape(frame.shape)
        self._is_word = ~self._is_number_like & ~is_missing
        second_half = slice(len(frame) // 2, None)  # It is below any titles.
        number_counts = self._is_number_like[second_half].sum(axis=0)
        self.is_number_like_column = number_counts > self._is_word[second_half].sum(axis=0)
        self._filled_counts = (self._cells != "").sum(axis=1)
        self.median_filled_count = np.median(self._filled_counts[second_half])

    def find_numeric_columns(self) -> np.ndarray:
        """Return `is_number_like_column`, counting numbers with a footnote, such as 12.5*, too."""
        cells = pd.DataFrame(self._cells[len(self._cells) // 2 :], dtype="str")
        is_number = cells.apply(lambda column: column.str.fullmatch(r"[-+]?\d[\d.,]*\W*"))
        return self.is_number_like_column | (is_number.mean() > 0.5).to_numpy()

    def find_first_data_row(self) -> int:
        """Return the row at which a table without a header starts."""
        first_dense_row = np.argmax(self._filled_counts > self.median_filled_count / 2)
        # A sparse row with a number is data too, because nothing marks it as a title.
        return int(min(first_dense_row, self._is_number_like.any(axis=1).argmax()))

    def find_header(self, expected_names: set[str]) -> int | None:
        """Return the row with the most expected names, or else the most words above numbers."""
        positional_names = [str(number) for number in range(self._cells.shape[1] + 1)]
        searched_names = expected_names.difference(positional_names)
        candidates = []
        has_data_started = False
        for row_index, cells in enumerate(self._cells[:_MAX_HEADER_SEARCH_ROWS]):
            if self._filled_counts[row_index] <= self.median_filled_count / 2:
                continue
            match_count = len(searched_names.intersection(map(normalize_text, cells)))
            word_count = self._is_word[row_index, self.is_number_like_column].sum()
            names = [cell for cell in cells if cell]
            # A first row of 0, 1 may be data, unless the rows below it have fractions.
            is_distinctive = len(names) > 2 or any(
                "." in cell for cell in self._cells[row_index:].ravel()[:99]
            )
            is_sequence = names in (positional_names[: len(names)], positional_names[1:])
            has_numeric_names = is_distinctive and (
                is_sequence or (len(names) > 1 and sorted(names) == sorted(expected_names))
            )
            is_header_like = word_count or has_numeric_names or not self.is_number_like_column.any()
            if match_count or (is_header_like and not has_data_started):
                candidates.append((match_count, word_count, len(set(names)), -row_index))
            elif self._filled_counts[row_index] >= self.median_filled_count:
                has_data_started = True
        return -max(candidates)[-1] if candidates else None

    def find_two_row_header(self, header_index: int, expected_names: set[str]) -> int | None:
        """Return the upper row of a two-row header, or None if row `header_index` suffices."""
        single_row_names = set(map(normalize_text, self._cells[header_index]))
        for upper_index in (header_index - 1, header_index):
            if not (0 <= upper_index < len(self._cells) - 2 and self._cells[upper_index, 1:].any()):
                continue
            is_word = self._is_word[upper_index : upper_index + 2]
            if not is_word[:, self.is_number_like_column].any(axis=1).all():
                continue
            joined_names = set(map(normalize_text, self.join_header_rows(upper_index)))
            match_gain = len(expected_names & joined_names) - len(expected_names & single_row_names)
            has_more_names = len(joined_names - {""}) > len(single_row_names - {""})
            has_numbers = self._is_number_like[upper_index + 1, self.is_number_like_column].any()
            if match_gain > 0 or (match_gain == 0 and has_more_names and not has_numbers):
                return upper_index
        return None

    def join_header_rows(self, upper_index: int) -> list[str]:
        """Return a two-row header's names. An upper name spans the empty cells that follow it."""
        names, group = [], ""
        for upper, lower in zip(*self._cells[upper_index : upper_index + 2], strict=True):
            group = upper or group
            names.append(" ".join(dict.fromkeys([group, lower])).strip() if lower else upper)
        return names

    def is_units_row(self, row_index: int, categories: set[str]) -> bool:
        """Return whether the row has words other than `categories` where numbers are expected."""
        if row_index >= len(self._cells) - 1:
            return False
        if self._is_number_like[row_index, self.is_number_like_column].any():
            return False
        cells = self._cells[row_index]
        if categories.intersection(map(normalize_text, filter(None, cells))):
            return False
        min_word_count = 1 if any(cell.startswith(("(", "[")) for cell in cells) else 2
        return self._is_word[row_index, self.is_number_like_column].sum() >= min_word_count
