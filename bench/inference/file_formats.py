"""The file formats in which predictions can be written."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pandas as pd

from bench.errors import InputError
from bench.utils.csv_output import write_delimited

# The header takes one more row.
_MAX_SHEET_ROWS = 1_048_575
_MAX_CELL_CHARACTERS = 32_767
# A spreadsheet keeps 15 digits of a number.
_MAX_CELL_INTEGER = 10**15 - 1


class OutputFormat(NamedTuple):
    """The functions that write a frame in one format, and read such a file's column names."""

    write: Callable[[pd.DataFrame, BinaryIO], None]
    read_column_names: Callable[[Path], list[str]]


def _make_delimited_format(separator: str) -> OutputFormat:
    return OutputFormat(
        partial(write_delimited, separator=separator),
        lambda path: list(pd.read_csv(path, sep=separator, nrows=0)),
    )


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    file.write(frame.to_parquet(index=False))


def _read_parquet_columns(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    return pq.read_schema(path).names


def _write_workbook(frame: pd.DataFrame, file: BinaryIO) -> None:
    max_lengths = (column.str.len().max() for _, column in frame.items() if column.dtype == "str")
    if len(frame) > _MAX_SHEET_ROWS or any(length > _MAX_CELL_CHARACTERS for length in max_lengths):
        raise InputError(
            f"A workbook is limited to {_MAX_SHEET_ROWS:,} rows and {_MAX_CELL_CHARACTERS:,} "
            "characters per cell. Write these predictions as .csv or .parquet.",
            parameter="out",
        )
    timezone_aware = frame.select_dtypes("datetimetz")  # A workbook has no time zones.
    frame = frame.assign(
        **{name: times.dt.tz_convert(None) for name, times in timezone_aware.items()}
    )
    for name, column in frame.select_dtypes("integer").items():
        if not column.between(-_MAX_CELL_INTEGER, _MAX_CELL_INTEGER).all():
            frame[name] = column.astype("str")
    with pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        writer.book.add_worksheet("predictions").add_write_handler(str, _write_as_text)
        frame.to_excel(writer, sheet_name="predictions", index=False)


def _write_as_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    """Write a string cell. By default XlsxWriter converts such text to formulas and links."""
    return sheet.write_string(row, column, text, *style) if text else 0


def _read_workbook_columns(path: Path) -> list[str]:
    """Return the column names, or an empty list if the workbook has several sheets."""
    sheet, *other_sheets = pd.read_excel(path, sheet_name=None, nrows=0, engine="calamine").values()
    return [] if other_sheets else list(sheet)


OUTPUT_FORMATS = {
    **dict.fromkeys((".csv", ".txt"), _make_delimited_format(",")),
    ".tsv": _make_delimited_format("\t"),
    **dict.fromkeys((".parquet", ".pq"), OutputFormat(_write_parquet, _read_parquet_columns)),
    ".xlsx": OutputFormat(_write_workbook, _read_workbook_columns),
}
