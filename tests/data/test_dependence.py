"""Groups and time orders, both detected and set by options."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from bench import InputError, Source
from bench.config.settings import Settings
from bench.config.space import Space
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.io.columns.times import TimeCells
from bench.storage.identity import compute_identity
from bench.workflows.command import format_command_line
from bench.workflows.options import RunOptions
from tests.dependent_tables import (
    DRIFTING_TABLES,
    INDEPENDENT_TABLES,
    make_dated_visits,
    make_dates,
    make_random_walk,
    make_repeated_visits,
)
from tests.support import make_quadratic_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def load_frame(frame, **options):
    return load_table(
        Source(data=frame.drop(columns="who", errors="ignore"), target="y", **options)
    )


def make_outer_splits(table):
    return Splitter(table, Settings()).make_outer_splits()


@pytest.mark.parametrize(
    "make_frame",
    [
        make_repeated_visits,
        make_dated_visits,
        lambda rng: make_repeated_visits(rng, 200, 1 + (rng.random(200) < 0.3)),
        lambda rng: make_repeated_visits(rng).assign(dose=rng.random(400)),
    ],
)
def test_groups_are_detected_from_repeated_features(make_frame, rng):
    frame = make_frame(rng).sample(frac=1, random_state=0)
    table = load_frame(frame)
    assert list(table.groups) == list(frame["who"].factorize()[0])
    assert (table.info.group_by, table.order) == ("subject", None)  # Stored in run identities.
    assert load_frame(frame, shuffle=True).groups is None


@pytest.mark.parametrize(
    ("name", "format_id", "options"), [("patient_id", int, {}), ("p", "P{}".format, {"drop": "p"})]
)
def test_groups_are_detected_from_dropped_id(name, format_id, options):
    groups = np.arange(120) // 4
    table = load_frame(
        make_quadratic_table().assign(**{name: [*map(format_id, groups)]}), **options
    )
    assert list(table.groups) == list(groups)
    assert table.info.group_by == name


def test_coarsest_nested_id_with_enough_groups_is_used():
    row_indices = np.arange(120)
    frame = make_quadratic_table().assign(
        order_id=row_indices // 2, customer_id=row_indices // 4, shop_id=row_indices // 20
    )
    assert list(load_frame(frame).groups) == list(row_indices // 4)


def test_row_with_missing_id_is_separate_group():
    frame = make_quadratic_table().assign(user_id=[*(np.arange(100) // 4), *[np.nan] * 20])
    assert load_frame(frame).groups.max() + 1 == 25 + 20


@pytest.mark.parametrize(("group_count", "is_grouped"), [(3, False), (5, True)])
def test_id_with_few_groups_still_gives_all_folds(group_count, is_grouped):
    table = load_frame(make_quadratic_table().assign(patient_id=np.arange(120) % group_count))
    assert (table.groups is not None) == is_grouped
    assert len(make_outer_splits(table)) == 5


@pytest.mark.parametrize("name", DRIFTING_TABLES)
def test_drift_is_detected(name, rng):
    frame = DRIFTING_TABLES[name](rng)
    table = load_frame(frame)
    assert list(table.order) == list(frame["date"].rank() - 1)
    assert (table.info.order_by, table.groups) == ("date", None)


def test_rows_without_a_date_are_not_tested(rng):
    frame = make_random_walk(rng)
    frame.loc[:9, "date"] = pd.NaT
    assert min(split.test.min() for split in make_outer_splits(load_frame(frame))) >= 10


@pytest.mark.parametrize("name", INDEPENDENT_TABLES)
def test_independent_rows_get_no_structure(name, rng):
    table = load_frame(INDEPENDENT_TABLES[name](rng))
    assert (table.groups, table.order, table.info.detected) == (None, None, False)


@pytest.mark.parametrize(
    "name", ["auto_mpg", "boston", "house_prices", "portland_housing", "car_sales"]
)
def test_builtin_dataset_gets_shuffled_folds(name, request):
    is_bundled = name in ("auto_mpg", "boston")
    data_directory = None if is_bundled else request.getfixturevalue("shared_data") / "builtin"
    assert not load_table(Source(dataset=name, data_dir=data_directory)).info.detected


def test_inspect_reports_detected_order(cli, tmp_path, rng):
    make_random_walk(rng).to_csv(tmp_path / "t.csv", index=False)
    command = ("inspect", "--data", "t.csv", "--target", "y")
    assert re.search("forward in time.*'date'.*--shuffle", cli(*command)[1])
    folds = json.loads(cli(*command, "--json")[1])["folds"]
    assert folds == {"group_by": None, "order_by": "date", "detected": True}
    assert "forward in time" not in cli(*command, "--shuffle")[1]
    status, _, errors = cli(*command, "--shuffle", "--order-by", "date")
    assert (status, "--shuffle" in errors, "--order-by" in errors) == (2, True, True)


def test_explicit_structure_is_kept_and_advice_is_added(rng):
    table = load_frame(make_dated_visits(rng), order_by="seen")
    assert table.groups is None
    assert "`group_by`" in table.info.notes[-1]
    table = load_frame(make_random_walk(rng).assign(g=np.arange(400) % 40), group_by="g")
    assert table.order is None
    assert "`order_by`" in table.info.notes[-1]


def test_command_line_includes_split_options():
    def format_command(**options):
        source = Source(dataset="auto_mpg", **options)
        return format_command_line("run", [source], RunOptions())

    assert format_command(shuffle=True).endswith("--dataset auto_mpg --shuffle")
    assert format_command(order_by=("model_year", "weight")).endswith(
        "model_year --order-by weight"
    )


def test_time_of_day_formats_are_parsed():
    hours = {"14:06": 14.1, "18.00.36": 18.01, "2:30 PM": 14.5, "12:30 a.m.": 0.5, "12pm": 12}
    hours |= dict.fromkeys(["14:60", "13:00 PM", "noon", ""], np.nan)
    seconds = TimeCells(pd.Series(list(hours), dtype="str")).to_seconds()
    np.testing.assert_allclose(seconds / 3600, list(hours.values()))


@pytest.mark.parametrize("time_format", ["%H", "%H:%M", "%H.%M.%S", "%I:%M %p"])
@pytest.mark.parametrize("order_by", ["date,time", ("date", "time")])
def test_order_by_date_and_time_columns(time_format, order_by, rng):
    hours = np.append(rng.permutation(100), 100 + rng.permutation(20))
    timestamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h")
    frame = make_quadratic_table().assign(
        date=timestamps.normalize(), time=timestamps.strftime(time_format)
    )
    table = load_frame(frame[:100], order_by=order_by, test=frame[100:])
    assert list(table.order) == list(hours)
    assert table.info.order_by == "date and time"


def test_invalid_time_error_names_cell():
    frame = make_quadratic_table().assign(
        date=make_dates(np.arange(120)), time=["9:30"] * 119 + ["late"]
    )
    with pytest.raises(InputError, match="Row 119, column 'time': 'late'"):
        load_frame(frame, order_by="date,time")


def test_holdout_rows_get_their_groups_and_times():
    row_indices = np.arange(120)
    frame = make_quadratic_table().assign(
        g=row_indices // 4, t=row_indices
    )  # As a row number, t is dropped.
    table = load_frame(frame[:100], group_by="g", order_by="t", test=frame[100:])
    assert (list(table.groups), list(table.order)) == (list(row_indices // 4), list(row_indices))
    assert [list(split.test) for split in make_outer_splits(table)] == [list(row_indices[100:])]


def test_holdout_violating_explicit_structure_is_rejected():
    frame = make_quadratic_table().assign(g=np.arange(120) // 4, t=np.arange(120) // 4 * 1.5)
    train, test = frame[:98], frame[98:].astype({"g": float})
    for options, pattern in [
        ({"group_by": "g", "test": test}, r"1 group of 'g'.*: '24'\."),
        ({"order_by": "t", "test": test}, r"by t, .*2 test rows: rows 0, 1\."),
        ({"group_by": "g", "test": test.drop(columns="g")}, "`group_by` column 'g'"),
    ]:
        with pytest.raises(InputError, match=pattern) as raised:
            load_frame(train, **options)
        assert raised.value.parameter == "test"


@pytest.mark.parametrize(
    ("option", "value"), [("group_by", "nowhere"), ("weight", "a,b"), ("order_by", "kind")]
)
def test_invalid_column_option_sets_error_parameter(option, value):
    with pytest.raises(InputError, match=repr(value)) as raised:
        load_frame(make_quadratic_table().assign(kind=["u", "v"] * 60), **{option: value})
    assert raised.value.parameter == option


def test_holdout_groups_are_excluded_from_training(rng):
    frame = make_repeated_visits(rng).sample(frac=1, random_state=0)
    groups = frame["who"].to_numpy()
    splits = make_outer_splits(load_frame(frame[:300], test=frame[300:]))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(300, 400))
    for split in splits:
        assert split.train.max() < 300
        assert not set(groups[split.train]) & set(groups[split.test])


def test_interleaved_holdout_is_predicted_from_earlier_rows(rng):
    frame = make_random_walk(rng)
    dates = frame["date"].to_numpy()
    splits = make_outer_splits(load_frame(frame[:300], test=frame[300:]))
    assert len(splits) == 5
    for split in splits:
        assert split.train.max() < 300 <= split.test.min()
        assert dates[split.train].max() < dates[split.test].min()


def test_holdout_respecting_detected_structure_is_one_fold(rng):
    sorted_frame = make_random_walk(rng).sort_values("date")
    for frame in (make_repeated_visits(rng), sorted_frame, sorted_frame[::-1]):
        table = load_frame(frame[:320], test=frame[320:])
        (split,) = make_outer_splits(table)
        assert (table.info.detected, len(split.train), len(split.test)) == (True, 320, 80)
        assert not table.has_dependent_test_rows()
        assert "single split" not in table.info.notes[-1]


def test_line_numbers_are_recorded_and_excluded_from_identity(write):
    content = "x,y\n1.5,2\n2.5,\n3.5,7\n0.5,1\n"
    test = write("x,y\n4.5,3\n", "test.csv")
    untitled, titled = (
        load_table(Source(data=write(title + content), target="y", test=test))
        for title in ("", "Title\n")
    )
    assert (list(untitled.line_numbers), list(titled.line_numbers)) == ([2, 4, 5, 2], [3, 5, 6, 2])
    assert (untitled.info.index_name, load_frame(make_quadratic_table()).info.index_name) == (
        "line",
        "row",
    )
    plan = Settings(), [], Space(name=""), []
    assert compute_identity(untitled, *plan) == compute_identity(titled, *plan)
