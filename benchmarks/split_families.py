"""Families of simulated tables whose correct split is known. The target is `y`.

Each generator draws its sizes and column names. The detection thresholds were chosen on
`DEVELOPMENT_FAMILIES`; `HELD_OUT_FAMILIES` only evaluates them.
"""

import calendar
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

SplitType: TypeAlias = Literal["groups", "order", "shuffled"]
Family: TypeAlias = tuple[SplitType, Callable[[Generator], pd.DataFrame]]


def choose_name(rng: Generator, names: str) -> str:
    return str(rng.choice(names.split(",")))


def make_labels(prefix: str, count: int | np.integer) -> list[str]:
    """Return `count` distinct labels without digits."""
    return [f"{prefix}{chr(97 + index // 26)}{chr(97 + index % 26)}" for index in range(count)]


def make_grid(levels: dict[str, Any]) -> pd.DataFrame:
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def add_target(rng: Generator, frame: pd.DataFrame, signal: Any = 0.0) -> pd.DataFrame:
    """Add three independent features, and `y`: `signal`, a linear effect of `a`, and noise."""
    a, b, c, noise = rng.normal(size=(4, len(frame)))
    return frame.assign(a=a, b=b, c=c, y=signal + 0.5 * a + 0.3 * noise)


def draw_effects(rng: Generator, labels: Any) -> np.ndarray:
    """Return one independent standard normal effect per distinct label, for each row."""
    codes = pd.factorize(np.asarray(labels))[0]
    return rng.normal(size=codes.max() + 1)[codes]


