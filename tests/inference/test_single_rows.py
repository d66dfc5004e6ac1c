"""`Run.predict` on dicts and Series, on several threads, and with its cell-by-cell encoder."""

import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from wsgiref.simple_server import make_server

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.config.source import FileFormat
from bench.data.encoding import Schema, to_arrays
from bench.data.loader import load_table
from bench.data.new_rows import read_new_rows
from bench.inference import row_encoder
from bench.inference.row_encoder import RowEncoder
from tests.support import ROOT, make_mixed_table

NUMBERS = [0, 7, -3.25, 0.5, 1e300, -9999, True, np.float32(1.5), np.int64(4), None, np.nan, ""]
NUMBERS += ["12", "-0.5", "1.234", "1,234", "2,5", "007", " 3", "1e3", "NA", "big", "-9999", ">5"]
NUMBERS += ["12 kg", "12.5kg", "1.234 kg", "500 g", "$12", "$-4.5", "12%", "0.5%", "3 km", "1:30"]
NUMBERS += ["$1,234", "1,234,567.5", "12,25", "1.234,5", "12 ", "١٢", "2h", "2h 5m", "1h 5min 7s"]
NUMBERS += ["01:02:03", "24:00", "7:05", datetime.time(7, 5), datetime.timedelta(minutes=5)]
LABELS = ["u", " u ", "U", "Male", "male", "new", "NEW", "None", "NA", "?", "", None, np.nan, pd.NA]
LABELS += [1, 2.0, 2.5, "2", "02", 77, True, "true", "red oak table", "Red  oak"]
DATES = ["2021-03-04", "2021-03-04 05:06", "2021-03-04T05:06:07Z", "2021-02-30", "25/03/2021"]
DATES += ["03/25/2021", "3.4.2021 5:06", "4 March 2021", "Mar 4, 2021", "2021-03-04 05:06+02:00"]
DATES += [
    "2021-03-04T05:06:07.250Z",
    "03/04/2021",
    "",
    None,
    pd.NaT,
    20210304,
    datetime.date(2021, 3, 4),
]
DATES += [pd.Timestamp("2021-03-04 05:06:07", tz="Asia/Tokyo"), datetime.datetime(1960, 1, 2, 3)]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    numbers = rng.integers(2, 900, 120)
    frame = pd.DataFrame(
        {
            "plain": rng.normal(size=120),
            "sentinel": np.where(rng.random(120) < 0.1, -9999, numbers),
            "mass": [f"{n} kg" for n in rng.permutation(numbers)],
            "price": [f"${n}.50" for n in rng.permutation(numbers)],
            "thousands": [f"${n * 77:,}.25" for n in rng.permutation(numbers)],
            "decimals": [f"{x:.3f}" for x in rng.normal(size=120)],
            "lap": [f"{n % 90}:{n % 60:02}.5" for n in numbers],
            "at": [f"{n % 24}:{n % 60:02}" for n in numbers],
            "percent": [f"{n % 90 + 2}%" for n in numbers],
            "comma": [f"{n},5" for n in rng.permutation(numbers)],
            "bound": [f"{'' if n % 3 else '>'}{n}" for n in rng.permutation(numbers)],
            "took": [f"{n % 5}h {n % 60}m" for n in numbers],
            "tick": [1, None] * 60,
            "kind": rng.choice(["u", "Male", "None"], 120),
            "ambiguous": rng.choice(["u", "None", ""], 120),
            "code": pd.Categorical(rng.choice([1, 2, 30], 120)),
            "flag": numbers % 2 == 0,
            "title": [" ".join(rng.choice(["red", "oak", "table", "new"], 6)) for _ in numbers],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, "D"),
            "local_day": [f"{n % 28 + 1}/{n % 12 + 1}/2020" for n in numbers],
            "y": rng.normal(size=120),
        }
    )
    return load_table(bench.Source(data=frame, target="y", text=["title"]))


def get_cell_choices(name):
    if "day" in name:
        return DATES
    return LABELS if name in ("kind", "ambiguous", "code", "flag", "title") else NUMBERS


def make_encoder(names, table):
    """Return an encoder for the columns `names`, and its `TableInfo` and `Schema`."""
    columns = tuple(c for c in table.info.columns if c.name in names or c.source in names)
    info = table.info.model_copy(update={"columns": columns})
    schema = Schema.from_frame(table.features[[c.name for c in columns]], info.text_names)
    return RowEncoder(info, schema), info, schema


def assert_encoders_agree(frame, table):
    encoder, info, schema = make_encoder(list(frame), table)
    try:
        rows = read_new_rows(frame, info, schema, FileFormat())
    except bench.InputError:
        with pytest.raises(bench.InputError):
            encoder.encode(frame)
        return
    actual, expected = encoder.encode(frame), to_arrays(rows.values, schema)
    for name in ("numeric", "codes", "texts"):
        np.testing.assert_array_equal(getattr(actual.arrays, name), getattr(expected, name))
    is_missing = rows.values[list(schema.categories)].isna()
    np.testing.assert_array_equal(actual.is_missing_category, is_missing)
    assert actual.unparsed.keys() == rows.unparsed.keys()
    # It omits only the notes that confirm the training column's format.
    assert all("arsed " in note for note in set(rows.notes) ^ set(actual.notes))


