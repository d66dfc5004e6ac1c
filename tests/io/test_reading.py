"""Delimited files in common dialects are read like the same table in a DataFrame."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, Source
from bench.data.loader import load_table

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "town": _rng.choice(["São Paulo", "Köln, Süd", "None"], 40),
        "area": _rng.uniform(500, 3000, 40).round(2),
        "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(_rng.integers(0, 700, 40), "D"),
        "change": _rng.normal(0, 5, 40).round(1),
        "price": _rng.integers(900, 2_000_000, 40).astype(float),
    }
)
TABLE.loc[3, "change"] = np.nan


def to_csv_text(frame=TABLE, **options):
    return frame.to_csv(index=False, **options)


def format_columns(sep=",", **formatters):
    columns = {
        name: TABLE[name].map(formatter, na_action="ignore")
        for name, formatter in formatters.items()
    }
    return to_csv_text(TABLE.assign(**columns), sep=sep)


def format_german(value):
    return f"{value:,}".removesuffix(".0").translate(str.maketrans(",.", ".,"))


def insert_line(index, line):
    lines = to_csv_text().splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]])


FILE_VARIANTS = {
    "tabs": to_csv_text(sep="\t"),
    "pipes": to_csv_text(sep="|"),
    "spaces": to_csv_text(sep=" ", na_rep="?").replace(" 2", "    2"),
    "semicolons and decimal commas": to_csv_text(sep=";", decimal=","),
    "quoted decimal commas": to_csv_text(decimal=","),
    "all quoted": to_csv_text(quoting=csv.QUOTE_ALL),
    "CR line endings": to_csv_text(lineterminator="\r"),
    "trailing separators": to_csv_text(lineterminator=",\r\n"),
    "padded names": to_csv_text(header=[f" {name} " for name in TABLE]),
    "index column": TABLE.to_csv(),
    "R row names": TABLE.set_axis(range(1, 41)).to_csv(index_label=False),
    "thousands commas": format_columns(area="{:,}".format, price="{:,.0f}".format),
    "thousands points": format_columns(
        ";", area=format_german, change=format_german, price=format_german
    ),
    "thousands spaces": format_columns(price=lambda v: f"{v:,.0f}".replace(",", "\xa0")),
    "currency": format_columns(
        price="${:,.2f}".format, change=lambda v: f"{'-' * (v < 0)}€{abs(v)}"
    ),
    "percent": format_columns(change="{}%".format),
    "units": format_columns(area="{} m²".format, price="{:.0f} EUR".format),
    "accountants' negatives": format_columns(change=lambda v: f"({-v})" if v < 0 else v),
    "Unicode minus": to_csv_text().replace(",-", ",−"),
    "exponents": format_columns(area="{:.8E}".format),
    **{
        f"missing as {token}": to_csv_text(na_rep=token)
        for token in ("?", "NA", "null", "-", "#DIV/0!")
    },
    **{
        f"dates as {date_format}": to_csv_text(date_format=date_format)
        for date_format in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
    "title": f"Sales, as of May\n\n{to_csv_text()}",
    "padded title": f"Sales,,,,\n,,,,\n{to_csv_text()}",
    "export details": f"Exported,2024-01-01\nRows,40\n{to_csv_text()}",
    "group names": f"place,place,time,money,money\n{to_csv_text()}",
    "units row": insert_line(1, ",m2,,%,EUR"),
    "empty rows": insert_line(7, ",,,,\n\n  "),
    "repeated header": insert_line(20, ",".join(TABLE)),
    "totals": insert_line(41, f"Total,{TABLE['area'].sum()},,,{TABLE['price'].sum()}"),
    "unlabeled totals": insert_line(41, f",,,,{TABLE['price'].sum()}"),
    "footnote": insert_line(41, "Source: the land registry"),
}


def assert_equals_table(path, **options):
    table, expected = (
        load_table(Source(data=data, target="PRICE", **options)) for data in (path, TABLE)
    )
    pd.testing.assert_frame_equal(table.features, expected.features)
    np.testing.assert_array_equal(table.target, TABLE["price"])
    assert list(table.features) == ["town", "area", "sold", "change"]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_equals_dataframe(variant, write):
    assert_equals_table(write(FILE_VARIANTS[variant]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_is_detected(encoding, write):
    assert_equals_table(write(to_csv_text(), encoding=encoding))


@pytest.mark.parametrize("word", ["Казань", "✓", "−x", "東京", "é"])
def test_utf8_is_detected_from_few_non_ascii_characters(word, write):
    table = load_table(Source(data=write(f"city,area,y\n{word},63.5,5\nRome,2,6"), target="y"))
    assert list(table.features["city"]) == [word, "Rome"]


def test_encoding_option_overrides_detection(write):
    assert_equals_table(write(to_csv_text(), encoding="mac_roman"), encoding="mac_roman")


def test_parquet_and_workbook_equal_dataframe(tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    assert_equals_table(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"About": ["Sales"]}).to_excel(writer, sheet_name="Notes")
        TABLE.to_excel(writer, sheet_name="Data", index=False, startrow=3, startcol=1)
    assert_equals_table(tmp_path / "a.xlsx", sheet="data")
    with pytest.raises(InputError, match="Notes, Data") as error:
        load_table(Source(data=tmp_path / "a.xlsx", target="price"))
    assert error.value.parameter == "sheet"


def test_columns_are_numbered_without_header(write):
    table = load_table(Source(data=write(to_csv_text(header=False)), target="5"))
    assert list(table.features) == ["1", "2", "3", "4"]
    np.testing.assert_array_equal(table.target, TABLE["price"])


def test_years_can_be_column_names(write):
    table = load_table(
        Source(data=write(to_csv_text(header=[2019, 2020, 2021, 2022, 2023])), target="2023")
    )
    assert table.row_count == 40


def test_notes_list_skipped_lines(write):
    content = insert_line(5, "Bonn,700,2021-02-03,1,?")
    notes = " ".join(load_table(Source(data=write(f"Title\n{content}"), target="price")).info.notes)
    assert "line 1 above" in notes
    assert "1 row without a target: line 7" in notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Bonn,1e99,2021-02-03,1,5", r"Line 6, column 'area'.*limit"),
        ("Bonn,700,2021-02-03,5", r"5 columns, but line 6"),
        ("Bonn,700,5,2021-02-03,1,5", r"5 columns, but line 6"),
        ('Bonn,700,2021-02-03,1,"5', r"Line 6 .*quote"),
    ],
)
def test_error_locates_invalid_line(line, message, write):
    with pytest.raises(InputError, match=message):
        load_table(Source(data=write(insert_line(5, line)), target="price"))


def test_ambiguous_decimal_mark_requires_decimal_option(write):
    path = write("x;y\n" + "".join(f"{i * i % 7};{i}.125\n" for i in range(1, 20)))
    with pytest.raises(InputError, match=r"Line 2, column 'y'.*decimal='point'") as error:
        load_table(Source(data=path, target="y"))
    assert error.value.parameter == "decimal"
    assert load_table(Source(data=path, target="y", decimal="comma")).target[0] == 1125
    assert load_table(Source(data=path, target="y", decimal="point")).target[0] == 1.125


def test_ambiguous_dates_require_date_order_option(write):
    path = write("x,y\n" + "".join(f"01/{i:02}/2024,{i * i}\n" for i in range(2, 13)))
    with pytest.raises(InputError, match=r"Line 2, column 'x'.*date_order") as error:
        load_table(Source(data=path, target="y"))
    assert error.value.parameter == "date_order"
    table = load_table(Source(data=path, target="y", date_order="day-first"))
    assert table.features.at[0, "x"] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("x,y\n", "a.csv", "no rows"),
        ("x,y\n1,2", "a.xlsx", "workbook"),
        ("x,y\n1,2", "a.parquet", "Parquet"),
        ("x,y\n1,a\n2,b", "a.csv", "holds text"),
        ("x,y\n1,3\n2,3", "a.csv", "constant"),
        ("x,y\n1,3\n1,4", "a.csv", "(?i)no (feature|column)"),
        ("x,yy\n1,3\n2,4", "a.csv", "Did you mean 'yy'"),
    ],
)
def test_unusable_files_are_rejected(content, name, message, write):
    with pytest.raises(InputError, match=message):
        load_table(Source(data=write(content, name), target="y"))


def test_row_and_feature_limits_are_enforced(write):
    with pytest.raises(InputError, match="2,000,000 rows"):
        load_table(Source(data=write("x,y\n" + "1,2\n" * 2_010_000), target="y"))
    with pytest.raises(InputError, match="2,000 encoded features"):
        load_table(Source(data=pd.DataFrame(_rng.normal(size=(3, 2002))), target="0"))


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=3, max_size=12, unique=True),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "$ {}", "{} kg", "{}%"]),
)
def test_formatted_numbers_round_trip(cents, separators, template):
    values = [cent / 100 for cent in cents]
    cells = [
        template.format(f"{value:,.2f}".translate(str.maketrans(",.", separators)))
        for value in values
    ]
    frame = pd.DataFrame({"x": cells, "y": np.arange(len(values)) % 2})
    assert list(load_table(Source(data=frame, target="y")).features["x"]) == values
