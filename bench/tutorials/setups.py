"""The preprocessing, the split and the networks of each tutorial, as published."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from bench.config.source import Source
from bench.config.space import Params
from bench.data.loader import load_table
from bench.io.datasets import fetch_dataset_file, load_builtin_datasets


@dataclass(frozen=True, kw_only=True)
class TutorialSetup:
    """One experiment of a tutorial."""

    title: str
    note: str
    metric: Literal["MSE", "RMSE", "R2"]
    published_scores: dict[str, float | None]
    """The published test score, or None if there is none, by the name of the network's recipe."""
    tutorial_features: pd.DataFrame
    """The numeric inputs of the tutorial's networks, before the recipe's scaler is applied."""
    all_features: pd.DataFrame
    """The same rows with every usable column, typed as in `Table.features`."""
    target: np.ndarray
    split: list[np.ndarray]
    """The indices of the training rows and of the test rows."""
    validation_split: float = 0.0
    """The fraction at the end of the training rows that Keras withholds from training."""
    overrides: Params = field(default_factory=dict)
    """The recipe parameters to override, where the tutorial scales its data manually."""


def _split_rows(row_count: int, test_size: float = 0.2, random_state: int = 42) -> list[np.ndarray]:
    return train_test_split(np.arange(row_count), test_size=test_size, random_state=random_state)


def _load_boston_setups(data_dir: Path | None) -> list[TutorialSetup]:
    table = load_table(Source(dataset="boston", data_dir=data_dir))
    split = _split_rows(table.row_count, random_state=1)
    merged = table.features[["DIS", "RAD", "INDUS"]]
    component = PCA(1).fit(merged.iloc[split[0]]).transform(merged)[:, 0]
    setup = TutorialSetup(
        title="Boston: Linear Regression with Keras on Tensorflow",
        note="DIS, RAD and INDUS are merged into one principal component. The tutorial fits it "
        "before the split; here it is fitted on the training rows only. A very high error comes "
        "from a seed for which every unit of a narrow layer became inactive.",
        metric="MSE",
        published_scores={"boston-15": 22.57, "boston-15-7-3": 13.07},
        tutorial_features=table.features.drop(columns=merged.columns).assign(component=component),
        all_features=table.features,
        target=table.target,
        split=split,
        validation_split=0.2,
    )
    return [setup]


def _load_auto_mpg_setups(data_dir: Path | None) -> list[TutorialSetup]:
    table = load_table(Source(dataset="auto_mpg", data_dir=data_dir))
    tutorial_features = pd.get_dummies(table.features, dtype=float)
    introduction = TutorialSetup(
        title="Auto MPG: Introduction to Deep Learning with Keras, part 4",
        note='The published "MAE 11.109" is the MSE: the metrics were unpacked in the wrong order. '
        "The seed of its split is unknown, so this is a different split of the same size.",
        metric="MSE",
        published_scores={"mpg-64-128": 11.109},
        tutorial_features=tutorial_features,
        all_features=table.features,
        target=table.target,
        split=_split_rows(table.row_count),
        validation_split=0.2,
    )
    scaling_comparison = TutorialSetup(
        title="Auto MPG, scaled against unscaled: Getting Familiar with Keras",
        note="The tutorial reports a higher error with scaling, because it neither scales the test "
        "rows nor inverts the target's scaling. Here both are done.",
        metric="RMSE",
        published_scores={"mpg-64-64": None, "mpg-64-64-unscaled": None},
        tutorial_features=tutorial_features,
        all_features=table.features,
        target=table.target,
        split=_split_rows(table.row_count, test_size=0.25),
    )
    return [introduction, scaling_comparison]


def _load_house_prices_setups(data_dir: Path | None) -> list[TutorialSetup]:
    sales = pd.read_csv(fetch_dataset_file(load_builtin_datasets()["house_prices"], data_dir))
    z_scores = (sales["price"] - sales["price"].mean()) / sales["price"].std(ddof=0)
    city = sales["city"].mask(sales["city"].map(sales["city"].value_counts()) < 50, "Rare")
    renovation_year = sales["yr_renovated"]
    sales = sales.assign(
        age=2021 - sales["yr_built"],
        renovated=renovation_year > 0,
        renovated_in_10_years=renovation_year >= 2021 - 10,
        renovated_in_30_years=renovation_year >= 2021 - 30,
        city=city,
    )[(z_scores.abs() <= 3) & (sales["price"] != 0)].reset_index(drop=True)
    numeric_columns = ["sqft_living", "sqft_lot", "sqft_above", "sqft_basement", "age"]
    categorical_columns = ["bedrooms", "bathrooms", "floors", "view", "condition"]
    columns = numeric_columns + categorical_columns
    flags = ["waterfront", "renovated", "renovated_in_10_years", "renovated_in_30_years"]
    locations = sales[["city", "statezip"]].astype("category")
    setup = TutorialSetup(
        title="House prices: Regression Modelling with TensorFlow Made Easy",
        note=f"{len(sales):,} rows remain after removing prices that are 0 or more than 3 "
        "standard deviations from the mean. "
        "The tutorial's column transformer silently drops the city, the waterfront and its three "
        "renovation flags; 'all columns' has those and the zip code.",
        metric="RMSE",
        published_scores={"house-256-256-128": 191_000},
        tutorial_features=pd.get_dummies(sales[columns], columns=categorical_columns).astype(float),
        all_features=sales[columns + flags].astype(float).join(locations),
        target=sales["price"].to_numpy(float),
        split=_split_rows(len(sales)),
    )
    return [setup]


def _load_portland_housing_setups(data_dir: Path | None) -> list[TutorialSetup]:
    table = load_table(Source(dataset="portland_housing", data_dir=data_dir))
    setup = TutorialSetup(
        title="Portland: Zero to Deep Learning, a linear model in Keras",
        note="Area is divided by 1,000, age by 10 and price by 100,000. The optimizer, the "
        "learning rate and the split's seed are unknown. A score on ten test rows is very noisy.",
        metric="R2",
        published_scores={"portland-linear": 0.64},
        tutorial_features=table.features / pd.Series({"sqft": 1000, "bdrms": 1, "age": 10}),
        all_features=table.features,
        target=table.target / 100_000,
        split=_split_rows(table.row_count),
        overrides={"scaler": "none", "target_scaler": "none"},
    )
    return [setup]


def _load_car_sales_setups(data_dir: Path | None) -> list[TutorialSetup]:
    table = load_table(Source(dataset="car_sales", data_dir=data_dir))
    setup = TutorialSetup(
        title="Car sales: Getting Familiar with Keras",
        note="The tutorial publishes plots only.",
        metric="RMSE",
        published_scores={"cars-32-32": None, "cars-64-64": None},
        tutorial_features=table.features.astype(float),
        all_features=table.features,
        target=table.target,
        split=_split_rows(table.row_count, test_size=0.25),
    )
    return [setup]


TUTORIALS: dict[str, Callable[[Path | None], list[TutorialSetup]]] = {
    "auto_mpg": _load_auto_mpg_setups,
    "boston": _load_boston_setups,
    "house_prices": _load_house_prices_setups,
    "portland_housing": _load_portland_housing_setups,
    "car_sales": _load_car_sales_setups,
}
