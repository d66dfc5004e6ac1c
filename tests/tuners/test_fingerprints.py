"""A table is left out of the prior by its content."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench.config.source import Source
from bench.data.fingerprints import compute_fingerprint, find_matching_table
from bench.data.loader import load_table
from bench.data.table import Table, TableInfo
from bench.models.neural.spaces import load_space

INFO = TableInfo(name="", target="", columns=())


def make_table(seed, row_count=20_000, value_count=None):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 5))
    if value_count:
        values = rng.integers(value_count, size=values.shape).astype(float)
    features = pd.DataFrame(values[:, 1:]).assign(
        kind=pd.Categorical(rng.choice([*"ab"], row_count))
    )
    return Table(INFO, features, values[:, 0])


@pytest.fixture(scope="module")
def fingerprints():
    tables = {"real": make_table(0), "other": make_table(1), "grid": make_table(2, value_count=20)}
    return {name: compute_fingerprint(table) for name, table in tables.items()}


@pytest.mark.parametrize("row_count", [100, 20_000])
def test_renamed_and_reordered_sample_is_recognized(fingerprints, row_count):
    table, rows = make_table(0), np.random.default_rng(3).permutation(20_000)[:row_count]
    features = table.features.iloc[rows, :0:-1].add_prefix("renamed")  # It also lacks a column.
    copy = Table(INFO, features, table.target[rows].astype(np.float32).astype(float))
    assert find_matching_table(copy, fingerprints) == "real"


@pytest.mark.parametrize("value_count", [None, 2, 5, 20, 100])
def test_unrelated_table_is_not_recognized(fingerprints, value_count):
    for seed in range(3, 8):
        assert not find_matching_table(
            make_table(seed, 10 * 3**seed // 27, value_count), fingerprints
        )


def test_same_target_with_other_features_is_not_recognized(fingerprints):
    assert not find_matching_table(
        replace(make_table(9), target=make_table(0).target), fingerprints
    )


def test_benchmark_table_is_left_out_by_content_and_not_by_name(shared_data, tmp_path):
    frame = pd.read_csv(shared_data / "suite" / "airfoil.csv")
    frame.sample(200, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "wings.csv", index=False)
    frame.assign(target=frame["target"].to_numpy()[::-1]).to_csv(
        tmp_path / "airfoil.csv", index=False
    )
    for name, expected in {"wings.csv": "airfoil", "airfoil.csv": ""}.items():
        table = load_table(Source(data=tmp_path / name, target="target"))
        assert load_space("default", 200, table).prior_key.excluded_table == expected


def test_table_of_counts_is_recognized_and_another_draw_is_not():
    def make_counts(seed):
        values = np.random.default_rng(seed).negative_binomial(2, 0.2, (3000, 4)).astype(float)
        return Table(INFO, pd.DataFrame(values[:, 1:]), values[:, 0])

    fingerprints = {"counts": compute_fingerprint(make_counts(0))}
    assert find_matching_table(make_counts(0).take(np.arange(500)), fingerprints) == "counts"
    assert not find_matching_table(make_counts(1), fingerprints)
