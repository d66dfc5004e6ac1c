"""Encode a few rows cell by cell, because the general parser takes milliseconds per column.

Only typed cells, and text in the training format, are converted here. A column with any other cell
goes to `read_new_rows`, which remains the definition of parsing and the source of errors and notes.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bench.config.source import FileFormat
from bench.data.encoding import FeatureArrays, Schema, list_numeric_columns, to_epoch_days
from bench.data.new_rows import read_new_rows
from bench.data.table import TableInfo
from bench.inference.cell_converters import is_null, make_cell_converter
from bench.inference.encoded_rows import EncodedRows
from bench.io.column_names import make_unique_names
from bench.io.columns.categories import find_nan_categories, match_categories
from bench.io.columns.spec import MISSING_CATEGORY, NUMBER_PLACEHOLDER, Column

_MAX_ROWS = 256
_SEPARATOR = re.compile(r"[.,]|\d[-/]\d")


class RowEncoder:
    """Encodes small DataFrames as `read_new_rows` and `to_arrays` do, with default options."""

    def __init__(self, info: TableInfo, schema: Schema) -> None:
        self._info, self._schema = info, schema
        columns = [column for column in info.columns if column.role != "dropped"]
        self._columns = {column.name: column for column in columns if not column.source}
        self._companions = {column.source: column for column in columns if column.source}
        self._converters = {
            column.name: make_cell_converter(column)
            for column in columns
            if column.role not in ("categorical", "text")
        }
        self.ambiguous_nan_names = {
            column.name
            for column in columns
            if len(find_nan_categories(schema.categories.get(column.name, ()))) > 1
        }
        """The columns in which NaN could be a missing value or a category such as "None"."""

    def encode(self, frame: pd.DataFrame) -> EncodedRows | None:
        """Return the encoded rows, or None if `frame` is large or its columns need matching."""
        if not 0 < len(frame) <= _MAX_ROWS:
            return None
        names = make_unique_names(frame.columns.tolist())
        cells = dict(zip(names, frame.to_numpy(object).T.tolist(), strict=True))
        has_companion = any(column.name in cells for column in self._companions.values())
        is_positional = not self._info.has_header and "0" in cells
        if not self._columns.keys() <= cells.keys() or has_companion or is_positional:
            return None
        values: dict[str, Any] = {}
        for name, column in self._columns.items():
            with suppress(ValueError):
                values |= self._convert_column(column, cells[name])
        if len(values) == len(self._schema.names):
            return EncodedRows(names, *self._to_arrays(values, len(frame)))

        pending = self._list_pending_columns(values, cells)
        columns = [
            *pending,
            *(self._companions[c.name] for c in pending if c.name in self._companions),
        ]
        subset = frame.set_axis(names, axis="columns")[[column.name for column in pending]]
        info = self._info.model_copy(update={"columns": tuple(columns)})
        rows = read_new_rows(subset, info, self._schema, FileFormat())
        values |= {name: _to_values(parsed) for name, parsed in rows.values.items()}
        return EncodedRows(names, *self._to_arrays(values, len(frame)), rows.notes, rows.unparsed)

    def _list_pending_columns(
        self, converted: dict[str, Any], cells: dict[str, list[Any]]
    ) -> list[Column]:
        """Return the unconverted columns, and those whose text they could make ambiguous."""
        with_separators = {
            name: column.role
            for name, column in self._columns.items()
            if column.role in ("numeric", "date")
            and any(isinstance(cell, str) and _SEPARATOR.search(cell) for cell in cells[name])
        }
        pending_roles = {role for name, role in with_separators.items() if name not in converted}
        return [
            column
            for name, column in self._columns.items()
            if name not in converted or with_separators.get(name) in pending_roles
        ]

    def _convert_column(self, column: Column, cells: list[Any]) -> dict[str, Any]:
        """Return the values of `column`, and of its companion if it has one, by name."""
        if column.role in ("categorical", "text"):
            return {column.name: self._convert_labels(column, cells)}
        values: dict[str, Any] = {
            column.name: np.array([*map(self._converters[column.name], cells)])
        }
        if companion := self._companions.get(column.name):
            if any(isinstance(cell, str) for cell in cells):
                raise ValueError(cells)
            values[companion.name] = self._convert_labels(
                companion, [NUMBER_PLACEHOLDER] * len(cells)
            )
        return values

    def _convert_labels(self, column: Column, cells: list[Any]) -> Sequence[str | None]:
        texts = [self._format_label(column, cell) for cell in cells]
        counts = Counter(texts)
        categories, merged_count = match_categories(
            list(counts),
            list(counts.values()),
            self._schema.categories.get(column.name, ()),
            merge_unseen=column.role != "text",
        )
        if merged_count:
            raise ValueError(cells)
        category_by_text = dict(zip(counts, categories, strict=True))
        return [category_by_text[text] for text in texts]

    def _format_label(self, column: Column, cell: Any) -> str:
        if is_null(cell) and column.name not in self.ambiguous_nan_names:
            return MISSING_CATEGORY
        is_integer = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
        if column.sentinels or not (
            is_integer or isinstance(cell, str | int | np.integer | np.bool_)
        ):
            raise ValueError(cell)
        return str(cell)

    def _to_arrays(
        self, values: dict[str, Any], row_count: int
    ) -> tuple[FeatureArrays, np.ndarray]:
        """Return the arrays, and the mask of missing categories."""
        schema = self._schema
        codes = [
            [codes.get(label or MISSING_CATEGORY, len(codes)) for label in values[name]]
            for name, codes in schema.category_codes.items()
        ]
        is_missing = [[label is None for label in values[name]] for name in schema.categories]
        texts = [[text or MISSING_CATEGORY for text in values[name]] for name in schema.texts]

        def to_matrix(columns: list[Any], dtype: type) -> np.ndarray:
            return np.array(columns, dtype).reshape(len(columns), row_count).T.copy()

        numeric = to_matrix(list_numeric_columns(values, schema), np.float64)
        arrays = FeatureArrays(
            schema, numeric, to_matrix(codes, np.int32), to_matrix(texts, object)
        )
        return arrays, to_matrix(is_missing, bool)


def _to_values(parsed: pd.Series) -> Any:
    """Convert a column of `NewRows.values` to what `_convert_column` returns."""
    if parsed.dtype == "category":
        return [None if is_null(label) else label for label in parsed.tolist()]
    return to_epoch_days(parsed) if parsed.dtype.kind == "M" else parsed.to_numpy(np.float64)
