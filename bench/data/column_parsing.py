"""Infer the types of a training table's columns, and parse their cells."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.config.source import Source
from bench.io.columns.numbers import rules_out_thousands
from bench.io.columns.parsing import ParsedColumn, TableParser, mask_sentinel_cells
from bench.io.columns.roles import infer_column
from bench.io.columns.sentinels import NO_SENTINELS, mask_sentinels
from bench.io.columns.spec import Column, Role
from bench.io.files.reading import TableInput


def get_explicit_sentinels(source: Source) -> tuple[str, ...]:
    """Return the values that the `missing` option declares to be missing."""
    return tuple(str(sentinel) for sentinel in source.missing if sentinel != NO_SENTINELS)


def infer_columns(
    frame: pd.DataFrame,
    names: list[str],
    source: Source,
    numeric_names: list[str],
    roles: Mapping[str, Role] | None = None,
) -> list[Column]:
    """Return a `Column` for each of `names`, with an inferred role unless `roles` has one."""
    sentinels, roles = get_explicit_sentinels(source), roles or {}
    return [
        Column(name=name, role=roles[name], sentinels=sentinels)
        if name in roles
        else infer_column(
            mask_sentinel_cells(frame[name], sentinels), force_numeric=name in numeric_names
        ).model_copy(update={"sentinels": sentinels})
        for name in names
    ]


def parse_columns(
    frame: pd.DataFrame, columns: list[Column], source: Source, separator: str, target_name: str
) -> tuple[dict[str, ParsedColumn], list[str]]:
    """Return the parsed `columns` by name, and notes on the sentinels that were detected."""
    parsed = TableParser(frame, columns, source.file_format, separator, target=target_name).parse()
    notes: list[str] = []
    if NO_SENTINELS not in source.missing:
        parsed, notes = mask_sentinels(parsed, target_name)
    for result in parsed.values():
        is_unscaled = result.column.role == "numeric" and not result.column.unit_family
        if is_unscaled and rules_out_thousands(result.values.to_numpy()):
            result.column = result.column.model_copy(update={"rules_out_thousands": True})
    return parsed, notes


def mark_nan_as_missing(
    parsed: dict[str, ParsedColumn], data: TableInput, header: list[str]
) -> dict[str, ParsedColumn]:
    """Set `nan_is_missing` for each categorical column in which the typed `data` has NaN."""
    marked = dict(parsed)
    for name, result in parsed.items():
        has_missing = result.column.role == "categorical" and result.values.hasnans
        if has_missing and (
            not isinstance(data, pd.DataFrame) or data.iloc[:, header.index(name)].hasnans
        ):
            column = result.column.model_copy(update={"nan_is_missing": True})
            marked[name] = replace(result, column=column)
    return marked


def filter_rows(parsed: ParsedColumn, row_mask: np.ndarray) -> ParsedColumn:
    """Return the rows of `parsed` in `row_mask`, without the categories that none of them has."""
    if row_mask.all():
        return parsed
    values = parsed.values[row_mask]
    if parsed.column.role == "categorical":
        values = values.cat.remove_unused_categories()
    labels = None if parsed.labels is None else parsed.labels[row_mask]
    return replace(parsed, values=values, labels=labels)
