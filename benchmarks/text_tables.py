"""Simulated and real tables with text columns or coordinates."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

LabeledFrame = tuple[pd.DataFrame, np.ndarray]
Generator = Callable[[np.random.Generator, int], LabeledFrame]

LATIN, CYRILLIC = "abcdefghiklmnoprstuvz", "абвгдежзиклмнопрстуфхя"
HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 600)))


def make_words(
    rng: np.random.Generator, count: int, alphabet: str = LATIN, length: int = 6
) -> np.ndarray:
    return np.array(["".join(word) for word in rng.choice(list(alphabet), (count, length))], object)


def sample_zipf(rng: np.random.Generator, count: int, size: int | tuple[int, int]) -> np.ndarray:
    """Return indices below `count`, with the frequencies of words in natural language."""
    probabilities = 1 / (np.arange(count) + 3)
    return rng.choice(count, size, p=probabilities / probabilities.sum())


def make_sentences(
    rng: np.random.Generator, row_count: int, words: np.ndarray, max_length: int, separator: str
) -> tuple[list[str], np.ndarray]:
    """Return sentences and their standardized sentiment, to which a fifth of `words` contribute."""
    indices = sample_zipf(rng, len(words), (row_count, max_length))
    lengths = rng.integers(max_length // 4 + 1, max_length + 1, row_count)
    effects = rng.normal(size=len(words)) * (rng.random(len(words)) < 0.2)
    sentiment = (effects[indices] * (np.arange(max_length) < lengths[:, None])).sum(axis=1)
    rows = zip(indices, lengths, strict=True)
    sentences = [separator.join(words[row[:length]]) for row, length in rows]
    return sentences, (sentiment - sentiment.mean()) / sentiment.std()


def make_noise_text(rng: np.random.Generator, row_count: int) -> list[str]:
    return make_sentences(rng, row_count, make_words(rng, 3_000), 12, " ")[0]


def make_numeric_table(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return six numeric columns and a category, with a nonlinear signal of about unit variance."""
    x, kind = rng.normal(size=(row_count, 6)), rng.integers(5, size=row_count)
    signal = 0.6 * x[:, 0] + 0.6 * np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] + 0.3 * (kind - 2)
    frame = pd.DataFrame(x, columns=[f"measure_{letter}" for letter in "abcdef"])
    return frame.assign(kind=np.array(list("ABCDE"))[kind]), signal


def make_products(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return names of a brand, a model and a variant, whose effects multiply a skewed price."""
    frame, signal = make_numeric_table(rng, row_count)
    models, variants = sample_zipf(rng, 500, row_count), sample_zipf(rng, 60, row_count)
    brands = rng.integers(30, size=500)[models]
    parts = [(30, brands, 0.3), (500, models, 0.2), (60, variants, 0.12)]
    words = [make_words(rng, count)[indices] for count, indices, _ in parts]
    effect = sum(scale * rng.normal(size=count)[indices] for count, indices, scale in parts)
    frame["name"] = [" ".join(name).title() for name in zip(*words, strict=True)]
    return frame, 100 * np.exp(0.35 * signal + effect + 0.2 * rng.normal(size=row_count))


def make_reviews(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return Cyrillic sentences, whose sentiment moves a bounded rating."""
    frame, signal = make_numeric_table(rng, row_count)
    texts, sentiment = make_sentences(rng, row_count, make_words(rng, 4_000, CYRILLIC), 30, " ")
    frame["review"] = [f"{text.capitalize()}." for text in texts]
    score = 0.5 * signal + 0.6 * sentiment + 0.6 * rng.normal(size=row_count)
    return frame, np.clip(np.round(3 + score), 1, 5)


def make_tags(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return lists of genres, one of which reverses the effect of a numeric column."""
    frame, signal = make_numeric_table(rng, row_count)
    has_genre = rng.random((row_count, 25)) < 0.9 / (np.arange(25) + 3)
    genres = make_words(rng, 25)
    frame["genres"] = ["|".join(genres[row]) for row in has_genre]
    effect = has_genre @ rng.normal(0, 0.4, 25) + (has_genre[:, 0] - 0.3) * frame["measure_e"]
    return frame, signal + effect.to_numpy() + 0.6 * rng.normal(size=row_count)


def make_cities(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return a category with thousands of possible values."""
    frame, signal = make_numeric_table(rng, row_count)
    cities = sample_zipf(rng, 2_000, row_count)
    frame["city"] = make_words(rng, 2_000)[cities]
    return frame, signal + 0.7 * rng.normal(size=2_000)[cities] + 0.5 * rng.normal(size=row_count)


def make_titles(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return titles of two-character Han words, without spaces."""
    frame, signal = make_numeric_table(rng, row_count)
    frame["title"], sentiment = make_sentences(rng, row_count, make_words(rng, 800, HAN, 2), 8, "")
    return frame, signal + 0.6 * sentiment + 0.7 * rng.normal(size=row_count)


def make_trips(rng: np.random.Generator, row_count: int) -> LabeledFrame:
    """Return the start and the end of trips, whose duration grows with their length."""
    frame, signal = make_numeric_table(rng, row_count)
    points = rng.normal(0, 0.05, (row_count, 4))
    kilometers = 111 * np.hypot(points[:, 0] - points[:, 2], 0.76 * (points[:, 1] - points[:, 3]))
    names = ["pickup_latitude", "pickup_longitude", "dropoff_latitude", "dropoff_longitude"]
    frame[names] = points + np.tile([40.7, -74.0], 2)
    return frame, 5 + 2 * kilometers * np.exp(0.2 * signal + 0.2 * rng.normal(size=row_count))


SIMULATED_TEXT_TABLES: dict[str, Generator] = {
    "products": make_products,
    "reviews": make_reviews,
    "tags": make_tags,
    "cities": make_cities,
    "titles": make_titles,
}
REAL_TEXT_TABLES = ("car_listings", "lego", "ramen", "processors")


def read_real_table(directory: Path, name: str) -> LabeledFrame:
    """Read one of `REAL_TEXT_TABLES` from its CSV file in `directory`."""
    frame = pd.read_csv(directory / f"{name}.csv")
    if name == "car_listings":
        frame = frame.drop_duplicates()
        target = np.log(frame.pop("selling_price"))
    elif name == "lego":
        target = np.log(frame["price"])
        frame = frame[["set_name", "theme", "pieces", "year", "ages", "minifigures"]]
    elif name == "ramen":
        target = pd.to_numeric(frame.pop("Stars"), errors="coerce")
    else:
        target = frame["tdp"]
        frame = frame[["company", "name", "codename", "socket", "cores", "released"]]
    return frame[target.notna()], target.dropna().to_numpy(float)
