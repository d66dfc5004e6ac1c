"""Read a file or a DataFrame into named columns, whose values are not yet interpreted."""

import codecs
import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from bench.config.source import FileFormat
from bench.errors import InputError, format_option
from bench.io.column_names import make_unique_names, normalize_text
from bench.io.files import delimited
from bench.io.files.arff import read_arff
from bench.io.files.comments import remove_comments
from bench.io.files.json_tables import read_json
from bench.io.files.layout import LayoutHints, find_layout
from bench.io.files.stata import read_stata
from bench.io.files.unpacking import (
    UnpackedFile,
    strip_archive_suffixes,  # noqa: F401
    unpack_file,
)
from bench.io.files.workbooks import read_sheet
from bench.io.limits import MAX_COLUMNS, MAX_FILE_BYTES, MAX_ROWS, check_limit

TableInput: TypeAlias = Path | str | pd.DataFrame
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (
    *_WORKBOOK_SUFFIXES,
    *_PARQUET_SUFFIXES,
    *_JSON_SUFFIXES,
    ".arff",
    ".dta",
    ".csv",
    ".tsv",
)
_TEXT_SUFFIXES = ("", ".txt", ".dat", ".data", ".tab", ".psv", ".test", ".train")
"""An archive member with one of these suffixes is a table only if its content is delimited."""

_encoding_note: ContextVar[str] = ContextVar("encoding_note")
"""The note that `annotate_input_errors` appends, since an error discards the table's notes."""


@dataclass(frozen=True)
class RawTable:
    """A table whose layout is resolved, but whose text cells are not yet parsed."""

    frame: pd.DataFrame
    """Indexed by line or row. A column is typed, or stripped text with '' for missing values."""
    notes: tuple[str, ...] = ()
    separator: str = ""
    has_header: bool = True
    unnamed_columns: tuple[str, ...] = ()
    checksum: str = ""


@contextmanager
def annotate_input_errors(data: TableInput) -> Iterator[None]:
    """Add the file's name to any `InputError`, and its encoding if that is not UTF-8."""
    token = _encoding_note.set("")
    try:
        yield
    except InputError as error:
        if not isinstance(data, str | os.PathLike):
            raise
        message = f"{data}: {error} {_encoding_note.get()}".rstrip()
        raise InputError(message, error.parameter) from None
    finally:
        _encoding_note.reset(token)


def convert_to_pandas(data: Any) -> Any:
    """Convert a polars or Arrow table to a DataFrame, and return any other object unchanged."""
    if isinstance(data, pd.DataFrame) or not hasattr(data, "__arrow_c_stream__"):
        return data
    table = data if hasattr(data, "to_pandas") else pa.table(data)
    return _restore_integers(table.to_pandas(), table)


