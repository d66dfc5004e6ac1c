"""Seeded tables whose rows are, or only seem to be, dependent. The target is `y`."""

from itertools import product

import numpy as np
import pandas as pd

START = pd.Timestamp("2015-01-01")


def make_dates(days):
    return START + pd.to_timedelta(days, "D")


def add_noise_target(frame, rng):
    return frame.assign(y=rng.normal(size=len(frame)))


def make_repeated_visits(rng, person_count=50, visit_count=8):
    """Return repeated visits. `who` is the true group; no feature predicts a new person's `y`."""
    persons = pd.DataFrame(
        {
            "who": np.arange(person_count),
            "age": rng.integers(20, 80, person_count),
            "height": rng.normal(170, 9, person_count).round(),
            "weight": rng.normal(75, 12, person_count).round(1),
            "y": rng.normal(120, 15, person_count),
        }
    )
    frame = persons.loc[persons.index.repeat(visit_count)].reset_index(drop=True)
    return frame.assign(y=frame["y"] + rng.normal(0, 4, len(frame)))


def make_dated_visits(rng, person_count=50):
    frame = make_repeated_visits(rng, person_count, rng.integers(2, 9, person_count))
    visit = frame.groupby("who").cumcount()
    first_day = rng.integers(0, 1500, person_count)[frame["who"]]
    return frame.assign(visit=visit, seen=make_dates(first_day + 14 * visit))


def make_replicated_design(points, rng, replicate_count=6):
    return add_noise_target(
        pd.DataFrame(np.repeat(points, replicate_count, axis=0)).add_prefix("x"), rng
    )


def make_factorial(rng):
    return make_replicated_design([*product(range(12), range(3), range(2))], rng)


def make_fractional_factorial(rng):
    base = product((-1, 1), repeat=4)
    return make_replicated_design(
        [(a, b, c, d, a * b, a * c, b * d, a * b * c) for a, b, c, d in base], rng
    )


def make_doses(rng):
    dose = np.arange(1.0, 16)
    return make_replicated_design(np.column_stack([dose * 2.5, np.log(dose), 1 / dose]), rng)


def make_nested_categories(rng):
    model = rng.integers(0, 40, 400)
    categories = {"model": model, "make": model // 5, "body": model % 3}
    return add_noise_target(pd.DataFrame(categories).astype("category"), rng)


def make_rounded_measurements(rng):
    """Return independent rows that often tie, because their measurements are correlated."""
    size = rng.normal(size=(3000, 1))
    measurements = (100 + 8 * size + 1.5 * rng.normal(size=(3000, 3))).round()
    return add_noise_target(pd.DataFrame(measurements).add_prefix("x"), rng)


def make_houses_in_towns(rng):
    towns = pd.DataFrame(rng.normal(size=(30, 3))).add_prefix("town").iloc[rng.integers(0, 30, 400)]
    return add_noise_target(towns.assign(**{name: rng.normal(size=400) for name in "abc"}), rng)


def make_sweeps(rng):
    """Return thirty settings of a machine, each run at the same frequencies."""
    settings = pd.DataFrame(rng.random((30, 2))).add_prefix("x").assign(gear=np.arange(30) % 3)
    return add_noise_target(settings.merge(pd.Series(2.0 ** np.arange(8), name="hz"), "cross"), rng)


def make_series(rng, signal, noise=1.0, step=1):
    """Return `signal` plus noise as a dated series, in shuffled row order."""
    row_count = len(signal)
    frame = pd.DataFrame(
        {"date": make_dates(step * np.arange(row_count)), "x": rng.normal(size=row_count)}
    )
    frame["y"] = signal + noise * rng.normal(size=row_count)
    return frame.sample(frac=1, random_state=rng).reset_index(drop=True)


def make_random_walk(rng, day_count=400):
    return make_series(rng, rng.normal(size=day_count).cumsum(), noise=0.1)


def make_trend(rng):
    return make_series(rng, np.linspace(0, 3, 300))


def make_sinusoid(day_count, period):
    return 5 * np.sin(2 * np.pi * np.arange(day_count) / period + 1)


def make_birth_dates(rng):
    return make_trend(rng).rename(columns={"date": "dateOfBirth"})


def make_age_at_sale(rng):
    return make_trend(rng).assign(sold=make_dates(rng.integers(2000, 3000, 300)))


DRIFTING_TABLES = {
    "a random walk": make_random_walk,
    "a short walk": lambda rng: make_random_walk(rng, 60),
    "a trend": make_trend,
    "a trend under seasons": lambda rng: make_series(
        rng, make_sinusoid(1100, 365) + np.linspace(0, 3, 1100)
    ),
    "a trend under a strong feature": lambda rng: make_trend(rng).eval("y = y + 30 * x"),
    "a trend with a typo": lambda rng: make_trend(rng).eval("y = y + 1e6 * (index == 5)"),
}
INDEPENDENT_TABLES = {
    "a factorial": make_factorial,
    "a fractional factorial": make_fractional_factorial,
    "doses with their logarithms": make_doses,
    "nested categories": make_nested_categories,
    "rounded measures": make_rounded_measurements,
    "sweeps": make_sweeps,
    "houses in towns": make_houses_in_towns,
    "people seen once": lambda rng: make_repeated_visits(rng, 2000, 1).drop(columns="who"),
    "dated noise": lambda rng: make_series(rng, np.zeros(60)),
    "dated skewed noise": lambda rng: make_series(rng, rng.pareto(1.5, 200), noise=0),
    "seasons": lambda rng: make_series(rng, make_sinusoid(1100, 365.25)),
    "weeks": lambda rng: make_series(rng, 5.0 * (np.arange(200) % 7 > 4)),
    "a cycle of 29 days": lambda rng: make_series(rng, make_sinusoid(400, 29)),
    "birth dates": make_birth_dates,
    "a date years before the sale": make_age_at_sale,
}
