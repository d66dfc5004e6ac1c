"""Append the rows of a test file to a training table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.new_rows import read_new_rows
from bench.data.splitting.explicit import (
    parse_group_labels,
    parse_required_group_labels,
    validate_order_values,
)
from bench.data.table_builder import LoadedTable
from bench.errors import InputError, format_option
from bench.io.column_names import match_name
from bench.io.columns.parsing import ParsedColumn
from bench.io.files.reading import TableInput, annotate_input_errors, to_stripped_text


def append_test_rows(
    loaded: LoadedTable, test_data: TableInput, file_format: FileFormat
) -> LoadedTable:
    """Return `loaded` followed by the rows of `test_data`, which affect no column's type."""
    table = loaded.table
    order_columns = {column.name: column for column in loaded.order_values}
    columns = tuple(order_columns.get(column.name, column) for column in table.info.columns)
    test_rows = read_new_rows(
        test_data,
        table.info.model_copy(update={"columns": columns}),
        Schema.from_table(table),
        file_format,
        labelled=True,
    )
    frame = test_rows.values
    features = pd.concat([table.features, frame[list(table.features)]], ignore_index=True)
    features = features.astype(dict.fromkeys(table.features.select_dtypes("category"), "category"))
    notes = [f"The last {len(frame):,} rows are from the test file."]
    notes += [f"Test file: {note}" for note in test_rows.notes]

    def get_cells(name: str) -> pd.Series:
        if matched_name := match_name(name, list(test_rows.original)):
            return test_rows.original[matched_name]
        if name == table.info.group_by:
            raise InputError(
                f"The test rows lack the {format_option('group_by')} column {name!r}.",
                parameter="test",
            )
        return pd.Series("", frame.index)

    parse_labels = parse_required_group_labels if table.info.group_by else parse_group_labels
    with annotate_input_errors(test_data):
        group_labels = {
            name: pd.concat([labels, parse_labels(get_cells(name))])
            for name, labels in loaded.group_labels.items()
        }
        order_values = {}
        for column, training_values in loaded.order_values.items():
            parsed = ParsedColumn(column, frame[column.name])
            test_values = validate_order_values(parsed, get_cells(column.name))
            order_values[column] = pd.concat([training_values, test_values])
    weights, ids = table.weights, table.ids
    if weights is not None:
        weights = np.append(weights, frame[table.info.weight])
    if ids is not None:
        ids = pd.concat([ids, to_stripped_text(get_cells(ids.name))], ignore_index=True).rename(
            ids.name
        )
    combined = replace(
        table.with_notes(*notes),
        features=features,
        target=np.concatenate([table.target, frame[table.info.target]]),
        weights=weights,
        ids=ids,
        holdout=np.arange(len(features)) >= table.row_count,
        line_numbers=np.append(np.asarray(table.line_numbers), frame.index.to_numpy(np.int64)),
    )
    return LoadedTable(combined, group_labels, order_values)
