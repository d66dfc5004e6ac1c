"""Type inference on messy tables: unparseable values, sentinels, times and ID-like columns."""

import contextlib
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, Source, TunedRegressor
from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.loader import load_table
from bench.data.new_rows import read_new_rows
from tests.support import TINY_SPACE, make_quadratic_table

ROW_INDICES = np.arange(60)
VALUES = (ROW_INDICES * 37 % 101 + 20) * 1.5
TARGET = np.sin(ROW_INDICES)


def load_feature(cells, name="x", **options):
    return load_table(
        Source(
            data=pd.DataFrame({name: cells, "z": np.cos(ROW_INDICES), "y": TARGET}),
            target="y",
            **options,
        )
    )


def format_cells(template, *irregular_cells):
    return [*irregular_cells, *map(template.format, VALUES[len(irregular_cells) :])]


@pytest.mark.parametrize(
    ("template", "irregular_cells"),
    [
        ("{}", ["unbekannt", "未知"]),
        ("{} hp", ["null hp", "hp"]),
        ("{}", ["2024-01-05", "inf"]),
    ],
)
def test_unparseable_values_become_missing_with_a_note(template, irregular_cells):
    table = load_feature(format_cells(template, *irregular_cells))
    np.testing.assert_array_equal(table.features["x"], [np.nan, np.nan, *VALUES[2:]])
    (note,) = table.info.notes
    assert all(part in note for part in ("2 cells", repr(irregular_cells[0]), "rows 0, 1"))


def test_unparseable_target_drops_only_its_row(write):
    frame = pd.DataFrame({"x": TARGET, "y": format_cells("{}", "1", "sold")})
    table = load_table(Source(data=write(frame.to_csv(index=False)), target="y"))
    assert table.row_count == 59
    assert "1 row without a target: line 3" in " ".join(table.info.notes)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3,90,000", "12,50,000", "75,000"], [390_000, 1_250_000, 75_000]),
        (["(1994)", "(2021)", "(1966)"], [1994, 2021, 1966]),
        (["12.5-", "3.25", "7-"], [-12.5, 3.25, -7]),
        (["2h 50m", "19h", "45m"], [10_200, 68_400, 2700]),
        (["1:30:00", "26:00:01", "0:05:00"], [5400, 93_601, 300]),
        (["1.5k", "800", "2M"], [1500, 800, 2e6]),
        ([1, None, None], [1, 0, 0]),
    ],
)
def test_number_formats_are_parsed(cells, expected):
    assert list(load_feature(cells * 20).features["x"][:3]) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["14:05", "06:00"],
        ["14.05.00", "06.00.00", "23.59.00"],
        ["2:05 PM", "6 am"],
        [datetime.time(14, 5), datetime.time(6)],
    ],
)
def test_times_of_day_are_parsed(cells):
    table = load_feature(cells * (60 // len(cells)))
    assert table.info.columns[0].role == "time"
    assert list(table.features["x"][:2]) == [
        pd.Timestamp(f"1970-01-01 {time}") for time in ("14:05", "6:00")
    ]


def test_sentinel_is_masked_in_training_and_new_rows():
    cells = np.where(ROW_INDICES % 9, VALUES, -200)
    table = load_feature(cells)
    assert table.features["x"].isna().sum() == 7
    assert table.info.columns[0].sentinels == ("-200",)
    assert "-200" in table.info.notes[0]
    new_rows = pd.DataFrame({"x": ["-200.0", "5"], "z": 0})
    values = read_new_rows(
        new_rows, table.info, Schema.from_frame(table.features), FileFormat()
    ).values
    assert list(values["x"].isna()) == [True, False]
    assert not load_feature(cells, missing=("none",)).features["x"].hasnans
    assert load_feature(VALUES, missing=("30",)).features["x"].isna().sum() == 1


@pytest.mark.parametrize(
    "values",
    [
        np.where(ROW_INDICES % 3, VALUES, 0),
        ROW_INDICES % 3 - 1,
        np.maximum(np.sin(ROW_INDICES) * 40, -20),
        np.minimum(VALUES, 99),
    ],
    ids=["zeros", "signs", "lower bound", "upper bound"],
)
def test_repeated_value_in_range_is_not_a_sentinel(values):
    np.testing.assert_array_equal(load_feature(values).features["x"], values)


def test_models_learn_from_missingness(run):
    frame = make_quadratic_table(200)
    frame["b"] = frame["b"].mask(frame["c"] > 0.5)
    frame["y"] = frame["a"] + 8 * frame["b"].isna()
    rmse = run(frame.drop(columns="c"), "y", tuners="random", trials=3).leaderboard["rmse"]
    assert rmse[["linear", "best_linear", "ensemble"]].max() < 0.5


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("dose", ROW_INDICES * 7 % 60, "numeric"),
        ("store_id", ROW_INDICES % 8, "categorical"),
        ("BldgType", ["1Fam", "1Fam", "2fmCon", "Duplex"] * 15, "categorical"),
        (",,,,,", [",,,,,", ",,"] * 30, "dropped"),
    ],
)
def test_features_are_kept_and_separator_only_columns_are_dropped(name, cells, role):
    table = load_feature(cells, name)
    assert table.info.columns[0].role == role
    assert "mixes" not in str(table.info.notes)


