"""Numbers with prefixes and suffixes: conversions, companion columns, targets and sentinels."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import constants

from bench import InputError, Source, TunedRegressor
from bench.config.flags import format_flag
from bench.data.loader import load_table, parse_features
from bench.errors import use_option_formatter

ROW_COUNT = 60
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT).round(3)
NUMBERS = np.arange(ROW_COUNT) * 37 % 101 + 20


def load_feature(cells, name="x", **options):
    frame = pd.DataFrame({name: np.resize(cells, ROW_COUNT), "z": NOISE[::-1], "y": NOISE})
    return load_table(Source(data=frame, target="y", shuffle=True, **options))


def load_target(cells, **options):
    frame = pd.DataFrame({"x": NOISE, "y": np.resize(cells, ROW_COUNT)})
    return load_table(Source(data=frame, target="y", **options))


def format_cells(template, *first_cells):
    return [*first_cells, *map(template.format, NUMBERS[len(first_cells) :])]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["€681k", "€2.2m", "€0"], [681e3, 2.2e6, 0]),
        (["595K", "888K"], [595e3, 888e3]),
        (["36 Lac", "2.77 Cr", "₹1.5 L"], [36e5, 2.77e7, 1.5e5]),
        (["$1.5 billion", "USD 20 million", "-$3bn"], [1.5e9, 2e7, -3e9]),
        (["4,2 Mio. €", "735 Tsd. €", "12,- €"], [4.2e6, 735e3, 12]),
        (["1.9 km", "456 m", "2 km"], [1.9, 0.456, 2]),
        (["70 kg", "80 Kgs", "154 lb"], [70, 80, 154 * constants.pound]),
        (["180 cm", "170 cm", "5'11\""], [180, 170, 71 * constants.inch * 100]),
        (["90 km/h", "80 km/h", "50 mph"], [90, 80, 50 * constants.mph / constants.kmh]),
        (["2 mW", "3 mW", "1 MW"], [2, 3, 1e9]),
        (["3m", "6m", "1y"], [3, 6, 12]),
        (["2 years 3 months", "4 years"], [2.25, 4]),
        (["30m", "2h", "1d"], [1800, 7200, 86_400]),
        (["49:49", "40:17"], [2989, 2417]),
        (["3:45", "4:10", "7:02"], [225, 250, 422]),
        (["1:02.5", "59.8"], [62.5, 59.8]),
        (["about 53 min", "about 5 min"], [53, 5]),
        (["4.1/5", "3.9 /5"], [4.1, 3.9]),
        (["4.5 ± 0.3", "6 ± 0.1"], [4.5, 6]),
        (["6½", "4"], [6.5, 4]),
        (["431 K", "570 K"], [431, 570]),
        (["5 m", "7 m"], [5, 7]),
    ],
    ids=str,
)
def test_unambiguous_affixes_are_converted_in_features_and_targets(cells, expected):
    expected = np.resize(expected, ROW_COUNT)
    features = load_feature(cells).features
    assert list(features) == ["x", "z"]
    np.testing.assert_allclose(features["x"], expected, rtol=1e-12)
    np.testing.assert_allclose(load_target(cells).target, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("template", "cell", "value", "label"),
    [
        ("{}", ">20", 20, ">#"),
        ("{} years", "10+ years", 10, "#+"),
        ("{} kmpl", "17.3 km/kg", 17.3, "# km/kg"),
        ("${}", "€5k", 5000, "€#"),
        ("{} kg", "$5", 5, "$#"),
        ("{}", "2100 - 2850", 2475, "#-#"),
        ("{}", "2.0 Turbo", 2, "# Turbo"),
        ("{}GB SSD", "1TB HDD", 1000, "# GB HDD"),
        ("{}A", "12K", 12, "# K"),
        ("{}", "Ground", np.nan, "Ground"),
    ],
)
def test_unconvertible_affixes_are_kept_in_companion_column(template, cell, value, label):
    table = load_feature(format_cells(template, *[cell] * 5))
    companion = table.info.columns[1]
    assert (companion.source, companion.role) == ("x", "categorical")
    np.testing.assert_array_equal(table.features["x"], [*[value] * 5, *NUMBERS[5:]])
    assert list(table.features[companion.name]) == [label] * 5 + ["#"] * (ROW_COUNT - 5)


def test_companion_is_dropped_with_its_source_and_has_unique_name():
    assert list(load_feature(format_cells("{}", "7B"), "order_id").features) == ["z"]
    frame = pd.DataFrame({"x": format_cells("{}", ">9"), "x (affix)": NOISE, "y": NOISE[::-1]})
    table = load_table(Source(data=frame, target="y"))
    assert [column.source for column in table.info.columns] == ["", "x", ""]
    np.testing.assert_array_equal(table.features["x (affix)"], NOISE)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", [f"Store {number % 25}" for number in NUMBERS], "categorical"),
        ("x", format_cells("P{:03}"), "dropped"),
        ("x", format_cells("555-{:03}-0199"), "dropped"),
        ("x", ["18-25", "26-35", "55+"], "categorical"),
        ("x", ["02134", "94110", "10001"], "categorical"),
        ("ZipCode", [2134, 94110, 10001], "categorical"),
        ("income_by_zip", [21340, 94110, 10001], "numeric"),
        ("x", ["00012", "00450", "01200"], "numeric"),
        ("x", format_cells("Week {}"), "numeric"),
        ("workspace_time", ["11:54", "7:38"], "time"),
        ("avgPace", ["11:54", "7:38"], "numeric"),
    ],
)
def test_codes_are_distinguished_from_quantities(name, cells, role):
    assert load_feature(cells, name).info.columns[0].role == role


def test_column_name_disambiguates_hours_and_kelvins():
    assert load_feature(["2:30", "1:15"], "flight_duration").features.iloc[0, 0] == 9000
    assert load_feature(["2700K", "6500K"], "color_temp").features.iloc[0, 0] == 2700


def test_target_rows_with_status_flags_are_kept():
    table = load_target(format_cells("{}", "812 p", "640 e", "77*", "90[1]"))
    np.testing.assert_array_equal(table.target, [812, 640, 77, 90, *NUMBERS[4:]])


@pytest.mark.parametrize(
    ("template", "cell", "value"),
    [
        ("{}", "<0.05", 0.05),
        ("{}", "10-20", 15),
        ("{} kmpl", "17 km/kg", 17),
        ("£{}", "50p", 50),
        ("${}", "€5", 5),
        ("{}%", "0.12", 0.12),
    ],
)
def test_options_suggested_for_uncertain_target_resolve_the_error(template, cell, value):
    cells = format_cells(template, cell, cell)
    with use_option_formatter(format_flag), pytest.raises(InputError, match="--numeric y") as error:
        load_target(cells)
    assert list(load_target(cells, numeric=("y",)).target) == [value, value, *NUMBERS[2:]]
    (label,) = shlex.split(re.search("--missing ('[^']*'|[^ ]+)", str(error.value))[1])
    assert list(load_target(cells, missing=(label,)).target) == list(NUMBERS[2:])


def test_suggested_label_with_leading_dash_is_accepted_by_the_cli(cli, write):
    frame = pd.DataFrame({"x": NOISE, "y": format_cells("{}", "-1.2.3")})
    arguments = ["inspect", "--data", write(frame.to_csv(index=False)), "--target", "y"]
    status, _, stderr = cli(*arguments)
    assert status == 2
    assert cli(*arguments, *re.search(r"--missing \S+", stderr)[0].split())[0] == 0


def test_target_sentinel_requires_confirmation_by_a_feature():
    target = np.where(np.arange(ROW_COUNT) % 10, NUMBERS, -9999)
    with use_option_formatter(format_flag), pytest.raises(InputError) as error:
        load_target(target)
    assert error.value.parameter == "missing"
    assert error.match("--missing -9999.*--missing none")
    with pytest.raises(InputError, match=r"missing='-9999'.*missing='none'"):
        TunedRegressor().fit(NOISE[:, None], target)
    assert load_target(target, missing=("-9999",)).row_count == 54
    assert load_target(target, missing=("none",)).row_count == 60
    confirming_frame = pd.DataFrame({"x": target[::-1], "y": target})
    assert load_table(Source(data=confirming_frame, target="y")).row_count == 54


def test_price_of_999_is_not_a_sentinel_even_in_two_columns():
    prices = np.resize([49, 99, 149, 199, 999], ROW_COUNT)
    table = load_table(Source(data=pd.DataFrame({"x": prices[::-1], "y": prices}), target="y"))
    np.testing.assert_array_equal(table.features["x"], prices[::-1])


def test_sentinel_is_recorded_only_for_columns_that_contain_it():
    age = np.where(np.arange(ROW_COUNT) % 6, NUMBERS, -999)
    table = load_table(
        Source(data=pd.DataFrame({"age": age, "t": NUMBERS, "y": NOISE}), target="y")
    )
    assert [column.sentinels for column in table.info.columns] == [("-999",), ()]


@pytest.mark.parametrize("seed", range(4))
def test_no_target_row_with_a_number_is_dropped_by_inference(seed):
    rng = np.random.default_rng(seed)
    prefixes = ["", "", "", "", "$", "€", "<", "~", "-", "about ", "A"]
    suffixes = [
        "",
        "",
        "",
        "k",
        "m",
        " Cr",
        " p",
        " kg",
        " g",
        "%",
        "+",
        "*",
        "-900",
        ":30",
        ".1.2",
    ]
    loaded_count = 0
    for _ in range(10):
        numbers = rng.integers(1, 300, ROW_COUNT)
        numbers[rng.random(ROW_COUNT) < 0.15] = rng.choice([999, -50, -1, 99, 0, 9999, -200])
        templates = [f"{rng.choice(prefixes)}{{}}{rng.choice(suffixes)}" for _ in range(2)]
        cells = [rng.choice(templates, p=[0.8, 0.2]).format(abs(number)) for number in numbers]
        for target in (cells, numbers):
            try:
                row_count = load_target(target).row_count
            except InputError as error:
                assert re.search("numeric=|missing=", str(error))
                continue
            assert row_count == ROW_COUNT, templates
            loaded_count += 1
        if 9999 not in numbers:
            frame, weights = pd.DataFrame({"x": NOISE}), np.ones(ROW_COUNT)
            assert parse_features(frame, numbers, weights, Source())[1].all()
    assert loaded_count >= 8
