"""`#` comments and trailing annotations in delimited text."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, Source
from bench.config.source import FileFormat
from bench.data.loader import load_table
from bench.io.files.comments import remove_comments
from bench.io.files.layout import LayoutHints
from bench.io.files.reading import read_raw_table

HEADER = ["heat", "hours", "y"]
ROWS = [[str(900 + 37 * i % 400), str(i * i % 11), f"{30 + i * 7 % 23}.5"] for i in range(20)]
SEPARATORS = [",", ";", "\t", " "]
COMMENTS = [
    "#",
    "# heat hours",
    "# checked by Ann",
    "#checked by Ann",
    "# one, two, three",
    "#one,two,three",
    '# the 5" probe, "new',
    "#Date: 2024-01-01 12:00",
    "## 3 columns; y is last",
    "  # indented",
    "#" * 30,
]


def join_rows(rows, separator=","):
    return [separator.join(row) for row in rows]


@pytest.fixture
def read_lines(write):
    def read_frame(lines, names=("y",), keep_all_rows=False):
        return read_raw_table(
            write("\n".join(lines)), FileFormat(), LayoutHints(names, keep_all_rows=keep_all_rows)
        ).frame

    return read_frame


def assert_has_rows(frame, names=HEADER, rows=ROWS):
    assert (list(frame), frame.to_numpy().tolist()) == (names, rows)


@given(
    st.sampled_from(SEPARATORS),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 21), st.sampled_from(COMMENTS)), max_size=30),
)
def test_comments_are_removed_anywhere_and_line_numbers_are_preserved(
    separator, has_header, insertions
):
    lines = join_rows([HEADER] * has_header + ROWS, separator)
    for index, comment in insertions:
        lines.insert(index, comment)
    text, _ = remove_comments(
        "\n".join(lines), separator, LayoutHints(["y" if has_header else "3"])
    )
    expected = ["" if line in COMMENTS else line for line in lines]
    assert [line.strip() for line in text.split("\n")] == expected


@pytest.mark.parametrize("separator", SEPARATORS)
def test_comment_block_may_be_longer_than_the_table(separator, read_lines):
    lines = COMMENTS * 30 + join_rows(ROWS, separator)
    assert_has_rows(read_lines(lines, ["3"]), ["1", "2", "3"])


@pytest.mark.parametrize("separator", SEPARATORS)
def test_commented_out_rows_and_inline_comments_are_skipped(separator, read_lines):
    header, *rows = join_rows([HEADER, *ROWS], separator)
    assert_has_rows(read_lines([header, f"# {rows[0]}", *rows[:-1], f"{rows[-1]} # a, b"]))
    assert_has_rows(read_lines([header, *(f"{row}  # probe 2" for row in rows)]))


@pytest.mark.parametrize("separator", SEPARATORS)
def test_numpy_header_is_kept(separator, write):
    file, header = io.StringIO(), f"y is last\n{separator.join(HEADER)}\n-----"
    np.savetxt(file, np.array(ROWS, float), "%g", separator, header=header, footer="end")
    table = load_table(Source(data=write(file.getvalue()), target="y", drop=("heat",)))
    assert list(table.features) == ["hours"]
    np.testing.assert_array_equal(table.target, np.array(ROWS, float)[:, 2])


@pytest.mark.parametrize("name", ["#", "#id", "# of rooms"])
@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("expected_names", [["y"], ["misspelled"], []])
def test_header_that_starts_with_hash_is_kept(name, separator, expected_names, read_lines):
    header = [name, *HEADER[1:]]
    lines = ["# A comment", *join_rows([header, *ROWS], separator)]
    assert_has_rows(read_lines(lines, expected_names), header)


@pytest.mark.parametrize("cell", ["#ff0000", "#000000", "#12", "#N/A", "#DIV/0!", "#MeToo"])
@pytest.mark.parametrize("separator", SEPARATORS)
def test_cells_that_start_with_hash_are_data(cell, separator, read_lines):
    for column, step in ((0, 1), (0, 7), (1, 7), (2, 7)):
        rows = [list(row) for row in ROWS]
        for row in rows[::step]:
            row[column] = cell
        lines = ["# A comment", *join_rows([HEADER, *rows], separator)]
        assert_has_rows(read_lines(lines), rows=rows)


@pytest.mark.parametrize(
    "row",
    [
        ["#fff", "", ""],
        ["#a\nb", "1", "2"],
        ["a\n# Heading\n#tag, b", "1", "2"],
        ["Unit 4 # B", "1", "2"],
        ["1", "2", "Route 66 # north"],
    ],
)
def test_hash_inside_a_cell_is_data(row, read_lines):
    rows = [*ROWS[:5], row, *ROWS[5:]]
    text = pd.DataFrame(rows, columns=HEADER).to_csv(index=False)
    assert_has_rows(read_lines(['# An open " quote', text, "# End"], keep_all_rows=True), rows=rows)


def test_short_row_that_starts_with_hash_is_reported(read_lines):
    with pytest.raises(InputError, match="line 23"):
        read_lines(["# A comment", *join_rows([HEADER, *ROWS]), "#ff0000,3"])


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("has_header", [True, False])
def test_trailing_annotations_are_skipped(separator, has_header, read_lines):
    annotations = {0: "*", 3: "Provisional", 9: "new probe since 2021", 19: "(estimate)"}
    rows = [[*row, annotations[i]] if i in annotations else row for i, row in enumerate(ROWS)]
    names = HEADER if has_header else ["1", "2", "3"]
    lines = join_rows([HEADER] * has_header + rows, separator)
    assert_has_rows(read_lines(lines, names[-1:]), names)


@pytest.mark.parametrize(
    "line", ["1 2 3 4", "1 2 3 million", "1 2 3 kg", "1 2 3 NA", "1 new probe 2 revised"]
)
def test_extra_cell_that_may_be_data_is_reported(line, read_lines):
    with pytest.raises(InputError, match="line 22"):
        read_lines([*join_rows([HEADER, *ROWS], " "), line])


@pytest.mark.parametrize("has_header", [True, False])
def test_footer_sentences_are_skipped(has_header, read_lines):
    footer = ["Last updated on 12 May 2024", "No warranty"]
    names = HEADER if has_header else ["1", "2", "3"]
    lines = [*join_rows([HEADER] * has_header + ROWS, " "), *footer]
    assert_has_rows(read_lines(lines, names[-1:]), names)


def test_unquoted_separator_in_last_text_column_is_reported(read_lines):
    with pytest.raises(InputError, match="line 4"):
        read_lines(["y,town", "1,Bonn", "2,Ulm", "3,Köln, Süd", "4,Kiel"])


def test_weather_station_file_with_titles_units_and_annotations(read_lines):
    rows = [[str(2020 + i // 12), str(i % 12 + 1), f"{i % 9}.5", f"{40 + i}.1#"] for i in range(30)]
    rows[-1][-1] = "---"
    lines = [
        "Hilltop",
        "Data marked with a # are from an automatic sensor, and estimates have a * after them.",
        "   yyyy  mm   tmax    sun",
        "              degC  hours",
        *(f"   {'   '.join(row)}{'  Provisional' * (i > 24)}" for i, row in enumerate(rows)),
        "Site closed",
    ]
    assert_has_rows(read_lines(lines, ["tmax"]), ["yyyy", "mm", "tmax", "sun"], rows)