def test_two_header_rows_are_joined(write):
    body = "".join(f"{a},{a * a % 7},{b:.3f}\n" for a, b in zip(VALUES, TARGET, strict=True))
    table = load_table(
        Source(data=write(f"Front,,Result\nwidth,height,score\n{body}"), target="Result score")
    )
    assert list(table.features) == ["Front width", "Front height"]


def test_numeric_and_separator_options_override_inference(write):
    cells = ["1", "2", "many", "few"] * 15
    assert load_feature(cells).info.columns[0].role == "categorical"
    assert load_feature(cells, numeric=("x",)).features["x"].count() == 30
    path = write("x~y\n" + "".join(f"{a}~{b}\n" for a, b in zip(VALUES, TARGET, strict=True)))
    assert load_table(Source(data=path, target="y", separator="~")).row_count == 60


def test_cp1252_file_with_long_cell_and_spaces_is_read(write):
    lines = [f"Model {i % 3} 16 GB é,{i * i % 11},{y}" for i, y in enumerate(TARGET)]
    lines[5] = f'"{"long " * 50_000}",1,2'
    table = load_table(
        Source(data=write("\n".join(["the name,x,y", *lines]), encoding="cp1252"), target="y")
    )
    assert (list(table.features), table.row_count) == (["the name", "x"], 60)
    assert "windows-1252" in table.info.notes[0]


def test_one_error_reports_all_invalid_columns():
    frame = pd.DataFrame(
        {"a": ["01/02/2024", "03/04/2024"] * 30, "b": format_cells("{}", "1e99"), "y": TARGET}
    )
    with pytest.raises(InputError, match=r"(?s)column 'a'.*date_order.*column 'b'"):
        load_table(Source(data=frame, target="y"))
    with pytest.raises(InputError, match=r"(?s)target 'w'.*'v'.*'u'"):
        load_table(Source(data=frame, target="w", categorical=("v",), drop=("u",)))
    with pytest.raises(InputError, match="date_order") as error:
        TunedRegressor().fit(frame[["a"]], TARGET)
    assert error.value.parameter == "date_order"


def test_single_column_with_wrong_name_is_rejected(write):
    table = load_table(Source(data=pd.DataFrame({"area": VALUES, "y": TARGET}), target="y"))
    with pytest.raises(InputError, match=r"'area'.*size"):
        read_new_rows(
            write("size\n1\n2\n"), table.info, Schema.from_frame(table.features), FileFormat()
        )


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])
def test_polars_and_arrow_tables_equal_dataframe(convert):
    frame = make_quadratic_table().assign(kind=["u", "v"] * 60, day=datetime.date(2020, 1, 1))
    frame.loc[::3, "day"] = datetime.date(2021, 1, 1)
    expected_table, actual_table = (
        load_table(Source(data=data, target="y")) for data in (frame, convert(frame))
    )
    pd.testing.assert_frame_equal(actual_table.features, expected_table.features)
    x, model = frame.drop(columns="y"), TunedRegressor(1, space=TINY_SPACE)
    expected = model.fit(x, frame["y"]).predict(x)
    np.testing.assert_array_equal(
        model.fit(convert(x), convert(frame)["y"]).predict(convert(x)), expected
    )


