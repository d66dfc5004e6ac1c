"""A tabulated benchmark's directory: Syne Tune's files, and the store that resumes it."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bench.config.space import Choice, Space
from bench.errors import InputError
from bench.storage.arena import TaskInfo, register_tasks
from bench.storage.database import Database, open_for_writing
from bench.storage.directory import prepare_output_directory
from bench.storage.identity import Identity
from bench.utils.files import write_atomically, write_text

# The simulated time is in milliseconds, since Syne Tune rounds an epoch up to 0.01 units.
OBJECTIVES = ("validation_error", "test_error", "elapsed_seconds", "simulated_ms", "diverged")
_STORE_FILE = "tabulation.sqlite"
_METADATA_FILE = "metadata.json"
_EVALUATIONS_FILE = "objectives_evaluations.npy"


class TabulatedTaskInfo(BaseModel, frozen=True):
    info: TaskInfo
    identity: Identity
    space: Space
    worst_scores: dict[str, float]
    """By split, in the order of Syne Tune's seeds: the error that a diverged trial is given."""


class TabulationInfo(BaseModel, frozen=True):
    tasks: tuple[TabulatedTaskInfo, ...]
    command: str
    versions: dict[str, str]
    machine: str


@dataclass(frozen=True)
class Tabulation:
    info: TabulationInfo
    evaluations: np.ndarray
    """(tasks, configurations, splits, epochs, `OBJECTIVES`) float32."""


def list_grid_values(space: Space) -> dict[str, Sequence[Any]]:
    """Return the values of each searched parameter of a finite space, except the epochs.

    A tabulation's configurations are their Cartesian product, with the last varying fastest.
    """
    return {name: list_values(space, name) for name in space.searched if name != space.fidelity}


def list_values(space: Space, name: str) -> Sequence[Any]:
    """Return every value of a parameter of a finite space."""
    values = space.get_extreme_values(name)
    if name not in space.searched or isinstance(space.searched[name], Choice):
        return values
    return range(int(values[0]), int(values[1]) + 1)


@contextmanager
def lock_tabulation_directory(
    directory: Path, identities: Mapping[str, Identity]
) -> Iterator[Database]:
    other_files = prepare_output_directory(directory, _STORE_FILE)
    with open_for_writing(directory / _STORE_FILE, may_create=not other_files) as database:
        register_tasks(database, directory, identities, "benchmark")
        yield database


def write_tabulation(tabulation: Tabulation, directory: Path) -> None:
    """Write the files that Syne Tune's `blackbox_tabular.deserialize` reads."""
    evaluations, tasks = tabulation.evaluations, tabulation.info.tasks
    epoch_count = evaluations.shape[3]
    grid = {name: _to_scalars(values) for name, values in list_grid_values(tasks[0].space).items()}
    configurations = pd.MultiIndex.from_product([*grid.values()], names=[*grid])
    with write_atomically(directory / "hyperparameters.parquet") as path:
        configurations.to_frame(index=False).to_parquet(path, index=False)
    arrays = {_EVALUATIONS_FILE: evaluations, "fidelities_values.npy": np.arange(epoch_count) + 1}
    for name, array in arrays.items():
        with write_atomically(directory / name) as path:
            np.save(path, array)
    domains = {
        name: _describe_domain(
            "Categorical" if isinstance(values[0], str) else "Ordinal", categories=sorted(values)
        )
        for name, values in grid.items()
    }
    contents = {
        "configspace.json": domains,
        "fidelityspace.json": {"epoch": _describe_domain("Integer", lower=1, upper=epoch_count)},
        _METADATA_FILE: {
            "objectives_names": OBJECTIVES,
            "task_names": [task.info.name for task in tasks],
            "tunebench": tabulation.info.model_dump(mode="json"),
            "checksum": zlib.crc32(evaluations.data),
        },
    }
    for name, content in contents.items():
        write_text(directory / name, json.dumps(content, indent=2) + "\n")


def read_tabulation(directory: Path) -> Tabulation:
    if not (directory / _METADATA_FILE).is_file():
        raise InputError(
            f"The benchmark in '{directory}' is incomplete. Repeat its command to resume it."
            if (directory / _STORE_FILE).is_file()
            else f"'{directory}' is not a tabulated benchmark: it has no {_METADATA_FILE}."
        )
    try:
        metadata = json.loads((directory / _METADATA_FILE).read_bytes())
        info = TabulationInfo.model_validate(metadata["tunebench"])
        evaluations = np.load(directory / _EVALUATIONS_FILE)
        is_intact = zlib.crc32(evaluations.data) == metadata["checksum"]
    except (OSError, EOFError, ValueError, KeyError, TypeError):
        is_intact = False
    if not is_intact:
        raise InputError(
            f"The benchmark in '{directory}' is damaged, or `tabulate` did not write it. Repeating "
            "its command rewrites its files."
        )
    return Tabulation(info, evaluations)


def _describe_domain(class_name: str, **arguments: Any) -> dict[str, Any]:
    return {"domain_cls": class_name, "domain_kwargs": arguments}


def _to_scalars(values: Sequence[Any]) -> list[Any]:
    """Syne Tune needs values of one scalar type. Others, such as lists of layers, become JSON."""
    types = set(map(type, values))
    if types == {int, float}:
        return [*map(float, values)]
    return [*values] if types in ({int}, {float}, {str}) else [*map(json.dumps, values)]
