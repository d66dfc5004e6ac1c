"""Compare the recommended model of a run with that of an earlier run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.analysis.paired_rows import RowSample, select_samples
from bench.analysis.run import Analysis
from bench.analysis.statistics import CONFIDENCE, Bootstrap, Gain, merge_intervals
from bench.analysis.target_scale import check_same_scale
from bench.config.metrics import check_target, compute_error, compute_residuals
from bench.config.settings import Metric
from bench.data.table import Table
from bench.errors import InputError, format_option
from bench.storage.identity import Identity, compute_identity, describe_changes
from bench.storage.results import Results
from bench.utils.formatting import format_interval, format_number, format_percent


@dataclass(frozen=True)
class Change:
    """The change in error between two runs. The fields are the keys of `compare --json`.

    Attributes:
        metric: The metric of both errors: the new run's, or RMSE if that is a custom one.
        old_method: The old run's recommended method.
        new_method: The new run's recommended method.
        old_error: The test error of `old_method`.
        new_error: The test error of `new_method`.
        shared_rows: The number of test rows on which both errors are measured, or 0 if each run
            is scored on its own test rows.
        worse_by: The increase in error, as a fraction of `old_error`.
        low: The lower confidence bound of `worse_by`. NaN only with fewer than five test rows.
        high: The upper confidence bound of `worse_by`. NaN if `low` is.
        differences: One description per difference in data, settings or versions.
        adjustment: How differing time-ordered folds were accounted for. Empty if they were not.
    """

    metric: Metric
    old_method: str
    new_method: str
    old_error: float
    new_error: float
    shared_rows: int
    worse_by: float
    low: float
    high: float
    differences: list[str]
    adjustment: str = ""

    def is_regression(self, max_increase: float = 0.0) -> bool:
        """Return whether the error rose significantly, by more than the fraction `max_increase`."""
        return self.worse_by > max_increase and not self.low <= 0  # A NaN `low` passes.

    def __str__(self) -> str:
        old_error, new_error = (
            format_number(error, like=self.old_error) for error in (self.old_error, self.new_error)
        )
        interval = format_interval(lambda fraction: f"{fraction:+z.1%}", self.low, self.high)
        sample = f"{self.shared_rows:,} shared rows" if self.shared_rows else "different rows"
        significance = " The change is not significant." if self.low < 0 < self.high else ""
        return (
            f"{self.metric.upper()} changed from {old_error} ({self.old_method}) to {new_error} "
            f"({self.new_method}): {format_percent(abs(self.worse_by))} "
            f"{'worse' if self.worse_by > 0 else 'better'}, on {sample}, {CONFIDENCE:.0%} interval "
            f"{interval}.{significance} {self.adjustment}"
        ).rstrip()


def compare_runs(old: Analysis, new: Analysis) -> Change:
    """Return the change in the recommended method's error, in the new run's metric.

    Raises:
        InputError: The runs' targets, target scales or validation schemes are not comparable.
    """
    old_table, new_table = old.results.table, new.results.table
    old_name, new_name = old_table.info.target, new_table.info.target
    if old_name != new_name and not np.array_equal(old_table.target, new_table.target):
        raise InputError(
            f"The runs have different targets, {old_name!r} and {new_name!r}, so their errors "
            "cannot be compared."
        )
    check_same_scale(old_table, new_table)
    check_target(
        new.builtin_metric,
        old_table.target,
        remedy="The old run cannot be scored with this metric.",
    )
    changes = [_compare_sample(sample, old, new) for sample in select_samples(old, new)]
    regressions = [change for change in changes if change.is_regression()]
    reported = max(regressions, key=lambda change: change.worse_by, default=changes[0])
    _check_same_validation(reported, old_table, new_table)
    return reported


def _compare_sample(sample: RowSample, old: Analysis, new: Analysis) -> Change:
    old_error = _compute_mean_fold_error(sample.old, new.builtin_metric)
    new_error = _compute_mean_fold_error(sample.new, new.builtin_metric)
    ratio = max(new_error, new.error_tolerance) / max(old_error, new.error_tolerance)
    if sample.is_paired:
        old_residuals = _compute_residuals(sample.old, new.builtin_metric)
        gain = _bootstrap_gain(sample.new, new.results.table, new, old_residuals)
        low, high = -gain.high, -gain.low
    else:
        low, high = _compute_unpaired_interval(sample, old.results.table, new, ratio)
    # Round, so that floating-point noise between equal predictions cannot be significant.
    worse_by, low, high = np.round([ratio - 1, low, high], 12).tolist()
    return Change(
        metric=new.builtin_metric,
        old_method=old.recommended,
        new_method=new.recommended,
        old_error=old_error,
        new_error=new_error,
        shared_rows=sample.new["row"].nunique() if sample.is_paired else 0,
        worse_by=worse_by,
        low=low,
        high=high,
        differences=describe_changes(
            _collect_run_metadata(old.results), _collect_run_metadata(new.results)
        ),
        adjustment=sample.adjustment,
    )


def _compute_mean_fold_error(predictions: pd.DataFrame, metric: Metric) -> float:
    """Return the mean of the folds' errors, as the leaderboard does."""
    fold_errors = [
        compute_error(metric, *fold[["target", "predicted", "weight"]].to_numpy().T)
        for _, fold in predictions.groupby(["repeat", "fold"])
    ]
    return float(np.mean(fold_errors))


