"""Score a method on unseen values of a feature that may identify subjects, such as a store.

Such a column is a legitimate feature where new rows have its known values, and a leak where they
do not. The table cannot say which holds, so the verdict states both scores.
"""

import calendar
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.data.splitting.splits import Split, Splitter
from bench.data.table import Table
from bench.errors import InputError
from bench.search.experiment import Experiment
from bench.search.fitting import predict_split
from bench.storage.results import Results, UnseenValueScore

_MIN_VALUE_COUNT, _MIN_ROWS_PER_VALUE = 10, 2
_MIN_EXPLAINED_VARIANCE = 0.15
# Above this correlation between the effects of adjacent integers, the column is a quantity.
_MAX_NEIGHBOR_CORRELATION = 0.4
_MAX_IMBALANCE = 8
_MIN_ERROR_RATIO = 1.1
_MAX_ROW_COUNT, _MAX_COVARIATE_COUNT = 20_000, 40
_MONTHS = {name.lower() for name in calendar.month_abbr}


def score_unseen_values(
    results: Results,
    experiment: Experiment,
    method: str,
    error: float,
    is_allowed: Callable[[], bool],
) -> UnseenValueScore | None:
    """Refit `method` on folds that are grouped by the likeliest identifier.

    `error` is its outer score. Return None unless the grouped folds raise that by a tenth.
    `is_allowed` is asked once it is known that refits are needed.
    """
    table = results.table
    if table.groups is not None or table.holdout is not None:
        return None
    if (column := find_possible_identifier(table)) is None or not is_allowed():
        return None
    groups = table.features[column].factorize(use_na_sentinel=False)[0]
    grouped = replace(table, groups=groups, info=table.info.model_copy(update={"detected": True}))
    try:
        splits = Splitter(grouped, replace(results.info.settings, repeats=1)).make_outer_splits()
    except InputError:  # In time, too few values may have an earlier history.
        return None
    # Further folds would add time and little precision.
    splits = splits[: max(2, len(splits) * _MAX_ROW_COUNT // table.row_count)]
    unseen = _predict_test_rows(experiment, method, splits)
    seen = results.predictions.query("repeat == 0").set_index("row")[method]
    rows = unseen.index.intersection(seen.index).to_numpy()
    if not len(rows):
        return None
    workload = experiment.evaluator.workload
    unseen_error, seen_error = (
        workload.compute_error(rows, p[rows].to_numpy()) for p in (unseen, seen)
    )
    if not unseen_error > _MIN_ERROR_RATIO * seen_error > 0:
        return None
    return UnseenValueScore(column=column, error=error * unseen_error / seen_error)


def find_possible_identifier(table: Table) -> str | None:
    """Return the many-valued label whose values explain most of the target's variance."""
    rows = np.random.default_rng(0).permutation(table.row_count)[:_MAX_ROW_COUNT]
    features, target = table.features.iloc[rows], pd.Series(table.target[rows]).rank().to_numpy()
    candidates = [str(name) for name, column in features.items() if _has_label_values(column)]
    if not candidates:
        return None
    # A strong numeric feature can hide the effect of a label, or be constant for each label.
    numbers = features.select_dtypes("number").rank()
    scaled = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    strongest = (target @ scaled).abs().nlargest(min(_MAX_COVARIATE_COUNT, len(rows) // 10)).index
    design = np.c_[np.ones(len(rows)), scaled[strongest]]
    residuals = target - design @ np.linalg.lstsq(design, target)[0]
    scores = pd.Series(
        {name: _compute_label_effect(features[name], target, residuals) for name in candidates}
    )
    return str(scores.idxmax()) if scores.max() >= _MIN_EXPLAINED_VARIANCE else None


def _has_label_values(column: pd.Series) -> bool:
    if column.dtype.kind == "M":
        return False
    if not _MIN_VALUE_COUNT <= column.nunique() <= len(column) / _MIN_ROWS_PER_VALUE:
        return False
    if column.dtype == "category":
        return not all(name[:3].lower() in _MONTHS for name in column.cat.categories)
    # Counts and measurements have a few common values and a tail of rare ones.
    counts = column.value_counts()
    is_balanced = counts.max() <= _MAX_IMBALANCE * counts.median() and counts.median() > 2
    return bool(is_balanced and (counts.index % 1 == 0).all())


def _compute_label_effect(column: pd.Series, *targets: np.ndarray) -> float:
    """Return the largest adjusted R-squared of `targets` on the labels, or 0 for a quantity."""
    scores = []
    for target in targets:
        groups = pd.Series(target, column.index).groupby(column, observed=True)
        means = groups.mean()
        if not np.ptp(means) or target.var() < 1e-9:
            return 0.0
        if column.dtype != "category" and means.autocorr() > _MAX_NEIGHBOR_CORRELATION:
            return 0.0
        squares = (groups.var(ddof=0) * groups.size()).sum()
        scores.append(1 - squares / max(column.count() - len(means), 1) / target.var(ddof=1))
    return max(scores)


def _predict_test_rows(experiment: Experiment, method: str, splits: list[Split]) -> pd.Series:
    """Return predictions by row index, without the splits on which a member fails."""
    members, executor = (
        experiment.get_members(method, experiment.final_split),
        experiment.evaluator.executor,
    )
    splits = [replace(split, name=f"unseen {split.name}") for split in splits]
    futures = [
        [executor.submit(predict_split, m.learner, split) for m in members] for split in splits
    ]
    predictions = pd.Series(np.nan, range(len(experiment.evaluator.workload.target)))
    for split, member_futures in zip(splits, futures, strict=True):
        outputs = [future.result() for future in member_futures]
        predictions[split.test] = sum(m.weight * o for m, o in zip(members, outputs, strict=True))
    return predictions.dropna()
