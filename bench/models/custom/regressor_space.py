"""Parse the search space of a scikit-learn regressor."""

import inspect
import json
import re
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any

from bench.config.distributions import convert_distribution
from bench.config.space import Choice, Space
from bench.config.space_files import SpaceSpec, read_dimensions, read_space
from bench.errors import InputError
from bench.models.custom.boosters import check_booster_parameters
from bench.models.custom.regressors import ObjectsByLabel, clone_estimator, set_parameters
from bench.utils.conversion import to_builtin
from bench.utils.resources import MODEL_SPACES_DIRECTORY

_FIDELITY_NAMES = ("epochs", "n_estimators", "iterations", "max_iter")


def read_regressor_space(
    model: Any, spec: SpaceSpec, row_count: int
) -> tuple[Space, ObjectsByLabel]:
    """Return the space, and the values that appear in it as labels because they are not JSON."""
    encoder = _ValueEncoder()
    if isinstance(spec, Mapping):
        spec = {key: encoder.encode_entry(key, entry) for key, entry in spec.items()}
    build = partial(_build_space, model, encoder.objects)
    space = read_space(spec, row_count, "space", MODEL_SPACES_DIRECTORY, build)
    current = {name: _convert_numpy_values(value) for name, value in model.get_params().items()}
    initial_params = {  # The tuner `portfolio` starts from the model's own settings.
        name: to_builtin(current[name])
        for name, dimension in space.searched.items()
        if name in current
        and (
            type(current[name]) in (int, float)
            or (isinstance(dimension, Choice) and _is_json(current[name]))
        )
    }
    update = {"initial_params": (initial_params,), "tuple_literals": encoder.tuple_literals}
    return space.model_copy(update=update), encoder.objects


class _ValueEncoder:
    """Converts a space's values to JSON, and records how to convert them back."""

    def __init__(self) -> None:
        self.objects: ObjectsByLabel = {}
        self.tuple_literals: dict[str, tuple[str, ...]] = {}

    def encode_entry(self, key: str, entry: Any) -> Any:
        entry = convert_distribution(key, entry)
        if isinstance(entry, list | tuple) and key != "larger":
            return [self._encode_value(key, value) for value in entry]
        is_object = hasattr(entry, "get_params") or callable(entry)
        return self._encode_value(key, entry) if is_object else entry

    def _encode_value(self, key: str, value: Any) -> Any:
        value = _convert_numpy_values(value)
        if _is_json(value):
            if value == to_builtin(value):
                return value
            with suppress(ValueError):  # Infinity has no literal.
                literal_eval(repr(value))
                self.tuple_literals[key] = (*self.tuple_literals.get(key, ()), repr(value))
                return value
        objects = self.objects.setdefault(key, {})
        text = getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))
        label = " ".join(text.split())
        label += f" ({len(objects) + 1})" if label in objects else ""
        objects[label] = value
        return label


def _convert_numpy_values(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_convert_numpy_values, value))
    return value.tolist() if getattr(value, "ndim", None) == 0 else value


def _is_json(value: Any) -> bool:
    """Return whether JSON preserves `value`, apart from turning its tuples into lists."""
    try:
        return value != value or json.loads(json.dumps(value)) == to_builtin(value)
    except (TypeError, ValueError):
        return False


def _build_space(model: Any, objects: ObjectsByLabel, entries: dict[str, Any]) -> Space:
    # A step that the space replaces must be in place before its own parameters are checked.
    first_steps = {
        key: next(iter(objects[key].values()))
        for key in entries
        if key in objects and any(other.startswith(f"{key}__") for other in entries)
    }
    model = set_parameters(clone_estimator(model), first_steps)
    entries = {key: _cast_real_range(model, key, entry) for key, entry in entries.items()}
    space = read_dimensions(entries, partial(_validate_value, model, objects))
    values_by_owner: dict[str, dict[str, tuple[Any, ...]]] = {}
    for key in entries:
        path, _, name = key.rpartition("__")
        values_by_owner.setdefault(path, {})[name] = space.get_extreme_values(key)
    for path, values_by_name in values_by_owner.items():
        if hasattr(owner := _get_owner(model, path), "get_params"):
            check_booster_parameters(owner, values_by_name)
    fidelities = [
        name
        for name in space.searched
        if name.rpartition("__")[2] in _FIDELITY_NAMES
        and all(type(value) is int and value > 0 for value in space.get_extreme_values(name))
    ]
    fidelity = "epochs" if "epochs" in fidelities else next(iter(fidelities), None)
    return space.model_copy(update={"fidelity": fidelity})


def _validate_value(model: Any, objects: ObjectsByLabel, key: str, value: Any) -> Any:
    if not _is_json(value):
        raise InputError(f"{key} cannot be {value!r}. Specify a list of values or a range.")
    try:
        set_parameters(clone_estimator(model), {key: value}, objects)
    except (ValueError, AttributeError) as error:
        raise InputError(str(error)) from None
    return value


def _get_owner(model: Any, path: str) -> Any:
    return model.get_params().get(path) if path else model


def _cast_real_range(model: Any, key: str, entry: Any) -> Any:
    """Return a range whose bounds are integers with float bounds, if its parameter is real."""
    if not isinstance(entry, dict) or {type(entry.get("low")), type(entry.get("high"))} != {int}:
        return entry
    path, _, name = key.rpartition("__")
    types = _infer_number_types(_get_owner(model, path), name)
    is_unit_interval = (entry["low"], entry["high"]) == (0, 1)
    if types == {float} or (is_unit_interval and types != {int}):
        return entry | {"low": float(entry["low"]), "high": float(entry["high"])}
    return entry


def _infer_number_types(estimator: Any, name: str) -> set[type]:
    """Return which of `int` and `float` the parameter is declared as, or else its value's type."""
    constraints = getattr(estimator, "_parameter_constraints", {}).get(name, ())
    declared = [getattr(constraint, "type", constraint) for constraint in constraints]
    if kinds := [kind for kind in declared if isinstance(kind, type) and issubclass(kind, Real)]:
        return {int if issubclass(kind, Integral) else float for kind in kinds}
    for base in type(estimator).__mro__[:-1]:
        parameter = inspect.signature(vars(base).get("__init__", len)).parameters.get(name)
        words = re.findall(r"\w+", str(parameter.annotation)) if parameter else []
        if types := {kind for kind in (int, float) if kind.__name__ in words}:
            return set[type](types)
    params = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    # A real parameter is often set to an integer, so that value proves nothing.
    return {float} if isinstance(params.get(name), float) else set()
