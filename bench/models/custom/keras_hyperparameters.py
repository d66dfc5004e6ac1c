"""Answer a KerasTuner model's calls to `hp`, and convert its declarations to dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.config.distributions import QUANTILE_COUNT
from bench.config.space import Choice, Range
from bench.models.neural.keras_engine import keras  # noqa: F401  (Imports it without logs.)

import keras_tuner as kt  # isort: skip

Dimension = Choice | Range
"""Here a `Choice` may have one value, and a `Range` equal bounds."""
Keys = dict[tuple[str, str], tuple[str, Dimension]]
"""By name and scope, the key in the space and the first dimension declared there.

KerasTuner lets one name have another range in another conditional scope."""
ValueChooser = Callable[[str, Dimension, Any], Any]
"""Returns a value for a key, its declared dimension and its default."""


class RecordingHyperParameters(kt.HyperParameters):
    """Takes its values from `choose_value`, and records the active hyperparameters."""

    def __init__(self, choose_value: ValueChooser, keys: Keys) -> None:
        super().__init__()
        self._choose_value, self._keys = choose_value, keys
        self.dimensions: dict[str, Dimension] = {}
        self.chosen_values: dict[str, Any] = {}
        self.scope_values: list[tuple[str, Any]] = []
        """Each parent's name with a value that opens one of its conditional scopes."""

    def conditional_scope(self, parent_name: str, parent_values: Any) -> Any:
        values = parent_values if isinstance(parent_values, list | tuple) else [parent_values]
        self.scope_values += [(self._get_name(parent_name), value) for value in values]
        return super().conditional_scope(parent_name, parent_values)

    def _register(self, hyperparameter: Any, overwrite: bool = False) -> Any:
        if self._conditions_are_active(hyperparameter.conditions):
            dimension = _convert_hyperparameter(hyperparameter)
            key = self._get_key(hyperparameter, dimension)
            value = self._choose_value(key, dimension, hyperparameter.default)
            self.dimensions[key] = dimension
            self.values[hyperparameter.name] = self.chosen_values[key] = value
        return super()._register(hyperparameter, overwrite)

    def _get_key(self, hyperparameter: Any, dimension: Dimension) -> str:
        name = hyperparameter.name
        conditions = [condition.get_config() for condition in hyperparameter.conditions]
        scope = f"{type(hyperparameter).__name__} {conditions}"
        if (name, scope) not in self._keys:
            siblings = dict(entry for (other, _), entry in self._keys.items() if other == name)
            new_key = f"{name} ({len(siblings) + 1})" if siblings else name
            key = next((key for key, other in siblings.items() if other == dimension), new_key)
            self._keys[name, scope] = key, dimension
        return self._keys[name, scope][0]


def find_nearest_value(dimension: Dimension, value: Any) -> Any:
    """Return `value`, or its nearest substitute if other hyperparameters narrowed `dimension`."""
    if isinstance(dimension, Range):
        return dimension.clip(value)
    if value in dimension.values:
        return value
    if all(isinstance(number, int | float) for number in (value, *dimension.values)):
        return min(dimension.values, key=lambda candidate: abs(candidate - value))
    return dimension.values[sum(str(value).encode()) % len(dimension.values)]


def merge_dimensions(first: Dimension, second: Dimension) -> Dimension:
    """Return the smallest dimension that contains both."""
    if isinstance(first, Choice) and isinstance(second, Choice):
        return Choice(values=tuple(dict.fromkeys(first.values + second.values)))
    values = [
        value
        for dimension in (first, second)
        for value in (
            dimension.values if isinstance(dimension, Choice) else (dimension.low, dimension.high)
        )
    ]
    template = first if isinstance(first, Range) else second
    return template.model_copy(update={"low": min(values), "high": max(values)})


def _convert_hyperparameter(declared: Any) -> Dimension:
    kind = type(declared).__name__
    if kind not in ("Int", "Float"):
        return Choice(values=tuple(np.array(value).item() for value in declared.values))
    is_integer, low, high = kind == "Int", declared.min_value, declared.max_value
    if declared.step is not None and not (is_integer and declared.step == 1):
        values = declared.values
    elif declared.sampling == "reverse_log" and low < high:
        values = low + high - np.geomspace(high, low, QUANTILE_COUNT)
        values = values.round() if is_integer else [low, *values[1:-1], high]
    else:
        return Range(low=low, high=high, log=declared.sampling == "log", integer=is_integer)
    return Choice(values=tuple(dict.fromkeys(map(int if is_integer else float, values))))
