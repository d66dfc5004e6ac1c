"""Write CSV files whose text cannot run as a spreadsheet formula."""

import csv
import io
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bench.utils.files import write_atomically


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        write_delimited(frame, file, ",")


def write_delimited(frame: pd.DataFrame, file: BinaryIO, separator: str) -> None:
    columns = [
        column if column.dtype.kind in "iufb" else _escape_formulas(column.astype("str"))
        for _, column in frame.items()
    ]
    quoted_characters = f'["{separator}\r\n]'
    needs_quotes = any(
        column.dtype == "str" and column.str.contains(quoted_characters).any() for column in columns
    )
    table = pa.table(
        [pa.array(column) for column in columns], names=[*map(str, range(len(columns)))]
    )
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
        _escape_formulas(pd.Series(frame.columns, dtype="str"))
    )
    # Arrow is ten times as fast as pandas here, but it quotes all text or none.
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    file.write(header.getvalue().encode())
    pyarrow.csv.write_csv(table, file, options)


def _escape_formulas(text: pd.Series) -> pd.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, except signed numbers."""
    is_formula = text.str.match(r"\s*[-+=@]|[\t\r]") & ~text.str.fullmatch(
        r"[-+][\d.,]*(?:[eE][-+]?\d+)?%?"
    )
    return text.mask(is_formula, "'" + text) if is_formula.any() else text
