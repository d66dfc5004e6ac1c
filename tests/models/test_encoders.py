"""Text and coordinates: detection, tokenization, the regression, storage and the report."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import haversine_distances

import bench
from bench import InputError, Source
from bench.analysis.words import compute_word_effects
from bench.config.settings import Settings
from bench.data.encoding import to_arrays
from bench.data.loader import load_table
from bench.io.tokenization import extract_terms, list_spellings
from bench.models.encoders.coordinates import DistanceEncoder, LocationEncoder
from bench.models.encoders.folds import make_cross_fitting_folds
from bench.models.encoders.ridge import PartialRidge
from bench.models.workload import Workload
from bench.report.blocks import TableBlock
from bench.report.sections import words
from benchmarks import text_tables
from tests.inference.test_onnx import assert_estimator_matches
from tests.support import MINIMAL_OPTIONS, TINY_SPACE, make_quadratic_table

ROW_COUNT = 400
WORDS = text_tables.make_words(np.random.default_rng(0), 300)


def load_frame(frame, **options):
    return load_table(Source(data=frame, target="y", **options))


def get_role(name, values, **options):
    table = load_frame(make_quadratic_table(ROW_COUNT).assign(**{name: values}), **options)
    return next(column.role for column in table.info.columns if column.name == name)


def fill_template(template):
    """Return a value per row, with two random words `a` and `b` and a unique number `n`."""
    rng = np.random.default_rng(0)
    return [
        template.format(a=rng.choice(WORDS[:60]), b=rng.choice(WORDS[60:120]), n=1000 + n)
        for n in rng.permutation(ROW_COUNT)
    ]


def fit_training_rows(frame, target, training_row_count):
    table = load_frame(frame.assign(y=target), shuffle=True)
    workload = Workload.from_table(table, [], Settings())
    return workload.fit_encoders(np.arange(training_row_count)).data, table


@pytest.mark.parametrize(
    ("name", "template", "is_text"),
    [
        ("title", "{a} {b}", True),
        ("genres", "{a}|{b}", True),
        ("comment", "The {a} is on the way, {n} times {b}.", True),
        ("x", "{a}", False),
        ("x", "INV-{a}-{n}", False),
        ("x", "Order no {n} x", False),
        ("x", "https://example.com/{a}/{b}", False),
        ("x", "{a}.{b}@example.com", False),
        ("x", "{n} {a} Street, {b}", False),
        ("x", "{a} {b}strasse {n}", False),
        ("billing_address", "{a}, {b}", False),
        ("customer_name", "{a} {b}", False),
    ],
)
def test_detects_text_but_not_identifiers(name, template, is_text):
    assert (get_role(name, fill_template(template)) == "text") == is_text


def test_options_override_detection():
    assert get_role("x", np.resize(WORDS[:150], ROW_COUNT)) == "text"
    assert get_role("x", fill_template("{a}@{b}.com"), text="x") == "text"
    assert get_role("x", np.arange(ROW_COUNT), text="x") == "text"
    assert get_role("x", fill_template("{a} {b}"), categorical="x") == "categorical"
    with pytest.raises(InputError):
        get_role("x", fill_template("{a} {b}"), text="x", categorical="x")


def test_free_text_does_not_hide_duplicate_rows():
    frame = make_quadratic_table(300).iloc[np.arange(ROW_COUNT) % 300]
    table = load_frame(frame.assign(comment=fill_template("{a} {b}")))
    assert table.info.text_names == ("comment",)
    np.testing.assert_array_equal(table.find_first_duplicates(), np.arange(ROW_COUNT) % 300)


def test_extracts_words_pairs_and_substrings():
    assert extract_terms("Drama,  ÉTÉ|Мир") == ["drama", "été", "мир", "drama été", "été мир"]
    assert extract_terms("東京") == ["東京", " 京", " 東", " 東京"]


@given(st.text("aAéÉßΣσςİıЖж", min_size=1, max_size=5))
def test_every_spelling_is_listed_for_its_word(text):
    (word,) = extract_terms(text)
    assert text.replace("A", "a") in list_spellings(word)
    assert all(extract_terms(spelling) == [word] for spelling in list_spellings(word))


def test_partial_ridge_equals_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, covariates = rng.normal(size=(60, 12)), rng.normal(size=(60, 3))
    target, sample_weight = rng.normal(size=60), rng.random(60) * (np.arange(60) > 9)
    solver = PartialRidge(np.c_[covariates, np.ones(60)], target, sample_weight)
    (weights,), _ = solver.solve([sparse.csr_array(inputs)], np.array([0.25, 9.0]))
    for scale, actual in zip([2, 1 / 3], weights.T, strict=True):
        reference = Ridge(1.0).fit(np.c_[scale * inputs, covariates], target, sample_weight)
        np.testing.assert_allclose(actual, scale * reference.coef_[:12], atol=1e-9)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 20)), min_size=1), st.booleans())
def test_cross_fitting_folds_respect_groups_and_order(rows, is_ordered):
    groups, order = np.array(rows).T
    folds = make_cross_fitting_folds(groups, order if is_ordered else None)
    assert np.max(sum(held_out for _, held_out in folds)) <= 1
    for training, held_out in folds:
        assert set(groups[training]).isdisjoint(groups[held_out])
        assert not is_ordered or order[training].max() < order[held_out].min()


@pytest.mark.parametrize("name", text_tables.SIMULATED_TEXT_TABLES)
def test_encodes_informative_text_and_ignores_noise(name):
    rng = np.random.default_rng(0)
    frame, target = text_tables.SIMULATED_TEXT_TABLES[name](rng, 1_600)
    frame["noise"] = text_tables.make_noise_text(rng, 1_600)
    data, table = fit_training_rows(frame, target, 1_400)
    (encoder,) = data.encoders
    assert data.schema.texts == (frame.columns[-2], "noise")
    assert encoder.column_index == 0
    # Prediction tokenizes the strings, whereas training multiplies the vectorizer's matrix.
    new_rows = to_arrays(table.features[1_400:], data.schema)
    expected = encoder.transform(data, np.arange(1_400, 1_600))
    np.testing.assert_allclose(encoder.transform(new_rows, np.arange(200)), expected, atol=1e-12)


def test_estimator_learns_from_a_lone_text_column():
    frame = pd.DataFrame({"title": fill_template("{a} {b}")})
    target = np.array([ord(title[0]) for title in frame["title"]], float)
    model = bench.TunedRegressor(2, space=TINY_SPACE, folds=2, blend=True)
    assert model.fit(frame[:300], target[:300]).score(frame[300:], target[300:]) > 0.7


def test_noise_text_changes_no_prediction():
    frame = make_quadratic_table()
    target, noise = frame.pop("y"), text_tables.make_noise_text(np.random.default_rng(0), 120)
    model = bench.TunedRegressor(2, space=TINY_SPACE, folds=2, blend=True)
    noisy = frame.assign(noise=[*noise[:-2], *noise[:2]])
    actual = model.fit(noisy, target).predict(noisy)
    assert not model.left_out_
    np.testing.assert_array_equal(actual, model.fit(frame, target).predict(frame))


def test_text_without_words_gets_no_encoder():
    frame = make_quadratic_table().assign(x=np.resize(["!", "()", "...", None], 120))
    workload = Workload.from_table(load_frame(frame, text="x"), [], Settings())
    assert workload.data.schema.texts == ("x",)
    assert workload.fit_encoders(np.arange(100)).data.encoders == ()


def test_distance_equals_the_great_circle_distance():
    frame, target = text_tables.make_trips(np.random.default_rng(0), 100)
    data, _ = fit_training_rows(frame, target, 100)
    (encoder,) = (encoder for encoder in data.encoders if isinstance(encoder, DistanceEncoder))
    points = np.radians(frame.iloc[:, -4:].to_numpy())
    expected = 6_371 * haversine_distances(points[:, :2], points[:, 2:]).diagonal()
    np.testing.assert_allclose(encoder.transform(data, np.arange(100))[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("names", "scale", "is_pair"),
    [
        (("Latitude", "Longitude"), 1, True),
        (("store_lat", "store_lng"), 1, True),
        (("lat", "lon"), 1_000, False),
        (("latency", "long_calls"), 1, False),
    ],
)
def test_pairs_coordinates_by_name_and_range(names, scale, is_pair):
    frame = make_quadratic_table().rename(columns=dict(zip("ab", names, strict=True)))
    columns = load_frame(frame * scale).info.columns
    assert columns[0].longitude == (names[1] if is_pair else "")


@pytest.mark.parametrize("has_keras", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_exported_models_match_predict_for_coordinates(has_keras, tmp_path):
    frame, target = text_tables.make_trips(np.random.default_rng(0), ROW_COUNT)
    frame = frame.iloc[:, -4:].copy()
    target += 30 * np.sin(50 * frame.iloc[:, 0]) * np.sin(50 * frame.iloc[:, 1])
    model = bench.TunedRegressor(2, space=TINY_SPACE, folds=2).fit(frame, target)
    encoders = model.model_.list_components()[0][1].features.encoders
    assert {type(encoder) for encoder in encoders} == {DistanceEncoder, LocationEncoder}
    frame.iloc[:3, 0] = [np.nan, -33.9, 1e6]
    inputs = {name: frame[name].to_numpy() for name in frame}
    assert_estimator_matches(model, frame, inputs, target)
    if has_keras:
        from bench.export.keras_model import keras

        model.to_keras().save(tmp_path / "model.keras")
        actual = keras.models.load_model(tmp_path / "model.keras")(inputs)
        np.testing.assert_allclose(np.ravel(actual), model.predict(frame), atol=1e-3)


def test_stored_run_predicts_explains_and_reports_text_and_coordinates(run, tmp_path):
    rng = np.random.default_rng(0)
    latitude, longitude = rng.uniform(40, 41, (2, ROW_COUNT))
    frame = pd.DataFrame({"lat": latitude, "lon": longitude, "title": fill_template("{a} {b}")})
    is_deluxe = rng.random(ROW_COUNT) < 0.3
    frame["title"] += np.where(is_deluxe, ", <b>Deluxe", "")
    frame["y"] = 5 * is_deluxe + 2 * np.sin(9 * latitude) * np.sin(9 * longitude)
    frame.loc[:5, ["lat", "title"]] = None
    result = run(frame, "y", out=tmp_path, **MINIMAL_OPTIONS)
    rows = pd.DataFrame({"lat": [40.5, 40.5, None], "lon": 40.5})
    rows["title"] = ["unseen <B>DELUXE", "unseen", None]

    predicted = bench.open_run(tmp_path).predict(rows, "best_linear", explain=True)
    pd.testing.assert_frame_equal(predicted, result.predict(rows, "best_linear", explain=True))
    assert predicted["prediction"][0] - predicted["prediction"][1] == pytest.approx(5, abs=1)
    assert predicted.filter(like="_title").iloc[0, 0] > 2
    results = result.analysis.results
    model = results.models["best_linear"]
    assert len(model.list_components()[0][1].features.encoders) == 2
    top_word = compute_word_effects(results, model)["title"][0]
    assert (top_word.word, top_word.effect) == ("<b>deluxe", pytest.approx(5, abs=1))
    (table,) = (b for b in words.build_blocks(result.analysis) if isinstance(b, TableBlock))
    assert table.rows[0][0] == "<b>deluxe"
