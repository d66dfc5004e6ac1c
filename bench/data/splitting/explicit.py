"""Derive groups and a time order from named columns, across a table and its test file."""

import numpy as np
import pandas as pd

from bench.data.table import Table
from bench.errors import InputError, format_option
from bench.io.cells import MISSING_TOKENS, format_locations, make_cell_error, match_tokens
from bench.io.columns.parsing import ParsedColumn
from bench.io.columns.roles import infer_column
from bench.io.columns.times import TimeCells
from bench.io.files.reading import to_stripped_text
from bench.utils.formatting import format_count, format_list

_MAX_LISTED_GROUPS = 5


def parse_group_labels(cells: pd.Series) -> pd.Series:
    """Return `cells` as text, with 7.0 written as 7.

    Unlike categories, labels that differ in letter case stay distinct: they may be two groups.
    """
    return to_stripped_text(cells).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def parse_required_group_labels(cells: pd.Series) -> pd.Series:
    """Return `parse_group_labels(cells)`, or raise `InputError` if a label is empty."""
    labels = parse_group_labels(cells)
    if (is_empty := labels == "").any():
        raise make_cell_error(
            labels[is_empty],
            f"is empty, but {format_option('group_by')} requires a group for every row.",
        )
    return labels


def encode_ids(labels: pd.Series) -> np.ndarray:
    """Return dense group codes, in which each row with a missing ID is a separate group."""
    codes = labels.mask(match_tokens(labels, MISSING_TOKENS)).factorize()[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def find_time_of_day_columns(frame: pd.DataFrame, order_by: list[str]) -> list[str]:
    """Return the `order_by` columns after the first that contain times of day.

    Without that context, 18.10.05 would be parsed as a date.
    """
    return [
        name
        for name in order_by[1:]
        if infer_column(frame[name]).role != "numeric"
        and TimeCells(to_stripped_text(frame[name])).to_seconds().notna().mean() > 0.8
    ]


def validate_order_values(parsed: ParsedColumn, cells: pd.Series) -> pd.Series:
    """Return the values of an `order_by` column, or raise `InputError` if they do not sort."""
    option = format_option("order_by")
    if parsed.column.role == "categorical":
        raise InputError(
            f"{option} requires numbers, dates or times of day, but column {cells.name!r} "
            "contains text.",
            parameter="order_by",
        )
    if (is_missing := parsed.values.isna()).any():
        raise make_cell_error(
            cells[is_missing], f"is not a valid time, but {option} requires one for every row."
        )
    return parsed.values


def rank_lexicographically(columns: list[pd.Series]) -> np.ndarray:
    """Return the rows' dense ranks by the first of `columns`, with ties broken by the next."""
    ranks = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        ranks = pd.factorize(ranks * len(ranks) + column.factorize(sort=True)[0], sort=True)[0]
    return ranks


def check_test_rows(table: Table, group_labels: dict[str, pd.Series]) -> None:
    """Raise `InputError` if a test row has a training group or is not later than all training."""
    info, test_start = table.info, table.training_row_count
    if info.group_by and (is_shared := table.mark_test_rows_in_training_groups()).any():
        shared = group_labels[info.group_by].iloc[test_start:][is_shared].unique()
        raise InputError(
            f"The test rows share {format_count(len(shared), 'group')} of {info.group_by!r} with "
            f"the training rows: {format_list([*map(repr, shared)], _MAX_LISTED_GROUPS)}. "
            f"{format_option('group_by')} evaluates on unseen groups, so keep each group in one "
            "file.",
            parameter="test",
        )
    if (is_past := table.mark_test_rows_in_past()).any():
        line_numbers = np.asarray(table.line_numbers)[test_start:][is_past]
        raise InputError(
            f"Ordered by {info.order_by}, the training rows are not all earlier than "
            f"{format_count(len(line_numbers), 'test row')}: "
            f"{format_locations(pd.Index(line_numbers, name=info.index_name))}. "
            f"{format_option('order_by')} "
            "evaluates on later rows, so split the files at one point in time.",
            parameter="test",
        )
