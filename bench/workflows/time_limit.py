"""Choose the largest plan that ends by a deadline, and divide the time among its stages."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from bench.data.splitting.splits import Split
from bench.errors import format_option
from bench.models.workload import Workload
from bench.search.experiment import Experiment
from bench.search.sampling import sample_split
from bench.search.setup import Setup
from bench.utils.formatting import format_duration
from bench.workflows.forecast import estimate_report_seconds, estimate_split_cost
from bench.workflows.planning import RunPlan

# A plan must leave time for this many trials per search. The searches use any further time.
_MIN_TRIAL_COUNT = 3
# Outer splits are dropped before rows are, but two remain unless one tests this many rows. A
# sample keeps this many of a split's test rows.
_MIN_TEST_ROW_COUNT = 1_000
_MIN_TRAINING_ROW_COUNT, _ROW_FRACTION_STEP = 500, 0.7
# The fraction of the workers' time that the GIL and the waits between stages leave to the fits.
_EFFICIENCY = 0.85
# A cluster's size is not known before it is connected, so only its searches are shortened.
_ASSUMED_CLUSTER_SIZE = 10**6


@dataclass
class Schedule:
    """A plan, the part of the splits that it runs on, and the forecast wall time of its stages."""

    plan: RunPlan
    outer_split_count: int
    row_fraction: float
    min_training_seconds: float
    replica_seconds: float
    report_seconds: float
    deadline: float
    """On the clock of `time.monotonic`."""
    reductions: list[str] = field(default_factory=list)
    """A clause for each departure from the run without a time limit, except fewer trials."""

    @property
    def overrun_seconds(self) -> float:
        """How long after the deadline it would end with the fewest trials, if it started now."""
        return time.monotonic() + self.min_training_seconds + self.report_seconds - self.deadline

    def describe_reductions(self) -> str:
        clauses = "; ".join(self.reductions)
        return clauses and f"To meet the time limit, {clauses}."

    def describe_overrun(self) -> str:
        if self.overrun_seconds < 1:
            return ""
        return (
            f"{format_option('time_limit')} is too short: even the smallest plan, which runs now, "
            f"is likely to exceed it by {format_duration(self.overrun_seconds)}."
        )

    def select_splits(self, splits: list[Split]) -> list[Split]:
        """Return the samples of the scheduled outer splits, and of the last, the final one."""
        fraction, seed = self.row_fraction, self.plan.settings.seed
        return [
            sample_split(s, math.ceil(fraction * len(s.train)), _count_test_rows(s, fraction), seed)
            for s in [*_select_outer_splits(splits[:-1], self.outer_split_count), splits[-1]]
        ]

    def run_searches(
        self,
        experiment: Experiment,
        report_progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """Stop the searches in time, and reduce the replicas to those that the time left allows."""
        start_time, full_count = time.monotonic(), experiment.replica_count
        end_time = self.deadline - self.report_seconds

        def report_bounded_progress(fraction: float) -> None:
            elapsed = (time.monotonic() - start_time) / max(self.deadline - start_time, 1e-3)
            report_progress(max(fraction, min(elapsed, 1.0)))

        experiment.run_searches(end_time - self.replica_seconds, report_bounded_progress)
        worker_count = max(experiment.evaluator.executor.worker_count, 1)
        for experiment.replica_count in (full_count, 1, 0):
            if time.monotonic() + experiment.estimate_replica_seconds() / worker_count <= end_time:
                break
        if experiment.replica_count < full_count:
            self.reductions.append(
                "the selected models are refitted with fewer seeds, or not at all"
            )

    def allows_refits(self) -> bool:
        """Return whether there is time to fit the selected models on further, whole splits."""
        end_time = time.monotonic() + self.replica_seconds + self.report_seconds
        is_allowed = self.row_fraction == 1 and end_time <= self.deadline
        if not is_allowed:
            self.reductions.append("the error on unseen category values is not measured")
        return is_allowed


def make_schedule(
    make_plan: Callable[[int], RunPlan],
    setup: Setup,
    splits: list[Split],
    deadline: float,
    extra_seconds: float = 0.0,
) -> Schedule:
    """Return the largest schedule that ends by `deadline`, or else the smallest one.

    `make_plan` returns the plan for a number of training rows. The last of `splits` is the final
    one; if it is the only one, there is no report. `extra_seconds` is other concurrent CPU time.
    """
    speedup = _EFFICIENCY * (setup.jobs if setup.is_local else _ASSUMED_CLUSTER_SIZE)
    for schedule in _iter_schedules(make_plan, setup.workload, splits, speedup, deadline):
        schedule.min_training_seconds += extra_seconds / speedup
        if schedule.overrun_seconds <= 0:
            break
    if (count := schedule.outer_split_count) < len(splits) - 1:
        schedule.reductions.append(f"only {count} of {len(splits) - 1} outer folds are scored")
    if schedule.row_fraction < 1:
        row_count = round(schedule.row_fraction * len(splits[-1].train))
        schedule.reductions.append(f"all models use a sample of about {row_count:,} rows")
    return schedule


def _select_outer_splits(splits: list[Split], count: int) -> list[Split]:
    """Return the first `count` splits or, in time order, the first repeat's latest ones."""
    first_repeat = [split for split in splits if split.repeat == 0]
    if 0 < count < len(first_repeat) and splits[0].is_time_ordered:
        return first_repeat[-count:]
    return splits[:count]


def _count_test_rows(split: Split, fraction: float) -> int:
    return min(len(split.test), max(math.ceil(fraction * len(split.test)), _MIN_TEST_ROW_COUNT))


def _iter_schedules(
    make_plan: Callable[[int], RunPlan],
    workload: Workload,
    splits: list[Split],
    speedup: float,
    deadline: float,
) -> Iterator[Schedule]:
    """Yield schedules of decreasing size."""
    *outer_splits, final_split = splits
    fraction, is_last_sample = 1.0, False
    while not is_last_sample:
        row_count = math.ceil(fraction * len(final_split.train))
        plan = make_plan(row_count)
        # A custom model is scored on whole folds, as its own library would score it.
        is_last_sample = (
            bool(plan.models) or _ROW_FRACTION_STEP * row_count < _MIN_TRAINING_ROW_COUNT
        )
        cost = estimate_split_cost(plan, workload, row_count)
        min_seconds = cost.get_total_seconds(min(_MIN_TRIAL_COUNT, plan.settings.trials))
        for count in range(len(outer_splits), 0, -1) or [0]:
            selected = _select_outer_splits(outer_splits, count)
            test_row_count = sum(_count_test_rows(split, fraction) for split in selected)
            tests_too_few = count == 1 < len(outer_splits) and test_row_count < _MIN_TEST_ROW_COUNT
            if tests_too_few and not is_last_sample:
                break
            row_counts = [len(split.train) for split in [*selected, final_split]]
            scale = sum(row_counts) / len(final_split.train) / speedup
            yield Schedule(
                plan,
                count,
                fraction,
                min_training_seconds=scale * min_seconds,
                replica_seconds=scale * cost.replica_seconds,
                report_seconds=estimate_report_seconds(workload, test_row_count) if count else 0.0,
                deadline=deadline,
            )
        fraction *= _ROW_FRACTION_STEP
