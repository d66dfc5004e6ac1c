"""Read a table from ARFF, the format of Weka and OpenML."""

import io
import re
from contextlib import suppress

import pandas as pd

from bench.errors import InputError
from bench.io.limits import MAX_COLUMNS, MAX_ROWS, check_limit

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('(?:\\.|[^'\\])*'|"[^"]*"|[^\s{]+)\s*(\S.*)""")
_NUMERIC_TYPES = ("numeric", "real", "integer")
_DATE_FIELDS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'": ""}


def read_arff(text: str) -> pd.DataFrame:
    """Return a frame with each attribute in its declared type."""
    # scikit-learn's copy of liac-arff. SciPy's reader rejects strings, sparse rows and non-ASCII.
    from sklearn.externals import _arff

    lines = io.StringIO(text, newline=None).readlines()
    attributes = _rewrite_header(lines)
    check_limit(len(attributes), MAX_COLUMNS, "columns")
    check_limit(sum(line[0] not in "%@\n" for line in lines), MAX_ROWS, "rows")
    try:
        rows = _arff.load(["@relation table", *lines])["data"]
    except _arff.ArffException as error:
        reason = {
            _arff.BadNominalValue: "has a nominal value that its attribute does not declare",
            _arff.BadDataFormat: f"does not have {len(attributes)} comma-separated values",
        }.get(type(error), "is not valid ARFF")
        raise InputError(f"Cannot read the file as ARFF: line {error.line - 1} {reason}.") from None
    cells = pd.DataFrame(rows, columns=range(len(attributes)), dtype="str")
    columns = [
        _convert_column(cells[index], *attribute) for index, attribute in enumerate(attributes)
    ]
    return pd.concat(columns, axis="columns", keys=[name for name, _ in attributes])


def _rewrite_header(lines: list[str]) -> list[tuple[str, str]]:
    """Return each attribute's name and type, and redeclare all but the nominal ones as strings.

    The library has no date type, and converts integers through floats.
    """
    attributes: list[tuple[str, str]] = []
    for index, line in enumerate(map(str.strip, lines)):
        if line.lower().startswith("@data") and attributes:
            lines[index] = "@data"
            return attributes
        if line.lower().startswith("@relation"):
            lines[index] = "\n"
        elif match := _ATTRIBUTE.fullmatch(line):
            name, declared_type = match.groups()
            if declared_type.lower().startswith("relational"):
                raise InputError(f"The ARFF attribute {name} is relational, which is unsupported.")
            nominal = re.match(r"\{.*\}", declared_type)
            lines[index] = f"@attribute a{index} {nominal[0] if nominal else 'string'}"
            name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name
            attributes.append((name, declared_type))
    raise InputError("Cannot read the file as ARFF: expected @attribute lines, followed by @data.")


def _convert_column(cells: pd.Series, name: str, declared_type: str) -> pd.Series:
    if declared_type.startswith("{"):
        return cells.astype("category")
    if declared_type.lower().startswith("date"):
        pattern = declared_type[len("date") :].strip().strip('"')
        date_format = re.sub("|".join(_DATE_FIELDS), lambda match: _DATE_FIELDS[match[0]], pattern)
        with suppress(ValueError, re.error):  # Other patterns are inferred, like dates in a CSV.
            return pd.to_datetime(cells, format=date_format or "ISO8601")
    if not declared_type.lower().startswith(_NUMERIC_TYPES):
        return cells
    if cells.dropna().str.fullmatch(r"[-+]?\d{1,100}").all():
        values = cells.to_numpy(object, na_value=None)
        return pd.Series([None if value is None else int(value) for value in values], dtype=object)
    try:
        return cells.astype(float)
    except ValueError as error:
        raise InputError(f"The ARFF attribute {name!r} is numeric, but: {error}.") from None
