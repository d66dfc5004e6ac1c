"""Built-in datasets, dataset configs, compressed files and downloads."""

import functools
import gzip
import hashlib
import http.server
import json
import threading
import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from bench import InputError, Source
from bench.data.loader import load_table
from bench.io.datasets import expand_collection, load_builtin_datasets
from bench.models.baselines import BASELINES
from bench.workflows.sources import make_short_names

EXPECTED_RESULTS = {
    "auto_mpg": ((392, 7), 23.4459, 3.372),
    "boston": ((506, 13), 22.5328, 4.838),
    "house_prices": ((4345, 13), 555_721.12, 167_062),
    "portland_housing": ((47, 3), 340_412.66, 70_148),
    "car_sales": ((963, 5), 11_689.86, 3_754.8),
}


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_ols_reproduces_expected_score(name, request, run):
    data_directory = (
        request.getfixturevalue("shared_data") / "builtin"
        if load_builtin_datasets()[name].url
        else None
    )
    baselines = {name: BASELINES[name] for name in ("linear", "best_linear")}
    with patch.dict(BASELINES, baselines, clear=True):
        result = run(name, data_dir=data_directory, trials=0, tutorials=False, outer_folds=5)
    table, (shape, mean, rmse) = result.analysis.results.table, EXPECTED_RESULTS[name]
    assert table.features.shape == shape
    assert table.target.mean() == pytest.approx(mean, rel=1e-5)
    assert result.leaderboard.at["linear", "rmse"] == pytest.approx(rmse, rel=2e-4)
    assert b"Densmore" not in (result.directory / "store.sqlite").read_bytes()  # A street name.


@pytest.mark.parametrize(
    ("file", "target", "row_count", "feature_count", "mean"),
    [
        ("tables/auto-mpg.data", "1", 398, 8, 23.5146),
        ("tables/housing.data", "14", 506, 13, 22.5328),
        ("tables/concrete.csv", "strength", 1030, 8, 35.8180),
        ("tables/yacht.txt", "7", 308, 6, 10.4954),
        ("tables/winequality-red.csv", "quality", 1599, 11, 5.6360),
        ("tables/insurance.csv", "charges", 1338, 6, 13_270.42),
        ("tables/bike_day.csv", "cnt", 731, 14, 4504.35),
        ("tables/california_housing.csv", "median_house_value", 20_640, 9, 206_855.82),
        ("messy/boston_house_prices.csv", "medv", 506, 13, 22.5328),
        ("messy/Advertising.csv", "Sales", 200, 3, 14.0225),
        (
            "messy/Concrete_Data.csv",
            "Concrete compressive strength(MPa, megapascals)",
            1030,
            8,
            35.818,
        ),
        ("messy/SeoulBikeData.csv", "Rented Bike Count", 8760, 13, 704.602),
        ("messy/cost_revenue_dirty.csv", "worldwide_gross_usd", 5390, 5, 88_871_907.20),
        ("messy/Consumo_cerveja.csv", "Consumo de cerveja (litros)", 365, 6, 25_401.37),
        ("messy/Algerian_forest_fires.csv", "FWI", 243, 12, 7.0354),
    ],
)
def test_unmodified_public_file_loads(shared_data, file, target, row_count, feature_count, mean):
    table = load_table(Source(data=shared_data / file, target=target))
    assert table.features.shape == (row_count, feature_count)
    assert table.target.mean() == pytest.approx(mean, rel=1e-5)


def test_all_and_broad_collections_partition_datasets(cli):
    assert sorted(expand_collection("all")) == sorted(EXPECTED_RESULTS)
    assert len(expand_collection("broad")) == 24
    assert sorted(expand_collection("all") + expand_collection("broad")) == sorted(
        load_builtin_datasets()
    )
    datasets, _, collections = cli("list")[1].partition("Collections")
    assert [name for name in load_builtin_datasets() if name in datasets] == sorted(
        EXPECTED_RESULTS
    )
    assert all(name in collections for name in expand_collection("broad"))
    with pytest.raises(InputError, match=r"'broad'.*collection"):
        load_table(Source(dataset="broad"))


def test_broad_configs_match_published_files(shared_data):
    index = json.loads((shared_data / "suite" / "index.json").read_text())
    published = {name: entry["download"] for name, entry in index.items() if "download" in entry}
    assert published == {
        name: load_builtin_datasets()[name].model_dump(include={"file", "url", "sha256"})
        for name in expand_collection("broad")
    }


