"""An arena's store: each search as soon as it ends, and an index of those that are reported."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter

from bench.config.settings import Settings
from bench.errors import InputError, format_option
from bench.storage import shapes
from bench.storage.database import Database, Entry, open_for_reading, open_for_writing
from bench.storage.directory import prepare_output_directory
from bench.storage.fits import Evaluation
from bench.storage.identity import Identity, describe_changes
from bench.utils.seeds import hash_json

_STORE_FILE = "arena.sqlite"
_INDEX_KEY = "arena"
# Format 2 has only the first five.
_NUMERIC_COLUMNS = [
    *("inner_score", "outer_score", "seconds", "added_epochs", "thinking_seconds"),
    *("number", "end_time"),
]
REFERENCE_COLUMNS = ["inner_score", "outer_score", "seconds", "simulated_seconds"]


class CachedEvaluation(NamedTuple):
    evaluation: Evaluation
    test_score: float | None
    """None unless the evaluation is complete, and NaN if the task has no test rows."""


Evaluations = dict[str, CachedEvaluation]
"""By the configuration as JSON."""
_EVALUATIONS = TypeAdapter(Evaluations, config={"ser_json_inf_nan": "constants"})

TrialColumns = dict[str, Any]
"""The trials of one search: a list or an array for each column."""


@dataclass(frozen=True, kw_only=True)
class SearchId:
    task: str
    split: str
    tuner: str
    tuner_key: str | None
    """The tuner with its arguments, or None for custom code."""
    number: int
    seed: int
    trials: int
    workers: int = 1

    @property
    def key(self) -> str:
        workers = [self.workers] if self.workers > 1 else []
        digest = hash_json(self.tuner, self.tuner_key, self.number, self.trials, *workers)
        return f"search/{self.task}/{self.split}/{self.seed}/{digest[:16]}"


class ReferenceId(NamedTuple):
    """Identifies the sample of configurations that normalizes regret on one split."""

    task: str
    split: str
    seed: int
    size: int

    @property
    def key(self) -> str:
        return f"reference/{self.task}/{self.split}/{self.seed}/{self.size}"


class TaskInfo(BaseModel, frozen=True):
    name: str
    rows: int | None
    mean_epochs: float
    """The mean epochs of a random trial. A search's budget is this times the trials."""
    notes: tuple[str, ...]


class ArenaInfo(BaseModel, frozen=True):
    settings: Settings
    tasks: tuple[TaskInfo, ...]
    tuners: tuple[str, ...]
    space: str
    missing: dict[str, str]
    """The error of each table that could not be loaded."""
    failures: tuple[str, ...]
    """A message for each tuner that has no results on some task."""
    trained: int
    """The number of configurations that the latest invocation evaluated."""
    seconds: float
    command: str
    versions: dict[str, str]
    machine: str
    workers: int | None = None
    """The number of simulated workers, or None if time is measured."""
    is_merged: bool = False


class ArenaIndex(NamedTuple):
    """What the reports cover. The store may hold more."""

    info: ArenaInfo
    searches: list[SearchId]
    references: list[ReferenceId]


@dataclass(frozen=True)
class ArenaResults:
    info: ArenaInfo
    trials: pd.DataFrame
    """The columns of `Arena.trials`, with `params` as JSON, in the order in which trials ended."""
    references: pd.DataFrame
    """`task`, `split` and `REFERENCE_COLUMNS`, with a row per configuration."""
    single_worker_trials: pd.DataFrame | None = None
    """With several workers, the same searches on one."""


_SEARCH_ID = shapes.Shape(
    SearchId,
    task="task",
    split="split",
    tuner="tuner",
    recipe="tuner_key",
    number="number",
    seed="seed",
    trials="trials",
    workers="workers",
)
_TASK_INFO = shapes.Shape(
    TaskInfo, name="name", rows="rows", mean_epochs="mean_epochs", notes="notes"
)
_ARENA_INFO = shapes.Shape(
    ArenaInfo,
    tuners="tuners",
    space="space",
    missing="missing",
    absences="failures",
    trained="trained",
    seconds="seconds",
    command="command",
    versions="versions",
    machine="machine",
    workers="workers",
    is_merged="is_merged",
)
_FORMAT_2_INDEX_DEFAULTS: dict[str, Any] = {"workers": None, "is_merged": False, "references": []}


class ArenaStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def is_finished(self) -> bool:
        return _INDEX_KEY in self._database

    def has_final_result(self, record_id: SearchId | ReferenceId) -> bool:
        """Return whether it is stored, and no exception that may not recur affected it."""
        key = record_id.key
        return key in self._database and not self._database.get_bytes(key)[0]["has_exception"]

    def get_identity(self, task: str) -> Identity:
        return self._database.get(f"task/{task}").fields

    def put_evaluations(self, record_id: SearchId | ReferenceId, evaluations: Evaluations) -> None:
        if evaluations:
            content = _EVALUATIONS.dump_json(evaluations)
            prefix = f"evaluations/{record_id.task}/{record_id.split}/{record_id.seed}/"
            self._database.put_bytes(prefix + hash_json(content.decode())[:16], {}, content)

    def load_evaluations(self, task: str, split: str, seed: int | None = None) -> Evaluations:
        """Return those of all searches on a split, or only of the searches with `seed`."""
        prefix = f"evaluations/{task}/{split}/" + ("" if seed is None else f"{seed}/")
        evaluations: Evaluations = {}
        for key in self._database.keys(prefix):
            evaluations |= _EVALUATIONS.validate_json(self._database.get_bytes(key)[1])
        return evaluations

    def put_search(self, search_id: SearchId, trials: TrialColumns) -> None:
        """Store `trials`, whose `params` are JSON."""
        fields = {name: list(trials[name]) for name in ("params", "state", "cause")}
        fields["intermediate_values"] = [
            [*pairs.items()] for pairs in trials["intermediate_values"]
        ]
        numbers = np.array([trials[name] for name in _NUMERIC_COLUMNS], float).T
        entry = Entry(fields | {"has_exception": "failed" in fields["state"]}, {"numbers": numbers})
        self._database.put({search_id.key: entry})

    def load_search(self, search_id: SearchId) -> TrialColumns:
        entry = self._database.get(search_id.key)
        numbers, fields = entry.arrays["numbers"], entry.fields
        row_count = len(numbers)
        if "state" not in fields:  # Format 2.
            numbers = np.column_stack([numbers, np.arange(row_count), np.full(row_count, np.nan)])
            fields |= {
                "state": np.where(np.isnan(numbers[:, 0]), "diverged", "complete").tolist(),
                "cause": [""] * row_count,
                "intermediate_values": [[]] * row_count,
            }
        return {
            "params": fields["params"],
            **dict(zip(_NUMERIC_COLUMNS, numbers.T, strict=True)),
            "state": fields["state"],
            "cause": fields["cause"],
            "intermediate_values": [*map(dict, fields["intermediate_values"])],
        }

    def put_reference(
        self, reference_id: ReferenceId, values: np.ndarray, *, has_exception: bool = False
    ) -> None:
        """Store `values`, which has a row per configuration and `REFERENCE_COLUMNS`."""
        entry = Entry({"has_exception": has_exception}, {"numbers": values})
        self._database.put({reference_id.key: entry})

    def load_reference(self, reference_id: ReferenceId) -> np.ndarray:
        return self._database.get(reference_id.key).arrays["numbers"]

    def put_index(self, index: ArenaIndex) -> None:
        fields = _ARENA_INFO.dump(
            index.info,
            settings=shapes.SETTINGS.dump(index.info.settings),
            tasks=[*map(_TASK_INFO.dump, index.info.tasks)],
            searches=[*map(_SEARCH_ID.dump, index.searches)],
            references=index.references,
        )
        self._database.put({_INDEX_KEY: Entry(fields)})

    def load_index(self) -> ArenaIndex:
        fields = _FORMAT_2_INDEX_DEFAULTS | self._database.get(_INDEX_KEY).fields
        settings, tasks = shapes.SETTINGS.load(fields["settings"]), fields["tasks"]
        return ArenaIndex(
            _ARENA_INFO.load(fields, settings=settings, tasks=[*map(_TASK_INFO.load, tasks)]),
            [_SEARCH_ID.load({"workers": 1} | search) for search in fields["searches"]],
            [ReferenceId(*reference) for reference in fields["references"]],
        )

    def load_results(self) -> ArenaResults:
        info, searches, reference_ids = self.load_index()
        worker_count = info.workers or 1
        trials = self._load_trials([s for s in searches if s.workers == worker_count])
        single_worker_trials = None
        if worker_count > 1:
            single_worker_trials = self._load_trials([s for s in searches if s.workers == 1])
        samples = [
            pd.DataFrame(self.load_reference(reference), columns=REFERENCE_COLUMNS).assign(
                task=reference.task, split=reference.split
            )
            for reference in reference_ids
        ]
        # Format 2 has no reference sample. It used all the configurations that were searched.
        samples = samples or [trials.drop_duplicates(["task", "split", "params"])]
        references = pd.concat(samples, ignore_index=True)
        references = references.reindex(columns=["task", "split", *REFERENCE_COLUMNS])
        return ArenaResults(info, trials, references, single_worker_trials)

    def _load_trials(self, search_ids: Sequence[SearchId]) -> pd.DataFrame:
        columns: dict[str, list[Any]] = {}
        for search_id in search_ids:
            trials = self.load_search(search_id)
            keys = search_id.task, search_id.tuner, search_id.number, search_id.split
            for name, key in zip(("task", "tuner", "seed", "split"), keys, strict=True):
                columns.setdefault(name, []).extend([key] * len(trials["params"]))
            for name, values in trials.items():
                columns.setdefault(name, []).extend(values)
        frame = pd.DataFrame(columns).astype({"number": int})
        # A trial that is pruned by fold costs a fraction of its epochs.
        return frame if (frame["added_epochs"] % 1).any() else frame.astype({"added_epochs": int})


