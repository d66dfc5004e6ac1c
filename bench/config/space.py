"""Search spaces: the values that each parameter may take."""

import math
from ast import literal_eval
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from bench.config.settings import Settings
from bench.utils.conversion import to_builtin

Params = dict[str, Any]
"""A configuration: a value for each active parameter of a space."""


class Choice(BaseModel, frozen=True):
    """A dimension with a finite list of values."""

    values: tuple[Any, ...]
    """Two or more distinct strings, numbers or lists."""

    @property
    def ordinal_values(self) -> tuple[Any, ...]:
        """The sorted values if they are three or more numbers, and thus ordinal; else empty."""
        is_numeric = all(type(value) in (int, float) for value in self.values)
        # With both 1 and 1.0, integers are counts and floats are fractions, which have no order.
        is_ordinal = is_numeric and len(set(self.values)) == len(self.values) > 2
        return tuple(sorted(self.values)) if is_ordinal else ()

    @property
    def sorted_values(self) -> tuple[Any, ...]:
        """The ordinal values, or else the values as listed."""
        return self.ordinal_values or self.values

    def contains(self, value: Any) -> bool:
        return to_builtin(value) in to_builtin(self.values)

    def from_unit(self, fraction: float) -> Any:
        """Return the value at `fraction`, from 0 to 1, of the ordinal or the listed values."""
        values = self.sorted_values
        return values[min(int(fraction * len(values)), len(values) - 1)]


class Range(BaseModel, frozen=True):
    """A dimension that spans the closed interval from `low` to `high`, where `low < high`."""

    low: int | float
    high: int | float
    log: bool = False
    integer: bool = False

    def contains(self, value: Any) -> bool:
        tolerance = 1e-9 * abs(value)  # exp(log(x)) may differ from x.
        has_valid_type = not self.integer or isinstance(value, int)
        return has_valid_type and self.low - tolerance <= value <= self.high + tolerance

    def from_unit(self, fraction: float) -> int | float:
        """Return the value at `fraction`, from 0 to 1, of the linear or logarithmic scale."""
        low, high = (self.low - 0.5, self.high + 0.5) if self.integer else (self.low, self.high)
        value = low * (high / low) ** fraction if self.log else low + fraction * (high - low)
        return self.clip(value)

    def to_unit(self, value: float) -> float:
        """Return the fraction that `from_unit` maps to `value`."""
        low, high = (self.low - 0.5, self.high + 0.5) if self.integer else (self.low, self.high)
        return math.log(value / low, high / low) if self.log else (value - low) / (high - low)

    def clip(self, value: float) -> int | float:
        """Return the value of this range that is nearest to `value`."""
        clipped = min(max(value, self.low), self.high)
        return round(clipped) if self.integer else float(clipped)


class Condition(BaseModel, frozen=True):
    """Makes a parameter active only if `parent` is active and has one of `values`."""

    parent: str
    values: tuple[Any, ...]


class PriorKey(BaseModel, frozen=True):
    """Selects the results on other tables that the `portfolio` tuner starts from."""

    space_name: str
    row_count: int
    excluded_table: str = ""
    """The prior's own copy of the table that is searched, if it has one."""


class Space(BaseModel, frozen=True):
    """A search space: the fixed parameters, the searched dimensions and their conditions."""

    name: str
    description: str = ""
    fixed: Params = {}
    searched: dict[str, Choice | Range] = {}
    """A parent comes before the parameters that depend on it."""
    conditions: dict[str, Condition] = {}
    defaults: Params = {}
    """The effective values of the parameters that the space omits."""
    fidelity: str | None = None
    """The parameter that sets the amount of training, such as epochs. Hyperband controls it."""
    has_learning_curves: bool = False
    """Whether its model can report a validation score after each epoch."""
    racing: bool = False
    """Whether a run prunes, for every tuner alike, the trials whose first folds are behind."""
    search_rows: int | None = None
    """The most rows that a split's inner folds use. The selected models train on all rows."""
    initial_params: tuple[Params, ...] = ()
    """Configurations that scored well on other tables, in trial order. They may be out of range."""
    prior_key: PriorKey | None = None
    """Set for a built-in space that has a prior."""
    tuple_literals: dict[str, tuple[str, ...]] = {}
    """By parameter, the `repr` of each value with a tuple. In `Params` it is a list."""
    trials: int = Settings.trials
    folds: int = Settings.folds
    """`trials` and `folds` are the default budget, which the options of those names override."""

    @property
    def is_finite(self) -> bool:
        return all(
            isinstance(dimension, Choice) or dimension.integer
            for dimension in self.searched.values()
        )

    def is_active(self, name: str, params: Mapping[str, Any]) -> bool:
        """Return whether the parameter `name` has an effect in the configuration `params`."""
        if (condition := self.conditions.get(name)) is None:
            return True
        is_satisfied = to_builtin(params.get(condition.parent)) in condition.values
        return is_satisfied and self.is_active(condition.parent, params)

    def complete(self, params: Mapping[str, Any]) -> Params:
        """Return `params` with the fixed parameters added and the inactive ones removed."""
        merged = {**self.fixed, **params}
        return {name: value for name, value in merged.items() if self.is_active(name, merged)}

    def validate_params(self, proposed: Mapping[str, Any], *, any_fidelity: bool = False) -> Params:
        """Return `proposed` completed, in built-in types, or raise `ValueError` if it is invalid.

        With `any_fidelity`, the fidelity may be any integer within its bounds.
        """
        params = self.complete(to_builtin(proposed))
        fixed_dimensions = {name: Choice(values=(value,)) for name, value in self.fixed.items()}
        dimensions = fixed_dimensions | self.searched
        if any_fidelity and self.fidelity:
            low, high = self.get_bounds(self.fidelity)
            dimensions[self.fidelity] = Range(low=low, high=high, integer=True)
        for name in dimensions | params:
            is_defined = name in dimensions and name in params
            if self.is_active(name, params) and not (
                is_defined and dimensions[name].contains(params[name])
            ):
                raise ValueError(
                    f"the proposed value {name}={params.get(name)!r} is not in the space"
                )
        return params

    def restore_tuples(self, params: Params) -> Params:
        """Return `params` with tuples where the space was specified with tuples."""
        return params | {
            name: value
            for name, literals in self.tuple_literals.items()
            for value in map(literal_eval, literals)
            if name in params and repr(to_builtin(value)) == repr(params[name])
        }

    def get_extreme_values(self, name: str) -> tuple[Any, ...]:
        """Return a choice's values, a range's bounds, or the fixed or default value."""
        match self.searched.get(name):
            case Range(low=low, high=high):
                return low, high
            case Choice(values=values):
                return values
        return ((self.defaults | self.fixed)[name],)

    def get_bounds(self, name: str) -> tuple[Any, Any]:
        """Return the minimum and maximum of a numeric parameter."""
        return min(self.get_extreme_values(name)), max(self.get_extreme_values(name))

    def get_fidelity(self, params: Params) -> int:
        """Return the fidelity of `params`, or 1 if the space has no fidelity parameter."""
        return (self.defaults | params)[self.fidelity] if self.fidelity else 1

    @property
    def mean_fidelity(self) -> float:
        """The expected fidelity of a random configuration."""
        if self.fidelity is None:
            return 1
        match self.searched.get(self.fidelity):
            case Range(low=low, high=high, log=True):
                return (high - low) / math.log(high / low)
        values = self.get_extreme_values(self.fidelity)
        return sum(values) / len(values)