@pytest.mark.slow
def test_row_encoder_equals_the_general_parser_for_all_cells(table):
    for name in (column.name for column in table.info.columns if not column.source):
        for cell in get_cell_choices(name):
            assert_encoders_agree(pd.DataFrame({name: [cell]}, dtype=object), table)


@pytest.mark.parametrize(
    "record",
    [{"thousands": "$1,234", "plain": "2,5"}, {"local_day": "03/04/2021", "day": "03/25/2021"}],
)
def test_row_encoder_rejects_formats_that_another_column_contradicts(record, table):
    with pytest.raises(bench.InputError, match="ambiguous"):
        make_encoder(list(record), table)[0].encode(pd.DataFrame([record]))


@settings(max_examples=30)
@given(st.data())
def test_row_encoder_equals_the_general_parser(table, data):
    names = [column.name for column in table.info.columns if not column.source]
    row_count = data.draw(st.integers(1, 2))
    columns = {
        name: [data.draw(st.sampled_from(get_cell_choices(name))) for _ in range(row_count)]
        for name in data.draw(st.lists(st.sampled_from(names), min_size=1, max_size=3, unique=True))
    }
    assert_encoders_agree(pd.DataFrame(columns, dtype=object), table)


@pytest.fixture
def frame():
    return (
        make_mixed_table(6, seed=1).drop(columns="y").astype({"code": float}).fillna({"kind": ""})
    )


def test_records_match_a_frame_without_the_general_parser(mixed_run, frame, monkeypatch):
    expected = mixed_run.predict(frame, decimal="point")  # An option selects the general parser.
    monkeypatch.delattr(row_encoder, "read_new_rows")
    monkeypatch.delattr("bench.inference.predict.read_new_rows")
    for data in (frame, frame.to_dict("records"), frame.to_dict("list")):
        pd.testing.assert_frame_equal(mixed_run.predict(data), expected, check_dtype=False)
    for data, index in ((frame.iloc[4].to_dict(), [0]), (frame.iloc[4], [4])):
        actual = mixed_run.predict(data)
        pd.testing.assert_frame_equal(actual, expected[4:5].set_axis(index), check_dtype=False)


def test_none_is_missing_where_nan_is_ambiguous(run, write):
    path = write(make_mixed_table().to_csv(index=False))
    result = run(path, "y", trials=0)
    record = make_mixed_table().iloc[0].to_dict()
    with pytest.raises(bench.InputError, match="'None'"):
        result.predict(record | {"kind": np.nan})
    output = result.predict([record | {"kind": kind} for kind in (None, "", "None")], "linear")
    missing, empty, category = output["prediction"]
    assert missing == pytest.approx(empty) != category


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
        ([1, 2], "Row 0"),
        ({"b": 1}, "'day'"),
        ({"b": [1], "c": []}, "length"),
        ({}, "'day'"),
        (polars.Series([1.5]), "'day'"),
    ],
)
def test_invalid_records_are_rejected(data, message, mixed_run):
    with pytest.raises(bench.InputError, match=message):
        mixed_run.predict(data)


def test_concurrent_calls_load_a_method_once(mixed_run, frame, monkeypatch):
    calls = [(record, m) for m in ("blend", "linear") for record in frame.to_dict("records")] * 3
    expected = [mixed_run.predict(*call) for call in calls]
    reopened, loaded = bench.open_run(mixed_run.directory), []
    fit_calibration = reopened.analysis.fit_calibration
    monkeypatch.setattr(
        type(reopened.analysis),
        "fit_calibration",
        lambda _, m: loaded.append(m) or fit_calibration(m),
    )
    with ThreadPoolExecutor(8) as pool:
        for actual, output in zip(
            pool.map(lambda c: reopened.predict(*c), calls), expected, strict=True
        ):
            pd.testing.assert_frame_equal(actual, output)
    assert sorted(loaded) == ["blend", "linear"]
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(reopened)).predict(*calls[0]), expected[0]
    )


def test_documented_web_service(mixed_run, frame):
    blocks = (ROOT / "docs" / "model.md").read_text("utf-8").split("```")
    (code,) = (block.removeprefix("python") for block in blocks if "start_response" in block)
    exec(code.replace('"my-run"', repr(str(mixed_run.directory))), namespace := {})

    def post(body):
        connection = HTTPConnection(*server.server_address)
        connection.request("POST", "/", body)
        server.handle_request()
        with closing(connection), connection.getresponse() as response:
            return response.status, json.load(response)

    with make_server("127.0.0.1", 0, namespace["app"]) as server:
        status, output = post(frame.iloc[0].to_json(date_format="iso", double_precision=15))
        assert status == 200
        assert output == pytest.approx(mixed_run.predict(frame, keep=[]).iloc[0].to_dict())
        for body in ("", "{", '{"b": 1}', json.dumps(str(mixed_run.directory / "predictions.csv"))):
            status, output = post(body)
            assert (status, list(output)) == (400, ["error"])
        assert "must be a dict" in output["error"]
