"""Dates that are written as numbers, and the ordinary numbers that resemble them."""

import numpy as np
import pandas as pd
import pytest

from bench import Source
from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.loader import load_table
from bench.data.new_rows import read_new_rows

RNG = np.random.default_rng(0)
DATES = pd.Series(pd.date_range("2021-12-01", periods=60, freq="3D", unit="us"))
SECONDS = (DATES - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
VALUES_BY_FORMAT = {
    "yyyymmdd": DATES.dt.strftime("%Y%m%d").astype(int),
    "unix_s": SECONDS,
    "unix_ms": 1000 * SECONDS,
    "spreadsheet_serial": (DATES - pd.Timestamp("1899-12-30")).dt.days,
}


def make_frame(name, values):
    return pd.DataFrame({name: values, "x": np.cos(np.arange(60)), "y": np.sin(np.arange(60))})


@pytest.mark.parametrize("date_format", VALUES_BY_FORMAT)
def test_numeric_dates_parse_equally_in_training_and_prediction(date_format, write):
    frame = make_frame("saleDate", VALUES_BY_FORMAT[date_format])
    path = write(frame.to_csv(index=False), "new.csv")
    for data in (frame, path):
        table = load_table(Source(data=data, target="y"))
        assert table.info.columns[0].value_format == date_format
        assert list(table.features["saleDate"]) == list(DATES)
    schema = Schema.from_frame(table.features)
    for values in (*VALUES_BY_FORMAT.values(), DATES, DATES.astype(str), SECONDS.astype(str)):
        new_rows = read_new_rows(make_frame("saleDate", values), table.info, schema, FileFormat())
        assert list(new_rows.values["saleDate"]) == list(DATES)


@pytest.mark.parametrize(
    ("name", "values", "is_date"),
    [
        ("column", VALUES_BY_FORMAT["yyyymmdd"], True),
        ("column", SECONDS, True),
        ("created_at", RNG.integers(1.6e9, 1.7e9, 60), True),
        ("month", DATES.dt.strftime("%Y%m").astype(int), True),
        ("price", VALUES_BY_FORMAT["spreadsheet_serial"], False),
        ("sales_to_date", VALUES_BY_FORMAT["spreadsheet_serial"], False),
        ("time", 30_000 + 30 * np.arange(60), False),
        ("time_ns", RNG.integers(4e8, 2e9, 60), False),
        ("revenue", RNG.integers(1000, 1700, 60) * 10**6, False),
        ("population", RNG.integers(20_200_000, 20_230_000, 60), False),
        ("student", 20_220_101 + np.arange(60), False),
        ("order_id", VALUES_BY_FORMAT["yyyymmdd"], False),
    ],
)
def test_numbers_are_dates_only_with_evidence(name, values, is_date):
    table = load_table(Source(data=make_frame(name, values), target="y"))
    assert (table.info.columns[0].role == "date") == is_date


def test_numeric_option_and_target_disable_date_detection():
    frame = make_frame("date", VALUES_BY_FORMAT["yyyymmdd"])
    table = load_table(Source(data=frame, target="y", numeric=("date",)))
    assert table.features["date"][0] == 20211201
    assert load_table(Source(data=frame, target="date")).target[0] == 20211201
