"""Turn a base configuration and the values to vary into the combinations that a sweep trains."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from bench.analysis.sweep import Design, Factor
from bench.config.settings import SpaceSpec
from bench.config.space import Params
from bench.errors import InputError, format_option
from bench.models.neural.spaces import load_recipe, load_space
from bench.models.neural.spec import NetworkSpec
from bench.workflows.sweep.options import format_value

MAX_COMBINATIONS = 1_000

# The other parameters have Keras's defaults. A larger table needs fewer passes over its rows.
_DEFAULT_BASE = {
    "depth": 2,
    "width": 64,
    "activation": "relu",
    "optimizer": "adam",
    "scaler": "standard",
    "epochs": 100,
    "batch_size": 32,
    "larger": [
        {"from_rows": 2_000, "epochs": 50, "batch_size": 128},
        {"from_rows": 20_000, "epochs": 20, "batch_size": 256},
    ],
}
_DEFAULT_VALUES: dict[str, list[Any]] = {
    "depth": [1, 2, 3, 4],
    "width": [8, 32, 64, 128],
    "activation": ["relu", "elu", "tanh", "sigmoid"],
    "optimizer": ["adam", "rmsprop", "sgd", "adagrad"],
    "scaler": ["standard", "minmax", "none"],
}
_EPOCH_FACTORS = (0.1, 0.3, 1, 3)


def make_design(vary: Sequence[str], recipe: SpaceSpec | None, row_count: int) -> Design:
    """Return the grid of `vary` or, if it varies nothing, the default parameters each in turn."""
    values_by_name = _parse_assignments(vary)
    base = (load_space(_DEFAULT_BASE, row_count) if recipe is None else load_recipe(recipe)).fixed
    base = _apply_changes(base, {name: v[0] for name, v in values_by_name.items() if len(v) == 1})
    if grid := {name: values for name, values in values_by_name.items() if len(values) > 1}:
        return _make_grid(base, grid)
    return _make_one_at_a_time(base, fixed_names=list(values_by_name))


def _make_grid(base: Params, grid: dict[str, list[Any]]) -> Design:
    if (count := math.prod(map(len, grid.values()))) > MAX_COMBINATIONS:
        raise InputError(
            f"{format_option('vary')} gives {count:,} combinations, but the limit is "
            f"{MAX_COMBINATIONS:,}. To search a large space, use the run command.",
            "vary",
        )
    changes = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    configurations = [_apply_changes(base, change) for change in changes]
    keys = [NetworkSpec.from_params(params).key for params in configurations]
    references = {
        name: value if (value := _get_value(base, name)) in values else values[0]
        for name, values in grid.items()
    }
    factors = []
    for name, values in grid.items():
        indices = [[i for i, change in enumerate(changes) if change[name] == v] for v in values]
        if len({tuple(keys[i] for i in group) for group in indices}) == 1:
            raise InputError(
                f"{name} has no effect on these networks. momentum needs optimizer=sgd, beta_2 "
                "needs optimizer=adam, and the parameters of hidden layers need a depth above 0.",
                "vary",
            )
        curve_indices = [changes.index(references | {name: value}) for value in values]
        labels = [*map(format_value, values)]
        factors.append(Factor(name, labels, values.index(references[name]), indices, curve_indices))
    return Design(
        base, configurations, _tabulate_parameters(configurations, list(grid)), factors, True
    )


def _make_one_at_a_time(base: Params, fixed_names: list[str]) -> Design:
    epochs = [math.ceil(factor * _get_value(base, "epochs")) for factor in _EPOCH_FACTORS]
    defaults = _DEFAULT_VALUES | {"epochs": epochs}
    configurations, factors = [base], []
    index_by_key = {NetworkSpec.from_params(base).key: 0}
    for name in [name for name in defaults if name not in fixed_names]:
        base_value, values = _get_value(base, name), defaults[name]
        values = [*dict.fromkeys(values), *([] if base_value in values else [base_value])]
        values = sorted(values) if type(base_value) is int else values
        indices = []
        for value in values:
            params = _apply_changes(base, {name: value})
            key = NetworkSpec.from_params(params).key
            indices.append(index_by_key.setdefault(key, len(configurations)))
            if indices[-1] == len(configurations):
                configurations.append(params)
        if any(indices):  # Without hidden layers, the width and the activation have no effect.
            labels, groups = [*map(format_value, values)], [[index] for index in indices]
            factors.append(Factor(name, labels, values.index(base_value), groups, indices))
    if not factors:
        raise InputError(f"{format_option('vary')} needs two values of some parameter.", "vary")
    return Design(
        base, configurations, _tabulate_parameters(configurations, list(defaults)), factors, False
    )


def _tabulate_parameters(
    configurations: list[Params], varied_names: list[str]
) -> dict[str, list[Any]]:
    """Return the columns of the varied parameters, followed by the other main or set ones."""
    names = [*varied_names, *_DEFAULT_VALUES, "epochs", "learning_rate", *configurations[0]]
    return {
        name: [
            format_value(value) if isinstance(value := _get_value(params, name), list) else value
            for params in configurations
        ]
        for name in names
    }


def _get_value(params: Params, name: str) -> Any:
    """Return a parameter's effective value. The width of unequal layers is their list."""
    spec = NetworkSpec.from_params(params)
    if name == "depth":
        return len(spec.layers)
    if name == "width":
        widths = list(spec.layers) or [params.get("width", 0)]
        return widths[0] if len(set(widths)) == 1 else widths
    return params.get(name, spec.model_dump(mode="json")[name])


def _apply_changes(base: Params, changes: Params) -> Params:
    """Return `base` with `changes`. A greater depth repeats the last of its `layers`."""
    params = base | changes
    if "layers" not in params:
        return params
    depth, width = params.pop("depth", None), params.pop("width", None)
    if "layers" not in changes:
        layers = params["layers"]
        depth = len(layers) if depth is None else depth
        widths = [width] if type(width) is int else layers or NetworkSpec().layers
        params["layers"] = [widths[min(index, len(widths) - 1)] for index in range(depth)]
    return params


def _parse_assignments(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """Return the distinct, validated values of each `NAME=VALUE,VALUE`."""
    entries: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        tokens = [token.strip() for token in re.findall(r"\s*\[[^\]]*\]|[^,]+", text)]
        if not any(tokens):
            raise InputError(
                f"{format_option('vary')} needs a parameter and its values, such as depth=1,2,4, "
                f"not {assignment!r}.",
                "vary",
            )
        values = entries.setdefault(name.strip().lower().replace("-", "_"), [])
        values += map(_parse_value, filter(None, tokens))
    # With these optimizers, no parameter is dropped as inactive.
    parents = {"optimizer": ["adam", "sgd"], "name": format_option("vary")}
    if "layers" in entries and entries.keys() & {"depth", "width"}:
        raise InputError("layers replaces depth and width. Vary one or the other.", "vary")
    validated = {}
    for name, values in entries.items():
        space = load_space(parents | {name: values}, 0)
        if name not in space.fixed | space.searched:
            raise InputError(f"{name} is not a parameter of a network.", "vary")
        validated[name] = list(space.get_extreme_values(name))
    return validated


def _parse_value(token: str) -> Any:
    for parse in (int, float, json.loads):
        with suppress(ValueError):
            return parse(token)
    return token
