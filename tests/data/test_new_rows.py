"""New rows are parsed as they would have been in the training file."""

import decimal

import numpy as np
import pandas as pd
import pytest

from bench import InputError, Source
from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.loader import load_table
from bench.data.new_rows import read_new_rows


@pytest.fixture
def new_row_reader(write):
    """A function that loads training `columns` of three values, then parses `new_data`."""

    def read_rows(columns, new_data, *, header=True, **format_options):
        frame = pd.DataFrame({name: values * 7 for name, values in columns.items()}).assign(
            y=np.arange(21) / 4
        )
        source = Source(
            data=write(frame.to_csv(index=False, header=header)),
            target="y" if header else str(frame.shape[1]),
            categorical=tuple(frame.columns.intersection(["code"])),
            **format_options,
        )
        table = load_table(source)
        data = write(new_data, "new.csv") if isinstance(new_data, str) else new_data
        values = read_new_rows(
            data, table.info, Schema.from_frame(table.features), FileFormat()
        ).values
        return values.astype(object).where(values.notna(), None).to_numpy().tolist()

    return read_rows


NUMBERS = [1.5, 2.25, 9.0]


@pytest.mark.parametrize(
    ("columns", "new_data", "expected"),
    [
        (
            {"q": ["Good", "Average", "Poor"], "x": NUMBERS},
            "q,x\nGood,1\nAverage,2",
            [["Good", 1], ["Average", 2]],
        ),
        (
            {"code": ["1", "2", "(4+)"], "x": NUMBERS},
            "code,x\n(4+),\n1,3\n2,4",
            [["(4+)", None], ["1", 3], ["2", 4]],
        ),
        ({"x": NUMBERS}, 'x\n1.5\n""\n\n2.5\n', [[1.5], [None], [None], [2.5]]),
        ({"x": NUMBERS}, "x\n1,5\n2,5\n3,5", [[1.5], [2.5], [3.5]]),
        (
            {"c": ["New York", "San Jose", "Rome"]},
            "c\nNew York\nsan jose",
            [["New York"], ["San Jose"]],
        ),
        ({"x": NUMBERS}, "x,z\n1.250,a\n2,b", [[1.25], [2]]),
        ({"x": NUMBERS}, "x\n$3\n12k\n>20\nsee note 4", [[3], [12_000], [20], [None]]),
        (
            {"code": ["01234", "1.50", "7"]},
            pd.DataFrame({"code": [1234, 1.5]}),
            [["01234"], ["1.50"]],
        ),
        ({"b": [True, False, True]}, "b\n1\n0", [["True"], ["False"]]),
        (
            {"d": ["01.25.2020", "02.03.2020", "03.04.2021"]},
            "d\n02.03.2020",
            [[pd.Timestamp("2020-02-03")]],
        ),
    ],
)
def test_new_rows_are_parsed_like_training_rows(columns, new_data, expected, new_row_reader):
    assert new_row_reader(columns, new_data) == expected


@pytest.mark.parametrize(
    ("columns", "new_data", "message"),
    [
        ({"x": NUMBERS}, "x\n1\n2\n12 kg", "'12 kg'.*'kg'"),
        ({"x": NUMBERS}, "x\n12%", "'12%'.*'%'"),
        ({"T": NUMBERS, "t": NUMBERS}, "t,z\n1,2", "column 'T'"),
        ({"x": NUMBERS}, np.ones((2, 1)), "ndarray"),
    ],
)
def test_ambiguous_new_rows_are_rejected(columns, new_data, message, new_row_reader):
    with pytest.raises(InputError, match=message):
        new_row_reader(columns, new_data)


@pytest.mark.parametrize(
    "new_data", ["4,,5.5,50.1", "4,,5.5", "3,1,2\n5.5,4,", pd.DataFrame([[4, np.nan, 5.5, 50.1]])]
)
def test_headerless_columns_keep_their_positions(new_data, new_row_reader):
    assert new_row_reader({"a": NUMBERS, "b": NUMBERS, "c": NUMBERS}, new_data, header=False) == [
        [4, None, 5.5]
    ]


