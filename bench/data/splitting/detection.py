"""Detect a table's groups and time order, apply them, and describe them in its notes."""

from dataclasses import replace

import numpy as np

from bench.data.feature_selection import GroupIdColumn
from bench.data.splitting.explicit import encode_ids
from bench.data.splitting.groups import MIN_GROUP_COUNT, detect_groups
from bench.data.table import Table
from bench.data.temporal.detection import TimeOrder, detect_time_order
from bench.errors import format_option


def apply_detected_structure(table: Table, id_codes: dict[str, np.ndarray]) -> Table:
    """Return `table`, which has no groups or time order yet, with those that are detected.

    `id_codes` has the group codes of each dropped ID column.
    """
    training = slice(table.training_row_count)
    grouping = detect_groups(table, id_codes | _encode_feature_ids(table))
    if grouping and len(np.unique(grouping.codes[training])) < MIN_GROUP_COUNT:
        grouping = None
    groups = grouping.codes if grouping else None
    time_order = _detect_training_order(table, groups)
    order = _rank_times(table, time_order) if time_order else None
    if groups is not None and order is not None and not _has_early_groups(groups, order, training):
        time_order = order = None
    if not (grouping or time_order):
        return table
    shuffle_option = format_option("shuffle", True)
    notes = []
    if grouping:
        notes.append(
            f"Each of {grouping.codes.max() + 1:,} groups stays in one fold, because "
            f"{grouping.evidence}. Use {shuffle_option} for shuffled K-fold splits."
        )
    if time_order:
        notes.append(
            f"The folds go forward in time, because the target {_describe_order(time_order)}. "
            f"Use {shuffle_option} for shuffled K-fold splits."
        )
    table = replace(table, groups=groups, order=order)
    if table.has_dependent_test_rows():
        notes.append(
            "The test rows overlap the training rows in groups or in time, so they are also scored "
            f"in such folds, by models that omit some training rows. Use {shuffle_option} to score "
            "them in a single split."
        )
    update = {
        "group_by": grouping.name if grouping else None,
        "order_by": " and ".join(time_order.axis.columns) if time_order else None,
        "detected": True,
    }
    return replace(table, info=table.info.model_copy(update=update)).with_notes(*notes)


def add_structure_advice(table: Table, id_codes: dict[str, np.ndarray]) -> Table:
    """Return `table` with notes on detected groups or a time order that it does not use.

    An explicit `group_by` or `order_by` states how the model will be used, so the splits stay.
    """
    notes = []
    if table.groups is None and (grouping := detect_groups(table, id_codes)):
        notes.append(
            f"Later rows may belong to groups seen in training: {grouping.evidence}. "
            f"Add {format_option('group_by')} to evaluate on unseen groups."
        )
    if table.order is None and (time_order := _detect_training_order(table, table.groups)):
        notes.append(
            f"The target {_describe_order(time_order)}. "
            f"Add {format_option('order_by')} to evaluate on later rows."
        )
    return table.with_notes(*notes)


def _encode_feature_ids(table: Table) -> dict[str, np.ndarray]:
    """Return the group codes of the repeated IDs that were kept as features."""
    return {
        column.name: encode_ids(table.features[column.name].astype("str").fillna(""))
        for column in table.info.columns
        if isinstance(column, GroupIdColumn)
    }


def _detect_training_order(table: Table, groups: np.ndarray | None) -> TimeOrder | None:
    training = slice(table.training_row_count)  # A test file's targets must not affect the split.
    return detect_time_order(
        table.drop_free_text().iloc[training],
        table.target[training],
        None if groups is None else groups[training],
    )


def _rank_times(table: Table, time_order: TimeOrder) -> np.ndarray:
    """Return dense ranks in time. Rows without a time rank first, so they are never tested."""
    return _rank_densely(np.nan_to_num(time_order.axis.compute_times(table.features), nan=-np.inf))


def _describe_order(time_order: TimeOrder) -> str:
    axis, entity = (
        " and ".join(map(repr, names))
        for names in (time_order.axis.columns, time_order.entity_columns)
    )
    return f"of each {entity} is a time series along {axis}" if entity else f"drifts along {axis}"


def _rank_densely(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _has_early_groups(groups: np.ndarray, order: np.ndarray, training: slice) -> bool:
    """Return whether the first half of the times has enough groups to train forward folds on."""
    times = _rank_densely(order[training])
    return len(np.unique(groups[training][times < times.max() / 2])) >= MIN_GROUP_COUNT
