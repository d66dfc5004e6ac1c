"""The built-in booster models, and checks of the parameter names that boosters do not check."""

import inspect
from importlib.util import find_spec
from typing import Any, NamedTuple

from bench.config.metrics import LOSS_EXPONENT
from bench.config.settings import Metric
from bench.config.tunable import Tunable
from bench.errors import InputError, make_unknown_name_error
from bench.models.custom.inputs import get_library_name
from bench.utils.imports import import_object


class _Booster(NamedTuple):
    class_name: str
    initial_params: dict[str, Any]
    absolute_loss_params: dict[str, Any]


_BOOSTERS = {
    "catboost": _Booster(
        "CatBoostRegressor",
        {"iterations": 800, "learning_rate": 0.05, "depth": 6, "l2_leaf_reg": 3},
        {"loss_function": "MAE"},
    ),
    "lightgbm": _Booster(
        "LGBMRegressor",
        {"n_estimators": 500, "learning_rate": 0.03, "subsample": 0.8, "subsample_freq": 1}
        | {"colsample_bytree": 0.7, "min_child_samples": 10, "verbose": -1},
        {"objective": "l1"},
    ),
    "xgboost": _Booster(
        "XGBRegressor",
        {"n_estimators": 500, "learning_rate": 0.03, "max_depth": 6, "subsample": 0.8}
        | {"colsample_bylevel": 0.7, "min_child_weight": 2, "reg_lambda": 1},
        {"objective": "reg:absoluteerror"},
    ),
}
_XGBOOST_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "num_boost_round": "n_estimators",
    "seed": "random_state",
}
# XGBoost's scikit-learn class passes these on without listing them.
_XGBOOST_NATIVE_PARAMETERS = (
    *("rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type", "updater", "top_k"),
    *("feature_selector", "huber_slope", "quantile_alpha", "expectile_alpha"),
    *("tweedie_variance_power", "refresh_leaf", "process_type", "max_cached_hist_node"),
)


def create_booster(name: str, metric: Metric) -> Tunable:
    """Return the built-in model `name` with its search space, and `metric` as its loss."""
    if name not in _BOOSTERS:
        raise make_unknown_name_error("model", name, [*_BOOSTERS, "module:name"])
    if not find_spec(name):
        raise InputError(f"It needs tunebench's `{name}` extra: install it.")
    booster = _BOOSTERS[name]
    loss_params = booster.absolute_loss_params if LOSS_EXPONENT[metric] == 1 else {}
    model_class = import_object(f"{name}:{booster.class_name}", "it from")
    return Tunable(model_class(**booster.initial_params | loss_params), name, frame=False)


def check_booster_parameters(model: Any, values_by_name: dict[str, tuple[Any, ...]]) -> None:
    """Raise `InputError` if `model` is a booster that would ignore one of these parameters."""
    library, params = get_library_name(model), model.get_params(deep=False)
    if library not in _BOOSTERS:
        return
    valid_names = [
        name
        for base in type(model).__mro__[:-1]
        for name, parameter in inspect.signature(vars(base).get("__init__", len)).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]
    if library == "lightgbm":
        valid_names += _check_lightgbm_aliases(params, values_by_name)
    elif library == "xgboost":
        valid_names += _XGBOOST_NATIVE_PARAMETERS
        for alias, name in _XGBOOST_ALIASES.items():
            if alias in values_by_name or (alias in params and name in values_by_name):
                raise InputError(f"{alias} is an alias of {name}. Use only {name}.")
    for name in values_by_name:
        if name not in valid_names:
            choices = dict.fromkeys(valid_names[1:])  # Without `self`.
            raise make_unknown_name_error(f"{type(model).__name__} parameter", name, choices)


def _check_lightgbm_aliases(
    params: dict[str, Any], values_by_name: dict[str, tuple[Any, ...]]
) -> list[str]:
    """Reject a name that another one of the same parameter may override. Return all names."""
    from lightgbm.basic import _ConfigAliases

    values = {name: (value,) for name, value in params.items() if value is not None}
    values |= values_by_name
    groups = _ConfigAliases._get_all_param_aliases()
    for main_name, aliases in groups.items():
        used_names = [name for name in dict.fromkeys([main_name, *aliases]) if name in values]
        for name in used_names:
            # LightGBM gives a parameter's main name precedence over its aliases.
            if name in values_by_name and name != main_name and len(used_names) > 1:
                other = next(used for used in used_names if used != name)
                raise InputError(f"{name} is an alias of {other}, which is set too. Use only one.")
    has_bagging = any(any(values.get(name, ())) for name in groups["bagging_freq"])
    for name in groups["bagging_fraction"]:
        if len(values_by_name.get(name, ())) > 1 and not has_bagging:
            raise InputError(f"{name} has no effect with subsample_freq=0. Set subsample_freq=1.")
    return [name for main_name, aliases in groups.items() for name in (main_name, *aliases)]