def test_predictions_are_independent_of_dtypes_and_column_order():
    frame = make_quadratic_table().assign(
        c=lambda table: (table["c"] > 0).astype(int), y=lambda table: table["y"].round()
    )
    x, y = frame[[*"abc"]].set_axis([7, 8, 9], axis=1), frame["y"]
    model = TunedRegressor(1, space=TINY_SPACE)
    expected = model.fit(x, y).predict(x)
    for variant in (y.astype("category"), pd.to_timedelta(y, "s")):
        np.testing.assert_array_equal(model.fit(x, variant).predict(x), expected)
        np.testing.assert_array_equal(
            load_table(Source(data=frame.assign(y=variant), target="y")).target, y
        )
    for variant in (x[[9, 7, 8]], x.astype({9: bool}), x.to_numpy()):
        np.testing.assert_array_equal(model.predict(variant), expected)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x, pd.to_timedelta(y.mask(y.index == 3), "s"))
    with pytest.raises(ValueError, match=r"\[7, 8, 9\]"):
        model.fit(x, y).predict(x.set_axis([7, 8, 5], axis=1))


def test_python_string_storage_gives_equal_features(write):
    frame = pd.DataFrame(
        {"x": format_cells("€{:,}", "?"), "t": ["2:05\u202fPM", "6:00"] * 30, "y": TARGET}
    )
    path = write(frame.to_csv(index=False))
    expected = load_table(Source(data=path, target="y")).features
    with pd.option_context("mode.string_storage", "python"):
        features = load_table(Source(data=path, target="y")).features
    pd.testing.assert_frame_equal(features, expected, check_column_type=False)
    assert expected["x"].count() == 59


FRAGMENTS = [
    *"0123456789,.:/-+()%$€ehmkTZ \"';\t\n\0é٣²",
    "00",
    "2024",
    "PM",
    "Jan",
    "1e400",
    "inf",
    "NA",
]
CELLS = st.lists(st.sampled_from(FRAGMENTS), max_size=9).map("".join) | st.text(max_size=5)
TEMPLATES = ["{}", "{} kg", "${:,}", "2024-01-{:.0f}", "{:.0f}:30", "{:.0f}h 5m", "1/{:.0f}/2024"]


@given(st.lists(CELLS, min_size=1, max_size=8), st.sampled_from(TEMPLATES), st.sampled_from("xy"))
def test_arbitrary_cells_raise_only_input_error(irregular_cells, template, target):
    regular = [template.format(value) for value in np.arange(2.0, 26)]
    frame = pd.DataFrame(
        {"x": [*irregular_cells, *regular], "y": np.sin(np.arange(len(irregular_cells) + 24))}
    )
    with contextlib.suppress(InputError):
        table = load_table(Source(data=frame, target=target))
        assert np.isfinite(table.target).all()
        read_new_rows(
            frame[: len(irregular_cells)],
            table.info,
            Schema.from_frame(table.features),
            FileFormat(),
        )


@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=4), min_size=1, max_size=6),
    st.sampled_from(",;\t "),
    st.integers(0, 9),
)
def test_arbitrary_lines_raise_only_input_error(tmp_path_factory, lines, separator, index):
    regular = [["x", "y"], *([str(i * i), str(i % 4)] for i in range(8))]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    text = "\n".join(map(separator.join, regular[:index] + lines + regular[index:]))
    path.write_bytes(text.encode(errors="replace"))
    with contextlib.suppress(InputError):
        assert np.isfinite(load_table(Source(data=path, target="y")).target).all()
