"""Load and validate the search spaces and the recipes of networks."""

import json
from functools import cache
from typing import Any

import numpy as np
from pydantic import ValidationError

from bench.config.space import Choice, Condition, PriorKey, Space
from bench.config.space_files import SpaceSpec, read_dimensions, read_space
from bench.data.fingerprints import find_matching_table
from bench.data.table import Table
from bench.errors import InputError, format_option, make_unknown_name_error, make_validation_error
from bench.models.neural.spec import (
    DEFAULT_DEPTH,
    DEFAULT_WIDTH,
    PARENT_PARAMS,
    NetworkSpec,
    is_active,
)
from bench.utils.resources import (
    FINGERPRINTS_PATH,
    PORTFOLIO_PATH,
    RECIPES_DIRECTORY,
    SEARCH_SPACES_DIRECTORY,
)

_INTEGER_BOUNDS = {
    "depth": (0, 64),
    "width": (1, 10**6),
    "epochs": (1, 10**6),
    "batch_size": (1, 10**9),
}
_KEYS = tuple(dict.fromkeys([*PARENT_PARAMS, "width", *NetworkSpec.model_fields]))
_DEFAULTS = NetworkSpec().model_dump(include={"epochs", "batch_size", "scaler"}) | {
    "depth": DEFAULT_DEPTH,
    "width": DEFAULT_WIDTH,
}


def load_space(spec: SpaceSpec, row_count: int, table: Table | None = None) -> Space:
    """Return the space for a table of `row_count` rows.

    Its initial configurations and its prior leave out `table`, if they were learned on it.
    """
    space = read_space(spec, row_count, "space", SEARCH_SPACES_DIRECTORY, _build_space)
    excluded = "" if table is None else find_matching_table(table, _load_fingerprints())
    portfolios = _load_portfolios()
    name = spec if isinstance(spec, str) and spec in portfolios else ""
    tier = [tier for tier in portfolios[name or "default"] if tier["from_rows"] <= row_count][-1]
    order = tier["orders"].get(excluded, tier["orders"][""])
    configurations = [tier["configurations"][index] for index in order]
    initial_params = tuple(p | {"layers": [p["width"]] * p["depth"]} for p in configurations)
    key = PriorKey(space_name=name, row_count=row_count, excluded_table=excluded) if name else None
    return space.model_copy(update={"initial_params": initial_params, "prior_key": key})


def load_recipe(spec: SpaceSpec) -> Space:
    """Return a recipe, which is a space with one value for each parameter."""
    recipe = read_space(spec, 0, "recipe", RECIPES_DIRECTORY, _build_space)
    if recipe.searched:
        raise InputError(
            f"A recipe is one fixed network, but {recipe.name!r} has several values for "
            f"{', '.join(recipe.searched)}. Set one value each, or search it with "
            f"{format_option('space')}.",
            parameter="recipes",
        )
    return recipe


@cache
def _load_portfolios() -> dict[str, Any]:
    """Return the initial configurations of each built-in space that has a prior."""
    return json.loads(PORTFOLIO_PATH.read_bytes())


@cache
def _load_fingerprints() -> dict[str, np.ndarray]:
    with np.load(FINGERPRINTS_PATH) as arrays:
        return dict(arrays)


def _build_space(entries: dict[str, Any]) -> Space:
    for key in entries:
        if key not in _KEYS:
            raise make_unknown_name_error("key", str(key), _KEYS)
    if "layers" in entries and entries.keys() & {"depth", "width"}:
        raise InputError("layers replaces depth and width. Specify one or the other.")
    ordered = {key: entries[key] for key in _KEYS if key in entries}
    for key in ordered.keys() & {"layers", "restarts"}:
        values = ordered[key]
        if isinstance(values, list) and not any(isinstance(item, list) for item in values):
            ordered[key] = [values]  # A flat list is a single value, not a list of choices.
    space = read_dimensions(ordered, _validate_value)
    conditions = {key: condition for key in ordered if (condition := _infer_condition(key, space))}
    inactive_keys = {
        key for key in ordered if key not in conditions and not _is_ever_active(key, space)
    }
    return Space(
        name="",
        fixed={key: value for key, value in space.fixed.items() if key not in inactive_keys},
        searched={
            key: values for key, values in space.searched.items() if key not in inactive_keys
        },
        conditions=conditions,
        defaults=_DEFAULTS,
        fidelity="epochs",
        has_learning_curves=True,
    )


def _list_parent_values(space: Space) -> dict[str, tuple[Any, ...]]:
    """Return every value of each searched parameter in `PARENT_PARAMS`."""
    return {
        name: dimension.values
        if isinstance(dimension, Choice)
        else tuple(range(int(dimension.low), int(dimension.high) + 1))
        for name, dimension in space.searched.items()
        if name in PARENT_PARAMS
    }


def _infer_condition(key: str, space: Space) -> Condition | None:
    for parent, values in _list_parent_values(space).items():
        active_values = tuple(
            value for value in values if is_active(key, space.fixed | {parent: value})
        )
        if 0 < len(active_values) < len(values):
            return Condition(parent=parent, values=active_values)
    return None


def _is_ever_active(key: str, space: Space) -> bool:
    """Return whether `key` is active. It must have no condition, so any configuration decides."""
    return is_active(
        key, space.fixed | {name: values[0] for name, values in _list_parent_values(space).items()}
    )


def _validate_value(key: str, value: Any) -> Any:
    if key in _INTEGER_BOUNDS:
        low, high = _INTEGER_BOUNDS[key]
        if type(value) not in (int, float) or not low <= value <= high or value % 1:
            raise InputError(f"{key} must be an integer from {low} to {high:,}, not {value!r}.")
        return int(value)
    if any(isinstance(part, bool) for part in (value if isinstance(value, list) else [value])):
        raise InputError(f"{key} cannot be {value!r}: it takes no boolean.")
    try:
        spec = NetworkSpec.model_validate(
            {key: value.strip().lower() if isinstance(value, str) else value}
        )
    except ValidationError as error:
        raise make_validation_error(key, value, error.errors()[0]["msg"]) from None
    return spec.model_dump(mode="json")[key]
