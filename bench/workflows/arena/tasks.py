"""The tasks on which an arena compares tuners."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import numpy as np

from bench.config.settings import Settings
from bench.config.space import Space
from bench.data.splitting.splits import Splitter
from bench.data.table import Table
from bench.errors import format_option
from bench.execution.local import InlineExecutor
from bench.execution.processes import release_processes
from bench.models.custom.learner import CustomModel
from bench.models.neural.learner import NetworkLearner
from bench.models.workload import Workload
from bench.search.evaluator import Evaluator
from bench.search.objective import CrossValidation, Objective
from bench.storage.arena import TaskInfo
from bench.storage.fits import open_memory_cache
from bench.storage.identity import Identity, compute_identity
from bench.utils.seeds import derive_seed

# An input of `derive_seed`: changing it changes the sample.
_ROW_SAMPLE_STREAM = "arena rows"


class ArenaTask(ABC):
    info: TaskInfo
    identity: Identity
    space: Space
    splits: tuple[str, ...]
    needs_training = False

    @abstractmethod
    def open_objective(self, split_name: str) -> AbstractContextManager[Objective]:
        """Yield the objective of one search. Its scores are a pure function of the parameters."""

    def get_all_results(self, split_name: str) -> np.ndarray | None:
        """Return `REFERENCE_COLUMNS` for every configuration, if they are known in advance."""
        return None


class TableTask(ArenaTask):
    """Networks or a custom model, cross-validated on each outer split's training rows."""

    needs_training = True

    def __init__(
        self,
        name: str,
        table: Table,
        space: Space,
        settings: Settings,
        model: CustomModel | None = None,
    ) -> None:
        splits = Splitter(table, settings).make_outer_splits()
        self.workload = Workload.from_table(table, splits, settings)
        self._family = model or NetworkLearner
        self._family.check_memory(space, self.workload.data, 1, 1)
        self.space, self.splits = space, tuple(split.name for split in splits)
        # Stored results hold under any budget, and further repetitions only add splits.
        any_budget = replace(settings, trials=0, tuner_seed=0, repeats=1)
        self.identity = compute_identity(table, any_budget, [], space, [])
        self.identity |= {f"fingerprint.{model.name}": model.fingerprint} if model else {}
        self.info = TaskInfo(
            name=name, rows=table.row_count, mean_epochs=space.mean_fidelity, notes=table.info.notes
        )

    @contextmanager
    def open_objective(self, split_name: str) -> Iterator[Objective]:
        workload = self.workload
        try:
            with open_memory_cache() as cache:
                evaluator = Evaluator(workload, InlineExecutor(workload), cache)
                yield CrossValidation(
                    evaluator, workload.splits[split_name], self._family, self.space
                )
        finally:
            release_processes(workload)  # Those of a custom model.


def sample_rows(table: Table, max_count: int, seed: int) -> Table:
    """Keep at most `max_count` of the training rows, and as many of a test file's."""
    rng = np.random.default_rng(derive_seed(seed, _ROW_SAMPLE_STREAM))
    parts = np.split(np.arange(table.row_count), [table.training_row_count])
    rows = np.sort(np.concatenate([rng.permutation(part)[:max_count] for part in parts]))
    if len(rows) == table.row_count:
        return table
    return table.take(rows).with_notes(
        f"Used a random {len(rows):,} of {table.row_count:,} rows; {format_option('rows')} "
        "changes that."
    )
