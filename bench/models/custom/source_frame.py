"""The source frame: the user's columns with their own labels and dtypes, for custom models."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from bench.config.source import Source
from bench.data.encoding import FeatureArrays, Schema
from bench.data.feature_selection import DropReason
from bench.data.new_rows import NewRows, read_new_rows
from bench.data.table import Table
from bench.io.cells import PANDAS_MISSING_TOKENS, UNIVERSAL_MISSING_TOKENS
from bench.io.column_names import make_unique_names, match_name, resolve_names
from bench.io.datasets import fetch_dataset_file, load_dataset_config
from bench.io.files.layout import LayoutHints
from bench.io.files.reading import TableInput, convert_to_pandas, read_raw_table, to_stripped_text

# The user excluded these columns.
_WITHHELD_REASONS = {
    DropReason.DATASET_CONFIG.value,
    DropReason.REQUESTED.value,
    DropReason.GROUP_LABELS.value,
    DropReason.SAMPLE_WEIGHTS.value,
}
# These reveal the target of a sorted table, so only a model that selects them receives them.
_IDENTIFIER_REASONS = {DropReason.INDEX.value, DropReason.ROW_NUMBER.value, DropReason.ID.value}
_BOOLEANS = {"true": True, "false": False}


def add_source_frame(table: Table, source: Source, is_selected: Callable[[str], bool]) -> Table:
    """Return `table`, which was loaded from `source`, with its `source_frame`.

    `is_selected` returns whether a model refers to the column of that name.
    """
    assert table.line_numbers is not None
    training_lines = table.line_numbers[: table.training_row_count]
    columns = [c for c in table.info.columns if not (c.source or c.reason in _WITHHELD_REASONS)]
    columns = [c for c in columns if c.reason not in _IDENTIFIER_REASONS or is_selected(c.name)]
    data = convert_to_pandas(source.data)
    if isinstance(data, pd.DataFrame):
        names = pd.Index(make_unique_names(data.columns))
        frame = data.iloc[training_lines, names.get_indexer([column.name for column in columns])]
        frame = frame.reset_index(drop=True)
    else:
        if source.dataset:
            data = fetch_dataset_file(load_dataset_config(source.dataset), source.data_dir)
        raw = read_raw_table(data, source.file_format, LayoutHints([table.info.target]))
        cells = raw.frame.loc[training_lines].reset_index(drop=True)
        parsed = table.features[: table.training_row_count]
        frame = pd.DataFrame(
            {
                column.name: _infer_column(cells[column.name], parsed.get(column.name))
                for column in columns
                if column.name in parsed or column.name not in raw.unnamed_columns
            }
        )
        for name in set(resolve_names(source.categorical, list(cells), "column")) & set(frame):
            frame[name] = parsed.get(name, frame[name]).astype("category")
    if source.test is not None:
        schema = Schema.from_frame(
            table.features[: table.training_row_count], table.info.text_names
        )
        new_rows = read_new_rows(source.test, table.info, schema, source.file_format, labelled=True)
        test_frame = _convert_new_rows(source.test, new_rows, frame)
        test_frame = test_frame.loc[table.line_numbers[table.training_row_count :]]
        frame = frame[test_frame.columns].astype(test_frame.select_dtypes("category").dtypes)
        frame = pd.concat([frame, test_frame], ignore_index=True)
    frame.attrs = {}
    return replace(table, source_frame=frame)


def attach_source_frame(
    arrays: FeatureArrays, data: TableInput, rows: NewRows, table: Table
) -> FeatureArrays:
    """Return the `arrays` of `rows`, read from `data`, with a source frame if `table` has one."""
    if table.source_frame is None:
        return arrays
    frame = _convert_new_rows(data, rows, table.source_frame)
    return replace(arrays, source_frame=frame.reset_index(drop=True))


def hash_source_frame(frame: pd.DataFrame) -> str:
    """Return a digest of the labels, dtypes and values of `frame`."""
    storable = dump_source_frame(frame)
    row_hashes = pd.util.hash_pandas_object(storable, index=False).to_numpy()
    header = json.dumps([storable.attrs, [*map(str, frame.dtypes)]]).encode()
    return hashlib.sha256(header + row_hashes.tobytes()).hexdigest()[:16]


def dump_source_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame for Parquet, which keeps no labels, objects or categories but strings."""
    columns, layouts = {}, []
    for index, (label, column) in enumerate(frame.items()):
        layout: dict[str, Any] = {"label": label if isinstance(label, int) else str(label)}
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = json.loads(_to_json(column.cat.categories.tolist()))
            layout |= {"categories": categories, "ordered": bool(column.cat.ordered)}
            column = column.cat.codes
        elif isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        elif column.dtype == object and pd.api.types.infer_dtype(column) != "date":
            layout["is_json"] = True
            column = column.map(_to_json).astype("str")
        columns[str(index)] = column
        layouts.append(layout)
    storable = pd.DataFrame(columns)
    storable.attrs = {"layouts": layouts}
    return storable