def _compute_residuals(predictions: pd.DataFrame, metric: Metric) -> np.ndarray:
    y_true, y_pred = predictions["target"].to_numpy(), predictions["predicted"].to_numpy()
    return compute_residuals(metric, y_true, y_pred)


def _bootstrap_gain(
    predictions: pd.DataFrame, table: Table, run: Analysis, reference_residuals: np.ndarray | float
) -> Gain:
    """Return the gain of `predictions`, which index `table`, over the reference in `run.metric`."""
    residuals = pd.DataFrame(
        {
            "model": _compute_residuals(predictions, run.builtin_metric),
            "reference": reference_residuals,
        }
    )
    folds = predictions.groupby(["repeat", "fold"]).ngroup().to_numpy()
    row_indices, weights = predictions["row"].to_numpy(), predictions["weight"].to_numpy()

    def resample_units(unit_ids: np.ndarray, *, strict: bool = True) -> Gain:
        bootstrap = Bootstrap(
            residuals, unit_ids, folds, run.builtin_metric, run.error_tolerance, weights
        )
        return bootstrap.compute_gain("model", "reference", strict=strict)

    gains = [resample_units(unit_ids) for unit_ids in table.get_resampling_units(row_indices)]
    if np.isnan(merge_intervals(gains).low):  # There are too few groups or time blocks to resample.
        gains = [resample_units(row_indices)]
    if "fold_pair" in predictions:  # The slope that a fit extrapolates affects all of its rows.
        gains.append(resample_units(predictions["fold_pair"].to_numpy(), strict=False))
    return merge_intervals(gains)


def _compute_unpaired_interval(
    sample: RowSample, old_table: Table, new: Analysis, ratio: float
) -> tuple[float, float]:
    """Combine the independent intervals of the two log errors, by adding squared half-widths."""
    half_widths = []
    for predictions, table in ((sample.old, old_table), (sample.new, new.results.table)):
        # Against a constant residual, the gain varies only with this run's error.
        constant = max(
            _compute_mean_fold_error(predictions, new.builtin_metric), new.error_tolerance
        )
        gain = _bootstrap_gain(predictions, table, new, constant)
        half_widths.append(np.log1p([-gain.high, -gain.low]) - np.log1p(-gain.estimate))
    (old_below, old_above), (new_below, new_above) = half_widths
    low, high = ratio * np.exp([-np.hypot(new_below, old_above), np.hypot(new_above, old_below)])
    return float(low - 1), float(high - 1)


def _check_same_validation(change: Change, old: Table, new: Table) -> None:
    """Reject a significant change that stricter folds in one of the runs would also produce."""
    if change.low > 0:
        labels, worse, better = ("new", "old"), new, old
    elif change.high < 0:
        labels, worse, better = ("old", "new"), old, new
    else:
        return
    if worse.order is not None and better.order is None:
        scheme, parameter = f"forward in time by {worse.info.order_by!r}", "order_by"
    elif worse.groups is not None and better.groups is None:
        scheme, parameter = f"on unseen groups of {worse.info.group_by!r}", "group_by"
    else:
        return
    raise InputError(
        f"{change} However, the {labels[0]} run was scored {scheme} and the {labels[1]} run was "
        f"not, which can explain the difference. Run both with the same "
        f"{format_option(parameter)}, or with {format_option('shuffle', True)}.",
        parameter=parameter,
    )


def _collect_run_metadata(results: Results) -> Identity:
    """Return the run's identity, extended by everything else that can explain a change."""
    table, info = results.table, results.info
    identity = compute_identity(table, info.settings, info.tuners, results.space, [], info.models)
    identity.pop("columns", None)  # One entry per column shows which of them changed.
    return {
        "row_count": table.row_count,
        **{f"column.{column.name}": column.role for column in table.info.columns},
        **identity,
        "recipes": info.get_method_names("recipe"),
        "budget_fraction": info.budget_fraction,
        "outer_split_count": len(results.splits),
        "training_rows_per_split": int(results.splits["train_rows"].max()),
        "failures": list(info.failures),
        **{f"fingerprint.{name}": digest for name, digest in info.models.items()},
        **{f"version.{name}": version for name, version in info.versions.items()},
    }
