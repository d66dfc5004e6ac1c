"""The store of a sweep: its cache of fits, and the tables that its report is built from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from bench.config.space import Params
from bench.errors import InputError, format_option
from bench.storage.database import Database, Entry, open_for_reading, open_for_writing
from bench.storage.directory import prepare_output_directory
from bench.storage.fits import FitCache
from bench.storage.identity import Identity, describe_changes

_STORE_FILE = "sweep.sqlite"
_IDENTITY_KEY, _RESULTS_KEY = "identity", "results"


class SweepInfo(BaseModel, frozen=True):
    dataset: str
    target: str
    row_count: int
    notes: tuple[str, ...]
    """How the table was read and split."""
    leaks: tuple[str, ...]
    """The features that leak the target."""
    metric: str
    fold_count: int
    seed_count: int
    is_grid: bool
    """Whether every combination was trained, rather than one parameter at a time."""
    base: Params
    best: Params
    best_index: int
    """The configuration with the lowest error, and its row among the combinations."""
    baseline_errors: dict[str, float]
    """By method name. An exact fit has 0."""
    command: str


@dataclass(frozen=True)
class SweepResults:
    """A finished sweep. docs/sweep.md describes the columns of its tables."""

    info: SweepInfo
    combinations: pd.DataFrame
    values: pd.DataFrame
    curves: pd.DataFrame


_TABLE_NAMES = [field.name for field in fields(SweepResults)[1:]]


class SweepStore:
    def __init__(self, database: Database) -> None:
        self.fits, self._database = FitCache(database), database

    def read(self) -> SweepResults | None:
        """Return the results, or None if the sweep has not finished."""
        if _RESULTS_KEY not in self._database:
            return None
        stored = self._database.get(_RESULTS_KEY).fields
        tables = {name: pd.DataFrame(stored[name]) for name in _TABLE_NAMES}
        return SweepResults(SweepInfo(**stored["info"]), **tables)

    def write(self, results: SweepResults) -> None:
        tables = {name: getattr(results, name).to_dict("list") for name in _TABLE_NAMES}
        self._database.put({_RESULTS_KEY: Entry({"info": results.info.model_dump(), **tables})})


@contextmanager
def lock_sweep_directory(directory: Path, identity: Identity) -> Iterator[SweepStore]:
    """Lock `directory` to start a sweep in it, or to resume the one with this `identity`."""
    other_names = prepare_output_directory(directory, _STORE_FILE)
    with open_for_writing(directory / _STORE_FILE, may_create=not other_names) as database:
        if _IDENTITY_KEY not in database:
            database.put({_IDENTITY_KEY: Entry(identity)})
        if changes := describe_changes(database.get(_IDENTITY_KEY).fields, identity):
            raise InputError(
                f"{directory} contains a different sweep: {'; '.join(changes)}. Choose another "
                f"{format_option('out')}.",
                parameter="out",
            )
        yield SweepStore(database)


def is_sweep(directory: Path) -> bool:
    return (directory / _STORE_FILE).is_file()


def load_sweep(directory: Path) -> SweepResults:
    with open_for_reading(directory / _STORE_FILE) as database:
        if (results := SweepStore(database).read()) is None:
            raise InputError(
                f"The sweep in {directory} is incomplete. Repeat its command to resume it."
            )
        return results
