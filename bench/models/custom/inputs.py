"""Decide whether a scikit-learn regressor receives the source frame or encoded features."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from bench.errors import InputError
from bench.io.limits import MAX_CATEGORIES

ValueKind = Literal["missing", "category", "other"]
"""A kind of value other than a number or a boolean. "other" is mostly text and dates."""

# A model that has one of these refers to the user's columns, by name, position or dtype.
_COLUMN_PARAMETERS = (
    *("cat_features", "text_features", "categorical_features", "categorical_feature"),
    *("monotonic_cst", "monotone_constraints", "interaction_cst", "interaction_constraints"),
)


def list_estimators(model: Any) -> list[Any]:
    """Return `model` and every estimator that it contains."""
    parts = [model, *model.get_params(deep=True).values()]
    return [part for part in parts if hasattr(part, "get_params") and not isinstance(part, type)]


def get_library_name(model: Any) -> str:
    """Return the package of the nearest class of `model` that is a booster's or scikit-learn's."""
    packages = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((p for p in packages if p in ("catboost", "lightgbm", "xgboost", "sklearn")), "")


def takes_frame(model: Any, frame: pd.DataFrame | None) -> bool:
    """Return whether `model` receives a DataFrame by default. `frame` is the source frame."""
    parts = list_estimators(model)
    if any(isinstance(part, ColumnTransformer) for part in parts):
        return True
    if frame is None:
        return False
    if any(map(_refers_to_columns, parts)):
        return True
    # Any other estimator may depend on the features' scales, and has nothing that scales them.
    needs_no_scaling = any(isinstance(p, Pipeline) for p in parts) or _accepts_kind(
        model, "missing"
    )
    return needs_no_scaling and all(_accepts_kind(model, kind) for kind in _list_value_kinds(frame))


def selects_column(model: Any, name: str) -> bool:
    """Return whether `model` names the column `name`, or refers to any column by its position."""
    references = []
    for part in list_estimators(model):
        params = part.get_params(deep=False)
        references += [params.get(key) for key in _COLUMN_PARAMETERS]
        if isinstance(part, ColumnTransformer):
            references += [columns for _, _, columns in part.transformers]
    items = [
        item
        for reference in references
        for item in (
            reference
            if isinstance(reference, Iterable) and not isinstance(reference, str)
            else [reference]
        )
    ]
    return any(isinstance(item, Integral | np.bool_ | slice) or str(item) == name for item in items)


def needs_categories(model: Any) -> bool:
    """Return whether `model` rejects text, but accepts the dtype `category`."""
    return not _list_children(model) and _is_categorical_booster(model)


def check_columns(model: Any, frame: pd.DataFrame) -> None:
    """Raise `InputError` if the first step of `model` names a column that `frame` lacks."""
    while isinstance(model, Pipeline):
        model = model.steps[0][1]
    for _, _, columns in model.transformers if isinstance(model, ColumnTransformer) else ():
        for name in [columns] if isinstance(columns, str) else columns if _is_list(columns) else ():
            if isinstance(name, str) and name not in frame:
                raise InputError(
                    f"It needs the column {name!r}. It receives only these columns: "
                    f"{list(frame)[:30]}."
                )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | pd.Index)


def _refers_to_columns(estimator: Any) -> bool:
    params = estimator.get_params(deep=False)
    values = [params.get(name) for name in _COLUMN_PARAMETERS]
    return any(
        value is not None and not (isinstance(value, str) and value in ("from_dtype", "auto"))
        for value in values
    )


def _list_value_kinds(frame: pd.DataFrame) -> set[ValueKind]:
    kinds: set[ValueKind] = set()
    for _, column in frame.items():
        if column.hasnans:
            kinds.add("missing")
        if column.dtype == "category":
            # Histogram gradient boosting has a limit of 255, and our encoding has none.
            kinds.add("category" if column.nunique() <= min(MAX_CATEGORIES, 255) else "other")
        elif column.dtype.kind not in "biuf":
            kinds.add("other")
    return kinds


def _accepts_kind(model: Any, kind: ValueKind) -> bool:
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            if hasattr(step, "transform") and _converts_kind(step, kind):
                return True
            if hasattr(step, "fit") and not _accepts_kind(step, kind):
                return False
        return True
    if children := _list_children(model):
        return all(_accepts_kind(child, kind) for child in children)
    if kind == "missing":
        is_sklearn = get_library_name(model) == "sklearn"
        return get_tags(model).input_tags.allow_nan if is_sklearn else bool(get_library_name(model))
    is_text_imputer = getattr(model, "strategy", "") in ("most_frequent", "constant")
    return is_text_imputer or (kind == "category" and _is_categorical_booster(model))


def _converts_kind(transformer: Any, kind: ValueKind) -> bool:
    """Return whether `transformer` is meant to turn values of `kind` into numbers."""
    name, is_builtin = type(transformer).__name__, type(transformer).__module__[:8] == "sklearn."
    if not is_builtin or isinstance(transformer, FunctionTransformer):
        return True
    if name == "FeatureUnion":
        return any(_converts_kind(part, kind) for part in list_estimators(transformer)[1:])
    if kind == "missing":
        return name.endswith("Imputer") or name in ("OneHotEncoder", "TargetEncoder")
    return name.endswith(("Encoder", "Vectorizer"))


def _list_children(model: Any) -> list[Any]:
    """Return the estimators that a meta-estimator fits on its own inputs."""
    params = model.get_params(deep=False)
    children = [params.get("estimator"), params.get("regressor")]
    if _is_list(params.get("estimators")):
        children += [pair[1] for pair in params["estimators"] if _is_list(pair)]
    return [child for child in children if hasattr(child, "get_params")]


def _is_categorical_booster(model: Any) -> bool:
    params = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    has_categories = params.get("categorical_features") is not None
    return get_library_name(model) == "lightgbm" or bool(
        has_categories or params.get("enable_categorical")
    )