def test_holdout_total_and_comment_rows_are_dropped(write):
    train = pd.DataFrame({"x": NUMBERS * 3, "y": range(9)})
    table = load_table(
        Source(data=train, target="y", test=write("x,y\n" + "1,10\n" * 6 + "see note,\n6,60"))
    )
    assert list(table.target[table.holdout]) == [10] * 6


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["Mon 03/02/2020", "Tue 25/02/2020"],
            [pd.Timestamp("2020-02-03"), pd.Timestamp("2020-02-25")],
        ),
        (["24-Feb-70", "03 Mar 21"], [pd.Timestamp("1970-02-24"), pd.Timestamp("2021-03-03")]),
        (["2010Q1", "2010-Q4"], [pd.Timestamp("2010-01-01"), pd.Timestamp("2010-10-01")]),
        (
            ["2020-01-05 10:00 GMT+0200", "2020-01-06T10:00-01:00"],
            [pd.Timestamp("2020-01-05 08:00"), pd.Timestamp("2020-01-06 11:00")],
        ),
        (
            pd.array(
                [pd.Timestamp("2020-01-01").date(), pd.Timestamp("2021-01-01").date()],
                "date32[pyarrow]",
            ),
            [pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01")],
        ),
        (pd.array(pd.to_timedelta([1, 2], "D"), "duration[s][pyarrow]"), [86_400, 172_800]),
        ([decimal.Decimal("1.250"), decimal.Decimal("3")], [1.25, 3]),
    ],
)
def test_date_formats_and_extension_dtypes_are_parsed(cells, expected):
    frame = pd.DataFrame({"x": cells, "z": ["1,5", "2,5"], "y": [1, 2]})
    assert list(load_table(Source(data=frame, target="y")).features["x"]) == expected


def test_ambiguous_two_digit_year_requires_date_order():
    frame = pd.DataFrame({"x": ["24-01-15", "23-11-05"], "y": [1, 2]})
    with pytest.raises(InputError, match=r"date.order"):
        load_table(Source(data=frame, target="y"))
    assert load_table(Source(data=frame, target="y", date_order="year-first")).features.at[
        0, "x"
    ] == pd.Timestamp("2024-01-15")


def test_fractions_in_percent_column_are_rejected(new_row_reader):
    columns = {"p": ["12%", "30%", "55%"], "x": NUMBERS}
    assert new_row_reader(columns, "p,x\n12,1\n0,1") == [[12, 1], [0, 1]]
    with pytest.raises(InputError, match=r"column 'p'.*%"):
        new_row_reader(columns, pd.DataFrame({"p": [0.12, 0.3, 1.2], "x": NUMBERS}))


@pytest.mark.parametrize(
    ("columns", "new_data", "expected"),
    [
        ({"x": NUMBERS}, "name,x\nShell,1\nTotal,2\naverage,3", [[1], [2], [3]]),
        ({"x": NUMBERS}, "a,b,x\n(new),m2,\n1,2,3\n4,5,6\n7,8,9", [[None], [3], [6], [9]]),
        ({"x": NUMBERS}, "id,x\n1,2\nA7,\n3,4\n5,6\n7,8", [[2], [None], [4], [6], [8]]),
        ({"x": NUMBERS}, "Sales\nid,x\n1,2\n3,4\n5,6\nSource: us", [[2], [4], [6]]),
    ],
)
def test_all_data_rows_are_kept_and_title_is_skipped(columns, new_data, expected, new_row_reader):
    assert new_row_reader(columns, new_data) == expected


def test_sparse_first_row_of_headerless_file_is_kept(new_row_reader):
    columns = {"a": ["u", "v", "w"], "b": NUMBERS, "c": NUMBERS}
    rows = new_row_reader(columns, "u,,\nv,1.5,2\nw,3,4\nw,5,6", header=False)
    assert [row[0] for row in rows] == ["u", "v", "w", "w"]


@pytest.mark.parametrize(
    ("new_data", "row_index", "expected"),
    [
        ("x,z\nkg,cm\n1,2\n3,4\n5,6", 0, [None, None]),
        ("x,z\n1,2\n3,4\n5,6\nTotal,12", 3, [None, 12]),
    ],
)
def test_unit_and_total_rows_are_kept_for_prediction(new_data, row_index, expected, new_row_reader):
    assert new_row_reader({"x": NUMBERS, "z": NUMBERS}, new_data)[row_index] == expected