def encode_trials(trials: pd.DataFrame) -> TrialColumns:
    """Return the result of `tabulate_trials` as `ArenaStore.put_search` takes it."""
    params = [json.dumps(params, sort_keys=True) for params in trials["params"]]
    return {str(name): column.tolist() for name, column in trials.items()} | {"params": params}


def register_tasks(
    database: Database, directory: Path, identities: Mapping[str, Identity], noun: str
) -> None:
    """Store each task's identity, or raise `InputError` if it differs from the stored one."""
    for name, identity in identities.items():
        key = f"task/{name}"
        if key in database and (changes := describe_changes(database.get(key).fields, identity)):
            raise InputError(
                f"The directory '{directory}' contains a different {noun} for {name}: "
                f"{'; '.join(changes)}. Choose another {format_option('out')}.",
                "out",
            )
    database.put({f"task/{name}": Entry(identity) for name, identity in identities.items()})


@contextmanager
def lock_arena_directory(
    directory: Path, identities: Mapping[str, Identity]
) -> Iterator[ArenaStore]:
    """Open the store for writing. Tasks, tuners, seeds and trials may differ from those stored."""
    other_files = prepare_output_directory(directory, _STORE_FILE)
    with open_for_writing(directory / _STORE_FILE, may_create=not other_files) as database:
        register_tasks(database, directory, identities, "arena")
        yield ArenaStore(database)


def is_arena(directory: Path) -> bool:
    return (directory / _STORE_FILE).is_file()


@contextmanager
def open_arena_store(directory: Path) -> Iterator[ArenaStore]:
    """Open the store of a finished arena for reading."""
    if not is_arena(directory):
        raise InputError(f"The directory '{directory}' is not an arena: it has no {_STORE_FILE}.")
    with open_for_reading(directory / _STORE_FILE) as database:
        if not (store := ArenaStore(database)).is_finished:
            raise InputError(
                f"The arena in '{directory}' is incomplete. Repeat its command to resume it."
            )
        yield store


def load_arena(directory: Path) -> ArenaResults:
    with open_arena_store(directory) as store:
        return store.load_results()