def _restore_integers(frame: Any, table: Any) -> Any:
    """Make the integer columns that have nulls nullable: `to_pandas` converts them to floats."""
    if not isinstance(frame, pd.DataFrame) or not frame.select_dtypes(float).isna().any(axis=None):
        return frame
    table = pa.table(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            dtype = pd.UInt64Dtype() if column.type == pa.uint64() else pd.Int64Dtype()
            if list(frame).count(name) == 1:
                frame[name] = dtype.__from_arrow__(column)
    return frame


def read_raw_table(data: TableInput, file_format: FileFormat, hints: LayoutHints) -> RawTable:
    """Read a DataFrame, a polars or Arrow table, or a file in the format of its suffix."""
    if isinstance(data := convert_to_pandas(data), pd.DataFrame):
        return _read_frame(data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Expected a DataFrame or a file path, not a {type(data).__name__}.")
    path = Path(data)
    file = unpack_file(path, file_format.sheet, _is_table, MAX_FILE_BYTES)
    if not file.content:
        raise InputError("The file is empty.")
    raw = _parse_file(file, file_format, hints)
    # A note also keeps train.py from passing the path to pandas, which cannot unpack these.
    if file.member or path.suffix.lower() == ".zst":
        raw = _prepend_notes(raw, [f"Unpacked {file.member or path.stem!r} from {path.name!r}."])
    return replace(raw, checksum=hashlib.sha256(file.content).hexdigest())


def _is_table(suffix: str, first_bytes: bytes) -> bool:
    if suffix in _TEXT_SUFFIXES:
        return delimited.is_delimited(_decode_text(first_bytes, None)[0])
    return suffix in _TABLE_SUFFIXES


def _parse_file(file: UnpackedFile, file_format: FileFormat, hints: LayoutHints) -> RawTable:
    if file.suffix in _PARQUET_SUFFIXES:
        return _read_parquet(file.content)
    if file.suffix in _WORKBOOK_SUFFIXES:
        return _read_workbook(file.content, file.sheet, hints)
    if file.suffix == ".dta":
        frame, notes = read_stata(file.content, hints)
        return _prepend_notes(_read_frame(frame), notes)
    text, encoding = _decode_text(file.content, file_format.encoding)
    notes = []
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig", "ascii"):
        notes = [
            f"The file is not UTF-8, and was decoded as {encoding}. "
            f"Override this with {format_option('encoding')}."
        ]
        _encoding_note.set(notes[0])
    if file.suffix in _JSON_SUFFIXES:
        raw = _read_frame(read_json(text))
    elif file.suffix == ".arff":
        raw = _read_frame(read_arff(text))
    else:
        raw = _read_delimited(text, file_format.separator_character, hints)
    return _prepend_notes(raw, notes)


def _prepend_notes(raw: RawTable, notes: list[str]) -> RawTable:
    return replace(raw, notes=(*notes, *raw.notes))


def _decode_text(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and its encoding, which is detected if `encoding` is None."""
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"Cannot decode the file with {format_option('encoding', encoding)}: {error}.",
                parameter="encoding",
            ) from None
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def _read_delimited(text: str, separator: str, hints: LayoutHints) -> RawTable:
    if text.count("\0", 0, 1000) > 3:
        raise InputError(
            f"The file is binary, or requires {format_option('encoding')}. Other formats are "
            "recognized by their suffix, such as .xlsx, .xls, .ods, .parquet, .dta, .zip or .gz."
        )
    first_line = text[:1000].lstrip().partition("\n")[0].strip().strip('"')
    is_single_column = (
        hints.has_all_columns
        and len(hints.column_names) == 1
        and normalize_text(first_line) in map(normalize_text, hints.column_names)
    )
    if not separator and is_single_column:
        separator = delimited.SINGLE_COLUMN_SEPARATOR
    separator = separator or delimited.detect_separator(text)
    text, notes = remove_comments(text, separator, hints)
    grid, cell_counts = delimited.split_text(text, separator)
    raw = replace(_extract_table(grid, grid, cell_counts, hints), separator=separator)
    return _prepend_notes(raw, notes)


def _read_workbook(content: bytes, sheet: str | None, hints: LayoutHints) -> RawTable:
    cells = read_sheet(content, sheet)
    check_limit(cells.shape[1], MAX_COLUMNS, "columns")
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    grid = cells.apply(to_stripped_text) if cells.size else cells
    is_past_margin = (grid != "").any().cummax()
    cells, grid = (frame.loc[:, is_past_margin] for frame in (cells, grid))
    raw = _extract_table(cells.mask(grid == ""), grid, np.full(len(grid), grid.shape[1]), hints)
    return replace(raw, frame=_normalize_dtypes(raw.frame))


def _extract_table(
    cells: pd.DataFrame, grid: pd.DataFrame, cell_counts: np.ndarray, hints: LayoutHints
) -> RawTable:
    """Return the data rows of `cells` under their column names. `grid` is `cells` as text."""
    if not (grid != "").any(axis=None):
        raise InputError("The file is empty.")
    layout = find_layout(grid, cell_counts, hints)
    cells, grid = (frame.iloc[:, : layout.column_count] for frame in (cells, grid))
    raw_names = layout.names or [""] * grid.shape[1]
    names = make_unique_names(raw_names)
    frame = cells[layout.is_data_row].set_axis(names, axis="columns")
    if layout.names is not None:  # Trailing separators leave columns with no name and no value.
        has_values = (grid[layout.is_data_row] != "").any().to_numpy()
        frame = frame.loc[:, has_values | np.array(raw_names, bool)]
    check_limit(len(frame), MAX_ROWS, "rows")
    if layout.names is None:
        note = "There is no header, so the columns are named 1, 2, and so on."
        return RawTable(frame, (*layout.notes, note), has_header=False)
    unnamed = tuple(name for name, raw_name in zip(names, raw_names, strict=True) if not raw_name)
    return RawTable(frame, tuple(layout.notes), unnamed_columns=unnamed)


def _read_parquet(content: bytes) -> RawTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(content))
        check_limit(file.metadata.num_rows, MAX_ROWS, "rows")
        table = file.read()
        frame = table.to_pandas(date_as_object=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read the file as Parquet: {error}") from None
    # A named index is a column of the file like any other.
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    return _read_frame(_restore_integers(frame, table))


def _read_frame(frame: pd.DataFrame) -> RawTable:
    check_limit(len(frame), MAX_ROWS, "rows")
    check_limit(frame.shape[1], MAX_COLUMNS, "columns")
    renamed = frame.set_axis(make_unique_names(frame.columns), axis="columns")
    return RawTable(_normalize_dtypes(renamed.set_axis(pd.RangeIndex(len(frame), name="row"))))


def _normalize_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _normalize_column_dtype(column) for name, column in frame.items()}, frame.index
    )


def _normalize_column_dtype(column: pd.Series) -> pd.Series:
    """Return `column` as numbers, categories, UTC datetimes, NumPy timedeltas or text."""
    column = _infer_dtype(column) if column.dtype == object else column
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "iuf":
        return column
    if column.dtype.kind == "M":
        is_arrow = isinstance(column.dtype, pd.ArrowDtype)
        return pd.to_datetime(column.astype(object) if is_arrow else column, utc=True)
    if column.dtype.kind == "m":
        return column.astype("timedelta64[us]")
    return to_stripped_text(
        column.map(_format_cell, na_action="ignore") if column.dtype == object else column
    )


def _infer_dtype(column: pd.Series) -> pd.Series:
    """Apply `infer_objects`, but keep integers beside a null exact, as Int64 or else as objects."""
    is_present = column.notna()
    if is_present.all():
        return column.infer_objects()
    kind = pd.api.types.infer_dtype(column[is_present])
    if kind == "integer":
        try:
            return column.astype("Int64")
        except (OverflowError, TypeError):
            return column
    is_float = kind in ("floating", "mixed-integer-float")
    return column.where(is_present).astype(float) if is_float else column.infer_objects()


def _format_cell(cell: object) -> str:
    """Return `cell` as text. The number 1.125 becomes 1.1250, which cannot be parsed as 1125."""
    text = str(cell)
    return f"{text}0" if not isinstance(cell, str) and re.fullmatch(r"-?\d+\.\d{3}", text) else text


def to_stripped_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped text, with '' for missing values."""
    return column.astype("str").fillna("").str.strip()
