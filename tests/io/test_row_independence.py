"""A new row's parsing, prediction and rejection are independent of the other rows."""

import shutil

import numpy as np
import pandas as pd
import pytest

import bench
from bench import InputError, Source
from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.loader import load_table
from bench.data.new_rows import read_new_rows
from tests.support import ROOT

FORMAT_2 = ROOT / "tests" / "fixtures" / "format-2"

TRAINING_AND_NEW_CELLS = {
    "unit": ([*(f"{number} kmpl" for number in range(8, 30)), "17 km/kg"], ["5", "4 kg"]),
    "mass": (["70 kg", "81 kg"], ["154 lb", "60", "3 km", "heavy", ">90 kg"]),
    "count": (["595K", "888K"], ["1.1M", "800", "1,200", "2 widgets"]),
    "percent": (["12%", "30%"], ["45", "0.12", "0", "0.5%"]),
    "date": (["25/02/2022", "01/03/2022"], ["2022-04-05", "20220607", "never", "05/06/2022"]),
    "zone": (["2022-01-05", "2022-02-06"], ["2022-01-05T10:00+02:00", "2022-01-05 10:00"]),
    "lap": (["49:49", "40:17"], ["1:02:03", "2500", "45 min", "DNF"]),
    "pool": (["None", "big", ""], ["NA", "BIG", "other", None]),
}


def make_training_frame(columns, row_count=60):
    frame = pd.DataFrame({name: np.resize(cells, row_count) for name, cells in columns.items()})
    return frame.assign(x=np.cos(np.arange(row_count)), y=np.sin(np.arange(row_count)))


def parse_rows(table, rows, **format_options):
    """Return the parsed rows as lists, or None if they are rejected."""
    try:
        new_rows = read_new_rows(
            rows, table.info, Schema.from_frame(table.features), FileFormat(**format_options)
        )
    except InputError:
        return None
    return new_rows.values.astype(object).where(new_rows.values.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("name", TRAINING_AND_NEW_CELLS)
@pytest.mark.parametrize("is_file", [False, True], ids=["frame", "file"])
def test_single_row_parses_as_in_a_batch(name, is_file, write):
    training_cells, new_cells = TRAINING_AND_NEW_CELLS[name]
    table = load_table(Source(data=make_training_frame({name: training_cells}), target="y"))
    frame = pd.DataFrame({name: [*training_cells[-2:], *new_cells], "x": 1})

    def parse_indices(indices):
        rows = frame.iloc[indices]
        return parse_rows(table, write(rows.to_csv(index=False)) if is_file else rows)

    single_row_results = [parse_indices([index]) for index in frame.index]
    assert single_row_results[0] is not None
    rng = np.random.default_rng(0)
    for indices in (rng.choice(frame.index, size) for size in (2, 3, 6)):
        expected = [single_row_results[index] for index in indices]
        assert parse_indices(indices) == (
            None if None in expected else [row for (row,) in expected]
        )


def test_single_row_is_predicted_as_in_a_batch(run, write):
    names = ["unit", "count", "date", "lap"]
    frame = make_training_frame({name: TRAINING_AND_NEW_CELLS[name][0] for name in names})
    finished_run = run(frame, "y", trials=0, outer_folds=2, shuffle=True)
    rng = np.random.default_rng(0)
    cells = {name: rng.choice(np.concatenate(TRAINING_AND_NEW_CELLS[name]), 5) for name in names}
    rows = pd.DataFrame(cells).assign(x=0.5)

    def predict(data):
        return finished_run.predict(data, "linear")["prediction"].to_numpy()

    expected = predict(rows)
    for index in rows.index:
        row = rows.iloc[[index]]
        for data in (row, write(row.to_csv(index=False))):
            np.testing.assert_allclose(predict(data), expected[[index]])
    np.testing.assert_allclose(predict(finished_run.table), predict(frame))
    assert "# kg" in finished_run.prepare_inputs(rows.assign(unit="4 kg"))["unit (affix)"]
    explained = finished_run.predict(rows.assign(unit="4 kg"), "linear", explain=True)
    assert "explain_unit (affix)" in explained
    assert explained["out_of_range_columns"].str.contains("unit (affix)", regex=False).all()


@pytest.mark.parametrize(
    ("training_cells", "ambiguous", "conflicting", "option", "expected"),
    [
        (["1500.5", "20.25"], "1,250", "2,5", {"decimal": "comma"}, 1.25),
        (
            ["25/02/2022", "01/03/2022"],
            "01/02/2022",
            "02/25/2022",
            {"date_order": "month-first"},
            pd.Timestamp("2022-01-02"),
        ),
    ],
)
def test_rows_that_contradict_the_training_format_require_an_option(
    training_cells, ambiguous, conflicting, option, expected
):
    table = load_table(Source(data=make_training_frame({"cell": training_cells}), target="y"))
    rows = pd.DataFrame({"cell": [ambiguous, conflicting], "x": 1})
    assert parse_rows(table, rows[:1])[0][0] != expected
    assert parse_rows(table, rows) is None
    assert parse_rows(table, rows, **option) == [[expected, 1], *parse_rows(table, rows[1:])]


def test_small_precise_column_parses_point_and_comma_as_decimal_mark():
    table = load_table(Source(data=make_training_frame({"cell": ["0.346", "2.125"]}), target="y"))
    rows = pd.DataFrame({"cell": ["1,303", "0,5"], "x": 1})
    assert parse_rows(table, rows) == [[1.303, 1], [0.5, 1]]
    assert parse_rows(table, rows[:1]) == [[1.303, 1]]


def test_format_2_run_parses_cells_as_its_release_did(tmp_path):
    run = bench.open_run(shutil.copytree(FORMAT_2 / "suite" / "cells", tmp_path / "run"))
    table = run.analysis.results.table
    rows = pd.read_csv(FORMAT_2 / "cells-new.csv", dtype=str, keep_default_na=False)[:3]
    rows = rows.assign(
        weight=["70 kg", "154 lb", ">80 kg"],
        views=["2bn", "3 lakh", "1.5M"],
        length=["1:30", "1y", "6m"],
        a=["1,303", "0,5", "-999"],
    )
    values = read_new_rows(rows, table.info, Schema.from_frame(table.features), FileFormat()).values
    expected = [[70, 2e9, 5400, 1.303], [np.nan, np.nan, np.nan, 0.5], [np.nan, 1.5e6, 360, np.nan]]
    np.testing.assert_array_equal(values[["weight", "views", "length", "a"]], expected)
    assert parse_rows(table, rows.assign(weight="154 lb")) is None
