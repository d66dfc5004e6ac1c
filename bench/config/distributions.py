"""Convert Optuna's and SciPy's distributions to entries of a search space."""

from typing import Any

from bench.config.space import Range
from bench.errors import InputError

QUANTILE_COUNT = 64
"""A distribution that is neither uniform nor log-uniform becomes a choice of this many values."""
_MAX_STEP_COUNT = 10_000


def convert_distribution(key: str, entry: Any) -> Any:
    """Return a `Range` or a list of values for a distribution, and any other `entry` unchanged."""
    if type(entry).__module__.startswith("optuna."):
        return _convert_optuna_distribution(key, entry)
    if hasattr(entry, "ppf") and hasattr(entry, "support"):
        try:
            return _convert_scipy_distribution(entry)
        except TypeError:
            raise InputError(f"The distribution of {key} lacks its parameters.") from None
    return entry


def _convert_optuna_distribution(key: str, distribution: Any) -> Range | list[Any]:
    if hasattr(distribution, "choices"):
        return list(distribution.choices)
    low, high, step = distribution.low, distribution.high, distribution.step
    is_integer = isinstance(low, int)
    if step is None or (is_integer and step == 1):
        return Range(low=low, high=high, log=distribution.log, integer=is_integer)
    step_count = round((high - low) / step)
    if step_count > _MAX_STEP_COUNT:
        raise InputError(f"{key} has more than {_MAX_STEP_COUNT:,} steps. Remove step={step}.")
    return [round(low + index * step, 12) for index in range(step_count + 1)]


def _convert_scipy_distribution(distribution: Any) -> Range | list[Any]:
    name, (low, high) = getattr(distribution, "dist", distribution).name, distribution.support()
    if name == "randint":
        return Range(low=int(low), high=int(high), integer=True)
    if name in ("uniform", "loguniform", "reciprocal"):
        return Range(low=float(low), high=float(high), log=name != "uniform")
    # The `list` command imports this module, and must not wait for NumPy.
    quantiles = distribution.ppf([(i + 0.5) / QUANTILE_COUNT for i in range(QUANTILE_COUNT)])
    return [int(q) if hasattr(distribution, "pmf") else float(f"{q:.6g}") for q in quantiles]
