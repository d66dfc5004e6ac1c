"""Prepare an experiment and its workers from a table and a plan."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from bench.config.names import NETWORK
from bench.config.space import Space
from bench.data.splitting.splits import Split
from bench.data.table import Table
from bench.execution.factory import open_executor
from bench.models.base import LearnerFamily
from bench.models.workload import Workload
from bench.search.compilation import compile_in_background
from bench.search.ensemble import SELECTION_STEPS
from bench.search.evaluator import Evaluator
from bench.search.experiment import Experiment
from bench.search.plan import Plan
from bench.search.sampling import sample_inner_folds
from bench.storage.fits import FitCache


class Setup:
    def __init__(
        self, table: Table, plan: Plan, splits: list[Split], jobs: int | None, scheduler: Any = None
    ) -> None:
        """Raise `InputError` for invalid input. `splits` are any outer ones, and the final one."""
        settings = plan.settings
        splits = [sample_inner_folds(s, plan.search_rows, settings.seed) for s in splits]
        self.workload = Workload.from_table(table, splits, settings)
        self._plan, self._scheduler = plan, scheduler
        self.jobs = 1 if settings.engine == "keras" else jobs or joblib.cpu_count()
        retained_count = min(SELECTION_STEPS, settings.trials * len(plan.searched)) * settings.folds
        for method in plan.searched.values():
            self.check_memory(method.family, method.space, retained_count)

    @property
    def is_local(self) -> bool:
        return self._scheduler is None

    def check_memory(self, family: LearnerFamily, space: Space, retained_count: int) -> None:
        worker_count = self.jobs if self.is_local else 1
        family.check_memory(space, self.workload.data, worker_count, retained_count)

    @contextmanager
    def open_experiment(
        self, cache: FitCache, on_compile: Callable[[], None] = lambda: None
    ) -> Iterator[Experiment]:
        with ExitStack() as stack:
            workload, plan = self.workload, self._plan
            executor = stack.enter_context(open_executor(workload, self.jobs, self._scheduler))
            prerequisites = {}
            if plan.searched or plan.fixed:
                compiled = compile_in_background(workload, on_compile)
                prerequisites[NETWORK] = stack.enter_context(compiled)
            yield Experiment(Evaluator(workload, executor, cache, prerequisites), plan)