def load_source_frame(stored: pd.DataFrame) -> pd.DataFrame:
    """Invert `dump_source_frame`."""
    columns = []
    for layout, (_, column) in zip(stored.attrs["layouts"], stored.items(), strict=True):
        values: Any = column.array
        if "categories" in layout:
            values = pd.Categorical.from_codes(column, layout["categories"], layout["ordered"])
        elif "is_json" in layout:
            values = pd.Series([*map(json.loads, column)], dtype=object)
        columns.append(pd.Series(values, dtype=values.dtype, name=layout["label"]))
    return pd.concat(columns, axis=1)


def _to_json(value: Any) -> str:
    def convert(item: Any) -> Any:
        if item is pd.NA or item is pd.NaT:
            return None
        return item.tolist() if hasattr(item, "tolist") else str(item)

    return json.dumps(value, default=convert)


def _to_text(cells: pd.Series) -> pd.Series:
    text = to_stripped_text(cells)
    is_missing = text.str.lower().isin(UNIVERSAL_MISSING_TOKENS) | text.isin(PANDAS_MISSING_TOKENS)
    return text.mask(is_missing)


def _infer_column(cells: pd.Series, parsed: pd.Series | None) -> pd.Series:
    """Type a file's column as `pandas.read_csv` does, but keep the `parsed` numbers and dates."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    text = _to_text(cells)
    if (booleans := text.str.lower().map(_BOOLEANS)).notna().all():
        return booleans.astype(bool)
    numbers = None
    with suppress(ValueError):
        numbers = pd.to_numeric(text)
    if parsed is not None and parsed.dtype.kind == "f":
        return numbers if numbers is not None and (numbers == parsed).all() else parsed
    if numbers is not None and cells.dtype.kind != "M":
        return numbers
    return parsed if parsed is not None and parsed.dtype.kind == "M" else text


def _convert_new_rows(data: TableInput, rows: NewRows, training: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `training` that `rows` has, with the same labels and dtypes."""
    cells, data = rows.original, convert_to_pandas(data)
    if isinstance(data, pd.DataFrame):
        cells = data.iloc[cells.index, : cells.shape[1]].set_axis(cells.index)
    header, columns = list(rows.original), {}
    for name, (label, dtype) in zip(
        make_unique_names(training.columns), training.dtypes.items(), strict=True
    ):
        if match := match_name(name, header):
            column = cells.iloc[:, header.index(match)]
            is_typed = isinstance(data, pd.DataFrame)
            if not (is_typed and column.dtype == dtype and dtype != "category"):
                column = _convert_column(column, rows.values.get(name), dtype, is_typed)
            columns[label] = column
    return pd.DataFrame(columns, cells.index)


def _convert_column(
    cells: pd.Series, parsed: pd.Series | None, dtype: Any, is_typed: bool
) -> pd.Series:
    """Convert `cells` to `dtype`, as far as no value is lost. `is_typed` is false for a file."""
    text = cells.astype("str") if is_typed else _to_text(cells)
    if isinstance(dtype, pd.CategoricalDtype):
        is_numeric = dtype.categories.dtype.kind in "iuf"
        by_text = {str(category): category for category in dtype.categories}
        values = pd.to_numeric(text, errors="coerce") if is_numeric else text
        values = values.map(lambda value: by_text.get(value, value), na_action="ignore")
        unseen = [value for value in values.dropna().unique() if value not in dtype.categories]
        categories = [*dtype.categories, *unseen] if unseen else dtype.categories
        return values.astype(pd.CategoricalDtype(categories, dtype.ordered))
    if dtype.kind == "b":
        values = text.str.lower().map(_BOOLEANS | {"1": True, "0": False})
    elif dtype.kind == "M":
        has_dates = parsed is not None and parsed.dtype.kind == "M"
        dates = pd.to_datetime(parsed if has_dates else text, errors="coerce", utc=True)
        return dates.dt.tz_convert(getattr(dtype, "tz", None))
    elif dtype.kind in "iuf":
        values = cells if cells.dtype.kind in "iuf" else pd.to_numeric(text, errors="coerce")
        if parsed is not None and parsed.dtype.kind == "f" and cells.dtype.kind not in "iuf":
            values = parsed
    else:
        values = text
    with suppress(ValueError, TypeError):
        converted = values.astype(dtype)
        if dtype.kind not in "biu" or (converted == values).all():
            return converted
    return values
