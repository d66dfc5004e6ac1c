"""Measure the accuracy and the cost of text columns. docs/text.md has the method and the results.

python -m benchmarks.text score CONTENDER TABLE_DIRECTORY >> scores.csv
python -m benchmarks.text summarize scores.csv
python -m benchmarks.text coordinates california_housing.csv
python -m benchmarks.text time ROWS

Each contender needs only its own library. To score `release`, put that version of `bench` first on
the module path.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import text_tables

MAX_ROWS = 2_400
REAL_TABLE_SEEDS, SIMULATED_TABLE_SEEDS = (0, 1, 2), (0,)
FIRST_SEED_CONTENDERS = ("catboost", "noise")
"""These run on one seed, to save time."""


def predict_with_blend(train: pd.DataFrame, target: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    from bench import TunedRegressor

    return TunedRegressor(trials=4, blend=True, n_jobs=1).fit(train, target).predict(test)


def predict_with_noise(train: pd.DataFrame, target: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    noise = text_tables.make_noise_text(np.random.default_rng(0), len(train) + len(test))
    train, test = train.assign(noise=noise[: len(train)]), test.assign(noise=noise[len(train) :])
    return predict_with_blend(train, target, test)


def predict_with_skrub(train: pd.DataFrame, target: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    from skrub import tabular_pipeline

    np.random.seed(0)  # noqa: NPY002 (its encoders use the global generator)
    return tabular_pipeline("regressor").fit(train, target).predict(test)


def predict_with_catboost(
    train: pd.DataFrame, target: np.ndarray, test: pd.DataFrame
) -> np.ndarray:
    """Pass every string column as a category, and those with over 40 phrases also as text."""
    from catboost import CatBoostRegressor

    frame = pd.concat([train, test], ignore_index=True)
    if "released" in frame:
        frame["released"] = (pd.to_datetime(frame["released"]) - pd.Timestamp(0)).dt.days
    categorical = list(frame.select_dtypes(exclude="number"))
    frame[categorical] = frame[categorical].fillna("")
    texts = {}
    for name in categorical:  # Its tokenizer needs spaces between Han characters.
        spaced = frame[name].str.replace(f"([{text_tables.HAN}])", r"\1 ", regex=True)
        if train[name].nunique() > 40 and spaced.str.contains(r"\W").any():
            texts[f"{name} text"] = spaced
    frame = frame.assign(**texts)
    tokenizer = {"tokenizer_id": "Space", "separator_type": "BySense", "lowercasing": "True"}
    model = CatBoostRegressor(
        cat_features=categorical,
        text_features=list(texts),
        tokenizers=[tokenizer | {"token_types": ["Word", "Number"]}],
        thread_count=1,
        allow_writing_files=False,
        verbose=False,
    )
    return model.fit(frame[: len(train)], target).predict(frame[len(train) :])


CONTENDERS: dict[str, Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], np.ndarray]] = {
    "blend": predict_with_blend,
    "release": predict_with_blend,
    "noise": predict_with_noise,
    "skrub": predict_with_skrub,
    "catboost": predict_with_catboost,
}


def iter_tables(directory: Path) -> Iterator[tuple[str, int, pd.DataFrame, np.ndarray]]:
    """Yield each table's name, a seed, and a shuffled sample of its rows."""
    for name in text_tables.REAL_TEXT_TABLES:
        frame, target = text_tables.read_real_table(directory, name)
        for seed in REAL_TABLE_SEEDS:
            indices = np.random.default_rng(seed).permutation(len(target))[:MAX_ROWS]
            yield name, seed, frame.iloc[indices].reset_index(drop=True), target[indices]
    for name, generate in text_tables.SIMULATED_TEXT_TABLES.items():
        for seed in SIMULATED_TABLE_SEEDS:
            yield name, seed, *generate(np.random.default_rng(seed), MAX_ROWS)


def print_scores(contender: str, directory: str) -> None:
    """Print a CSV line with the RMSE on the last third of each table's rows."""
    for name, seed, frame, target in iter_tables(Path(directory)):
        if seed and contender in FIRST_SEED_CONTENDERS:
            continue
        count = 2 * len(target) // 3
        predicted = CONTENDERS[contender](frame[:count], target[:count], frame[count:])
        rmse = np.sqrt(np.mean((predicted - target[count:]) ** 2))
        print(f"{contender},{name},{seed},{rmse}", flush=True)


def print_summary(path: str) -> None:
    """Print ratios of RMSE, as geometric means over the seeds and then over the tables."""
    scores = pd.read_csv(path, names=["contender", "table", "seed", "rmse"])
    scores["log"] = np.log(scores["rmse"])
    logs = scores.pivot_table("log", ["table", "seed"], "contender", sort=False)
    paired = {
        f"over {name}": logs["blend"] - logs[name] for name in ("release", "skrub", "catboost")
    }
    paired["over the better peer"] = np.maximum(paired["over skrub"], paired["over catboost"])
    paired["with noise"] = logs["noise"] - logs["blend"]
    ratios = pd.DataFrame(paired).groupby("table", sort=False).mean()
    is_real = ratios.index.isin(text_tables.REAL_TEXT_TABLES)
    means = {"real": ratios[is_real].mean(), "simulated": ratios[~is_real].mean()}
    summary = pd.concat([ratios, pd.DataFrame(means | {"all": ratios.mean()}).T])
    print(np.exp(summary).round(3).to_string())


def print_coordinate_ratios(housing_path: str) -> None:
    """Print the test RMSE with coordinates, over that with column names that hide them."""
    rng = np.random.default_rng(1)
    housing = pd.read_csv(housing_path).sample(frac=1, random_state=rng)
    prices = housing.pop("median_house_value").to_numpy()
    tables = {"housing": (housing, prices), "trips": text_tables.make_trips(rng, 6_000)}
    count = 2 * MAX_ROWS // 3
    for name, (frame, target) in tables.items():
        hidden = frame.rename(columns=lambda column: column.replace("latitude", "north"))
        errors = [
            np.linalg.norm(
                predict_with_blend(x[:count], target[:count], x[count:]) - target[count:]
            )
            for x in (frame, hidden)
        ]
        print(f"{name}: {errors[0] / errors[1]:.3f}", flush=True)


def print_times(row_count: str) -> None:
    """Print the CPU time of a default run without and with a column of product names."""
    import bench

    frame, target = text_tables.make_products(np.random.default_rng(0), int(row_count))
    frame["price"] = target
    cases = {"warm-up": frame[:300], "without text": frame.drop(columns="name"), "with text": frame}
    for label, table in cases.items():
        options: dict[str, Any] = {"trials": 2} if label == "warm-up" else {}
        with tempfile.TemporaryDirectory() as directory:
            start = time.process_time()
            bench.run(table, "price", out=directory, jobs=1, export=False, **options)
            print(f"{label}: {time.process_time() - start:.1f} CPU seconds", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    commands: dict[str, Callable[..., None]] = {
        "score": print_scores,
        "summarize": print_summary,
        "coordinates": print_coordinate_ratios,
        "time": print_times,
    }
    commands[sys.argv[1]](*sys.argv[2:])
