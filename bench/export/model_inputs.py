"""The inputs of an exported model: one vector per column, of float64 or of strings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.data.encoding import Schema, to_epoch_days
from bench.io.columns.spec import DURATION_FORMATS, MISSING_CATEGORY, NUMBER_PLACEHOLDER, Column


@dataclass(frozen=True)
class InputSpec:
    """An input of an exported model."""

    column: Column
    is_string: bool

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def description(self) -> str:
        """The values that the input takes."""
        column = self.column
        if column.source:
            return (
                f"the text around the number in {column.source!r}, such as "
                f"'>{NUMBER_PLACEHOLDER}', or {NUMBER_PLACEHOLDER!r} for none"
            )
        if column.role == "date":
            return "days since 1970-01-01 UTC"
        if column.role == "time":
            return "time as a fraction of the day"
        if column.role == "categorical":
            return "category" if self.is_string else "integer category"
        if column.value_format in DURATION_FORMATS:
            return "duration in seconds"
        if column.role == "numeric":
            unit = column.base_unit or column.unit
            return f"number in {unit!r}" if unit else "number"
        return "text"


def list_inputs(schema: Schema, columns: Iterable[Column] = ()) -> list[InputSpec]:
    """Return an input per feature of `schema`. `columns` tell how the features were parsed."""
    columns_by_name, inputs = {column.name: column for column in columns}, []
    for name in schema.names:
        if name in schema.numeric or name in schema.dates:
            default = Column(name=name, role="date" if name in schema.dates else "numeric")
            is_string = False
        elif name in schema.texts:
            default, is_string = Column(name=name, role="text"), True
        else:
            default = Column(name=name, role="categorical")
            is_string = not all(map(_is_small_integer, schema.categories[name]))
        inputs.append(InputSpec(columns_by_name.get(name, default), is_string))
    return inputs


def to_input_arrays(features: pd.DataFrame, inputs: list[InputSpec]) -> dict[str, np.ndarray]:
    """Convert parsed `features`, typed as in `Table.features`, to the arrays for `inputs`."""
    arrays = {}
    for spec in inputs:
        values = features[spec.name]
        if values.dtype.kind == "M":
            arrays[spec.name] = to_epoch_days(values)
        elif values.dtype != "category":
            arrays[spec.name] = values.to_numpy(np.float64)
        elif spec.is_string:
            arrays[spec.name] = values.astype("str").to_numpy(object, na_value=MISSING_CATEGORY)
        else:  # A label that is not an integer is an unseen category, as infinity is.
            labels = values.cat.categories
            numbers = [float(label) if _is_small_integer(label) else np.inf for label in labels]
            arrays[spec.name] = np.array([*numbers, np.nan])[values.cat.codes]
    return arrays


def _is_small_integer(label: str) -> bool:
    """Return whether `label` is missing, or an integer that even float32 represents exactly."""
    return label == MISSING_CATEGORY or bool(re.fullmatch(r"0|-?[1-9][0-9]{0,6}", label))
