"""Tests that `predict` preserves every digit of long integer IDs."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.inference.file_formats import OUTPUT_FORMATS
from tests.support import make_quadratic_table

ID_COLUMNS = {
    "fifteen_digits": [123456789012345, None, 7],
    "signed": [2**63 - 1, None, -(2**63) + 1],
    "complete": [1234567890123456789, 1234567890123456788, 1],
    "unsigned": [2**64 - 1, None, 1],
    "huge": [10**30 + 1, None, 2],
}
EXPECTED = {
    name: ["" if value is None else str(value) for value in values]
    for name, values in ID_COLUMNS.items()
}
FEATURES = {name: [0.5, 1.5, -0.5] for name in "abc"}
TEXT_FRAME = pd.DataFrame(EXPECTED | FEATURES)
OBJECT_FRAME = pd.DataFrame(ID_COLUMNS | FEATURES, dtype=object)
ARROW_TYPES = {"unsigned": pa.uint64(), "huge": pa.decimal128(38, 0)}
ARROW_TABLE = pa.table(
    {name: pa.array(values, ARROW_TYPES.get(name)) for name, values in ID_COLUMNS.items()}
    | FEATURES
)


def write_arff(path):
    header = "".join(f"@attribute {name} numeric\n" for name in TEXT_FRAME)
    body = TEXT_FRAME.replace("", "?").to_csv(index=False, header=False)
    path.write_text(f"@relation ids\n{header}@data\n{body}")


WRITERS = {
    ".csv": lambda path: TEXT_FRAME.to_csv(path, index=False),
    ".csv.zip": lambda path: TEXT_FRAME.to_csv(path, index=False),
    ".parquet": lambda path: pq.write_table(ARROW_TABLE, path),
    ".jsonl": lambda path: path.write_text(
        "\n".join(map(json.dumps, OBJECT_FRAME.to_dict("records")))
    ),
    ".json": lambda path: path.write_text(json.dumps(ID_COLUMNS | FEATURES)),
    ".arff": write_arff,
    # These two formats hold such IDs only as text.
    ".xlsx": lambda path: TEXT_FRAME.to_excel(path, index=False),
    ".dta": lambda path: TEXT_FRAME.to_stata(path, write_index=False),
}
READERS = {
    ".csv": lambda path: pd.read_csv(path, dtype=str),
    ".tsv": lambda path: pd.read_csv(path, dtype=str, sep="\t"),
    ".parquet": lambda path: pd.DataFrame(pq.read_table(path).to_pydict(), dtype=object),
    ".xlsx": lambda path: pd.read_excel(path, dtype=object, engine="calamine"),
}


def format_ids(frame):
    return {
        name: ["" if pd.isna(value) else str(value) for value in frame[name].astype(object)]
        for name in ID_COLUMNS
    }


def test_long_ids_are_preserved_in_every_input_and_output_format(run, tmp_path):
    finished_run = run(make_quadratic_table(40), "y", trials=0)
    for table in (OBJECT_FRAME, ARROW_TABLE, pl.from_arrow(ARROW_TABLE)):
        assert format_ids(finished_run.predict(table)) == EXPECTED, type(table)
    for input_suffix, write_input in WRITERS.items():
        write_input(input_path := tmp_path / f"new{input_suffix}")
        predictions = finished_run.predict(input_path)
        assert format_ids(predictions) == EXPECTED, input_suffix
        for output_suffix, read_output in READERS.items():
            with (output_path := tmp_path / f"out{output_suffix}").open("wb") as file:
                OUTPUT_FORMATS[output_suffix].write(predictions, file)
            assert format_ids(read_output(output_path)) == EXPECTED, (input_suffix, output_suffix)


@pytest.mark.parametrize("suffix", [".xlsx", ".dta"])
def test_ids_stored_as_doubles_are_written_as_integers(suffix, run, cli, tmp_path):
    finished_run = run(make_quadratic_table(40), "y", trials=0)
    frame = pd.DataFrame({"key": ID_COLUMNS["fifteen_digits"]} | FEATURES)
    (frame.to_excel if suffix == ".xlsx" else frame.to_stata)(tmp_path / f"new{suffix}")
    assert cli("predict", finished_run.directory, f"new{suffix}", "--out", "out.csv")[0] == 0
    assert (
        READERS[".csv"](tmp_path / "out.csv")["key"].fillna("").tolist()
        == EXPECTED["fifteen_digits"]
    )