# One dataset for each kind of cleaning, since all 24 take 15 seconds.
@pytest.mark.parametrize("name", ["diamonds", "naval", "white_wine", "skillcraft", "loan_rates"])
def test_broad_config_reproduces_cleaned_table(shared_data, name):
    table = load_table(Source(dataset=name, data_dir=shared_data / "builtin"))
    cleaned = pd.read_csv(shared_data / "suite" / f"{name}.csv")
    np.testing.assert_allclose(table.target, cleaned.pop("target"))
    assert table.features.shape == cleaned.shape
    numeric = (table.features.dtypes == "float64").to_numpy()
    assert numeric.mean() > 0.6
    np.testing.assert_allclose(table.features.loc[:, numeric], cleaned.loc[:, numeric])
    assert table.groups is None


def test_config_deduplicates_on_kept_columns_and_shuffles(write):
    write("n,x,y\n" + "".join(f"{i},{i % 6 / 2},{i % 6}\n" for i in range(9)))
    config = 'file = "table.csv"\ntarget = "y"\ndrop = ["n"]\ndistinct = true\nshuffle_seed = 0'
    table = load_table(Source(dataset=str(write(config, "custom.toml"))))
    assert list(table.target) == [5, 2, 1, 3, 0, 4]
    assert list(table.features["x"]) == list(table.target / 2)
    assert any("3 duplicate rows" in note for note in table.info.notes)


CONTENT = "x,y\n" + "".join(f"{i * i % 17},{i}\n" for i in range(20))
COMPRESSED = gzip.compress(CONTENT.encode(), mtime=0)


def test_gzipped_file_loads_like_uncompressed_file(tmp_path, write):
    (tmp_path / "x.csv.gz").write_bytes(COMPRESSED)
    source = Source(data=tmp_path / "x.csv.gz", target="y")
    compressed = load_table(source)
    uncompressed = load_table(Source(data=write(CONTENT, "x.csv"), target="y"))
    assert vars(compressed.info) | {"standard_csv_path": ""} == vars(uncompressed.info) | {
        "standard_csv_path": ""
    }
    assert list(compressed.target) == list(range(20))
    assert make_short_names([source]) == ["x"]


@pytest.mark.parametrize(
    "content",
    [
        CONTENT.encode(),
        COMPRESSED[:-12],
        COMPRESSED[:10] + b"\xff" * 40,
        COMPRESSED[:-8] + bytes(8),
    ],
    ids=["not compressed", "truncated", "corrupt", "wrong checksum"],
)
def test_corrupt_gzip_file_raises_input_error(tmp_path, content):
    (tmp_path / "x.csv.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"x\.csv\.gz: .*(damaged|corrupt)"):
        load_table(Source(data=tmp_path / "x.csv.gz", target="y"))


def test_size_limit_counts_decompressed_bytes_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.io.files.reading.MAX_FILE_BYTES", 10**7)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"1" * 10**6) * 20 + b"never reached")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="10,000,000 bytes"):
            load_table(Source(data=tmp_path / "x.csv.gz", target="y"))
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**6
    finally:
        tracemalloc.stop()


@pytest.fixture
def dataset_server(tmp_path, write, monkeypatch):
    """A loopback server with one table, as functions that write its config and stop it."""
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(CONTENT, "remote.csv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def write_config(content=CONTENT):
        url = f"http://127.0.0.1:{server.server_port}/remote.csv"
        checksum = hashlib.sha256(content.encode()).hexdigest()
        text = f'file = "local.csv"\ntarget = "y"\nurl = "{url}"\nsha256 = "{checksum}"'
        return str(write(text, "custom.toml"))

    def stop_server():
        server.shutdown()
        server.server_close()

    yield write_config, stop_server
    stop_server()


def test_download_is_cached(dataset_server):
    write_config, stop_server = dataset_server
    assert load_table(Source(dataset=write_config())).row_count == 20
    stop_server()
    assert load_table(Source(dataset=write_config())).row_count == 20


def test_failed_download_error_names_file_url_and_directory(dataset_server, tmp_path):
    write_config, stop_server = dataset_server
    stop_server()
    with pytest.raises(InputError, match=r"local\.csv.*http://127.*remote\.csv.*cache.*data.dir"):
        load_table(Source(dataset=write_config()))
    (tmp_path / "local.csv").write_text(CONTENT)
    assert load_table(Source(dataset=write_config(), data_dir=tmp_path)).row_count == 20


def test_checksum_mismatch_is_rejected(dataset_server, tmp_path):
    write_config, _ = dataset_server
    with pytest.raises(InputError, match="checksum"):
        load_table(Source(dataset=write_config("other")))
    (tmp_path / "local.csv").write_text(CONTENT)
    with pytest.raises(InputError, match="SHA-256"):
        load_table(Source(dataset=write_config("other"), data_dir=tmp_path))
