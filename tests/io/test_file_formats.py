"""Archives, JSON, ARFF, Stata and workbooks are read like the same table in a DataFrame."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import arff

from bench import InputError, Source
from bench.config.source import FileFormat
from bench.data.loader import load_table
from bench.io.files.layout import LayoutHints
from bench.io.files.reading import read_raw_table

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "heat": _rng.integers(900, 1300, 30),
        "load": np.where(np.arange(30) == 4, np.nan, _rng.uniform(1, 9, 30).round(3)),
        "clay": _rng.choice(["red earth", "grès", "a, b"], 30),
        "y": _rng.normal(40, 5, 30).round(1),
    }
)
CSV = TABLE.to_csv(index=False).encode()
RECORDS = json.loads(TABLE.to_json(orient="records"))
README = b"Firings of the kiln in 2024.\nEach row is 1 firing, and y is the shrinkage.\nNo more.\n"


def make_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_tar(name, content):
    file, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def make_stata(frame, **options):
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, **options)
    return file.getvalue()


def make_arff():
    rows = TABLE.assign(clay="'" + TABLE["clay"] + "'").astype("str").fillna("?")
    header = (
        "% Firings\r\n@RELATION 'the kiln'\r\n\r\n@ATTRIBUTE\theat\tINTEGER [900,1300]\r\n"
        "@attribute load real\r\n@attribute 'clay' {'red earth', grès, 'a, b'}\r\n"
        "@attribute y numeric\r\n@DATA\r\n% 30 rows\r\n"
    )
    return (header + "\r\n".join(map(",".join, rows.to_numpy()))).encode()


FILES = {
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.tar.gz": make_tar("./data/a.csv", CSV),
    "a.tgz": make_tar("a.csv", CSV),
    "macos.zip": make_zip({"a/a.csv": CSV, "__MACOSX/a/._a.csv": "x", "a/.DS_Store": "x"}),
    "documented.zip": make_zip({"about.txt": README, "a.csv": CSV, "metadata.json": "{}"}),
    "uci.zip": make_zip({"Index": "1 a\n2 b\n3 c", "a.names": README, "a.data": CSV}),
    "text.zip": make_zip({"notes.txt": README, "a.txt": CSV}),
    "compressed member.zip": make_zip({"a.csv.gz": gzip.compress(CSV)}),
    "parquet.zip": make_zip({"a.parquet": TABLE.to_parquet()}),
    "a.jsonl": "\r\n\r\n# A comment\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "a.ndjson.gz": gzip.compress(TABLE.to_json(orient="records", lines=True).encode()),
    "lines.json": TABLE.to_json(orient="records", lines=True).encode(),
    "wrapped.json": json.dumps({"count": 30, "results": RECORDS}).encode(),
    "lists.json": json.dumps(TABLE.to_dict("list")).encode(),
    **{
        f"{orient}.json": TABLE.to_json(orient=orient, indent=1).encode()
        for orient in ("records", "columns", "split", "table")
    },
    "a.arff": make_arff(),
    "strings.dta": make_stata(TABLE, version=114),
    "labels.dta": make_stata(TABLE.astype({"clay": "category"}), version=118),
}


@pytest.fixture
def write_bytes(tmp_path):
    def write_file(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_file


def assert_equals_table(path, **options):
    actual, expected = (
        load_table(Source(data=data, target="y", **options)) for data in (path, TABLE)
    )
    pd.testing.assert_frame_equal(actual.as_frame(), expected.as_frame())
    if actual.info.standard_csv_path:
        assert pd.read_csv(actual.info.standard_csv_path).shape == TABLE.shape


@pytest.mark.parametrize("name", FILES)
def test_file_equals_dataframe(name, write_bytes):
    assert_equals_table(write_bytes(name, FILES[name]))


@pytest.mark.parametrize("second_name", ["test.csv", "test.txt"])
def test_sheet_selects_among_archived_tables(second_name, write_bytes):
    path = write_bytes("a.zip", make_zip({"d/train.csv": CSV, second_name: "x,y\n1,2\n3,4"}))
    with pytest.raises(InputError, match=f"d/train.csv, {second_name}") as error:
        load_table(Source(data=path, target="y"))
    assert error.value.parameter == "sheet"
    for sheet in ("d/train.csv", "train.csv", "train"):
        assert_equals_table(path, sheet=sheet)


OVERSIZED = b"x,y\n" + b"1,2\n" * 50_000


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", make_zip({"a.csv": OVERSIZED})),
        ("a.zip", make_zip({"a.csv.gz": gzip.compress(OVERSIZED)})),
        ("a.xlsx", make_zip({"xl/worksheets/sheet1.xml": OVERSIZED})),
        ("a.csv.bz2", bz2.compress(OVERSIZED)),
        ("a.csv.zst", pa.compress(OVERSIZED, "zstd", asbytes=True)),
        ("a.tgz", make_tar("a.csv", OVERSIZED)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_size_limit_applies_to_unpacked_bytes(name, content, write_bytes, monkeypatch):
    for module in ("reading", "workbooks"):
        monkeypatch.setattr(f"bench.io.files.{module}.MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="100,000 bytes when unpacked"):
        load_table(Source(data=write_bytes(name, content), target="y"))


ARFF_HEADER = "@relation r\n@attribute x {a,b}\n@attribute y real\n@data\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", CSV, "damaged"),
        ("a.zip", make_zip({"readme.md": README}), "no table"),
        ("a.csv.xz", FILES["a.csv.xz"][:-20], "damaged"),
        ("a.csv.zst", FILES["a.csv.zst"][:-20], "damaged"),
        ("a.jsonl", '{"x": 1, "y": 2}\n{"x": 1, y: 3}', "JSON.*line 2"),
        ("a.json", "[1, 2]", "not a table"),
        ("a.json", '{"x": [1], "y": [1, 2]}', "not a table"),
        ("a.json", "[]", "no rows"),
        ("a.arff", CSV, "@attribute"),
        ("a.arff", ARFF_HEADER, "no rows"),
        ("a.arff", ARFF_HEADER + "a,1\nc,2", "line 6 has a nominal value"),
        ("a.arff", ARFF_HEADER + "a,1\nb,5%,2", "line 6 does not have 2"),
        ("a.arff", ARFF_HEADER + "a,1\nb,two", "'y' is numeric.*two"),
        ("a.dta", CSV, "Stata"),
        ("a.dta", FILES["labels.dta"][:-400], "Stata"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_malformed_file_error_names_the_cause(name, content, message, write_bytes):
    with pytest.raises(InputError, match=message):
        load_table(Source(data=write_bytes(name, content), target="y"))


def test_nested_json_objects_become_columns(write_bytes):
    text = '{"a": {"b": 1, "c": {"d": 2.5}}, "y": 1}\n{"y": 2, "e": "x"}'
    frame = read_raw_table(write_bytes("a.jsonl", text), FileFormat(), LayoutHints()).frame
    assert list(frame) == ["a.b", "a.c.d", "y", "e"]
    assert frame.iloc[0, :3].tolist() == [1, 2.5, 1]
    assert frame.iloc[1, :2].isna().all()


def test_arff_dates_and_nominal_numbers_match_scipy(write_bytes):
    text = (
        '@relation r\n@attribute day date "dd/MM/yyyy"\n@attribute kind {1,2}\n'
        "@attribute 'net weight' numeric\n@data\n01/02/2024,2,1.125\n03/02/2024,1,?\n"
    )
    frame = read_raw_table(write_bytes("a.arff", text), FileFormat(), LayoutHints()).frame
    expected = arff.loadarff(io.StringIO(text))[0]
    np.testing.assert_array_equal(frame["day"].dt.tz_convert(None), expected["day"])
    np.testing.assert_array_equal(frame["net weight"], expected["net weight"])
    assert (frame["kind"].dtype, list(frame["kind"])) == ("category", ["2", "1"])


def test_sparse_arff_rows_default_to_zero_and_first_nominal_value(write_bytes):
    path = write_bytes("a.arff", ARFF_HEADER + "{1 2.5}\n{0 b}")
    assert read_raw_table(path, FileFormat(), LayoutHints()).frame.to_numpy().tolist() == [
        ["a", 2.5],
        ["b", 0],
    ]


def test_stata_labels_apply_to_fully_labeled_features(write_bytes):
    codes = pd.DataFrame({"sex": [1, 2] * 3, "trust": [1, 2, 3] * 2, "y": [1, 1, 2, 2, 1, 2]})
    labels = {"sex": {1: "m", 2: "f"}, "trust": {1: "none"}, "y": {1: "poor", 2: "good"}}
    table = load_table(
        Source(data=write_bytes("a.dta", make_stata(codes, value_labels=labels)), target="y")
    )
    expected = codes.assign(sex=["m", "f"] * 3)
    assert table.as_frame().to_dict("list") == expected.to_dict("list")
    # In this row `trust` is fully labeled, and must still be read as in training.
    path = write_bytes("b.dta", make_stata(codes[:1], value_labels=labels))
    hints = LayoutHints(["sex", "trust"], {"m", "f"}, has_all_columns=True)
    assert read_raw_table(path, FileFormat(), hints).frame.iloc[0, :2].tolist() == ["m", 1]


def write_workbook(path, distant_address):
    workbook = openpyxl.Workbook()
    for row in [list(TABLE), *(record.values() for record in RECORDS)]:
        workbook.active.append(list(row))
    workbook.active["XFD900000"].number_format = "0.00"  # An empty cell with a style.
    if distant_address:
        workbook.create_sheet("Other")[distant_address] = "x"
    workbook.save(path)
    return path


@pytest.mark.parametrize("address", ["Z1048576", "XFD1048576", "XFD100"])
def test_distant_cell_is_rejected_before_its_sheet_is_loaded(address, tmp_path, monkeypatch):
    path = write_workbook(tmp_path / "a.xlsx", address)
    assert_equals_table(path, sheet="Sheet")
    monkeypatch.delattr(pd, "read_excel")
    with pytest.raises(InputError, match=f"Cell {address} of sheet 'Other'"):
        load_table(Source(data=path, target="y", sheet="Other"))


def test_distant_cell_is_rejected_in_opendocument(write_bytes):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    rows = (
        f"<table:table-row/><table:table-row><table:table-cell/>{cell * 2}</table:table-row>"
        '<table:table-row table:number-rows-repeated="49997"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="25"/>{cell}'
        "</table:table-row>"
    )
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f'<table:table table:name="S">{rows}</table:table>'.replace(
            "<table:table-row/>", "<table:table-row><table:table-cell/></table:table-row>"
        ),
    }
    with pytest.raises(InputError, match="Cell Z50000 of sheet 'S'"):
        load_table(Source(data=write_bytes("a.ods", make_zip(members)), target="y"))


def test_large_workbook_without_distant_cell_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.io.files.workbooks._MAX_UNCHECKED_CELLS", 10)
    assert_equals_table(write_workbook(tmp_path / "a.xlsx", None))


def test_unknown_name_error_names_a_non_utf8_encoding(write):
    text = "온도,수축\n1,2\n2,5\n4,3"
    path = write(text, encoding="cp949")
    with pytest.raises(InputError, match=r"'수축'.*windows-1252.*`encoding`"):
        load_table(Source(data=path, target="수축"))
    assert load_table(Source(data=path, target="수축", encoding="cp949")).row_count == 3
    with pytest.raises(InputError) as error:
        load_table(Source(data=write(text), target="y"))
    assert "`encoding`" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("comment_block.txt", "3"),
        ("trailing_remark.txt", "y"),
        *((f"kiln.{suffix}", "y") for suffix in ("csv.zip", "jsonl", "arff", "dta")),
    ],
)
def test_shared_case_is_read(name, target, shared_data):
    table = load_table(Source(data=shared_data / "cases" / name, target=target))
    assert (table.features.shape, round(table.target.mean(), 3)) == ((60, 2), 42.917)
