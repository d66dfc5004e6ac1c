"""Generate the report's code that applies model.keras to a file like the training file."""

import json
import re
from textwrap import fill

from bench.data.encoding import Schema
from bench.data.table import TableInfo
from bench.export.model_inputs import InputSpec, list_inputs

_LINE_WIDTH = 88
_NORMALIZE = '.str.normalize("NFC").str.split().str.join(" ")'
# A cell without a digit is missing. Any other cell that is not a plain value raises an error.
_CELLS_WITH_DIGITS = 'rows[name].where(rows[name].str.contains("[0-9]"))'


def has_plain_names(info: TableInfo) -> bool:
    """Return whether pandas gives the same names: it renames empty and repeated ones otherwise."""
    names = [info.target, *(column.name for column in info.columns if column.role != "dropped")]
    return not any(re.fullmatch(r"\d+|.* \(\d{1,2}\)", name) for name in names)


def generate_usage_code(schema: Schema, info: TableInfo) -> str:
    """Return code that uses pandas alone if that parses the training file as the run did."""
    inputs = list_inputs(schema, info.columns)
    is_frame = (info.name, info.index_name) == ("table", "row")
    is_plain = info.standard_csv_path or (is_frame and all(map(_has_plain_format, inputs)))
    if not (is_plain and has_plain_names(info)):
        return "\n".join(
            [
                "import keras",
                "",
                "import bench",
                "",
                'model = keras.models.load_model("model.keras")',
                'inputs = bench.open_run(".").prepare_inputs("new.csv")',
                "predictions = model(inputs).numpy()[:, 0]",
            ]
        )
    names_by_conversion: dict[str, list[str]] = {}
    for spec in inputs:
        names_by_conversion.setdefault(_generate_conversion(spec), []).append(spec.name)
    lines = [
        "import keras",
        "import pandas as pd",
        "import tensorflow as tf",
        "",
        'model = keras.models.load_model("model.keras")',
        'rows = pd.read_csv("new.csv", dtype=str, keep_default_na=False, '
        "index_col=False, skipinitialspace=True)",
        f"rows.columns = rows.columns{_NORMALIZE}",
        "inputs = {}",
    ]
    for conversion, names in names_by_conversion.items():
        lines += [_generate_loop_header(names), f"    inputs[name] = tf.constant({conversion})"]
    return "\n".join([*lines, "predictions = model(inputs).numpy()[:, 0]"])


def _has_plain_format(spec: InputSpec) -> bool:
    column = spec.column
    is_formatted = column.unit or column.source or column.date_order or column.decimal == "comma"
    return not (is_formatted or column.role == "time" or column.value_format not in ("", "tick"))


def _generate_conversion(spec: InputSpec) -> str:
    """Return the arguments of `tf.constant` that convert the text in `rows[name]` for `spec`."""
    if spec.is_string:
        return f"rows[name]{_NORMALIZE}"
    if spec.column.role == "date":
        dates = f'pd.to_datetime({_CELLS_WITH_DIGITS}.str.strip(), format="ISO8601", utc=True)'
        return f'({dates} - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)'
    return f'pd.to_numeric({_CELLS_WITH_DIGITS}), "float64"'


def _generate_loop_header(names: list[str]) -> str:
    # Replace the spaces within names by NUL while wrapping, so that lines break only between names.
    quoted = ", ".join(json.dumps(name, ensure_ascii=False).replace(" ", "\0") for name in names)
    text = fill(
        f"{quoted}]:",
        _LINE_WIDTH,
        initial_indent="for name in [",
        subsequent_indent=" " * 13,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return text.replace("\0", " ")
