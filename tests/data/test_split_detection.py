"""Group identifiers, panels and time counters, and the columns that only resemble them."""

import numpy as np
import pandas as pd
import pytest

from bench import Source, TunedRegressor
from bench.config.settings import Settings
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.search.setup import Setup
from benchmarks.split_detection import measure_accuracy
from benchmarks.split_families import (
    DEVELOPMENT_FAMILIES,
    HELD_OUT_FAMILIES,
    add_counter,
    make_clusters,
    make_independent_rows,
    make_labels,
    make_panel,
    make_series,
    shuffle_rows,
)
from tests.support import TINY_SPACE

FAMILIES = DEVELOPMENT_FAMILIES | HELD_OUT_FAMILIES
COUNTRIES = {"country": make_labels("Land ", 12)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def load_frame(frame, **options):
    return load_table(Source(data=frame, target="y", **options))


def rank_rows(frame, columns):
    return list(frame.groupby(columns).ngroup())


@pytest.mark.parametrize("name", FAMILIES)
def test_family_gets_expected_split(name):
    assert measure_accuracy(FAMILIES[name], table_count=2) == 1


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        *((name, range(101, 113)) for name in ("subject#", "PatientNumber", "pid", "animal")),
        ("participant_no", range(6)),
        ("respondent_id", range(12)),
        ("customer_code", [f"C-{number}" for number in range(12)]),
        ("player name", make_labels("Kim ", 12)),
        ("x0", range(1, 41)),
    ],
)
def test_group_id_is_dropped_and_groups_rows(name, labels, rng):
    frame = make_clusters(rng, name, labels)
    table = load_frame(frame)
    assert list(table.groups) == list(frame[name].factorize()[0])
    assert (table.info.group_by, list(table.features)) == (name, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        *((name, range(1, 41)) for name in ("patients", "patient_age", "district", "store_id")),
        ("yearID", range(1980, 2020)),
        ("subject_name", make_labels("Physics ", 8)),
        ("customer", make_labels("Retail ", 6)),
        ("patient", np.arange(40) / 7),
        ("x0", range(98_001, 98_041)),
    ],
)
def test_feature_resembling_group_id_is_kept(name, labels, rng):
    table = load_frame(make_clusters(rng, name, labels))
    assert name in table.features
    assert not table.info.detected


def test_options_override_group_detection(rng):
    frame = make_clusters(rng, "patient", range(30))
    table = load_frame(frame, categorical=("patient",))
    assert "patient" in table.features
    assert table.groups is None
    topics = make_clusters(rng, "subject", make_labels("Physics ", 8))
    assert load_frame(topics, drop="subject").groups is None


@pytest.mark.parametrize("labels", [range(30), make_labels("Kim ", 30)])
def test_estimator_groups_by_id_and_keeps_it(labels, rng, monkeypatch):
    tables = []

    def record_table(table, *args, **kwargs):
        tables.append(table)
        return Setup(table, *args, **kwargs)

    monkeypatch.setattr("bench.estimator.Setup", record_table)
    features = make_clusters(rng, "patient", labels, sizes=3)
    target = features.pop("y")
    with pytest.warns(UserWarning, match="'patient'"):
        model = TunedRegressor(1, space=TINY_SPACE).fit(features, target)
    assert list(tables[0].groups) == list(np.arange(90) // 3)
    assert model.left_out_ == {}
    assert np.isfinite(model.predict(features)).all()


@pytest.mark.parametrize(
    "periods",
    [
        {"year": range(1952, 2008, 5)},
        {"season": [f"{year}/{year + 1}" for year in range(2001, 2013)]},
        {"year": [2020, 2021], "quarter": ["Q1", "Q2", "Q3", "Q4"]},
        {"year": [2020, 2021], "week": range(1, 54)},
        {"wave": range(1, 13)},
    ],
)
def test_panel_is_ordered_by_period(periods, rng):
    frame = shuffle_rows(rng, make_panel(rng, COUNTRIES, periods))
    table = load_frame(frame)
    assert list(table.order) == rank_rows(frame, list(periods))
    assert (table.info.order_by, table.groups) == (" and ".join(periods), None)
    assert list(table.features) == list(frame.drop(columns="y"))


def test_panel_is_detected_despite_strong_feature_and_missing_periods(rng):
    frame = make_panel(rng, COUNTRIES, {"year": np.arange(2000.0, 2020)}).eval("y = y + 50 * b")
    frame.loc[:2, "year"] = np.nan
    table = load_frame(frame)
    assert table.info.order_by == "year"
    assert min(split.test.min() for split in Splitter(table, Settings()).make_outer_splits()) > 2


def test_serial_entity_of_panel_is_kept(rng):
    table = load_frame(make_panel(rng, {"unit": range(1, 41)}, {"wave": range(10)}))
    assert (table.info.order_by, table.groups) == ("wave", None)
    assert "unit" in table.features


def test_later_test_file_of_panel_is_one_fold(rng):
    frame = make_panel(rng, COUNTRIES, {"year": range(2000, 2020)})
    table = load_frame(frame.query("year < 2018"), test=frame.query("year >= 2018"))
    (split,) = Splitter(table, Settings()).make_outer_splits()
    assert (table.info.order_by, len(split.test)) == ("year", 24)


@pytest.mark.parametrize("name", ["day", "n"])
def test_predictive_counter_is_feature_and_order(name, rng):
    frame = make_series(rng, {name: range(1, 101)})
    table = load_frame(frame)
    assert (table.info.order_by, list(table.order)) == (name, list(range(100)))
    assert name in table.features
    assert name in load_frame(frame, order_by=name).features


def test_cumulative_target_is_ordered_by_day(rng):
    frame = make_series(rng, {"day": range(100)}).assign(y=rng.poisson(5, 100).cumsum())
    assert load_frame(frame).info.order_by == "day"


@pytest.mark.parametrize("sort_keys", [["y"], ["a"], ["half", "y"]])
def test_row_number_of_sorted_file_is_dropped(sort_keys, rng):
    frame = make_independent_rows(rng).eval("y = y + a**2")
    frame = frame.assign(half=frame.index % 2).sort_values(sort_keys).drop(columns="half")
    table = load_frame(add_counter(frame, "n"))
    assert "n" not in table.features
    assert table.order is None


def test_rank_is_never_time_axis(rng):
    assert "rank" not in load_frame(make_series(rng, {"rank": range(1, 101)})).features


@pytest.mark.parametrize(
    ("path", "target", "group_by", "order_by"),
    [
        ("cases/patient_number.csv", "y", "patient", None),
        ("cases/panel.csv", "y", None, "year"),
        ("cases/day_counter.csv", "y", None, "day"),
        ("tables/store_sales.csv", "Weekly_Sales", None, "Date"),
        ("text/car_listings.csv", "selling_price", None, None),
    ],
)
def test_shared_table_gets_expected_split(shared_data, path, target, group_by, order_by):
    info = load_table(Source(data=shared_data / path, target=target)).info
    assert (info.group_by, info.order_by) == (group_by, order_by)


@pytest.mark.parametrize(
    ("name", "column", "parse_dates"),
    [
        ("compact_dates", "date", lambda numbers: pd.to_datetime(numbers.astype(str))),
        ("unix_time", "timestamp", lambda numbers: pd.to_datetime(numbers, unit="s")),
    ],
)
def test_random_walk_is_ordered_by_parsed_date(shared_data, name, column, parse_dates):
    frame = pd.read_csv(shared_data / "cases" / f"{name}.csv")
    table = load_frame(frame.assign(**{column: parse_dates(frame[column])}))
    assert (table.info.order_by, list(table.order)) == (column, list(range(300)))
