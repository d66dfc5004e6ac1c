"""Train a scikit-learn regressor."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bench.config.space import Params
from bench.models.custom.inputs import list_estimators, needs_categories
from bench.models.estimators import TrainingData

ObjectsByLabel = dict[str, dict[str, Any]]
"""By parameter and label, the values that are not JSON, such as estimators and functions."""

# The value of each first name, if the user has set neither it nor one of its aliases.
_DEFAULT_PARAMS = {
    ("n_jobs",): 1,
    ("thread_count",): 1,
    ("allow_writing_files",): False,
    ("verbose", "silent", "logging_level"): 0,
}


def train(model: Any, objects: ObjectsByLabel, data: TrainingData) -> Any:
    """Return a fitted clone of `model`."""
    model = set_parameters(clone_estimator(model), data.params, objects)
    defaults = _DEFAULT_PARAMS | {("random_state", "random_seed"): data.seed}
    for estimator in list_estimators(model):
        params = estimator.get_params(deep=False)
        valid_names = {*params, *inspect.signature(type(estimator)).parameters}
        for names, value in defaults.items():
            if names[0] in valid_names and all(params.get(name) is None for name in names):
                estimator.set_params(**{names[0]: value})
        is_final_pipeline = type(estimator) is Pipeline and hasattr(estimator, "predict")
        if is_final_pipeline and data.weights is not None:
            estimator.__class__ = _WeightedPipeline
    fit_params = {} if data.weights is None else {_get_weight_keyword(model): data.weights}
    if isinstance(data.inputs, pd.DataFrame) and needs_categories(model):
        model = _CategoryAdapter(model, _list_text_categories(data.inputs))
    model.fit(data.inputs, data.target, **fit_params)
    return model


def clone_estimator(model: Any) -> Any:
    try:
        return clone(model)
    except RuntimeError:  # CatBoost copies a list parameter, which fails `clone`'s identity check.
        return copy.deepcopy(model)


def set_parameters(model: Any, params: Params, objects: ObjectsByLabel | None = None) -> Any:
    """Set `params` on `model`, with a copy of its object in place of each label."""
    values = {
        name: (objects or {}).get(name, {}).get(value, value) if isinstance(value, str) else value
        for name, value in params.items()
    }
    model.set_params(**copy.deepcopy(values))
    return model


class _WeightedPipeline(Pipeline):
    """Passes `sample_weight` to its last step, so that any meta-estimator can weight it."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            name, last_step = self.steps[-1]
            params[f"{name}__{_get_weight_keyword(last_step)}"] = sample_weight
        return super().fit(X, y, **params)


def _get_weight_keyword(model: Any) -> str:
    if isinstance(model, Pipeline) and not isinstance(model, _WeightedPipeline):
        name, last_step = model.steps[-1]
        return f"{name}__{_get_weight_keyword(last_step)}"
    return "sample_weight"


@dataclass(frozen=True)
class _CategoryAdapter:
    """Converts text columns to categories, for a booster that would reject them."""

    model: Any
    categories: dict[Any, pd.Index]

    def fit(self, frame: pd.DataFrame, target: Any, **fit_params: Any) -> None:
        self.model.fit(self._convert_categories(frame), target, **fit_params)

    def predict(self, frame: pd.DataFrame) -> Any:
        return self.model.predict(self._convert_categories(frame))

    def _convert_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for label, categories in self.categories.items():
            codes = categories.get_indexer(frame[label])
            frame[label] = pd.Categorical.from_codes(codes, categories)
        return frame


def _list_text_categories(frame: pd.DataFrame) -> dict[Any, pd.Index]:
    text_columns = frame.select_dtypes(["object", "string"])
    return {label: pd.Categorical(column).categories for label, column in text_columns.items()}
