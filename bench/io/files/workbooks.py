"""Read one sheet of a workbook into a frame of cells."""

import io
import re
import string
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from bench.errors import InputError, format_option
from bench.io.column_names import resolve_name
from bench.io.limits import MAX_FILE_BYTES, check_limit

# The reader allocates every cell up to the last used row and column. A range of more than
# _MAX_UNCHECKED_CELLS is rejected if it is _MAX_RANGE_RATIO times the used rows x used columns.
_MAX_UNCHECKED_CELLS = 1_000_000
_MAX_RANGE_RATIO = 5
_NONEMPTY_CELL = re.compile(rb' r="([A-Z]{1,3}\d{1,9})"[^>/]*>(?!</)')
_COLUMN_LETTERS = string.ascii_uppercase.encode()
_CHUNK_BYTES = 2**22
_CHUNK_OVERLAP_BYTES = 256

_Position = tuple[int, int]
"""A cell's row and column index, from 0."""


def read_sheet(content: bytes, sheet: str | None) -> pd.DataFrame:
    """Return the cells of `sheet`, or of the only non-empty sheet, with '' in empty cells."""
    from python_calamine import CalamineError

    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            unpacked_bytes = sum(info.file_size for info in archive.infolist())
            check_limit(unpacked_bytes, MAX_FILE_BYTES, "bytes when unpacked")
        workbook = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        names = workbook.sheet_names
        if sheet is not None and len(names) > 1:  # A test file need not have that sheet.
            names = [resolve_name(str(sheet), names, "sheet")]
        xml_paths = _find_xml_paths(archive) if archive else {}
        for name in names:
            if archive and name in xml_paths:
                _check_used_range(name, _scan_xml(archive, xml_paths[name]))
            else:
                _check_used_range(name, _scan_loaded_sheet(workbook.book, name))
        sheets = pd.read_excel(workbook, names, header=None, dtype=object, na_filter=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read the file as a workbook: {error}.") from None
    nonempty_names = [name for name, cells in sheets.items() if cells.size] or names[:1]
    if len(nonempty_names) > 1:
        raise InputError(
            f"The workbook has several sheets: {', '.join(nonempty_names)}. Select one with "
            f"{format_option('sheet')}.",
            parameter="sheet",
        )
    return sheets[nonempty_names[0]]


def _check_used_range(sheet_name: str, positions: Iterable[_Position]) -> None:
    """Reject a sheet whose range is mostly empty rows and columns, and name the cell at its end."""
    from xlsxwriter.utility import xl_rowcol_to_cell

    column_by_row: dict[int, int] = {}
    row_by_column: dict[int, int] = {}
    for row, column in positions:
        column_by_row[row], row_by_column[column] = column, row
    if not column_by_row:
        return
    last_row, last_column = max(column_by_row), max(row_by_column)
    row_ratio = (last_row + 1) / len(column_by_row)
    column_ratio = (last_column + 1) / len(row_by_column)
    cell_count = (last_row + 1) * (last_column + 1)
    if cell_count > _MAX_UNCHECKED_CELLS and row_ratio * column_ratio > _MAX_RANGE_RATIO:
        if row_ratio >= column_ratio:
            address = xl_rowcol_to_cell(last_row, column_by_row[last_row])
        else:
            address = xl_rowcol_to_cell(row_by_column[last_column], last_column)
        raise InputError(
            f"Cell {address} of sheet {sheet_name!r} is far outside the table, and extends the "
            f"used range to {cell_count:,} cells. Delete that cell, or save the table as CSV."
        )


def _find_xml_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return each sheet's path in an xlsx archive; nothing for other formats."""
    members = set(archive.namelist())
    index_paths = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not members.issuperset(index_paths):
        return {}
    workbook, relationships = (ElementTree.fromstring(archive.read(path)) for path in index_paths)
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    paths = {
        element.get("name", ""): "xl/" + targets.get(value, "").removeprefix("/xl/")
        for element in workbook.iterfind(".//{*}sheet")
        for key, value in element.items()
        if key.endswith("}id")
    }
    return {name: path for name, path in paths.items() if path in members}


def _scan_xml(archive: zipfile.ZipFile, path: str) -> Iterator[_Position]:
    """Yield at least one non-empty cell per used row and column, without loading the sheet."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    with archive.open(path) as file:
        overlap = b""
        while chunk := file.read(_CHUNK_BYTES):
            addresses = _NONEMPTY_CELL.findall(overlap + chunk)
            by_column = {address.rstrip(b"0123456789"): address for address in addresses}
            by_row = {address.lstrip(_COLUMN_LETTERS): address for address in addresses}
            for address in (*by_column.values(), *by_row.values()):
                yield xl_cell_to_rowcol(address.decode())
            overlap = chunk[-_CHUNK_OVERLAP_BYTES:]


def _scan_loaded_sheet(workbook: Any, name: str) -> Iterator[_Position]:
    """Yield the non-empty cells of a large sheet, before pandas makes an object of every cell."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end is None or (sheet.end[0] + 1) * (sheet.end[1] + 1) <= _MAX_UNCHECKED_CELLS:
        return
    for row, cells in enumerate(sheet.iter_rows()):
        if cells.count("") < len(cells):
            first_column = sheet.end[1] + 1 - len(cells)
            yield from (
                (row, column) for column, cell in enumerate(cells, first_column) if cell != ""
            )
