"""Convert the Python objects that `Run.predict` takes to a DataFrame."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.io.columns.spec import MISSING_CATEGORY
from bench.io.files.reading import TableInput, convert_to_pandas

Record: TypeAlias = Mapping[Any, Any]
NewData: TypeAlias = str | Path | pd.DataFrame | pd.Series | Record | Sequence[Record]


def convert_records(data: NewData, explicit_none_names: Collection[str]) -> TableInput:
    """Return a dict, a list of dicts, a Series or a table as a DataFrame, and a path unchanged.

    A dict is one row, unless all its values are lists or arrays, which are then its columns. In the
    columns `explicit_none_names`, None becomes an empty string, so that it differs from NaN.
    """
    data = data if isinstance(data, pd.Series) else convert_to_pandas(data)
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_numpy(object)], [data.name or 0], data.index, object)
    if isinstance(data, Mapping):
        if data and all(
            isinstance(v, list | tuple | np.ndarray | pd.Series) for v in data.values()
        ):
            return _convert_columns(data)
        data = [data]
    if not isinstance(data, list | tuple):
        return cast(TableInput, data)
    if not data:
        raise InputError("There are no rows to predict.")
    for index, record in enumerate(data):
        if not isinstance(record, Mapping):
            raise InputError(f"Row {index} must be a dict, but is of type {type(record).__name__}.")
    names = list(dict.fromkeys(name for record in data for name in record))
    cells = np.empty((len(data), len(names)), object)
    for index, name in enumerate(names):
        missing = MISSING_CATEGORY if name in explicit_none_names else None
        for row, record in enumerate(data):
            cell = record.get(name)
            cells[row, index] = missing if cell is None else cell
    # With the object dtype, an integer beside a missing value stays exact.
    return pd.DataFrame(cells, columns=names, dtype=object, copy=False)


def _convert_columns(columns: Record) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise InputError(f"The dict's values must be columns of equal length: {error}.") from None