def shuffle_rows(rng: Generator, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(frac=1, random_state=rng).reset_index(drop=True)


def make_clusters(rng: Generator, name: str, labels: Any, sizes: Any = None) -> pd.DataFrame:
    sizes = rng.integers(3, 12, len(labels)) if sizes is None else sizes
    column = np.repeat(labels, sizes)
    return add_target(rng, pd.DataFrame({name: column}), draw_effects(rng, column))


def make_panel(
    rng: Generator, entities: dict[str, Any], periods: dict[str, Any], persistence: float = 1.0
) -> pd.DataFrame:
    """Each entity has its own intercept and AR(1) series, with the coefficient `persistence`."""
    frame, period_count = make_grid(entities | periods), len(make_grid(periods))
    shocks = rng.normal(size=(len(frame) // period_count, period_count))
    series = lfilter([1], [1, -persistence], shocks) + 2 * rng.normal(size=(len(shocks), 1))
    return add_target(rng, frame, series.ravel())


def make_series(rng: Generator, columns: dict[str, Any], *, is_walk: bool = False) -> pd.DataFrame:
    frame = make_grid(columns)
    walk = rng.normal(size=len(frame)).cumsum()
    return add_target(rng, frame, walk if is_walk else np.linspace(0, 3, len(frame)))


def make_independent_rows(rng: Generator) -> pd.DataFrame:
    return add_target(rng, pd.DataFrame(index=range(rng.integers(100, 600))))


def add_counter(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    return frame.reset_index(drop=True).assign(**{name: np.arange(1, len(frame) + 1)})


def draw_range(rng: Generator, start: int, min_count: int, max_count: int) -> np.ndarray:
    return start + np.arange(rng.integers(min_count, max_count + 1))


def make_numbered_subjects(rng: Generator) -> pd.DataFrame:
    names = "patient,subject#,Subject,participant_no,PatientNumber,customer_code,pid,mrn,animal"
    return make_clusters(rng, choose_name(rng, names), draw_range(rng, 101, 8, 80))


def make_named_subjects(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "player name,respondent,patient,customer_name")
    return shuffle_rows(rng, make_clusters(rng, name, make_labels("Kim ", rng.integers(8, 80))))


def make_serial_codes(rng: Generator) -> pd.DataFrame:
    numbers = draw_range(rng, 1, 25, 80)
    labels = [f"K{number:03}" for number in numbers] if rng.random() < 0.5 else numbers
    return make_clusters(rng, choose_name(rng, "code,unit,x0,who"), labels)


def make_subject_visits(rng: Generator) -> pd.DataFrame:
    frame = make_grid({"Subject": draw_range(rng, 308, 12, 40), "Days": range(10)})
    return add_target(rng, frame, draw_effects(rng, frame["Subject"]) + 0.3 * frame["Days"])


def make_annual_panel(rng: Generator) -> pd.DataFrame:
    countries = make_labels("Land ", rng.integers(5, 60))
    return make_panel(rng, {"country": countries}, {"year": draw_range(rng, 1990, 8, 30)})


def make_monthly_panel(rng: Generator) -> pd.DataFrame:
    periods = {"year": draw_range(rng, 2018, 2, 4), "month": range(1, 13)}
    return make_panel(rng, {"store": draw_range(rng, 1, 4, 30)}, periods, 0.7)


def make_wave_panel(rng: Generator) -> pd.DataFrame:
    periods = {choose_name(rng, "wave,period,round"): draw_range(rng, 1, 5, 10)}
    return shuffle_rows(rng, make_panel(rng, {"firm": draw_range(rng, 1, 40, 120)}, periods))


def make_counter_series(rng: Generator) -> pd.DataFrame:
    columns = {choose_name(rng, "day,t,step,n"): draw_range(rng, 1, 60, 400)}
    return make_series(rng, columns, is_walk=rng.random() < 0.5)


def make_count_feature(rng: Generator) -> pd.DataFrame:
    frame = make_independent_rows(rng)
    name = choose_name(rng, "patients,patient_age,num_users,child,employee,household")
    counts = rng.poisson(rng.choice([2, 8, 40]), len(frame))
    return frame.assign(**{name: counts}, y=frame["y"] + counts / counts.std())


def make_subject_kinds(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "subject,animal,customer_type")
    return make_clusters(rng, name, make_labels("Kind ", rng.integers(3, 12)), 25)


def make_locations(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "district,store,zip,store_id")
    return make_clusters(rng, name, draw_range(rng, 1, 10, 60), 8)


def make_factorial(rng: Generator) -> pd.DataFrame:
    frame = make_grid(
        {
            "temperature": 100 + 20 * draw_range(rng, 0, 3, 6),
            "catalyst": make_labels("Type ", rng.integers(2, 5)),
            "time": rng.choice([1, 10]) * draw_range(rng, 1, 4, 8),
        }
    )
    return add_target(rng, frame, frame["temperature"] * frame["time"] / frame["time"].max() / 30)


def make_cross_section(rng: Generator) -> pd.DataFrame:
    frame = make_independent_rows(rng)
    year, make = rng.integers(1995, 2020, len(frame)), rng.choice(make_labels("M", 25), len(frame))
    frame = frame.assign(year=year, make=make, km=rng.integers(0, 200, len(frame)))
    return frame.assign(y=frame["y"] + year / 5 + draw_effects(rng, make)).sort_values("year")


def make_sorted_rows(rng: Generator) -> pd.DataFrame:
    frame = make_independent_rows(rng).sort_values(choose_name(rng, "y,a"))
    return add_counter(frame, choose_name(rng, "n,obs,X,index,rank"))


def make_white_noise_panel(rng: Generator) -> pd.DataFrame:
    countries = make_labels("Land ", rng.integers(5, 60))
    return make_panel(rng, {"country": countries}, {"year": draw_range(rng, 1990, 4, 30)}, 0.0)


DEVELOPMENT_FAMILIES: dict[str, Family] = {
    "Numbered subjects": ("groups", make_numbered_subjects),
    "Named subjects, shuffled": ("groups", make_named_subjects),
    "Serial codes under a generic name": ("groups", make_serial_codes),
    "Subjects by days since enrolment": ("groups", make_subject_visits),
    "Country by year": ("order", make_annual_panel),
    "Store by year and month": ("order", make_monthly_panel),
    "Firm by wave, shuffled": ("order", make_wave_panel),
    "Counter with a trend or a walk": ("order", make_counter_series),
    "Counts and ages of people": ("shuffled", make_count_feature),
    "School subjects, species, customer types": ("shuffled", make_subject_kinds),
    "Districts, stores, zip codes": ("shuffled", make_locations),
    "Factorial with a time factor": ("shuffled", make_factorial),
    "Cross-section sorted by year": ("shuffled", make_cross_section),
    "Row index after sorting": ("shuffled", make_sorted_rows),
    "Panel of white noise": ("shuffled", make_white_noise_panel),
}


def make_sparse_identifiers(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "MRN,customer,user,Employee Number,student_no,SUBJID,member")
    labels = rng.choice(900_000, rng.integers(30, 150), replace=False) + 100_000
    return shuffle_rows(rng, make_clusters(rng, name, labels, rng.geometric(0.2, len(labels))))


def make_prefixed_identifiers(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "Participant,subj,Animal,Mouse,client.code,volunteer")
    labels = [f"{'MF'[number % 2]}-{number:02}" for number in draw_range(rng, 1, 6, 40)]
    return make_clusters(rng, name, labels)


def make_unbalanced_panel(rng: Generator) -> pd.DataFrame:
    periods = {choose_name(rng, "Year,fyear,yr,Jahr"): draw_range(rng, 1976, 7, 20)}
    frame = make_panel(rng, {"company": 7 * draw_range(rng, 1000, 20, 100)}, periods, 0.8)
    return shuffle_rows(rng, frame[rng.random(len(frame)) < 0.7])


def make_two_key_panel(rng: Generator) -> pd.DataFrame:
    entities = {"region": make_labels("R", rng.integers(3, 7)), "product": make_labels("P", 5)}
    periods = {"Year": draw_range(rng, 2015, 3, 6), "Quarter": ["Q1", "Q2", "Q3", "Q4"]}
    return make_panel(rng, entities, periods, 0.8)


def make_season_panel(rng: Generator) -> pd.DataFrame:
    seasons = [f"{year}/{year + 1}" for year in draw_range(rng, 2005, 6, 15)]
    return make_panel(rng, {"team": make_labels("FC ", 20)}, {"season": seasons}, 0.8)


def make_dated_panel(rng: Generator) -> pd.DataFrame:
    dates = pd.date_range("2021-01-03", periods=rng.integers(8, 100), freq="W")
    return make_panel(rng, {"site": make_labels("S", rng.integers(8, 30))}, {"date": dates}, 0.6)


def make_annual_series(rng: Generator) -> pd.DataFrame:
    return make_series(rng, {"Year": draw_range(rng, 1950, 25, 70)}).iloc[::-1]


def make_monthly_series(rng: Generator) -> pd.DataFrame:
    periods = {"year": draw_range(rng, 1990, 5, 20), "month": calendar.month_abbr[1:]}
    return make_series(rng, periods, is_walk=True)


def make_block_design(rng: Generator) -> pd.DataFrame:
    block = choose_name(rng, "day,week,year")
    varieties = make_labels("V", rng.integers(4, 25))
    frame = make_grid({"variety": varieties, block: draw_range(rng, 1, 4, 8)})
    signal = draw_effects(rng, frame["variety"]) + draw_effects(rng, frame[block])
    return add_target(rng, frame, signal)


def make_dose_response(rng: Generator) -> pd.DataFrame:
    name = choose_name(rng, "dose,x1,rpm,age")
    frame = make_grid({name: draw_range(rng, 1, 20, 40), "replicate": range(rng.integers(3, 7))})
    return add_target(rng, frame, np.log(frame[name]))


def make_repeated_survey(rng: Generator) -> pd.DataFrame:
    states = make_labels("S", rng.integers(5, 20))
    frame = make_grid({"year": draw_range(rng, 2000, 4, 12), "state": states})
    frame = frame.loc[frame.index.repeat(rng.integers(3, 9, len(frame)))]
    frame = frame.assign(age=rng.integers(18, 80, len(frame)), sex=rng.integers(0, 2, len(frame)))
    return add_target(rng, frame, frame["year"] / 5 + draw_effects(rng, frame["state"]))


def make_house_sales(rng: Generator) -> pd.DataFrame:
    frame = make_independent_rows(rng)
    ranges = {"year_built": (1900, 2010), "year": (2006, 2011), "month": (1, 13), "area": (40, 300)}
    frame = frame.assign(**{name: rng.integers(*ranges[name], len(frame)) for name in ranges})
    return frame.assign(y=frame["y"] + frame["year_built"] / 30 + frame["area"] / 70)


def make_rows_sorted_by_category(rng: Generator) -> pd.DataFrame:
    frame = make_clusters(rng, "brand", make_labels("B", rng.integers(3, 10)), 40)
    return add_counter(frame.sort_values(["brand", choose_name(rng, "y,a,b")]), "seq")


def make_unrelated_counter(rng: Generator) -> pd.DataFrame:
    return add_counter(make_independent_rows(rng), choose_name(rng, "day,week,t,n,time"))


def make_subject_attributes(rng: Generator) -> pd.DataFrame:
    frame = make_independent_rows(rng)
    name = choose_name(rng, "user,family,student,PID,customer_rating,n_patient,player_level")
    values = rng.integers(0, rng.choice([7, 30, 100]), len(frame))
    return frame.assign(**{name: values}, y=frame["y"] + values / values.std())


HELD_OUT_FAMILIES: dict[str, Family] = {
    "Six-digit IDs, skewed counts, shuffled": ("groups", make_sparse_identifiers),
    "IDs such as F-07": ("groups", make_prefixed_identifiers),
    "Company by year, 30% missing": ("order", make_unbalanced_panel),
    "Region and product by quarter": ("order", make_two_key_panel),
    "Team by season, as 2019/2020": ("order", make_season_panel),
    "Site by date, stationary": ("order", make_dated_panel),
    "Annual series, latest first": ("order", make_annual_series),
    "Walk by year and month name": ("order", make_monthly_series),
    "Block design with days as blocks": ("shuffled", make_block_design),
    "Replicated dose response": ("shuffled", make_dose_response),
    "Repeated survey of new people": ("shuffled", make_repeated_survey),
    "House sales with year and month": ("shuffled", make_house_sales),
    "Row index, sorted within brands": ("shuffled", make_rows_sorted_by_category),
    "Counter unrelated to the target": ("shuffled", make_unrelated_counter),
    "Uniform scores named like people": ("shuffled", make_subject_attributes),
}
