"""The identity of a run, and the changes to it with which a stored run can be resumed."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from bench.config.settings import Settings
from bench.config.space import Space
from bench.config.version import REVISION
from bench.data.table import Table
from bench.errors import format_option
from bench.models.custom.fingerprint import compute_fingerprint
from bench.storage.results import RunInfo

Identity = dict[str, Any]
"""JSON values keyed by an option's name, another identifier, or `kind.name` as in `space.depth`."""

_OPTION_KEYS = {"group_by", "order_by", "weight", "tuners", "models", "recipes"}
_OPTION_KEYS |= {field.name for field in fields(Settings)}
_KIND_LABELS = {
    "space": "the space's {}",
    "column": "the column {!r}",
    "version": "the version of {}",
    "fingerprint": "the fingerprint of {}",
}
_MAX_VALUE_LENGTH = 200


def compute_identity(
    table: Table,
    settings: Settings,
    tuners: Iterable[str],
    space: Space,
    recipes: Iterable[Space],
    models: Iterable[str] = (),
) -> Identity:
    """Return every input that determines a run's results."""
    info, function = table.info, getattr(settings.metric, "function", None)
    return to_jsonable_python(
        {
            "target": info.target,
            "columns": [
                f"{column.name} ({column.role})"
                for column in info.columns
                if column.role != "dropped"
            ],
            "group_by": info.group_by,
            "order_by": info.order_by,
            "data_checksum": _hash_table(table),
            "weight": info.weight,
            "tuners": list(tuners),
            "models": list(models),
            **asdict(settings),
            **({"fingerprint.metric": compute_fingerprint(function)} if function else {}),
            **{f"space.{name}": values for name, values in (space.fixed | space.searched).items()},
            **{f"recipe.{recipe.name}": recipe.fixed for recipe in recipes},
            "engine_revision": REVISION,
        }
    )


def describe_conflicts(
    stored: Identity, requested: Identity, finished: RunInfo | None
) -> list[str]:
    """Describe the changes after which stored results would be invalid or lost.

    Cached fits are valid for any budget and tuners, so only a finished run constrains those.
    """
    scored = {method.name for method in finished.methods} if finished else set()
    scored_models = {name.partition("/")[0] for name in scored}
    scored_tuners = scored | {name.partition("/")[2] for name in scored}
    tuners = [name for name in finished.tuners if name in scored_tuners] if finished else []
    models = [name for name in finished.models if name in scored_models] if finished else []
    constraints = {
        "trials": max(requested["trials"], finished.trials_reached if finished else 0),
        "tuners": requested["tuners"] if set(requested["tuners"]) >= set(tuners) else tuners,
        "models": requested["models"] if set(requested["models"]) >= set(models) else models,
    }
    return describe_changes(stored | constraints, requested)


def describe_changes(old: Identity, new: Identity) -> list[str]:
    return [
        f"{_format_key(key)} was {_format_value(old.get(key))} and is now "
        f"{_format_value(new.get(key))}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _format_key(key: str) -> str:
    if key in _OPTION_KEYS:
        return format_option(key)
    kind, _, name = key.partition(".")
    if kind in _KIND_LABELS:
        return _KIND_LABELS[kind].format(name)
    return f"the {kind.replace('_', ' ')} {name}".rstrip()


def _format_value(value: object) -> str:
    text = "not set" if value is None else str(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."


def _hash_table(table: Table) -> str:
    """Hash the parsed values, so that a file saved in another format is the same data."""
    digest = hashlib.sha256(table.target.tobytes())
    for _, column in table.features.items():
        digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
    for array in (table.groups, table.order, table.holdout, table.weights):
        digest.update(b"-" if array is None else array.tobytes())
    return digest.hexdigest()[:16]
