"""Parse and format the TOML syntax of search spaces. Errors name the invalid key."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bench.config.distributions import convert_distribution
from bench.config.settings import FOLD_BOUNDS, TRIAL_BOUNDS, SpaceSpec
from bench.config.space import Choice, Range, Space
from bench.errors import InputError, make_unknown_name_error
from bench.utils.conversion import to_builtin
from bench.utils.files import read_toml

ValueParser = Callable[[str, Any], Any]
"""Returns the validated value for a key and its raw value, or raises `InputError`."""
_BUDGET_BOUNDS = {"trials": TRIAL_BOUNDS, "folds": FOLD_BOUNDS, "search_rows": (100, 10**9)}


def read_descriptions(directory: Path) -> dict[str, str]:
    """Return the description of each space in `directory`, by name."""
    return {path.stem: read_toml(path)["description"] for path in sorted(directory.glob("*.toml"))}


def read_space(
    spec: SpaceSpec,
    row_count: int,
    kind: str,
    directory: Path,
    build: Callable[[dict[str, Any]], Space],
) -> Space:
    """Return the space that `spec` specifies for a table of `row_count` rows.

    `directory` contains the built-in spaces, `kind` is "space" or "recipe" for error messages, and
    `build` creates the space from the entries that apply.
    """
    if isinstance(spec, Mapping):
        name, entries = "custom", to_builtin(spec)
    elif isinstance(spec, str | Path):
        builtin_names = read_descriptions(directory)
        path = directory / f"{spec}.toml" if spec in builtin_names else Path(spec)
        if not (path.suffix or path.is_file()):
            raise make_unknown_name_error(kind, str(spec), [*builtin_names, "a TOML file"])
        name, entries = path.stem, read_toml(path)
    else:
        raise InputError(f"A {kind} must be a name, a TOML file or a dict, not {spec!r}.")
    name = str(entries.pop("name", "")).strip() or name
    description = str(entries.pop("description", ""))
    try:
        for from_rows, overrides in _parse_size_overrides(entries.pop("larger", [])):
            _build_with_budget(overrides, build)  # Validates overrides that do not apply, too.
            if row_count >= from_rows:
                entries |= overrides
        space = _build_with_budget(entries, build)
        return space.model_copy(update={"name": name, "description": description})
    except InputError as error:
        raise InputError(f"In the {kind} {name!r}: {error}", error.parameter) from None


def read_dimensions(entries: Mapping[str, Any], parse_value: ValueParser) -> Space:
    """Return the space of `entries`: a scalar is fixed, a list a choice, and a table a range."""
    fixed, searched = {}, {}
    for key, entry in entries.items():
        entry = convert_distribution(key, entry)
        if isinstance(entry, Range):
            entry = entry.model_dump(exclude={"integer"})
        parse = _parse_range if isinstance(entry, Mapping) else _parse_choice
        dimension = parse(key, entry, parse_value)
        if isinstance(dimension, Choice | Range):
            searched[key] = dimension
        else:
            fixed[key] = dimension
    return Space(name="", fixed=fixed, searched=searched)


def format_toml(space: Space) -> str:
    """Return TOML text that parses to the same fixed and searched parameters."""
    lines = [f"{name} = {json.dumps(value)}" for name, value in space.fixed.items()]
    for name, dimension in space.searched.items():
        if isinstance(dimension, Choice):
            lines.append(f"{name} = {json.dumps(dimension.values)}")
        else:
            log = ", log = true" if dimension.log else ""
            lines.append(f"{name} = {{ low = {dimension.low}, high = {dimension.high}{log} }}")
    return "\n".join(lines)


def _build_with_budget(entries: dict[str, Any], build: Callable[[dict[str, Any]], Space]) -> Space:
    budget = {key: entries[key] for key in _BUDGET_BOUNDS if key in entries}
    for key, value in budget.items():
        low, high = _BUDGET_BOUNDS[key]
        if type(value) is not int or not low <= value <= high:
            raise InputError(f"{key} must be an integer from {low} to {high:,}, not {value!r}.")
    if "racing" in entries:
        if not isinstance(racing := entries["racing"], bool):
            raise InputError(f"racing must be true or false, not {racing!r}.")
        budget["racing"] = racing
    space = build({key: value for key, value in entries.items() if key not in budget})
    return space.model_copy(update=budget)


def _parse_size_overrides(tables: Any) -> list[tuple[int, dict[str, Any]]]:
    """Return the `from_rows` and the overridden entries of each `[[larger]]` table, ascending."""
    if not isinstance(tables, list) or not all(
        isinstance(table, dict) and isinstance(table.get("from_rows"), int) for table in tables
    ):
        raise InputError("Each [[larger]] table must have an integer from_rows.")
    return sorted(((table.pop("from_rows"), table) for table in tables), key=lambda pair: pair[0])


def _parse_choice(key: str, entry: Any, parse_value: ValueParser) -> Any:
    parsed = [parse_value(key, item) for item in (entry if isinstance(entry, list) else [entry])]
    values = list({repr(value): value for value in parsed}.values())  # 1 and 1.0 are distinct.
    if not values:
        raise InputError(f"{key} is an empty list. Specify a value, or remove the key.")
    return values[0] if len(values) == 1 else Choice(values=tuple(values))


def _parse_range(key: str, entry: Mapping[str, Any], parse_value: ValueParser) -> Any:
    log = entry.get("log", False)
    if entry.keys() - {"log"} != {"low", "high"} or not isinstance(log, bool):
        raise InputError(
            f"The range of {key} must have low and high, and may have log = true; got {entry}."
        )
    low, high = parse_value(key, entry["low"]), parse_value(key, entry["high"])
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        raise InputError(f"{key} cannot be a range. List its values.")
    if low > high:
        raise InputError(f"The range of {key} has low={low}, which exceeds high={high}.")
    if log and low <= 0:
        raise InputError(f"The range of {key} has log = true, so low must be positive; got {low}.")
    is_integer = isinstance(low, int) and isinstance(high, int)
    return low if low == high else Range(low=low, high=high, log=log, integer=is_integer)
