"""Describe how a table was parsed."""

from typing import Any

import pandas as pd

from bench.data.table import Table
from bench.io.columns.numbers import is_year_column
from bench.io.columns.spec import Column
from bench.io.columns.times import is_time_of_day_column
from bench.utils.formatting import format_number

_MAX_TEXT_LENGTH = 50


def summarize_table(table: Table) -> dict[str, Any]:
    """Return the object that `inspect --json` prints."""
    info = table.info
    return {
        "rows": table.row_count,
        "target": {"name": info.target, "mean": float(table.target.mean())},
        "columns": {column.name: column.role for column in info.columns},
        "details": {name: description for name, _, description in describe_columns(table)},
        "folds": {"group_by": info.group_by, "order_by": info.order_by, "detected": info.detected},
        "notes": list(info.notes),
    }


def format_table_summary(table: Table) -> str:
    """Return the text that `inspect` prints."""
    info = table.info
    target = (info.target, "target", _describe_values(pd.Series(table.target)))
    columns = [target, *describe_columns(table)]
    width = min(max(len(name) for name, _, _ in columns), 40)
    lines = [f"  {name:{width}}  {role:11}  {description}" for name, role, description in columns]
    heading = f"{info.name}: {table.row_count:,} rows"
    return "\n".join([heading, *lines, *info.notes, *info.caveats])


def describe_columns(table: Table) -> list[tuple[str, str, str]]:
    """Return each column's name, role, and either a value summary or the reason it was dropped."""
    return [
        (column.name, column.role, _describe_column(column, table)) for column in table.info.columns
    ]


def _describe_column(column: Column, table: Table) -> str:
    if column.role == "dropped":
        return column.reason
    values = table.features[column.name]
    if column.role == "text":
        example = format_column_value(values.dropna().iloc[0], values)
        return (
            f"{values.nunique():,} distinct values, such as {example!r}{_describe_missing(values)}"
        )
    pair = f"; coordinates with {column.longitude}" if column.longitude else ""
    return _describe_values(values) + pair


def format_column_value(value: Any, column: pd.Series, digits: int = 4) -> str:
    """Format `value` according to the type of `column`: time, date, year, number or text."""
    if pd.isna(value):
        return "missing"
    if column.dtype.kind == "M":
        return f"{value:%H:%M}" if is_time_of_day_column(column) else f"{value:%Y-%m-%d}"
    if column.dtype.kind != "f":
        text = str(value)
        return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."
    text = format_number(value, digits)
    return text.replace(",", "") if is_year_column(column) else text


def _describe_values(column: pd.Series) -> str:
    if column.dtype == "category":
        categories = list(column.value_counts().index)
        examples = [*categories[:4], "..."] if len(categories) > 4 else categories
        text = f"{len(categories):,} categories: {', '.join(examples)}"
    else:
        bounds = [column.min(), column.max()]
        text = " to ".join(format_column_value(bound, column) for bound in bounds)
        if column.dtype.kind != "M":
            text += f", mean {format_column_value(column.mean(), column)}"
    return text + _describe_missing(column)


def _describe_missing(column: pd.Series) -> str:
    missing_count = column.isna().sum()
    return f"; {missing_count:,} missing" if missing_count else ""
