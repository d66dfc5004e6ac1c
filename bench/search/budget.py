"""Advance all searches at the same fraction of their budget, so that a time limit wastes little."""

import time
from collections.abc import Mapping
from concurrent.futures import Future

from bench.errors import RunError
from bench.execution.base import Executor
from bench.execution.tasks import Task
from bench.search.search import Search
from bench.search.tuner_runner import TunerRunner

# A cluster's worker that died is back within this time.
_WORKER_RESTART_SECONDS = 5.0
# A search may start a trial while it leads the slowest by at most this fraction of the budget.
_MAX_LEAD = 0.025


class BudgetScheduler:
    def __init__(
        self, searches: Mapping[Search, TunerRunner], deadline: float | None, executor: Executor
    ) -> None:
        """`deadline` is on the clock of `time.monotonic`. Without one, no search ever waits."""
        self._searches, self._deadline, self._executor = searches, deadline, executor
        self._had_workers_at = time.monotonic()
        self._waiting: dict[Search, Future[None]] = {}
        self._expired_at: float | None = None

    @property
    def budget_fraction(self) -> float:
        """The fraction that every search has reached."""
        return min([1.0, *(search.budget_fraction for search in self._searches)])

    def wait_for_turn(self, search: Search) -> Task[None]:
        if self._deadline is not None:
            turn = self._waiting[search] = Future()
            self._release_searches()
            yield turn

    def poll(self) -> None:
        """Release the searches that may proceed. Raise `RunError` if a cluster has no workers."""
        if self._deadline is None:
            return
        if self._executor.worker_count:
            self._had_workers_at = time.monotonic()
        elif time.monotonic() > max(self._deadline, self._had_workers_at + _WORKER_RESTART_SECONDS):
            raise RunError(
                "The time limit has passed, and the cluster has no workers. Completed trials are "
                "stored; repeat the command to resume."
            )
        self._release_searches()

    def is_expired(self) -> bool:
        """Return whether the searches must stop.

        Replay extends the deadline, and the slowest search trains at least one trial, so that a
        repeated command makes progress.
        """
        if self._deadline is None or self.budget_fraction == 1:
            return False
        replay_seconds = sum(search.replay_seconds for search in self._searches)
        slowest = min(self._searches, key=lambda s: (s.budget_fraction, s.has_trained))
        if not slowest.has_trained or time.monotonic() <= self._deadline + replay_seconds:
            return False
        # A pending tuner call must return or time out, or all searches would be cut to its trial.
        self._expired_at = self._expired_at or time.monotonic()
        return not any(
            not search.stop_reason and (tuner.has_failed or tuner.busy_since < self._expired_at)
            for search, tuner in self._searches.items()
        )

    def _release_searches(self) -> None:
        stalled = {search for search, tuner in self._searches.items() if tuner.is_stalled}
        fractions = [s.budget_fraction for s in self._searches if s not in stalled]
        max_fraction = min(fractions, default=1.0) + _MAX_LEAD
        for search in list(self._waiting):
            if search in stalled or search.budget_fraction <= max_fraction:
                self._waiting.pop(search).set_result(None)
