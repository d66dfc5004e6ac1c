"""Discover the search space of a KerasTuner model, by building it with many configurations."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.config.space import Choice, Condition, Params, Range, Space
from bench.config.tunable import Tunable
from bench.errors import InputError
from bench.models.custom.hypermodels import HyperModelTrainer
from bench.models.custom.keras_hyperparameters import (
    Dimension,
    find_nearest_value,
    merge_dimensions,
)
from bench.models.custom.keras_probe import Probe, Prober
from bench.models.neural.spaces import load_space
from bench.utils.exceptions import describe_exception

_FIT_KEYS = ("epochs", "batch_size")
# Of a dimension with more values, only the bounds are built one at a time.
_MAX_ENUMERATED_VALUES = 12
_MAX_SYSTEMATIC_BUILDS = 300
# Random builds find what a combination of values activates. The larger count applies once two
# builds have declared different hyperparameters.
_MIN_RANDOM_BUILDS, _MAX_RANDOM_BUILDS = 8, 60


class Discovery(NamedTuple):
    space: Space
    trainer: HyperModelTrainer
    takes_frame: bool


class _FitArguments(NamedTuple):
    keywords: frozenset[str]
    dimensions: dict[str, Dimension]
    """Those of `epochs` and `batch_size`, unless the model declares and passes them itself."""
    has_learning_curves: bool


def discover_space(
    tunable: Tunable, frame: pd.DataFrame, row_count: int, encoded_width: int | None = None
) -> Discovery:
    """Return the space and the trainer of a KerasTuner model, for the columns of `frame`.

    `encoded_width` is the number of inputs that it would get as encoded features.
    """
    prober = Prober(tunable.model, frame)
    probes = list(_explore_configurations(prober))
    dimensions: dict[str, Dimension] = {}
    for probe in probes:
        for key, dimension in probe.hp.dimensions.items():
            dimensions[key] = merge_dimensions(dimensions.get(key, dimension), dimension)
    requested = _read_fit_dimensions(tunable, row_count)
    arguments = _infer_fit_arguments(prober, probes, dimensions, requested, row_count)
    conditions = _infer_conditions(dimensions, probes, overridden_keys=set(arguments.dimensions))
    dimensions |= arguments.dimensions
    fixed = {key: values[0] for key, d in dimensions.items() if len(values := _list_probes(d)) == 1}
    has_fidelity = "epochs" in arguments.keywords
    space = Space(
        name="its own",
        fixed=fixed,
        searched={key: dimension for key, dimension in dimensions.items() if key not in fixed},
        conditions={key: condition for key, condition in conditions.items() if key not in fixed},
        defaults={"epochs": max(_list_probes(dimensions["epochs"]))} if has_fidelity else {},
        fidelity="epochs" if has_fidelity else None,
        has_learning_curves=arguments.has_learning_curves,
        initial_params=(probes[0].hp.chosen_values,),
    )
    needs_raw_inputs = any(
        probe.preprocesses_inputs or probe.raw_input_width not in (None, encoded_width)
        for probe in probes
    )
    is_raw = needs_raw_inputs if tunable.frame is None else tunable.frame
    is_standardized = not is_raw and all(probe.allows_standardized_target for probe in probes)
    trainer = HyperModelTrainer(tunable.model, prober.keys, arguments.keywords, is_standardized)
    return Discovery(space, trainer, is_raw)


def _infer_fit_arguments(
    prober: Prober,
    probes: list[Probe],
    declared: dict[str, Dimension],
    requested: dict[str, Dimension],
    row_count: int,
) -> _FitArguments:
    """Decide what to pass to `fit`. `requested` has the dimensions of the `Tunable`'s space."""
    keywords = set[str]().union(*(probe.keywords for probe in probes if not probe.fit_error))
    keywords, dimensions, has_curves = keywords or probes[0].keywords, dict(requested), False
    for key in _FIT_KEYS:
        passed_values = [[call.get(key) for call in p.fit_calls] for p in probes if p.fit_calls]
        is_set_by_fit = key not in keywords and any(map(any, passed_values))
        if key in declared and (is_set_by_fit or key != "epochs" or not passed_values):
            continue
        if is_set_by_fit and key not in requested:
            if key == "epochs" and all(values == passed_values[0] for values in passed_values):
                dimensions[key] = Choice(values=(sum(filter(None, passed_values[0])),))
        elif key in requested or key in keywords or key == "epochs":
            is_effective, is_passed_on = _test_fit_keyword(prober, key, key in requested)
            if key in requested and not is_effective:
                raise InputError(f"Its `fit` sets or ignores {key}. Remove {key} from its space.")
            if is_effective or key in keywords:
                keywords.add(key)
                dimensions.setdefault(
                    key, declared.get(key) or _get_default_dimension(key, row_count)
                )
                has_curves |= key == "epochs" and is_passed_on
    return _FitArguments(frozenset(keywords), dimensions, has_curves)


