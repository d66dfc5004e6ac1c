"""Score a tutorial's networks over many seeds, and baselines on the same split."""

from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn import metrics

from bench.config.settings import EngineName, Settings
from bench.data.encoding import to_arrays
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.estimator import TunedRegressor
from bench.execution.factory import open_executor
from bench.models.baselines import BASELINES
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.spaces import load_recipe
from bench.models.workload import Workload
from bench.search.fitting import evaluate_folds
from bench.tutorials.setups import TutorialSetup

_METRIC_FUNCTIONS = {
    "MSE": metrics.mean_squared_error,
    "RMSE": metrics.root_mean_squared_error,
    "R2": metrics.r2_score,
}


class MethodScores(NamedTuple):
    """A method's test scores, one per seed that did not diverge, and its published score."""

    name: str
    scores: list[float]
    published_score: float | None = None


def reproduce_tutorial(
    setup: TutorialSetup, *, seed_count: int, trials: int | None, engine: EngineName
) -> list[MethodScores]:
    """Score the tutorial's networks, least squares and, unless `trials` is 0, a tuned model."""
    train, test = setup.split

    def compute_score(y_pred: np.ndarray) -> float:
        return float(_METRIC_FUNCTIONS[setup.metric](setup.target[test], y_pred))

    results = []
    for recipe, published_score in setup.published_scores.items():
        predictions = _predict_with_networks(setup, recipe, seed_count, engine)
        results.append(MethodScores(recipe, [*map(compute_score, predictions)], published_score))
    for name, features in (
        ("least squares, its columns", setup.tutorial_features),
        ("least squares, all columns", setup.all_features),
    ):
        y_pred = _predict_with_least_squares(setup, features)
        results.append(MethodScores(name, [compute_score(y_pred)]))
    if trials != 0:  # This always uses the compiled engine, because Keras would take 15 minutes.
        model = TunedRegressor(trials).fit(setup.all_features.iloc[train], setup.target[train])
        y_pred = model.predict(setup.all_features.iloc[test])
        results.append(MethodScores("tuned, all columns", [compute_score(y_pred)]))
    return results


def _make_split(name: str, train: np.ndarray, test: np.ndarray) -> Split:
    return Split(
        name, 0, 0, train, test, inner_fold_labels=np.full(len(train), -1), is_time_ordered=False
    )


def _predict_with_networks(
    setup: TutorialSetup, recipe: str, seed_count: int, engine: EngineName
) -> list[np.ndarray]:
    """Train `recipe` once per seed, and return the test predictions of the successful fits."""
    train, test = setup.split
    train = train[: int(len(train) * (1 - setup.validation_split))]
    # A fit's seed is derived from its split's name.
    splits = [_make_split(str(seed), train, test) for seed in range(seed_count)]
    data = to_arrays(setup.tutorial_features)
    workload = Workload(data, setup.target, splits, Settings(engine=engine))
    learner = NetworkLearner.create_learner(load_recipe(recipe).fixed | setup.overrides)
    with open_executor(workload, 1 if engine == "keras" else joblib.cpu_count()) as pool:
        futures = [
            pool.submit(evaluate_folds, learner, split.name, (FULL_TRAINING_SET,))
            for split in splits
        ]
        results = [future.result()[0] for future in futures]
    return [result.test + workload.center["0"] for result in results if not result.failure]


def _predict_with_least_squares(setup: TutorialSetup, features: pd.DataFrame) -> np.ndarray:
    data, split = to_arrays(features), _make_split("0", *setup.split)
    workload = Workload(data, setup.target, [split], Settings())
    fitted = BASELINES["linear"].learner.fit(workload, split, FULL_TRAINING_SET)
    return fitted.predictor.predict(data, split.test)