def _explore_configurations(prober: Prober) -> Iterator[Probe]:
    """Probe the defaults, each value of each hyperparameter, the extremes, then random values."""
    pending: deque[Params] = deque([{}])
    queued_values: set[tuple[str, Any]] = set()
    declarations: set[str] = set()
    for index in range(_MAX_SYSTEMATIC_BUILDS):
        if not pending:
            break
        params = pending.popleft()
        probe = prober.run(partial(_choose_given_value, params))
        if probe.build_error and not index:
            message = f"It cannot be built: {describe_exception(probe.build_error)}"
            raise InputError(message) from probe.build_error
        declarations.add(repr(probe.hp.dimensions))
        queued_values |= set(probe.hp.chosen_values.items())
        candidates = [(k, v) for k, d in probe.hp.dimensions.items() for v in _list_probes(d)]
        for key, value in candidates + probe.hp.scope_values:
            if (key, value) not in queued_values:
                queued_values.add((key, value))
                pending.append(params | {key: value})
        yield probe
    if len(queued_values) <= len(probe.hp.dimensions):  # Nothing varies.
        return
    rng, random_count = np.random.default_rng(0), 0
    yield prober.run(lambda key, dimension, default: _list_probes(dimension)[0])
    yield prober.run(lambda key, dimension, default: _list_probes(dimension)[-1])
    while random_count < (_MAX_RANDOM_BUILDS if len(declarations) > 1 else _MIN_RANDOM_BUILDS):
        probe = prober.run(lambda key, dimension, default: dimension.from_unit(rng.random()))
        declarations.add(repr(probe.hp.dimensions))
        random_count += 1
        yield probe


def _choose_given_value(params: Params, key: str, dimension: Dimension, default: Any) -> Any:
    return find_nearest_value(dimension, params.get(key, default))


def _list_all_values(dimension: Dimension) -> tuple[Any, ...]:
    """Return the values of `dimension`, or none if they are too many to build."""
    values: Any = dimension.sorted_values if isinstance(dimension, Choice) else ()
    if isinstance(dimension, Range) and dimension.integer:
        values = range(int(dimension.low), int(dimension.high) + 1)
    is_categorical = isinstance(dimension, Choice) and not dimension.ordinal_values
    return tuple(values) if is_categorical or len(values) <= _MAX_ENUMERATED_VALUES else ()


def _list_probes(dimension: Dimension) -> tuple[Any, ...]:
    """Return the values to build: all of them, or else the bounds."""
    if isinstance(dimension, Range):
        return _list_all_values(dimension) or tuple(dict.fromkeys([dimension.low, dimension.high]))
    return _list_all_values(dimension) or (min(dimension.values), max(dimension.values))


def _infer_conditions(
    dimensions: dict[str, Dimension], probes: list[Probe], overridden_keys: set[str]
) -> dict[str, Condition]:
    """Condition each key on the latest earlier one whose value alone decides if it is declared."""
    builds = [probe.hp.chosen_values for probe in probes]
    # A build that raised may have ended before a declaration.
    complete_builds = [probe.hp.chosen_values for probe in probes if not probe.build_error]
    parents: dict[str, tuple[Any, ...]] = {}
    conditions = {}
    for key, dimension in dimensions.items():
        active_builds = [build for build in builds if key in build]
        for parent, values in reversed(parents.items()):
            if key in overridden_keys or not all(parent in build for build in active_builds):
                continue
            active = {build[parent] for build in active_builds}
            inactive = {b[parent] for b in complete_builds if parent in b and key not in b}
            if inactive and not active & inactive:
                active_values = tuple(value for value in values if value not in inactive)
                conditions[key] = Condition(parent=parent, values=active_values)
                break
        is_constant = all(p.hp.dimensions.get(key, dimension) == dimension for p in probes)
        if is_constant and key not in overridden_keys and len(_list_all_values(dimension)) > 1:
            parents[key] = _list_all_values(dimension)
    return conditions


def _read_fit_dimensions(tunable: Tunable, row_count: int) -> dict[str, Dimension]:
    space = load_space(tunable.space or {}, row_count)
    dimensions = {key: Choice(values=(value,)) for key, value in space.fixed.items()}
    if other_keys := [key for key in dimensions | space.searched if key not in _FIT_KEYS]:
        raise InputError(f"Its space may set epochs and batch_size, and sets {other_keys[0]}.")
    return {**dimensions, **space.searched}


def _get_default_dimension(key: str, row_count: int) -> Dimension:
    """Return Keras's batch size, or epochs that give a similar number of steps on any table."""
    if key == "batch_size":
        return Choice(values=(32,))
    max_epochs = int(np.clip(60 * (row_count / 500) ** -0.5, 6, 60))
    return Range(low=max_epochs // 3, high=max_epochs, integer=True)


def _test_fit_keyword(prober: Prober, key: str, is_requested: bool) -> tuple[bool, bool]:
    """Return whether `fit` uses the argument `key`, and whether `Model.fit` gets it unchanged."""
    first, second = (prober.run(partial(_choose_given_value, {}), **{key: n}) for n in (2, 6))
    if key not in first.keywords:
        return False, False
    if not first.fit_calls:  # It has its own training loop, or it raised.
        return is_requested or key in prober.named_keywords, False
    first_values, second_values = ([c.get(key) for c in p.fit_calls] for p in (first, second))
    return first_values != second_values, (first_values, second_values) == ([2], [6])
